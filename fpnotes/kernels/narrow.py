"""Narrow floats: casts that round twice or saturate, and sums that stall."""

from fpnotes.ir import arith
from fpnotes.ir.tracing import Value, lowering
from fpnotes.kernels.reduce import fold
from fpnotes.numbers.rounding import round_to
from fpnotes.numbers.types import Array, TypeLike, float_type


@lowering
def via_f16(x: Value, *, to: TypeLike = "f8E4M3FN") -> Value:
    """f32 to fp8 in two steps. The first can land on a tie that was not one."""
    half = arith.truncf(x, "f16")
    return arith.truncf(half, to)


@lowering
def via_odd_f16(x: Value, *, to: TypeLike = "f8E4M3FN") -> Value:
    """f32 to fp8 in two steps, with the same result as one."""
    half = round_to_odd(x, "f16")
    return arith.truncf(half, to)


def round_to_odd(x: Value, to: TypeLike) -> Value:
    """Round towards zero, and set the last bit if anything was lost. `to` has an infinity."""
    nearest = arith.truncf(x, to)
    back = arith.extf(nearest, x.type)
    bits = arith.bitcast(nearest, f"i{float_type(to).width}")
    towards_zero = arith.select(arith.absf(back) > arith.absf(x), bits - 1, bits)
    return arith.bitcast(arith.select(back == x, bits, towards_zero | 1), to)


@lowering
def saturating(x: Value, *, to: TypeLike = "f8E4M3FN") -> Value:
    """Clamp to the finite range of `to`, then round. NaN stays NaN. The bounds must fit `x`."""
    top = float_type(to).max
    return arith.truncf(arith.minimumf(arith.maximumf(x, -top), top), to)


def running_sum(x: Array) -> Array:
    """Sum the last axis, keeping the total in the type of `x`."""
    return fold(x, "sum")


def wide_sum(x: Array) -> Array:
    """Sum the last axis, keeping the total in f32."""
    return round_to(fold(round_to(x, "f32"), "sum"), x.dtype)


def pairwise_sum(x: Array) -> Array:
    """Sum each half of the last axis and add the two, all in the type of `x`."""
    if x.shape[-1] <= 2:
        return fold(x, "sum")
    middle = x.shape[-1] // 2
    return arith.addf(pairwise_sum(x[..., :middle]), pairwise_sum(x[..., middle:]))
