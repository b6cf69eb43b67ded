"""A kernel of several tensors, held to a formula. The formula also gives the tolerance."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fpnotes.checking.calling import Batch, Inputs, Kernel, Result, call_on, keeping_strides
from fpnotes.checking.inputs.axis import Axis
from fpnotes.checking.judge import Kind
from fpnotes.checking.spec import Details, Failing, Seen, Spec, Trial
from fpnotes.numbers.arrays import as_array, split_poison, type_of
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.rounding import round_to
from fpnotes.numbers.types import Array, NumberType
from fpnotes.tensors.allowance.allowance import is_too_narrow
from fpnotes.tensors.allowance.comparison import LEAST_RUNS, Comparison
from fpnotes.tensors.allowance.evaluation import Evaluation
from fpnotes.tensors.formula.probing import Profile, profile, whole_arguments
from fpnotes.tensors.formula.reference import Reference, default_compute, described, several
from fpnotes.tensors.formula.report import CLEAR, CallDetails, diagnosis, summary
from fpnotes.tensors.formula.simplifying import is_same, simpler
from fpnotes.tensors.inputs import families, shapes
from fpnotes.tensors.inputs.families import NORMAL
from fpnotes.tensors.inputs.layouts import Layout, laid_out, layouts_to_try
from fpnotes.tensors.inputs.schedule import CALLS, RECORDED_CALLS, Draw, schedule
from fpnotes.tensors.inputs.shapes import Argument, Length, Sizes
from fpnotes.tensors.signatures import blaming

# One call in so many always gets noisy runs, which show how wide the allowance is. It is a prime,
# so that no family is passed over.
SURVEYED = 17
MOST_SIMPLIFICATIONS = 80


@dataclass(repr=False, eq=False)
class Formula(Spec):
    reference: Reference
    arguments: Sequence[Argument]
    compute: str | None
    out: Sequence[NumberType] | None
    sizes: dict[str, Sequence[int]]
    domain: Sequence[Any]  # an end may be text
    atol: float
    prepare: Callable[..., Any] | None
    strided: bool

    noun = "call"
    enough_failures = 16

    def __post_init__(self) -> None:
        self.axes = [Axis(argument.type) for argument in self.arguments]
        compute = self.compute or default_compute([a.type for a in self.arguments])
        self.title = f"{self.reference.name}({', '.join(map(repr, self.arguments))})"
        if self.reference.torch and not self.compute:
            self.title += ", as accurate as it runs"
        else:
            self.title += f", computed in {compute}"
        if self.atol:
            self.title += f", atol {self.atol:g}"

    def batches(self, seed: int, effort: float) -> "DrawnBatches":
        random = np.random.default_rng(seed)
        plans = shapes.plans(self.arguments, self.sizes, self._weigh, random, effort)
        weights, calls = (
            list(map(self._weigh, plans)),
            RECORDED_CALLS if self.reference.torch else CALLS,
        )
        draws = schedule(plans, weights, len(self.arguments), seed, effort, calls)
        return DrawnBatches(draws, lambda draw: self._prepared(self._drawn(draw)))

    def example(self, arguments: Inputs) -> Batch:
        shapes.sizes_of(arguments, self.arguments)
        return Batch([np.array(x)[np.newaxis] for x in arguments])

    def dimensions(self, batch: Batch) -> Sizes:
        if isinstance(batch.origin, Draw):
            return batch.origin.sizes
        return shapes.sizes_of(_unbatched(batch.inputs), self.arguments)

    def admits(self, inputs: Inputs) -> Array | None:
        if self.prepare or not any(self.domain):  # What `prepare` made may lie anywhere.
            return None
        domains = self.domains(shapes.sizes_of(_unbatched(inputs), self.arguments))
        axes = [Axis(a.type, domain) for a, domain in zip(self.arguments, domains)]
        return np.array([all(axis.holds(x).all() for axis, x in zip(axes, inputs))])

    def trial(self, kernel: Kernel, batch: Batch) -> Trial:
        """Of the call's layouts, the first that has a grave fault stands for all."""
        inputs, comparison, trials = _unbatched(batch.inputs), None, list[Trial]()
        draw = batch.origin if isinstance(batch.origin, Draw) else None
        is_surveyed = draw is not None and draw.seed[1] % SURVEYED == 0
        for layouts in layouts_to_try(len(inputs), self.strided):
            results = self._call(kernel, inputs, layouts)
            with ieee_arithmetic():
                if comparison:
                    self._require_form(inputs, results, comparison.evaluation)
                comparison = comparison or self._comparison(inputs, results)
                judged = {
                    i: comparison.judge(i, got, poison, Kind(0), LEAST_RUNS if is_surveyed else 0)
                    for i, (got, poison) in enumerate(results)
                    if got.size
                }
                call = CallDetails(
                    self.reference.names, draw, layouts, comparison.evaluation.unseen
                )
                call.types = [str(type_of(got)) for got, _ in results]
                trial = Trial(batch.inputs, call.take_in(judged, comparison, is_surveyed), call)
            if any(kind != Kind.flush for kind in call.faults):
                return trial
            if not trials or call.faults:
                trials.append(trial)
        return trials[-1]

    def simplify(self, case: Trial, failing: Failing) -> Iterator[Trial]:
        """It cuts what was drawn, and not what was prepared, so that the inputs stay valid."""
        draw, inputs = _call_of(case).draw, _unbatched(case.inputs)
        if self.prepare and not draw:
            return
        drawn = self._drawn(draw) if draw else inputs
        sizes = draw.sizes if draw else shapes.sizes_of(inputs, self.arguments)
        if len(sizes) < len(shapes.names_in(self.arguments)):
            return
        least_severity, tried = min(_call_of(case).severity, CLEAR), set[int]()
        while len(tried) < MOST_SIMPLIFICATIONS:
            for smaller, cut in simpler(self.arguments, self.sizes, sizes, drawn):
                candidate = self._fitted(cut, smaller)
                key = hash(tuple((x.shape, x.tobytes()) for x in candidate))
                if key in tried or all(map(is_same, candidate, drawn)):
                    continue
                tried.add(key)
                found = failing(self._prepared(candidate))
                if found and _call_of(found).severity >= least_severity:
                    sizes, drawn = smaller, candidate
                    yield found
                    break
            else:
                return

    def diagnosis(self, kind: Kind, seen: list[Seen]) -> list[str]:
        return diagnosis(
            kind, [(s.sizes, s.details) for s in seen if isinstance(s.details, CallDetails)]
        )

    def summary(self, details: list[Details]) -> list[str]:
        return summary([call for call in details if isinstance(call, CallDetails)])

    def domains(self, sizes: Sizes) -> list[Any]:
        """With a number for each end that is text."""

        def value(end: Any, if_unknown: float) -> Any:
            if not isinstance(end, str):
                return end
            length = Length(end)
            return length(sizes) if set(length.names) <= set(sizes) else if_unknown

        return [d and (value(d[0], -math.inf), value(d[1], math.inf)) for d in self.domain]

    def _call(self, kernel: Kernel, inputs: Inputs, layouts: Sequence[Layout]) -> list[Result]:
        with blaming("kernel", lambda: described(inputs)), keeping_strides(self.strided):
            results = several(call_on(kernel, list(map(laid_out, inputs, layouts))))
        # The reference may write to the same buffer.
        return [(got.copy(), poison) for got, poison in map(split_poison, results)]

    def _comparison(self, inputs: Inputs, results: list[Result]) -> Comparison:
        types = [type_of(got) for got, _ in results]
        evaluation = self.reference.evaluate(inputs, self.compute, types, self._profile.hides_ops)
        self._require_form(inputs, results, evaluation)
        counts = whole_arguments(inputs) <= self._profile.counts
        return Comparison(evaluation, types, self.atol, counts)

    def _require_form(self, inputs: Inputs, results: list[Result], evaluation: Evaluation) -> None:
        due = evaluation.own_results()
        if len(results) != len(due):
            raise ValueError(f"the kernel gave {len(results)} result(s), the reference {len(due)}")
        if self.out and len(self.out) != len(due):
            raise ValueError(f"out has {len(self.out)} type(s), for {len(due)} result(s)")
        for i, (got, _) in enumerate(results):
            shape = tuple(due[i].value.shape)
            if got.shape != shape:
                raise ValueError(
                    f"on {described(inputs)}, result {i} has to have shape {shape}, "
                    f"but the kernel gave {got.shape}"
                )
            if not self.out and is_too_narrow(type_of(got), due[i], map(type_of, inputs)):
                raise TypeError(
                    f"on {described(inputs)}, the kernel gave {type_of(got)} for result {i}, which "
                    "is narrower than the reference's. If you mean it to round to that type, say "
                    f'so with out="{type_of(got)}", or with a type for each result.'
                )
            if self.out and got.dtype != self.out[i].dtype:
                raise TypeError(
                    f"result {i} has to be {self.out[i]}, but the kernel gave {type_of(got)}"
                )

    @ieee_arithmetic()
    def _drawn(self, draw: Draw) -> Inputs:
        random, inputs = np.random.default_rng(draw.seed), []
        for i, (a, domain) in enumerate(zip(self.arguments, self.domains(draw.sizes))):
            family = draw.family if draw.alone in (None, i) else NORMAL
            inputs.append(families.values(family, a.type, a.shape(draw.sizes), domain, random))
        return inputs

    @ieee_arithmetic()
    def _fitted(self, inputs: Inputs, sizes: Sizes) -> Inputs:
        types = [argument.type for argument in self.arguments]
        return list(map(families.fitted, inputs, types, self.domains(sizes)))

    @ieee_arithmetic()
    def _prepared(self, drawn: Inputs) -> Inputs:
        """As a batch of one."""
        inputs = drawn
        if self.prepare:
            with blaming("function `prepare`", lambda: described(drawn)):
                made = several(self.prepare(*(x.copy() for x in drawn)))
                if len(made) != len(drawn):
                    raise ValueError(f"it has to return all {len(drawn)} arguments")
                inputs = [as_array(round_to(x, a.type)) for x, a in zip(made, self.arguments)]
                shapes.sizes_of(inputs, self.arguments)
        return [np.array(x, order="C")[np.newaxis] for x in inputs]

    @cached_property
    def _profile(self) -> Profile:
        def draw(sizes: Sizes, seed: int) -> Inputs:
            return _unbatched(self._prepared(self._drawn(Draw((0, seed), sizes, NORMAL, None))))

        least = shapes.smallest(self.arguments, self.sizes)
        free = [name for name in least if name not in self.sizes]
        return profile(
            lambda x: self.reference.evaluate(x, self.compute), draw, self.arguments, least, free
        )

    def _weigh(self, sizes: Sizes) -> float:
        return max(shapes.elements(self.arguments, sizes), self._profile.cost.weigh(sizes), 1)


class DrawnBatches(Sequence[Batch]):
    """Each is made when it is needed, since all together would not fit in memory."""

    def __init__(self, draws: list[Draw], make: Callable[[Draw], Inputs]) -> None:
        self.draws, self._make = draws, make

    def __len__(self) -> int:
        return len(self.draws)

    def __getitem__(self, i: Any) -> Any:
        return Batch(self._make(self.draws[i]), origin=self.draws[i])

    def __iter__(self) -> Iterator[Batch]:
        return map(self.__getitem__, range(len(self)))


def _unbatched(inputs: Inputs) -> Inputs:
    return [x[0, ...] for x in inputs]


def _call_of(trial: Trial) -> CallDetails:
    assert isinstance(trial.details, CallDetails)
    return trial.details
