"""What depends on what in a recording. Importing this imports torch."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import torch

from fpnotes.tensors.allowance.operations import DISCONTINUOUS, SUMS, Rule
from fpnotes.tensors.recorded.tape import Primitive, RealOp, Store, Tape
from fpnotes.tensors.shadow.views import Slot, is_inexact

Step = Primitive | Store


def reads(step: Step) -> list[Slot]:
    return step.reads if isinstance(step, Primitive) else [step.source]


def writes(step: Step) -> list[Slot]:
    return step.results if isinstance(step, Primitive) else [step.target]


def real_results(steps: Iterable[Step]) -> Iterator[tuple[Store, RealOp]]:
    return ((step, step.op) for step in steps if isinstance(step, Store) and step.op)


def steering_decisions(tape: Tape) -> set[Store]:
    """The decisions on which a shape or a branch depends. A replay has to keep to them."""
    starting = defaultdict(list)
    for position, buffer in tape.steering:
        starting[position].append(buffer)
    needed, found = set[int](), set[Store]()
    for position in range(len(tape.steps), 0, -1):
        needed.update(starting[position])
        step = tape.steps[position - 1]
        if not any(slot.buffer in needed for slot in writes(step)):
            continue
        if isinstance(step, Store) and step.decision is not None:
            found.add(step)
        needed.update(slot.buffer for slot in reads(step) if not is_inexact(slot))
    return found


def live_steps(
    tape: Tape, results: Iterable[Slot], pinned: set[Store]
) -> list[tuple[Step, list[int]]]:
    """The steps that the results need, each with the buffers that are not used after it."""
    live, found = {slot.buffer for slot in results}, []
    for step in reversed(tape.steps):
        if step in pinned or any(slot.buffer in live for slot in writes(step)):
            used = {slot.buffer for slot in (*reads(step), *writes(step))}
            found.append((step, sorted(used - live)))
            live |= used
    return found[::-1]


def behind_discontinuities(tape: Tape, rounded: set[Store]) -> tuple[set[int], set[int]]:
    """The buffers that depend on any discontinuity, and those that depend on a selection."""
    discontinuous, selected = set[int](), set[int]()
    for store, op in real_results(tape.steps):
        selects = op.rule is Rule.SELECTION and store.decision is not None
        # The largest value itself changes smoothly, even where its index jumps.
        jumps = op.takes_floats and op.rule in DISCONTINUOUS and op.rule is not Rule.SELECTION
        quantizes = op.takes_floats and store.target.dtype.itemsize == 1
        is_source = jumps or quantizes or store.decision is not None or store in rounded
        if is_source or discontinuous.intersection(op.reads):
            discontinuous.add(store.target.buffer)
        if selects or selected.intersection(op.reads):
            selected.add(store.target.buffer)
    return discontinuous, selected


def nearest_casts(tape: Tape) -> dict[Store, set[Store]]:
    """For each addition and comparison, the narrowing casts that its operands last went through."""
    casts: dict[int, set[Store]] = defaultdict(set)
    found = {}
    for store, op in real_results(tape.steps):
        before = set[Store]().union(*(casts[buffer] for buffer in op.reads))
        if before and op.rule in (Rule.ADDITION, Rule.DISCONTINUITY):
            found[store] = before
        if store.is_cast:
            casts[store.target.buffer] = {store}
        elif op.rule not in SUMS and len(before) <= 4:
            casts[store.target.buffer] = before
    return found


def round_trips(tape: Tape) -> set[Store]:
    """The casts of an input that are converted straight back, as in `x.half().float()`."""
    narrowed: dict[int, tuple[Store, torch.dtype]] = {}
    found = set()
    for store, op in real_results(tape.steps):
        source = op.reads[0] if op.name == "_to_copy" and op.reads else -1
        if store.is_cast and source in tape.givens and source not in tape.overwritten:
            narrowed[store.target.buffer] = store, tape.givens[source].dtype
        elif source in narrowed and source not in tape.overwritten:
            cast, own = narrowed[source]
            if store.dtype == own:
                found.add(cast)
    return found
