"""NaN around a kernel's arguments, so that a read past their ends shows, and a write there too."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fpnotes.numbers.types import Array

GUARD = 256  # bytes on each side; a multiple of any alignment that a kernel may count on
FILL = 0xFF  # bytes of this are NaN in every IEEE type, and -1 in an integer


class Write(NamedTuple):
    """A kernel changed an argument, or the memory around it."""

    argument: Array
    before: Array
    after: Array
    is_returned: bool


@dataclass
class Watch:
    """An adapter hands a kernel copies, which a check cannot see. So it reports on them here."""

    writes: list[Write] = field(default_factory=list)
    notes: set[str] = field(default_factory=set)  # for the head of the report
    adapters: dict[Any, Any] = field(default_factory=dict)  # what each keeps during one check


watch = ContextVar[Watch | None]("watch", default=None)


def guarded(x: Array) -> Array:
    """A copy of `x`, inside a larger flat array that is its `base`.

    A view of a flat array keeps its strides, and its neighbours there.
    """
    base = x.base
    if isinstance(base, np.ndarray) and base.ndim == 1 and base.dtype == x.dtype and x.size:
        return np.ndarray(
            x.shape, x.dtype, base.copy(), x.ctypes.data - base.ctypes.data, x.strides
        )
    margin = GUARD // x.itemsize
    memory = np.empty(x.size + 2 * margin, x.dtype)
    memory[:margin].view(np.uint8)[...] = memory[-margin:].view(np.uint8)[...] = FILL
    copy = memory[margin:-margin].reshape(x.shape)
    copy[...] = x
    return copy


def bits(x: Array) -> Array:
    return x.view(f"u{x.itemsize}")


def soil_free_memory(results: list[Array]) -> None:
    """`np.empty` tends to get the block that was freed last, which might hold the right answer."""
    for x in results:
        blocks = [np.full(x.nbytes, FILL, np.uint8) for _ in range(8)]
        del blocks
