"""Graders for chapter 2: init values."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np

from fpnotes import arith, check, check_identity, specs
from fpnotes.book.grading import Exercise
from fpnotes.checking.report import Report
from fpnotes.kernels.reduce import fold
from fpnotes.numbers.types import Array


def _and_init(init: Any) -> Iterator[Report | str]:
    if not isinstance(init, Real) or float(init) not in range(256):
        yield f"The inputs are u8, so the init has to be an integer from 0 to 255, not {init!r}."
    else:
        yield check_identity("and", int(float(init)), "u8")


def _nanmin(kernel: Any) -> Iterator[Report | str]:
    # Which of two zeros NumPy's fmin picks depends on the processor.
    yield check(kernel, specs.reduction("minnum", "f32"), allow=["zero_sign", "overwrite"])
    try:
        got = kernel(np.empty((1, 0), np.float32))
    except (ValueError, IndexError) as error:
        yield f"  input  an empty row\n  got    {error!r}\n  want   [nan]"
    else:
        if np.shape(got) != (1,) or not np.isnan(got).all():
            yield f"  input  an empty row\n  got    {got}\n  want   [nan]"


def _masked_sum(kernel: Any) -> Iterator[Report]:
    def sum_of_active(x: Array, mask: Array) -> Array:
        return fold(np.where(mask, x, np.float32(-0.0)), "sum")

    yield check(kernel, specs.same_as(sum_of_active, "f32", "i1", rows=True), allow="overwrite")


def _magnitude_init(init: Any) -> Iterator[Report]:
    def first_step(x: Array) -> Array:
        return arith.maxnumf(arith.absf(x), float(init))

    if not isinstance(init, Real):
        raise TypeError(f"the answer has to be one float, not {init!r}.")
    yield check(first_step, specs.same_as(np.abs, "f16"))


EXERCISES = {
    "2.1": Exercise("Set and_init to the identity of a bitwise and on u8.", _and_init),
    "2.2": Exercise("Return the least number of each row, or NaN if it has none.", _nanmin),
    "2.3": Exercise("Return the sum of each row's active elements.", _masked_sum),
    "2.4": Exercise("Set magnitude_init to a value that loses to every abs(x).", _magnitude_init),
}
