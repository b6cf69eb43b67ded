"""Calling a user's kernel, and making one of a torch function."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from fpnotes.extras import require
from fpnotes.numbers.arrays import as_array, is_tensor, split_poison, type_of
from fpnotes.numbers.types import Array

Kernel: TypeAlias = Callable[..., Any]  # from NumPy arrays to an array

_USE_FROM_TORCH = "A kernel takes NumPy arrays: wrap a torch function in fp.from_torch(...)."


def require_kernel(kernel: object, role: str = "kernel") -> None:
    if not callable(kernel):
        raise TypeError(f"the {role} has to be a function of NumPy arrays, not {kernel!r}")
    inner = getattr(kernel, "func", kernel)  # see through functools.partial
    owners = [inner, getattr(inner, "__objclass__", None), *type(inner).__mro__]
    if any((getattr(x, "__module__", "") or "").split(".")[0] == "torch" for x in owners):
        raise TypeError(f"the {role} is a bare torch function. {_USE_FROM_TORCH}")


def call(kernel: Kernel, inputs: Sequence[Array]) -> tuple[Array, Array | None]:
    """The kernel's result and its poison. It gets copies, and we keep none of its buffers."""
    data, poison = call_on(kernel, [x.copy() for x in inputs])
    return data.copy(), None if poison is None else poison.copy()


def call_on(kernel: Kernel, scratch: Sequence[Array]) -> tuple[Array, Array | None]:
    """Like `call`, but the kernel may overwrite these inputs, and its next call this result."""
    try:
        with np.errstate(all="ignore"):
            result = kernel(*scratch)
    except (TypeError, AttributeError) as error:
        if "torch" in sys.modules and "numpy.ndarray" in str(error):
            error.add_note(_USE_FROM_TORCH)
        raise
    if result is None:
        raise TypeError("the kernel returned None, where an array was expected")
    return split_poison(result)


def from_torch(fn: Callable[..., Any], device: Any = "cpu") -> Kernel:
    """A kernel that runs a torch function or module on `device`, without gradients.

    Arrays become tensors and come back bit for bit, bf16, fp8 and NaN payloads included.
    A module is called as it is: move it to the device and the type yourself.
    """
    if not callable(fn):
        raise TypeError(f"from_torch needs a torch function or module, not {fn!r}")
    return _TorchKernel(fn, require("torch", "torch").device(device))


@dataclass(frozen=True)
class _TorchKernel:
    fn: Callable[..., Any]
    device: Any

    @property
    def name(self) -> str:
        return getattr(self.fn, "__name__", type(self.fn).__name__)

    def __call__(self, *arrays: Any) -> Array:
        with sys.modules["torch"].no_grad():
            result = self.fn(*map(self._tensor, arrays))
        if not is_tensor(result):
            raise TypeError(f"{self.name} has to return one tensor, not {type(result).__name__}")
        return as_array(result)

    def _tensor(self, x: Any) -> Any:
        torch = sys.modules["torch"]
        data, poison = split_poison(x)
        if poison is not None:
            raise ValueError("torch has no poison, and this input is masked")
        bits = torch.from_numpy(data.copy().view(f"i{data.itemsize}"))
        return bits.view(getattr(torch, type_of(data).dtype.name)).to(self.device)
