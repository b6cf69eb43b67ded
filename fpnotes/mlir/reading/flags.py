"""Overflow and fast-math flags. A broken promise gives poison, and a licence is a free choice."""

import math
import operator
import re
from collections.abc import Callable, Sequence
from functools import reduce

from fpnotes.ir import arith
from fpnotes.ir.tracing import Value
from fpnotes.ir.unspecified import either, either_zero, pattern, poison_if
from fpnotes.mlir.reading.composed import high_half, resized
from fpnotes.mlir.reading.syntax import Operation
from fpnotes.mlir.reading.tokens import spelt
from fpnotes.numbers.types import FloatType

# Each value that an op with `contract` gave, with that op's name and operands.
Contractible = dict[int, tuple[str, Sequence[Value]]]

_UNBOUNDED = ("fast", "reassoc", "arcp", "afn")
_UNITS = {
    **dict.fromkeys(["exact", "isExact"], "exact"),
    **dict.fromkeys(["nneg", "nonNeg"], "nneg"),
    "isDisjoint": "disjoint",
}
# In these, the sign of a zero operand can change a result that is no zero.
_SEES_THE_SIGN = ("divf", "copysign", "atan2", "powf", "fpowi", "rsqrt")


def take_flags(op: Operation, reorders: bool = False) -> set[str]:
    """Take the flags out of the op's attributes. Only an op that `reorders` may have `reassoc`."""
    flags: set[str] = set()
    for name in list(op.attributes):
        said = name + spelt(op.attributes[name])
        if listed := re.fullmatch(r"(?:fastmath|overflow).*<([\w,]*)>", said):
            flags.update(listed[1].split(","))
        elif bits := re.fullmatch(r"overflowFlags([0-3]):i32", said):
            flags.update(flag for bit, flag in [(1, "nsw"), (2, "nuw")] if int(bits[1]) & bit)
        elif said in _UNITS:
            flags.add(_UNITS[said])
        else:
            continue
        del op.attributes[name]
    for flag in _UNBOUNDED:
        if flag in flags and not (reorders and flag == "reassoc"):
            raise ValueError(
                f"{op.name} has the flag {flag}, which is not supported: "
                "it allows other results, and sets no bound on them"
            )
    if unknown := flags - {"none", "reassoc", "contract", "nnan", "ninf", "nsz", *_BROKEN}:
        raise ValueError(f"{op.name} has the flag {min(unknown)}, which is not supported")
    return flags - {"none"}


def with_flags(
    name: str,
    flags: set[str],
    compute: Callable[..., Value],
    operands: Sequence[Value],
    contractible: Contractible,
) -> Value:
    """What the op `name` gives under these flags. Without them it gives `compute(*operands)`."""
    op = name.partition(".")[2]
    if "nsz" in flags and op in _SEES_THE_SIGN:
        operands = [either_zero(x) if _is_float(x) else x for x in operands]
    result = compute(*operands)
    if "contract" in flags:
        result = _contracted(op, operands, result, contractible)
    for flag in sorted(flags & set(_BROKEN)):
        if op not in _BROKEN[flag]:
            raise ValueError(f"{name} has the flag {flag}, which is not supported")
        result = poison_if(_BROKEN[flag][op](result, *operands), result)
    result = promised(flags, result, [] if op == "select" else operands)
    if "contract" in flags:
        contractible[result.number] = op, operands
    return result


def promised(flags: set[str], result: Value, operands: Sequence[Value] = ()) -> Value:
    """The result under `nnan`, `ninf` and `nsz`."""
    floats = [x for x in (result, *operands) if _is_float(x)]
    broken = [x != x for x in floats if "nnan" in flags]
    broken += [abs(x) == math.inf for x in floats if "ninf" in flags and x.type.has_infinity]
    if "nsz" in flags and _is_float(result):
        result = either_zero(result)
    return poison_if(reduce(operator.or_, broken), result) if broken else result


def _is_float(x: Value) -> bool:
    return isinstance(x.type, FloatType)


def _contracted(op: str, operands: Sequence[Value], plain: Value, made: Contractible) -> Value:
    """Where this op and the one before it both allow it, the rounding between them may go."""
    result = plain
    for place, operand in enumerate(operands):
        before, inputs = made.get(operand.number, ("", ()))
        if before == "mulf" and op in ("addf", "subf"):
            (a, b), other = inputs, operands[1 - place]
            if op == "subf":
                a, other = (a, -other) if place == 0 else (-a, other)
            # The product's own flags may have made it poison, and fusing does not undo that.
            fused = poison_if(arith.cmpf("false", operand, operand), arith.fma(a, b, other))
            result = either(result, fused)
        elif (before, op) == ("truncf", "extf") and inputs[0].type == plain.type:
            result = either(result, inputs[0])
        elif (before, op) == ("sqrt", "divf") and place == 1:
            raise ValueError("the flag contract on a division by a square root is not supported")
    return result


def _negative(x: Value) -> Value:
    return arith.cmpi("slt", x, pattern(0, x.type))


def _sign_bits(x: Value) -> Value:
    return arith.select(_negative(x), pattern(-1, x.type), pattern(0, x.type))


# For each op: when is the promise broken? They take the result, and then the operands.
_Tests = dict[str, Callable[..., Value]]
NO_SIGNED_WRAP: _Tests = {
    "addi": lambda r, a, b: _negative((r ^ a) & (r ^ b)),
    "subi": lambda r, a, b: _negative((a ^ b) & (r ^ a)),
    "muli": lambda r, a, b: high_half(a, b, signed=True) != _sign_bits(r),
    "shli": lambda r, a, b: arith.shrsi(r, b) != a,
    "trunci": lambda r, a: resized(r, a.type) != a,
}
_NO_UNSIGNED_WRAP: _Tests = {
    "addi": lambda r, a, b: arith.cmpi("ult", r, a),
    "subi": lambda r, a, b: arith.cmpi("ult", a, b),
    "muli": lambda r, a, b: high_half(a, b, signed=False) != pattern(0, r.type),
    "shli": lambda r, a, b: arith.shrui(r, b) != a,
    "trunci": lambda r, a: resized(r, a.type, signed=False) != a,
}
_EXACT: _Tests = {
    **dict.fromkeys(["divsi", "divui"], lambda r, a, b: r * b != a),
    **dict.fromkeys(["shrsi", "shrui"], lambda r, a, b: r << b != a),
}
_NOT_NEGATIVE: _Tests = dict.fromkeys(
    ["extui", "uitofp", "index_castui"], lambda r, a: _negative(a)
)
_DISJOINT: _Tests = {"ori": lambda r, a, b: a & b != pattern(0, r.type)}
_BROKEN = {
    "nsw": NO_SIGNED_WRAP,
    "nuw": _NO_UNSIGNED_WRAP,
    "exact": _EXACT,
    "nneg": _NOT_NEGATIVE,
    "disjoint": _DISJOINT,
}
