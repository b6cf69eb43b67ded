"""Graders for chapter 6: masked softmax."""

from collections.abc import Iterator
from itertools import product
from numbers import Real
from typing import Any

import numpy as np

from fpnotes import round_to, specs
from fpnotes.book.grading import Exercise
from fpnotes.book.rules import holds, traced, without
from fpnotes.checking.calling import require_form
from fpnotes.checking.report import Report
from fpnotes.numbers.types import Array


def _masked_softmax(kernel: Any) -> Iterator[str]:
    for scores, keep in _masked_rows():
        kept = np.where(keep, scores, -np.inf).astype(float)
        with np.errstate(all="ignore"):
            weights = np.exp(kept - np.maximum(kept.max(-1, keepdims=True), -65504))
            want = weights / np.maximum(weights.sum(-1, keepdims=True), 1)
            got = np.asarray(kernel(scores.copy(), keep.copy()))
        require_form(got, scores.shape, scores.dtype)
        right = np.isclose(got, want, 2e-3, 2.0**-24, equal_nan=True) & (keep | ~(got != 0))
        right |= ~keep & np.isnan(want) & (np.isnan(got) | (got == 0))
        for i in np.flatnonzero(~right.all(axis=-1)):
            wanted = np.where(keep[i], want[i], 0).astype(np.float16)
            yield f"  input  {scores[i]}, keeping {keep[i]}\n  got    {got[i]}\n  want   {wanted}"


def _masked_rows() -> Iterator[tuple[Array, Array]]:
    values, rng = (0, 1, -20, -65504, 65504, -np.inf, np.inf, np.nan), np.random.default_rng(0)
    pairs = np.array([*product(values, values, (1, 0), (1, 0))], np.float16)
    batches = [(pairs[:, :2], pairs[:, 2:] == 1)]
    for length in 1, 3, 4, 5, 9, 17, 70:
        shape = 200, length
        scores = rng.normal(size=shape) + rng.choice([0, 0, -300, 300, -60000], (200, 1))
        scores = np.where(rng.random(shape) < 0.5 / length, rng.choice(values, shape), scores)
        batches.append((scores.astype(np.float16), rng.random(shape) < rng.random((200, 1))))
    for scores, keep in batches:
        yield scores, keep & (scores != np.inf)


def _first_overflow(answer: Any) -> Iterator[str]:
    if not isinstance(answer, Real):
        yield f"The answer has to be one number, not {answer!r}."
        return
    score, lowest = round_to(float(answer), "f32"), np.finfo(np.float32).min
    with np.errstate(all="ignore"):
        above = np.nextafter(score, np.float32(np.inf))
        at, after = score + lowest, above + lowest
    if at != -np.inf:
        yield f"  input  {score!s} + finfo.min\n  got    {at!s}\n  want   -inf"
    elif after == -np.inf:
        yield f"The input {score!s} overflows, but so does the next f32 up, {above!s}. Go higher."


def _merge(kernel: Any) -> Iterator[Report | str]:
    def logaddexp(a: Array, b: Array) -> Array:
        with np.errstate(all="ignore"):
            return round_to(np.logaddexp(a.astype(float), b.astype(float)), "f32")

    def below_inf(a: Array, b: Array) -> Array:
        return (a != np.inf) & (b != np.inf)

    spec = specs.same_as(logaddexp, "f32", "f32", ulp=4, atol=1e-6, where=below_inf)
    program = traced(kernel, "f32", "f32")
    yield from holds(program, spec, allow=["zero_sign", "flush"])  # both are within the 1e-6
    yield from without(program, "exp", "pow")


EXERCISES = {
    "6.1": Exercise("Return the softmax of the kept scores, and 0 elsewhere.", _masked_softmax),
    "6.2": Exercise("Find the highest f32 that overflows with finfo.min.", _first_overflow),
    "6.3": Exercise("Return log(exp(a) + exp(b)), where either or both may be -inf.", _merge),
}
