"""What a kernel owes on a call that we chose. No sound kernel may fail on those."""

import numpy as np

from fpnotes.checking.judge import Kind
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.summation import finite
from fpnotes.numbers.types import float_type
from fpnotes.tensors.allowance.allowance import MARGIN, Band
from fpnotes.tensors.allowance.arrays import Values, beside, comparable, count, holds_floats
from fpnotes.tensors.allowance.comparison import Comparison
from fpnotes.tensors.allowance.operations import SUMS_OF_PRODUCTS, Operation, Rule
from fpnotes.tensors.allowance.perturbations import Perturbation
from fpnotes.tensors.matching.outputs import Key, Role
from fpnotes.tensors.matching.sides import Wanted

# A fused softmax rounds a score's maximum, or its logarithm, to f32. Past the first of these, that
# moves a weight by a large factor. Past the second, it spoils the weights of the backward pass.
LARGEST_SCORE, LARGEST_SCORE_FOR_GRADIENTS = 2.0**20, 2.0**8
GRADIENT_ULPS = 2  # of a gradient's largest element, by which each of its elements may be off
ROUNDED_RUNS = 4
F16 = float_type("f16")


class Leniency:
    """For one call of the reference. Among hundreds, a few would come just past the allowance."""

    waived = Kind(0)

    def __init__(self, wanted: Wanted) -> None:
        self._results = dict(zip(wanted.due, wanted.evaluation.results))

    def is_judged(self, key: Key) -> bool:
        return True

    def widen(self, comparison: Comparison) -> None:
        """A kernel may be as far off as if its inputs had been rounded once in its own precision.

        Shipped losses take `logsumexp(x) - x`, which loses that much where `x` is far from zero.
        """
        evaluation = comparison.evaluation
        for seed in range(ROUNDED_RUNS):
            outcomes = evaluation.run(_RoundedInputs(max(evaluation.precision.bits, 24), seed))
            for band, x in zip(comparison.allowances, outcomes or ()):
                if isinstance(band, Band) and band.size:
                    band.include(x, MARGIN)
                    band.real_moves.append(band.moves_in(x))
        # A backward pass may save other things than the reference's, such as logarithms.
        for (role, _), band in zip(self._results, comparison.allowances):
            if role is Role.GRADIENT and isinstance(band, Band) and band.size:
                largest = float(abs(finite(band.value)).max())
                band.atol += GRADIENT_ULPS * 2.0**-band.type.fraction_bits * largest


class HardValues(Leniency):
    """On these, some outputs are not judged at all."""

    @ieee_arithmetic()
    def __init__(self, wanted: Wanted) -> None:
        super().__init__(wanted)
        # How far a NaN spreads depends on tiles and padding, and nothing can be ranked beside it.
        self._has_nans = any(
            role is not Role.GRADIENT
            and holds_floats(x.value)
            and not (comparable(x.value) < np.inf).all()
            for (role, _), x in self._results.items()
        )
        self.waived = Kind.flush | (Kind.nan_created | Kind.infinity if self._has_nans else 0)
        self._scores = _Scores()
        wanted.evaluation.run(self._scores)

    def is_judged(self, key: Key) -> bool:
        (role, _), result = key, self._results[key]
        if role is Role.GRADIENT:
            # Most of our values have ties, and then any winner may get the gradient.
            is_open = self._has_nans or result.selected
            # A kernel keeps its sums of products in f16 too, where they may overflow.
            is_open |= result.bits == F16.precision and self._scores.largest_sum > F16.max
            return not is_open and self._scores.largest <= LARGEST_SCORE_FOR_GRADIENTS
        is_ranked_beside_nans = self._has_nans and not holds_floats(result.value)
        return self._scores.largest <= LARGEST_SCORE and not is_ranked_beside_nans


class _RoundedInputs(Perturbation):
    def __init__(self, bits: int, seed: int) -> None:
        self._most, self._random = 2.0 ** (1 - bits), np.random.default_rng(seed)

    def input(self, x: Values) -> Values:
        draws = np.asarray(self._random.uniform(1 - self._most, 1 + self._most, tuple(x.shape)))
        return x * beside(x, draws)


class _Scores(Perturbation):
    """Changes nothing. It finds the largest sum of products that comes before an exponential."""

    def __init__(self) -> None:
        self.largest = 0.0
        self.largest_sum = 0.0  # whether or not an exponential follows

    def apply(self, operation: Operation) -> list[Values]:
        results = super().apply(operation)
        if operation.rule in SUMS_OF_PRODUCTS and count(results[0]):
            self.largest_sum = max(self.largest_sum, float(abs(finite(results[0])).max()))
        if operation.rule in (Rule.EXPONENTIAL, Rule.EXP2, Rule.LOG_SUM):
            self.largest = self.largest_sum
        return results
