"""The ops that only move data, in `tensor`, `vector`, `tosa` and the LLVM dialect."""

import math
import operator
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from fpnotes.ir import arith
from fpnotes.ir.tracing import Value
from fpnotes.ir.unspecified import pattern, poison, poison_if
from fpnotes.mlir.reading.composed import resized
from fpnotes.mlir.reading.literals import INDEX, element_type, sizes
from fpnotes.mlir.reading.reader import DYNAMIC, NotElementwise, Reader, reads, require
from fpnotes.mlir.reading.syntax import Operation
from fpnotes.mlir.reading.tokens import spelt, split
from fpnotes.numbers.types import I1, Array


def _integers(reader: Reader, op: Operation, name: str, operands: Iterator[Array]) -> list[int]:
    """A list that TOSA has moved from an attribute to an operand, or back."""
    if name in op.attributes:
        return op.integers(name)
    return [reader.integer(x) for x in next(operands, np.empty(0)).flat]


def _static(op: Operation, names: Sequence[str], operands: int) -> list[list[int]]:
    """Lists that operands complete. Before release 16, a dynamic size was marked with -1."""
    lists = [op.integers(f"static_{name}") for name in names]
    if sum(numbers.count(DYNAMIC) for numbers in lists) == operands:
        return lists
    return [
        [DYNAMIC if n == -1 and name not in ("offsets", "strides") else n for n in numbers]
        for name, numbers in zip(names, lists)
    ]


def _reshaped(source: Array, shape: Sequence[int]) -> Array:
    require(math.prod(shape) == source.size and min(shape, default=0) >= 0)
    return source.reshape(shape)


@reads("tensor.dim", elementwise=True)
def _dim(reader: Reader, op: Operation, source: Array, axis: Array) -> Array:
    require(0 <= reader.integer(axis) < source.ndim)
    return reader.index(source.shape[reader.integer(axis)])


@reads("vector.vscale", "llvm.intr.vscale", elementwise=True)
def _vscale(reader: Reader, op: Operation) -> Array:
    return reader.index(reader.vscale, element_type(op.result_types[0]))


@reads("vector.broadcast", "vector.splat", "tensor.splat", elementwise=True)
def _broadcast(reader: Reader, op: Operation, source: Array, *dynamic: Array) -> Array:
    if reader.is_one_element and source.ndim:
        raise NotElementwise(f"{op.name} from {op.operand_types[0]} is not elementwise")
    return np.broadcast_to(source, reader.shape(op.result_types[0], dynamic))


@reads("tensor.from_elements", "vector.from_elements")
def _from_elements(reader: Reader, op: Operation, *elements: Array) -> Array:
    return np.array(elements, np.int64).reshape(reader.shape(op.result_types[0]))


@reads("vector.to_elements")
def _to_elements(reader: Reader, op: Operation, source: Array) -> list[Array]:
    return list(source.flat)


@reads("vector.step", "llvm.intr.stepvector", "llvm.intr.experimental.stepvector")
def _step(reader: Reader, op: Operation) -> Array:
    shape, type = reader.shape(op.result_types[0]), element_type(op.result_types[0])
    return reader.array([pattern(i, type) for i in range(shape[0])], shape)


@reads("vector.create_mask", "vector.constant_mask")
def _mask(reader: Reader, op: Operation, *ends: Array) -> Array:
    shape = reader.shape(op.result_types[0])
    if op.name == "vector.constant_mask":
        stated = op.integers("mask_dim_sizes")
        scales = [reader.vscale if "[" in size else 1 for size in sizes(op.result_types[0])]
        ends = tuple(reader.index(end * scale) for end, scale in zip(stated, scales or [1]))
    lanes = []
    for place in np.ndindex(shape or (1,)):
        known = [reader.known(end) for end in ends]
        if None in known:
            tests = [reader.value(end) > i for i, end in zip(place, ends)]
            lanes.append(reduce(operator.and_, tests))
        else:
            lanes.append(pattern(all(i < (end or 0) for i, end in zip(place, known)), I1))
    return reader.array(lanes, shape)


