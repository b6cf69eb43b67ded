"""Constants, and the ops that treat every element alike."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fpnotes.ir import arith
from fpnotes.ir.graph import OPS
from fpnotes.ir.tracing import Value, apply
from fpnotes.ir.unspecified import either, pattern, poison, poison_if
from fpnotes.mlir.reading.composed import COMPOSED, CONVERSIONS
from fpnotes.mlir.reading.flags import take_flags, with_flags
from fpnotes.mlir.reading.literals import constant_patterns, element_type
from fpnotes.mlir.reading.reader import (
    EMPTY,
    NotElementwise,
    Reader,
    reads,
    refuse_leftovers,
    require,
)
from fpnotes.mlir.reading.syntax import Operation
from fpnotes.mlir.reading.tokens import spelt
from fpnotes.mlir.reading.tosa import TOSA, rescaled
from fpnotes.numbers.types import Array, NumberType

# In the order of MLIR's enums, which the generic form prints as numbers.
_PREDICATES = {
    "arith.cmpi": "eq ne slt sle sgt sge ult ule ugt uge",
    "arith.cmpf": "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true",
}
_LLVM_ARITH = (
    "add:addi sub:subi mul:muli sdiv:divsi udiv:divui srem:remsi urem:remui and:andi or:ori "
    "xor:xori shl:shli ashr:shrsi lshr:shrui icmp:cmpi fcmp:cmpf fadd:addf fsub:subf fmul:mulf "
    "fdiv:divf frem:remf fneg:negf sext:extsi zext:extui trunc:trunci fpext:extf fptrunc:truncf "
    "sitofp fptosi uitofp fptoui bitcast select intr.smax:maxsi intr.smin:minsi intr.umax:maxui "
    "intr.umin:minui intr.maximum:maximumf intr.minimum:minimumf intr.maxnum:maxnumf "
    "intr.minnum:minnumf"
)
_LLVM_MATH = (
    "fabs:absf pow:powf copysign sqrt fma floor ceil trunc round roundeven ctpop exp exp2 log "
    "log2 log10 sin cos tan asin acos atan atan2 sinh cosh tanh"
)


def _renamed(dialect: str, pairs: str, ours: str) -> dict[str, str]:
    names = [pair.split(":") for pair in pairs.split()]
    return {f"{dialect}.{name[0]}": f"{ours}.{name[-1]}" for name in names}


# Other names for the same ops.
SYNONYMS = {
    **_renamed("llvm", _LLVM_ARITH, "arith"),
    **_renamed("llvm.intr", _LLVM_MATH, "math"),
    "vector.fma": "math.fma",
    "arith.maxf": "arith.maximumf",  # until release 17
    "arith.minf": "arith.minimumf",
    "math.abs": "math.absf",  # until release 15
    "std.select": "arith.select",  # in release 14
}
_CONSTANTS = ("arith.constant", "tosa.const", "tosa.const_shape", "llvm.mlir.constant")
_COMPUTED = {*OPS, *COMPOSED, *CONVERSIONS, *SYNONYMS} - set(_CONSTANTS)
_DIVIDES = ("arith.ceildivsi", "arith.ceildivui", "math.ipowi", "tosa.intdiv", "tosa.int_div")


@reads(*_CONSTANTS, elementwise=True)
def _constant(reader: Reader, op: Operation) -> Array:
    type, shape = element_type(op.result_types[0]), reader.shape(op.result_types[0])
    value = op.attributes.pop("values" if "values" in op.attributes else "value", [])
    patterns = constant_patterns(spelt(value[:1]), type)
    if len(set(patterns)) == 1:
        return reader.filled(shape, pattern(patterns[0], type).number)
    if reader.is_one_element:
        raise NotElementwise("a constant with different elements, or with none, is not elementwise")
    return reader.array([pattern(bits, type) for bits in patterns], shape)


@reads("ub.poison", "llvm.mlir.poison", "llvm.mlir.zero", elementwise=True)
def _poison_or_zero(reader: Reader, op: Operation) -> Array:
    type = element_type(op.result_types[0])
    value = pattern(0, type) if op.name.endswith("zero") else poison(type)
    return reader.filled(reader.shape(op.result_types[0]), value.number)


@reads("tensor.empty", "linalg.init_tensor", "llvm.mlir.undef", elementwise=True)
def _unspecified(reader: Reader, op: Operation, *dynamic: Array) -> Array:
    """Each element is some value, but nothing says which."""
    shape = reader.shape(op.result_types[0], dynamic)
    if reader.is_one_element:
        return reader.filled(shape, EMPTY)
    spoilt = poison(_result_type(op)).number
    result: Array = reader.map(arith.freeze, reader.filled(shape, spoilt))
    if op.name == "llvm.mlir.undef" and reader.is_after_passes:
        # Each use of an undef may see another value, so a pass may not rely on any of them.
        reader.read_as.update(dict.fromkeys(result.ravel().tolist(), spoilt))
    return result


@reads("llvm.intr.abs", "llvm.intr.ctlz", "llvm.intr.cttz", elementwise=True)
def _with_a_poison_flag(reader: Reader, op: Operation, source: Array) -> Array:
    is_abs, type = op.name == "llvm.intr.abs", _result_type(op)
    flag = op.word("is_int_min_poison" if is_abs else "is_zero_poison")
    if flag not in ("true", "false"):
        raise ValueError(f"{op.name} without its flag is not supported")

    def element(x: Value) -> Value:
        if is_abs:
            result, edge = arith.maxsi(x, pattern(0, type) - x), 1 << (type.width - 1)
        else:
            result, edge = COMPOSED[op.name.replace("llvm.intr", "math")](x), 0
        return poison_if(x == pattern(edge, type), result) if flag == "true" else result

    return reader.map(element, source)


@reads("llvm.intr.uadd.with.overflow")
def _with_overflow(reader: Reader, op: Operation, a: Array, b: Array) -> Array:
    return np.stack(reader.map(COMPOSED["arith.addui_extended"], a, b, results=2))


@reads("llvm.intr.fmuladd", elementwise=True)
def _fmuladd(reader: Reader, op: Operation, *operands: Array) -> Array:
    """LLVM may fuse it or not. MLIR lowers `vector.fma` to it, and relies on the fusing."""
    flags = take_flags(op)

    def compute(a: Value, b: Value, c: Value) -> Value:
        fused = arith.fma(a, b, c)
        return fused if reader.is_after_passes else either(fused, a * b + c)

    return reader.map(lambda *x: with_flags("math.fma", flags, compute, x, {}), *operands)


@reads("builtin.unrealized_conversion_cast", "tensor.cast", elementwise=True)
def _cast(reader: Reader, op: Operation, source: Array) -> Array:
    """It changes how the type is written, but not the elements."""
    before, after = element_type(op.operand_types[0]), _result_type(op)
    stated = reader.stated_shape(op.result_types[0])
    if stated == [1] and not source.ndim and op.name != "tensor.cast":
        source = source.reshape(1)  # LLVM has no vector without axes.
    elif not stated and source.shape == (1,) and op.name != "tensor.cast":
        source = source.reshape(())
    if before.mlir != after.mlir or (op.name != "tensor.cast" and len(stated) != source.ndim):
        raise ValueError(f"{op.name} from {op.operand_types[0]} is not supported")
    return source if before == after else reader.map(lambda x: arith.bitcast(x, after), source)


def _result_type(op: Operation) -> NumberType:
    return element_type(op.result_types[0])


@reads(*_COMPUTED, elementwise=True)
def _computed(reader: Reader, op: Operation, *operands: Array) -> Any:
    name = SYNONYMS.get(op.name, op.name)
    has_one_condition = name == "arith.select" and len(operands) == 3 and not operands[0].ndim
    if has_one_condition and operands[1].shape != operands[2].shape and not take_flags(op):
        return operands[1 if reader.integer(operands[0]) else 2]  # The condition picks a size.
    require(len({x.shape for x in operands[has_one_condition:]}) == 1)
    flags, compute = take_flags(op), _meaning(name, op)
    if len(op.results) > 1:
        if flags:
            raise ValueError(f"{op.name} has the flag {min(flags)}, which is not supported")
        return reader.map(compute, *operands, results=len(op.results))

    def element(*values: Value) -> Value:
        safe = _where_active(reader, name, values)
        return with_flags(name, flags, compute, safe, reader.contractible)

    return reader.map(element, *operands)


def _meaning(name: str, op: Operation) -> Callable[..., Any]:
    to = _result_type(op)
    if name in COMPOSED:
        return COMPOSED[name]
    if name in CONVERSIONS:
        return partial(CONVERSIONS[name], to=to)
    if OPS[name].converts:
        return lambda *values: apply(OPS[name], *values, to)
    if not OPS[name].predicates:
        return partial(apply, OPS[name])
    word = op.word("predicate")
    if not word:
        raise ValueError(f"{op.name} needs a predicate")
    return partial(
        apply, OPS[name], _PREDICATES[name].split()[int(word)] if word.isdigit() else word
    )


def _where_active(reader: Reader, name: str, values: tuple[Value, ...]) -> tuple[Value, ...]:
    """In a branch that is not taken, a division gets ones, so that it cannot trap."""
    may_trap = name in _DIVIDES or (name in OPS and OPS[name].undefined)
    if reader.active is None or not may_trap:
        return values
    if values[0].type.width == 1:
        raise ValueError(f"{name} of i1 in a branch is not supported")
    return tuple(arith.select(reader.active, x, 1) for x in values)


@reads(*TOSA, elementwise=True)
def _tosa(reader: Reader, op: Operation, *operands: Array) -> Array:
    """Sizes of 1 broadcast. A parameter such as a zero point is a tensor of one element."""
    main = operands[: {"tosa.mul": 2, "tosa.negate": 1}.get(op.name)]
    if len({x.ndim for x in main if x.size != 1}) > 1:
        raise ValueError(f"{op.name} of tensors of different ranks is not supported")
    require(all(x.size for x in operands))  # TOSA has no empty tensors.
    require(all(x.size == 1 for x in operands[len(main) :]))
    parameters = [np.array(x.flat[0]) for x in operands[len(main) :]]
    meaning = TOSA[op.name]
    if op.name == "tosa.apply_scale" and reader.is_after_passes:
        meaning = rescaled  # MLIR lowers `mul` to it, and relies on it outside TOSA's range.

    def element(*values: Value) -> Value:
        own = replace(op, attributes=dict(op.attributes))
        safe = _where_active(reader, op.name, values)
        result = meaning(*safe, to=_result_type(op), attributes=own.attributes)
        refuse_leftovers(own)
        return result

    result = reader.map(element, *main, *parameters)
    op.attributes = {}
    return result
