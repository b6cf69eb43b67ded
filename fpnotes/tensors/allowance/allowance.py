"""How far each element of one result may be off: as far as it moved in the runs so far.

All large arrays stay where the reference put them. `scores` sieves a kernel's result there, and
`allowed` brings a few elements to the host, for the judge.
"""

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from fpnotes.checking.judge import Measure, Want
from fpnotes.numbers.arrays import widen
from fpnotes.numbers.items import module_of, plain
from fpnotes.numbers.rounding import narrow, spacing, to_precision
from fpnotes.numbers.summation import finite
from fpnotes.numbers.types import F32, F64, Array, FloatType, NumberType
from fpnotes.tensors.allowance.arrays import (
    Values,
    beside,
    binade,
    blocks,
    cast,
    comparable,
    copied,
    count,
    holds_floats,
    ordered,
    picked,
    taken,
    zeros,
)
from fpnotes.tensors.allowance.evaluation import Evaluation, Result
from fpnotes.tensors.allowance.operations import rounded

MARGIN = 3  # so many times the largest move is allowed
SAMPLED = 1 << 12  # elements, by which a result is judged as a whole
LEAST_SHARE = 1 / 4  # of a typical element's noise, which every element gets
FOR_A_MEDIAN = 8, 32  # the fewest elements that have a typical one, and the most that we sort


@dataclass(frozen=True, eq=False)
class Allowed(Want):
    """Anything from `low` to `high`, around the float64 result `near`."""

    _: KW_ONLY
    near: Array
    low: Array
    high: Array
    ulp: Array
    accepted: Array | None = None  # in place of the range, for indices

    @property
    def reach(self) -> Array:
        return (widen(self.high) - widen(self.low)) / 2

    def measure(self, got: Array) -> Measure:
        wide, value = widen(got), self.value
        x = wide if isinstance(self.type, FloatType) else got  # integers are compared exactly
        within = (self.low <= x) & (x <= self.high) if self.accepted is None else self.accepted
        if isinstance(self.type, FloatType):
            within = within | self._overflows_within(wide, self.type)
            value = np.where(within, got, value)
        by_atol = np.zeros_like(within)
        if self.atol:
            by_atol = ~within & (self.low - self.atol <= x) & (x <= self.high + self.atol)
        return Measure(value, abs(wide - self.near) / self.ulp, self.ulp, within, by_atol)

    def _overflows_within(self, got: Array, type: FloatType) -> Array:
        """Where `got` is what an end of the range overflows to.

        The ULP that every result gets does not count, or infinity would pass for realmax.
        """
        candidates = ~np.isfinite(got) & ~np.isnan(self.near)
        if not candidates.any():
            return candidates
        spare = np.where(np.isfinite(self.near) & (type.width > 8), self.ulp, 0)
        ends = [widen(narrow(end, type)) for end in (self.low + spare, self.high - spare)]
        matches = [(got == end) | np.isnan(got) & np.isnan(end) for end in ends]
        return candidates & (matches[0] | matches[1])