@reads("vector.shape_cast")
def _shape_cast(reader: Reader, op: Operation, source: Array) -> Array:
    return _reshaped(source, reader.shape(op.result_types[0]))


@reads("tosa.reshape", "tensor.reshape")
def _reshape(reader: Reader, op: Operation, source: Array, *operands: Array) -> Array:
    shape = _integers(reader, op, "new_shape", iter(operands))
    if op.name == "tosa.reshape":
        require(source.size)
        others = math.prod(size for size in shape if size not in (-1, DYNAMIC))
        shape = [source.size // max(others, 1) if size in (-1, DYNAMIC) else size for size in shape]
    return _reshaped(source, shape)


def _groups(op: Operation) -> list[list[int]]:
    (listed,) = op.attributes.pop("reassociation")
    return [
        [int(spelt(axis[:1])) for axis in split(group.items)] for (group,) in split(listed.items)
    ]


@reads("tensor.collapse_shape")
def _collapse(reader: Reader, op: Operation, source: Array) -> Array:
    return _reshaped(source, [math.prod(source.shape[i] for i in group) for group in _groups(op)])


@reads("tensor.expand_shape")
def _expand(reader: Reader, op: Operation, source: Array, *dynamic: Array) -> Array:
    groups = _groups(op)
    if "static_output_shape" in op.attributes:
        shape = reader.merged(op.integers("static_output_shape"), iter(dynamic))
    else:  # Before release 19, a group's one dynamic size was inferred.
        stated, shape = reader.stated_shape(op.result_types[0]), []
        for group, whole in zip(groups, source.shape):
            rest = whole // math.prod(stated[i] or 1 for i in group)
            shape += [stated[i] or rest for i in group]
        shape = shape or [1] * len(stated)
    require(all(math.prod(shape[i] for i in g) == n for g, n in zip(groups, source.shape)))
    return _reshaped(source, shape)


@reads("tosa.transpose", "vector.transpose")
def _transpose(reader: Reader, op: Operation, source: Array, *operands: Array) -> Array:
    if op.name == "vector.transpose":
        return source.transpose(op.integers("permutation", "transp"))
    require(source.size)
    return source.transpose(_integers(reader, op, "perms", iter(operands)))


@reads("tosa.reverse")
def _reverse(reader: Reader, op: Operation, source: Array) -> Array:
    require(source.size)
    axis = int(op.word("axis"))
    return np.flip(source, axis) if source.ndim else source


@reads("tosa.tile")
def _tile(reader: Reader, op: Operation, source: Array, *operands: Array) -> Array:
    multiples = _integers(reader, op, "multiples", iter(operands))
    if min(multiples, default=0) < 0:
        raise ValueError("tosa.tile with an unknown multiple is not supported")
    require(source.size and all(multiples))
    reader.require_small([size * times for size, times in zip(source.shape, multiples)])
    return np.tile(source, multiples)


@reads("tosa.concat", "tensor.concat")
def _concat(reader: Reader, op: Operation, *parts: Array) -> Array:
    axis = int(op.word("axis" if op.name == "tosa.concat" else "dim"))
    require(op.name == "tensor.concat" or all(x.size for x in parts))
    require(len({x.shape[:axis] + x.shape[axis + 1 :] for x in parts}) == 1)
    return np.concatenate(parts, axis)


def _padded(reader: Reader, source: Array, widths: Sequence[tuple[int, int]], fill: Any) -> Array:
    require(len(widths) == source.ndim and all(min(pair) >= 0 for pair in widths))
    shape = [size + sum(pair) for size, pair in zip(source.shape, widths)]
    reader.require_small(shape)
    result = np.empty(shape, np.int64)
    inside = [range(low, low + size) for size, (low, _) in zip(source.shape, widths)]
    for place in np.ndindex(*shape):
        if not all(i in span for i, span in zip(place, inside)):
            result[place] = fill(place)
    result[tuple(slice(span.start, span.stop) for span in inside)] = source
    return result


@reads("tosa.pad")
def _tosa_pad(reader: Reader, op: Operation, source: Array, padding: Array, *fill: Array) -> Array:
    require(source.size)
    widths = [reader.integer(x) for x in padding.flat]
    value = fill[0].flat[0] if fill else pattern(0, element_type(op.result_types[0])).number
    return _padded(reader, source, list(zip(widths[::2], widths[1::2])), lambda _: value)


@reads("tensor.pad")
def _pad(reader: Reader, op: Operation, source: Array, *dynamic: Array) -> Array:
    reader.decided_by(op, op.operands[1:])
    operands = iter(dynamic)
    static = _static(op, ["low", "high"], len(dynamic))
    low, high = (reader.merged(numbers, operands) for numbers in static)

    def fill(place: Sequence[int]) -> Array:
        return reader.run(op.regions[0], [reader.index(i) for i in place])[0]

    return _padded(reader, source, list(zip(low, high)), fill)


@reads("tensor.generate")
def _generate(reader: Reader, op: Operation, *dynamic: Array) -> Array:
    shape = reader.shape(op.result_types[0], dynamic)
    elements = [reader.run(op.regions[0], list(map(reader.index, i)))[0] for i in np.ndindex(shape)]
    return np.array(elements, np.int64).reshape(shape)


def _window(whole: Array, *lists: Sequence[int]) -> tuple[Array, ...]:
    """The index of a slice, from its offsets, its sizes and its strides."""
    positions = []
    for length, offset, size, stride in zip(whole.shape, *lists):
        last = offset + (size - 1) * stride
        is_inside = size > 0 and 0 <= offset < length and 0 <= last < length
        require(size == 0 or is_inside, "a slice that goes outside its tensor")
        positions.append(offset + np.arange(size) * stride)
    return np.ix_(*positions)


def _slice(
    reader: Reader, op: Operation, whole: Array, dynamic: Sequence[Array], part_type: str
) -> tuple[tuple[Array, ...], list[int], list[int]]:
    """The slice's index and its shape, and the shape of the tensor that holds it.

    That tensor may leave out axes whose size is a static 1.
    """
    operands = iter(dynamic)
    static = _static(op, ["offsets", "sizes", "strides"], len(dynamic))
    offsets, lengths, strides = (reader.merged(numbers, operands) for numbers in static)
    stated, kept = reader.stated_shape(part_type), list[int]()
    for size, written in zip(lengths, static[1]):
        if written != 1 or stated[len(kept) : len(kept) + 1] == [1]:
            kept.append(size)
    return _window(whole, offsets, lengths, strides), lengths, kept


@reads("tensor.extract_slice")
def _extract_slice(reader: Reader, op: Operation, source: Array, *dynamic: Array) -> Array:
    index, _, shape = _slice(reader, op, source, dynamic, op.result_types[0])
    return _reshaped(np.asarray(source[index]), shape)


@reads("tensor.insert_slice")
def _insert_slice(reader: Reader, op: Operation, part: Array, whole: Array, *rest: Array) -> Array:
    index, lengths, shape = _slice(reader, op, whole, rest, op.operand_types[0])
    require(list(part.shape) == shape)
    result = whole.copy()
    result[index] = part.reshape(lengths)
    return result


@reads("tosa.slice")
def _tosa_slice(reader: Reader, op: Operation, source: Array, *rest: Array) -> Array:
    operands = iter(rest)
    starts, lengths = (_integers(reader, op, name, operands) for name in ("start", "size"))
    lengths = [end - at if n == -1 else n for end, at, n in zip(source.shape, starts, lengths)]
    require(all(lengths))
    return source[_window(source, starts, lengths, [1] * source.ndim)]


@reads("vector.extract_strided_slice")
def _extract_strided(reader: Reader, op: Operation, source: Array) -> Array:
    return source[_window(source, *map(op.integers, ("offsets", "sizes", "strides")))]


@reads("vector.insert_strided_slice")
def _insert_strided(reader: Reader, op: Operation, part: Array, whole: Array) -> Array:
    ones, result = [1] * (whole.ndim - part.ndim), whole.copy()
    strides = ones + op.integers("strides")
    result[_window(whole, op.integers("offsets"), [*ones, *part.shape], strides)] = part
    return result


@reads("vector.shuffle", "llvm.shufflevector")
def _shuffle(reader: Reader, op: Operation, first: Array, second: Array) -> Array:
    rows = np.concatenate([np.atleast_1d(first), np.atleast_1d(second)])
    spoilt = reader.filled((1, *rows.shape[1:]), poison(element_type(op.result_types[0])).number)
    mask = op.integers("mask")  # A -1 in it gives poison.
    if "[" in op.result_types[0]:  # The mask of a scalable vector is all one value.
        mask *= reader.vscale
    return np.concatenate([rows, spoilt])[mask]


@reads("vector.interleave")
def _interleave(reader: Reader, op: Operation, even: Array, odd: Array) -> Array:
    return np.stack([even, odd], axis=-1).reshape(reader.shape(op.result_types[0]))


def _position(reader: Reader, op: Operation, dynamic: Sequence[Array]) -> list[Value]:
    """Where an element or a row is read or written, as an `index` for each axis."""
    given = (resized(reader.value(x), INDEX, signed=False) for x in dynamic)
    if "static_position" not in op.attributes and "position" not in op.attributes:
        return list(given)
    static = op.integers("static_position", "position")
    return [next(given) if i == DYNAMIC else pattern(i, INDEX) for i in static]


def _places(
    reader: Reader, whole: Array, position: list[Value]
) -> tuple[list[tuple[tuple[int, ...], Value | None]], Value | None]:
    """Each place that the position may be, with the test for it; and the test for none of them.

    A test of None needs no making: the position is known, and is inside.
    """
    known = [reader.known(i.number) for i in position]
    if all(i is not None and 0 <= i < size for i, size in zip(known, whole.shape)):
        return [(tuple(i or 0 for i in known), None)], None
    places: list[tuple[tuple[int, ...], Value | None]] = []
    for place in np.ndindex(whole.shape[: len(position)]):
        places.append((place, reduce(operator.and_, (x == i for x, i in zip(position, place)))))
    tests = [arith.cmpi("uge", i, size) for i, size in zip(position, whole.shape)]
    # MLIR marks these ops pure and hoists them, so outside there is poison and nothing worse.
    return places, reduce(operator.or_, tests)


def _chosen(reader: Reader, test: Value | None, chosen: Array, otherwise: Array) -> Array:
    if test is None:
        return chosen
    return reader.map(lambda a, b: arith.select(test, a, b), chosen, otherwise)


@reads(
    *("tensor.extract", "vector.extract", "vector.extractelement"),
    *("llvm.extractvalue", "llvm.extractelement"),
)
def _extract(reader: Reader, op: Operation, whole: Array, *dynamic: Array) -> Array:
    position = _position(reader, op, dynamic)
    spoilt = poison(element_type(op.result_types[0]))
    result = reader.filled(whole.shape[len(position) :], spoilt.number)
    for place, test in _places(reader, whole, position)[0]:
        result = _chosen(reader, test, np.asarray(whole[place]), result)
    return result


@reads(
    *("tensor.insert", "vector.insert", "vector.insertelement"),
    *("llvm.insertvalue", "llvm.insertelement"),
)
def _insert(reader: Reader, op: Operation, first: Array, second: Array, *dynamic: Array) -> Array:
    whole, part = (first, second) if op.name.startswith("llvm.") else (second, first)
    places, outside = _places(reader, whole, _position(reader, op, dynamic))
    result = whole.copy()
    for place, test in places:
        result[place] = _chosen(reader, test, part, np.asarray(whole[place]))
    return result if outside is None else reader.map(lambda x: poison_if(outside, x), result)
