"""From MLIR text to a program: replay the function's ops on one traced element of each value."""

from dataclasses import replace
from typing import Any

from fpnotes.ir import arith
from fpnotes.ir.dialects import read_module
from fpnotes.ir.graph import OPS
from fpnotes.ir.program import Program
from fpnotes.ir.tracing import Value, apply, lowering
from fpnotes.numbers.encoding import from_bits
from fpnotes.numbers.types import FloatType, NumberType, number_type

# In the order of MLIR's enums, which is how xDSL stores them.
_PREDICATES = {
    "arith.cmpi": "eq ne slt sle sgt sge ult ule ugt uge",
    "arith.cmpf": "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true",
}
_SHAPE_OPS = ("arith.constant", "arith.maxui", "arith.cmpi", "tensor.dim")
_RETURNS = ("func.return", "linalg.yield", "scf.yield")

Elements = dict[Any, Value | None]  # None: a size, or a tensor that has no contents yet


def read_function(text: str) -> Program:
    module = read_module(text)
    while len(module.ops) == 1 and module.ops.first and module.ops.first.name == "builtin.module":
        module = module.ops.first  # type: ignore[assignment]
    found: list[Any] = list(module.ops)
    if [op.name for op in found] != ["func.func"]:
        listed = ", ".join(op.name for op in found[:5]) or "nothing"
        raise ValueError(f"expected one func.func, and found {listed}")
    (function,) = found
    if len(function.body.blocks) != 1 or not function.args:
        raise ValueError("expected a function with arguments, and a body of one block")

    def replay(*arguments: Value) -> Value:
        return _run_block(function.body.block, arguments, {})

    try:
        program = lowering(replay).trace(*(_element_type(x) for x in function.args))
    except TypeError as error:
        raise ValueError(f"this MLIR does not verify: {error}") from error
    names = tuple(x.name_hint or f"arg{x.index}" for x in function.args)
    names = names if len(set(names)) == len(names) else program.argument_names
    return replace(program, name=function.sym_name.data, argument_names=names)


def _element_type(value: Any) -> NumberType:
    return number_type(str(getattr(value.type, "element_type", value.type)))


def _run_block(block: Any, arguments: Any, elements: Elements) -> Value:
    elements.update(zip(block.args, arguments))
    *body, last = block.ops
    for op in body:
        if len(op.results) != 1:
            raise ValueError(f"{op.name} with {len(op.results)} results is not supported")
        elements[op.results[0]] = _run_op(op, elements)
    if last.name not in _RETURNS or len(last.operands) != 1:
        raise ValueError(f"expected a block to return one value, and it ends in {last}")
    return _contents(last, elements)[0]


def _contents(op: Any, elements: Elements) -> list[Value]:
    values = [elements.get(operand) for operand in op.operands]
    if any(value is None for value in values):
        raise ValueError(f"{op.name} reads an index, an empty tensor, or a value defined later")
    return [value for value in values if value is not None]


def _run_op(op: Any, elements: Elements) -> Value | None:
    on_sizes = any(str(x.type) == "index" for x in (*op.results, *op.operands))
    if op.name == "tensor.empty" or (on_sizes and op.name in _SHAPE_OPS):
        return None
    if op.name == "linalg.generic":
        _require_elementwise(op)
        return _run_block(op.body.block, [elements.get(x) for x in op.operands], elements)
    if op.name == "scf.if" and elements.get(op.cond) is None:
        # TOSA broadcasts a dynamic size like this. Either way, the elements are the same.
        first, second = (_run_block(region.block, [], elements) for region in op.regions)
        if first is second:
            return first
    if op.name == "builtin.unrealized_conversion_cast" and len(op.operands) == 1:
        (value,), to = _contents(op, elements), _element_type(op.results[0])
        if value.type.mlir == to.mlir:  # between ui8 and i8
            return value if value.type == to else arith.bitcast(value, to)
    if op.name not in OPS:
        raise ValueError(f"{op.name} is not supported. The ops are {', '.join(sorted(OPS))}.")
    attributes = _attributes(op)
    row, type = OPS[op.name], _element_type(op.results[0])
    if op.name == "arith.constant":
        if "bits" in attributes:
            return arith.constant(from_bits(int(attributes["bits"].data, 16), type), type)
        return _constant(attributes["value"], type)
    arguments: list[Any] = _contents(op, elements)
    if row.predicates:
        arguments.insert(0, _PREDICATES[op.name].split()[attributes["predicate"].value.data])
    return apply(row, *arguments, *[type] * row.converts)


def _attributes(op: Any) -> dict[str, Any]:
    attributes = op.attributes | op.properties
    for name, value in attributes.items():
        if name not in ("value", "bits", "predicate") and not str(value).endswith("<none>"):
            raise ValueError(f"{op.name} has {name} = {value}, which fpnotes does not model")
    return attributes


def _constant(attribute: Any, type: NumberType) -> Value:
    if hasattr(attribute, "is_splat"):
        if not attribute.is_splat():
            raise ValueError("arith.constant with different elements is not supported")
        number = attribute.get_values()[0]
    else:
        number = attribute.value.data
    if isinstance(type, FloatType):
        return arith.constant(number, type)
    return arith.constant(from_bits(number % (1 << type.width), type), type)


def _require_elementwise(op: Any) -> None:
    """Each operand is read at the result's own index, or is broadcast from a size of 1."""
    if any("parallel" not in str(kind) for kind in op.iterator_types):
        raise ValueError("linalg.generic with a reduction iterator is not elementwise")
    for operand, indexing in zip(op.operands, op.indexing_maps):
        indices = [str(index) for index in indexing.data.results]
        sizes = operand.type.get_shape() if indices else ()
        may_be_one = (1, -1) if op.parent_op().name == "scf.if" else (1,)
        fits = all(
            index == f"d{axis}" or (index == "0" and max(size, -1) in may_be_one)
            for axis, (index, size) in enumerate(zip(indices, sizes))
        )
        if not fits:
            raise ValueError(f"linalg.generic with the map {indexing} is not elementwise")
