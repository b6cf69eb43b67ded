"""A torch reference on one call's inputs: a recording, and its replays. This imports torch."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fpnotes.numbers.items import plain
from fpnotes.tensors.allowance.arrays import comparable
from fpnotes.tensors.allowance.evaluation import Evaluation, Ranking, Result
from fpnotes.tensors.allowance.operations import Rule, precision_for
from fpnotes.tensors.allowance.overall import percent, relative
from fpnotes.tensors.allowance.perturbations import Perturbation
from fpnotes.tensors.recorded import dataflow
from fpnotes.tensors.recorded.liberties import Liberties, liberties_in
from fpnotes.tensors.recorded.modelling import PRECISION_OF
from fpnotes.tensors.recorded.recording import Recorder, type_name
from fpnotes.tensors.recorded.replaying import Plan, Replay
from fpnotes.tensors.recorded.tape import Primitive, Store, sample_of
from fpnotes.tensors.shadow.real_run import RealRun
from fpnotes.tensors.shadow.views import as_reals
from fpnotes.tensors.signatures import is_out_of_memory

NOISE_ONLY = 1e4  # an error of so many times the result means that the right answer is zero
MOST_TRIES = 8  # at casts that turn out not to be meant

# Calls the reference afresh, inside the context that it is given.
CallAgain = Callable[[AbstractContextManager[Any]], Sequence[Tensor | float]]


class TorchEvaluation(Evaluation):
    def __init__(
        self,
        recorder: Recorder,
        results: Sequence[Tensor | float],
        call: CallAgain,
        compute: str | None,
        has_f64: bool,
    ) -> None:
        precision = precision_for(compute, has_f64)
        self.precision, self._call, self._wide = precision, call, recorder.wide
        self.is_strict = compute is not None
        self.real = [_as_result(x) for x in results]
        self._result_types = [getattr(x, "dtype", torch.float32) for x in results]
        slots = [recorder.slot_of(x) for x in results]
        self._tape = tape = recorder.tape
        rankings = self._rankings(slots)
        pinned = dataflow.steering_decisions(tape)
        steps = dataflow.live_steps(tape, slots, pinned)
        rounded = dataflow.round_trips(tape)
        if self._wide is not None:
            rounded = {store for store, _ in dataflow.real_results(tape.steps) if store.is_cast}
        liberties = Liberties() if self.is_strict else liberties_in(tape)
        self._plan = Plan(
            tape, steps, slots, precision, recorder.own_types, pinned, rounded, liberties
        )
        self._other_decisions: dict[Store, Tensor] = {}

        values = self._values_with_meant_casts()
        discontinuous, selected = dataflow.behind_discontinuities(tape, rounded)
        steered = bool(pinned)
        self.results = []
        for i, (slot, value) in enumerate(zip(slots, values)):
            # A source needs the same runs as the indices into it.
            jumps = steered or slot.buffer in discontinuous or i >= len(results)
            own = PRECISION_OF.get(self._result_types[i]) if i < len(results) else None
            bits = own.bits if own else 53
            self.results.append(
                Result(value, jumps, slot.buffer in selected, rankings.get(i), bits)
            )
        self._describe()

    def run(self, perturbation: Perturbation) -> list[Tensor] | None:
        replay = Replay(self._plan, perturbation)
        self._other_decisions = replay.other_decisions
        try:
            return [_as_result(x) for x in replay.results()]
        except (IndexError, RuntimeError) as error:
            if is_out_of_memory(error):
                raise
            return None  # An index went astray, or a matrix became singular.

    def real_run(self) -> list[Tensor] | None:
        return self.real if self._plan.own_types and not self._tape.overflow else None

    def other_branch(self) -> list[Tensor] | None:
        if not self._other_decisions or self._tape.overflow:
            return None
        decisions = {
            (store.op.occurrence, store.index): x
            for store, x in self._other_decisions.items()
            if store.op
        }
        return self._called_again(RealRun(self._wide, decisions).watching())

    def doubts(self, indices: list[int]) -> list[str]:
        if not self._plan.own_types:
            return []
        if self._tape.overflow:
            return [
                f"beware: the reference overflows or makes NaN in {self._tape.overflow}. That "
                "excuses nothing: the kernel is held to float64."
            ]
        inputs, worst = {given.dtype for given in self._tape.givens.values()}, 0.0
        for i in indices:
            error = _relative_error(
                *(_spread_over(x) for x in (self.real[i], self.results[i].value))
            )
            is_far = _far_off({*inputs, self._result_types[i]}) < error < NOISE_ONLY
            if is_far and not self.results[i].discontinuous:
                worst = max(worst, error)
        if not worst:
            return []
        return [
            f"beware: the reference itself is {percent(worst)} off, most of all by "
            f"{self._least_accurate_op()}. A kernel that is as careless passes."
        ]

    def _least_accurate_op(self) -> str:
        """The real op whose error is the most above that of its operands."""
        errors: dict[int, float] = {}
        jumps: dict[str, float] = {}
        for store, sample in self._samples()[1].items():
            if store.op and store.sample is not None and store.dtype in PRECISION_OF:
                error = _relative_error(store.sample, sample)
                before = max((errors.get(buffer, 0) for buffer in store.op.reads), default=0)
                jumps[f"{store.op}, in {type_name(store.dtype)}"] = min(error, 1) - min(before, 1)
                errors[store.target.buffer] = error
        return max(jumps, key=jumps.__getitem__, default="")

    def _rankings(self, slots: list[Any]) -> dict[int, Ranking]:
        """Find the results that are a selection's own indices, and add its operand to `slots`."""
        selections = [s for s, _ in dataflow.real_results(self._tape.steps) if s.ranked]
        selected = dataflow.behind_discontinuities(self._tape, set())[1] if selections else ()
        found = {}
        for i, real in enumerate(self.real):
            is_an_index = not real.is_floating_point() and real.dtype != torch.bool
            if not is_an_index or slots[i].buffer not in selected or not real.numel():
                continue
            for store in reversed(selections):
                if store.ranked and _are_the_first(store.decision, store.ranked[1], real):
                    found[i] = Ranking(len(slots), store.ranked[1])
                    slots.append(store.ranked[0])
                    break
        return found

    def _values_with_meant_casts(self) -> list[Tensor]:
        """A narrowing cast is usually just noise. But in `x - x.half().float()` it is the meaning.

        There, float64 is unlike the real run, and becomes like it once the cast is really done.
        """
        suspects = dataflow.nearest_casts(self._tape)
        if not suspects or self._wide is not None:
            return [_as_result(x) for x in Replay(self._plan, Perturbation()).results()]
        (values, samples), rounded, tries = self._samples(), self._plan.rounded, 0
        for store, casts in suspects.items():
            new = casts - rounded
            if not new or store not in samples or not _lacks_meaning(store, samples[store]):
                continue
            self._set_rounded(rounded.union(new))
            other_values, other_samples = self._samples()
            if _distance(store, other_samples[store]) < 0.25:
                values, samples = other_values, other_samples
                continue
            self._set_rounded(rounded - new)
            tries += 1
            if tries == MOST_TRIES:
                break
        return values

    def _set_rounded(self, casts: set[Store]) -> None:
        self._plan.rounded.clear()
        self._plan.rounded.update(casts)

    def _samples(self) -> tuple[list[Tensor], dict[Store, Tensor]]:
        """The float64 results, and a sample of each real op's."""
        samples = {}

        def observe(store: Store, x: Tensor) -> None:
            if store.sample is not None:
                samples[store] = sample_of(x)

        results = Replay(self._plan, Perturbation(), observe).results()
        return [_as_result(x) for x in results], samples

    def _describe(self) -> None:
        steps = [step for step, _ in self._plan.steps]
        used = {slot.buffer for step in steps for slot in dataflow.reads(step)}
        used |= {slot.buffer for slot in self._plan.results}
        givens = [given for buffer, given in self._tape.givens.items() if buffer in used]
        primitives = [step for step in steps if isinstance(step, Primitive)]
        names = {part.unseen for part in givens} | {part.unseen for part in primitives}
        self.unseen = sorted((names | self._tape.escapes) - {""})
        self.op_sizes = [
            max((int(np.prod(slot.shape)) for slot in step.results), default=0)
            for step in primitives
        ]
        self._givens = givens
        self.is_random, self.scatters = self._tape.is_random, frozenset(self._tape.scatters)

    def float_inputs(self) -> list[tuple[Tensor, float]]:
        return [
            (given.values, torch.finfo(given.dtype).smallest_normal)
            for given in self._givens
            if given.dtype.is_floating_point and given.dtype.itemsize > 1
        ]

    def _called_again(self, context: AbstractContextManager[Any]) -> list[Tensor] | None:
        try:
            results = [_as_result(x) for x in self._call(context)]
        except (ArithmeticError, AssertionError, LookupError, RuntimeError, ValueError) as error:
            if is_out_of_memory(error):
                raise
            return None
        return results if [x.shape for x in results] == [x.shape for x in self.real] else None


