"""The reductions of `vector`, `tosa` and the LLVM dialect. Those of `linalg` are loops."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from fpnotes.ir import arith
from fpnotes.ir.graph import OPS
from fpnotes.ir.orders import ORDER_MATTERS
from fpnotes.ir.tracing import Value, apply
from fpnotes.ir.unspecified import either, either_zero, pattern
from fpnotes.mlir.reading import tosa
from fpnotes.mlir.reading.flags import promised, take_flags
from fpnotes.mlir.reading.literals import element_type
from fpnotes.mlir.reading.reader import Reader, reads, refuse_leftovers, require
from fpnotes.mlir.reading.syntax import Operation
from fpnotes.numbers.types import Array, FloatType, NumberType

# For each kind: the op, and the value that stands in for a lane that is off.
_FLOAT_KINDS = {
    "add": ("addf", -0.0),
    "mul": ("mulf", 1.0),
    "maximumf": ("maximumf", -math.inf),
    "minimumf": ("minimumf", math.inf),
    "maxf": ("maximumf", -math.inf),  # until release 17
    "minf": ("minimumf", math.inf),
    "maxnumf": ("maxnumf", math.nan),
    "minnumf": ("minnumf", math.nan),
}
_INTEGER_OPS = {"add": "addi", "mul": "muli", "and": "andi", "or": "ori", "xor": "xori"}
_INTEGER_OPS |= {kind: kind for kind in ("maxsi", "minsi", "maxui", "minui")}
_LLVM_KINDS = {
    **{kind: kind for kind in ("add", "mul", "and", "or", "xor")},
    **{"smax": "maxsi", "smin": "minsi", "umax": "maxui", "umin": "minui"},
    **{"fadd": "add", "fmul": "mul", "fmax": "maxnumf", "fmin": "minnumf"},
    **{"fmaximum": "maximumf", "fminimum": "minimumf"},
}


def _identity(kind: str, type: NumberType) -> Value:
    if isinstance(type, FloatType):
        if not type.has_infinity:
            raise ValueError(f"a masked reduction of {type} is not supported")
        return arith.constant(_FLOAT_KINDS[kind][1], type)
    sign = 1 << (type.width - 1)
    others = {"mul": 1, "and": -1, "minui": -1, "maxsi": sign, "minsi": sign - 1}
    return pattern(others.get(kind, 0), type)


def _fold(reader: Reader, kind: str, terms: Sequence[Value], any_order: bool = True) -> Value:
    is_float = isinstance(terms[0].type, FloatType)
    if kind not in (_FLOAT_KINDS if is_float else _INTEGER_OPS):
        raise ValueError(f"a reduction by {kind} of {terms[0].type} is not supported")
    op = OPS[f"arith.{_FLOAT_KINDS[kind][0] if is_float else _INTEGER_OPS[kind]}"]
    total = terms[0]
    for term in terms[1:]:
        total = apply(op, total, term)
        if any_order and op.name in ORDER_MATTERS:
            reader.trace.allow_any_order(total)
    return total


def _start_of_a_sum(type: NumberType) -> list[Value]:
    """Nothing says which zero a float sum starts from, if the op has no accumulator."""
    return [either(pattern(0, type), -0.0)] if isinstance(type, FloatType) else []


def _terms(
    reader: Reader, kind: str, lanes: Array, mask: Array | None, flags: set[str]
) -> list[Value]:
    terms = [promised(flags - {"nsz"}, reader.value(x)) for x in lanes.flat]
    if mask is None:
        return terms
    off = _identity(kind, terms[0].type)
    return [arith.select(reader.value(on), term, off) for on, term in zip(mask.flat, terms)]


def _along(
    reader: Reader, axes: Sequence[int], function: Callable[..., Value], *arrays: Array | None
) -> Array:
    """Apply a function to each run along these axes. It gets the place, then each array's run."""
    source = arrays[0]
    assert source is not None
    last = range(-len(axes), 0)
    runs = [None if x is None else np.moveaxis(x, axes, last) for x in arrays]
    shape = [size for axis, size in enumerate(source.shape) if axis not in axes]
    results = []
    for place in np.ndindex(*shape):
        results.append(function(place, *(None if x is None else x[(*place, ...)] for x in runs)))
        reader.count_op()
    return reader.array(results, shape)


@reads("vector.reduction", "vector.multi_reduction")
def _vector(
    reader: Reader, op: Operation, source: Array, *start: Array, mask: Array | None = None
) -> Array:
    kind, flags = op.word("kind"), take_flags(op, reorders=True)
    is_whole = op.name == "vector.reduction"
    axes = list(range(source.ndim)) if is_whole else op.integers("reduction_dims")
    if not is_whole and not axes:  # MLIR folds this to its source, and ignores the accumulator.
        return source

    def one(place: tuple[int, ...], lanes: Array, on: Array | None) -> Value:
        first = [promised(flags - {"nsz"}, reader.value(x[place])) for x in start]
        if kind == "add" and not start:
            first = _start_of_a_sum(element_type(op.result_types[0]))
        terms = first + _terms(reader, kind, lanes, on, flags)
        return promised(flags, _fold(reader, kind, terms))

    return _along(reader, axes, one, source, mask)


