"""From MLIR to machine code for this processor, and to a kernel that calls it."""

import ctypes
import os
import platform
import re
import tempfile
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib.resources import files
from shutil import which
from typing import Any

import numpy as np

from fpnotes.ir.program import Program, bind
from fpnotes.ir.reading import parse
from fpnotes.ir.toolchain import find_release, run, run_tool
from fpnotes.numbers.arrays import with_poison
from fpnotes.numbers.types import Array, FloatType, NumberType, number_type

ENTRY = "fpnotes_kernel"  # a user's name might be libm's too
_LLVM_FLOATS = {"f16": "half", "bf16": "bfloat", "f32": "float", "f64": "double"}
# What older releases call things: (before this release, today's name, theirs).
_OLD_SPELLINGS = (
    (15, "func.func", "func"),
    (15, "arith.select", "select"),
    (16, "math.absf", "math.abs"),
    (18, "arith.maximumf", "arith.maxf"),
    (18, "arith.minimumf", "arith.minf"),
)
# To the LLVM dialect: (from this release, before this one, passes).
_PASSES = (
    (19, 99, "expand-strided-metadata lower-affine convert-scf-to-cf convert-vector-to-llvm"),
    (14, 99, "convert-math-to-llvm convert-math-to-libm convert-arith-to-llvm"),
    (14, 15, "convert-std-to-llvm"),
    (19, 99, "finalize-memref-to-llvm"),
    (15, 99, "convert-func-to-llvm"),
    (19, 99, "convert-cf-to-llvm convert-ub-to-llvm"),
    (14, 99, "reconcile-unrealized-casts"),
)


def compile(program_or_text: Program | str, *, release: int | None = None) -> "Compiled":
    """A kernel backed by machine code from the installed MLIR and LLVM.

    Machine code has no poison: where the program has it, the result is whatever the processor
    gave. Text is one function of scalars, or anything that `parse` reads. `release` is a major
    version such as 22; by default it is the newest installed.
    """
    version, program = find_release(release), program_or_text
    if isinstance(program, str):
        text = run_tool("mlir-opt", version, text=program)
        heads = re.findall(r'func @([\w$.]+|".*?")\((.*?)\) -> (\S+) .*\{$', text, re.M)
        if len(heads) != 1:
            raise ValueError(
                f"expected one public function with one result, and found {len(heads)}"
            )
        name, arguments, result = heads[0]
        # An integer division can kill the process, so we have to understand a program with one.
        if "<" not in arguments + result and not re.search(r"(div|rem)[su]i\b", text):
            types = [number_type(t) for t in [*re.findall(r"%\w+: (\w+)", arguments), result]]
            return Compiled(text.replace(f"@{name}(", f"@{ENTRY}("), tuple(types), version)
        program = parse(text)
    if not isinstance(program, Program):
        raise TypeError(
            f"compile needs MLIR text or a program, not {program!r}: use .trace(*types)"
        )
    text = str(replace(program, name=ENTRY))
    for before, today, theirs in _OLD_SPELLINGS:
        text = text.replace(today, theirs) if version < before else text
    guard = program if any(step.op.undefined for step in program.steps) else None
    return Compiled(text, (*program.argument_types, program.result_type), version, guard)


@dataclass(frozen=True, repr=False)
class Compiled:
    """A kernel. It pickles as its text, and another process compiles that again."""

    _text: str
    _types: tuple[NumberType, ...]  # the arguments', then the result's
    _release: int
    _guard: Program | None = None  # tells which inputs might trap

    def __post_init__(self) -> None:
        if len(self._types) < 2:
            raise ValueError("expected a function with arguments")
        _build(self._text, self._types, self._release)

    def __call__(self, *arguments: Any) -> Array:
        columns, shape = bind("the compiled kernel", self._types[:-1], arguments)
        if any(column.poison is not None for column in columns):
            raise ValueError("machine code has no poison, and this input is masked")
        inputs = [column.data for column in columns]
        if self._guard is None:
            return self._run(inputs).reshape(shape)
        unsafe = np.ma.getmaskarray(self._guard(*inputs))
        result = np.zeros(unsafe.shape, self._types[-1].dtype)
        result[~unsafe] = self._run([x[~unsafe] for x in inputs])
        return with_poison(result.reshape(shape), unsafe.reshape(shape))

    def _run(self, inputs: list[Array]) -> Array:
        result = np.empty(inputs[0].shape, self._types[-1].dtype)
        arrays = [np.require(x, requirements=["C", "A"]) for x in (*inputs, result)]
        if result.size:
            loop = _build(self._text, self._types, self._release)
            loop(*map(ctypes.c_uint64, [result.size, *(x.ctypes.data for x in arrays)]))
        return result

    def __repr__(self) -> str:
        return f"<machine code from MLIR {self._release}>"


