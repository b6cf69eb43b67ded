"""Graders for chapter 15, on a GPU's arithmetic."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np

from fpnotes.book.grading import Exercise
from fpnotes.checking.calling import require_form
from fpnotes.kernels.tensor_core import hopper
from fpnotes.numbers.types import Array


def _by_hand(answer: Any) -> Iterator[str]:
    total = hopper(np.full((1, 64), 0.75), np.ones((64, 1)), 4096, "e4m3")[0, 0]
    if not isinstance(answer, Real):
        yield f"The answer is one number, not {answer!r}."
    elif answer != total:
        yield f"This input does not give {answer}.\nWhat is the last place that a term keeps?"


def _three_products(answer: Any) -> Iterator[str]:
    random = np.random.default_rng(0)
    a, b = (random.uniform(1, 2, shape).astype(np.float32) for shape in ((4, 16), (16, 5)))
    calls = []

    def dot(x: Array, y: Array) -> Array:
        calls.append(1)
        return hopper(x, y, 0, "tf32")

    got = answer(a.copy(), b.copy(), dot)
    if got is None:
        yield "Your function returned None. Is a `return` missing?"
        return
    require_form(np.asarray(got), (4, 5), a.dtype)
    error, count = abs(got / (a.astype(float) @ b) - 1).max(), len(calls)
    if not error <= 2**-17:
        yield f"  input  from 1 to 2\n  got    an error of {error:.2g}\n  want   2**-17 or less"
    elif count > 3:
        yield f"It calls `dot` {count} times, and may do so three times."
    elif not np.allclose(answer(a.copy(), b.copy(), lambda x, y: 2 * dot(x, y)), 2 * got, 1e-6):
        yield "Every product of the inputs has to come from `dot`."


def _any_order(answer: Any) -> Iterator[str]:
    random = np.random.default_rng(0)
    for length, size in (1000, 1000), (1000, 1), (3, 10):
        x = random.uniform(-size, size, length).astype(np.float32)
        x[::3] *= np.float32(1e-9)
        totals = [answer(random.permutation(x)) for _ in range(20)]
        given = f"  input  {length} terms of up to {size}, in 20 orders\n"
        if totals[0] is None:
            yield "Your function returned None. Is a `return` missing?"
        elif len(different := set(map(float, totals))) > 1:
            yield f"{given}  got    {len(different)} different totals\n  want   one"
        elif not abs(float(totals[0]) - math.fsum(x)) <= 0.01:
            yield f"{given}  got    {totals[0]}\n  want   {math.fsum(x):.3f}, to within 0.01"


EXERCISES = {
    "15.1": Exercise("Say what 64 terms of 0.75 add up to in fp8, from 4096.", _by_hand),
    "15.2": Exercise(
        "Multiply f32 matrices accurately, with three tf32 products.", _three_products
    ),
    "15.3": Exercise("Give a sum that is the same in every order.", _any_order),
}
