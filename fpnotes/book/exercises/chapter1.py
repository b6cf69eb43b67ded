"""Graders for chapter 1."""

from collections.abc import Iterator
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from fpnotes import Report, check, round_to, specs
from fpnotes.book.grading import Exercise
from fpnotes.book.watching import folds_from_infinity, mentions, watch
from fpnotes.kernels.pool import max_pool2d
from fpnotes.numbers.types import Array

_LOWEST = np.finfo(np.float32).min


def _narrowed(answer: Any) -> Iterator[str]:
    if not isinstance(answer, Real):
        yield f"The answer is one number, not {answer!r}."
    elif float(answer) != float(round_to(_LOWEST, "bf16")):
        yield (
            f"The input {_LOWEST:.8g} does not round to {answer} in bf16.\n"
            "Which two bf16 steps does it lie between, and which is nearer?"
        )


def _padded_pool(x: Array) -> Array:
    return max_pool2d(x[..., None, :], (1, 3), stride=1, padding=(0, 1))[..., 0, :]


def _pool3(answer: Any) -> Iterator[Report | str]:
    spec = specs.same_as(_padded_pool, "f32", rows=True)
    yield check(answer, spec, allow=["zero_sign", "overwrite"])
    row = np.array([[1, 3, 2]], np.float32)
    touched, _ = watch(answer, row)
    words = "inf", "-inf", np.inf, -np.inf, "init_value", "max_pool2d"
    if any(x in words for x in mentions(answer)) or any(np.isinf(x).any() for x in touched):
        yield "The values are right. Now do without an infinite constant."
    elif folds_from_infinity(answer, row):
        yield "The values are right, but fold's default init is infinite. Now do without it."


def _argmax_row(answer: Any) -> Iterator[str]:
    try:
        with np.errstate(over="ignore"):
            row = np.asarray(answer, np.float32)
    except (TypeError, ValueError):
        row = np.empty(0, np.float32)
    if row.shape != (2,) or np.isnan(row).any():
        yield f"The answer is a row of two numbers with no NaN, not {answer!r}."
        return
    got, want = int(row[1] > max(_LOWEST, row[0])), int(row.argmax())
    if got == want:
        yield f"The argmax is right on the input {row.tolist()}: got {got}, want {want}."


def _logsumexp(answer: Any) -> Iterator[Report | str]:
    spec = specs.reduction("logsumexp", "f32")
    for init in -np.inf, _LOWEST:
        yield check(partial(answer, init=init), spec, allow="overwrite")
    # An init above the row has to spoil a maximum that starts from it.
    with np.errstate(all="ignore"):
        high, low = (answer(np.array([[0, 1]], np.float32), init=init) for init in (1e30, -np.inf))
    if np.array_equal(high, low):
        yield "The values are right, but the maximum does not start from init."


EXERCISES = {
    "1.1": Exercise("Say what the f32 -realmax becomes in bf16.", _narrowed),
    "1.2": Exercise("Write a padded max pool with no infinite constant.", _pool3),
    "1.3": Exercise("Find a row of two on which the argmax is wrong.", _argmax_row),
    "1.4": Exercise("Write a log-sum-exp that is right with either init.", _logsumexp),
}
