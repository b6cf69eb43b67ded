"""The verdict on one result of a kernel, given the runs so far.

Errors are judged at three scales: each element, each row and column, and the whole.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fpnotes.checking.judge import Kind, judge
from fpnotes.checking.places import EVERYWHERE, where_they_lie
from fpnotes.checking.tally import present
from fpnotes.numbers.arrays import widen
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.items import module_of
from fpnotes.numbers.text import decimal
from fpnotes.numbers.types import Array, FloatType
from fpnotes.tensors.allowance.allowance import Allowance, Band, Codes
from fpnotes.tensors.allowance.arrays import (
    Values,
    beside,
    block_size,
    blocks,
    cast,
    count,
    picked,
    positions,
    zeros,
)
from fpnotes.tensors.allowance.overall import ENOUGH, QUARTER, Excess, Sample, too_large

CURABLE = Kind.value | Kind.flush | Kind.infinity  # what more noisy runs may clear
MOST_ROUNDING = 0.05  # A result that is further off than this has another fault.
TAIL_BITS = 24  # Among 2^24 elements, one may reach twice its allowance.
MOST_IN_A_SLICE = 0.5  # of the root mean square of the errors over their allowances


class Element(NamedTuple):
    """The worst of one kind of fault."""

    score: float  # the error over the allowance
    place: tuple[int, ...]
    got: Any
    want: Any
    range: tuple[Any, Any] | None

    def lines(self) -> list[str]:
        want = f"want   {_number(self.want)}"
        if self.range:
            want += f", allowed {_number(self.range[0])} to {_number(self.range[1])}"
        return [f"got    {decimal(self.got)}", want]


class Judged:
    """`if_flushed` gives the right result for inputs whose subnormals are zeros, if it has any."""

    def __init__(
        self,
        allowance: Allowance,
        got: Values,
        poison: Array | None,
        waived: Kind,
        if_flushed: Callable[[], Values],
    ) -> None:
        self.allowance, self.got, self.poison = allowance, got, poison
        self.counts: dict[Kind, int] = {}  # of the elements that have each fault, waived or not
        self.excess: Excess | None = None  # Then the kind is `value`, although no element has it.
        self._kinds: Values = None
        got_there = allowance.rows(got)
        self.scores, self.max_ulp = allowance.scores(got_there)
        if poison is not None:
            self.scores[allowance.rows(poison)] = np.inf
        if allowance.free is not None or not self.scores.max() <= 1:
            self._judge_doubts(got_there, if_flushed)
        # Where subnormals are flushed, small errors are no news.
        has_news = not self.faults & (~waived | Kind.flush) and Kind.value not in waived
        if has_news and self.sample:
            self.excess = self.sample.excess() or self._excess_in_a_slice()

    @property
    def faults(self) -> Kind:
        return Kind(sum(self.counts)) | (Kind.value if self.excess else 0)

    @cached_property
    def tail(self) -> float:
        """How far past its allowance a lone element may lie. Real errors have long tails."""
        allowance = self.allowance
        has_noise = isinstance(allowance, Band) and allowance.floor() and allowance.floor()[0].any()
        return _tail_of(allowance.size) if has_noise else 1

    @cached_property
    def free(self) -> int:
        free = self.allowance.free
        return 0 if free is None else int(module_of(free).count_nonzero(free))

    @cached_property
    def sample(self) -> Sample | None:
        band = self.allowance
        if not isinstance(band, Band):
            return None
        judged = np.ones(len(band.sample), bool)
        if band.free is not None:
            judged &= ~picked(band.free, band.sample)
        return Sample(band, widen(picked(self.got, band.sample)), judged)

    def vagueness(self) -> str:
        """Why this result could be a quarter off and still pass. Nothing, if it could not."""
        allowance = self.allowance
        if self.free > QUARTER * allowance.size:
            share = self.free / allowance.size
            where = "throughout" if share == 1 else f"in {share:.0%} of it"
            return f"the reference gives NaN {where}, and anything would pass there"
        if self.sample:
            return self.sample.vagueness(self.tail)
        assert isinstance(allowance, Codes)
        allowed = allowance.allowed(allowance.sample)
        takes_zero = (allowed.low <= allowed.atol) & (allowed.high >= -allowed.atol)
        is_zero = not np.nan_to_num(widen(allowed.value)).any()
        if allowance.holds_indices or is_zero or not (takes_zero | np.asarray(allowed.free)).all():
            return ""
        return "its terms cancel or atol is that large, and even zeros would pass"

    @ieee_arithmetic()
    def looks_like_rounding(self) -> bool:
        """Are the errors small, all over the result, and unrelated to its values?"""
        if not self.sample or not self.sample.is_unrelated_to_the_values():
            return False
        where = self.excess.where if self.excess else where_they_lie(self.where(Kind.value))
        is_even = not where or where in EVERYWHERE
        return is_even and self.allowance.distance_of(self.got) < MOST_ROUNDING

    def where(self, kind: Kind) -> Values:
        """A mask, in the result's shape."""
        return (self._kinds & int(kind) != 0).reshape(self.allowance.shape)

    def worst(self, kind: Kind) -> Element:
        xp, scores = module_of(self.scores), self.scores
        if kind in self.counts:
            scores = xp.where(self._kinds & int(kind) != 0, scores, -1)
        at = np.array([int(scores.argmax())])
        allowed, score = self.allowance.allowed(at), float(picked(scores, at)[0])
        got = np.ma.masked if kind == Kind.poison else picked(self.got, at)[0]
        want, ends = allowed.near[0], (allowed.low[0], allowed.high[0])
        if allowed.atol:
            ends = ends[0] - allowed.atol, ends[1] + allowed.atol
        # For the other kinds no runs were made, so the range would be too narrow.
        has_range = kind & CURABLE and np.isfinite(want) and allowed.accepted is None
        place = tuple(map(int, np.unravel_index(at[0], self.allowance.shape)))
        return Element(score, place, got, want, ends if has_range else None)

    def _judge_doubts(self, got: Values, if_flushed: Callable[[], Values]) -> None:
        """Only what the sieve cannot name goes to the judge, on the host."""
        allowance, scores, xp = self.allowance, self.scores, module_of(self.scores)
        kinds = self._kinds = zeros(scores, "uint8")
        if allowance.free is not None:
            scores[allowance.free] = 0
        if isinstance(allowance, Band):
            for score, x, value, kind in blocks(scores, got, allowance.value, kinds):
                if not score.max() < np.inf:
                    _settle_specials(score, cast(x, "float64"), value)
                if score.max() > 1 and if_flushed() is None:
                    ordinary = _are_ordinary(score, x, value, allowance.type)
                    kind += cast(ordinary & (score > 1), "uint8") * int(Kind.value)
        possible, unnamed = Kind.value, positions((scores > 1) & (kinds == 0))
        for (at,) in blocks(unnamed) if len(unnamed) else ():
            found = self._kinds_at(at, if_flushed)
            kinds.reshape(-1)[at] = cast(beside(scores, found), "uint8")
            scores.reshape(-1)[at[beside(scores, found == 0)]] = 0
            possible |= present(found)
        kinds *= (scores > self.tail) | (kinds != int(Kind.value))
        counts = {kind: int(xp.count_nonzero(self.where(kind))) for kind in possible}
        self.counts = {kind: count for kind, count in counts.items() if count}

    def _kinds_at(self, at: Values, if_flushed: Callable[[], Values]) -> Array:
        def flushed() -> Any:
            return None if if_flushed() is None else self.allowance.allowed(at, if_flushed())

        poison = None if self.poison is None else picked(self.poison, at)
        kinds = judge(picked(self.got, at), poison, self.allowance.allowed(at), flushed).kinds
        return np.where(kinds == Kind.free, np.uint8(0), kinds)

    def _excess_in_a_slice(self) -> Excess | None:
        scores, xp = self.scores, module_of(self.scores)
        # A near tie that goes the other way moves a whole row by all that is allowed.
        if self.allowance.result.discontinuous or not scores.max() > MOST_IN_A_SLICE:
            return None
        rows, columns = zeros(scores[:, :1], "float32"), zeros(scores[0], "float32")
        height = max(block_size(scores) // scores.shape[1], 1)
        for start in range(0, len(scores), height):
            squares = scores[start : start + height].clip(max=1) ** 2
            if self.counts:  # These faults are waived.
                squares *= self._kinds[start : start + height] == 0
            rows[start : start + height, 0] = squares.mean(1)
            columns += squares.sum(0) / len(scores)
        for means, length in (columns, len(scores)), (rows, scores.shape[1]):
            # One rounding may move a whole row, so the worst of many rows has a long tail too.
            rms, most = float(means.max()) ** 0.5, MOST_IN_A_SLICE * _tail_of(count(means))
            if length >= ENOUGH and rms > most:
                wrong = xp.broadcast_to(means > most**2, scores.shape)
                where = where_they_lie(wrong.reshape(self.allowance.shape))
                return too_large(rms, most, where)
        return None


def _tail_of(elements: int) -> float:
    return 1 + math.log2(elements) / TAIL_BITS


def _settle_specials(scores: Values, got: Values, value: Values) -> None:
    """A NaN or an infinity has no score. It is right if the reference has the same."""
    has_none = scores != scores
    scores[has_none] = np.inf
    scores[has_none & ((got == value) | (got != got) & (value != value))] = 0


def _are_ordinary(scores: Values, got: Values, value: Values, type: FloatType) -> Values:
    """Where nothing overflows and nothing is flushed, so that only the value can be wrong."""
    size = abs(value)
    return (scores < np.inf) & (size <= type.max) & ((size >= type.smallest_normal) | (got != 0))


def in_ulps(ulps: float) -> str:
    return f"{ulps:,.0f} ULP" if 10 < ulps < 1e6 else f"{ulps:.2g} ULP"


def unseen_lines(names: list[str]) -> list[str]:
    guess = "  The allowance for that is a guess, which may be too strict or too loose."
    return [*(f"not seen: {name}" for name in names), guess] if names else []


def _number(x: Any) -> str:
    return f"{x:.9g}" if np.asarray(x).dtype.kind == "f" else decimal(x)
