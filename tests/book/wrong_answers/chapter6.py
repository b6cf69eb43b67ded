"""Tempting wrong answers to the exercises of chapter 6."""

import numpy as np

import fpnotes as fp
from fpnotes import arith
from fpnotes.kernels import exp, softmax


def added_mask(scores, keep):
    return softmax.online(arith.addf(scores, np.where(keep, 0, -np.inf).astype(np.float16)))


@fp.lowering
def unguarded_merge(a, b):
    top = arith.maximumf(a, b)
    return top + arith.log(exp.sound(a - top) + exp.sound(b - top))


WRONG = {"6.1": added_mask, "6.2": -(2.0**104), "6.3": unguarded_merge}
