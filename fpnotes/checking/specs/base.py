"""What every spec does: admit inputs, and judge results on them."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from fpnotes.checking.inputs.axis import Axis
from fpnotes.checking.verdict import FLUSH, FREE, POISON, RIGHT, Verdict
from fpnotes.numbers.arrays import widen
from fpnotes.numbers.encoding import from_bits, to_bits
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.types import Array, FloatType, NumberType

Inputs: TypeAlias = Sequence[Array]  # an array for each argument; the first axis counts inputs


class Spec:
    """Which inputs to try, and what the right answer is. Make one with `fpnotes.specs`."""

    title: str
    axes: Sequence[Axis]
    out: NumberType | None = None  # None: the reference sets it
    rows = False
    screened = False  # does float64 stand in for mpmath wherever it safely can?
    slow = False  # does every input cost a call to mpmath?
    restricted = False  # does `admits` ever say no?

    def compare(self, inputs: Inputs, got: Array, *, exactly: bool) -> Verdict:
        """Each element's verdict, before poison, flushed inputs and signalling NaNs are seen to."""
        raise NotImplementedError

    def answer(self, inputs: Inputs) -> Array:
        """The right results, or nearly: good enough to find where they change."""
        assert self.out
        return self.compare(inputs, np.zeros(len(inputs[0]), self.out.dtype), exactly=False).want

    def admits(self, inputs: Inputs) -> Array:
        return np.ones(len(inputs[0]), bool)

    def landmarks(self) -> Any:
        """Inputs that are hard for this spec in particular."""
        return []

    def result_shape(self, inputs: Inputs) -> tuple[int, ...]:
        return (len(inputs[0]),)

    def require_form(self, inputs: Inputs, got: Array) -> None:
        assert self.out
        require_form(inputs, got, self.result_shape(inputs), self.out.dtype)

    @ieee_arithmetic()
    def judge(
        self, inputs: Inputs, got: Array, poison: Array | None, *, exactly: bool = False
    ) -> Verdict:
        """A kind and an error for each input. A row gets the first kind among its results."""
        kind, error, want = self.compare(inputs, got, exactly=exactly)
        if poison is not None:
            kind, error = np.where(poison & (kind != FREE), POISON, kind), error.copy()
            error[poison] = np.nan
        if (suspects := np.flatnonzero(_any((kind > FLUSH) & (kind < RIGHT)))).size:
            kind[suspects] = self.excuse(take(inputs, suspects), got[suspects], kind[suspects])
        if kind.ndim > 1:
            kind = kind.reshape(len(kind), -1).min(axis=-1)
            error = np.fmax.reduce(error.reshape(len(error), -1), axis=-1)
        return Verdict(np.minimum(kind, RIGHT).astype(np.uint8), error, want)

    def excuse(self, inputs: Inputs, got: Array, kind: Array) -> Array:
        """Judge wrong results again, on what the inputs would be if quieted, or flushed."""
        for change, becomes in (_quieted, RIGHT), (_flushed, FLUSH):
            other = [change(x, axis.type) for x, axis in zip(inputs, self.axes)]
            changed = np.zeros(len(got), bool)
            for x, y in zip(inputs, other):
                changed |= _any(x.view(f"u{x.itemsize}") != y.view(f"u{y.itemsize}"))
            if (changed := np.flatnonzero(changed)).size and self.restricted:
                changed = changed[self.admits(take(other, changed))]
            if changed.size:
                again = self.compare(take(other, changed), got[changed], exactly=False).kind
                fits = (again == RIGHT) | (again == becomes)
                if change is _quieted:
                    fits |= np.isnan(widen(got[changed]))
                old = kind[changed]
                kind[changed] = np.where(fits & (old > FLUSH) & (old < RIGHT), becomes, old)
        return kind

    def __repr__(self) -> str:
        return f"<spec: {self.title}>"


def take(inputs: Inputs, where: Any) -> list[Array]:
    return [x[where] for x in inputs]


def require_form(inputs: Inputs, got: Array, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if got.shape != shape:
        raise ValueError(
            f"for an input of shape {inputs[0].shape} the result has to have shape {shape}, "
            f"but the kernel gave {got.shape}"
        )
    if got.dtype != dtype:
        raise TypeError(
            f"the result has to be of type {dtype}, but the kernel gave {got.dtype}. Convert it "
            "in the kernel, or make the spec say so (most take `out=`)."
        )


def describe(limit: float | str, atol: float) -> str:
    """A tolerance in words."""
    words = limit if isinstance(limit, str) else f"within {limit:g} ULP"
    return f"{words} or within {atol:g}" if atol else words


def _any(mask: Array) -> Array:
    return mask if mask.ndim == 1 else np.asarray(mask.any(axis=tuple(range(1, mask.ndim))))


def _quieted(x: Array, type: NumberType) -> Array:
    if not isinstance(type, FloatType) or not type.has_infinity:
        return x  # the types without an infinity have no signalling NaN
    quiet_bit = np.isnan(x).astype(f"u{x.itemsize}") << (type.fraction_bits - 1)
    return from_bits(to_bits(x, type) | quiet_bit, type)


def _flushed(x: Array, type: NumberType) -> Array:
    if not isinstance(type, FloatType):
        return x
    wide = widen(x)
    return np.where(np.abs(wide) < type.smallest_normal, (wide * 0).astype(x.dtype), x)
