"""What a check has seen so far. It does not depend on the order in which trials are added."""

import math
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np

from fpnotes.checking.calling import Batch, Inputs
from fpnotes.checking.inputs.elementwise import VECTOR
from fpnotes.checking.judge import FAULTS, Kind, Verdict, has
from fpnotes.checking.patterns import Sizes
from fpnotes.checking.spec import Seen, Trial, by_input
from fpnotes.numbers.arrays import type_of, widen
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.types import Array, FloatType

TESTED, JUDGED = -1, -2  # counted beside the kinds
CANDIDATES = 32  # So many of the worst errors, as float64 sees them, go to mpmath.
LARGEST_CANDIDATE = 1 << 14  # An input with more elements is kept only if it is the worst.
MOST_POINTS = 1 << 21
MOST_KEPT = 1 << 24  # elements of inputs


class Example(NamedTuple):
    order: tuple[Any, ...]
    case: Trial  # of one input
    call: Inputs  # what the kernel was given with it
    position: int
    batch: Batch


class Incident(NamedTuple):
    """A fault of whole calls."""

    calls: int
    arguments: Inputs  # of the smallest
    lines: list[str]


class Tally:
    def __init__(self, waived: Kind) -> None:
        self.waived = waived
        self.swept: Counter[int] = Counter()
        self.simplest: dict[Kind, Example] = {}
        self.least: dict[Kind, Example] = {}  # the finite inputs nearest to zero
        self.worst: list[Example] = []
        self.worst_held: list[Example] = []  # the worst among the results that `ulp` applies to
        self.worst_value = 0.0  # the `ulp` that would leave no fault of the kind `value`
        self.points: list[Trial] = []  # the trials whose inputs are single numbers
        self.misses: list[Verdict] = []  # the wrong values that decide which tolerance would pass
        self.seen: list[Seen] = []
        self.keeps_every_input = True  # in `seen`
        self.incidents: dict[Kind, Incident] = {}
        self.notes: list[str] = []  # for the head of the report
        self._kept = 0
        self.stopped = False  # early, since enough had failed
        self._seen: dict[int, list[Array]] = defaultdict(list)
        self._seen_in_short_calls: dict[int, list[Array]] = defaultdict(list)

    def add(self, batch: Batch, trial: Trial, sizes: Sizes) -> None:
        keys, kinds = _fingerprints(trial.inputs), trial.kinds
        seen = (
            self._seen_in_short_calls
            if (batch.per_call or len(batch.inputs[0])) % VECTOR
            else self._seen
        )
        seen[TESTED].append(keys)
        seen[JUDGED].append(keys[by_input(np.logical_or, trial.verdict.kinds != Kind.free.value)])
        for kind in present(kinds):
            seen[kind].append(keys[has(kinds, kind)])
        self.keep(trial, sizes)
        self.note(batch, trial)

    def keep(self, trial: Trial, sizes: Sizes) -> None:
        """Keep a trial for the diagnosis. Past MOST_KEPT, keep only the inputs that failed."""
        if self._kept > MOST_KEPT:
            self.keeps_every_input = False
            trial = trial.part(has(trial.kinds, ~Kind.free))
        inputs = [] if trial.details else trial.inputs
        self._kept += sum(x.size for x in inputs)
        self.seen.append(Seen(sizes, inputs, trial.verdict.got, trial.verdict.kinds, trial.details))

    def add_overwrite(self, arguments: Inputs, what: str) -> None:
        new = Incident(1, arguments, [f"wrote  to {what}"])
        old = self.incidents.get(Kind.overwrite, new._replace(calls=0))
        smaller = min(old, new, key=lambda incident: sum(x.size for x in incident.arguments))
        self.incidents[Kind.overwrite] = smaller._replace(calls=old.calls + 1)

    @ieee_arithmetic()
    def note(self, batch: Batch, trial: Trial) -> None:
        """Keep what a report may show of this trial, but count nothing."""

        def example(i: int, *order: Any) -> Example:
            case, step = trial.part([i]), batch.per_call or len(batch.inputs[0])
            at = i if trial.positions is None else int(trial.positions[i])
            call = [x[at - at % step :][:step] for x in batch.inputs]
            return Example((*order, size, patterns(case.inputs)), case, call, at % step, batch)

        kinds, verdict, size = trial.kinds, trial.verdict, sum(x[0].size for x in trial.inputs)
        for kind in present(kinds) & ~Kind.free:
            members = np.flatnonzero(has(kinds, kind))
            wide = [widen(x[members]) for x in trial.inputs]
            reach = np.max([by_input(np.maximum, np.abs(x)) for x in wide], axis=0)
            cost = sum(_complexity(x[members]) for x in trial.inputs)
            for best, rank in (self.simplest, cost), (self.least, reach):
                rank = np.nan_to_num(rank, nan=np.inf, posinf=np.inf)
                if rank.min() < np.inf:
                    new = example(members[rank.argmin()], (trial.is_marginal, size), rank.min())
                    best[kind] = min(best.get(kind, new), new, key=lambda e: e.order)
        for worst, error in (
            (self.worst, verdict.error),
            (self.worst_held, held(verdict, self.waived)),
        ):
            error, floor = by_input(np.fmax, error), -worst[0].order[0] if worst else 0
            worst[:] = _ranked(worst + [example(i, -error[i]) for i in largest(error, floor)])
        valued = verdict.error[~has(verdict.kinds, ~Kind.value) & ~verdict.by_atol]
        self.worst_value = float(np.fmax.reduce(valued, initial=self.worst_value))
        flat = Verdict(*(column.ravel() for column in verdict))
        index = tradeoffs(flat)
        if index:
            self.misses.append(Verdict(*(column[index] for column in flat)))
        scalar = verdict.got.ndim == trial.inputs[0].ndim == 1
        if scalar and (
            len(kinds) < 1 << 16 or sum(len(p.kinds) for p in self.points) < MOST_POINTS
        ):
            self.points.append(trial)

    def count(self, what: int) -> int:
        """Distinct inputs. A sweep tries them all again, but only in whole vectors."""
        long = _distinct(self._seen[what])
        in_all = _distinct(self._seen[what] + self._seen_in_short_calls[what])
        only_short = 0 if what not in FAULTS else in_all - long
        return max(in_all, self.swept[what] + only_short)

    @property
    def faults(self) -> Kind:
        """Every kind of fault that was seen, waived or not."""
        return Kind(sum(self.simplest))


