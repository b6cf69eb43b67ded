"""sin and cos in float64, for f32 inputs. libm takes ten times longer on large ones."""

from functools import cache

import mpmath
import numpy as np

from fpnotes.numbers.types import Array
from fpnotes.references.function import working_precision


def sin(x: Array) -> Array:
    return _wave(x, np.sin, 0)


def cos(x: Array) -> Array:
    return _wave(x, np.cos, 0.5)


def _wave(x: Array, plain: np.ufunc, phase: float) -> Array:
    large = (np.abs(x) >= 2.0**20) & (np.abs(x) < 2.0**128)
    if large.all():
        return _reduced(x, phase)
    result = plain(np.where(large, 0, x))
    result[large] = _reduced(x[large], phase)
    return result


def _reduced(x: Array, phase: float) -> Array:
    """sin(x + phase * pi), where x is an integer of 24 bits times a power of two."""
    fraction, exponent = np.frexp(x)
    high, middle, low = (fraction * part.take(exponent) for part in _half_turns())
    high = high - 2 * np.rint(high / 2) + phase  # exact, as are the first two products
    whole = np.rint(high + middle)
    return np.sin((high - whole + middle + low) * np.where(np.abs(whole) == 1, -np.pi, np.pi))


@cache
def _half_turns() -> Array:
    """For each exponent e, 2**e / pi modulo 2**25, in three parts. The first two have 29 bits."""
    with working_precision(300):
        rows = []
        for exponent in range(129):
            turns = mpmath.ldexp(1, exponent) / mpmath.pi % 2**25
            high, both = (mpmath.floor(turns * 2**bits) / 2**bits for bits in (4, 33))
            rows.append([float(high), float(both - high), float(turns - both)])
    return np.array(rows).T.copy()