class Allowance:
    """For one result of the reference, and a kernel's result of this `type`."""

    def __init__(self, result: Result, type: NumberType, of: Evaluation, atol: float) -> None:
        self.result, self.type, self.atol, self.is_strict = result, type, atol, of.is_strict
        self.shape, self.size = tuple(result.value.shape), count(result.value)
        width = next((length for length in reversed(self.shape) if length > 1), 1)
        self.value = comparable(result.value).reshape(-1, width)  # All arrays here have rows.
        # What the precision loses to underflow, times any input.
        self.underflow = 2.0**-996 if of.precision.bits > 24 else 2.0**-100
        self.free: Values = None  # where the reference has no answer
        self.may_be_nan: Values = None
        self.sample = _sample(self.size)
        self.moves: list[Array] = []  # of the sample, in each noisy run
        self.real_moves: list[Array] = []

    def include(self, outcome: Values, margin: float) -> None:
        """Allow `margin` times the move that one run made."""
        raise NotImplementedError

    def scores(self, got: Values) -> tuple[Values, float]:
        """Each error over its allowance, and the largest error in ULPs.

        An element whose score is 1 or less is surely right. The others are in doubt.
        """
        raise NotImplementedError

    def allowed(self, at: Values, around: Values = None) -> Allowed:
        """For the elements at these flat positions. `around` takes the right values' place."""
        raise NotImplementedError

    def moves_in(self, outcome: Values) -> Array:
        """Of the sample."""
        return finite(widen(picked(outcome, self.sample)) - widen(self.sampled_value))

    def distance_of(self, result: Values) -> float:
        """The length of its error, over that of the right answer. Only finite elements count."""
        errors, sizes = 0, 0
        scale = float(abs(finite(widen(self.sampled_value))).max()) or 1
        for value, x in blocks(self.value, self.rows(result)):
            errors += (finite((cast(x, "float64") - value) / scale) ** 2).sum()
            sizes += (finite(value / scale) ** 2).sum()
        return float((errors / sizes) ** 0.5) if sizes else math.inf

    def leave_open(self, where: Values) -> None:
        self.free = where if self.free is None else self.free | where

    def rows(self, x: Values) -> Values:
        return beside(self.value, x).reshape(self.value.shape)

    @cached_property
    def sampled_value(self) -> Array:
        return picked(self.value, self.sample)

    def _allowed(self, at: Values, near: Array, low: Array, high: Array, **rest: Any) -> Allowed:
        type = self.type
        free, or_nan = (
            np.zeros(near.shape, bool) if x is None else picked(x, at)
            for x in (self.free, self.may_be_nan)
        )
        if isinstance(type, FloatType):
            rest |= {"ulp": spacing(near, type), "either_zero": True, "or_nan": or_nan}
            if type.saturates:
                near, low, high = (np.clip(x, type.min, type.max) for x in (near, low, high))
            value, free = narrow(near, type), free if type.has_nan else free | np.isnan(near)
        else:
            rest |= {"ulp": np.ones(near.shape)}
            value, free = near, free | ~np.isfinite(near)
        return Allowed(
            value, type, atol=self.atol, free=free, near=near, low=low, high=high, **rest
        )


