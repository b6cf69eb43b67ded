"""Plausible wrong answers to chapter 4's exercises."""

import numpy as np

import fpnotes as fp
from fpnotes import arith
from fpnotes.kernels import exp


@fp.lowering
def guards_the_result(x):
    result = exp.clamped(x)
    return arith.select(result != result, x, result)


@fp.lowering
def same_half_twice(n):
    return exp.power_of_two(n >> 1) * exp.power_of_two(n >> 1)


@fp.lowering
def as_written(x):
    return 1 / (1 + exp.sound(-x))


WRONG = {
    "4.1": guards_the_result,
    "4.2": np.float32(88.72284),
    "4.3": same_half_twice,
    "4.4": as_written,
}
