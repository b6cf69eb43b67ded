"""Graders for chapter 5, on casts from floats to integers."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np

from fpnotes import specs
from fpnotes.book.grading import Exercise
from fpnotes.book.rules import holds, traced
from fpnotes.book.watching import computes_wider, flags_a_cast, watch
from fpnotes.checking.check import check
from fpnotes.checking.report import Report
from fpnotes.numbers.rounding import round_to
from fpnotes.numbers.types import F32, F64, Array, float_type


def _last_safe(answer: Any) -> Iterator[Report | str]:
    if not isinstance(answer, Real) or answer % 1 != 0:
        yield f"The answer has to be one whole number, not {answer!r}."
        return
    x = round_to(math.floor(answer), "f32")
    if not -(2**31) <= float(x) < 2**31:
        yield f"As an f32, the input {answer} is {float(x):.0f}. It gives poison; we want an i32."
    elif int(x) != answer:
        yield f"The input {answer} is not an f32: it rounds to {int(x)}."
    elif (above := float(np.nextafter(x, np.float32(np.inf)))) < 2**31:
        yield f"The input {answer} fits, but so does the next f32 up, {int(above)}. Go higher."


def _widened(answer: Any) -> Iterator[Report | str]:
    program = traced(answer, "f16")
    yield from holds(program, specs.cast("f16", "i16"))
    types = {step.type for step in program.steps}
    converted = {step.source for step in program.steps if step.op.name == "arith.fptosi"}
    if F64 in types:
        yield "This is right on every input, but it computes in f64. The exercise asks for f32."
    elif F32 not in types or float_type("f16") in converted:
        yield 'This is right on every input, but it has to widen first, with arith.extf(x, "f32").'


def _saturate_i64(answer: Any) -> Iterator[Report | str]:
    yield check(answer, specs.cast("f32", "i64"), allow="overwrite")
    for x in np.array([[np.nan], [np.inf], [-np.inf], [2.0**63], [-1e30]], np.float32):
        with np.errstate(all="ignore"):
            _, conversions = watch(answer, x)
        strays = [v for v, to in conversions if v.dtype.kind + to.kind == "fi" and not _fits(v)]
        if strays or flags_a_cast(answer, x):
            yield (
                f"On the input {x[0]!s}, this converts a value that does not fit.\n"
                "What NumPy gives for that depends on the processor. Replace it before you convert."
            )


def _fits(x: Array) -> bool:
    return bool(((x >= -(2.0**63)) & (x < 2.0**63)).all())


def _round_away(answer: Any) -> Iterator[Report | str]:
    def ties_away(x: Array) -> Array:
        # f64 has bits to spare, so here adding a half never crosses a whole number by rounding.
        return np.copysign(np.floor(np.abs(x.astype(np.float64)) + 0.5), x).astype(np.float32)

    spec = specs.same_as(ties_away, "f32", domain=(-F32.max, F32.max))
    yield check(answer, spec, allow=["zero_sign", "overwrite"])
    if computes_wider(answer, np.array([0.5, -2.5, 8388609], np.float32)):
        yield "The values are right, but this computes in a wider float. Keep every array f32."


EXERCISES = {
    "5.1": Exercise("Find the largest f32 that fits in an i32.", _last_safe),
    "5.2": Exercise("Cast f16 to i16 by way of f32, saturating, with 0 for NaN.", _widened),
    "5.3": Exercise("Cast f32 to np.int64, saturating, with 0 for NaN.", _saturate_i64),
    "5.4": Exercise("Round f32 to whole numbers, with ties away from zero.", _round_away),
}
