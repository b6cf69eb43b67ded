"""Whole arrays at a time: as exact as `Fraction`, with no loop in Python and little memory."""

import tracemalloc
from fractions import Fraction

import mpmath
import numpy as np
import pytest

import fpnotes as fp
from fpnotes.numbers import rounding, ulps
from fpnotes.numbers.arrays import widen
from fpnotes.numbers.encoding import all_values, from_rank, to_bits, to_rank
from fpnotes.numbers.rounding import exact_value
from fpnotes.numbers.types import F64, FLOATS, number_type
from tests.judges import NARROW, operands, random_values


def one_by_one(got, exact):
    pairs = zip(got, np.broadcast_to(np.array(exact, object), got.shape))
    return [fp.ulp_error(g, np.array(exact_value(e), object)) for g, e in pairs]


def test_opposite_huge_values_are_a_finite_distance_apart():
    want = float(2 * Fraction(1.7e308) / 2**971)
    assert fp.ulp_error(1.7e308, -1.7e308) == want
    for exact in -1.7e308, np.full(2, -1.7e308), Fraction(-1.7e308):
        assert fp.ulp_error(np.full(2, 1.7e308), exact).tolist() == [want] * 2


SCALARS = [0, 1, 0.1, -np.inf, np.nan, 2**60 - 1, Fraction(-1, 3), mpmath.pi, 10**400]
SCALARS += [Fraction(1, 10**400), 1 + Fraction(1, 2**53) + Fraction(1, 3**200)]


@pytest.mark.slow
@pytest.mark.parametrize("type", FLOATS[:4], ids=str)
@pytest.mark.parametrize("exact", SCALARS, ids=range(len(SCALARS)))
def test_ulp_error_against_one_number(type, exact):
    near = from_rank(to_rank(fp.round_to(exact, type), type) + np.arange(-20, 21), type)
    ordinary = fp.round_to(np.random.default_rng(0).normal(0, 4, 60), type)
    got = np.concatenate([operands(type, 1, 60)[0], near, ordinary])
    assert fp.ulp_error(got, exact).tolist() == one_by_one(got, exact)


@pytest.mark.parametrize("type", ["f64", "f32", "f16"])
@pytest.mark.parametrize("integers", ["i64", "u64", "i16"])
def test_ulp_error_against_integers(type, integers):
    exact = operands(integers, 1, 150)[0]
    for got in fp.round_to(exact, type), fp.round_to(exact[::-1], type), operands(type, 1, 150)[0]:
        got = got[: len(exact)]
        assert fp.ulp_error(got, exact).tolist() == one_by_one(got, exact.tolist())


@pytest.mark.parametrize("to", ["i1", "i9", "u8", "i64", "u64"])
@pytest.mark.parametrize("source", ["f64", "f32", "bf16", "i64", "u64", "i1"])
def test_round_to_integers(source, to):
    ends = [2.0**63, -(2.0**63), 2.0**64, 255.5, -256.5, -0.5] if "f" in source else []
    for x in np.concatenate([operands(source, 1, 40)[0], fp.round_to(ends, source)]):
        value, type = exact_value(x), number_type(to)
        if value == value and abs(value) != np.inf and type.min <= round(value) <= type.max:
            assert fp.round_to(np.array([x]), to).tolist() == [round(value)]
        else:
            with pytest.raises(ValueError, match="does not fit"):
                fp.round_to(np.array([x]), to)


CALLS = {
    "to bf16": lambda x, n: fp.round_to(x, "bf16"),
    "to i32": lambda x, n: fp.round_to(x, "i32"),
    "from i64": lambda x, n: fp.round_to(n, "f32"),
    "transposed": lambda x, n: fp.round_to(x.T, "f16"),
    "floats": lambda x, n: fp.ulp_error(x, x[0]),
    "integers": lambda x, n: fp.ulp_error(x, n),
    "a fraction": lambda x, n: fp.ulp_error(x, Fraction(1, 3)),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_no_loop_in_python_and_little_memory(call, monkeypatch):
    calls = iter(range(100))
    for module in rounding, ulps:
        monkeypatch.setattr(module, "exact_value", lambda x: (next(calls), exact_value(x))[1])
    x = np.random.default_rng(0).normal(0, 99, (1000, 1000)).astype(np.float32)
    n = x.astype(np.int64)
    tracemalloc.start()
    try:
        result = call(x, n)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.shape == x.shape and peak < result.nbytes + (3 << 20)


def test_chunks_keep_their_places():
    x = np.ma.masked_greater(np.arange(90_000.0).reshape(300, 300).T, 80_000)
    assert fp.round_to(x, "i32").tolist() == x.tolist()


@pytest.mark.parametrize("type", FLOATS, ids=str)
def test_a_rank_is_a_signed_magnitude(type):
    x = all_values(type) if type in NARROW else random_values(type, 1000)
    before, half = x.tobytes(), 1 << (type.width - 1)
    want = [half - p if p >= half else p for p in to_bits(x, type).tolist()]
    assert to_rank(x, type).tolist() == want and x.tobytes() == before
    assert to_rank(widen(x[0]), F64).dtype == np.int64
