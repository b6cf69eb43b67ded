"""Graders for chapter 1."""

import inspect
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from fpnotes import Report, check, round_to, specs
from fpnotes.book.grading import Exercise
from fpnotes.kernels.pool import max_pool2d
from fpnotes.numbers.types import Array

_LOWEST = np.finfo(np.float32).min


def _narrowed(answer: Any) -> Iterator[str]:
    want = float(round_to(_LOWEST, "bf16"))
    if np.ndim(answer) or answer != want:
        yield f"Rounding the input {_LOWEST:.8g} to bf16: got {answer} from you, want {want}."


def _padded_pool(x: Array) -> Array:
    return max_pool2d(x[..., None, :], (1, 3), stride=1, padding=(0, 1))[..., 0, :]


def _pool3(answer: Any) -> Iterator[Report | str]:
    yield check(answer, specs.same_as(_padded_pool, "f32", rows=True), allow="zero_sign")
    code = getattr(inspect.unwrap(answer), "__code__", None)
    if code and {"inf", "-inf", np.inf, -np.inf} & {*code.co_names, *code.co_consts}:
        yield "The values are right. Now do without an infinite constant."


def _argmax_row(answer: Any) -> Iterator[str]:
    with np.errstate(over="ignore"):
        row = np.asarray(answer, np.float32)
    if row.shape != (2,) or np.isnan(row).any():
        yield f"The answer is a row of two numbers with no NaN, not {answer!r}."
        return
    got, want = int(row[1] > max(_LOWEST, row[0])), int(row.argmax())
    if got == want:
        yield f"The argmax is right on the input {row.tolist()}: got {got}, want {want}."


def _logsumexp(answer: Any) -> Iterator[Report]:
    for init in -np.inf, _LOWEST:
        yield check(partial(answer, init=init), specs.reduction("logsumexp", "f32"))


EXERCISES = {
    "1.1": Exercise("Say what the f32 -realmax becomes in bf16.", _narrowed),
    "1.2": Exercise("Write a padded max pool with no infinite constant.", _pool3),
    "1.3": Exercise("Find a row of two on which the argmax is wrong.", _argmax_row),
    "1.4": Exercise("Write a log-sum-exp that is right with either init.", _logsumexp),
}