class Band(Allowance):
    """A float may be off by a ULP, and by `MARGIN` times the largest move."""

    type: FloatType

    def __init__(self, result: Result, type: FloatType, of: Evaluation, atol: float) -> None:
        super().__init__(result, type, of, atol)
        self.spread = zeros(self.value, "float64" if type == F64 else "float32")
        self._floor: list[Values] | None = None

    def include(self, outcome: Values, margin: float) -> None:
        xp, outcome, self._floor = module_of(self.value), self.rows(outcome), None
        for spread, x, value in blocks(self.spread, outcome, self.value):
            move = xp.asarray(x - value, dtype=spread.dtype)
            xp.abs(move, out=move)
            move *= margin
            xp.fmax(spread, move, out=spread)
        if self.may_be_nan is not None:
            # An infinity that the noise moves is an accident of float64.
            self.leave_open(xp.isinf(self.value) & (outcome * xp.sign(self.value) <= self.type.max))

    def scores(self, got: Values) -> tuple[Values, float]:
        xp, type, largest = module_of(self.value), self.type, zeros(self.value[:1, :1], "float64")
        scores = zeros(self.value, "float32")
        for score, x, value, *noise in blocks(scores, got, self.value, self.spread, *self.floor()):
            error = cast(x, "float64") - value
            xp.abs(error, out=error)
            ulp = binade(value).clip(min=type.smallest_normal)
            ulp *= 2.0**-type.fraction_bits
            xp.maximum(largest, finite(error / ulp).max(), out=largest)
            ulp += self._noise(*noise)
            ulp += self.underflow
            if self.atol:
                error = (error - self.atol).clip(min=0)
            error /= ulp
            score[...] = error
        return scores, float(largest.max())

    def noise_at(self, at: Values) -> Array:
        """The part of the allowance that comes from the runs."""
        at, width = plain(at), self.value.shape[1]
        floor = [picked(x, i) for x, i in zip(self.floor(), (at // width, at % width))]
        return widen(self._noise(picked(self.spread, at), *floor))

    def allowed(self, at: Values, around: Values = None) -> Allowed:
        near = picked(self.value if around is None else around, at)
        reach = spacing(near, self.type) + self.noise_at(at) + self.underflow
        reach = np.where(np.isinf(near), 0, reach)
        return self._allowed(at, near, near - reach, near + reach)

    def floor(self) -> list[Values]:
        """The least noise of each row, and each column's share of that. Or else nothing.

        An element is often small only because its terms cancel, and in other algebra they cancel
        less well. But a whole row or column that is small has a scale of its own.
        """
        if self._floor is None:
            self._floor = [] if self.is_strict or not self.moves else self._rows_and_columns()
        return self._floor

    def _rows_and_columns(self) -> list[Values]:
        xp, (height, width) = module_of(self.value), self.value.shape
        whole = _typical(self.spread.reshape(-1)[beside(self.value, self.sample)][None], SAMPLED)
        rows = _typical(self.spread) if width >= FOR_A_MEDIAN[0] else whole * 0
        rows = xp.broadcast_to(xp.where(rows > 0, rows, whole), (height, 1))
        columns = xp.ones_like(self.spread[:1])
        if height >= FOR_A_MEDIAN[0]:
            step = _step(height, FOR_A_MEDIAN[1])
            shares = _typical((self.spread[::step] / rows[::step]).T).T
            columns = xp.where(shares > 0, shares, columns)
        return [rows * LEAST_SHARE, columns]

    @staticmethod
    def _noise(spread: Values, *floor: Values) -> Values:
        return module_of(spread).maximum(spread, floor[0] * floor[1]) if floor else spread


class Codes(Allowance):
    """An integer, or a quantizer's code, may be anything between those that the runs gave."""

    def __init__(self, result: Result, type: NumberType, of: Evaluation, atol: float) -> None:
        super().__init__(result, type, of, atol)
        self.low = self.high = self.value
        self.holds_indices = result.selected and not holds_floats(self.value)
        self.source: tuple[Allowance, int] | None = None  # that indices point into, and its axis
        self._outcomes = [self.value]  # every run's, if it holds indices
        self._accepted: Values = None

    def include(self, outcome: Values, margin: float) -> None:
        xp, x = module_of(self.value), comparable(self.rows(outcome))
        self.low, self.high = xp.fmin(self.low, x), xp.fmax(self.high, x)
        if self.holds_indices:
            self._outcomes.append(x)

    def scores(self, got: Values) -> tuple[Values, float]:
        xp, type, x = module_of(self.value), self.type, comparable(got)
        error = abs(cast(x, "float64") - cast(self.value, "float64"))
        if isinstance(type, FloatType):
            ulp = binade(cast(self.value, "float64")).clip(min=type.smallest_normal)
            error /= ulp * 2.0**-type.fraction_bits
            is_right = error < 0.5
        elif self.source and not (x == self.value).all():
            is_right = self._accepted = self._tied(x, *self.source)
        elif self.holds_indices:
            # An index between two winners is no winner, so indices have no range.
            is_right = self._accepted = xp.stack([x == run for run in self._outcomes]).any(0)
        else:
            is_right = (self.low <= x) & (x <= self.high)
        return cast(xp.where(is_right, 0, np.inf), "float32"), float(finite(error).max())

    def allowed(self, at: Values, around: Values = None) -> Allowed:
        ends = (self.value, self.low, self.high) if around is None else (comparable(around),) * 3
        near, low, high = (picked(x, at) for x in ends)
        if isinstance(self.type, FloatType):
            near, least = widen(near), -np.inf if self.type.has_zero else self.type.min
            low, high = (np.maximum(to_precision(widen(x), self.type), least) for x in (low, high))
        accepted = None if self._accepted is None else picked(self._accepted, at)
        allowed = self._allowed(at, near, low, high, accepted=accepted)
        if not isinstance(self.type, FloatType):
            return allowed
        # An infinity that the noise moves is an accident of float64.
        is_moved = widen(narrow(low, self.type)) < widen(narrow(high, self.type))
        return replace(allowed, free=np.isinf(near) & is_moved | np.asarray(allowed.free))

    def ties(self) -> int:
        """For how many elements the runs gave several codes."""
        low, high = self.low, self.high
        if isinstance(self.type, FloatType):
            step = self.type.smallest_subnormal
            low, high = (
                rounded(cast(x, "float64"), self.type.precision, step) for x in (low, high)
            )
        return int((low < high).sum())

    def _tied(self, indices: Values, source: Allowance, axis: int) -> Values:
        """Where these indices pick a value that ties with the right index's."""
        assert isinstance(source, Band)
        xp, shape = module_of(indices), [*source.shape[:axis], -1, *source.shape[axis + 1 :]]
        got, want = indices.reshape(shape), self.value.reshape(shape)
        valid = (got >= 0) & (got < source.shape[axis]) & ~_repeated(got, axis)

        def both(x: Values) -> list[Values]:
            return [taken(x.reshape(source.shape), i, axis) for i in (got * valid, want)]

        (a, b), reach = both(source.value), sum(both(source.spread))
        ties = (a == b) | (abs(a - b) <= reach) | xp.isnan(a) & xp.isnan(b)
        return (valid & ties).reshape(self.value.shape)


def allowance_for(result: Result, type: NumberType, of: Evaluation, atol: float) -> Allowance:
    if isinstance(type, FloatType) and type.width > 8 and holds_floats(result.value):
        return Band(result, type, of, atol)
    return Codes(result, type, of, atol)


def is_too_narrow(type: NumberType, result: Result, arguments: Iterable[NumberType]) -> bool:
    """Would a ULP of the kernel's type excuse a rounding that nothing asked for?"""
    if not isinstance(type, FloatType):
        return False
    if not holds_floats(result.value):
        return type.precision < F32.precision and plain(result.value).dtype != bool
    floats = [own.precision for own in arguments if isinstance(own, FloatType)]
    if type.precision >= min([result.bits, *floats]) or not floats:
        return False
    value = finite(plain(result.value))
    return bool((to_precision(value, type) != value).any())


def _typical(rows: Values, most: int = FOR_A_MEDIAN[1]) -> Values:
    """The median of each row's elements that are finite and not zero, as a column.

    Where many are far smaller than that, as scores are beside a mask, it is nearer to those.
    """
    xp = module_of(rows)
    rising = ordered(finite(rows[:, :: _step(rows.shape[1], most)]))
    last = rising.shape[1] - 1
    first = cast((rising == 0).sum(-1)[:, None], "int64").clip(max=last)
    median, lowest_eighth = (taken(rising, first + (last - first) // n, 1) for n in (2, 8))
    return xp.minimum(median, 32 * lowest_eighth)


def _step(length: int, most: int) -> int:
    """It is odd, so that it keeps step with no tile."""
    return length // most | 1


def _repeated(x: Values, axis: int) -> Values:
    """Where a value comes more than once along the axis, but for one of those places."""
    xp = module_of(x)
    order = xp.argsort(x, axis)
    rising = taken(x, order, axis)
    repeats = copied(xp.moveaxis(rising == xp.roll(rising, 1, axis), axis, 0))
    repeats[0] = False
    return taken(xp.moveaxis(repeats, 0, axis), xp.argsort(order, axis), axis)


@lru_cache(maxsize=64)
def _sample(size: int) -> Array:
    if size <= SAMPLED:
        return np.arange(size)
    return np.unique(np.random.default_rng(0).integers(size, size=SAMPLED))
