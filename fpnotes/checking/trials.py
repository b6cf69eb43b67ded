"""Running a kernel on inputs, in arrays of a few chosen shapes, and tallying the verdicts."""

from typing import NamedTuple

import numpy as np

from fpnotes.checking.calling import Kernel, call
from fpnotes.checking.inputs.elementwise import Aimed
from fpnotes.checking.specs.base import Inputs, Spec, take
from fpnotes.checking.tally import Case, Tally
from fpnotes.checking.verdict import RIGHT, Verdict
from fpnotes.numbers.types import Array

BODY = 1 << 16  # the length of the main arrays
VECTOR = 256  # a multiple of this leaves no tail after any vector loop


class Trial(NamedTuple):
    inputs: Inputs
    got: Array
    poison: Array | None
    verdict: Verdict

    def part(self, where: Array | slice) -> "Trial":
        poison = None if self.poison is None else self.poison[where]
        verdict = Verdict(*take(self.verdict, where))
        return Trial(take(self.inputs, where), self.got[where], poison, verdict)


def run(kernel: Kernel, spec: Spec, inputs: Inputs) -> tuple[Array, Array | None]:
    got, poison = call(kernel, inputs)
    spec.require_form(inputs, got)
    return got, poison


def trial(kernel: Kernel, spec: Spec, inputs: Inputs) -> Trial:
    got, poison = run(kernel, spec, inputs)
    return Trial(inputs, got, poison, spec.judge(inputs, got, poison))


def body_length(count: int) -> int:
    return min(BODY, -(-count // VECTOR) * VECTOR)


def padded(inputs: Inputs, length: int) -> Inputs:
    missing = length - len(inputs[0])
    return [np.append(x, np.repeat(x[-1:], missing)) for x in inputs] if missing else inputs


def in_body(kernel: Kernel, spec: Spec, inputs: Inputs, length: int) -> Trial:
    """Try the inputs in arrays of one length, where a vector loop handles them all."""
    parts = []
    for start in range(0, len(inputs[0]), length):
        block = take(inputs, slice(start, start + length))
        count, full = len(block[0]), padded(block, length)
        if spec.slow:  # do not pay mpmath for the padding
            got, poison = run(kernel, spec, full)
            got, poison = got[:count], None if poison is None else poison[:count]
            parts.append(Trial(block, got, poison, spec.judge(block, got, poison)))
        else:
            parts.append(trial(kernel, spec, full).part(slice(count)))
    return joined(parts)


def joined(parts: list[Trial]) -> Trial:
    masks = [np.zeros(p.got.shape, bool) if p.poison is None else p.poison for p in parts]
    return Trial(
        [np.concatenate(column) for column in zip(*(p.inputs for p in parts))],
        np.concatenate([p.got for p in parts]),
        np.concatenate(masks),
        Verdict(*(np.concatenate(column) for column in zip(*(p.verdict for p in parts)))),
    )


def in_tails(kernel: Kernel, spec: Spec, aimed: Aimed, length: int) -> Tally:
    """Try the hardest inputs again in short arrays, where scalar code or a masked vector runs.

    Only a fault that the same input does not show in the body of an array is counted.
    """
    tally, seen = Tally(), set()
    for inputs, most, size, repeat in (
        (aimed.corners, 900, 3, 1),
        (aimed.hard, 1500, 15, 1),
        (aimed.corners, 40, 67, 67),
    ):
        if not len(inputs[0]):
            continue
        inputs = take(inputs, slice(None, None, len(inputs[0]) // (most + 1) + 1))
        body = in_body(kernel, spec, inputs, length)
        order = np.repeat(np.arange(len(body.got)), repeat)
        for index in np.resize(order, (-(-len(order) // size), size)):
            usual, short = body.part(index), take(inputs, index)
            got, poison = run(kernel, spec, short)
            same_poison = np.all(usual.poison == (False if poison is None else poison))
            if same_poison and got.tobytes() == usual.got.tobytes():
                continue
            tail = Trial(short, got, poison, spec.judge(short, got, poison))
            tally.merge(Tally(worst=Tally.of(spec, *tail).worst))
            kind = tail.verdict.kind
            for i in np.flatnonzero((kind < RIGHT) & (kind != usual.verdict.kind)):
                if (key := (kind[i], *(x[i : i + 1].tobytes() for x in short))) not in seen:
                    seen.add(key)
                    note = f"at index {i} of an array of {size}, but not in a long array"
                    tally.merge(Tally.of(spec, *tail.part(slice(i, i + 1))).noted(note))
    tally.tested = 0
    return tally


def shrunk(kernel: Kernel, spec: Spec, case: Case) -> Case:
    """Cut pieces out of a failing row for as long as it still fails in the same way."""
    piece = case.inputs[0].shape[-1] // 2
    while piece:
        length = case.inputs[0].shape[-1]
        starts = np.unique(np.linspace(0, length - piece, 32).astype(int))[:, np.newaxis]
        kept = np.arange(length - piece)
        shorter = [x[0][kept + piece * (kept >= starts)] for x in case.inputs]
        shorter = take(shorter, spec.admits(shorter))
        found = Tally.of(spec, *trial(kernel, spec, shorter)).simplest if len(shorter[0]) else {}
        if case.kind in found:
            case = found[case.kind][1]
            piece = min(piece, (length - piece) // 2)
        else:
            piece //= 2
    return case
