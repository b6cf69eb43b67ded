"""The sweep's fast path: setting aside results that are surely right, and surely not the worst.

The sieve never finds a fault. What it cannot clear goes to the same judge as in any other check.
"""

import math
from typing import NamedTuple

import numpy as np

from fpnotes.checking.specs.base import Inputs, Spec, take
from fpnotes.checking.specs.function import FunctionSpec
from fpnotes.checking.specs.same_as import SameAs
from fpnotes.checking.verdict import RIGHT
from fpnotes.numbers.arrays import split_poison, widen
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.rounding import spacing
from fpnotes.numbers.types import F32, Array, FloatType
from fpnotes.references.function import SLACK
from fpnotes.references.shape import LINE_ERROR, Piece, piece_holding

CHUNK = 1 << 16  # so that the float64 temporaries stay in the cache
NOTHING = np.zeros(0, np.intp)


class Bar(NamedTuple):
    """An error of `error` or less cannot be the worst."""

    error: float
    tie_is_taken: bool  # an earlier input has an error of exactly half a ULP, and nothing is worse


class Sifted(NamedTuple):
    right: Array  # surely right
    dull: Array  # surely right, and not above the bar


@ieee_arithmetic()
def suspects(spec: Spec, inputs: Inputs, got: Array, bar: Bar) -> Array | None:
    """The indices, in order, of the results that have to be judged. None: all of them.

    The inputs are in the order of their bit patterns, with the last one repeated as padding.
    They are only ever indexed, so each may be a `Stretch`.
    """
    if isinstance(spec, SameAs):
        want, poison = split_poison(spec.answer(inputs))
        alike = poison is None and (want.shape, want.dtype) == (got.shape, got.dtype)
        return NOTHING if alike and _agree(got, want) else None
    if spec.slow:
        return None
    x = inputs[0]
    piece = _piece(spec, *map(float, x[np.array([0, len(got) - 1])])) if len(inputs) == 1 else None
    if piece is None:
        return _one_by_one(spec, bar, inputs, got)
    if piece.slope and isinstance(spec, FunctionSpec) and spec.out == spec.axes[0].type == F32:
        harmless = spec.function.basic or bar.error >= LINE_ERROR * 2**F32.precision
        if harmless and _agree(got, x[:] if piece.slope == 1 else x[:] * np.float32(piece.slope)):
            return NOTHING
    return _by_runs(spec, bar, x, got)


def _piece(spec: Spec, first: float, last: float) -> Piece | None:
    """A piece on which the answer is monotone, if one holds every input from `first` to `last`."""
    if math.copysign(1, first) != math.copysign(1, last) or math.isnan(first) != math.isnan(last):
        return None
    if isinstance(spec, FunctionSpec) and not math.isnan(first):
        return piece_holding(spec.function.name, first, last)
    return Piece(first, last)  # a cast is monotone, and every NaN has one answer


def _agree(got: Array, want: Array) -> bool:
    differs = _bits(got) != _bits(want)
    return not differs.any() or bool((np.isnan(got[differs]) & np.isnan(want[differs])).all())


def _by_runs(spec: Spec, bar: Bar, x: Array, got: Array) -> Array:
    """Where the answer is monotone, a run of equal results is right if both its ends are.

    Its largest error is at an end too. Most blocks of most functions are a single run.
    """
    bits = _bits(got)
    if (np.isnan(got) if got[0] != got[0] else bits == bits[0]).all():
        starts = NOTHING
    elif np.count_nonzero(changes := bits[1:] != bits[:-1]) <= len(got) // 4:
        starts = np.flatnonzero(changes) + 1
    else:
        return _one_by_one(spec, bar, [x], got)
    ends = np.empty(2 * len(starts) + 2, np.intp)
    ends[0], ends[1:-1:2], ends[2::2], ends[-1] = 0, starts - 1, starts, len(got) - 1
    right, dull = _sift(spec, bar, [x[ends]], got[ends])
    if dull.all():
        return NOTHING
    if right.all():
        return np.unique(ends[~dull])
    wanted = np.repeat(~(right[::2] & right[1::2]), ends[1::2] - ends[::2] + 1)
    wanted[ends[~dull]] = True
    return np.flatnonzero(wanted)


