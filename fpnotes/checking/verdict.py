"""Comparing results with the right answer, and naming what is wrong."""

import numbers
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fpnotes.numbers.arrays import widen
from fpnotes.numbers.encoding import to_rank
from fpnotes.numbers.rounding import narrow, round_to, spacing
from fpnotes.numbers.types import F64, Array, FloatType, NumberType
from fpnotes.numbers.ulps import exact_spacing

# A wrong result gets the first kind that fits.
KINDS = {
    "poison": "the result is poison",
    "flush": "it would be right if subnormals were zeros",
    "nan_lost": "the result should be NaN",
    "nan_created": "the result should not be NaN",
    "infinity": "an infinity is missing, or should not be there",
    "zero_sign": "a zero has the wrong sign",
    "value": "the value is wrong",
}
POISON, FLUSH, NAN_LOST, NAN_CREATED, INFINITY, ZERO_SIGN, VALUE, RIGHT, FREE = range(9)


class Verdict(NamedTuple):
    """For each result: its kind, its error in ULPs (NaN if it has no size), and the right one."""

    kind: Array
    error: Array
    want: Array


@dataclass(frozen=True)
class Expected:
    """A right answer of the result's own type. Error is counted in representable steps."""

    want: Array
    type: NumberType
    limit: Any = 0
    atol: float = 0
    either_zero: Any = False

    def compare(self, got: Array) -> Verdict:
        error, close = self._measure(got)
        if not isinstance(self.type, FloatType):
            return Verdict(np.where(close, RIGHT, VALUE).astype(np.uint8), error, self.want)
        g, w = widen(got), widen(self.want)
        finite = np.isfinite(g) & np.isfinite(w)
        other_zero = (g == 0) & (w == 0) & (np.signbit(g) != np.signbit(w))
        other_zero &= ~np.asarray(self.either_zero)
        right = ((g == w) | (finite & close) | (np.isnan(g) & np.isnan(w))) & ~other_zero
        kind = np.full(got.shape, RIGHT, np.uint8)
        if not right.all():
            flushed = (g == 0) & (w != 0) & self._is_tiny()
            rules = [right, flushed, np.isnan(w), np.isnan(g), ~finite, other_zero]
            kinds = RIGHT, FLUSH, NAN_LOST, NAN_CREATED, INFINITY, ZERO_SIGN
            kind = np.select(rules, [np.uint8(k) for k in kinds], np.uint8(VALUE))
        return Verdict(kind, np.where(finite, error, np.nan), self.want)

    def _measure(self, got: Array) -> tuple[Array, Array]:
        """The error, and whether it is within the tolerance."""
        a, b = to_rank(got, self.type), to_rank(self.want, self.type)
        steps = gap = np.asarray(np.maximum(a, b) - np.minimum(a, b)).view(np.uint64)
        if isinstance(self.type, FloatType):
            gap = np.abs(widen(got) - widen(self.want))
        return steps.astype(float), (steps <= self.limit) | (gap <= self.atol)

    def _is_tiny(self) -> Array:
        assert isinstance(self.type, FloatType)
        return np.abs(widen(self.want)) < self.type.smallest_normal


@dataclass(frozen=True)
class ExpectedReal(Expected):
    """A right answer that is a real number, `near + tail * ulp`, with `want` as its rounding."""

    type: FloatType
    _: KW_ONLY
    near: Array
    own_ulp: Array
    tail: Any = 0.0  # in units of `own_ulp`
    scale: Any = None  # if larger than the value, ULPs are taken at this size

    @classmethod
    def of_float64(cls, values: Array, type: FloatType, **rest: Any) -> "ExpectedReal":
        return cls(narrow(values, type), type, near=values, own_ulp=spacing(values, type), **rest)

    @classmethod
    def of_exact(
        cls, values: Sequence[Fraction | float], type: FloatType, index: Any = ..., **rest: Any
    ) -> "ExpectedReal":
        """From `values[index]`, where the values are as `exact_value` gives them."""
        near = round_to(list(values), F64)
        ulp, tail = spacing(near, type), np.zeros(len(values))
        for i, value in enumerate(values):
            if isinstance(value, Fraction) and np.isfinite(near[i]):
                unit = exact_spacing(value, type)
                remainder = (value - Fraction(near[i])) / unit
                # A remainder too small for a float64 still has a side.
                side = (remainder > 0) - (remainder < 0)
                ulp[i], tail[i] = float(unit), float(remainder) or side * 2.0**-1000
        want = round_to(list(values), type)[index]
        return cls(want, type, near=near[index], own_ulp=ulp[index], tail=tail[index], **rest)

    @cached_property
    def ulp(self) -> Array:
        if self.scale is None:
            return self.own_ulp
        return np.fmax(self.own_ulp, spacing(np.minimum(self.scale, F64.max), self.type))

    def _measure(self, got: Array) -> tuple[Array, Array]:
        offset = (widen(got) - self.near) / self.ulp
        tail = self.tail if self.scale is None else self.tail * (self.own_ulp / self.ulp)
        error = np.abs(offset - tail)
        # Compared this way round, a tail far smaller than the offset is not rounded away.
        close = (offset - self.limit <= tail) & (tail <= offset + self.limit)
        return error, (close | (error * self.ulp <= self.atol)) if self.atol else close

    def _is_tiny(self) -> Array:
        # Hardware may flush a value that would have rounded up to the smallest normal.
        above = (np.abs(self.near) - self.type.smallest_normal) / self.own_ulp
        return above + np.sign(self.near) * self.tail < -(2.0**-8)


def between(expected: ExpectedReal, low: Array, high: Array, got: Array) -> tuple[Verdict, Array]:
    """The verdict by an estimate, and where the estimate's own error leaves it in doubt."""
    verdict, type = expected.compare(got), expected.type
    ends = [
        replace(expected, want=narrow(end, type), near=end, own_ulp=spacing(end, type))
        for end in (low, high)
    ]
    doubt = (ends[0].ulp != ends[1].ulp) & (verdict.error > 2.0**-10)
    for end in ends:
        doubt |= end.compare(got).kind != verdict.kind
    return verdict, doubt


def waived_kinds(allow: str | Iterable[str]) -> frozenset[int]:
    names = [allow] if isinstance(allow, str) else list(allow)
    if unknown := [name for name in names if name not in KINDS]:
        raise ValueError(f"unknown kind {unknown[0]!r} in allow. Choose from {', '.join(KINDS)}.")
    return frozenset(map(list(KINDS).index, names))


def tolerance(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} has to be a number, not {value!r}")
    if not float(value) >= 0:
        raise ValueError(f"{name} has to be zero or more, not {value}")
    return float(value)
