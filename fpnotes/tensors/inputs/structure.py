"""What an example's array has that a kernel may count on. Every change keeps it."""

import math
from typing import Literal, NamedTuple

import numpy as np

from fpnotes.numbers.arrays import widen
from fpnotes.numbers.types import Array
from fpnotes.tensors.inputs.example import Example

BY_CHANCE = 0.02  # What random numbers would have less often than this is taken as meant.
SAMPLED = 1 << 14  # elements, which is enough to see a sign or a mask
MASKED = -1e4  # A float mask has at most this where it excludes an element.


def holds_integers(x: Array) -> bool:
    return x.dtype.kind in "biu"


def is_mask(x: Array) -> bool:
    if holds_integers(x):
        return bool(x.min() >= 0 and x.max() <= 1)
    found = set(_sample(x).tolist())
    return len(found) == 2 and 0 in found and (1 in found or min(found) <= MASKED)


def domain_of(x: Array) -> tuple[float, float] | None:
    """Of floats of one sign, such as decays, gates and scales."""
    some = _sample(x)
    if some.min() >= 0 and some.max() > 0:
        return (0, 1) if some.max() <= 1 and some.min() < some.max() else (0, math.inf)
    return (-math.inf, 0) if some.max() <= 0 and some.min() < 0 else None


def has_both_signs(x: Array) -> bool:
    return x.dtype.kind not in "biuc" and bool(_sample(x).min() < 0 < _sample(x).max())


def direction_of(x: Array, axis: int) -> int:
    """1 if it rises along the axis, -1 if it falls, and otherwise 0."""
    if x.dtype.kind == "c" or x.shape[axis] < 3:
        return 0
    rows = np.moveaxis(x, axis, -1)
    rows = widen(rows[tuple(slice(8) for _ in rows.shape[:-1])])
    rises, falls = (rows[..., 1:] > rows[..., :-1]).any(), (rows[..., 1:] < rows[..., :-1]).any()
    return int(rises) - int(falls)


def with_pattern_of(old: Array, new: Array) -> Array | None:
    """With the equal halves or pairs of a rotary table, or a constant triangle, if `old` has that.

    It is None if the new shape has no room for them.
    """
    if old.ndim == 0 or old.size < 8 or (old == old.flat[0]).all():
        return new
    if old.shape[-1] % 2 == 0:
        for parts in _halves, _pairs:
            if np.equal(*parts(old)).all():
                if new.shape[-1] % 2:
                    return None
                new = new.copy()
                first, second = parts(new)
                second[...] = first
    if old.ndim > 1 and old.shape[-1] == old.shape[-2] >= 4:
        for triangle in _above, _below:
            values = old[..., triangle(old)]
            if (values == values.flat[0]).all():
                new = new.copy()
                new[..., triangle(new)] = values.flat[0]
    return new


def segments_of(x: Array, example: Example) -> Array | None:
    """If `x` cuts another array's axis into segments, by offsets or by counts: their lengths."""
    if x.dtype.kind != "i" or x.ndim != 1 or len(x) < 2 or x.min() < 0:
        return None
    lengths = {n for other in example.arrays.values() if other is not x for n in other.shape}
    if x[-1] in lengths and (np.diff(x) >= 0).all() and x[0] < x[-1]:
        return np.diff(x, prepend=0) if x[0] else np.diff(x)
    return x if x.sum() in lengths - {len(x)} else None


def from_segments(lengths: Array, like: Array) -> Array:
    if like[-1] != lengths.sum() or not (np.diff(like) >= 0).all():
        return lengths.astype(like.dtype)
    return np.cumsum([0, *lengths])[-len(like) :].astype(like.dtype)


class Integers(NamedTuple):
    """Indices, labels, lengths or codes."""

    low: int
    high: int
    direction: int  # along the last axis
    distinct: Literal["", "in each row", "throughout"]
    has_sentinels: bool  # One negative value marks what is absent, and stays where it is.

    @classmethod
    def of(cls, x: Array, may_repeat: bool) -> "Integers":
        """Unless they `may_repeat`, values stay distinct even if chance made them so."""
        negatives = np.unique(x[x < 0])
        has_sentinels = len(negatives) == 1 and x.itemsize > 1 and x.max() >= 0
        real = x[x >= 0] if has_sentinels else x
        low, high = int(real.min()), int(real.max())
        found = cls(low, high, direction_of(x, -1) if x.ndim else 0, "", has_sentinels)
        for length in x.size, *x.shape[-1:]:
            pairs = real.size * (length - 1) / 2
            is_meant = not may_repeat or math.exp(-pairs / (high - low + 1)) < BY_CHANCE
            if is_meant and not found._repeats(x, length):
                return found._replace(distinct="throughout" if length == x.size else "in each row")
        return found

    def fitted(self, x: Array, random: np.random.Generator) -> Array | None:
        """`x`, made distinct and ordered as these are. None, if the range has no room for that."""
        x, length = x.copy(), x.shape[-1] if self.distinct == "in each row" else x.size
        if self.distinct and self._repeats(x, length):
            for row in x.reshape(-1, length):
                kept = self.real(row)
                if kept.sum() > self.high - self.low + 1:
                    return None
                row[kept] = self.low + random.choice(self.high - self.low + 1, kept.sum(), False)
        return np.sort(x, -1)[..., :: self.direction] if self.direction else x

    def real(self, x: Array) -> Array:
        return np.asarray((x >= 0) | (not self.has_sentinels))

    def _repeats(self, x: Array, length: int) -> bool:
        rows = np.sort(x.reshape(-1, length), -1)
        return bool(((rows[:, 1:] == rows[:, :-1]) & self.real(rows[:, 1:])).any())


def _sample(x: Array) -> Array:
    return widen(np.asarray(x.flat[:: x.size // SAMPLED | 1]))


def _halves(x: Array) -> list[Array]:
    return np.split(x, 2, -1)


def _pairs(x: Array) -> list[Array]:
    return [x[..., ::2], x[..., 1::2]]


def _above(x: Array) -> Array:
    return ~np.tri(x.shape[-2], x.shape[-1], dtype=bool)


def _below(x: Array) -> Array:
    return np.tri(x.shape[-2], x.shape[-1], -1, dtype=bool)
