"""A program as a Z3 formula: the twin of `running`."""

from collections.abc import Sequence
from typing import NamedTuple

from fpnotes.ir.program import Program
from fpnotes.ir.theory import Inexpressible, Term, Theory
from fpnotes.numbers.types import FloatType


class Symbol(NamedTuple):
    bits: Term
    poison: Term


def encode(z: Theory, program: Program, arguments: Sequence[Symbol]) -> Symbol:
    """The program's result. Undefined behaviour counts as a poison result, as it does in a run."""
    values, undefined = list(arguments), []
    for step in program.steps:
        op, operands = step.op, [values[index] for index in step.operands]
        if op.smt is None:
            raise Inexpressible(f"Z3 has no {op}")
        data = [
            z.as_float(x.bits, step.source) if op.reads == "float" else x.bits for x in operands
        ]
        result, poisons = op.smt(z, step, *data), [x.poison for x in operands]
        if isinstance(step.type, FloatType) and z.is_fp(result):
            result = z.as_bits(result, step.type)
        if op.name == "llvm.freeze":
            result, poisons = z.If(poisons[0], z.choice(step.type.width), result), []
        if op.name == "arith.select":
            poisons = [poisons[0], z.If(data[0] == 1, poisons[1], poisons[2])]
        if op.poison:
            poisons.append(op.poison.smt(z, step, *data))
        if op.undefined:
            undefined += [op.undefined.smt(z, step, *data), operands[-1].poison]
        values.append(Symbol(result, z.Or(z.false, *poisons)))
    bits, poison = values[program.result]
    return Symbol(bits, z.Or(poison, *undefined))
