"""References that are written in torch. One call is recorded, and then replayed with noise."""
