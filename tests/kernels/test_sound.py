"""Our own kernels, against MPFR and Python's integers."""

import math

import gmpy2
import numpy as np
import pytest

import fpnotes as fp
from fpnotes.kernels import cast, exp, shift
from fpnotes.numbers.arrays import widen
from fpnotes.numbers.encoding import all_values, from_rank, to_rank
from fpnotes.numbers.types import F32, FLOATS, number_type
from tests.judges import mpfr, operands, same


def saturated(x, to):
    return [0 if math.isnan(v) else round(min(max(v, to.min), to.max)) for v in widen(x).tolist()]


@pytest.mark.slow
@pytest.mark.parametrize("source", FLOATS, ids=str)
def test_cast_to_every_width(source):
    powers = to_rank(fp.round_to([s * 2.0**n for n in range(66) for s in (1, -1)], source), source)
    x = np.concatenate([*operands(source, 1), *(from_rank(powers + d, source) for d in (-1, 0, 1))])
    for to in (number_type(f"{sign}{width}") for sign in "iu" for width in range(1, 65)):
        assert cast.sound(x, to=to).tolist() == saturated(x, to), to


@pytest.mark.parametrize("source", ["f16", "bf16"])
def test_cast_on_every_input_where_its_ancestors_fail(source):
    x = all_values(source)
    want = saturated(x, number_type("i16"))
    assert cast.sound(x, to="i16").tolist() == want
    assert cast.source_bounds(x, to="i16").tolist() != want
    assert cast.three_regimes(x, to="i16").tolist() != want


def test_shift_on_every_i8():
    value, amount = np.meshgrid(all_values("i8"), np.arange(8, dtype=np.int8))
    want = np.floor(value / 2.0**amount + 0.5).tolist()
    assert shift.with_select(value, amount).tolist() == want
    assert shift.with_and(value, amount).tolist() != want


def test_exp_is_within_one_ulp_of_mpfr():
    x = np.float32(np.random.default_rng(0).uniform(-105, 88.7, 5000))
    wide = gmpy2.context(precision=53)
    exact = np.array([float(wide.exp(v)) for v in x.tolist()])
    assert fp.ulp_error(exp.sound(x), exact).max() < 1 < fp.ulp_error(exp.clamped(x), exact).max()


def test_exp_at_its_corners():
    x = np.float32(
        [np.nan, np.inf, -np.inf, 0, -0.0, 3e38, -3e38, 88.72284, -103.97209, -103.97208]
    )
    want = mpfr("exp", F32, x)
    assert type(exp.sound(x)) is np.ndarray and same(exp.sound(x), want)
    assert np.isfinite(exp.sound(np.float32(88.72283)))
    assert same(exp.expm1(x), mpfr("expm1", F32, x))
    assert all(np.ma.is_masked(old(x)) for old in (exp.unguarded, exp.guarded, exp.clamped))
