"""Plausible wrong answers to chapter 7's exercises."""

import fpnotes as fp
from fpnotes import arith
from fpnotes.kernels import narrow


@fp.lowering
def clamps_everything(x):
    return narrow.saturating(x, to="f8E5M2")


@fp.lowering
def forgets_nan(x):
    bits = arith.bitcast(x, "i32")
    rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return arith.bitcast(arith.trunci(rounded, "i16"), "bf16")


@fp.lowering
def nearest_twice(x):
    return arith.truncf(arith.truncf(x, "f32"), "bf16")


def narrows_before_dividing(x):
    return fp.round_to(fp.round_to(narrow.wide_sum(x), "f64") / x.shape[-1], "f16")


WRONG = {
    "7.1": clamps_everything,
    "7.2": forgets_nan,
    "7.3": nearest_twice,
    "7.4": narrows_before_dividing,
}
