"""From what users give (lists, tensors, masked arrays) to plain arrays and a poison mask."""

import sys
from typing import Any

import numpy as np

from fpnotes.numbers.types import Array, NumberType, number_type


def is_tensor(x: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(x, torch.Tensor)


def has_type(x: Any) -> bool:
    """Does `x` carry a number type? Python's numbers, and lists of them, do not."""
    if isinstance(x, list | tuple):
        return len(x) > 0 and all(map(has_type, x))
    return hasattr(x, "dtype") and x is not np.ma.masked and x.dtype != np.dtype(object)


def as_array(x: Any) -> Array:
    """`x` as a plain array in native byte order, bit for bit. A mask is dropped."""
    if is_tensor(x):
        # NumPy's bridge refuses bf16 and fp8, so the bits travel as integers.
        dtype = number_type(x.dtype).dtype
        carrier = getattr(sys.modules["torch"], f"int{8 * dtype.itemsize}")
        return x.detach().cpu().resolve_neg().view(carrier).numpy().view(dtype)
    array = np.asarray(x)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def split_poison(x: Any) -> tuple[Array, Array | None]:
    """The data of `x`, and where it is poison (None: nowhere)."""
    mask = np.ma.getmask(x)
    return as_array(x), np.asarray(mask) if mask is not np.ma.nomask and mask.any() else None


def with_poison(data: Array, poison: Array | None) -> Array:
    """A plain array, or a masked one if any element is poison."""
    if poison is None or not poison.any():
        return data
    zero: Any = np.zeros((), data.dtype)
    mask = np.broadcast_to(poison, data.shape).copy()
    return np.ma.array(np.where(mask, zero, data), mask=mask, fill_value=zero)


def type_of(array: Array) -> NumberType:
    """The number type of an array's elements."""
    try:
        return number_type(array.dtype)
    except ValueError as unknown:
        raise TypeError(f"the elements are of an {unknown}") from None


def widen(array: Array) -> Array:
    """As float64, which holds every float type exactly. A signalling NaN raises no warning."""
    with np.errstate(invalid="ignore"):
        return array.astype(np.float64, copy=False)
