"""Each op against MPFR, or against Python's unbounded integers."""

import math
import operator
from fractions import Fraction

import numpy as np
import pytest

import fpnotes as fp
from fpnotes import arith
from fpnotes.numbers.arrays import widen
from fpnotes.numbers.types import FLOATS, number_type
from tests.judges import corner_values, mpfr, operands, random_values, same

MPFR_NAMES = {
    "addf": ("add", 2),
    "subf": ("sub", 2),
    "mulf": ("mul", 2),
    "divf": ("div", 2),
    "maxnumf": ("maxnum", 2),
    "minnumf": ("minnum", 2),
    "copysign": ("copy_sign", 2),
    "fma": ("fma", 3),
    "sqrt": ("sqrt", 1),
    "negf": ("minus", 1),
    "absf": ("abs", 1),
    "floor": ("rint_floor", 1),
    "ceil": ("rint_ceil", 1),
    "trunc": ("rint_trunc", 1),
    "round": ("rint_round", 1),
}


@pytest.mark.slow
@pytest.mark.parametrize("type", FLOATS, ids=str)
@pytest.mark.parametrize("name", MPFR_NAMES)
def test_float_ops_agree_with_mpfr(name, type):
    theirs, arity = MPFR_NAMES[name]
    columns = operands(type, arity)
    if name == "copysign":  # MPFR drops the sign of a NaN, and its copy_sign is no context method
        columns = [column[~np.isnan(widen(columns[1]))] for column in columns]
        want = np.copysign(*map(widen, columns))
        want = want if type.has_negative_zero else widen(fp.round_to(want, type))
    else:
        want = mpfr(theirs, type, *columns)
    got = getattr(arith, name)(*columns)
    assert got.dtype == type.dtype and same(got, want)


def test_fma_rounds_once_where_float64_rounds_twice():
    a, b = (np.float32([float.fromhex(h)]) for h in ("0x1.000002p0", "0x1.fffffcp-25"))
    for scale in np.float32([1, 2.0**-102]):
        assert arith.fma(a * scale, b, a * scale) == a * scale
    assert np.float32(widen(a) * widen(b) + widen(a)) != a
    tiny, c = np.float32([2.0**-126]), np.float32([2.0**-127 + 2.0**-149])  # a subnormal's tie
    assert arith.fma(a * tiny, b, c) == mpfr("fma", "f32", a * tiny, b, c) == c
    assert np.float32(widen(a * tiny) * widen(b) + widen(c)) != c


@pytest.mark.parametrize("type", ["f64", "f32", "bf16"])
def test_fma_recovers_the_error_of_a_product(type):
    a, b = fp.round_to(np.random.default_rng(0).normal(size=(2, 500)), type)
    c = -arith.mulf(a, b)
    assert same(arith.fma(a, b, c), mpfr("fma", type, a, b, c))
    assert not same(arith.addf(arith.mulf(a, b), c), mpfr("fma", type, a, b, c))


def test_maximum_keeps_nan_and_orders_the_zeros():
    a, b = np.float32([np.nan, 1, 0.0, -0.0, 1]), np.float32([1, np.nan, -0.0, 0.0, 2])
    assert same(arith.maximumf(a, b), [np.nan, np.nan, 0.0, 0.0, 2])
    assert same(arith.minimumf(a, b), [np.nan, np.nan, -0.0, -0.0, 1])


