"""Softmax over the last axis, plain and online. Scores are f32 or narrower; arithmetic is f32."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from fpnotes.ir import arith
from fpnotes.kernels.exp import sound as exp
from fpnotes.kernels.reduce import fold
from fpnotes.numbers.arrays import type_of
from fpnotes.numbers.rounding import round_to
from fpnotes.numbers.types import Array

State = tuple[Array, Array]  # the running maximum, and the total of exp(score - maximum)
Step = Callable[[Array, Array, Array], State]


@np.errstate(all="ignore")
def plain(scores: Array) -> Array:
    """A row of nothing but -inf gives NaN, as in `torch.softmax`."""
    x = _widen(scores)
    weights = exp(x - _row_max(x))
    return round_to(weights / _row_sum(weights), type_of(scores))


@np.errstate(all="ignore")
def unguarded_step(top: Array, total: Array, block: Array) -> State:
    """Take in one block. The total becomes NaN if the maximum is still -inf."""
    new_top = arith.maximumf(top, _row_max(block))
    shift = new_top
    return new_top, total * exp(top - shift) + _row_sum(exp(block - shift))


@np.errstate(all="ignore")
def guarded_step(top: Array, total: Array, block: Array) -> State:
    """Take in one block. The total stays 0 if the maximum is still -inf."""
    new_top = arith.maximumf(top, _row_max(block))
    shift = np.where(new_top == -math.inf, 0, new_top)
    return new_top, total * exp(top - shift) + _row_sum(exp(block - shift))


def states(x: Array, step: Step, init: float = -math.inf) -> Iterator[State]:
    """The state after each of four blocks of an f32 row, or fewer if the row is shorter."""
    top = np.full((*x.shape[:-1], 1), init, np.float32)
    total = np.zeros_like(top)
    for block in np.array_split(x, min(4, x.shape[-1]), axis=-1):
        top, total = step(top, total, block)
        yield top, total


@np.errstate(all="ignore")
def online(scores: Array, *, step: Step = guarded_step, init: float = -math.inf) -> Array:
    """A row whose total is 0 gives zeros, as in attention."""
    x = _widen(scores)
    *_, (top, total) = states(x, step, init)
    return round_to(np.where(total == 0, 0, exp(x - top) / total), type_of(scores))


def _row_max(x: Array) -> Array:
    return fold(x, "maximum")[..., np.newaxis]


def _row_sum(x: Array) -> Array:
    return fold(x, "sum")[..., np.newaxis]


def _widen(scores: Array) -> Array:
    if not np.can_cast(scores.dtype, np.float32):
        raise TypeError(f"this kernel takes f32 or narrower, not {scores.dtype}")
    return scores.astype(np.float32)
