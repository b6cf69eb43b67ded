"""A torch function with its device, forward or backward. This does not import torch."""

import sys
from collections.abc import Sequence
from typing import Any

from fpnotes.numbers.arrays import is_tensor, split_poison, with_poison
from fpnotes.numbers.items import as_tensor


class TorchFunction:
    def __init__(self, fn: Any, device: Any, backward: int = 0) -> None:
        self.fn, self.device, self.backward = fn, device, backward
        self.name = getattr(fn, "__name__", type(fn).__name__)

    def tensors(self, arrays: Sequence[Any]) -> list[Any]:
        return [as_tensor(with_poison(*split_poison(x)), self.device) for x in arrays]

    def on_tensors(self, *tensors: Any) -> tuple[Any, tuple[Any, ...]]:
        """A tensor or a tuple of them. If those are gradients, the forward results follow."""
        with sys.modules["torch"].set_grad_enabled(bool(self.backward)):
            return self._gradients(tensors) if self.backward else (self._forward(tensors), ())

    def _forward(self, tensors: Sequence[Any]) -> Any:
        result = self.fn(*tensors)
        results = tuple(result) if isinstance(result, tuple | list) else (result,)
        for item in results:
            if not is_tensor(item):
                raise TypeError(
                    f"{self.name} has to return a tensor or a flat tuple of them, not "
                    f"{type(item).__name__}"
                )
        return result if is_tensor(result) else results

    def _gradients(self, tensors: Sequence[Any]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        from fpnotes.tensors.calls.backward import backward_pass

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
        forward = self._forward(arguments)
        forward = forward if isinstance(forward, tuple) else (forward,)
        results = forward[: self.backward]
        due, given = [tuple(y.shape) for y in results], [tuple(g.shape) for g in incoming]
        if due != given:
            raise ValueError(
                f"the last {self.backward} argument(s) are the incoming gradients, so they need "
                f"the shapes of the results, {due}, not {given}"
            )
        live = {y: g.to(y.dtype) for y, g in zip(results, incoming) if y.requires_grad}
        found = backward_pass(list(live), list(live.values()), leaves) if live else {}
        gradients = (torch.zeros_like(x) if found.get(x) is None else found[x] for x in leaves)
        return tuple(gradients), forward
