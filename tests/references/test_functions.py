"""Our mpmath definitions and float64 estimates, against MPFR."""

from dataclasses import replace
from fractions import Fraction

import gmpy2
import mpmath
import numpy as np
import pytest

import fpnotes as fp
from fpnotes.numbers.arrays import widen
from fpnotes.numbers.types import number_type
from fpnotes.references.function import SLACK
from fpnotes.references.table import FUNCTIONS
from tests.judges import in_range, mpfr_context, operands, same


def sigmoid(x):
    return 1 / (1 + gmpy2.exp(-x))


def gated(gate):
    return lambda x: gmpy2.mpfr("-0") if x == -np.inf else x * gate(x)


def cubic(x):
    return x + gmpy2.mpfr("0.044715") * x**3 if gmpy2.is_finite(x) else x


def nan_wins(pick):
    return lambda a, b: gmpy2.nan() if gmpy2.is_nan(a) or gmpy2.is_nan(b) else pick(a, b)


IN_MPFR = {
    "rsqrt": lambda x: 1 / gmpy2.sqrt(x),  # MPFR's own has +inf at -0, where IEEE 754 has -inf
    "sigmoid": sigmoid,
    "softplus": lambda x: x + gmpy2.log1p(gmpy2.exp(-x)) if x > 0 else gmpy2.log1p(gmpy2.exp(x)),
    "silu": gated(sigmoid),
    "gelu": gated(lambda x: gmpy2.erfc(-x / gmpy2.sqrt(2)) / 2),
    "gelu_tanh": gated(lambda x: sigmoid(gmpy2.sqrt(8 / gmpy2.const_pi()) * cubic(x))),
    "relu": lambda x: gmpy2.mpfr(0) if x <= 0 else x,
    "neg": lambda x: -x,
    "ceil": gmpy2.rint_ceil,
    "floor": gmpy2.rint_floor,
    "trunc": gmpy2.rint_trunc,
    "roundeven": gmpy2.rint,
    "pow": lambda a, b: a**b,
    "maximum": nan_wins(gmpy2.maxnum),
    "minimum": nan_wins(gmpy2.minnum),
}


def inputs(function, type, count):
    ordinary = fp.round_to(np.random.default_rng(1).normal(0, 9, (function.arity, count)), type)
    columns = operands(type, function.arity, count)
    return [widen(np.concatenate(pair)) for pair in zip(columns, ordinary)]


def by_mpfr(name, type, columns):
    function = IN_MPFR.get(name) or getattr(gmpy2, name)
    with gmpy2.context(precision=1200 if type == "f64" else 300):
        exact = [function(*map(gmpy2.mpfr, row)) for row in zip(*(c.tolist() for c in columns))]
    return in_range(map(mpfr_context(type).plus, exact), type)


@pytest.mark.parametrize("type", ["f64", "f32"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_definitions_and_special_values_agree_with_mpfr(name, type):
    columns = inputs(FUNCTIONS[name], type, 60)
    assert same(fp.round_to(FUNCTIONS[name].exact(*columns), type), by_mpfr(name, type, columns))


def test_a_definition_that_cancels_would_be_noticed():
    naive = replace(FUNCTIONS["erfc"], definition=lambda x: 1 - mpmath.erf(x))
    x = [np.array([20.0])]
    assert not same(fp.round_to(naive.exact(*x), "f64"), by_mpfr("erfc", "f64", x))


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
