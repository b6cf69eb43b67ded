"""A float64 shadow for each storage of a real run. Importing this imports torch.

A shadow lies in memory as its storage does, so a view of one is the same view of the other.
"""

from typing import Generic, TypeVar

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from fpnotes.checking.calls.memory import has_storage, whole_storage
from fpnotes.tensors.shadow.float64 import Widening, wide_type
from fpnotes.tensors.shadow.views import Slot

Item = TypeVar("Item")


class ByStorage(Generic[Item]):
    """An item for each storage. It is dropped when that is freed, and void if that is resized."""

    def __init__(self) -> None:
        self._entries = WeakIdKeyDictionary()

    def by_type(self, real: Tensor) -> dict[torch.dtype, Item]:
        """A storage may have more than one item, if its bits are read as several types."""
        if not has_storage(real):
            return {}
        storage = real.untyped_storage()
        size, items = self._entries.get(storage, (0, {}))
        return items if size == storage.nbytes() else {}

    def get(self, real: Tensor) -> Item | None:
        return self.by_type(real).get(real.dtype.to_real())

    def put(self, real: Tensor, item: Item) -> None:
        """The items for other types of the same bits are dropped."""
        storage = real.untyped_storage()
        self._entries[storage] = storage.nbytes(), {real.dtype.to_real(): item}

    def forget(self, real: Tensor) -> None:
        if has_storage(real):
            self._entries.pop(real.untyped_storage(), None)


class Shadows(ByStorage[Tensor]):
    """Each item is all of a storage, as one row of real numbers."""

    def __init__(self, widening: Widening = wide_type) -> None:
        super().__init__()
        self._widening = widening

    def find(self, real: Tensor) -> Tensor | None:
        flat = self.get(real)
        return None if flat is None else view_like(flat, real, self._widening)

    def start(self, real: Tensor) -> Tensor:
        """A new shadow, with the real values. All of it is returned."""
        flat = flat_storage(real).to(self._widening(real.dtype.to_real()), copy=True)
        self.put(real, flat)
        return flat

    def attach(self, real: Tensor, wide: Tensor, may_share: bool = True) -> Tensor:
        """Give a new result a shadow. If `wide` lies alike in memory, it is that shadow."""
        if may_share and _layout(wide) == _layout(real) and is_whole(wide) and is_whole(real):
            self.put(real, flat_storage(wide))
            return wide
        dtype = real.dtype.to_real()
        size = real.untyped_storage().nbytes() // dtype.itemsize
        flat = torch.zeros(size, dtype=self._widening(dtype), device=real.device)
        self.put(real, flat)
        return view_like(flat, real, self._widening).copy_(wide)


def flat_storage(x: Tensor) -> Tensor:
    return whole_storage(x, x.dtype.to_real())


def is_whole(x: Tensor) -> bool:
    """Has it as many elements as its storage?"""
    return not x.storage_offset() and x.numel() * x.itemsize == x.untyped_storage().nbytes()


def view_like(flat: Tensor, real: Tensor, widening: Widening = wide_type) -> Tensor:
    layout = tuple(real.shape), real.stride(), real.storage_offset()
    return Slot(0, *layout, widening(real.dtype), real.is_conj(), real.is_neg()).within(flat)


def _layout(x: Tensor) -> tuple[tuple[int, ...], bool, bool]:
    return x.stride(), x.is_conj(), x.is_neg()
