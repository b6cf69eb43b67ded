"""tanh-GELU, mended step by step. Each kernel takes bf16, f16 or f32, and computes in f32."""

import math

from fpnotes.ir import arith
from fpnotes.ir.tracing import Value, lowering
from fpnotes.kernels import exp
from fpnotes.numbers.types import F32


@lowering
def natural(x: Value) -> Value:
    """The formula as published, on a fast tanh."""
    wide = widen(x)
    u = cubic(wide)
    return narrow(0.5 * wide * (1 + fast_tanh(u)), like=x)


@lowering
def clamped(x: Value) -> Value:
    """PyTorch's fix: tanh cannot overflow."""
    wide = widen(x)
    u = arith.minimumf(arith.maximumf(cubic(wide), -10), 10)
    return narrow(0.5 * wide * (1 + fast_tanh(u)), like=x)


@lowering
def logistic(x: Value) -> Value:
    """The same function as x * sigmoid(2u), in which nothing cancels."""
    wide = widen(x)
    small = exp.sound(-2 * arith.absf(cubic(wide)))
    return narrow(wide * arith.select(wide < 0, small, 1) / (1 + small), like=x)


@lowering
def sound(x: Value) -> Value:
    """Within 1 ULP on every bf16 and f16. In f32, the negative tail is less accurate."""
    wide = arith.maximumf(widen(x), -20)
    small = exp.sound(-2 * arith.absf(cubic(wide)))
    return narrow(wide * arith.select(wide < 0, small, 1) / (1 + small), like=x)


def cubic(x: Value) -> Value:
    return math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)


def fast_tanh(u: Value) -> Value:
    big = exp.sound(2 * u)
    return (big - 1) / (big + 1)


def widen(x: Value) -> Value:
    return x if x.type == F32 else arith.extf(x, F32)


def narrow(result: Value, *, like: Value) -> Value:
    return result if like.type == F32 else arith.truncf(result, like.type)
