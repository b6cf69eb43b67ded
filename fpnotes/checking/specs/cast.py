"""Conversions. These need no mpmath: every step here is exact."""

from typing import Any

import numpy as np

from fpnotes.checking.inputs.axis import Axis
from fpnotes.checking.specs.base import Inputs, Spec
from fpnotes.checking.verdict import Expected, ExpectedReal, Verdict
from fpnotes.numbers.arrays import widen
from fpnotes.numbers.encoding import all_values, from_bits
from fpnotes.numbers.rounding import add_to_odd, narrow, spacing
from fpnotes.numbers.types import F64, Array, FloatType, IntType, NumberType


class CastSpec(Spec):
    out: NumberType

    def __init__(
        self, source: NumberType, out: NumberType, rounding: str, overflow: str | None, nan: Any
    ) -> None:
        self.axes, self.out = [Axis(source)], out
        self.rounding, self.overflow, self.nan = rounding, overflow, nan
        self.restricted = overflow is None or nan is None
        self.title = f"cast from {source} to {out}, "
        self.title += "ties to even" if rounding == "even" else "toward zero"
        self.title += {"saturate": ", saturating", "ieee": "", None: ", in range only"}[overflow]

    def compare(self, inputs: Inputs, got: Array, *, exactly: bool) -> Verdict:
        return self._expect(inputs[0])[0].compare(got)

    def answer(self, inputs: Inputs) -> Array:
        return self._expect(inputs[0])[0].want

    def admits(self, inputs: Inputs) -> Array:
        left_out = self._expect(inputs[0])[1] & (self.overflow is None)
        return ~(left_out | (np.isnan(widen(inputs[0])) & (self.nan is None)))

    def landmarks(self) -> Any:
        """The target's limits and its rounding midpoints."""
        if isinstance(self.out, IntType):
            ends = [end + step / 2 for end in (self.out.min, self.out.max) for step in range(-4, 5)]
            return np.append(ends, np.arange(-(2**15), 2**15) + 0.5)
        if self.out.width <= 16:
            values = widen(all_values(self.out))
        else:
            patterns = np.random.default_rng(0).integers(0, 2**64, 1 << 15, np.uint64)
            values = np.append(widen(from_bits(patterns, self.out)), [self.out.max, self.out.min])
        return values + np.copysign(spacing(values, self.out) / 2, values)

    def _expect(self, x: Array) -> tuple[Expected, Array]:
        """The right answer, and where the input is out of the target's range."""
        if isinstance(self.out, FloatType):
            return self._to_float(x, self.out)
        source, out = self.axes[0].type, self.out
        if isinstance(source, FloatType):
            x = (np.rint if self.rounding == "even" else np.trunc)(widen(x))
            below, above = x < float(out.min), x >= float(out.max + 1)
        else:
            x = x.astype(np.int64 if source.signed else np.uint64)
            below, above = x < out.min, x > out.max
        want = x.astype(out.dtype)
        want[below], want[above], want[x != x] = out.min, out.max, self.nan or 0
        return Expected(want, out), below | above

    def _to_float(self, x: Array, out: FloatType) -> tuple[Expected, Array]:
        near, tail = widen(x), 0.0
        if x.dtype.kind in "iu" and x.itemsize == 8:
            low = x & 0xFFFFFFFF
            high, rest = widen(x - low), widen(low)
            if out == F64:
                tail = (high - near + rest) / spacing(near, out)
            else:
                near = add_to_odd(high, rest)
        if self.rounding == "even":
            want = widen(narrow(near, out))
        else:
            step = spacing(near, out)
            want = np.where(np.isfinite(near), np.trunc(near / step) * step, near)
            want = np.where(tail * near < 0, np.nextafter(want, 0), want)
        overflows = np.isfinite(near) & ~(np.abs(want) <= out.max)
        overflows |= np.isinf(near) & (not out.has_infinity)
        # IEEE 754 never rounds toward zero to an infinity.
        clamps = overflows & np.isfinite(near) & (self.rounding == "zero")
        clamps |= (overflows | np.isinf(near)) & (self.overflow == "saturate")
        limit = np.copysign(out.max, near)
        want, near = np.where(clamps, limit, want), np.where(clamps, limit, near)
        ulp = spacing(near, out)
        # A negative limit leaves only `want` itself.
        return ExpectedReal(
            narrow(want, out), out, -1, near=near, own_ulp=ulp, tail=tail
        ), overflows
