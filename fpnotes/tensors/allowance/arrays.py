"""What it takes to write one piece of code for NumPy's arrays and torch's, on any device."""

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from fpnotes.numbers.items import is_tensor, module_of, plain
from fpnotes.numbers.types import Array

Values: TypeAlias = Any  # a NumPy array or a torch tensor

# Elements at a time. On a CPU, a block and its temporaries stay in the cache. On a GPU, a block
# has to be large enough to hide the cost of launching a kernel.
ON_A_CPU, ON_A_GPU = 1 << 16, 1 << 23


def block_size(x: Values) -> int:
    return ON_A_GPU if is_tensor(x) and not x.is_cpu else ON_A_CPU


def blocks(first: Values, *others: Values, whole_rows: bool = False) -> Iterator[list[Values]]:
    """Views of the same parts of each array. The others are broadcast to the first."""
    size, most = count(first), block_size(first)
    if size <= most or whole_rows and first.ndim == 1:
        yield [first, *others]
        return
    arrays = [first, *others]
    arrays = [
        x if x.shape == first.shape else module_of(x).broadcast_to(x, first.shape) for x in arrays
    ]
    step = most * len(first) // size
    for start in range(0, len(first), max(step, 1)):
        if step:
            yield [x[start : start + step] for x in arrays]
        else:
            yield from blocks(*(x[start] for x in arrays), whole_rows=whole_rows)


def count(x: Values) -> int:
    return int(math.prod(x.shape))


def holds_floats(x: Values) -> bool:
    return bool(x.is_floating_point()) if is_tensor(x) else "float" in x.dtype.name


def cast(x: Values, name: str) -> Values:
    """To the type of this name. It is `x` itself if that has the type."""
    return x.to(getattr(module_of(x), name)) if is_tensor(x) else x.astype(name, copy=False)


def comparable(x: Values) -> Values:
    """Floats in float64 and integers in int64, so that nothing rounds or wraps."""
    if holds_floats(x):
        return cast(x, "float64")
    return x if not is_tensor(x) and x.dtype == np.uint64 else cast(x, "int64")


def copied(x: Values) -> Values:
    return x.clone() if is_tensor(x) else np.array(x)


def zeros(like: Values, name: str) -> Values:
    """In the shape of `like`, on its device, and in the type of this name."""
    xp = module_of(like)
    return xp.zeros(like.shape, dtype=getattr(xp, name), device=like.device)


def beside(other: Values, x: Values) -> Values:
    """`x` in the library of `other`, and on its device. From NumPy to torch it is widened."""
    if not is_tensor(other):
        return plain(x)
    if not is_tensor(x):
        wide = x if x.dtype == bool else cast(x, "float64" if holds_floats(x) else "int64")
        x = module_of(other).from_numpy(np.require(wide, requirements=["C", "W"]))
    return x.to(other.device)


def picked(x: Values, at: Values) -> Array:
    """These elements of the flat `x`, on the host. `at` holds positions."""
    flat = x.reshape(-1)
    if not is_tensor(x):
        return np.asarray(flat[plain(at)])
    # torch cannot index every type, but it can index their bits.
    bits = flat.resolve_neg().view(getattr(module_of(x), f"int{8 * x.itemsize}"))
    return plain(bits[beside(x, at)].view(x.dtype))


def positions(mask: Values) -> Values:
    """Of the true elements, in the flat mask."""
    return module_of(mask).argwhere(mask.reshape(-1))[:, 0]


def taken(x: Values, indices: Values, axis: int) -> Values:
    return x.take_along_dim(indices, axis) if is_tensor(x) else np.take_along_axis(x, indices, axis)


def ordered(x: Values) -> Values:
    """Each row, sorted."""
    return x.sort(-1).values if is_tensor(x) else np.sort(x, -1)


def binade(x: Values) -> Values:
    """The largest power of two that is no larger than `abs(x)`, which is in float64."""
    xp = module_of(x)
    return (x.view(xp.int64) & 0x7FF << 52).view(xp.float64)
