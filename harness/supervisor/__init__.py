"""Start, watch and end workers."""
