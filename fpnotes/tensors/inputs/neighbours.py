"""The calls that lie near an example. Each is made only when its turn comes."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fpnotes.checking.inputs.sizes import COMMON
from fpnotes.numbers.types import Array, float_type
from fpnotes.tensors.inputs.example import Example
from fpnotes.tensors.inputs.families import FAMILIES, Family, values
from fpnotes.tensors.inputs.layouts import (
    KEEPING_VALUES,
    OF_ANY_MATRIX,
    Layout,
    in_order,
    laid_out,
    order_of,
    placement,
)
from fpnotes.tensors.inputs.resizing import Dimension, Resizer
from fpnotes.tensors.inputs.structure import (
    Integers,
    direction_of,
    domain_of,
    from_segments,
    has_both_signs,
    holds_integers,
    is_mask,
    segments_of,
    with_pattern_of,
)

MOST_ALONE = 4  # Of more float arguments, each family takes so many alone, in turn.
FEW_ROWS = 2  # Many kernels have another path for so few.
# Past the tiles in use. The first is a multiple of 64, for the kernels that take only those.
LONG = 576, 1025, max(COMMON)
_MARKS_AN_ABSENCE = re.compile(r"ignore|pad.*(id|index)")  # as `ignore_index` and `padding_idx`


class Neighbour(NamedTuple):
    make: Callable[[], Example | None]
    growth: float = 1  # how many times as much work it may be as its example


def other_layouts(example: Example, backward: bool) -> Iterator[Neighbour]:
    """Of each array alone, of all together, and of the incoming gradients."""
    for path, x in example.arrays.items():
        tried = {placement(x)}
        for layout in KEEPING_VALUES:
            new = laid_out(x, layout)
            # A slice of one row differs only in where it starts.
            if placement(new) not in tried or layout is Layout.SLICED and x.ndim:
                tried.add(placement(new))
                yield Neighbour(partial(example.changed, f"{path} {layout.value}", {path: new}))
    if len(example.arrays) > 1:
        most_axes = max(x.ndim for x in example.arrays.values())
        yield from all_laid_out(example, KEEPING_VALUES[1:] if most_axes > 2 else OF_ANY_MATRIX)
    for layout in (*OF_ANY_MATRIX, Layout.HEADS_SWAPPED, Layout.EXPANDED) if backward else ():
        changed = example.changed(f"the incoming gradient {layout.value}", {})
        yield Neighbour(partial(replace, changed, gradient=layout))


def all_laid_out(example: Example, layouts: tuple[Layout, ...]) -> Iterator[Neighbour]:
    def make(layout: Layout) -> Example | None:
        arrays = {path: laid_out(x, layout) for path, x in example.arrays.items() if x.ndim > 1}
        words = f"{', '.join(arrays)} {layout.value}"
        return example.changed(words, arrays) if arrays else None

    return (Neighbour(partial(make, layout)) for layout in layouts)


def layouts_of_few_rows(
    example: Example, dimensions: list[Dimension], resizer: Resizer
) -> Iterator[Neighbour]:
    first = next(iter(example.arrays), ""), 0
    rows = min((x for x in dimensions if first in x.axes), key=lambda x: len(x.axes), default=None)
    if rows and rows.length > FEW_ROWS and (few := resizer.resized(example, rows, FEW_ROWS)):
        for layout in OF_ANY_MATRIX:
            for path, x in few.arrays.items():
                if x.ndim > 1:
                    words, arrays = f"{path} {layout.value}", {path: laid_out(x, layout)}
                    yield Neighbour(partial(few.changed, words, arrays))


def other_sizes(
    example: Example, powers: dict[Dimension, float], resizer: Resizer, given: Example
) -> Iterator[Neighbour]:
    """The likeliest sizes of every dimension come first. `example` may be cut down from `given`.

    The work grows with each dimension's length to its power.
    """
    every_length = sorted({n for x in example.arrays.values() for n in x.shape})

    def lengths(dimension: Dimension) -> list[int]:
        n, (path, number) = dimension.length, dimension.axes[0]
        found = [n + 1, n // 2, 2 * n, n - 1, 1, n + n // 2, 4 * n, 3]
        if dimension.is_guessed:
            return [m for m in dict.fromkeys(found[:5]) if m != n]
        # Some faults need two sizes to be equal.
        found += [*(m for m in every_length if m <= 8 * n), given.arrays[path].shape[number] + 1]
        return [m for m in dict.fromkeys([*found, *(m for m in LONG if m > n)]) if m != n]

    planned = [(rank, x, m) for x in powers for rank, m in enumerate(lengths(x))]
    for _, dimension, length in sorted(planned, key=lambda plan: plan[0]):
        growth = (length / dimension.length) ** powers[dimension]
        yield Neighbour(partial(resizer.resized, example, dimension, length), growth)


def batches_for_one(example: Example, resizer: Resizer) -> Iterator[Neighbour]:
    numbers = {i for x in example.arrays.values() for i, n in enumerate(x.shape[:-1]) if n == 1}
    for number in sorted(numbers):
        for length in 2, 3:
            yield Neighbour(partial(resizer.with_a_batch, example, number, length), length)


def other_integers(example: Example, resizer: Resizer) -> Iterator[Neighbour]:
    """Arrays that are equal, as the offsets of queries and of keys may be, change together."""
    arrays = {
        p: x for p, x in example.arrays.items() if holds_integers(x) and resizer.may_change(p)
    }
    for path, x in arrays.items():
        twins = [p for p, other in arrays.items() if np.array_equal(x, other)]
        tried = [x]
        for words, new in _integers_for(x, example, resizer) if path == twins[0] else ():
            new = None if new is None else with_pattern_of(x, new)
            if new is not None and not any(np.array_equal(new, old) for old in tried):
                tried.append(new)
                own = {p: in_order(new.astype(arrays[p].dtype), order_of(arrays[p])) for p in twins}
                yield Neighbour(partial(example.changed, f"{words} in {', '.join(twins)}", own))


def other_flags(example: Example, may_change: Callable[[str], bool]) -> Iterator[Neighbour]:
    """And other numbers. A zero or a negative count often has a meaning of its own, so none is."""
    for name, x in example.scalars.items():
        others: list[Any] = []
        if isinstance(x, bool):
            others = [not x]
        elif isinstance(x, int):
            others = [x + 1, x - 1, 2 * x, 1] if x >= 0 else [x - 1, 1]
            others = [n for n in dict.fromkeys(others) if n != x and (n > 0 or x < 0)]
        elif isinstance(x, float) and math.isfinite(x):
            others = [x / 2 or 0.25]
        elif name == "reduction":
            others = [other for other in ("mean", "sum", "none") if other != x]
        for other in others if may_change(name) else ():
            words = f"{name}={other!r} in place of {x!r}"
            yield Neighbour(partial(example.changed, words, {}, {name: other}))


def hard_values(
    example: Example, may_change: Callable[[str], bool], seed: int
) -> Iterator[Neighbour]:
    """Each family goes to every float argument, and then to each alone."""
    floats = {p: x for p, x in example.arrays.items() if x.dtype.kind not in "biuc"}
    paths = [path for path, x in floats.items() if may_change(path) and not is_mask(x)]
    # If nothing has both signs, the example came from `rand`, and its signs say nothing.
    signs_are_meant = any(map(has_both_signs, floats.values()))
    domains = {path: domain_of(floats[path]) if signs_are_meant else None for path in paths}

    def make(number: int, family: Family, chosen: list[str]) -> Example:
        random, arrays = np.random.default_rng([seed, number]), {}
        for path in chosen:
            x = floats[path]
            new = with_pattern_of(
                x, values(family, float_type(x.dtype), x.shape, domains[path], random)
            )
            arrays[path] = in_order(x if new is None else new, order_of(x))
        where = "every float argument" if len(chosen) == len(floats) > 1 else ", ".join(chosen)
        return example.changed(f"{family.name}, in {where}", arrays)

    for number, family in enumerate(FAMILIES if paths else ()):
        yield Neighbour(partial(make, number, family, paths))
    for turn in range(min(len(paths), MOST_ALONE) if len(paths) > 1 else 0):
        for number, family in enumerate(FAMILIES):
            yield Neighbour(partial(make, number, family, [paths[(number + turn) % len(paths)]]))


def _integers_for(
    x: Array, example: Example, resizer: Resizer
) -> Iterator[tuple[str, Array | None]]:
    random = resizer.random
    if (segments := segments_of(x, example)) is not None:
        for words, cut in _other_segments(segments):
            # Such an argument may be the longest segment's length.
            limits = (n for n in example.scalars.values() if type(n) is int)
            if not any(segments.max() <= n < cut.max() for n in limits):
                yield words, from_segments(cut, x)
        return
    if is_mask(x):
        # A row that is wholly masked has no agreed result, so each row keeps what it has.
        if x.ndim and x.min() == x.max():
            is_late = np.arange(x.shape[-1]) >= 0.75 * x.shape[-1]
            yield "the last quarter of each row flipped", (x ^ is_late).astype(x.dtype)
        elif x.ndim and not direction_of(x, -1):
            yield "each row shuffled", random.permuted(x, axis=-1)
        return
    own = Integers.of(x, resizer.may_repeat)
    lengths = {n for other in example.arrays.values() for n in other.shape}
    if own.low == own.high and own.high in lengths:  # These are lengths, all at their most.
        own = own._replace(low=(own.high + 1) // 2)
    drawn = random.integers(own.low, own.high, x.shape, x.dtype, endpoint=True)
    others = {"other values": drawn, "the values in reverse": np.flip(x)}
    if own.distinct == "in each row":
        others["all rows alike"] = np.broadcast_to(x[(0,) * (x.ndim - 1)], x.shape)
    if not own.distinct:
        others["only its least value"] = np.full_like(x, own.low)
        others["only its greatest value"] = np.full_like(x, own.high)
        others["each value twice"] = np.repeat(x.ravel(), 2)[: x.size].reshape(x.shape)
    for words, new in others.items():
        is_new = own.real(x) & own.real(new)
        yield words, own.fitted(np.where(is_new, new, x).astype(x.dtype), random)
    for name, marker in example.scalars.items():
        if type(marker) is int and _MARKS_AN_ABSENCE.search(name) and x.itemsize >= 4:
            is_marked = np.arange(x.size).reshape(x.shape) % 3 == 1
            yield f"some of {name}", np.where(is_marked, marker, x)


def _other_segments(lengths: Array) -> Iterator[tuple[str, Array]]:
    yield "the segments in reverse", lengths[::-1]
    if len(lengths) > 1:
        giver, taker = np.argsort(lengths, kind="stable")[:2]
        for words, moved in ("uneven segments", 1), ("an empty segment", lengths[giver]):
            new = lengths.copy()
            new[[giver, taker]] += np.array([-1, 1]) * min(moved, lengths[giver])
            yield words, new
