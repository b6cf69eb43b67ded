"""How far one result may be off: as far as it moved in the runs so far."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from fpnotes.checking.judge import Measure, Want
from fpnotes.numbers.arrays import widen
from fpnotes.numbers.rounding import narrow, spacing, to_precision
from fpnotes.numbers.types import F32, Array, FloatType, NumberType
from fpnotes.tensors.allowance.evaluation import Result

SAMPLED = 1 << 14  # elements whose every move is kept, to judge the errors' root mean square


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
    """The right value of one result, and how far the runs moved it. Its arrays are flat."""

    def __init__(self, result: Result, atol: float, floor: float) -> None:
        self.result, self.atol, self.floor = result, atol, floor
        self.shape, self.value = result.value.shape, result.value.ravel()
        self.low, self.high = self.value.copy(), self.value.copy()
        self.spread = np.zeros(self.value.size)
        self.free = np.isnan(self.value)  # where the reference has no answer
        self.may_be_nan = np.zeros(self.value.size, bool)
        self.outcomes = [self.value]  # every run's, if the result holds indices
        self.sample = _sample(self.value.size)
        self.moves: list[Array] = []  # of the sample, in each noisy run
        self.real_moves: list[Array] = []

    @property
    def holds_indices(self) -> bool:
        return self.result.selected and self.value.dtype.kind in "iu"

    def include(self, outcome: Array, margin: float) -> Array:
        """Allow `margin` times the move that one run made. Returns the moves of the sample."""
        x = outcome.ravel()
        np.fmin(self.low, x, out=self.low)
        np.fmax(self.high, x, out=self.high)
        move = abs(widen(x) - self.value)
        np.fmax(self.spread, margin * move, out=self.spread)
        if self.holds_indices:
            self.outcomes.append(x)
        return move[self.sample]

    def allowed(
        self,
        type: NumberType,
        at: Any = ...,
        around: Array | None = None,
        accepted: Array | None = None,
    ) -> Allowed:
        """For a kernel's result of this type. `around` takes the place of the right value."""
        near, low, high, free = (x[at] for x in (self.value, self.low, self.high, self.free))
        if around is not None:
            near = low = high = around.ravel()[at]
        if not isinstance(type, FloatType):
            return Allowed(
                near,
                type,
                atol=self.atol,
                free=free | ~np.isfinite(near),
                near=near,
                low=low,
                high=high,
                ulp=np.ones(near.shape),
                accepted=None if accepted is None else accepted[at],
            )
        near, low, high = widen(near), widen(low), widen(high)
        infinite, ulp = np.isinf(near), spacing(near, type)
        if infinite.any():
            # An infinity that the noise moves is an accident of float64.
            free = free | infinite & (widen(narrow(low, type)) < widen(narrow(high, type)))
        if type.width <= 8:
            # These are a quantizer's codes, and a code that is one off is wrong.
            least = -np.inf if type.has_zero else type.min
            low, high = (np.maximum(to_precision(x, type), least) for x in (low, high))
        else:
            reach = np.where(infinite, 0, ulp + self.spread[at] + self.floor)
            if self.value.dtype.kind != "f":  # An integer is exact, if the type holds it.
                reach = reach - ulp * (to_precision(near, type) == near)
            low, high = near - reach, near + reach
        if type.saturates:
            near, low, high = (np.clip(x, type.min, type.max) for x in (near, low, high))
        return Allowed(
            narrow(near, type),
            type,
            atol=self.atol,
            either_zero=True,
            or_nan=self.may_be_nan[at],
            free=free if type.has_nan else free | np.isnan(near),
            near=near,
            low=low,
            high=high,
            ulp=ulp,
        )

    def is_zero(self, type: NumberType) -> bool:
        """Is zero the right answer throughout?

        What float64 leaves of a cancellation counts as zero. That is 2^-29 of what f32 leaves.
        """
        size = abs(widen(self.value))
        least = type.smallest_subnormal / 2 if isinstance(type, FloatType) else 0
        return not (~self.free & (size > least) & (size > 2.0**-27 * self.spread)).any()

    def passes_zeros(self, type: NumberType) -> bool:
        if isinstance(type, FloatType) and type.width > 8:
            reach = self.spread + (type.smallest_subnormal + self.floor + self.atol)
            within = abs(widen(self.value)) <= reach
        else:
            within = (self.low <= self.atol) & (self.high >= -self.atol)
        # A NaN that is owed says nothing of how well the numbers were judged.
        return bool((within | self.free | np.isnan(self.value)).all())

    def seen_in_a_run(self, indices: Array) -> Array:
        """An index between two winners is no winner, so indices have no range."""
        return np.logical_or.reduce([indices == outcome for outcome in self.outcomes])

    def tied(self, indices: Array, source: "Allowance", axis: int) -> Array:
        """Where these indices into `source` pick a value that ties with the right index's."""
        shape = list(source.shape)
        shape[axis] = -1
        got, want = (x.astype(np.int64).reshape(shape) for x in (indices, self.value))
        valid = (got >= 0) & (got < source.shape[axis]) & ~_repeated(got, axis)

        def picked(flat: Array) -> list[Array]:
            x = flat.reshape(source.shape)
            return [np.take_along_axis(x, index, axis) for index in (got * valid, want)]

        (a, b), reach = picked(source.value), sum(picked(source.spread))
        ties = (a == b) | (abs(a - b) <= reach) | np.isnan(a) & np.isnan(b)
        return (valid & ties).ravel()


def is_too_narrow(type: NumberType, result: Result, arguments: Iterable[NumberType]) -> bool:
    """Would a ULP of the kernel's type excuse a rounding that nothing asked for?"""
    if not isinstance(type, FloatType):
        return False
    if result.value.dtype.kind != "f":
        return type.precision < F32.precision and result.value.dtype != bool
    floats = [own.precision for own in arguments if isinstance(own, FloatType)]
    if type.precision >= min([result.bits, *floats]) or not floats:
        return False
    value = result.value[np.isfinite(result.value)]
    return bool((to_precision(value, type) != value).any())


def _repeated(x: Array, axis: int) -> Array:
    """Where a value comes a second time along the axis."""
    order = np.argsort(x, axis, kind="stable")
    ordered = np.take_along_axis(x, order, axis)
    repeated = np.empty(x.shape, bool)
    np.put_along_axis(repeated, order, np.diff(ordered, axis=axis, prepend=-1) == 0, axis)
    return repeated


def _sample(size: int) -> Any:
    if size <= SAMPLED:
        return slice(None)
    return np.sort(np.random.default_rng(0).integers(size, size=SAMPLED))
