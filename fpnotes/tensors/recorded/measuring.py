"""What a real op lost, against float64 on the same operands. Importing this imports torch."""

from typing import NamedTuple

import torch
from torch import Tensor

from fpnotes.tensors.allowance.arrays import blocks
from fpnotes.tensors.allowance.operations import SUMS, MeasuredLoss, Precision, Rounding, Rule
from fpnotes.tensors.recorded.modelling import PRECISION_OF

ENOUGH = 16  # elements, of which the worst says something about the others
NO_LUCK = 64  # if so many elements are all exact, the op is
COVERED = 2.0**-22  # the rule for any op allows this much in f32, so it need not be measured


class Loss(NamedTuple):
    rounding: Rounding | None
    overflowed: bool = False


def measure(real: Tensor, exact: Tensor, rule: Rule | None, is_pointwise: bool) -> Loss:
    """`real` is in the op's own type."""
    type = PRECISION_OF.get(real.dtype)
    if not type or not real.numel():
        return Loss(None)
    # A list of small tensors would pin the heap, so that no block's memory could be used again.
    extremes = exact.new_zeros(2)
    for x, want in blocks(real, exact):
        error = (x - want).abs_()
        of_block = torch.stack([error.max(), _beyond_rounding(error, want, type).max()])
        torch.maximum(extremes, of_block, out=extremes)
    largest, most_beyond = extremes.tolist()
    overflowed = False
    if not largest < torch.inf:
        overflowed = bool((exact.isfinite() & ~real.isfinite()).any())
        largest = float((real != exact).logical_and_(real.isfinite()).any())
    if not largest and not overflowed and (rule is Rule.MOVE or real.numel() >= NO_LUCK):
        return Loss(None)
    excess, lost = None, None
    if not most_beyond <= type.underflow:
        lost = torch.empty_like(real, dtype=torch.float32)
        for block, x, want in blocks(lost, real, exact):
            beyond = _beyond_rounding((x - want).abs_(), want, type).sub_(type.underflow)
            block.copy_(beyond.nan_to_num_(0, 0, 0).clamp_(min=0))
    if lost is not None and lost.any():
        if is_pointwise or not lost.ndim:
            excess = _elementwise(lost)
        else:
            excess = _pooled(lost, exact, is_sum=rule in SUMS)
    own = type if type.bits < 24 or rule is Rule.MOVE else None
    return Loss(Rounding(own, excess) if own or excess else None, overflowed)


def of_hidden_ops(real: Tensor) -> Rounding:
    """A guess, for values that were computed out of our sight: a sum, and then a rounding."""
    roundoff = 2.0**-53 if real.dtype == torch.float64 else 2.0**-24
    share = roundoff * (2 + max(real.shape, default=1) ** 0.5)
    # An element may be small because its terms cancel, so its row's mean is added to it.
    size = real.double().abs().nan_to_num_(0, 0, 0)
    own = PRECISION_OF.get(real.dtype, Precision(53, 0))
    lost = size * (2.0**-own.bits + share) + share * size.mean(-1, keepdim=True)
    lost += size.clamp(max=own.underflow)
    return Rounding(None, _elementwise(lost))


def _beyond_rounding(error: Tensor, exact: Tensor, type: Precision) -> Tensor:
    """In place."""
    return error.sub_(exact.abs(), alpha=2.0**-type.bits + COVERED)


def _elementwise(lost: Tensor) -> MeasuredLoss:
    return MeasuredLoss(lost, lost.new_ones(()), lost.new_full((), torch.inf))


def _pooled(lost: Tensor, exact: Tensor, is_sum: bool) -> MeasuredLoss:
    """One element may be lucky, so each may lose as much as the worst of its row.

    But a loud column must not excuse a quiet one, nor a large element a small one, if the op was
    seen to do better on those.
    """
    row = [lost.ndim - 1]
    while row[0] and lost.shape[row[0] :].numel() < ENOUGH:
        row.insert(0, row[0] - 1)
    of_row = lost.amax(row, keepdim=True)
    of_column = lost.new_ones(())
    if of_row.count_nonzero() >= ENOUGH:
        of_column = (lost / of_row).nan_to_num_(0).amax(list(range(row[0])), keepdim=True)
    for block, want in blocks(lost, exact):
        block.div_(want.abs()).nan_to_num_(0, torch.inf)
    of_size = lost.amax(row, keepdim=True)
    if is_sum:
        # Among sums of both signs, a small one has cancelled, and loses as much as a large one.
        has_both_signs = (exact.amin(row, keepdim=True) < 0) & (exact.amax(row, keepdim=True) > 0)
        of_size.masked_fill_(has_both_signs, torch.inf)
    return MeasuredLoss(of_row, of_column, of_size)
