"""The model of a tensor core, against what an H100 gave."""

import numpy as np
import pytest
import torch

from fpnotes.book import gpu
from fpnotes.kernels.tensor_core import UNITS, hopper


@pytest.mark.parametrize("values", ["normal", "positive", "spread", "probes"])
@pytest.mark.parametrize("type", UNITS)
def test_every_recorded_bit(type, values):
    a, b, c, d = gpu.product(type, values)
    assert hopper(a, b, c, type).tobytes() == d.tobytes()
    assert (c + a.astype(float) @ b).astype(np.float32).tobytes() != d.tobytes()


def test_lists_and_tensors_give_the_same():
    a, b, c, d = gpu.product("bf16", "normal")
    assert np.array_equal(hopper(torch.tensor(a).bfloat16(), b.tolist(), c, "bf16"), d)


@pytest.mark.parametrize(
    "a, type, words",
    [
        ([[np.nan]], "f16", "NaN"),
        ([[0.1]], "bf16", "cannot hold"),
        ([[2.0**127]], "bf16", "overflows"),
        ([1.0], "f16", r"\[m,k\]"),
        ([[1.0]], "e5m2", "one of"),
    ],
)
def test_what_was_not_recorded_is_refused(a, type, words):
    with pytest.raises(ValueError, match=words):
        hopper(a, [[4.0]], 0, type)