def present(kinds: Array) -> Kind:
    return Kind(int(np.bitwise_or.reduce(kinds, axis=None)))


def held(verdict: Verdict, waived: Kind) -> Array:
    """The errors, without those that were waived or that passed by `atol`."""
    left_out = verdict.by_atol | (has(verdict.kinds, waived) & ~has(verdict.kinds, ~waived))
    return np.where(left_out, np.nan, verdict.error) if left_out.any() else verdict.error


def patterns(inputs: Inputs) -> bytes:
    return b"".join(x.view(f"u{x.itemsize}").astype(f">u{x.itemsize}").tobytes() for x in inputs)


def doubt_below(error: float) -> float:
    """An error that float64 puts below this is surely less than `error`."""
    return error * (1 - 2.0**-30) - 2.0**-15


def largest(error: Array, floor: float) -> list[int]:
    """Where the largest error may be, unless it is surely below `floor`.

    Where float64 sees a long tie, the true worst may be at either end of it.
    """
    top = np.fmax.reduce(error)
    if not top >= doubt_below(floor):
        return []
    ties = error == top
    close = np.flatnonzero((error >= doubt_below(top)) & ~ties)[:1024]
    ends = int(ties.argmax()), len(ties) - 1 - int(ties[::-1].argmax())
    return sorted({*ends, *close[np.argsort(-error[close], kind="stable")][:8].tolist()})


def tradeoffs(verdict: Verdict) -> list[int]:
    """For each power of two as `ulp`, the wrong value beyond it that needs the largest `atol`."""
    chosen: list[int] = []
    beyond = has(verdict.kinds, Kind.value)
    gap = verdict.error * verdict.unit if beyond.any() else verdict.error
    while beyond.any():
        chosen.append(int((gap if beyond.all() else np.where(beyond, gap, -1)).argmax()))
        error = verdict.error[chosen[-1]]
        if error > 4 * harmless(verdict.got)[0]:
            break
        beyond &= verdict.error > 1 << (math.ceil(max(error, 1)) - 1).bit_length()
    return chosen


def harmless(results: Array) -> tuple[float, float]:
    """How many more ULPs are still few, and what `atol` is still tiny beside a result of 1."""
    type = type_of(results)
    if not isinstance(type, FloatType) or type.width <= 8:
        return 0, 0
    return (3, 2.0**-19) if type.width == 16 else (16, 16 * 2.0**-type.fraction_bits)


def _ranked(cases: list[Example]) -> list[Example]:
    ranked = sorted({case.order: case for case in cases}.values(), key=lambda case: case.order)
    ranked = [case for case in ranked if -case.order[0] >= doubt_below(-ranked[0].order[0])]
    ranked[1:] = [case for case in ranked[1:] if case.order[1] <= LARGEST_CANDIDATE]
    last_of_a_tie = [case for case in ranked[CANDIDATES:] if case.order[0] == ranked[0].order[0]]
    return ranked[:CANDIDATES] + last_of_a_tie[-1:]


def _complexity(x: Array) -> Array:
    """How hard each input is to read: few significant bits and a size near 1 are simple."""
    wide = widen(x)
    cost = np.abs(np.frexp(wide)[1] - (np.isfinite(wide) & (wide != 0)))
    if isinstance(type_of(x), FloatType):
        fraction = wide.view(np.uint64) | np.uint64(1 << 52)
        significant = 52 - np.bitwise_count((fraction - np.uint64(1)) & ~fraction)
        cost = cost + 4 * significant.astype(int) + ~np.isfinite(wide)
    return by_input(np.add, cost)


def _fingerprints(inputs: Inputs) -> Array:
    """A hash of 64 bits for each input, by which those that are tried twice are counted once."""
    total = np.zeros(len(inputs[0]), np.uint64)
    for x in inputs:
        mixed = x.view(f"u{x.itemsize}").reshape(len(x), -1).astype(np.uint64)
        total += np.uint64(x.shape[1] if x.ndim > 2 else 0)
        mixed += total[:, np.newaxis] + np.arange(1, x[0].size + 1, dtype=np.uint64) * _ODD[0]
        for odd in _ODD[1:]:
            mixed = (mixed ^ mixed >> 30) * odd
        total = (mixed ^ mixed >> 31).sum(axis=-1)
    return total


_ODD = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)


def _distinct(keys: list[Array]) -> int:
    ordered = np.sort(np.concatenate(keys)) if keys else np.zeros(0)
    return int(np.count_nonzero(ordered[1:] != ordered[:-1])) + bool(len(ordered))
