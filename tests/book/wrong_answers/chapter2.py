"""Tempting wrong answers to the exercises of chapter 2."""

import numpy as np

from fpnotes.kernels.reduce import fold

WRONG = {
    "2.1": 1,
    "2.2": lambda x: np.fmin.reduce(x, axis=-1, initial=np.inf),
    "2.3": lambda x, mask: fold(np.where(mask, x, np.float32(0)), "sum"),
    "2.4": 0.0,
}
