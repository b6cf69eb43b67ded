"""The guarded call: what a function is given, and what it returns and changes."""
