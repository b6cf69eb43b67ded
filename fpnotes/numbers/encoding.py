"""Bit patterns, the order of values, and values as text."""

from typing import Any

import numpy as np

from fpnotes.numbers.arrays import widen
from fpnotes.numbers.types import Array, FloatType, IntType, NumberType, TypeLike, number_type


def wrap(x: Array, type: IntType) -> Array:
    """The low `type.width` bits of the integers `x`, as values of `type`."""
    if type.dtype == bool:
        return x if x.dtype == bool else (x & 1).astype(bool)
    x = x.astype(type.dtype, copy=False)
    spare = 8 * type.dtype.itemsize - type.width
    return (x << spare) >> spare if spare else x


def to_bits(x: Array, type: NumberType) -> Array:
    """The bit patterns of `x`, as unsigned integers."""
    patterns = x.view(f"u{type.dtype.itemsize}")
    return patterns & ((1 << type.width) - 1) if type.width < 8 * x.itemsize else patterns


def from_bits(patterns: Any, type: NumberType) -> Array:
    """The values that have these bit patterns."""
    unsigned = np.asarray(patterns).astype(f"u{type.dtype.itemsize}", copy=False)
    return wrap(unsigned, type) if isinstance(type, IntType) else unsigned.view(type.dtype)


def all_values(type: TypeLike) -> Array:
    """Every bit pattern of a type of up to 16 bits, in the order of the patterns."""
    type = number_type(type)
    if type.width > 16:
        raise ValueError(f"{type} has too many values to list: the limit is 16 bits")
    return from_bits(np.arange(1 << type.width), type)


def to_rank(x: Array, type: NumberType) -> Array:
    """Values as int64 positions on the number line: neighbours differ by 1, both zeros are 0."""
    if isinstance(type, IntType):
        return x.astype(np.int64) ^ _offset(type)
    patterns = to_bits(x, type)
    magnitude = (patterns & ((1 << (type.width - 1)) - 1)).astype(np.int64)
    return np.where(patterns >> (type.width - 1), -magnitude, magnitude)


def from_rank(rank: Any, type: NumberType) -> Array:
    """The inverse of `to_rank`. Past either end of the line, floats stop and integers wrap."""
    if isinstance(type, IntType):
        return wrap(np.asarray(rank, np.int64) ^ _offset(type), type)
    end = np.array(np.inf if type.has_infinity else type.max, type.dtype)
    last = int(to_bits(end, type))
    rank = np.clip(np.asarray(rank, np.int64), -last, last)
    sign = (rank < 0).astype(np.uint64) << np.uint64(type.width - 1)
    return from_bits(np.abs(rank).astype(np.uint64) | sign, type)


def _offset(type: IntType) -> int:
    """The upper half of u64 would not fit an int64, so its ranks start at the bottom."""
    return -(1 << 63) if type.max >> 63 else 0


def decimal(x: Any) -> str:
    """One value in decimal. Narrow floats get f32's digits, so 65504 is not shown as 65500."""
    if x is np.ma.masked:
        return "poison"
    x = np.asarray(x)
    if x.dtype.kind in "biu":
        return str(x).lower()
    wide = float(widen(x))
    # Below 1e16 Python writes no exponent, and would fill a short form up with false zeros.
    if x.dtype == np.float64 or not np.isfinite(wide) or 2**24 <= abs(wide) < 1e16:
        return repr(wide)
    return repr(float(np.format_float_scientific(np.float32(wide))))


def hexadecimal(x: Any, type: NumberType) -> str:
    """One value in hex: a finite float as C writes it, anything else as its bit pattern."""
    x = np.asarray(x, type.dtype)
    if isinstance(type, FloatType) and np.isfinite(wide := float(widen(x))):
        digits, exponent = wide.hex().split("p")
        return f"{digits.rstrip('0').rstrip('.')}p{exponent}"
    return f"0x{int(to_bits(x, type)):0{-(-type.width // 4)}x}"
