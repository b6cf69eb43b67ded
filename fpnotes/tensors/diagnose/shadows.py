"""The float64 shadows of a running model's storages. Each is freed with its storage.

A storage has an exact shadow, in which nothing is rounded. Downstream of a fault it also has a
faulty one, which is exact but for that fault. The gap between the two is the harm that the fault
does, apart from all ordinary rounding.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from fpnotes.tensors.diagnose.faults import History
from fpnotes.tensors.recorded.modelling import WIDE
from fpnotes.tensors.recorded.tape import whole_storage
from fpnotes.tensors.shadow.private import has_storage
from fpnotes.tensors.shadow.shadows import view_like

_WIDE = WIDE | {torch.float64: torch.float64, torch.complex128: torch.complex128}


def can_shadow(x: object) -> bool:
    return isinstance(x, Tensor) and x.dtype in _WIDE and has_storage(x) and x.numel() > 0


def wide_type(dtype: torch.dtype) -> torch.dtype:
    return _WIDE.get(dtype, dtype)


@dataclass
class Shadow:
    """Integers have only a history."""

    dtype: torch.dtype
    bytes: int
    history: History
    exact: Tensor | None = None
    faulty: Tensor | None = None


class Shadows:
    def __init__(self) -> None:
        self._shadows = WeakIdKeyDictionary()

    def find(self, real: Tensor) -> Shadow | None:
        """None for an input, a weight or a constant: those are right as they are."""
        if not has_storage(real):
            return None
        storage = real.untyped_storage()
        shadow: Shadow | None = self._shadows.get(storage)
        fits = shadow and (shadow.dtype, shadow.bytes) == (real.dtype.to_real(), storage.nbytes())
        return shadow if fits else None

    def has_other_type(self, real: Tensor) -> bool:
        """Is it a view of the bits of floats that have a shadow?"""
        shadow = self._shadows.get(real.untyped_storage()) if has_storage(real) else None
        return bool(shadow and shadow.exact is not None and shadow.dtype != real.dtype.to_real())

    def history(self, real: Tensor) -> History:
        shadow = self.find(real)
        return shadow.history if shadow else History()

    def values(self, real: Tensor, faulty: bool = False) -> Tensor:
        """A weight is widened anew each time, so that the model is never held in float64."""
        shadow = self.find(real)
        if shadow is None or shadow.exact is None:
            return real.to(wide_type(real.dtype), copy=True)
        return view_like(
            shadow.faulty if faulty and shadow.faulty is not None else shadow.exact, real
        )

    def prepare_to_write(self, real: Tensor, faulty: bool) -> None:
        shadow = self.find(real) or self._new(real, History())
        if shadow.exact is None:
            shadow.exact = whole_storage(real, shadow.dtype).to(torch.float64, copy=True)
        if faulty and shadow.faulty is None:
            shadow.faulty = shadow.exact.clone()

    def keep(self, real: Tensor, history: History, exact: Tensor, faulty: Tensor | None) -> None:
        """For a new result."""
        shadow = self._new(real, history)
        shadow.exact = _flat(real, exact)
        shadow.faulty = None if faulty is None else _flat(real, faulty)

    def update(self, real: Tensor, history: History, faulty: Tensor | None) -> None:
        """For a tensor that an op wrote to, whose exact shadow the same op has written."""
        self.prepare_to_write(real, faulty is not None)
        shadow = self.find(real)
        assert shadow and shadow.exact is not None
        if faulty is not None:
            self.values(real, faulty=True).copy_(faulty)
        if real.numel() * real.itemsize < shadow.bytes:  # The rest of it keeps its faults.
            history = history._replace(
                fault=history.fault or shadow.history.fault,
                special=history.special or shadow.history.special,
                deviation=max(history.deviation, shadow.history.deviation),
                is_count=history.is_count and shadow.history.is_count,
            )
        shadow.history = history
        if not (history.fault or history.special):
            shadow.faulty = None

    def keep_history(self, real: Tensor, history: History) -> None:
        self._new(real, history)

    def forget(self, real: Tensor) -> None:
        if has_storage(real):
            self._shadows.pop(real.untyped_storage(), None)

    def _new(self, real: Tensor, history: History) -> Shadow:
        storage = real.untyped_storage()
        shadow = self._shadows[storage] = Shadow(real.dtype.to_real(), storage.nbytes(), history)
        return shadow


def _flat(real: Tensor, wide: Tensor) -> Tensor:
    """The values laid out in memory as the real ones are. Most often they already lie so."""
    count = real.untyped_storage().nbytes() // real.dtype.to_real().itemsize
    lies_alike = (wide.stride(), wide.storage_offset()) == (real.stride(), real.storage_offset())
    if lies_alike and wide.untyped_storage().nbytes() == 8 * count and not wide.is_conj():
        return whole_storage(wide, torch.float64)
    flat = torch.zeros(count, dtype=torch.float64, device=real.device)
    view_like(flat, real).copy_(wide)
    return flat
