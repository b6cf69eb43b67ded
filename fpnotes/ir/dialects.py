"""Setting xDSL up to read what mlir-opt prints."""

import re
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects import arith, builtin, func, linalg, math, scf, tensor
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    result_def,
)
from xdsl.parser import Parser

# MLIR 17 and before had these names for the ops in which NaN wins.
OLD_NAMES = {"arith.maxf": "arith.maximumf", "arith.minf": "arith.minimumf"}


@irdl_op_definition
class _Freeze(IRDLOperation):
    name = "llvm.freeze"
    T: ClassVar = VarConstraint("T", AnyAttr())
    value = operand_def(T)
    result = result_def(T)
    assembly_format = "$value attr-dict `:` type($value)"


def read_module(text: str) -> builtin.ModuleOp:
    context = Context()
    for dialect in (
        builtin.Builtin,
        func.Func,
        arith.Arith,
        math.Math,
        linalg.Linalg,
        tensor.Tensor,
        scf.Scf,
    ):
        context.load_dialect(dialect)
    context.load_op(_Freeze)
    for old, new in OLD_NAMES.items():
        text = text.replace(f"= {old} ", f"= {new} ")
    # xDSL keeps a float as a Python float, which quiets a signalling NaN. So keep the bits too.
    text = re.sub(r"(?<=arith.constant )(0x\w+)(?= : b?f)", r'{bits = "\1"} \1', text)
    try:
        module = Parser(context, text).parse_module()
        module.verify()
    except Exception as error:  # xDSL raises many kinds, and each names the place or the op
        raise ValueError(f"this is not MLIR that fpnotes can read:\n{error}") from error
    return module
