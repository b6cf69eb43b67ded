"""The book's kernels: what released compilers emit, bit for bit, and versions that are right."""

from fpnotes.kernels import cast, exp, pool, reduce, shift

__all__ = ["cast", "exp", "pool", "reduce", "shift"]
