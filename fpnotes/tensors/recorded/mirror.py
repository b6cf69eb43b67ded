"""Keeping a recording's shadows equal to their storages. Importing this imports torch.

So each op can be done in float64 on the very operands that the real op got. Each shadow is a buffer
of the tape. Values that no recorded op made are given to the tape, in their own type.
"""

from typing import Any

import torch
from torch import Tensor

from fpnotes.checking.calls.memory import whole_storage
from fpnotes.tensors.allowance.arrays import blocks
from fpnotes.tensors.allowance.operations import Rule
from fpnotes.tensors.recorded.measuring import of_hidden_ops
from fpnotes.tensors.recorded.modelling import PRECISION_OF, Modeller
from fpnotes.tensors.recorded.tape import Given, RealOp, Store, sample_of
from fpnotes.tensors.shadow import private
from fpnotes.tensors.shadow.float64 import WIDE, widened
from fpnotes.tensors.shadow.shadows import ByStorage, Shadows, flat_storage, is_whole, view_like
from fpnotes.tensors.shadow.views import as_reals

LARGE = 1 << 16  # elements; a smaller float64 copy saves more time than it costs memory
# A weight is not copied, so we trust that nothing writes to it unseen. A tensor that is no
# parameter gets that trust only where a copy would be this costly.
HUGE = 1 << 20
OUTSIDE_WRITE = "values that were written from outside torch, as by a Triton kernel"


class Mirror:
    def __init__(self, modeller: Modeller) -> None:
        self.modeller = modeller
        self._shadows = Shadows()
        self._unchanged = ByStorage[int]()  # the buffers of givens that no op has written to
        self._exposed: set[Any] = set()
        self._attached: set[int] = set()
        self._weights: dict[Any, Given] = {}
        self.written: set[Any] = set()

    def of(self, real: Tensor, checked: bool = True) -> Tensor:
        key, dtype = private.storage_key(real), real.dtype.to_real()
        by_type = self._shadows.by_type(real) or self._widened_again(real)
        if not by_type:
            return self.take_as_given(real)
        if dtype not in by_type:
            by_type[dtype] = self._bit_cast(*next(iter(by_type.items())), dtype)
        shadow = view_like(by_type[dtype], real)
        if checked and not _agree(real, shadow, key in self._exposed):
            self.written.add(key)
            return self.take_as_given(real, OUTSIDE_WRITE)
        return shadow

    def of_weight(self, real: Tensor) -> Tensor:
        """A large weight stands for itself, and its op widens only a part of it at a time.

        A float64 copy would cost several times as much as the op, and four times the memory.
        """
        is_large = real.numel() >= (LARGE if private.is_of_a_parameter(real) else HUGE)
        if self.knows(real) or not is_large or real.dtype not in PRECISION_OF:
            return self.of(real)
        key = private.storage_key(real)
        if key not in self._weights:
            self._weights[key] = self.modeller.give(whole_storage(real), real.dtype)
        return real

    def before_write(self, real: Tensor) -> None:
        key = private.storage_key(real)
        if key in self._weights:
            self._weights[key].values = self._weights[key].values.clone()
            del self._weights[key]
            self.of(real)
        elif self._unchanged.by_type(real):
            self.of(real, checked=False)
        self._unchanged.forget(real)

    def after_read(self, real: Tensor) -> None:
        """If an op read all of a large given, then to widen it again costs less than that op."""
        if real.numel() >= LARGE and is_whole(real) and self._unchanged.get(real) is not None:
            self._shadows.forget(real)

    def take_as_given(self, real: Tensor, unseen: str = "") -> Tensor:
        """The storage's real values become a constant."""
        own, flat = flat_storage(real), self._shadows.start(real)
        given = self.modeller.give(flat, own.dtype)
        shadow, given.unseen = view_like(flat, real), unseen
        self._unchanged.forget(real)
        if own.dtype in WIDE:
            given.values = own.clone()
            if not unseen:
                self._unchanged.put(real, self.modeller.slot(flat).buffer)
        if unseen and real.is_floating_point() and real.itemsize > 1 and 0 not in real.stride():
            slot = self.modeller.overwrite(shadow)
            self.modeller.tape.steps.append(Store(slot, slot, rounding=of_hidden_ops(real)))
        return shadow

    def attach(self, real: Tensor, exact: Tensor, first_new_buffer: int) -> tuple[Tensor, Store]:
        """Give a new result a shadow, and say how its buffer is filled."""
        source = self.modeller.slot(exact)
        is_free = source.buffer >= first_new_buffer and source.buffer not in self._attached
        is_free &= source.buffer not in self.modeller.tape.givens
        shadow = self._shadows.attach(real, exact, may_share=is_free)
        if shadow is exact:
            self._attached.add(source.buffer)
            return exact, Store(source, source, replaces=True)
        self.modeller.new_buffer(flat_storage(shadow))
        return shadow, Store(source, self.modeller.slot(shadow))

    def knows(self, real: Tensor) -> bool:
        return bool(self._shadows.by_type(real) or self._unchanged.by_type(real))

    def note_write(self, real: Tensor) -> None:
        """The shadows for other types of the same bits are stale now."""
        flat = self._shadows.get(real)
        if flat is not None:
            self._shadows.put(real, flat)
        self._unchanged.forget(real)
        self.written.add(private.storage_key(real))

    def expose(self, real: Tensor) -> None:
        """Other code has its address, so from now on all of it is compared with its shadow."""
        self.before_write(real)
        self.of(real)
        self._exposed.add(private.storage_key(real))

    def _widened_again(self, real: Tensor) -> dict[torch.dtype, Tensor]:
        for dtype, buffer in self._unchanged.by_type(real).items():
            flat = self.modeller.tape.given_values(buffer)
            self.modeller.move_buffer(buffer, flat)
            self._shadows.put(whole_storage(real, dtype), flat)
        return self._shadows.by_type(real)

    def _bit_cast(self, own: torch.dtype, flat: Tensor, other: torch.dtype) -> Tensor:
        def cast(x: Tensor) -> Tensor:
            return widened(x.to(own, copy=True).view(other))

        unseen = "a cast of the bits of floats" if own in WIDE or own == torch.float64 else ""
        result = self.modeller.primitive(cast, Rule.DISCONTINUITY, [flat], {}, unseen=unseen)
        reads, slot = (self.modeller.slot(flat).buffer,), self.modeller.slot(result)
        op = RealOp("view", "", (None, 0), Rule.DISCONTINUITY, reads, bool(unseen))
        self.modeller.tape.steps.append(Store(slot, slot, replaces=True, op=op))
        return result


def _agree(real: Tensor, shadow: Tensor, fully: bool) -> bool:
    for parts in blocks(*(as_reals(x) if fully else sample_of(x) for x in (real, shadow))):
        a, b = (x.double() for x in parts)
        if not torch.equal(a, b) and not ((a == b) | a.isnan() & b.isnan()).all():
            return False
    return True
