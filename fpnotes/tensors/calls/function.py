"""A torch function with its device, forward or backward. This does not import torch."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from fpnotes.checking.calling import strides_matter
from fpnotes.checking.calls.memory import Write, bits, guarded
from fpnotes.numbers.arrays import as_array, is_tensor, split_poison, type_of
from fpnotes.numbers.types import Array


class TorchFunction:
    def __init__(self, fn: Any, device: Any, backward: int = 0) -> None:
        self.fn, self.device, self.backward = fn, device, backward
        self.name = getattr(fn, "__name__", type(fn).__name__)

    def tensors(self, arrays: Sequence[Any]) -> list[Any]:
        return [as_tensor(x, self.device) for x in arrays]

    def on_tensors(self, tensors: list[Any], forward: list[Any] | None = None) -> Any:
        """A tensor, or a tuple of them. The results of the forward pass are added to `forward`."""
        torch = sys.modules["torch"]
        with torch.set_grad_enabled(bool(self.backward)):
            return (self._gradients if self.backward else self._forward)(tensors, forward)

    def _forward(self, tensors: list[Any], forward: list[Any] | None) -> Any:
        result = self.fn(*tensors)
        results = tuple(result) if isinstance(result, tuple | list) else (result,)
        for item in results:
            if not is_tensor(item):
                raise TypeError(
                    f"{self.name} has to return a tensor or a flat tuple of them, not "
                    f"{type(item).__name__}"
                )
        if forward is not None:
            forward += results
        return result if is_tensor(result) else results

    def _gradients(self, tensors: list[Any], forward: list[Any] | None) -> tuple[Any, ...]:
        from fpnotes.tensors.shadow.private import gradients

        torch = sys.modules["torch"]
        arguments, incoming = tensors[: -self.backward], tensors[-self.backward :]
        floats = [x for x in arguments if x.is_floating_point()]
        if not floats:
            raise TypeError(
                f"with backward={self.backward}, float arguments have to come before the "
                "incoming gradients"
            )
        leaves = [x.clone().requires_grad_() for x in floats]
        for x, leaf in zip(floats, leaves):
            x.copy_(leaf)  # So it keeps its strides, and may be changed in place.
        results = self._forward(arguments, forward)
        results = (results if isinstance(results, tuple) else (results,))[: self.backward]
        due, given = [tuple(y.shape) for y in results], [tuple(g.shape) for g in incoming]
        if due != given:
            raise ValueError(
                f"the last {self.backward} argument(s) are the incoming gradients, so they need "
                f"the shapes of the results, {due}, not {given}"
            )
        live = [(y, g) for y, g in zip(results, incoming) if y.requires_grad]
        found: Sequence[Any] = [None] * len(leaves)
        if live:
            found = gradients([y for y, _ in live], [g.to(y.dtype) for y, g in live], leaves)
        return tuple(torch.zeros_like(x) if g is None else g for x, g in zip(leaves, found))


def as_tensor(x: Any, device: Any) -> Any:
    """Contiguous, and with nothing around it."""
    data = _for_torch(x)
    torch = sys.modules["torch"]
    integers = torch.from_numpy(data.copy().view(f"i{data.itemsize}"))
    return integers.view(getattr(torch, data.dtype.name)).to(device).detach()


def _for_torch(x: Any) -> Array:
    data, poison = split_poison(x)
    if poison is not None:
        raise ValueError("torch has no poison, and this input is masked")
    if not hasattr(sys.modules["torch"], data.dtype.name):
        raise TypeError(f"torch has no {type_of(data)}: pass its codes as u8")
    return data


class Placed:
    """An array as a tensor, bit for bit, with NaN around it in memory."""

    def __init__(self, x: Any, device: Any) -> None:
        torch, self.array = sys.modules["torch"], _for_torch(x)
        name, size = self.array.dtype.name, self.array.itemsize
        is_view = strides_matter.get() and not self.array.flags.c_contiguous
        is_view = is_view and min(self.array.strides) > 0
        own = guarded(self.array if is_view else self.array.copy())
        self._before = np.asarray(own.base)
        self._memory = torch.from_numpy(self._before.copy().view(f"i{size}")).to(device)
        storage, start = self._memory.untyped_storage(), own.ctypes.data - self._before.ctypes.data
        self.tensor = torch.empty(0, dtype=getattr(torch, name), device=device)
        if is_view:
            self.tensor.set_(storage, start // size, own.shape, [n // size for n in own.strides])
        else:
            self.tensor.set_(storage[start if own.size else 0 :], 0, own.shape)
        self._alias = self.tensor.detach()  # A kernel may reshape its own.

    def writes(self, results: list[Any]) -> list[Write]:
        """One, if the memory was changed."""
        if np.array_equal(bits(as_array(self._memory)), bits(self._before)):
            return []
        start = self._memory.data_ptr()
        is_returned = any(0 <= y.data_ptr() - start < self._before.nbytes for y in results)
        return [Write(self.array, self.array, as_array(self._alias), is_returned)]
