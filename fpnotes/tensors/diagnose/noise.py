"""Values that are zero by algebra, as the gradient of a bias before a norm is.

Both runs then hold only their own rounding noise, so a relative error says nothing.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from fpnotes.tensors.allowance.operations import SUMS, Rule
from fpnotes.tensors.diagnose.blame import BAD_ROW
from fpnotes.tensors.diagnose.errors import workable
from fpnotes.tensors.diagnose.faults import History
from fpnotes.tensors.shadow.float64 import widened

TINY = 1e-12  # of its terms. That is float64's own rounding, with room for a deep model.
SMALL = 0.1  # of its terms. A real value that is larger is more than their rounding.

_PRODUCTS = {"mul", "mm", "bmm", "mv", "dot"}


def stays_noise(op: str, rule: Rule | None, of_operands: Sequence[History]) -> bool:
    """Noise may be moved, added to noise, or scaled by something sound."""
    others = [h for h in of_operands if not h.is_noise]
    if len(others) == len(of_operands):
        return False
    if op in _PRODUCTS or (op == "div" and not any(h.is_noise for h in of_operands[1:])):
        return all(max(h.error, h.deviation) < BAD_ROW and not h.special for h in others)
    return not others and (rule in (Rule.MOVE, Rule.ADDITION, *SUMS) or op == "mean")


def cancels_to_noise(
    op: str, rule: Rule | None, operands: Sequence[Tensor], real: Tensor, exact: Tensor
) -> bool:
    """Is this a sum that in float64 is tiny beside its terms?"""
    if not (rule in (Rule.ADDITION, *SUMS) or op == "mean" or op.endswith("_backward")):
        return False
    sizes = sorted(filter(None, map(_size, operands)))
    if not sizes:
        return False
    # The terms are operands, or products of two. We do not know which, so both are tried.
    terms = [sizes[0]]
    if rule is not Rule.ADDITION and len(sizes) > 1:
        terms.append(sizes[0] * sizes[1])
    return _size(exact) < TINY * min(terms) and _size(real) < SMALL * max(terms)


def _size(x: Tensor) -> float:
    return float(torch.linalg.vector_norm(widened(workable(x))))