@reads("vector.mask")
def _masked(reader: Reader, op: Operation, mask: Array, *passed_through: Array) -> Array:
    *inside, end = reader.block(op.regions[0])[1]
    names = [inner.name for inner in inside]
    is_reduction = names in (["vector.reduction"], ["vector.multi_reduction"])
    if not is_reduction or passed_through or end.operands != inside[0].results:
        raise ValueError("vector.mask is supported only around a reduction")
    inner = replace(inside[0], attributes=dict(inside[0].attributes))
    result = _vector(reader, inner, *reader.operands(inner), mask=mask)
    refuse_leftovers(inner)
    refuse_leftovers(end)
    reader.seen.add(id(op.regions[0]))
    return result


@reads(*(f"llvm.intr.{form}.reduce.{kind}" for form in ("vector", "vp") for kind in _LLVM_KINDS))
def _llvm(reader: Reader, op: Operation, *operands: Array) -> Array:
    """A float sum or product goes from left to right, unless it has the flag `reassoc`."""
    kind, flags, mask = _LLVM_KINDS[op.name.split(".")[-1]], take_flags(op, reorders=True), None
    any_order = "reassoc" in flags or op.word("reassoc") == "true" or kind not in ("add", "mul")
    if ".vp." in op.name:
        first, lanes, mask, stated = operands
        length, start = reader.integer(stated), [first]
        if not 0 < length <= lanes.size:
            raise ValueError(f"{op.name} with a length of {length} is not supported")
        lanes, mask = lanes[:length], mask[:length]
    else:
        *start, lanes = operands
    terms = [promised(flags - {"nsz"}, reader.value(x)) for x in start]
    terms += _terms(reader, kind, lanes, mask, flags)
    return reader.scalar(promised(flags, _fold(reader, kind, terms, any_order)))


def _extreme(reader: Reader, terms: list[Value], largest: bool, nan_mode: str) -> Value:
    """TOSA lets a result of zero have either sign."""
    if not tosa.is_float(terms[0]):
        signedness = "si" if terms[0].type.signed else "ui"
        return _fold(reader, ("max" if largest else "min") + signedness, terms)
    pick = arith.maximumf if largest else arith.minimumf

    def ignoring_nan(a: Value, b: Value) -> Value:
        return arith.select(a != a, b, arith.select(b != b, a, pick(a, b)))

    return either_zero(reduce(pick if nan_mode == "PROPAGATE" else ignoring_nan, terms))


def _argmax(terms: list[Value], to: NumberType, nan_mode: str) -> Value:
    """The first of the largest. NaN is above every number, or below if it is to be ignored."""
    best, place = terms[0], pattern(0, to)
    for i, term in enumerate(terms[1:], start=1):
        wins = term > best
        if tosa.is_float(term):
            above, below = (term, best) if nan_mode == "PROPAGATE" else (best, term)
            wins |= (above != above) & (below == below)
        best, place = arith.select(wins, term, best), arith.select(wins, i, place)
    return place


_TOSA_KINDS = {"all": "and", "any": "or", "prod": "mul", "product": "mul", "sum": "add"}


@reads("tosa.argmax", *(f"tosa.reduce_{name}" for name in (*_TOSA_KINDS, "max", "min")))
def _tosa(reader: Reader, op: Operation, source: Array) -> Array:
    require(source.size)
    name, axis = op.name.split("_")[-1], int(op.word("axis"))
    nan_mode, to = tosa.nan_mode(op.attributes), element_type(op.result_types[0])

    def one(_: Any, lanes: Array) -> Value:
        terms = [reader.value(x) for x in lanes.flat]
        if op.name == "tosa.argmax":
            return _argmax(terms, to, nan_mode)
        if name in ("max", "min"):
            return _extreme(reader, terms, name == "max", nan_mode)
        if name == "sum" and not isinstance(to, FloatType):
            return reduce(tosa.add, terms)  # It may not overflow on the way.
        start = _start_of_a_sum(to) if name == "sum" else []
        return _fold(reader, _TOSA_KINDS[name], start + terms)

    if not source.ndim:
        return _along(reader, [], one, source)
    result = _along(reader, [axis], one, source)
    return result if op.name == "tosa.argmax" else np.expand_dims(result, axis)


@reads("tosa.max_pool2d")
def _max_pool(reader: Reader, op: Operation, source: Array) -> Array:
    """The padding is no value: a window simply ends at the edge."""
    kernel, stride, pad = (op.integers(name) for name in ("kernel", "stride", "pad"))
    nan_mode, windows = tosa.nan_mode(op.attributes), []
    require(source.size)
    for size, width, step, low, high in zip(source.shape[1:], kernel, stride, pad[::2], pad[1::2]):
        room = size + low + high - width
        require(room >= 0 and room % step == 0 and max(low, high) < width)
        starts = range(-low, room - low + 1, step)
        windows.append([slice(max(start, 0), start + width) for start in starts])
    shape = len(source), len(windows[0]), len(windows[1]), source.shape[-1]
    reader.require_small(shape)
    results = []
    for n, y, x, c in np.ndindex(shape):
        terms = [reader.value(i) for i in source[n, windows[0][y], windows[1][x], c].flat]
        results.append(_extreme(reader, terms, True, nan_mode))
        reader.count_op()
    return reader.array(results, shape)
