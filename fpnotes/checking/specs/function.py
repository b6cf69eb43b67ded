"""An elementwise function, judged by mpmath."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fpnotes.checking.inputs.axis import Axis
from fpnotes.checking.specs.base import Inputs, Spec, describe, take
from fpnotes.checking.verdict import ExpectedReal, Verdict, between
from fpnotes.numbers.arrays import widen
from fpnotes.numbers.rounding import narrow, round_to
from fpnotes.numbers.types import F64, Array, FloatType
from fpnotes.references.function import Function
from fpnotes.references.table import function_for

# Where IEEE 754 leaves the sign of a zero open, or, for relu(-0), where nobody has defined it.
_EITHER_ZERO: dict[str, Callable[..., Any]] = {
    "maxnum": lambda a, b: True,
    "minnum": lambda a, b: True,
    "relu": lambda x: (x == 0) & np.signbit(x),
}


class FunctionSpec(Spec):
    out: FloatType

    def __init__(
        self, f: Any, type: FloatType, out: FloatType, ulp: float | None, atol: float, domain: Any
    ) -> None:
        self.f, self.out, self.atol = f, out, atol
        self.axes = [Axis(type, domain)] * self.function.arity
        self.screened = self.function.screen is not None and F64 not in (type, out)
        self.slow = not self.screened
        ulp = (0.5 if self.function.basic else 1) if ulp is None else ulp
        # The correctly rounded result always passes. With a limit of 0 nothing else does, not even
        # the other side of a tie.
        self.limit = ulp if ulp > 0.5 else 0
        self.title = (
            f"{self.function.name} in {type}{'' if out == type else f' to {out}'}"
            f"{self.axes[0].words}, {describe(self.limit or 'correctly rounded', atol)}"
        )

    @property
    def function(self) -> Function:
        return function_for(self.f)  # looked up each time, so that a spec pickles

    def compare(self, inputs: Inputs, got: Array, *, exactly: bool) -> Verdict:
        wide = [widen(x) for x in inputs]
        rest = {"limit": self.limit, "atol": self.atol, "either_zero": self._either_zero(wide)}
        if exactly or not self.screened:
            return ExpectedReal.of_exact(self.function.exact(*wide), self.out, **rest).compare(got)
        low, value, high = self.function.estimate(*wide)
        verdict, doubt = between(ExpectedReal.of_float64(value, self.out, **rest), low, high, got)
        if doubt.any():
            settled = self.compare(take(inputs, doubt), got[doubt], exactly=True)
            for column, values in zip(verdict, settled):
                column[doubt] = values
        return verdict

    def answer(self, inputs: Inputs) -> Array:
        wide = [widen(x) for x in inputs]
        if self.function.screen is None:
            return round_to(self.function.exact(*wide), self.out)
        if self.out == F64:
            return self.function.screen(*wide)
        return narrow(self.function.estimate(*wide)[1], self.out)

    def _either_zero(self, wide: Inputs) -> Any:
        if self.function.screen is None:
            return True  # mpmath has one zero
        return self.function.name in _EITHER_ZERO and _EITHER_ZERO[self.function.name](*wide)
