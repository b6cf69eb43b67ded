"""Plausible wrong answers to chapter 5's exercises."""

import numpy as np

import fpnotes as fp
from fpnotes import arith


@fp.lowering
def forgets_nan(x):
    rounded = arith.roundeven(arith.extf(x, "f32"))
    return arith.fptosi(arith.maximumf(arith.minimumf(rounded, 32767), -32768), "i16")


def clips_to_the_last_safe_float(x):
    return np.clip(np.rint(np.nan_to_num(x)), -(2.0**63), 2.0**63 - 2.0**39).astype(np.int64)


def adds_a_half(x):
    return np.trunc(x + np.copysign(np.float32(0.5), x))


WRONG = {
    "5.1": 2**31 - 1,
    "5.2": forgets_nan,
    "5.3": clips_to_the_last_safe_float,
    "5.4": adds_a_half,
}
