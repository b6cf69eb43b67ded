"""Where the wrong elements of a tensor lie, in words. That often names the bug."""

from typing import Any

import numpy as np

from fpnotes.numbers.items import plain
from fpnotes.numbers.types import Array

FEW = 4  # so many indices are listed
EVERYWHERE = "every element", "all over it"


def where_they_lie(wrong: Any) -> str:
    """`wrong` is a mask, in NumPy or in torch."""
    if wrong.all():
        return EVERYWHERE[0]
    places = []
    for axis, length in enumerate(wrong.shape):
        others = tuple(other for other in range(wrong.ndim) if other != axis)
        indices = np.flatnonzero(plain(wrong.any(others) if others else wrong))
        words = _along(indices, length, *_nouns(axis, wrong.ndim))
        if words:
            places.append(words if axis >= wrong.ndim - 2 else f"{words} of axis {axis}")
    if not places:
        return EVERYWHERE[1]
    return " and ".join(places) if places[0].startswith("only") else f"all {' and '.join(places)}"


def _nouns(axis: int, ndim: int) -> tuple[str, str]:
    """For one index of the axis, and for several."""
    if ndim == 1:
        return "element", "elements"
    if axis == ndim - 1:
        return "column", "columns"
    if axis == ndim - 2:
        return "row", "rows"
    return "slice", "slices"


def _along(indices: Array, length: int, one: str, several: str) -> str:
    """Nothing, if they are spread over the whole axis."""
    first, last = int(indices[0]), int(indices[-1])
    span = last - first + 1
    if len(indices) == length:
        return ""
    if span == 1:
        return f"only {one} {first:,}"
    # Some elements of a wrong tile are right by chance, but then it has to be a small one.
    if span < length and (len(indices) == span or span <= length / 2 and len(indices) > FEW):
        if last == length - 1:
            return f"in the last {span:,} {several}"
        if first == 0:
            return f"in the first {span:,} {several}"
        return f"in {several} {first:,} to {last:,}"
    if len(indices) <= min(FEW, length / 2):
        return f"in {several} {', '.join(map(str, indices))}"
    step = int(np.gcd.reduce(np.diff(indices)))
    return (
        f"in {several} {first}, {first + step}, {first + 2 * step}, ..."
        if step > 1 and len(indices) > FEW
        else ""
    )
