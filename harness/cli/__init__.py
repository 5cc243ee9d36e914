"""The command line: flags, and one thin module a command. Only this package prints."""
