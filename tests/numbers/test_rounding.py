from decimal import Decimal
from fractions import Fraction

import gfloat
import gfloat.formats
import gmpy2
import mpmath
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import fpnotes as fp
from fpnotes.numbers.arrays import widen
from fpnotes.numbers.encoding import all_values
from fpnotes.numbers.types import FLOATS
from tests.judges import NARROW, in_range, mpfr, mpfr_context, same

GFLOAT = {
    "f16": gfloat.formats.format_info_binary16,
    "bf16": gfloat.formats.format_info_bfloat16,
    "f8E5M2": gfloat.formats.format_info_ocp_e5m2,
    "f8E4M3FN": gfloat.formats.format_info_ocp_e4m3,
}


def at_and_between(type):
    """Every value, every tie (that of overflow too), and the float64 to each side of both."""
    values = widen(all_values(type))
    values = np.unique(np.abs(values[np.isfinite(values)]))
    values = np.append(values, 2 * values[-1] - values[-2])
    points = np.concatenate([values, (values[1:] + values[:-1]) / 2])
    points = np.concatenate([points, np.nextafter(points, 0), np.nextafter(points, np.inf)])
    return np.concatenate([points, -points, [np.inf, -np.inf, np.nan, 1e300]])


@pytest.mark.slow
@pytest.mark.parametrize("type", NARROW, ids=str)
def test_agrees_with_mpfr_at_and_between_all_values(type):
    x = at_and_between(type)
    want = mpfr("plus", type, x)
    assert same(fp.round_to(x, type), want)
    assert not same(fp.round_to(fp.round_to(x, "f32"), type), want)  # rounding twice is caught


@pytest.mark.parametrize("type", GFLOAT)
def test_agrees_with_gfloat_at_and_between_all_values(type):
    x = at_and_between(type)
    with np.errstate(all="ignore"):
        want = gfloat.round_ndarray(GFLOAT[type], x)
    assert same(fp.round_to(x, type), want)


@given(
    st.sampled_from(FLOATS),
    st.integers(-(2**54), 2**54),
    st.integers(-1140, 1000) | st.integers(-200, 100),
    st.sampled_from([-1, 0, 1]),
)
def test_fractions_round_once(type, mantissa, exponent, nudge):
    x = (mantissa + Fraction(nudge, 3 << 80)) * Fraction(2) ** exponent
    with mpfr_context(type):
        want = in_range([gmpy2.mpfr(gmpy2.mpq(x))], type)
    assert same([fp.round_to(x, type)], want)


def test_every_spelling_of_a_number_rounds_once():
    n, want = 2**62 + 2**38 + 1, 2.0**62 + 2.0**39
    assert np.float32(float(n)) != want
    with mpmath.workprec(100):
        spellings = [n, Fraction(n), Decimal(n), mpmath.mpf(n), np.int64(n), np.uint64(n)]
    for x in [*spellings, [n, 0.5], np.array([n]), torch.tensor([n])]:
        assert np.ravel(fp.round_to(x, "f32"))[0] == want


def test_far_numbers_keep_their_sign_and_take_no_time():
    huge = mpmath.exp(10**30)
    x = [huge, -huge, 1 / huge, -1 / huge, -0.0, mpmath.nan, 10**400]
    for type in "f64", "bf16":
        assert same(fp.round_to(x, type), [np.inf, -np.inf, 0.0, -0.0, -0.0, np.nan, np.inf])


def test_arrays_as_users_give_them():
    x = np.linspace(-3, 3, 12)
    want = fp.round_to(x, "bf16")
    for other in x.tolist(), x.astype(">f8"), np.repeat(x, 2)[::2], torch.tensor(x):
        assert same(fp.round_to(other, "bf16"), want)
    assert fp.round_to([], "f16").shape == (0,)
    masked = fp.round_to(np.ma.array([1.0, 2.0], mask=[True, False]), "bf16")
    assert "--" in repr(masked) and masked.filled().tolist() == [0, 2]


def test_to_integers():
    assert fp.round_to([2.5, 3.5, -256.5], "i9").tolist() == [2, 4, -256]
    for x in 255.5, np.nan, np.inf:
        with pytest.raises(ValueError, match="does not fit i9"):
            fp.round_to(x, "i9")


@pytest.mark.parametrize("x", ["1.5", 1j, None, np.array([1j]), np.array(["1"])])
def test_what_is_no_real_number_is_refused(x):
    with pytest.raises(TypeError):
        fp.round_to(x, "f32")
