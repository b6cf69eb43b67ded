"""What users give, item by item: nested lists, tensors and masks. No value is changed here."""

import numbers
import sys
from collections import deque
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from fpnotes.numbers.types import Array, FloatType, NumberType, number_type

SEQUENCES = (list, tuple, deque)
CHUNK = 1 << 14  # elements at a time, so that temporaries stay in the processor's cache


def is_tensor(x: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(x, torch.Tensor)


def module_of(x: object) -> Any:
    """NumPy or torch, for code that is written for the arrays of both."""
    return sys.modules["torch"] if is_tensor(x) else np


def has_type(x: Any) -> bool:
    """Does `x` carry a number type? Python's numbers do not. A list does if any item does."""
    if isinstance(x, SEQUENCES):
        return any(map(has_type, samples(x)))
    return hasattr(x, "dtype") and x is not np.ma.masked and x.dtype != np.dtype(object)


def samples(x: Any) -> Iterator[Any]:
    """Enough items of nested lists to show every type in them. Poison is left out.

    A flat list gives only one number of each class.
    """
    if not isinstance(x, SEQUENCES):
        if x is not np.ma.masked:
            yield x
    elif _is_flat(x):
        yield from dict(zip(map(type, x), x)).values()
    else:
        for item in x:
            yield from samples(item)


def _is_flat(x: Any) -> bool:
    """Is this a list of Python's numbers, or of one type's scalars? Then it converts at once."""
    classes = set(map(type, x))
    if any(issubclass(c, np.generic) for c in classes):
        return len(classes) == 1
    return all(issubclass(c, numbers.Number) for c in classes)


def plain(x: Any) -> Array:
    """One tensor or array as a plain array in native byte order, bit for bit, without its mask."""
    if is_tensor(x):
        # NumPy's bridge refuses bf16 and fp8, so the bits travel as integers.
        dtype = number_type(x.dtype).dtype
        carrier = getattr(sys.modules["torch"], f"int{8 * dtype.itemsize}")
        return x.detach().cpu().resolve_neg().view(carrier).numpy().view(dtype)
    array = np.asarray(x)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def as_tensor(x: Any, device: Any) -> Any:
    """An array as a new contiguous tensor, bit for bit."""
    import torch

    data = plain(x)
    if poison_of(x) is not None:
        raise ValueError("torch has no poison, and this input is masked")
    if not hasattr(torch, data.dtype.name):
        raise TypeError(f"torch has no {type_of(data)}: pass its codes as u8")
    integers = torch.from_numpy(data.copy().view(f"i{data.itemsize}"))
    return integers.view(getattr(torch, data.dtype.name)).to(device).detach()


def poison_of(x: Any) -> Array | None:
    """Where one array is poison (None: nowhere)."""
    mask = np.ma.getmask(x)
    return np.asarray(mask) if mask is not np.ma.nomask and mask.any() else None


def gather(x: Any, dtype: Any, convert: Callable[[Any], Array]) -> tuple[Array, Array | None]:
    """Nested lists as one array, and its poison. `convert` makes an array of `dtype` of an item."""
    if x is np.ma.masked:
        return np.zeros((), dtype), np.array(True)
    if not isinstance(x, SEQUENCES) or _is_flat(x):
        return convert(x), poison_of(x)
    parts = [gather(item, dtype, convert) for item in x]
    shape, *others = dict.fromkeys(part.shape for part, _ in parts)
    if others:
        raise ValueError(f"the list is ragged: it has items of shape {shape} and {others[0]}")
    data, poison = np.empty((len(x), *shape), dtype), np.zeros((len(x), *shape), bool)
    for index, (part, mask) in enumerate(parts):
        data[index, ...], poison[index] = part, False if mask is None else mask
    return data, poison if poison.any() else None


def split_exact(x: Any) -> tuple[Array, Array | None]:
    """The values of `x`, and its poison. Values that share no type come as Python's numbers."""
    dtypes = {
        plain(item).dtype if has_type(item) or isinstance(item, float) else np.dtype(object)
        for item in samples(x)
    }
    dtype = dtypes.pop() if len(dtypes) == 1 else np.dtype(object)
    if dtype != np.dtype(object):
        return gather(x, dtype, lambda item: plain(item).astype(dtype, copy=False))
    return gather(x, object, _objects)


def _objects(x: Any) -> Array:
    if not has_type(x):
        return np.array(x, object)
    array = plain(x)
    return (widen(array) if isinstance(type_of(array), FloatType) else array).astype(object)


def with_poison(data: Array, poison: Array | None) -> Array:
    """A plain array, or a masked one if any element is poison."""
    if poison is None or not poison.any():
        return data
    zero: Any = np.zeros((), data.dtype)
    mask = np.broadcast_to(poison, data.shape).copy()
    return np.ma.array(np.where(mask, zero, data), mask=mask, fill_value=zero)


_of_dtype = cache(number_type)


def type_of(array: Array) -> NumberType:
    """The number type of an array's elements."""
    try:
        return _of_dtype(array.dtype)
    except ValueError as unknown:
        raise TypeError(f"the elements are of an {unknown}") from None


def widen(array: Array) -> Array:
    """As float64, which holds every float type exactly. A signalling NaN raises no warning."""
    with np.errstate(invalid="ignore"):
        return array.astype(np.float64, copy=False)


def in_chunks(function: Callable[..., Array], dtype: Any, *arrays: Array) -> Array:
    """An elementwise `function` of arrays of one shape, in little more memory than its result."""
    result = np.empty(arrays[0].size, dtype)
    flat: list[Any] = [a.reshape(-1) if a.flags.c_contiguous else a.flat for a in arrays]
    for start in range(0, result.size, CHUNK):
        result[start : start + CHUNK] = function(*(a[start : start + CHUNK] for a in flat))
    return result.reshape(arrays[0].shape)
