"""Tempting wrong answers to the exercises of chapter 1."""

import numpy as np

from fpnotes.kernels.reduce import fold

LOWEST = np.finfo(np.float32).min


def padded_with_realmax(x):
    padded = np.pad(x, [(0, 0), (1, 1)], constant_values=LOWEST)
    return np.maximum(np.maximum(padded[:, :-2], padded[:, 1:-1]), padded[:, 2:])


def guards_only_masked_rows(x, init):
    top = fold(x, "maximum", init)
    return np.where(top == -np.inf, top, top + np.log(np.exp(x - top[..., None]).sum(-1)))


WRONG = {
    "1.1": LOWEST,
    "1.2": padded_with_realmax,
    "1.3": [LOWEST, -np.inf],
    "1.4": guards_only_masked_rows,
}
