"""Graders for chapter 9, the audit."""

from collections.abc import Iterator
from typing import Any

from fpnotes import specs
from fpnotes.book.grading import Exercise
from fpnotes.checking.check import check
from fpnotes.checking.report import Report


def _tanh(answer: Any) -> Iterator[Report | str]:
    yield check(answer, specs.function("tanh", "bf16", ulp=1))


def _silu(answer: Any) -> Iterator[Report | str]:
    yield check(answer, specs.function("silu", "bf16", ulp=1))


def _sinh(answer: Any) -> Iterator[Report | str]:
    yield check(answer, specs.function("sinh", "f32", ulp=4, domain=(20, 100)))


EXERCISES = {
    "9.1": Exercise("Compute tanh of every bf16 to within 1 ULP.", _tanh),
    "9.2": Exercise("Compute SiLU of every bf16 to within 1 ULP.", _silu),
    "9.3": Exercise("Compute sinh of an f32 from 20 to 100 to within 4 ULP.", _sinh),
}
