"""Doing a recording's steps again in float64, under a perturbation. This imports torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fpnotes.checking.calls.memory import whole_storage
from fpnotes.checking.calls.walker import mapped
from fpnotes.tensors.allowance.operations import PRECISIONS, SUMS, Operation, Precision, Rule
from fpnotes.tensors.allowance.perturbations import Perturbation
from fpnotes.tensors.recorded.dataflow import Step
from fpnotes.tensors.recorded.liberties import Liberties
from fpnotes.tensors.recorded.modelling import PRECISION_OF
from fpnotes.tensors.recorded.tape import Primitive, Store, Tape
from fpnotes.tensors.shadow.float64 import widened
from fpnotes.tensors.shadow.views import Slot, as_reals, is_inexact, tensors_in


@dataclass
class Plan:
    """What all the replays of one recording share."""

    tape: Tape
    steps: list[tuple[Step, list[int]]]  # each with the buffers to free after it
    results: list[Slot]
    precision: Precision
    own_types: bool  # each op is held to its real type, and otherwise to `precision`
    pinned: set[Store]  # decisions that stay as they were recorded
    rounded: set[Store]  # casts that are meant, and so are done
    liberties: Liberties


class Replay:
    """One run. `observe` gets each real op's result."""

    def __init__(
        self,
        plan: Plan,
        perturbation: Perturbation,
        observe: Callable[[Store, Tensor], None] | None = None,
    ) -> None:
        self.plan, self.perturbation, self.observe = plan, perturbation, observe
        self.other_decisions: dict[Store, Tensor] = {}  # what it would have taken, were it free to
        self._memory: dict[int, Tensor] = {}
        self._constant: set[int] = set()

    def results(self) -> list[Tensor]:
        with torch.inference_mode():
            for step, freed in self.plan.steps:
                if isinstance(step, Store):
                    self._store(step)
                elif step.is_a_copy and self._may_hand_over(step, freed):
                    self._hand_over(step.reads[0], step.results[0])
                else:
                    self._primitive(step)
                for buffer in freed:
                    self._memory.pop(buffer, None)
            return [self._view(slot) for slot in self.plan.results]

    def _may_hand_over(self, copy: Primitive, freed: list[int]) -> bool:
        """New memory costs more than most ops. A cast needs none, if its operand is done with."""
        source, tape = copy.reads[0].buffer, self.plan.tape
        if source in tape.givens and tape.givens[source].values.dtype == copy.reads[0].dtype:
            return False  # That memory is the tape's.
        is_written_to = copy.results[0].buffer in tape.overwritten
        return source in freed and not is_written_to and copy not in self.plan.liberties.saved

    def _hand_over(self, source: Slot, target: Slot) -> None:
        self._memory[target.buffer] = self._view(source)
        if source.buffer in self._constant:
            self._constant.add(target.buffer)

    def _view(self, slot: Slot) -> Tensor:
        if slot.buffer not in self._memory:
            self._memory[slot.buffer] = self._load(slot.buffer)
        return slot.within(self._memory[slot.buffer])

    def _load(self, buffer: int) -> Tensor:
        tape = self.plan.tape
        if buffer not in tape.givens:
            return tape.buffers[buffer].zeros()
        given = tape.givens[buffer]
        x = values = tape.given_values(buffer)
        if x.is_floating_point() and x.itemsize > 1:
            x = self.perturbation.input(x)
            precision, own = self.plan.precision, PRECISION_OF.get(given.dtype)
            fits = (
                own and own.bits <= precision.bits and own.underflow >= precision.underflow / 2**24
            )
            if not self.plan.own_types and not fits:
                x = self.perturbation.loaded(x, precision)
        if buffer in tape.overwritten:
            return x.clone()
        if x is values:
            self._constant.add(buffer)
        return x

    def _primitive(self, step: Primitive) -> None:
        tensors = self._operands(step)
        floats = [i for i, x in enumerate(tensors) if is_inexact(x) and x.itemsize > 1]
        operands = [as_reals(tensors[i]) for i in floats]
        precision = self.plan.precision
        if self.plan.own_types and not step.in_float64:
            precision = PRECISIONS["f32"]
        is_constant = all(slot.buffer in self._constant for slot in step.reads)
        is_constant &= not any(slot.buffer in self.plan.tape.overwritten for slot in step.results)
        is_kept = is_constant and step.rule in SUMS

        def run(values: Sequence[Tensor]) -> list[Tensor]:
            if not is_kept or values is not operands:
                return self._call(step, tensors, dict(zip(floats, values)), precision)
            if step.constant is None:
                step.constant = self._call(step, tensors, {}, precision)
            is_changed = self.perturbation.works_in_place
            return [x.clone() for x in step.constant] if is_changed else step.constant

        core = self.plan.liberties.cores.get(step)
        operation = Operation(
            step.rule, precision, operands, run, step.axes, step.cache, step.terms, core
        )
        for slot, x in zip(step.results, self.perturbation.apply(operation)):
            self._replace(slot, x)
            if is_constant and step.rule is Rule.MOVE:
                self._constant.add(slot.buffer)

    def _operands(self, step: Primitive) -> list[Tensor]:
        saved = self.plan.liberties.saved.get(step, {})
        for buffer in saved.keys() & self._memory.keys():
            x = whole_storage(self._memory[buffer])
            if x.dtype == torch.float64:
                self._memory[buffer] = self.perturbation.saved(x, saved[buffer])
        recomputed = self.plan.liberties.recomputed.get(step, {})
        return [
            self.perturbation.recomputed(self._view(slot), recomputed[slot.buffer])
            if slot.buffer in recomputed and slot.dtype == torch.float64
            else self._view(slot)
            for slot in step.reads
        ]

    def _call(
        self,
        step: Primitive,
        tensors: list[Tensor],
        changed: dict[int, Tensor],
        precision: Precision,
    ) -> list[Tensor]:
        tensors = [
            _in_place_of(x, changed[i]) if i in changed else x for i, x in enumerate(tensors)
        ]
        if step.nan_ends and self.perturbation.nan_end is not None:
            end = step.nan_ends[self.perturbation.nan_end]
            tensors[0] = tensors[0].nan_to_num(end, end, end)
        remaining = iter(tensors)

        def argument(x: Any) -> Any:
            if isinstance(x, Slot):
                return next(remaining)
            if isinstance(x, float) and step.rounds_constants:
                return float(self.perturbation.loaded(np.array(x), precision))
            return x

        args, kwargs = mapped(argument, [step.args, step.kwargs])
        return [as_reals(x) for x in tensors_in(step.function(*args, **kwargs))]

    def _store(self, store: Store) -> None:
        source = x = self._view(store.source)
        if store in self.plan.pinned and store.decision is not None:
            x = store.decision.clone()
            if not torch.equal(source, x):
                self.other_decisions[store] = source.clone()
        elif store in self.plan.rounded:
            x = widened(x.to(store.dtype))
        elif store.rounding and self.plan.own_types:
            is_own = store.source == store.target and 0 not in x.stride()
            if self.perturbation.works_in_place:
                self._constant.discard(store.target.buffer)
                x = self.perturbation.stored(x if is_own else x.clone(), store.rounding)
        if self.observe and store.op:
            self.observe(store, x)
        if x is source and store.source == store.target:
            return
        self._constant.discard(store.target.buffer)
        if store.replaces:
            self._replace(store.target, as_reals(x))
        else:
            self._view(store.target).copy_(x)

    def _replace(self, slot: Slot, x: Tensor) -> None:
        """Make `x` the contents of a new buffer."""
        x = torch.view_as_complex(x.contiguous()) if slot.dtype.is_complex else x
        if x.shape != slot.shape:
            return  # Its values decided its shape, so a pinned store comes next.
        if x.stride() != slot.stride or x.storage_offset() != slot.offset:
            memory = self.plan.tape.buffers[slot.buffer].zeros()
            slot.within(memory).copy_(x)
            x = memory
        self._memory[slot.buffer] = x


def _in_place_of(old: Tensor, new: Tensor) -> Tensor:
    return torch.view_as_complex(new.contiguous()) if old.is_complex() else new
