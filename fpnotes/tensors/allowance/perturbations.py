"""The ways in which a reference is changed when it is run again."""

from collections.abc import Callable

from fpnotes.numbers.items import module_of
from fpnotes.numbers.types import F32
from fpnotes.tensors.allowance.arrays import Values
from fpnotes.tensors.allowance.operations import (
    SUMS_OF_PRODUCTS,
    Operation,
    Precision,
    Rounding,
    Rule,
    is_float64,
    rounded,
)


class Perturbation:
    """Changes nothing. A subclass changes the inputs, the ops, or both."""

    # A conversion may make anything of a NaN that its type cannot hold, so runs try both ends of
    # the type. This is 0 for the lowest value, 1 for the highest, and None for the conversion's.
    nan_end: int | None = None
    works_in_place = False  # on the results of ops, so those may not be shared with another run

    def input(self, x: Values) -> Values:
        """An input of the reference. What is left unchanged is returned itself, and not a copy."""
        return x

    def loaded(self, x: Values, precision: Precision) -> Values:
        """An input or a constant, as a kernel in this precision would hold it."""
        return x

    def hidden(self, x: Values, precision: Precision, roundoffs: float) -> Values:
        """What goes into ops that we cannot see, or comes out of them."""
        return x

    def saved(self, x: Values, precision: Precision) -> Values:
        """What the forward pass has saved for the backward pass."""
        return x

    def recomputed(self, x: Values, roundoff: float) -> Values:
        """A matmul's result, as one of its several uses gets it."""
        return x

    def apply(self, operation: Operation) -> list[Values]:
        return operation.run(operation.operands)

    def stored(self, x: Values, rounding: Rounding) -> Values:
        """The result of a real op."""
        return x


class Substitute(Perturbation):
    """Puts `value` in place of the elements of the inputs that `where` picks."""

    def __init__(self, where: Callable[[Values], Values], value: float) -> None:
        self.where, self.value = where, value

    def input(self, x: Values) -> Values:
        chosen = self.where(x)
        return module_of(x).where(chosen, self.value, x) if chosen.any() else x


class InfinityTimesData(Perturbation):
    """Makes NaN of an infinity that is multiplied by an array.

    A kernel may group its factors otherwise, as a parallel scan does. It then meets 0 * inf or
    inf - inf where the reference does not.
    """

    def apply(self, operation: Operation) -> list[Values]:
        operands = operation.operands
        is_a_product = operation.rule is Rule.MULTIPLICATION or operation.rule in SUMS_OF_PRODUCTS
        factors = [i for i, x in enumerate(operands) if x.ndim][-2:]
        if not is_a_product or len(factors) < 2:
            return operation.run(operands)
        # Infinity times zero is NaN, and any other number times zero is zero.
        return operation.run([x + x * 0 if i in factors else x for i, x in enumerate(operands)])


class Underflow(Perturbation):
    """Changes only the results below f32's smallest normal: they are rounded as in f32."""

    def __init__(self, nan_end: int = 0) -> None:
        self.nan_end = nan_end

    def apply(self, operation: Operation) -> list[Values]:
        results = operation.run(operation.operands)
        if operation.rule in (Rule.MOVE, Rule.DISCONTINUITY, Rule.SELECTION, Rule.UNKNOWN):
            return results
        return [self._underflown(x) if is_float64(x) else x for x in results]

    def _underflown(self, x: Values) -> Values:
        return module_of(x).where(abs(x) < F32.smallest_normal, self._subnormal(x), x)

    def _subnormal(self, x: Values) -> Values:
        return rounded(x, F32.precision, F32.smallest_subnormal)


class Flush(Underflow):
    """Makes zeros of f32's subnormals, and of the inputs below `smallest_normal`."""

    def __init__(self, smallest_normal: float) -> None:
        super().__init__()
        self.smallest_normal = smallest_normal

    def input(self, x: Values) -> Values:
        return module_of(x).where(abs(x) < self.smallest_normal, x * 0, x)

    def _subnormal(self, x: Values) -> Values:
        return x * 0
