"""The ops of MLIR's `arith` and `math` dialects, under MLIR's names and rules.

They are written as in MLIR: `cmpf("olt", a, b)`, `fptosi(x, "i32")`, `constant(1.0, "f32")`.
Inside a lowering an op is recorded; given arrays, it runs at once.

This file is a table. A row has an op's name, its meaning in NumPy, its meaning in Z3, and its rules
for types and poison. In a row, `s` is the step (its types and predicate), and `z` is a `Theory`.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fpnotes.ir import evaluation as ev
from fpnotes.ir.graph import Op, Rule
from fpnotes.ir.theory import Theory
from fpnotes.ir.tracing import apply
from fpnotes.ir.tracing import constant as constant
from fpnotes.numbers.arrays import widen
from fpnotes.numbers.encoding import from_bits, to_bits
from fpnotes.numbers.rounding import integers_to_float
from fpnotes.numbers.types import FloatType, IntType

_Function = Callable[..., Any]


def _op(
    name: str, arity: int, run: _Function, smt: Any, takes: Any = None, **rules: Any
) -> _Function:
    return partial(apply, Op(name, arity, takes, run, smt, **rules))


_float = partial(_op, takes=FloatType, reads="float")
_signed = partial(_op, takes=IntType, reads="signed")
_unsigned = partial(_op, takes=IntType, reads="unsigned")


def _rounded(name: str, arity: int, run: _Function, smt: str) -> _Function:
    return _float(name, arity, lambda s, *x: run(*x), lambda z, s, *x: getattr(z, smt)(z.even, *x))


def _to_whole(name: str, run: _Function, mode: str) -> _Function:
    return _float(
        name, 1, lambda s, a: run(a), lambda z, s, a: z.fpRoundToIntegral(getattr(z, mode), a)
    )


def _extreme(name: str, *, largest: bool, nan_wins: bool) -> _Function:
    pick = ev.maximum if largest else ev.minimum
    return _float(
        name,
        2,
        lambda s, a, b: pick(a, b) if nan_wins else pick(*ev.without_nan(a, b)),
        lambda z, s, a, b: z.extreme(a, b, largest=largest, nan_wins=nan_wins),
    )


def _alike(row: _Function, name: str, both: _Function, **rules: Any) -> _Function:
    """An op for which NumPy and Z3 use the same Python operator."""
    return row(name, 2, lambda s, a, b: both(a, b), lambda z, s, a, b: both(a, b), **rules)


def _conversion(row: _Function, name: str, smt: _Function, gives: Any, widths: str) -> _Function:
    """A change of width. The interpreter's store does the rounding or wrapping."""
    return row(name, 1, lambda s, a: a, smt, gives=gives, widths=widths)


def _least(s: Any) -> int:
    return -(1 << (s.type.width - 1))


_TOO_FAR = Rule(
    lambda s, a, b: (b < 0) | (b >= s.type.width), lambda z, s, a, b: z.UGE(b, s.type.width)
)
_BY_ZERO = Rule(lambda s, a, b: b == 0, lambda z, s, a, b: b == 0)
_BY_ZERO_OR_OVERFLOW = Rule(
    lambda s, a, b: (b == 0) | ((a == _least(s)) & (b == -1)),
    lambda z, s, a, b: z.Or(b == 0, z.And(a == _least(s), b == -1)),
)
_OUTSIDE_SIGNED = Rule(
    lambda s, a: ev.outside(a, _least(s), -_least(s)),
    lambda z, s, a: z.outside(s, a, _least(s), -_least(s)),
)
_OUTSIDE_UNSIGNED = Rule(
    lambda s, a: ev.outside(a, 0, 1 << s.type.width),
    lambda z, s, a: z.outside(s, a, 0, 1 << s.type.width),
)

_op(
    "arith.constant",
    0,
    lambda s: from_bits(np.array([s.attribute], np.uint64), s.type),
    lambda z, s: z.pattern(s.attribute, s.type.width),
)
select = _op(
    "arith.select",
    3,
    lambda s, c, a, b: np.where(c, a.astype(b.dtype, copy=False), b),
    Theory.select,
)
# Poison becomes any value: 0 when running, and a free choice in a proof.
freeze = _op("llvm.freeze", 1, lambda s, a: a, lambda z, s, a: a)

addf = _rounded("arith.addf", 2, np.add, "fpAdd")
subf = _rounded("arith.subf", 2, np.subtract, "fpSub")
mulf = _rounded("arith.mulf", 2, np.multiply, "fpMul")
divf = _rounded("arith.divf", 2, np.divide, "fpDiv")
sqrt = _rounded("math.sqrt", 1, np.sqrt, "fpSqrt")
fma = _float("math.fma", 3, ev.fma, lambda z, s, a, b, c: z.fpFMA(z.even, a, b, c))
floor = _to_whole("math.floor", np.floor, "down")
ceil = _to_whole("math.ceil", np.ceil, "up")
trunc = _to_whole("math.trunc", np.trunc, "zero")
round = _to_whole("math.round", ev.round_half_away, "away")
roundeven = _to_whole("math.roundeven", np.rint, "even")
maximumf = _extreme("arith.maximumf", largest=True, nan_wins=True)
minimumf = _extreme("arith.minimumf", largest=False, nan_wins=True)
maxnumf = _extreme("arith.maxnumf", largest=True, nan_wins=False)
minnumf = _extreme("arith.minnumf", largest=False, nan_wins=False)
cmpf = _float(
    "arith.cmpf", 2, ev.compare_floats, Theory.compare_floats, predicates=ev.FLOAT_PREDICATES
)
# MLIR leaves the accuracy of log open. This is float64's, rounded.
log = _float("math.log", 1, lambda s, a: np.log(widen(a)), None)

