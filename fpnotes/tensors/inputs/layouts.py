"""How a tensor argument lies in memory."""

import math
from enum import Enum
from typing import Any

import numpy as np

from fpnotes.numbers.types import Array

PADDING = 16  # elements, so that rows stay as aligned as a kernel's vector loads need


class Layout(Enum):
    CONTIGUOUS = "contiguous"
    TRANSPOSED = "transposed in memory"
    SLICED = "sliced from longer rows"
    SPACED = "in every other element"
    HEADS_SWAPPED = "swapped in memory between its axes 1 and 2"
    CHANNELS_LAST = "channels last in memory"
    BATCH_SECOND = "swapped in memory between its axes 0 and 1"
    PART_OF_AXIS_1 = "sliced from a longer axis 1"
    EXPANDED = "expanded from one element"  # as the gradient of `.sum()` is


OF_ANY_MATRIX = Layout.TRANSPOSED, Layout.SLICED, Layout.SPACED
KEEPING_VALUES: tuple[Layout, ...] = tuple(
    layout for layout in Layout if layout is not Layout.EXPANDED
)


def layouts_to_try(arguments: int, strided: bool) -> list[list[Layout]]:
    """One for each argument: all alike in each layout, and then mixed."""
    if not strided:
        return [[Layout.CONTIGUOUS] * arguments]
    layouts = Layout.CONTIGUOUS, *OF_ANY_MATRIX
    alike = [[layout] * arguments for layout in layouts]
    mixed = [layouts[(i + 1) % 3] for i in range(arguments)]
    return [*alike, mixed] if arguments > 1 else alike


def laid_out(x: Array, layout: Layout) -> Array:
    """A view with the values of `x`. A layout that needs more axes than it has is contiguous."""
    axes, gaps = list(range(x.ndim)), [(0, 1, 0)] * x.ndim
    match layout:
        case Layout.TRANSPOSED:
            axes[-2:] = reversed(axes[-2:])
        case Layout.HEADS_SWAPPED:
            axes[1:3] = reversed(axes[1:3])
        case Layout.CHANNELS_LAST:
            axes[1:] = axes[2:] + axes[1:2]
        case Layout.BATCH_SECOND:
            axes[:2] = reversed(axes[:2])
        case Layout.SLICED if x.ndim:
            gaps[-1] = PADDING, 1, PADDING
        case Layout.SPACED if x.ndim:
            gaps[-1] = 0, 2, 0
        case Layout.PART_OF_AXIS_1 if x.ndim > 2:
            gaps[1] = 0, 1, 2
        case Layout.EXPANDED:
            # A kernel that takes it for dense then reads NaN, and not past the end of its memory.
            first = in_order(np.asarray(x.flat[0]), [], room=x.size)
            return np.ndarray(x.shape, x.dtype, first.base, 0, [0] * x.ndim)
    return in_order(x, axes, gaps)


def in_order(
    x: Array, axes: list[int], gaps: list[tuple[int, int, int]] | None = None, room: int = 0
) -> Array:
    """A copy whose `axes` go from the outermost in memory to the innermost.

    `gaps` gives each axis some elements before it, a step, and some after it. `room` more come at
    the very end. All of those are NaN, or for integers 1.
    """
    gaps = gaps or [(0, 1, 0)] * x.ndim
    lengths = [before + n * step + after for n, (before, step, after) in zip(x.shape, gaps)]
    size = math.prod(lengths)
    block = np.full(size + room, np.array(1 if x.dtype.kind in "biu" else np.nan).astype(x.dtype))
    block = block[:size].reshape([lengths[axis] for axis in axes])
    parts = (slice(before, before + n * step, step) for n, (before, step, _) in zip(x.shape, gaps))
    index: Any = (*parts, ...)
    view: Array = block.transpose(np.argsort(axes).tolist())[index]
    view[...] = x
    return view


def order_of(x: Array) -> list[int]:
    """Its axes, from the outermost in memory to the innermost. An expanded one stays in place."""
    real = [axis for axis in range(x.ndim) if x.strides[axis] and x.shape[axis] > 1]
    ordered = iter(sorted(real, key=lambda axis: -abs(x.strides[axis])))
    return [next(ordered) if axis in real else axis for axis in range(x.ndim)]


def placement(x: Array) -> tuple[int, ...]:
    """The strides that matter. Two layouts with the same ones are one layout."""
    return tuple(step for step, length in zip(x.strides, x.shape) if length > 1)
