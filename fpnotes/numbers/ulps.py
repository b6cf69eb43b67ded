"""Error in units in the last place."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from fpnotes.numbers.arrays import has_type, split_poison, type_of, widen
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.rounding import exact_value, round_to, spacing
from fpnotes.numbers.types import Array, FloatType, float_type


@ieee_arithmetic()
def ulp_error(got: Any, exact: Any) -> Any:
    """The distance from `got` to the exact value, in ULPs of `got`'s type.

    A NaN or an infinity has error 0 where it is the correctly rounded result. Any other mismatch
    with a NaN or an infinity, and poison, has error inf. The two zeros are equal.

    A ULP is the type's spacing in the binade of `exact`, and never less than the subnormal
    spacing. `exact` is a float, int, `Fraction` or `mpf`, or an array or list of them.
    """
    data, poison = split_poison(got)
    type = float_type(type_of(data))
    target, unknown = split_poison(exact if has_type(exact) else np.array(exact, object))
    if unknown is not None:
        raise ValueError("the exact value is poison, so there is no distance to measure")
    wide, target = np.broadcast_arrays(widen(data), target)
    if target.dtype.kind in "Oiu":
        pairs = zip(wide.flat, target.flat)
        error = np.reshape([distance(g, exact_value(e), type) for g, e in pairs], wide.shape)
    else:
        float_type(type_of(target))
        error = np.abs(wide - widen(target)) / spacing(widen(target), type)
    error, special = np.where(np.isnan(error), np.inf, error), ~np.isfinite(wide)
    right = same_value(wide[special], widen(round_to(target[special], type)))
    error[special] = np.where(right, 0, np.inf)
    if poison is not None:
        error = np.where(poison, np.inf, error)
    return float(error) if error.ndim == 0 else error


def same_value(a: Array, b: Array) -> Array:
    """Equality in which all NaNs are one value. The two zeros are equal."""
    return (a == b) | ((a != a) & (b != b))


def exact_spacing(x: Fraction | float, type: FloatType) -> Fraction:
    """The ULP at a finite exact value."""
    size = abs(Fraction(x))
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    exponent = max(exponent, type.min_exponent) if size else type.min_exponent
    return Fraction(2) ** (exponent - type.fraction_bits)


def distance(got: float, exact: Fraction | float, type: FloatType) -> float:
    """`ulp_error` for one pair, in exact arithmetic; inf unless both are finite."""
    if not math.isfinite(got) or (isinstance(exact, float) and exact != 0):
        return math.inf
    error = abs(Fraction(got) - Fraction(exact)) / exact_spacing(exact, type)
    return float(error) if error < 2**1023 else math.inf
