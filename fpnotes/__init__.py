"""Numeric corner cases of ML compilers: write a lowering once, then run, check and prove it."""

import sys

from fpnotes import kernels, mlir, specs
from fpnotes.checking.assertion import assert_ulp
from fpnotes.checking.check import check
from fpnotes.checking.identity import check_identity
from fpnotes.checking.report import Report
from fpnotes.display.error_plot import plot_error
from fpnotes.ir import arith
from fpnotes.ir.proof.proving import prove
from fpnotes.ir.tracing import lowering
from fpnotes.numbers.bitview import bits
from fpnotes.numbers.rounding import round_to
from fpnotes.numbers.ulps import ulp_error
from fpnotes.tensors.calls.adapter import from_torch
from fpnotes.tensors.diagnose.diagnose import diagnose
from fpnotes.tensors.matching.assertion import assert_matches

__version__ = "0.2.0"
__all__ = [
    "Report",
    "arith",
    "assert_matches",
    "assert_ulp",
    "bits",
    "check",
    "check_identity",
    "diagnose",
    "from_torch",
    "kernels",
    "lowering",
    "mlir",
    "plot_error",
    "prove",
    "round_to",
    "specs",
    "ulp_error",
]

sys.modules["fpnotes.arith"] = arith  # so that `from fpnotes.arith import select` works too
