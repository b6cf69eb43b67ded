"""Our mpmath definitions and float64 estimates, against MPFR."""

from dataclasses import replace
from fractions import Fraction

import mpmath
import numpy as np
import pytest

import fpnotes as fp
from fpnotes.numbers.arrays import widen
from fpnotes.numbers.types import number_type
from fpnotes.references.function import SLACK
from fpnotes.references.table import FUNCTIONS
from tests.judges import by_mpfr, operands, random_values, same


def inputs(function, type, count):
    ordinary = fp.round_to(np.random.default_rng(1).normal(0, 9, (function.arity, count)), type)
    columns = operands(type, function.arity, count)
    return [widen(np.concatenate(pair)) for pair in zip(columns, ordinary)]


@pytest.mark.parametrize("type", ["f64", "f32"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_definitions_and_special_values_agree_with_mpfr(name, type):
    columns = inputs(FUNCTIONS[name], type, 60)
    assert same(fp.round_to(FUNCTIONS[name].exact(*columns), type), by_mpfr(name, type, columns))


def test_a_definition_that_cancels_would_be_noticed():
    naive = replace(FUNCTIONS["erfc"], definition=lambda x: 1 - mpmath.erf(x))
    x = [np.array([20.0])]
    assert not same(fp.round_to(naive.exact(*x), "f64"), by_mpfr("erfc", "f64", x))


@pytest.mark.slow
@pytest.mark.parametrize("name", FUNCTIONS)
def test_estimates_keep_well_within_their_slack(name):
    function, f32 = FUNCTIONS[name], number_type("f32")
    columns = inputs(function, "f32", 300)
    low, value, high = function.estimate(*columns)
    exact = function.exact(*columns)
    assert same(fp.round_to(value, f32), fp.round_to(exact, f32))
    for index, truth in enumerate(exact):
        if isinstance(truth, Fraction) and f32.smallest_subnormal / 99 < abs(truth) < f32.max:
            assert abs(Fraction(value[index]) - truth) <= abs(truth) * SLACK / 4
            assert np.nextafter(low[index], -np.inf) < truth < np.nextafter(high[index], np.inf)


def test_a_value_beside_an_anchor_stays_on_its_side():
    for name, x, anchor in ("tanh", 1e30, 1), ("sin", 2.0**-140, 2.0**-140), ("cos", 1e-30, 1):
        assert FUNCTIONS[name].exact(np.array([x]))[0] < anchor
        assert FUNCTIONS[name].estimate(np.array([x]))[2] < anchor


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_large_arguments_are_reduced_accurately_beside_the_zeros(name):
    x = widen(random_values("f32", 1 << 18))
    x = x[np.isfinite(x) & (np.abs(x) > 1e5)]
    want = getattr(np, name)(x)
    assert np.abs(want).min() < 1e-4
    assert np.abs(FUNCTIONS[name].screen(x) / want - 1).max() < SLACK / 100
    assert np.abs(getattr(np, name)(x % (2 * np.pi)) / want - 1).max() > 1
