"""Calling a torch function under guard: autograd, compiled code, and `from_torch`."""
