"""To and from real MLIR: read its text as a program, or compile with the installed tools."""

from fpnotes.ir.compiling import compile
from fpnotes.ir.reading import parse

__all__ = ["compile", "parse"]
