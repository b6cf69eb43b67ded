from fractions import Fraction

import mpmath
import numpy as np
import pytest
import torch

import fpnotes as fp

REALMAX = np.finfo(np.float32).max


@pytest.mark.parametrize(
    "got, exact, error",
    [
        (1, 1 + 2**-25, 0.25),
        (1, 1 - 2**-25, 0.5),  # the exact value's binade, not the result's
        (0, 2**-150, 0.5),
        (2**-149, 0.0, 1),
        (-0.0, 0.0, 0),
        (REALMAX, 2.0**128, 0.5),
        (np.inf, 1e39, 0),
        (np.nan, np.nan, 0),
        (np.inf, float(REALMAX), np.inf),
        (-REALMAX, -np.inf, np.inf),
        (np.inf, -np.inf, np.inf),
        (np.nan, 1.0, np.inf),
        (1, np.nan, np.inf),
    ],
)
def test_ulp_error(got, exact, error):
    assert fp.ulp_error(np.float32(got), exact) == error
    assert fp.ulp_error(np.float32(got), mpmath.mpf(exact)) == error
    assert fp.ulp_error(torch.tensor([got], dtype=torch.float32), np.array([exact])) == [error]


def test_ulp_error_sees_below_float64():
    assert fp.ulp_error(1 / 3, Fraction(1, 3)) == 1 / 3


def test_poison_is_infinitely_wrong():
    got = np.ma.array(np.float32([1, 1]), mask=[True, False])
    assert fp.ulp_error(got, 1).tolist() == [np.inf, 0]


def test_bits():
    text = repr(fp.bits(0.1, "f16"))
    for part in "0x2e66", "01011", "1001100110", "0.0999755859375", "0.09991455", "0.10003662":
        assert part in text
    assert "subnormal" in repr(fp.bits(1e-45, "f32"))
    assert "above     inf" in repr(fp.bits(np.float16(65504)))
    assert "above     nothing" in repr(fp.bits(448, "e4m3fn"))
    assert "NaN" in repr(fp.bits(np.nan, "e4m3fnuz"))
    assert "111111101" in repr(fp.bits(-3, "i9"))
    assert "as bf16" in repr(fp.bits(torch.tensor(1.0).bfloat16()))
    with pytest.raises(ValueError, match="one number"):
        fp.bits([1.0, 2.0])
