"""Functions by name."""

from collections.abc import Callable
from math import nan
from typing import Any

import numpy as np

from fpnotes.references.binary import BINARY
from fpnotes.references.function import Function
from fpnotes.references.unary import UNARY

FUNCTIONS = {function.name: function for function in UNARY + BINARY}


def function_for(f: str | Callable[[Any], Any]) -> Function:
    """The function of this name, or a user's own function of one `mpf`."""
    if isinstance(f, str):
        if f.lower() not in FUNCTIONS:
            raise ValueError(f"unknown function {f!r}. Choose from {', '.join(FUNCTIONS)}.")
        return FUNCTIONS[f.lower()]
    library = (getattr(f, "__module__", None) or "").split(".")[0]
    if not callable(f) or isinstance(f, np.ufunc) or library in ("math", "numpy", "torch"):
        raise TypeError(
            f"{f!r} cannot be the exact reference: give a name such as 'exp', or a function of "
            "one mpmath.mpf"
        )
    name = getattr(f, "__name__", "f")
    return Function("f" if name in ("<lambda>", "f_wrapped") else name, f, None, _only_nan)


def _only_nan(x: Any) -> Any:
    return [(np.isnan(x), nan)]
