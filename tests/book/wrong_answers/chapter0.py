"""Tempting wrong answers to the exercises of chapter 0."""

import numpy as np

import fpnotes as fp
from fpnotes import arith

WRONG = {
    "0.1": 65505,
    "0.2": fp.lowering(lambda x: arith.select(x < 0, -x, x)),
    "0.3": lambda x: fp.round_to(np.fmax(np.fmin(x, 448), -448), "f8E4M3FN"),
}
