"""Calling a user's kernel."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fpnotes.numbers.arrays import split_poison
from fpnotes.numbers.types import Array

Kernel: TypeAlias = Callable[..., Any]  # from NumPy arrays to an array
Inputs: TypeAlias = Sequence[Array]  # an array for each argument; the first axis counts inputs
Result: TypeAlias = tuple[Array, Array | None]  # the values, and where they are poison

_USE_FROM_TORCH = "A kernel takes NumPy arrays: wrap a torch function in fp.from_torch(...)."
strides_matter = ContextVar("strides_matter", default=False)


class Batch(NamedTuple):
    """Inputs that are judged together. The kernel gets `per_call` of them at a time, or all."""

    inputs: Inputs
    per_call: int = 0
    origin: object = None  # how its spec drew it
    shape: tuple[int, ...] = ()  # of a user's example, which the kernel gets as it was given
    period: int = 0  # the inputs repeat after so many, so equal results need no second verdict


class CannotCheck(RuntimeError):
    """An adapter raises it if a call did not run the kernel. That is no fault of the kernel."""


def take(arrays: Sequence[Array], where: Any) -> list[Array]:
    return [x[where] for x in arrays]


def require_kernel(kernel: object, role: str = "kernel") -> None:
    if not callable(kernel):
        raise TypeError(f"the {role} has to be a function of NumPy arrays, not {kernel!r}")
    inner = getattr(kernel, "func", kernel)  # see through functools.partial
    owners = [inner, getattr(inner, "__objclass__", None), *type(inner).__mro__]
    if any((getattr(x, "__module__", "") or "").split(".")[0] == "torch" for x in owners):
        raise TypeError(f"the {role} is a bare torch function. {_USE_FROM_TORCH}")


def call(kernel: Kernel, batch: Batch, role: str = "kernel", advice: str = "") -> Result:
    """The kernel gets copies, and we keep none of its buffers."""
    if batch.shape:
        return _call_in_shape(kernel, batch, role)
    results, masks, step = [], [], batch.per_call or len(batch.inputs[0])
    for start in range(0, len(batch.inputs[0]), step):
        inputs = [x[start : start + step].copy() for x in batch.inputs]
        shape, (data, poison) = inputs[0].shape, split_poison(call_on(kernel, inputs, role))
        if data.shape[:1] != shape[:1] or not data.size:
            raise ValueError(
                f"for an input of shape {shape} the {role} gave shape {data.shape}. It has to "
                f"keep the first axis, of length {shape[0]}.{advice}"
            )
        results.append(data.copy())
        masks.append(np.zeros(data.shape, bool) if poison is None else poison.copy())
    poison = np.concatenate(masks)
    return np.concatenate(results, casting="no"), poison if poison.any() else None


def _call_in_shape(kernel: Kernel, batch: Batch, role: str) -> Result:
    arguments = [x.reshape(batch.shape).copy() for x in batch.inputs]
    data, poison = split_poison(call_on(kernel, arguments, role))
    # The inputs may be rows, and then the last axis is not among those that count them.
    counting = batch.shape[: len(batch.shape) - batch.inputs[0].ndim + 1]
    if data.shape[: len(counting)] != counting:
        raise ValueError(f"for an input of shape {batch.shape} the {role} gave shape {data.shape}")
    flat = (-1, *data.shape[len(counting) :])
    return data.reshape(flat).copy(), None if poison is None else poison.reshape(flat).copy()


def call_on(kernel: Kernel, scratch: Inputs, role: str = "kernel") -> Any:
    """The kernel may overwrite these inputs, and its next call this result."""
    try:
        with np.errstate(all="ignore"):
            result = kernel(*scratch)
    except (TypeError, AttributeError) as error:
        if "torch" in sys.modules and re.search("numpy.ndarray|TrackedArray|_Scalar", str(error)):
            error.add_note(_USE_FROM_TORCH)
        raise
    if result is None:
        raise TypeError(f"the {role} returned None, where an array was expected")
    return result


@contextmanager
def keeping_strides(keep: bool) -> Iterator[None]:
    """Has `from_torch` pass views as views. Otherwise it makes each tensor contiguous."""
    token = strides_matter.set(keep)
    try:
        yield
    finally:
        strides_matter.reset(token)


def require_form(got: Array, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if got.shape != shape:
        raise ValueError(f"the result has to have shape {shape}, but the kernel gave {got.shape}")
    if got.dtype != dtype:
        raise TypeError(
            f"the result has to be of type {dtype}, but the kernel gave {got.dtype}. Convert it in "
            "the kernel, or make the spec want that type."
        )
