"""Graders for chapter 13, on gradients."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any

import mpmath
import numpy as np
import torch

from fpnotes import Report, round_to, specs
from fpnotes.book.grading import Exercise
from fpnotes.book.rules import holds, home_made, traced
from fpnotes.kernels.gradients import plain_step
from fpnotes.numbers.encoding import all_values


def _wrong_form(values: Any, p: torch.Tensor) -> str | None:
    if values is None:
        return "Your function returned None. Is a `return` missing?"
    if not isinstance(values, torch.Tensor) or (values.dtype, values.shape) != (p.dtype, p.shape):
        return "Return an f32 tensor with a term for each element of the input. Do not add them up."
    if not values.requires_grad:
        return "The result has no gradient. Compute it from the input in torch, and do not detach."
    return None


def _entropy_term(answer: Any) -> Iterator[str]:
    points = [0.5, 1, 0, 1e-3, 1e-10, 1e-30]
    p = torch.tensor(points, requires_grad=True)
    with torch.enable_grad():
        values = answer(p.clone())  # The answer may write to its argument.
        if fault := _wrong_form(values, p):
            yield fault
            return
        (slopes,) = torch.autograd.grad(values.sum(), p)
    for x, *got in zip(points, values.tolist(), slopes.tolist(), strict=True):
        want = [x * math.log(x), math.log(x) + 1] if x else [0, 0]
        if not np.allclose(got, want, 1e-5, 0):
            lines = (f"{value:g}, with a gradient of {slope:g}" for value, slope in (got, want))
            yield "  input  {:g}\n  got    {}\n  want   {}".format(x, *lines)


def _sigmoid_slope(answer: Any) -> Iterator[Report | str]:
    def sigmoid_slope(x: Any) -> Any:
        return 1 / (2 * mpmath.cosh(x / 2)) ** 2

    program = traced(answer, "f32")
    yield from home_made(program)
    yield from holds(
        program, specs.function(sigmoid_slope, "f32", ulp=8, domain=(-80, 80)), effort=0.2
    )


def _first_stuck(answer: Any) -> Iterator[str]:
    if not isinstance(answer, Real) or not 0 < float(answer) == float(round_to(answer, "bf16")):
        yield f"The answer is a positive number that bf16 holds, not {answer!r}."
        return
    weights = all_values("bf16")[1:0x7F80]
    stuck = weights[plain_step(weights, round_to(0.001, "bf16")) == weights].astype(float)
    if answer not in stuck:
        yield f"An update of 0.001 still moves a weight of {answer}."
    elif answer != stuck[0]:
        yield f"A weight of {answer} is stuck, but so is a smaller one."


EXERCISES = {
    "13.1": Exercise("Return p * log(p), with 0 and a gradient of 0 at 0.", _entropy_term),
    "13.2": Exercise("Compute the sigmoid's derivative to within 8 ULP.", _sigmoid_slope),
    "13.3": Exercise("Find the least positive bf16 that 0.001 does not move.", _first_stuck),
}
