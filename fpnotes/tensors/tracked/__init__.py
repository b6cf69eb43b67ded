"""References that are written in NumPy. An array subclass shows us each of their ops."""