# These three touch the sign bit alone, so a NaN keeps its payload.
negf = _op("arith.negf", 1, lambda s, a: np.negative(a), Theory.negate, FloatType)
absf = _op(
    "math.absf", 1, lambda s, a: np.abs(a), lambda z, s, a: z.with_sign(s, a, a & 0), FloatType
)
copysign = _op("math.copysign", 2, lambda s, a, b: np.copysign(a, b), Theory.with_sign, FloatType)

addi = _alike(_signed, "arith.addi", operator.add)
subi = _alike(_signed, "arith.subi", operator.sub)
muli = _alike(_signed, "arith.muli", operator.mul)
andi = _alike(_unsigned, "arith.andi", operator.and_)
ori = _alike(_unsigned, "arith.ori", operator.or_)
xori = _alike(_unsigned, "arith.xori", operator.xor)
shli = _alike(_signed, "arith.shli", operator.lshift, poison=_TOO_FAR)
shrsi = _alike(_signed, "arith.shrsi", operator.rshift, poison=_TOO_FAR)
shrui = _unsigned(
    "arith.shrui", 2, lambda s, a, b: a >> b, lambda z, s, a, b: z.LShR(a, b), poison=_TOO_FAR
)
absi = _signed("math.absi", 1, lambda s, a: np.abs(a), lambda z, s, a: z.If(a < 0, -a, a))
maxsi = _signed("arith.maxsi", 2, ev.larger, lambda z, s, a, b: z.If(a > b, a, b))
minsi = _signed("arith.minsi", 2, ev.smaller, lambda z, s, a, b: z.If(a < b, a, b))
maxui = _unsigned("arith.maxui", 2, ev.larger, lambda z, s, a, b: z.If(z.UGT(a, b), a, b))
minui = _unsigned("arith.minui", 2, ev.smaller, lambda z, s, a, b: z.If(z.ULT(a, b), a, b))
cmpi = _signed(
    "arith.cmpi", 2, ev.compare_integers, Theory.compare_integers, predicates=ev.INT_PREDICATES
)
divsi = _signed(
    "arith.divsi",
    2,
    lambda s, a, b: (a - np.fmod(a, b)) // b,
    lambda z, s, a, b: a / b,
    undefined=_BY_ZERO_OR_OVERFLOW,
)
divui = _unsigned(
    "arith.divui", 2, lambda s, a, b: a // b, lambda z, s, a, b: z.UDiv(a, b), undefined=_BY_ZERO
)

extf = _conversion(_float, "arith.extf", Theory.resize_float, FloatType, "wider")
truncf = _conversion(_float, "arith.truncf", Theory.resize_float, FloatType, "narrower")
extsi = _conversion(
    _signed, "arith.extsi", lambda z, s, a: z.SignExt(s.type.width - a.size(), a), IntType, "wider"
)
extui = _conversion(
    _unsigned,
    "arith.extui",
    lambda z, s, a: z.ZeroExt(s.type.width - a.size(), a),
    IntType,
    "wider",
)
trunci = _conversion(
    _signed, "arith.trunci", lambda z, s, a: z.Extract(s.type.width - 1, 0, a), IntType, "narrower"
)
sitofp = _signed(
    "arith.sitofp",
    1,
    lambda s, a: integers_to_float(a, s.type),
    lambda z, s, a: z.to_float(s, a, z.SignExt),
    gives=FloatType,
)
uitofp = _unsigned(
    "arith.uitofp",
    1,
    lambda s, a: integers_to_float(a, s.type),
    lambda z, s, a: z.to_float(s, a, z.ZeroExt),
    gives=FloatType,
)
fptosi = _float(
    "arith.fptosi",
    1,
    lambda s, a: a.astype(np.int32 if s.type.width <= 32 else np.int64),
    lambda z, s, a: z.to_integer(s, a, z.fpToSBV),
    poison=_OUTSIDE_SIGNED,
    gives=IntType,
)
fptoui = _float(
    "arith.fptoui",
    1,
    lambda s, a: a.astype(np.uint64),
    lambda z, s, a: z.to_integer(s, a, z.fpToUBV),
    poison=_OUTSIDE_UNSIGNED,
    gives=IntType,
)
bitcast = _op(
    "arith.bitcast",
    1,
    lambda s, a: from_bits(to_bits(a, s.source), s.type),
    lambda z, s, a: a,
    widths="as wide",
)
