"""How the tensor cores of an NVIDIA H100 add up a matrix product, bit for bit."""

from typing import Any, NamedTuple

import numpy as np

from fpnotes.numbers.items import plain, widen
from fpnotes.numbers.rounding import round_to
from fpnotes.numbers.types import F32, Array, float_type


class Unit(NamedTuple):
    operands: str  # their type
    operand_bits: int  # that an operand keeps, after its leading one
    block: int  # terms at a time
    term_bits: int  # that a term keeps, below the block's largest exponent
    total_bits: int  # that the total keeps, after its leading one


UNITS = {
    "f16": Unit("f16", 10, block=16, term_bits=25, total_bits=23),
    "bf16": Unit("bf16", 7, block=16, term_bits=25, total_bits=23),
    "tf32": Unit("f32", 10, block=8, term_bits=25, total_bits=23),
    "e4m3": Unit("f8E4M3FN", 3, block=32, term_bits=13, total_bits=13),
}


def exponent(x: Array, type: str = "f32") -> Array:
    """A subnormal has its type's least normal exponent. A zero has none."""
    size = np.maximum(abs(x), float_type(type).smallest_normal)
    return np.where(x == 0, -500, np.frexp(size)[1] - 1)


def cut(x: Array, top: Array, bits: int) -> Array:
    """Toward zero, to so many bits below the exponent `top`."""
    return np.asarray(np.ldexp(np.trunc(np.ldexp(x, bits - top)), top - bits))


def hopper(a: Any, b: Any, c: Any, type: str) -> Array:
    """`c + a @ b` in f32, as Triton's `tl.dot` gives it on an H100.

    It was compared with sums of 64 terms. Other lengths, underflow in f32 and the sign of a zero
    are unmeasured. NaN, infinity and overflow are refused.
    """
    unit, a, b, total = _checked(a, b, c, type)
    a, b = (cut(x, exponent(x, unit.operands), unit.operand_bits) for x in (a, b))
    for start in range(0, len(b), unit.block):
        x, y = a[:, start : start + unit.block, None], b[start : start + unit.block]
        exponents = exponent(x, unit.operands) + exponent(y, unit.operands)
        top = np.maximum(exponents.max(1), exponent(total))
        terms = cut(x * y, top[:, None], unit.term_bits)
        total = cut(total, top, unit.term_bits) + terms.sum(1)  # This sum is exact.
        total = cut(total, exponent(total), unit.total_bits)
        if (abs(total) > F32.max).any():
            raise ValueError("a total overflows f32, and no such case was recorded")
    return total.astype(np.float32)


def _checked(a: Any, b: Any, c: Any, type: str) -> tuple[Unit, Array, Array, Array]:
    if type not in UNITS:
        raise ValueError(f"type has to be one of {', '.join(UNITS)}, not {type!r}")
    a, b, c = (widen(plain(x)) for x in (a, b, c))
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != len(b):
        raise ValueError(f"a and b have to be [m,k] and [k,n], not {a.shape} and {b.shape}")
    operands = UNITS[type].operands
    for name, x, own in ("a", a, operands), ("b", b, operands), ("c", c, "f32"):
        if not np.isfinite(x).all():
            raise ValueError(f"{name} has a NaN or an infinity, and no such case was recorded")
        if (widen(round_to(x, own)) != x).any():
            raise ValueError(f"{name} has values that {own} cannot hold: use fp.round_to first")
    return UNITS[type], a, b, np.broadcast_to(c, (len(a), b.shape[1]))