def _one_by_one(spec: Spec, bar: Bar, inputs: Inputs, got: Array) -> Array:
    found = []
    for start in range(0, len(got), CHUNK):
        chunk = slice(start, start + CHUNK)
        some, results = take(inputs, chunk), got[chunk]
        if (rest := _not_plainly_close(spec, bar, some, results)) is None:
            found.append(start + np.flatnonzero(~_sift(spec, bar, some, results).dull))
        elif rest.size > CHUNK // 256:
            found.append(start + rest[~_sift(spec, bar, take(some, rest), results[rest]).dull])
        else:
            found.append(start + rest)
    return np.concatenate(found)


def _not_plainly_close(spec: Spec, bar: Bar, inputs: Inputs, got: Array) -> Array | None:
    """A first pass, for finite nonzero inputs, that clears results under half a ULP from the value.

    The difference of two float64 bit patterns is their distance in float64's ULPs. Across signs,
    and among the result type's subnormals, it overstates the error, which is safe.
    """
    if not isinstance(spec, FunctionSpec) or len(inputs) > 1 or not spec.function.screen:
        return None
    x = widen(inputs[0])
    limit = min(bar.error, 0.5) * 2.0 ** (52 - spec.out.fraction_bits) - 2.0**54 * SLACK
    if limit < 1 or not 0 < x[0] * x[-1] < math.inf:
        return None
    distance = spec.function.screen(x).view(np.uint64)
    distance -= widen(got).view(np.uint64)
    distance += np.uint64(limit)
    return np.flatnonzero(distance > np.uint64(2 * int(limit)))


def _sift(spec: Spec, bar: Bar, inputs: Inputs, got: Array) -> Sifted:
    if isinstance(spec, FunctionSpec):
        return _sift_function(spec, bar, inputs, got)
    kind, error, _ = spec.compare(inputs, got, exactly=True)  # a cast, which is cheap to judge
    right = kind == RIGHT
    return Sifted(right, right & ~(error > (0.5 if bar.tie_is_taken else bar.error)))


def _sift_function(spec: FunctionSpec, bar: Bar, inputs: Inputs, got: Array) -> Sifted:
    function, out = spec.function, spec.out
    assert function.screen and isinstance(out, FloatType)
    wide, result = [widen(x) for x in inputs], widen(got)
    value = function.screen(*wide)
    if not all(x.all() and math.isfinite(x.sum()) for x in wide):
        special, values = function.special_values(*wide)
        value = np.where(special, values, value)
    size = np.abs(value)
    # The smaller of the two ULPs can only overstate an error, and keeps it monotone along a run.
    ulp = spacing(np.minimum(size, np.abs(result)), out)
    error = np.abs(result - value) / ulp
    margin = 0 if function.basic else 2 * SLACK * 2**out.precision
    right = error < (spec.limit or 0.5) - max(margin, 2.0**-26)
    highest = bar.error
    if function.basic and (ties := np.flatnonzero(error == 0.5)).size:
        right[ties] |= (_bits(got[ties]) & 1 == 0) & (ulp[ties] == spacing(size[ties], out))
        highest = max(highest, 0.5 * bar.tie_is_taken)
    same_sign = np.signbit(result) == np.signbit(value)
    right &= same_sign
    dull = right & (error <= highest)
    if not size.max() <= out.max:  # something overflows, or is NaN
        threshold = (out.max + spacing(np.array(out.max), out) / 2) * (1 + 2 * SLACK)
        agreed = (np.isnan(value) & np.isnan(result)) | (
            (size > threshold) & np.isinf(result) & same_sign
        )
        inside = size <= out.max
        right, dull = (right & inside) | agreed, (dull & inside) | agreed
    return Sifted(right, dull)


def _bits(x: Array) -> Array:
    return x.view(f"u{x.itemsize}")
