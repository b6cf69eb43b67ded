"""What a verdict on one result says, in figures that a report can show."""

from typing import Any, NamedTuple

import numpy as np

from fpnotes.checking.judge import Kind, Verdict, has
from fpnotes.numbers.arrays import widen
from fpnotes.numbers.text import decimal
from fpnotes.numbers.types import Array, FloatType
from fpnotes.tensors.allowance.allowance import Allowed
from fpnotes.tensors.allowance.expectation import CURABLE

NOT_SEEN = "  The allowance for that is a guess, which may be too strict or too loose."


class Element(NamedTuple):
    """The worst of one kind of fault."""

    kind: Kind
    severity: float  # the error over the allowance
    position: int  # in the flat result
    place: tuple[int, ...]
    got: Any
    want: Any
    range: tuple[Any, Any] | None

    def lines(self) -> list[str]:
        want = f"want   {_number(self.want)}"
        if self.range:
            want += f", allowed {_number(self.range[0])} to {_number(self.range[1])}"
        return [f"got    {decimal(self.got)}", want]


class Tightness(NamedTuple):
    ulps: Array  # each allowance, where that is tight enough to mean something
    loose: Array  # for each finite result, whether the noise is half of it or more


def severities(verdict: Verdict, allowed: Allowed) -> Array:
    """Each error over its allowance. It is infinite for a fault that has no size."""
    ratio = verdict.error * verdict.unit / (allowed.reach + allowed.atol)
    is_fault = has(verdict.kinds, ~Kind.free)
    return np.where(
        is_fault, np.where(np.isnan(ratio), np.inf, ratio), np.fmin(np.nan_to_num(ratio), 1)
    )


def worst(kind: Kind, verdict: Verdict, allowed: Allowed, shape: tuple[int, ...]) -> Element:
    at = np.where(has(verdict.kinds, kind), severities(verdict, allowed), -1).argmax()
    return element(kind, int(at), verdict, allowed, shape)


def element(
    kind: Kind, at: int, verdict: Verdict, allowed: Allowed, shape: tuple[int, ...]
) -> Element:
    severity = severities(verdict, allowed)
    place = tuple(map(int, np.unravel_index(at, shape)))
    got = np.ma.masked if kind == Kind.poison else verdict.got[at]
    want, ends = allowed.near[at], (allowed.low[at], allowed.high[at])
    if allowed.atol:
        ends = ends[0] - allowed.atol, ends[1] + allowed.atol
    # For the other kinds no runs were made, so the range would be too narrow.
    has_range = kind & CURABLE and np.isfinite(want) and allowed.accepted is None
    return Element(kind, severity[at], at, place, got, want, ends if has_range else None)


def tightness(allowed: Allowed, floor: float) -> Tightness:
    size, reach = abs(widen(allowed.near)), allowed.reach + allowed.atol
    noise = reach
    if isinstance(allowed.type, FloatType) and allowed.type.width > 8:
        noise = reach - allowed.ulp - floor
    finite, loose = np.isfinite(size), noise > np.maximum(size / 2, floor)
    return Tightness((reach / allowed.ulp)[finite & ~loose & (size > floor)], loose[finite])


def in_ulps(ulps: float) -> str:
    return f"{ulps:,.0f} ULP" if 10 < ulps < 1e6 else f"{ulps:.2g} ULP"


def unseen_lines(names: list[str]) -> list[str]:
    return [*(f"not seen: {name}" for name in names), NOT_SEEN] if names else []


def _number(x: Any) -> str:
    return f"{x:.9g}" if np.asarray(x).dtype.kind == "f" else decimal(x)
