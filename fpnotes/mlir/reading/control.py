"""Branches and loops."""

import math
import operator
from collections.abc import Sequence
from functools import reduce

from fpnotes.ir import arith
from fpnotes.ir.tracing import Value
from fpnotes.ir.unspecified import poison_if
from fpnotes.mlir.reading.affine import AffineMap, affine_map, map_of
from fpnotes.mlir.reading.reader import Misfit, Reader, reads, require
from fpnotes.mlir.reading.syntax import Operation
from fpnotes.numbers.types import Array


@reads("scf.if", elementwise=True)
def _if(reader: Reader, op: Operation, condition: Array) -> list[Array]:
    """If the data decide, both branches are recorded, and a select takes one."""

    def branch(index: int) -> list[Array]:
        return reader.run(op.regions[index]) if op.regions[index].items else []

    reader.decided_by(op, op.operands)
    known = reader.known(condition)
    if known is not None:
        return branch(0 if known else 1)
    taken = reader.value(condition)
    reader.undefined_if(arith.xori(taken, taken))  # This is false, unless it is poison.
    try:
        with reader.only_if(taken):
            first = branch(0)
        with reader.only_if(~taken):
            second = branch(1)
        require([x.shape for x in first] == [x.shape for x in second])
    except Misfit as error:
        raise ValueError("scf.if whose sizes depend on the data is not supported") from error
    return [reader.map(arith.select, condition, a, b) for a, b in zip(first, second)]


@reads("scf.for")
def _for(reader: Reader, op: Operation, *operands: Array) -> list[Array]:
    start, stop, step = map(reader.integer, operands[:3])
    require(step > 0, "a loop whose step is not positive")
    reader.decided_by(op, op.operands[:3])
    if reader.are_literal(op.operands[2:3]):
        reader.steps.add(step)
    type, carried = reader.value(operands[0]).type, list(operands[3:])
    for i in range(start, stop, step):
        carried = reader.run(op.regions[0], [reader.index(i, type), *carried])
    return carried


@reads("affine.apply", "affine.min", "affine.max", elementwise=True)
def _affine(reader: Reader, op: Operation, *operands: Array) -> Array:
    results = _applied(reader, affine_map(str(op.attributes.pop("map")[0])), operands)
    return reader.scalar(reduce(arith.minsi if op.name == "affine.min" else arith.maxsi, results))


@reads("affine.delinearize_index", elementwise=True)
def _delinearize(reader: Reader, op: Operation, index: Array, *dynamic: Array) -> list[Array]:
    """The basis may begin with a bound on the first result, which is only a hint."""
    if "static_basis" in op.attributes:
        basis = reader.merged(op.integers("static_basis"), iter(dynamic))
    else:  # Before release 20, all of it was in operands.
        basis = list(map(reader.integer, dynamic))
    require(all(size > 0 for size in basis), "a basis that is not positive")
    inner = basis[len(basis) - len(op.results) + 1 :]
    digits = [f"d0 floordiv {math.prod(inner[i:])}" for i in range(len(op.results))]
    digits[1:] = [f"({digit}) mod {size}" for digit, size in zip(digits[1:], inner)]
    return list(map(reader.scalar, _applied(reader, map_of(1, digits), [index])))


def _applied(reader: Reader, affine: AffineMap, operands: Sequence[Array]) -> list[Value]:
    def divisor(x: Value) -> Value:
        reader.undefined_if(x <= 0)
        safe = arith.maxsi(x, 1)
        return safe if reader.active is None else arith.select(reader.active, safe, 1)

    known = [n for n in map(reader.known, operands) if n is not None and 0 < n < 2**16]
    if len(known) == len(operands):  # These are loop counters and sizes, and this way is quicker.
        return [reader.value(reader.index(n)) for n in affine(known)]
    results, overflows = affine.traced(list(map(reader.value, operands)), divisor)
    overflows = [x for x in overflows if reader.known(x.number) != 0]
    # MLIR simplifies a map as if nothing overflowed, so only the original has to keep in range.
    if reader.is_after_passes or not overflows:
        return results
    return [poison_if(reduce(operator.or_, overflows), x) for x in results]
