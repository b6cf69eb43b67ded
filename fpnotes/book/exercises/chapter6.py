"""Graders for chapter 6: masked softmax."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from fpnotes import check, round_to, specs
from fpnotes.book.grading import Exercise
from fpnotes.checking.report import Report
from fpnotes.kernels import softmax
from fpnotes.numbers.types import Array


def _masked_softmax(kernel: Any) -> Iterator[str]:
    values = 0, 1, -20, -65504, 65504, -np.inf, np.inf, np.nan
    cases = np.array([*product(values, values, (1, 0), (1, 0))], np.float16)
    scores, keep = cases[:, :2], cases[:, 2:] == 1
    want = softmax.online(np.where(keep, scores, -np.inf))
    got = np.asarray(kernel(scores.copy(), keep.copy()))
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        yield f"The input is f16 of shape {want.shape}, and the result has to be too."
        return
    for i in np.flatnonzero(~np.isclose(got, want, 2e-3, 0, equal_nan=True).all(axis=-1)):
        yield f"  input  {scores[i]}, keeping {keep[i]}\n  got    {got[i]}\n  want   {want[i]}"


def _first_overflow(answer: Any) -> Iterator[str]:
    score, lowest = np.float32(answer), np.finfo(np.float32).min
    above = np.nextafter(score, np.float32(np.inf))
    with np.errstate(all="ignore"):
        at, after = score + lowest, above + lowest
    if at != -np.inf:
        yield f"  input  {score!s} + finfo.min\n  got    {at!s}\n  want   -inf"
    elif after == -np.inf:
        yield f"  input  {above!s} + finfo.min, a higher score\n  got    -inf\n  want   a number"


def _merge(kernel: Any) -> Iterator[Report]:
    def logaddexp(a: Array, b: Array) -> Array:
        with np.errstate(all="ignore"):
            return round_to(np.logaddexp(a.astype(float), b.astype(float)), "f32")

    def below_inf(a: Array, b: Array) -> Array:
        return (a != np.inf) & (b != np.inf)

    spec = specs.same_as(logaddexp, "f32", "f32", ulp=4, atol=1e-6, where=below_inf)
    yield check(kernel, spec, allow="zero_sign")


EXERCISES = {
    "6.1": Exercise("Return the softmax of the kept scores, and 0 elsewhere.", _masked_softmax),
    "6.2": Exercise("Find the highest f32 that overflows with finfo.min.", _first_overflow),
    "6.3": Exercise("Return log(exp(a) + exp(b)), where either or both may be -inf.", _merge),
}
