"""Graders for chapter 0."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np

from fpnotes import Report, check, round_to, specs
from fpnotes.book.grading import Exercise
from fpnotes.book.rules import holds, returns, traced, without


def _first_overflow(answer: Any) -> Iterator[str]:
    if not isinstance(answer, Real) or not float(answer).is_integer() or answer <= 0:
        yield f"The answer is a positive integer, not {answer!r}."
        return
    n = int(float(answer))
    if (got := float(round_to(n, "f16"))) != float("inf"):
        yield f"Rounding the input {n} to f16: got {got:g}, want inf."
    elif float(round_to(n - 1, "f16")) == float("inf"):
        yield f"Rounding the smaller input {n - 1} to f16: got inf, want a finite number."


def _absolute(answer: Any) -> Iterator[Report | str]:
    program = traced(answer, "f16")
    yield from returns(program, "f16")
    yield from holds(program, specs.same_as(np.abs, "f16"))
    yield from without(program, "absf", "copysign")
    if str(program).count("arith.cmp") != 1 or str(program).count("arith.select") != 1:
        yield "The values are right. Now use exactly one comparison and one select."


def _saturate(answer: Any) -> Iterator[Report]:
    yield check(answer, specs.cast("f32", "f8E4M3FN", overflow="saturate"), allow="overwrite")


EXERCISES = {
    "0.1": Exercise("Find the smallest positive integer that overflows f16.", _first_overflow),
    "0.2": Exercise("Write an absolute value with one comparison and one select.", _absolute),
    "0.3": Exercise("Round f32 to f8E4M3FN, with realmax in place of overflow.", _saturate),
}
