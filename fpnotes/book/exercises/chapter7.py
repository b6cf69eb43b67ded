"""Graders for chapter 7, on narrow floats."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fpnotes import specs
from fpnotes.book.grading import Exercise
from fpnotes.book.rules import holds, traced, without
from fpnotes.checking.check import check
from fpnotes.checking.report import Report
from fpnotes.kernels import narrow
from fpnotes.numbers.rounding import round_to
from fpnotes.numbers.types import Array


def _keep_infinities(answer: Any) -> Iterator[Report | str]:
    def reference(x: Array) -> Array:
        return np.where(np.isinf(x), round_to(x, "f8E5M2"), narrow.saturating(x, to="f8E5M2"))

    yield from holds(traced(answer, "f32"), specs.same_as(reference, "f32"))


def _to_bf16(answer: Any) -> Iterator[Report | str]:
    program = traced(answer, "f32")
    yield from holds(program, specs.cast("f32", "bf16"))
    yield from without(program, "truncf")


def _from_f64(answer: Any) -> Iterator[Report | str]:
    program = traced(answer, "f64")
    yield from holds(program, specs.cast("f64", "bf16"))
    if "f64 to bf16" in str(program):
        yield "That is right on every input we tried, but it goes straight from f64 to bf16."


def _mean(answer: Any) -> Iterator[Report | str]:
    yield check(answer, specs.reduction("mean", "f16"), allow="overwrite")


EXERCISES = {
    "7.1": Exercise("Saturate finite values to f8E5M2, and keep infinities.", _keep_infinities),
    "7.2": Exercise("Round f32 to bf16 without truncf.", _to_bf16),
    "7.3": Exercise("Round f64 to bf16 correctly, by way of f32.", _from_f64),
    "7.4": Exercise("Compute the mean of each f16 row.", _mean),
}
