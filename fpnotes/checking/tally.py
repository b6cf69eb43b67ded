"""What a check has seen so far. Tallies merge in any order, to the same result."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fpnotes.checking.specs.base import Inputs, Spec
from fpnotes.checking.verdict import RIGHT, Verdict
from fpnotes.numbers.arrays import widen, with_poison
from fpnotes.numbers.encoding import to_bits
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.types import Array, FloatType, NumberType

FINALISTS = 32  # so many of the worst errors, as float64 sees them, go to mpmath


@dataclass(frozen=True)
class Case:
    """One input and its result. Each array keeps its first axis, of length 1."""

    inputs: tuple[Array, ...]
    got: Array
    poison: Array | None
    want: Array
    kind: int
    error: float
    patterns: tuple[Any, ...]
    note: str = ""

    @property
    def result(self) -> Any:
        return with_poison(self.got, self.poison)[0]


@dataclass
class Tally:
    tested: int = 0
    counts: Counter[int] = field(default_factory=Counter)
    simplest: dict[int, tuple[Any, Case]] = field(default_factory=dict)
    worst: list[Case] = field(default_factory=list)

    @classmethod
    @ieee_arithmetic()
    def of(
        cls, spec: Spec, inputs: Inputs, got: Array, poison: Array | None, verdict: Verdict
    ) -> "Tally":
        """The tally of distinct inputs. If elementwise, they come in order of their patterns."""

        def case(i: int) -> Case:
            one = slice(i, i + 1)
            arguments = tuple(x[one].copy() for x in inputs)
            patterns = [to_bits(x, a.type).ravel().tolist() for x, a in zip(arguments, spec.axes)]
            return Case(
                arguments,
                got[one].copy(),
                None if poison is None else poison[one].copy(),
                verdict.want[one].copy(),
                int(verdict.kind[i]),
                float(verdict.error[i]),
                (arguments[0].size, *patterns),
            )

        tally = cls(len(got))
        wrong = np.flatnonzero(verdict.kind < RIGHT)
        for kind in np.flatnonzero(np.bincount(verdict.kind[wrong])).tolist():
            members = wrong[verdict.kind[wrong] == kind]
            cost = sum(_complexity(x[members], axis.type) for x, axis in zip(inputs, spec.axes))
            example = case(members[np.argmin(cost)])
            tally.counts[kind] = len(members)
            tally.simplest[kind] = (example.patterns[0], np.min(cost), example.patterns), example
        error = verdict.error
        if (top := np.fmax.reduce(error, initial=-1)) >= 0:
            close = np.flatnonzero(error >= doubt_below(top) if spec.screened else error == top)
            ranked = close[np.argsort(-error[close], kind="stable")]
            last_of_the_top = ranked[np.count_nonzero(error[ranked] == top) - 1]
            chosen = [*ranked[:FINALISTS], last_of_the_top] if spec.screened else ranked[:1]
            tally.worst = _finalists([case(i) for i in chosen])
        return tally

    def merge(self, other: "Tally") -> None:
        self.tested += other.tested
        self.counts += other.counts
        for kind, entry in other.simplest.items():
            self.simplest[kind] = min(entry, self.simplest.get(kind, entry), key=lambda e: e[0])
        if other.worst:
            self.worst = _finalists(self.worst + other.worst)

    def noted(self, note: str) -> "Tally":
        """With a note on each example, and each taken only if a kind has no other example."""
        simplest = {
            kind: ((np.inf, *key), replace(case, note=note))
            for kind, (key, case) in self.simplest.items()
        }
        return replace(self, simplest=simplest)


def _finalists(cases: list[Case]) -> list[Case]:
    """The worst cases. Where float64 sees a long tie, the true worst may be at either end of it."""
    distinct = {(case.error, repr(case.patterns)): case for case in cases}.values()
    ranked = sorted(distinct, key=lambda case: (-case.error, case.patterns))
    top = ranked[0].error
    last_of_the_top = [case for case in ranked[FINALISTS:] if case.error == top][-1:]
    return [case for case in ranked[:FINALISTS] if case.error >= doubt_below(top)] + last_of_the_top


def doubt_below(error: float) -> float:
    """An error that float64 puts below this is surely less than `error`."""
    return error * (1 - 2.0**-30) - 2.0**-15


def _complexity(x: Array, type: NumberType) -> Array:
    """How hard each input is to read: few significant bits and a size near 1 are simple."""
    wide = widen(x)
    cost = np.abs(np.frexp(wide)[1] - (np.isfinite(wide) & (wide != 0)))
    if isinstance(type, FloatType):
        fraction = wide.view(np.uint64) | np.uint64(1 << 52)
        significant = 52 - np.bitwise_count((fraction - np.uint64(1)) & ~fraction)
        cost = cost + 4 * significant.astype(int) + ~np.isfinite(wide)
    return cost.reshape(len(x), -1).sum(axis=-1)
