"""Which inputs to try."""
