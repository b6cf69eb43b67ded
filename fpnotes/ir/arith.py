"""The ops of MLIR's `arith` and `math` dialects, under MLIR's names and rules.

They are written as in MLIR: `cmpf("olt", a, b)`, `fptosi(x, "i32")`, `constant(1.0, "f32")`.
Inside a lowering an op is recorded; given arrays, it runs at once.

This file is a table. A row is an op's name, its typing rule, its value and its poison rule.
In a row's functions, `s` is the step: its types, and its predicate or constant.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fpnotes.ir import evaluation as ev
from fpnotes.ir.graph import Op, Step
from fpnotes.ir.tracing import apply
from fpnotes.ir.tracing import constant as constant
from fpnotes.numbers.arrays import widen
from fpnotes.numbers.encoding import from_bits, to_bits
from fpnotes.numbers.rounding import integers_to_float
from fpnotes.numbers.types import Array, FloatType, IntType


def _op(name: str, *row: Any, **rules: Any) -> Callable[..., Any]:
    return partial(apply, Op(name, *row, **rules))


def _float(name: str, arity: int, run: Callable[..., Array], **rules: Any) -> Callable[..., Any]:
    return _op(name, arity, FloatType, run, "float", **rules)


def _signed(name: str, arity: int, run: Callable[..., Array], **rules: Any) -> Callable[..., Any]:
    return _op(name, arity, IntType, run, "signed", **rules)


def _unsigned(name: str, arity: int, run: Callable[..., Array], **rules: Any) -> Callable[..., Any]:
    return _op(name, arity, IntType, run, "unsigned", **rules)


def _too_far(s: Step, value: Array, amount: Array) -> Array:
    return (amount < 0) | (amount >= s.type.width)


Op("arith.constant", 0, None, lambda s: from_bits(np.array([s.attribute], np.uint64), s.type))

select = _op(
    "arith.select", 3, None, lambda s, c, a, b: np.where(c, a.astype(b.dtype, copy=False), b)
)
# `freeze` may turn poison into any value. Here it is 0.
freeze = _op("llvm.freeze", 1, None, lambda s, a: a)

addf = _float("arith.addf", 2, lambda s, a, b: a + b)
subf = _float("arith.subf", 2, lambda s, a, b: a - b)
mulf = _float("arith.mulf", 2, lambda s, a, b: a * b)
divf = _float("arith.divf", 2, lambda s, a, b: a / b)
fma = _float("math.fma", 3, ev.fma)
sqrt = _float("math.sqrt", 1, lambda s, a: np.sqrt(a))
floor = _float("math.floor", 1, lambda s, a: np.floor(a))
ceil = _float("math.ceil", 1, lambda s, a: np.ceil(a))
trunc = _float("math.trunc", 1, lambda s, a: np.trunc(a))
round = _float("math.round", 1, lambda s, a: ev.round_half_away(a))
roundeven = _float("math.roundeven", 1, lambda s, a: np.rint(a))
maximumf = _float("arith.maximumf", 2, lambda s, a, b: ev.maximum(a, b))
minimumf = _float("arith.minimumf", 2, lambda s, a, b: ev.minimum(a, b))
maxnumf = _float("arith.maxnumf", 2, lambda s, a, b: ev.maximum(*ev.without_nan(a, b)))
minnumf = _float("arith.minnumf", 2, lambda s, a, b: ev.minimum(*ev.without_nan(a, b)))
cmpf = _float("arith.cmpf", 2, ev.compare_floats, predicates=ev.FLOAT_PREDICATES)
# MLIR leaves the accuracy of log open. This is float64's, rounded.
log = _float("math.log", 1, lambda s, a: np.log(widen(a)))

# These three touch the sign bit alone, so a NaN keeps its payload.
negf = _op("arith.negf", 1, FloatType, lambda s, a: np.negative(a))
absf = _op("math.absf", 1, FloatType, lambda s, a: np.abs(a))
copysign = _op("math.copysign", 2, FloatType, lambda s, a, b: np.copysign(a, b))

addi = _signed("arith.addi", 2, lambda s, a, b: a + b)
subi = _signed("arith.subi", 2, lambda s, a, b: a - b)
muli = _signed("arith.muli", 2, lambda s, a, b: a * b)
absi = _signed("math.absi", 1, lambda s, a: np.abs(a))
andi = _unsigned("arith.andi", 2, lambda s, a, b: a & b)
ori = _unsigned("arith.ori", 2, lambda s, a, b: a | b)
xori = _unsigned("arith.xori", 2, lambda s, a, b: a ^ b)
maxsi = _signed("arith.maxsi", 2, lambda s, a, b: np.maximum(a, b))
minsi = _signed("arith.minsi", 2, lambda s, a, b: np.minimum(a, b))
maxui = _unsigned("arith.maxui", 2, lambda s, a, b: np.maximum(a, b))
minui = _unsigned("arith.minui", 2, lambda s, a, b: np.minimum(a, b))
cmpi = _signed("arith.cmpi", 2, ev.compare_integers, predicates=ev.INT_PREDICATES)
shli = _signed("arith.shli", 2, lambda s, a, b: a << b, poison=_too_far)
shrsi = _signed("arith.shrsi", 2, lambda s, a, b: a >> b, poison=_too_far)
shrui = _unsigned("arith.shrui", 2, lambda s, a, b: a >> b, poison=_too_far)
divsi = _signed(
    "arith.divsi", 2, lambda s, a, b: (a - np.fmod(a, b)) // b, undefined=ev.bad_signed_division
)
divui = _unsigned("arith.divui", 2, lambda s, a, b: a // b, undefined=lambda s, a, b: b == 0)

extf = _float("arith.extf", 1, lambda s, a: a, gives=FloatType, widths="wider")
truncf = _float("arith.truncf", 1, lambda s, a: a, gives=FloatType, widths="narrower")
extsi = _signed("arith.extsi", 1, lambda s, a: a, gives=IntType, widths="wider")
extui = _unsigned("arith.extui", 1, lambda s, a: a, gives=IntType, widths="wider")
trunci = _signed("arith.trunci", 1, lambda s, a: a, gives=IntType, widths="narrower")
sitofp = _signed("arith.sitofp", 1, lambda s, a: integers_to_float(a, s.type), gives=FloatType)
uitofp = _unsigned("arith.uitofp", 1, lambda s, a: integers_to_float(a, s.type), gives=FloatType)
fptosi = _float(
    "arith.fptosi",
    1,
    lambda s, a: a.astype(np.int32 if s.type.width <= 32 else np.int64),
    poison=lambda s, a: ev.outside(a, -(1 << (s.type.width - 1)), 1 << (s.type.width - 1)),
    gives=IntType,
)
fptoui = _float(
    "arith.fptoui",
    1,
    lambda s, a: a.astype(np.uint64),
    poison=lambda s, a: ev.outside(a, 0, 1 << s.type.width),
    gives=IntType,
)
bitcast = _op(
    "arith.bitcast", 1, None, lambda s, a: from_bits(to_bits(a, s.source), s.type), widths="as wide"
)