def _as_result(x: Tensor | float) -> Tensor:
    """A complex number is a pair."""
    return torch.tensor(x, dtype=torch.float64) if isinstance(x, float) else as_reals(x.detach())


def _spread_over(x: Tensor) -> Tensor:
    """A few thousand elements."""
    return x.reshape(-1)[:: x.numel() // 4096 | 1]


def _are_the_first(indices: Tensor | None, axis: int, result: Tensor) -> bool:
    """A plain top-k sorts, and keeps the first few."""
    if indices is None:
        return False
    if indices.ndim == result.ndim > axis and result.shape[axis] < indices.shape[axis]:
        indices = indices.narrow(axis, 0, result.shape[axis])
    return torch.equal(indices.ravel().long(), result.ravel().long())


def _far_off(types: set[torch.dtype]) -> float:
    """The relative error past which a result is careless: half of the bits are lost, or 3%."""
    bits = min((PRECISION_OF[type].bits for type in types if type in PRECISION_OF), default=53)
    return float(min(2.0 ** (-bits / 2), 2.0**-5))


def _lacks_meaning(store: Store, sample: Tensor) -> bool:
    """Is a difference all but zero in float64 alone, or does a comparison come out otherwise?"""
    if store.sample is None or not store.op or not sample.numel():
        return False
    if store.op.rule is Rule.ADDITION:
        size, real_size = (x.nan_to_num(0, 0, 0).abs().max() for x in (sample, store.sample))
        return bool(size < 2.0**-20 * real_size)
    return _distance(store, sample) > 0.5


def _distance(store: Store, sample: Tensor) -> float:
    a, b = (torch.as_tensor(x).nan_to_num(0, 0, 0) for x in (store.sample, sample))
    return float(((a - b).abs().sum() / torch.maximum(a.abs().sum(), b.abs().sum())).nan_to_num(0))


def _relative_error(real: Tensor, exact: Tensor) -> float:
    got, want = (plain(comparable(x)) for x in (real, exact))
    return relative(got - want, want)
