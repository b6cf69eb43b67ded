"""Numeric corner cases of ML compilers: write a lowering once, then run, check and prove it."""

import pkgutil
import sys
import typing

from fpnotes import kernels, specs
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

# The book and its core need neither the tools for MLIR nor those for tensors.
_LOADED_ON_FIRST_USE = {
    "mlir": "fpnotes.mlir:",
    "from_torch": "fpnotes.tensors.calls.adapter:from_torch",
    "diagnose": "fpnotes.tensors.diagnose.diagnose:diagnose",
    "assert_matches": "fpnotes.tensors.matching.assertion:assert_matches",
}

if typing.TYPE_CHECKING:
    from fpnotes import mlir
    from fpnotes.tensors.calls.adapter import from_torch
    from fpnotes.tensors.diagnose.diagnose import diagnose
    from fpnotes.tensors.matching.assertion import assert_matches
else:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _LOADED_ON_FIRST_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return pkgutil.resolve_name(_LOADED_ON_FIRST_USE[name])


def __dir__() -> list[str]:
    return sorted({*globals(), *_LOADED_ON_FIRST_USE})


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
