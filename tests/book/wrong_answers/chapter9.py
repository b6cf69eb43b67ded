"""Plausible wrong answers to chapter 9's exercises."""

import fpnotes as fp
from fpnotes import arith
from fpnotes.kernels import exp, gelu


@fp.lowering
def only_clamps(x):
    u = arith.minimumf(arith.extf(x, "f32"), 10)
    return arith.truncf(gelu.fast_tanh(u), "bf16")


@fp.lowering
def gelus_floor(x):
    wide = arith.maximumf(arith.extf(x, "f32"), -20)
    small = exp.sound(-arith.absf(wide))
    return arith.truncf(wide * arith.select(wide < 0, small, 1) / (1 + small), "bf16")


@fp.lowering
def halves_too_late(x):
    return 0.5 * exp.sound(x)


WRONG = {"9.1": only_clamps, "9.2": gelus_floor, "9.3": halves_too_late}
