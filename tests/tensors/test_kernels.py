"""One table of sound and faulty kernels. Both checkers give each one verdict, in NumPy and torch.

Each kernel is written once, for the arrays of either library.
"""

import numpy as np
import pytest
import torch

import fpnotes as fp
from tests.tensors.models import randn

ROWS, COLUMNS = 16, 256


def library(x):
    return torch if torch.is_tensor(x) else np


def norm(x, w, eps=1e-6):
    return x / ((x * x).mean(-1)[:, None] + eps) ** 0.5 * w


def by_a_reciprocal(x, w):
    return x * w * (1 / ((x * x).sum(-1)[:, None] / x.shape[1] + 1e-6) ** 0.5)


def in_two_halves(x, w):
    squares = (x[:, ::2] ** 2).sum(-1) + (x[:, 1::2] ** 2).sum(-1)
    return x / (squares[:, None] / x.shape[1] + 1e-6) ** 0.5 * w


def through_f16(x, w):
    y = norm(x, w)
    return y.half().float() if torch.is_tensor(y) else y.astype("f2").astype("f4")


def with_results(where, value):
    def kernel(x, w):
        y = norm(x, w)
        y[where] = value
        return y

    return kernel


def scribbles(x, w):
    y = norm(x, w)
    x[:, -1] = 0
    return y


def beyond(x):
    """The last element and the one after it, by address, as a compiled kernel would reach them."""
    last = np.asarray(x).reshape(-1)[-1:]
    return np.lib.stride_tricks.as_strided(last, (2,), (x.itemsize,))


def reads_past_the_end(x, w):
    return norm(x, w) + float(beyond(w)[1]) * 0


def writes_past_the_end(x, w):
    beyond(w)[1] = 0
    return norm(x, w)


def with_a_buffer(clears):
    buffers = {}

    def kernel(x, w):
        total = buffers.setdefault(x.shape, library(x).zeros_like(x))
        if clears:
            total[...] = 0
        total += norm(x, w)
        return total if clears else total * 1

    return kernel


# Each row makes a kernel, and has the kind of its fault.
KERNELS = {
    "the reference": (lambda: norm, None),
    "a reciprocal": (lambda: by_a_reciprocal, None),
    "another order of adding": (lambda: in_two_halves, None),
    "1% too large": (lambda: lambda x, w: norm(x, w) * 1.01, "value"),
    "0.002% too large": (lambda: lambda x, w: norm(x, w) * 1.00002, "value"),
    "a wrong epsilon": (lambda: lambda x, w: norm(x, w, 1e-3), "value"),
    "a result that went through f16": (lambda: through_f16, "value"),
    "a dropped tile": (lambda: with_results(np.s_[:, -16:], 0), "value"),
    "one wrong element": (lambda: with_results(np.s_[-1, -1], 77), "value"),
    "a NaN": (lambda: with_results(np.s_[0, 0], np.nan), "nan_created"),
    "an infinity": (lambda: with_results(np.s_[0, 0], np.inf), "infinity"),
    "a read past the end": (lambda: reads_past_the_end, "nan_created"),
    "a write past the end": (lambda: writes_past_the_end, "overwrite"),
    "an argument as scratch space": (lambda: scribbles, "overwrite"),
    "one buffer for every result": (lambda: with_a_buffer(clears=True), "overwrite"),
    "a buffer that is never cleared": (lambda: with_a_buffer(clears=False), "value"),
}


def by_check(kernel, reference, type, in_torch):
    wrap = fp.from_torch if in_torch else lambda function: function
    shapes = f"{type}[{ROWS},{COLUMNS}]", f"{type}[{COLUMNS}]"
    spec = fp.specs.formula(wrap(reference), *shapes, domain=(-9, 9))
    return fp.check(wrap(kernel), spec, effort=0.01)


def by_assert_matches(kernel, reference, type, in_torch):
    dtype = {"f32": torch.float32, "f16": torch.float16}[type]
    args = randn(ROWS, COLUMNS, dtype=dtype), randn(COLUMNS, dtype=dtype, seed=1)
    try:
        return fp.assert_matches(kernel, reference, [x if in_torch else x.numpy() for x in args])
    except AssertionError as error:
        return error.report


EVERY_WAY = pytest.mark.parametrize(
    "checker, in_torch",
    [
        (checker, in_torch)
        for checker in (by_check, by_assert_matches)
        for in_torch in (False, True)
    ],
)


@EVERY_WAY
@pytest.mark.parametrize("name", KERNELS)
def test_the_verdict(name, checker, in_torch):
    make, kind = KERNELS[name]
    report = checker(make(), norm, "f32", in_torch)
    kinds = {finding.kind for finding in report.findings}
    assert kind in kinds if kind else report.ok, report


@EVERY_WAY
@pytest.mark.parametrize("scale, is_sound", [(1, True), (1.0008, False)])
def test_an_error_that_is_small_but_everywhere(scale, is_sound, checker, in_torch):
    def widened(x, w, scale=1):
        if torch.is_tensor(x):
            return (norm(x.float(), w.float()) * scale).half()
        return (norm(x.astype("f4"), w.astype("f4")) * np.float32(scale)).astype("f2")

    report = checker(
        lambda x, w: widened(x, w, scale), widened if in_torch else norm, "f16", in_torch
    )
    assert report.ok == is_sound, report
