"""Numeric corner cases of ML compilers: write a lowering once, then run it and plot it."""

import sys

from fpnotes import kernels
from fpnotes.display.error_plot import plot_error
from fpnotes.ir import arith
from fpnotes.ir.tracing import lowering
from fpnotes.numbers.bitview import bits
from fpnotes.numbers.rounding import round_to
from fpnotes.numbers.ulps import ulp_error

__all__ = ["arith", "bits", "kernels", "lowering", "plot_error", "round_to", "ulp_error"]

sys.modules["fpnotes.arith"] = arith  # so that `from fpnotes.arith import select` works too
