"""Records to terminal, Markdown, CSV, JSON, JUnit and HTML."""