@pytest.mark.parametrize("relation", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_cmpf(relation):
    a, b = operands("f16", 2)
    unordered, holds = np.isnan(a) | np.isnan(b), getattr(operator, relation)(a, b)
    assert (arith.cmpf("o" + relation, a, b) == (holds & ~unordered)).all()
    assert (arith.cmpf("u" + relation, a, b) == (holds | unordered)).all()


def shifted(shift):
    return lambda a, b, width: shift(a, b % 2**width) if b % 2**width < width else None


INTEGER_MEANINGS = {  # name: (signed?, meaning); None is poison
    "addi": (True, lambda a, b, _: a + b),
    "subi": (True, lambda a, b, _: a - b),
    "muli": (True, lambda a, b, _: a * b),
    "andi": (True, lambda a, b, _: a & b),
    "ori": (True, lambda a, b, _: a | b),
    "xori": (True, lambda a, b, _: a ^ b),
    "maxsi": (True, lambda a, b, _: max(a, b)),
    "minsi": (True, lambda a, b, _: min(a, b)),
    "maxui": (False, lambda a, b, _: max(a, b)),
    "minui": (False, lambda a, b, _: min(a, b)),
    "shli": (True, shifted(operator.lshift)),
    "shrsi": (True, shifted(operator.rshift)),
    "shrui": (False, shifted(operator.rshift)),
    "divui": (False, lambda a, b, _: a // b if b else None),
    "divsi": (
        True,
        lambda a, b, w: int(Fraction(a, b)) if b and (a, b) != (-(2 ** (w - 1)), -1) else None,
    ),
}


def reading(value, width, signed):
    value = int(value) % 2**width
    return value - 2**width if signed and value >> (width - 1) else value


@pytest.mark.parametrize("type", ["i1", "i3", "i8", "u8", "i9", "u9", "i32", "i33", "i64", "u64"])
def test_integer_ops_agree_with_python(type):
    (a, b), t = operands(type, 2, 50), number_type(type)

    def pairs(signed):
        return [(reading(x, t.width, signed), reading(y, t.width, signed)) for x, y in zip(a, b)]

    for name, (signed, meaning) in INTEGER_MEANINGS.items():
        exact = [meaning(x, y, t.width) for x, y in pairs(signed)]
        want = [None if v is None else reading(v, t.width, t.signed) for v in exact]
        program = fp.lowering(lambda x, y, op: getattr(arith, op)(x, y)).trace(t, t, op=name)
        assert program(a, b).tolist() == want, name
    for predicate in "eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge":
        want = [getattr(operator, predicate[-2:])(*p) for p in pairs(predicate[0] == "s")]
        program = fp.lowering(lambda x, y, p: arith.cmpi(p, x, y)).trace(t, t, p=predicate)
        assert program(a, b).tolist() == want, predicate


@pytest.mark.parametrize("source", ["f16", "bf16", "f32", "f64", "e4m3fn"])
@pytest.mark.parametrize("to", ["i8", "i9", "i32", "i64", "u8", "u32", "u64"])
def test_float_to_integer_is_poison_exactly_out_of_range(source, to):
    t = number_type(to)
    edges = [end + step for end in (t.min, t.max) for step in (-1, -0.5, 0, 0.5, 1)]
    x = np.concatenate([*operands(source, 1), fp.round_to(edges, source)])
    whole = [int(v) if math.isfinite(v) else math.inf for v in widen(x).tolist()]
    got = (arith.fptosi if t.signed else arith.fptoui)(x, to)
    assert got.tolist() == [v if t.min <= v <= t.max else None for v in whole]


@pytest.mark.parametrize("to", FLOATS, ids=str)
def test_integer_to_float_rounds_once(to):
    x = np.append(random_values("i64", 200), [2**62 + 2**38 + 1, 2**62 + 2**54 + 1, -7, 0])
    assert same(arith.sitofp(x, to), fp.round_to([Fraction(int(v)) for v in x], to))
    assert same(arith.uitofp(x, to), fp.round_to([Fraction(int(v) % 2**64) for v in x], to))


def test_width_changes():
    assert arith.extsi(np.array([True, False]), "i9").tolist() == [-1, 0]
    assert arith.extui(np.int8([-1]), "i9").tolist() == [255]
    assert arith.extsi(np.uint8([255]), "u9").tolist() == [511]
    assert arith.trunci(np.int32([256, 511]), "i9").tolist() == [-256, -1]
    assert arith.truncf(np.array([1 + 2**-8 + 2**-40]), "bf16") == 1 + 2**-7
    assert same(arith.extf(corner_values("f16"), "f32"), corner_values("f16"))


@pytest.mark.parametrize("type, bits", [("f32", "u32"), ("f16", "u16"), ("bf16", "u16")])
def test_sign_ops_and_select_keep_a_nan_payload(type, bits):
    @fp.lowering
    def there_and_back(pattern):
        x = arith.bitcast(pattern, type)
        return arith.bitcast(arith.select(x == x, x, arith.copysign(arith.absf(-x), x)), bits)

    patterns = random_values(bits, 5000)
    assert (there_and_back(patterns) == patterns).all()
