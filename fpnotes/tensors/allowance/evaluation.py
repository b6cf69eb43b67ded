"""One call of a reference: its right answer, and a way to run it again with changes."""

import math
from functools import cached_property, reduce
from typing import NamedTuple

from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.items import module_of
from fpnotes.tensors.allowance.arrays import Values, blocks, count
from fpnotes.tensors.allowance.operations import Precision
from fpnotes.tensors.allowance.perturbations import Perturbation

TINY = 2.0**-63  # below it, a square underflows in f32


class Ranking(NamedTuple):
    """Says that a result holds indices into another, as from `argmax` or `topk`."""

    source: int  # the number of that result
    axis: int


class Result(NamedTuple):
    value: Values  # floats are in float64, and lie on the reference's device
    discontinuous: bool = False  # it depends on a comparison, or a rounding to a coarse grid
    selected: bool = False  # it depends on which values are the largest
    ranking: Ranking | None = None
    bits: int = 53  # the precision of its real type, if the reference was run in its own types


class Extremes(NamedTuple):
    """The unusual values among a call's inputs."""

    has_nan: bool = False
    has_infinity: bool = False
    has_tiny: bool = False
    subnormal_below: float = 0  # the smallest normal of a type in which an input is subnormal

    def joined(self, other: "Extremes") -> "Extremes":
        return Extremes(
            self.has_nan or other.has_nan,
            self.has_infinity or other.has_infinity,
            self.has_tiny or other.has_tiny,
            max(self.subnormal_below, other.subnormal_below),
        )


class Evaluation:
    """NumPy's side runs the reference again, and torch's replays a recording of it."""

    results: list[Result]  # the reference's own come first, and then the sources of rankings
    precision: Precision  # the finest that a kernel is held to
    is_strict: bool  # `compute` was given, so a kernel gets no liberties
    unseen: list[str]  # a name for each thing whose arithmetic is hidden from us
    op_sizes: list[int]  # the number of elements in each op's result
    is_random = False  # it draws random numbers
    scatters: frozenset[str] = frozenset()  # how it writes at indices: "adding" or "assigning"

    def own_results(self) -> list[Result]:
        sources = sum(result.ranking is not None for result in self.results)
        return self.results[: len(self.results) - sources]

    @cached_property
    def extremes(self) -> Extremes:
        found = (_extremes_of(x, smallest_normal) for x, smallest_normal in self.float_inputs())
        return reduce(Extremes.joined, found, Extremes())

    def float_inputs(self) -> list[tuple[Values, float]]:
        """Each with the smallest normal number of its own type."""
        raise NotImplementedError

    def run(self, perturbation: Perturbation) -> list[Values] | None:
        """The results. None, if the change led to an exception or to other shapes."""
        raise NotImplementedError

    def real_run(self) -> list[Values] | None:
        """The results in the reference's own types, if only rounding made them differ."""
        return None

    def other_branch(self) -> list[Values] | None:
        """The real results of the branch that the last run would have taken, if that is another."""
        return None

    def doubts(self, indices: list[int]) -> list[str]:
        """Lines for a report, if the real run of these results cannot be trusted."""
        return []


@ieee_arithmetic()
def _extremes_of(x: Values, smallest_normal: float) -> Extremes:
    """Of an array of floats. `smallest_normal` is that of its own type."""
    xp, flat, found = module_of(x), x.reshape(-1), Extremes()
    # Without their signs, floats are in the order of their bits, and integers compare faster.
    bits, unsigned = getattr(xp, f"int{8 * x.itemsize}"), (1 << 8 * x.itemsize - 1) - 1
    for (block,) in blocks(flat) if count(flat) else ():
        sizes = block.view(bits) & unsigned
        if not xp.isfinite(sizes.max().view(x.dtype)):
            found = found.joined(Extremes(bool(xp.isnan(block).any()), bool(xp.isinf(block).any())))
        sizes -= 1  # This takes a zero round to the far end.
        sizes &= unsigned
        least = float((sizes.min() + 1).view(x.dtype)) or math.inf
        subnormal_below = smallest_normal if least < smallest_normal else 0
        found = found.joined(Extremes(has_tiny=least < TINY, subnormal_below=subnormal_below))
    return found
