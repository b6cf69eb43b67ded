"""What functions should give: mpmath definitions, and their special values."""
