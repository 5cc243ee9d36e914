"""Evidence in, verdict out. Nothing here does I/O."""
