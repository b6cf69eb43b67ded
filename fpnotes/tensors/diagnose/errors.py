"""How far one tensor is from another."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from fpnotes.tensors.shadow.float64 import FP8
from fpnotes.tensors.shadow.views import as_reals

SHORT_ROW = 8  # In a shorter one, a value may be near zero by chance.


class Error(NamedTuple):
    """Relative errors in the 2-norm, over the elements that are finite on both sides."""

    whole: float
    gaps: Tensor  # the norm of the difference, for each row along the last axis
    sizes: Tensor  # the norm of each right row
    special: Tensor | None  # where a NaN or an infinity is on one side only
    is_finite: bool  # Neither side has any.

    def by_row(self, floor: float = 0) -> Tensor:
        """A row counts as at least `floor` times as large as the usual one."""
        usual = float(self.sizes.square().mean().sqrt()) if floor else 0
        return (self.gaps / self.sizes.clamp(min=floor * usual)).nan_to_num(nan=0, posinf=math.inf)

    def worst_row(self, floor: float = 0) -> float:
        return float(self.by_row(floor).max())


def workable(x: Tensor) -> Tensor:
    """Torch has hardly any ops for fp8."""
    return x.float() if x.dtype in FP8 else x


def error_of(got: Tensor, want: Tensor) -> Error:
    got, want = torch.atleast_1d(as_reals(got), as_reals(want))
    gaps, sizes = _row_norms(want - got), _row_norms(want)
    gap, size = float(torch.linalg.vector_norm(gaps)), float(torch.linalg.vector_norm(sizes))
    special, is_finite = None, math.isfinite(gap + size)
    if not is_finite:
        finite = got.isfinite() & want.isfinite()
        special = ~(finite | (got == want) | (got.isnan() & want.isnan()))
        special = special if special.any() else None
        # The lowest float64 is a mask, and its square would overflow.
        finite &= want.abs() < 1e150
        gaps, sizes = (_row_norms(x.where(finite, 0)) for x in (want - got, want))
        gap, size = float(torch.linalg.vector_norm(gaps)), float(torch.linalg.vector_norm(sizes))
    whole = gap / size if size else math.inf if gap else 0.0
    return Error(whole, gaps, sizes, special, is_finite)


def _row_norms(x: Tensor) -> Tensor:
    return torch.linalg.vector_norm(x, dim=-1, keepdim=True)


def row_floor(x: Tensor) -> float:
    """For judging a result: a row that is far smaller than the others matters less."""
    return 0.1 if x.ndim and x.shape[-1] >= SHORT_ROW else 1


def roundoff(dtype: torch.dtype) -> float:
    """The largest relative error of one rounding."""
    return float(torch.finfo(dtype).eps / 2)
