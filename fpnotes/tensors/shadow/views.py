"""Tensors as views of storages, and as an op's arguments. Importing this imports torch."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fpnotes.checking.calls.memory import whole_storage, with_sign_bits
from fpnotes.checking.calls.walker import flattened


@dataclass(frozen=True)
class Slot:
    buffer: int
    shape: tuple[int, ...]
    stride: tuple[int, ...]
    offset: int
    dtype: torch.dtype
    conjugated: bool = False
    negated: bool = False

    def within(self, memory: Tensor) -> Tensor:
        """`memory` is any tensor on the buffer's storage."""
        if memory.dtype != self.dtype:  # One of them is complex.
            memory = whole_storage(memory, self.dtype)
        view = memory.as_strided(self.shape, self.stride, self.offset)
        return with_sign_bits(view, self.conjugated, self.negated)


def as_reals(x: Tensor) -> Tensor:
    return torch.view_as_real(x.resolve_conj()) if x.is_complex() else x.resolve_neg()


def is_inexact(x: Tensor | Slot) -> bool:
    return bool(x.dtype.is_floating_point or x.dtype.is_complex)


def tensors_in(x: Any) -> list[Tensor]:
    return [item for item in flattened(x) if isinstance(item, Tensor)]
