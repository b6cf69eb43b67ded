"""Rounding may tip a decision near a tie. One that goes wrong far from a tie is a fault.

Near and far are measured by how much the candidates differ, and not by how large they are. An
offset that they all share decides nothing, but it does use up their digits.
"""

import math
from typing import Any

import torch
from torch import Tensor

from fpnotes.tensors.diagnose.errors import SHORT_ROW

FAR_FROM_A_TIE = 0.25  # of the usual difference between the candidates

ROUNDINGS = {"round", "floor", "ceil", "trunc"}
_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}
_CHOICES = {"argmax", "argmin", "max", "min", "topk", "sort"}
DECISIONS = _COMPARISONS | _CHOICES | {"_to_copy"}


def far_from_a_tie(op: str, shadows: dict[str, Any], real: Tensor, exact: Tensor) -> Tensor:
    """Where the real decision is clearly wrong. `shadows` are the op's arguments in float64."""
    x = shadows["self"]
    if x.numel() < SHORT_ROW or x.is_complex():  # So few values have no usual difference.
        return torch.zeros_like(real, dtype=torch.bool)
    if op in _CHOICES:
        return _badly_chosen(x, shadows.get("dim"), real, exact)
    if op in _COMPARISONS:
        margin = _finite(x - shadows["other"]).abs()
        return (real != exact) & (margin > FAR_FROM_A_TIE * margin.nanmean())
    steps, x = (real.double() - exact.double()).abs(), _finite(x)
    return (steps > 1) & (steps > FAR_FROM_A_TIE * (x - x.nanmean()).abs().nanmean())


def _badly_chosen(x: Tensor, axis: int | None, real: Tensor, exact: Tensor) -> Tensor:
    if axis is None:
        x, axis = x.flatten(), 0
    shape = list(x.shape)
    shape[axis] = -1
    chosen, best = (x.gather(axis, index.reshape(shape)) for index in (real, exact))
    lead = _finite(best - _finite(x).nanmean(axis, keepdim=True)).abs().nan_to_num(0)
    lead = lead.amax(axis, keepdim=True)
    is_far = (chosen - best).abs() > FAR_FROM_A_TIE * lead.clamp(min=lead.mean())
    return is_far.reshape(real.shape)


def _finite(x: Tensor) -> Tensor:
    return x.where(x.isfinite(), math.nan)
