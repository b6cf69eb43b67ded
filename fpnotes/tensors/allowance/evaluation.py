"""One call of a reference: its right answer, and a way to run it again with changes."""

import math
from typing import NamedTuple

from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.items import module_of
from fpnotes.numbers.types import Array
from fpnotes.tensors.allowance.operations import Precision, Values
from fpnotes.tensors.allowance.perturbations import Perturbation

TINY = 2.0**-63  # below it, a square underflows in f32
BLOCK = 1 << 16  # elements at a time, so that no large temporary is made


class Ranking(NamedTuple):
    """Says that a result holds indices into another, as from `argmax` or `topk`."""

    source: int  # the number of that result
    axis: int


class Result(NamedTuple):
    value: Array  # floats are in float64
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
    extremes: Extremes
    unseen: list[str]  # a name for each thing whose arithmetic is hidden from us
    op_sizes: list[int]  # the number of elements in each op's result

    def own_results(self) -> list[Result]:
        sources = sum(result.ranking is not None for result in self.results)
        return self.results[: len(self.results) - sources]

    def run(self, perturbation: Perturbation) -> list[Array] | None:
        """The results. None, if the change led to an exception or to other shapes."""
        raise NotImplementedError

    def real_runs(self) -> list[list[Array]]:
        """The results in the reference's own types, if only rounding made them differ."""
        return []

    def other_branch(self) -> list[Array] | None:
        """The real results of the branch that the last run would have taken, if that is another."""
        return None

    def doubts(self, indices: list[int]) -> list[str]:
        """Lines for a report, if the real run of these results cannot be trusted."""
        return []


@ieee_arithmetic()
def extremes_of(x: Values, smallest_normal: float) -> Extremes:
    """Of an array of floats. `smallest_normal` is that of its own type."""
    xp, flat, found = module_of(x), x.reshape(-1), Extremes()
    # Without their signs, floats are in the order of their bits, and integers compare faster.
    bits, unsigned = getattr(xp, f"int{8 * x.itemsize}"), (1 << 8 * x.itemsize - 1) - 1
    for start in range(0, len(flat), BLOCK):
        block = flat[start : start + BLOCK]
        sizes = block.view(bits) & unsigned
        if not xp.isfinite(sizes.max().view(x.dtype)):
            found = found.joined(Extremes(bool(xp.isnan(block).any()), bool(xp.isinf(block).any())))
        sizes -= 1  # This takes a zero round to the far end.
        sizes &= unsigned
        least = float((sizes.min() + 1).view(x.dtype)) or math.inf
        subnormal_below = smallest_normal if least < smallest_normal else 0
        found = found.joined(Extremes(has_tiny=least < TINY, subnormal_below=subnormal_below))
    return found
