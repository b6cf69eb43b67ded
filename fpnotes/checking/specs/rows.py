"""Reductions and softmax: the kernel gets rows."""

from typing import Any

import numpy as np

from fpnotes.checking.inputs.axis import Axis
from fpnotes.checking.specs.base import Inputs, Spec, describe, take
from fpnotes.checking.verdict import Expected, ExpectedReal, Verdict, between
from fpnotes.numbers.arrays import widen
from fpnotes.numbers.encoding import wrap
from fpnotes.numbers.rounding import narrow, spacing
from fpnotes.numbers.types import F32, F64, Array, FloatType, IntType, NumberType
from fpnotes.references.rows import FLOAT_EXTREMES, INDICES, INTEGER_OPS, RowFunction

# Relative to the size at which ULPs are taken: float64's error on the longest row, with room over.
ROW_SLACK = 2.0**-38


class ExactReduction(Spec):
    """A reduction that never rounds: an extreme, its index, or anything on integers."""

    rows = True
    out: NumberType

    def __init__(self, op: str, type: NumberType, out: NumberType, ulp: float, atol: float) -> None:
        self.op, self.axes, self.out, self.ulp, self.atol = op, [Axis(type)], out, ulp, atol
        self.title = f"{op} of rows of {type}, {describe(ulp or 'exactly', atol)}"

    def compare(self, inputs: Inputs, got: Array, *, exactly: bool) -> Verdict:
        rows = widen(inputs[0]) if isinstance(self.axes[0].type, FloatType) else inputs[0]
        if isinstance(self.out, FloatType):
            want = narrow(FLOAT_EXTREMES[self.op](rows), self.out)
        elif self.op in INDICES:
            want = wrap(INDICES[self.op](rows, axis=-1), self.out)
        else:
            wide = rows.astype(np.uint64 if rows.dtype.kind == "u" else np.int64)
            want = wrap(INTEGER_OPS[self.op].reduce(wide, axis=-1), self.out)
        either_zero = self.op in ("maxnum", "minnum")
        return Expected(want, self.out, self.ulp, self.atol, either_zero).compare(got)

    def admits(self, inputs: Inputs) -> Array:
        # An index has to fit its type.
        fits = self.op not in INDICES or inputs[0].shape[-1] - 1 <= self.out.max
        return np.full(len(inputs[0]), fits)


class RoundedRows(Spec):
    """A function of a row that rounds, judged by mpmath. docs/api.md explains the tolerance."""

    rows = restricted = True
    out: FloatType

    def __init__(
        self,
        name: str,
        function: RowFunction,
        type: FloatType,
        out: FloatType,
        ulp: float | None,
        atol: float,
    ) -> None:
        self.name, self.function, self.axes, self.out = name, function, [Axis(type)], out
        self.ulp, self.atol = ulp, atol
        self.slow = F64 in (type, out)
        self.screened = not self.slow
        self.accumulator = F64 if self.slow else F32
        default = f"within what accumulating in {self.accumulator} may lose"
        self.title = f"{name} of rows of {type}, {describe(default if ulp is None else ulp, atol)}"

    def result_shape(self, inputs: Inputs) -> tuple[int, ...]:
        return inputs[0].shape if self.name == "softmax" else inputs[0].shape[:-1]

    def admits(self, inputs: Inputs) -> Array:
        rows = widen(inputs[0])
        size = np.abs(self.function.estimate(rows)[0].reshape(len(rows), -1)[:, 0])
        # So close to overflow, a sound kernel's rounding errors decide whether it overflows.
        threshold = 1 + spacing(np.array(self.out.max), self.out) / self.out.max / 2
        window = (rows.shape[-1] + 8) * 2.0**-self.accumulator.fraction_bits
        borderline = np.abs(size / self.out.max - threshold) < window
        borderline &= size != np.abs(rows).max(axis=-1)
        fragile = self.function.fragile(rows, self.accumulator) & ~np.isnan(rows).any(axis=-1)
        return ~(borderline | fragile)

    def compare(self, inputs: Inputs, got: Array, *, exactly: bool) -> Verdict:
        rows = widen(inputs[0])
        share = 2.0 ** (self.out.precision - self.accumulator.precision)
        rest: dict[str, Any] = {
            "limit": 1 + self.function.roundings(rows) * share if self.ulp is None else self.ulp,
            "atol": self.atol,
            "either_zero": self.name in ("sum", "mean", "logsumexp"),
            "scale": np.asarray(self.function.scale(rows)),
        }
        if exactly or not self.screened:
            values, index = self.function.exact(rows)
            return ExpectedReal.of_exact(values, self.out, index, **rest).compare(got)
        value, _ = self.function.estimate(rows)
        radius = np.where(np.isfinite(value), np.fmax(np.abs(value), rest["scale"]) * ROW_SLACK, 0)
        low, high = value - radius, np.where(radius == 0, value, value + radius)
        verdict, doubt = between(ExpectedReal.of_float64(value, self.out, **rest), low, high, got)
        if (doubt := np.flatnonzero(doubt.reshape(len(rows), -1).any(axis=-1))).size:
            settled = self.compare(take(inputs, doubt), got[doubt], exactly=True)
            for column, exact in zip(verdict, settled):
                column[doubt] = exact
        return verdict


def result_type(op: str, type: NumberType, out: NumberType | None) -> NumberType:
    default = IntType(64, signed=True) if op in INDICES else type
    if out is not None and isinstance(out, FloatType) != isinstance(default, FloatType):
        raise TypeError(f"{op} of {type} gives a type like {default}, so out cannot be {out}")
    return out or default