@lru_cache(maxsize=256)
def _build(text: str, types: tuple[NumberType, ...], release: int) -> Any:
    loop = _loop(types, release)
    llvm = to_llvm(text, release) + loop
    if not (linker := which(os.environ.get("CC", "cc"))):
        raise FileNotFoundError("no C compiler was found. Install one with: apt-get install gcc")
    flags = ["-O2", "-mcpu=native", "-relocation-model=pic", "-filetype=obj"]
    if platform.machine() == "x86_64":
        flags.append("-mattr=-avx512bf16,-avxneconvert")  # their rounding flushes subnormals
    with tempfile.TemporaryDirectory() as folder:
        code, library = f"{folder}/kernel.o", f"{folder}/kernel.so"
        run_tool("llc", release, *flags, "-o", code, text=llvm)
        helpers = (files("fpnotes.ir") / "bf16.c").read_text()
        run([linker, "-O2", "-shared", "-fPIC", "-o", library, code, "-xc", "-", "-lm"], helpers)
        return ctypes.CDLL(library).fpnotes_loop


def to_llvm(text: str, release: int) -> str:
    passes = [
        f"--{p}" for low, end, names in _PASSES if low <= release < end for p in names.split()
    ]
    lowered = run_tool("mlir-opt", release, *passes, text=text)
    return run_tool("mlir-translate", release, "--mlir-to-llvmir", text=lowered)


def _loop(types: tuple[NumberType, ...], release: int) -> str:
    """LLVM IR that calls the kernel on each element. It takes a count, then addresses."""
    body, operands = [], []
    for i, type in enumerate(types):
        if isinstance(type, FloatType) and type.name not in _LLVM_FLOATS:
            raise TypeError(f"LLVM has no {type}. It has {', '.join(_LLVM_FLOATS)} and integers.")
        own = _LLVM_FLOATS.get(type.name, type.mlir)
        stored = _LLVM_FLOATS.get(type.name, f"i{8 * type.dtype.itemsize}")
        pointer = "ptr" if release >= 15 else f"{stored}*"
        body.append(f"%base{i} = inttoptr i64 %array{i} to {pointer}")
        body.append(f"%at{i} = getelementptr {stored}, {pointer} %base{i}, i64 %index")
        if i < len(types) - 1:
            body.append(f"%stored{i} = load {stored}, {pointer} %at{i}")
            body.append(
                f"%x{i} = {'bitcast' if own == stored else 'trunc'} {stored} %stored{i} to {own}"
            )
            operands.append(f"{own} %x{i}")
        else:
            extend = "bitcast" if own == stored else "sext" if type.min < 0 else "zext"
            body.append(f"%result = call {own} @{ENTRY}({', '.join(operands)})")
            body.append(f"%wide = {extend} {own} %result to {stored}")
            body.append(f"store {stored} %wide, {pointer} %at{i}")
    arrays = "".join(f", i64 %array{i}" for i in range(len(types)))
    lines = "\n  ".join(body)
    return f"""
define void @fpnotes_loop(i64 %count{arrays}) {{
entry:
  br label %loop
loop:
  %index = phi i64 [0, %entry], [%next, %loop]
  {lines}
  %next = add i64 %index, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %loop, label %done
done:
  ret void
}}
"""
