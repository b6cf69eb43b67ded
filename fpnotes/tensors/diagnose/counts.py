"""Counts, such as positions, that a float type cannot hold.

Rounding may tip any decision on ordinary floats, so a shadow does not question those. But floats
that were made from integers alone are meant to be exact. If their rounding changes a mask or an
index, that is a fault, although the floats are off by less than 1%.
"""

from collections.abc import Callable, Sequence

from torch import Tensor

from fpnotes.tensors.diagnose.blame import MASK
from fpnotes.tensors.diagnose.faults import Causes, Example, Fault, History
from fpnotes.tensors.diagnose.sites import Site

LARGEST_COUNT = 2**40  # Above this, as below MASK, a constant only stands in for infinity.


def with_counts(
    history: History,
    of_operands: Sequence[History],
    real: Tensor,
    exact: Tensor,
    locate: Callable[[], tuple[Site, int]],
) -> History:
    """The history of a result, saying whether it is a count, and where that was first rounded."""
    if real.is_complex() or not all(h.is_count for h in of_operands):
        return history._replace(is_count=False, miscount=None)
    miscount = miscount_in(of_operands)
    if not miscount:
        wrong = (real != exact) & (exact > MASK) & (exact < LARGEST_COUNT)
        if wrong.any() and (exact == exact.round()).all():
            place = tuple(wrong.nonzero()[0].tolist())
            example = Example(place, float(real[place]), float(exact[place]), (), ())
            miscount = Fault(Causes.COUNT, *locate(), int(wrong.sum()), example, (0, 0), ())
    return history._replace(is_count=True, miscount=miscount)


def miscount_in(of_operands: Sequence[History]) -> Fault | None:
    """A rounded count among an op's operands, if no other operand has an error."""
    if not all(h.is_count or not h.error for h in of_operands):
        return None
    return next((h.miscount for h in of_operands if h.miscount), None)
