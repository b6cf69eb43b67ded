"""A float64 shadow for each storage of a real run. Importing this imports torch.

While a run is recorded, a shadow holds the same values as its storage. So each op can be done in
float64 on the very operands that the real op got.
"""

from typing import Any

import torch
from torch import Tensor

from fpnotes.numbers.items import plain
from fpnotes.tensors.allowance.evaluation import Extremes, extremes_of
from fpnotes.tensors.allowance.operations import Rule
from fpnotes.tensors.recorded.measuring import of_hidden_ops
from fpnotes.tensors.recorded.modelling import PRECISION_OF, WIDE, Modeller, widened
from fpnotes.tensors.recorded.tape import (
    Given,
    RealOp,
    Slot,
    Store,
    as_reals,
    sample_of,
    whole_storage,
)
from fpnotes.tensors.shadow import private

LARGE_WEIGHT = 1 << 20  # elements
OUTSIDE_WRITE = "values that were written from outside torch, as by a Triton kernel"


class Shadows:
    def __init__(self, modeller: Modeller) -> None:
        self.modeller = modeller
        # A storage has more than one if its bits are read as several types.
        self._shadows: dict[Any, dict[torch.dtype, Tensor]] = {}
        self._exposed: set[Any] = set()
        self._attached: set[int] = set()
        self._weights: dict[Any, Given] = {}
        self.written: set[Any] = set()

    def of(self, real: Tensor, checked: bool = True) -> Tensor:
        key, dtype = private.storage_key(real), real.dtype.to_real()
        by_type = self._shadows.get(key)
        if not by_type or _was_resized(real, by_type):
            return self.take_as_given(real)
        if dtype not in by_type:
            by_type[dtype] = self._bit_cast(*next(iter(by_type.items())), dtype)
        shadow = view_like(by_type[dtype], real)
        if checked and not _agree(real, shadow, key in self._exposed):
            self.written.add(key)
            return self.take_as_given(real, OUTSIDE_WRITE)
        return shadow

    def of_weight(self, real: Tensor) -> Tensor:
        """A large input of a matmul stands for itself, and is widened a block at a time.

        A float64 copy would cost several times as much as the matmul, and four times the memory.
        """
        if self.knows(real) or real.numel() < LARGE_WEIGHT or real.dtype not in PRECISION_OF:
            return self.of(real)
        key = private.storage_key(real)
        if key not in self._weights:
            given = self._weights[key] = self.modeller.give(whole_storage(real), real.dtype)
            given.extremes = _extremes(given.values)
        return real

    def before_write(self, real: Tensor) -> None:
        weight = self._weights.pop(private.storage_key(real), None)
        if weight:
            weight.values = weight.values.clone()
            self.of(real)

    def take_as_given(self, real: Tensor, unseen: str = "") -> Tensor:
        """The storage's real values become a constant."""
        flat = whole_storage(real, real.dtype.to_real())
        values = flat.to(WIDE.get(flat.dtype, flat.dtype), copy=True)
        given = self.modeller.give(values, flat.dtype)
        self._shadows[private.storage_key(real)] = {flat.dtype: values}
        shadow, given.unseen = view_like(values, real), unseen
        if flat.is_floating_point() and flat.itemsize > 1:
            given.extremes = _extremes(flat)
            if unseen and real.is_floating_point() and 0 not in real.stride():
                slot = self.modeller.overwrite(shadow)
                self.modeller.tape.steps.append(Store(slot, slot, rounding=of_hidden_ops(real)))
        return shadow

    def attach(self, real: Tensor, exact: Tensor, first_new_buffer: int) -> tuple[Tensor, Store]:
        """Give a new result a shadow. If the float64 result lies alike in memory, that is it."""
        source = self.modeller.slot(exact)
        is_free = source.buffer >= first_new_buffer and source.buffer not in self._attached
        is_free &= source.buffer not in self.modeller.tape.givens
        lies_alike = source.stride == real.stride() and source.offset == real.storage_offset() == 0
        dtype = real.dtype.to_real()
        if is_free and lies_alike and _size(exact) == _size(real) == real.numel() * _width(real):
            flat = whole_storage(exact, exact.dtype.to_real())
            self._shadows[private.storage_key(real)] = {dtype: flat}
            self._attached.add(source.buffer)
            return exact, Store(source, source, replaces=True)
        flat = torch.zeros(_size(real), dtype=WIDE.get(dtype, dtype), device=real.device)
        self.modeller.new_buffer(flat)
        self._shadows[private.storage_key(real)] = {dtype: flat}
        shadow = view_like(flat, real)
        return shadow, Store(source, self.modeller.slot(shadow))

    def knows(self, real: Tensor) -> bool:
        return private.storage_key(real) in self._shadows

    def note_write(self, real: Tensor) -> None:
        """The shadows for other types of the same bits are stale now."""
        key, dtype = private.storage_key(real), real.dtype.to_real()
        self._shadows[key] = {dtype: self._shadows[key][dtype]}
        self.written.add(key)

    def expose(self, real: Tensor) -> None:
        """Other code has its address, so from now on all of it is compared with its shadow."""
        self.before_write(real)
        self.of(real)
        self._exposed.add(private.storage_key(real))

    def forget_freed(self) -> None:
        self._shadows = {key: value for key, value in self._shadows.items() if not key.expired()}

    def _bit_cast(self, own: torch.dtype, flat: Tensor, other: torch.dtype) -> Tensor:
        def cast(x: Tensor) -> Tensor:
            return widened(x.to(own, copy=True).view(other))

        unseen = "a cast of the bits of floats" if own in WIDE or own == torch.float64 else ""
        result = self.modeller.primitive(cast, Rule.DISCONTINUITY, [flat], {}, unseen=unseen)
        reads, slot = (self.modeller.slot(flat).buffer,), self.modeller.slot(result)
        op = RealOp("view", "", (None, 0), Rule.DISCONTINUITY, reads, bool(unseen))
        self.modeller.tape.steps.append(Store(slot, slot, replaces=True, op=op))
        return result


def _extremes(flat: Tensor) -> Extremes:
    # NumPy finds the least of small integers several times as fast as torch does on a CPU.
    return extremes_of(
        plain(flat) if flat.is_cpu else flat, torch.finfo(flat.dtype).smallest_normal
    )


def view_like(flat: Tensor, real: Tensor) -> Tensor:
    layout = tuple(real.shape), real.stride(), real.storage_offset()
    dtype = WIDE.get(real.dtype, real.dtype)
    return Slot(0, *layout, dtype, real.is_conj(), real.is_neg()).within(flat)


def _width(x: Tensor) -> int:
    return 2 if x.is_complex() else 1


def _size(x: Tensor) -> int:
    """Of its storage, in real numbers."""
    return int(x.untyped_storage().nbytes() // x.dtype.to_real().itemsize)


def _was_resized(real: Tensor, by_type: dict[torch.dtype, Tensor]) -> bool:
    dtype, flat = next(iter(by_type.items()))
    return bool(real.untyped_storage().nbytes() != len(flat) * dtype.itemsize)


def _agree(real: Tensor, shadow: Tensor, fully: bool) -> bool:
    a, b = (as_reals(x).double() if fully else sample_of(x) for x in (real, shadow))
    return bool(torch.equal(a, b) or ((a == b) | a.isnan() & b.isnan()).all())
