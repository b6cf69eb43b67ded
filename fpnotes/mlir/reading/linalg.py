"""`linalg`: each op is a nest of loops around its region, and the nest is unrolled.

In the generic form a named op shows its region too, so only its indexing maps are spelt out here.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fpnotes.ir.orders import ORDER_MATTERS
from fpnotes.mlir.reading.affine import AffineMap, affine_map, map_of
from fpnotes.mlir.reading.literals import element_type
from fpnotes.mlir.reading.reader import NotElementwise, Reader, reads, require
from fpnotes.mlir.reading.syntax import Operation
from fpnotes.mlir.reading.tokens import spelt, split
from fpnotes.numbers.types import Array

_ELEMENTWISE = (
    "fill copy map select add sub mul div div_unsigned max min powf exp log abs ceil floor negf "
    "reciprocal round sqrt rsqrt square tanh erf"
)
_POOLINGS = [
    f"linalg.pooling_{layout}_{kind}"
    for layout in ("nhwc", "nchw", "nwc", "ncw", "ndhwc")
    for kind in ("sum", "max", "min", "max_unsigned", "min_unsigned")
]
# As in `einsum`. The last operand is the result.
_PRODUCTS = {
    "linalg.dot": "k,k,",
    "linalg.matvec": "mk,k,m",
    "linalg.vecmat": "k,kn,n",
    "linalg.matmul": "mk,kn,mn",
    "linalg.batch_matmul": "bmk,bkn,bmn",
}


class _Nest(NamedTuple):
    maps: list[AffineMap]  # one for each operand
    reduces: bool
    parallel: Sequence[int] = ()  # the loops that the text calls so


def _listed_maps(op: Operation) -> list[AffineMap]:
    (listed,) = op.attributes.pop("indexing_maps")
    return [affine_map(str(part[0])) for part in split(listed.items)]


@reads("linalg.generic", elementwise=True)
def _generic(reader: Reader, op: Operation, *operands: Array) -> list[Array]:
    kinds = [spelt(part) for part in split(op.attributes.pop("iterator_types")[0].items)]
    if not all("parallel" in kind or "reduction" in kind for kind in kinds):
        raise ValueError(f"linalg.generic with the iterators {', '.join(kinds)} is not supported")
    reduces = any("reduction" in kind for kind in kinds)
    parallel = [loop for loop, kind in enumerate(kinds) if "parallel" in kind]
    return _run(reader, op, operands, _Nest(_listed_maps(op), reduces, parallel))


@reads(*(f"linalg.{name}" for name in _ELEMENTWISE.split()), elementwise=True)
def _elementwise(reader: Reader, op: Operation, *operands: Array) -> list[Array]:
    maps = [map_of(operands[-1].ndim, range(x.ndim)) for x in operands]
    return _run(reader, op, operands, _Nest(maps, reduces=False))


@reads("linalg.reduce", "linalg.broadcast")
def _along_axes(reader: Reader, op: Operation, *operands: Array) -> list[Array]:
    axes, rank = op.integers("dimensions"), max(x.ndim for x in operands)
    whole, part = range(rank), [axis for axis in range(rank) if axis not in axes]
    maps = [map_of(rank, whole if x.ndim == rank else part) for x in operands]
    return _run(reader, op, operands, _Nest(maps, reduces=op.name == "linalg.reduce"))


@reads("linalg.transpose")
def _transpose(reader: Reader, op: Operation, source: Array, result: Array) -> Array:
    moved = source.transpose(op.integers("permutation"))
    require(moved.shape == result.shape)
    return moved


@reads(*_PRODUCTS)
def _product(reader: Reader, op: Operation, *operands: Array) -> list[Array]:
    indices = _PRODUCTS[op.name].split(",")
    loops = indices[-1] + "k"
    maps = [map_of(len(loops), [loops.index(letter) for letter in word]) for word in indices]
    if "indexing_maps" in op.attributes:
        maps = _listed_maps(op)
    return _run(reader, op, operands, _Nest(maps, reduces=True))


@reads(*_POOLINGS)
def _pooling(reader: Reader, op: Operation, *operands: Array) -> list[Array]:
    """The loops are those of the result, and then those of the window."""
    layout = op.name.split("_")[1]
    spatial = [axis for axis, letter in enumerate(layout) if letter not in "nc"]
    strides, dilations = (
        op.integers(name) if name in op.attributes else [1] * len(spatial)
        for name in ("strides", "dilations")
    )
    rank, loops = len(layout), len(layout) + len(spatial)
    read: list[int | str] = list(range(rank))
    for i, axis in enumerate(spatial):
        read[axis] = f"d{axis} * {strides[i]} + d{rank + i} * {dilations[i]}"
    maps = [map_of(loops, axes) for axes in (read, range(rank, loops), range(rank))]
    return _run(reader, op, operands, _Nest(maps, reduces=True))


@reads("linalg.index")
def _index(reader: Reader, op: Operation) -> Array:
    return reader.index(reader.point[int(op.word("dim"))])


def _run(reader: Reader, op: Operation, operands: Sequence[Array], nest: _Nest) -> list[Array]:
    arguments = reader.block(op.regions[0])[0]
    if len(nest.maps) != len(operands) or not op.results:
        raise ValueError(f"{op.name} needs a map for each operand, and tensors for its results")
    types = [element_type(type) for _, type in arguments]
    if types != [element_type(type) for type in op.operand_types[: len(types)]]:
        raise ValueError(f"the block's arguments do not match the operands of {op.name}")
    if reader.is_one_element:
        return _one_element(reader, op, operands, nest)
    lengths = _loop_lengths(operands, nest.maps)
    inputs, results = operands[: -len(op.results)], [x.copy() for x in operands[-len(op.results) :]]
    outer = reader.point
    writers: dict[tuple[int, tuple[int, ...]], list[int]] = {}
    for point in np.ndindex(*lengths):
        reader.point, first_new = point, reader.trace.count
        places = [index(point) for index in nest.maps]
        for place, array in zip(places, operands):
            is_inside = all(0 <= i < size for i, size in zip(place, array.shape))
            require(is_inside, "a loop whose range goes outside a tensor")
        given = [np.array(x[place]) for x, place in zip([*inputs, *results], places)]
        yielded = reader.run(op.regions[0], given[: len(arguments)])
        writer = [point[loop] for loop in nest.parallel]
        for result, place, value in zip(results, places[len(inputs) :], yielded):
            if writers.setdefault((id(result), place), writer) != writer and result[place] != value:
                raise ValueError(f"parallel iterations of {op.name} race to write one element")
            if nest.reduces and value >= first_new:
                _mark_link(reader, int(result[place]), int(value))
            result[place] = value
    reader.point = outer
    return results


def _mark_link(reader: Reader, before: int, after: int) -> None:
    """The iterations of a reduction may run in any order."""
    step = reader.trace.step_of(after)
    if step and step.op.name in ORDER_MATTERS and before in step.operands:
        reader.trace.allow_any_order(reader.value(after))


def _loop_lengths(operands: Sequence[Array], maps: Sequence[AffineMap]) -> list[int]:
    lengths: dict[int, int] = {}
    for array, index in zip(operands, maps):
        if len(index.results) != array.ndim:
            raise ValueError(f"the map {index} does not match its operand")
        for loop, size in zip(index.plain_inputs(), array.shape):
            require(loop is None or lengths.setdefault(loop, size) == size)
    if len(lengths) != len(maps[0].inputs):
        raise ValueError("a loop whose length no operand gives is not supported")
    return [lengths[loop] for loop in sorted(lengths)]


def _one_element(
    reader: Reader, op: Operation, operands: Sequence[Array], nest: _Nest
) -> list[Array]:
    """Each operand has to be read at the result's own index, or be broadcast from a size of 1."""
    if nest.reduces:
        raise NotElementwise(f"{op.name} with a reduction iterator is not elementwise")
    for place, (array, index) in enumerate(zip(operands, nest.maps)):
        loops, is_result = index.plain_inputs(), place >= len(operands) - len(op.results)
        fits = all(
            loop == axis or (size == 1 and index.is_zero(axis) and not is_result)
            for axis, (loop, size) in enumerate(zip(loops, array.shape))
        )
        if not fits or (is_result and len(loops) != len(index.inputs)):
            raise NotElementwise(f"{op.name} that reads at {index} is not elementwise")
    shape = _loop_lengths(operands, nest.maps)
    if not math.prod(shape):
        return list(operands[-len(op.results) :])
    arguments = len(reader.block(op.regions[0])[0])
    with reader.standing_for(math.prod(shape)):
        yielded = reader.run(op.regions[0], [np.array(x.flat[0]) for x in operands[:arguments]])
    return [reader.filled(shape, value) for value in yielded]
