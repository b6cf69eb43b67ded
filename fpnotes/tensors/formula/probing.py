"""What a few small calls show of a formula, before its check is planned."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fpnotes.checking.calling import Inputs
from fpnotes.numbers.arrays import widen
from fpnotes.numbers.items import plain
from fpnotes.tensors.allowance.evaluation import Evaluation
from fpnotes.tensors.allowance.exactness import is_whole
from fpnotes.tensors.inputs.shapes import HEAVIEST, Argument, Sizes, elements, with_size
from fpnotes.tensors.tracked.reference import UNTRACKED

PROBE = 37  # this size and twice it show how each op grows
LOOP_COST = 300  # one op in a Python loop costs about as much as so many elements


class Growth(NamedTuple):
    """An op has `factor * size**power` elements, while the other sizes are at their least."""

    factor: float
    power: int


class CostModel(NamedTuple):
    least: Sizes
    largest_op: int  # at the least sizes
    growth: dict[str, set[Growth]]

    def weigh(self, sizes: Sizes) -> float:
        """About how many elements the largest op has."""
        grown = math.prod(sizes[name] / self.least[name] for name in sizes)
        weights = [
            factor * sizes[name] ** power * grown * self.least[name] / sizes[name]
            for name, ops in self.growth.items()
            for factor, power in ops
            if power
        ]
        return max([self.largest_op, *weights])


class Profile(NamedTuple):
    cost: CostModel
    hides_ops: bool  # it computes on arrays that we cannot track
    counts: set[int]  # the arguments that hold whole numbers by their nature, as a mask does


def profile(
    evaluate: Callable[[Inputs], Evaluation],
    draw: Callable[[Sizes, int], Inputs],
    arguments: Sequence[Argument],
    least: Sizes,
    free: list[str],
) -> Profile:
    """`free` names the sizes that are ours to choose."""

    def probe(sizes: Sizes) -> Evaluation:
        inputs = draw(sizes, 0)
        evaluation = evaluate(inputs)
        if max(evaluation.op_sizes, default=0) <= HEAVIEST:
            _require_same(evaluation, evaluate(inputs))
        return evaluation

    base = probe(least)
    fewest_ops, largest_op = len(base.op_sizes), max(base.op_sizes, default=0)
    roomy = least | dict.fromkeys(free, max([3, *(least[name] for name in free)]))
    roomy = roomy if elements(arguments, roomy) and largest_op <= HEAVIEST else least
    hides_ops = UNTRACKED in (base if roomy == least else probe(roomy)).unseen
    growth = {}
    for name in free:
        plans = [with_size(arguments, least, name, n) for n in (PROBE, 2 * PROBE)]
        if largest_op * PROBE > 4 * HEAVIEST or not all(elements(arguments, p) for p in plans):
            growth[name] = {Growth(largest_op / least[name], 1)}
            continue
        sizes, doubled = (probe(plan).op_sizes for plan in plans)
        growth[name] = _growth(sizes, doubled)
        looped = len(sizes) - fewest_ops
        if looped >= PROBE - 1:
            growth[name].add(Growth(LOOP_COST * looped / PROBE / math.prod(roomy.values()), 1))
        if hides_ops:
            growth[name].add(Growth(1 / 16, 2))  # It may hold a square that we cannot see.
    seeds = range(8 if largest_op <= HEAVIEST else 1)
    whole = [whole_arguments(draw(roomy, seed), zeros=True) for seed in seeds]
    return Profile(CostModel(least, largest_op, growth), hides_ops, set.intersection(*whole))


def whole_arguments(inputs: Inputs, zeros: bool = False) -> set[int]:
    """The positions of those that hold only whole numbers, and unless `zeros`, not only 0."""
    return {i for i, x in enumerate(map(widen, inputs)) if (zeros or x.any()) and is_whole(x).all()}


def _growth(sizes: list[int], doubled: list[int]) -> set[Growth]:
    if len(sizes) != len(doubled):  # In a loop, only the largest ops can be paired.
        sizes, doubled = [max(sizes, default=0)], [max(doubled, default=0)]
    found = set()
    for before, after in zip(sizes, doubled):
        if 0 < before <= after:
            power = math.ceil(math.log2(after / before) - 0.1)
            found.add(Growth(after / (2 * PROBE) ** power, power))
    return found


def _require_same(first: Evaluation, second: Evaluation) -> None:
    for results in zip(first.results, second.results):
        a, b = (widen(plain(result.value)) for result in results)
        if a.shape != b.shape or not np.allclose(a, b, 1e-6, 1e-9, equal_nan=True):
            raise ValueError(
                "the reference gave two answers for one input, so it is random or keeps "
                "state. Call .eval() on a module, and pass random numbers as arguments."
            )
