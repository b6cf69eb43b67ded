"""Confirming and shrinking an example: it is replayed alone, and cut down while it still fails."""

from typing import NamedTuple

import numpy as np

from fpnotes.checking.calling import Batch, Inputs, take
from fpnotes.checking.calls.kernel import Caller
from fpnotes.checking.inputs.elementwise import VECTOR
from fpnotes.checking.judge import Kind, has
from fpnotes.checking.spec import Spec, Trial
from fpnotes.checking.tally import Example, Tally
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.types import Array


class Replay(NamedTuple):
    case: Trial
    arguments: Inputs | None  # a call on which it fails, if one is known
    note: str = ""
    is_repeatable: bool = True
    fails_alone: bool = False


def shrink(caller: Caller, spec: Spec, example: Example, kind: Kind) -> Replay:
    return _Shrinker(caller, spec, example, kind).replay()


class _Shrinker(NamedTuple):
    caller: Caller
    spec: Spec
    example: Example
    kind: Kind

    def replay(self) -> Replay:
        example = self.example
        alone = self.failing(example.case.inputs)
        if not alone:
            return self._in_company()
        # Candidates may be judged many at a time, so the simplest is replayed once more.
        simpler = list(self.spec.simplify(alone, self.failing))
        case = next(filter(None, (self.failing(case.inputs) for case in simpler[::-1])), alone)
        note, count = "", len(example.call[0])
        in_a_tail = case.inputs[0].ndim == 1 and count > 1 and count % VECTOR
        if in_a_tail and not self.failing([x.repeat(VECTOR) for x in case.inputs]):
            note = (
                f"alone, and at index {example.position} of an array of {count}; not in a long one"
            )
        return Replay(case, take(case.inputs, 0), note, fails_alone=True)

    def failing(self, inputs: Inputs) -> Trial | None:
        with ieee_arithmetic():
            batch = Batch(self.spec.admitted(inputs), origin=self.example.batch.origin)
        trial = self._trial(batch) if len(batch.inputs[0]) else None
        if not trial:
            return None
        tally = Tally(Kind(0))
        tally.note(batch, trial)
        return tally.simplest[self.kind].case if self.kind in tally.simplest else None

    def _trial(self, batch: Batch) -> Trial | None:
        """None if the kernel raises, since that is not the fault being shrunk."""
        self.caller.begin()
        try:
            return self.spec.trial(self.caller, batch)
        except Exception:
            if self.caller.error is None:
                raise
            return None

    def _in_company(self) -> Replay:
        """The input does not fail alone. Look for a small call in which it does."""
        example, count = self.example, len(self.example.call[0])
        if count == 1:
            note = "seen once, and it did not happen again"
            return Replay(example.case, take(example.call, 0), note, is_repeatable=False)
        shape = example.batch.shape
        trial = self._trial(example.batch) if shape else None
        if trial and has(trial.kinds, self.kind).any():
            note = f"not when run alone, but in your example of shape {shape}"
            return Replay(example.case, [x.reshape(shape) for x in example.call], note)
        for copies in sorted({min(4**power, count) for power in range(1, 11)} | {2}):
            found = self._among(np.full(copies, example.position), period=1)
            if found:
                return found
        index = np.arange(count)
        found = self._among(index, example.batch.period)
        if not found:
            note = "seen once, in a long array, and it did not happen again"
            return Replay(example.case, None, note, is_repeatable=False)
        while len(index) > 2 and not example.batch.period:
            for half in np.array_split(index[index != example.position], 2):
                kept = np.union1d(half, [example.position])
                smaller = self._among(kept)
                if smaller:
                    index, found = kept, smaller
                    break
            else:
                break
        return found

    def _among(self, index: Array, period: int = 0) -> Replay | None:
        """Replay the example in a call that holds only these positions of its original call."""
        batch = Batch(take(self.example.call, index), period=period)
        trial = self._trial(batch)
        if not trial:
            return None
        positions = np.arange(len(index)) if trial.positions is None else trial.positions
        is_it = index == self.example.position
        hits = np.flatnonzero(has(trial.kinds, self.kind) & is_it[positions])
        if not hits.size:
            return None
        array = f"an array of {len(index):,} {'copies of it' if is_it.all() else 'inputs'}"
        note = f"not when run alone, but at index {positions[hits[0]]} of {array}"
        return Replay(trial.part(hits[:1]), batch.inputs, note)
