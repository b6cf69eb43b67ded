import pickle

import numpy as np
import pytest

import fpnotes as fp
from fpnotes import arith
from fpnotes.kernels import shift
from tests.judges import every_op, operands
from tests.mlir.real import need


@pytest.mark.parametrize("type", ["f32", "bf16", "i9", "u64"])
def test_every_op_means_the_same_in_machine_code(type):
    need(22)
    for program in every_op(type, few_predicates=True):
        arguments = [x[:400] for x in operands(type, len(program.argument_types), 100)]
        arguments = [
            x if x.dtype == t.dtype else x > 0 for x, t in zip(arguments, program.argument_types)
        ]
        name = program.steps[-1].op.name
        allow = ["zero_sign"] * ("num" in name)
        if "num" in name:  # LLVM may give NaN for a signalling NaN
            arguments = [fp.round_to(np.asarray(x, float), type) for x in np.float32(arguments)]
        got = fp.mlir.compile(program, release=22)(*arguments)
        fp.assert_ulp(got, program(*arguments), ulp=name == "math.log", allow=allow)


def test_a_compiled_kernel_takes_what_a_program_does():
    need(22)
    kernel = pickle.loads(pickle.dumps(fp.mlir.compile(shift.with_select.trace("i16", "i16"))))
    assert kernel(np.arange(8, dtype=np.int16)[::-2], [[1], [2]]).tolist() == [
        [4, 3, 2, 1],
        [2, 1, 1, 0],
    ]
    assert kernel(np.int16([]), 1).shape == (0,)
    with pytest.raises(TypeError, match="expected i16"):
        kernel(np.int8([1]), 1)


def test_text_may_use_ops_that_only_the_compiler_knows():
    need(22)
    text = "func.func @tanhf(%x: f32) -> f32 {\r\n%0 = math.tanh %x : f32\r\nreturn %0 : f32 }"
    assert fp.mlir.compile(text)(100.0) == 1


def test_a_division_by_zero_does_not_kill_the_process():
    need(22)
    text = str(fp.lowering(lambda a, b: a / b).trace("i32", "i32"))
    assert fp.mlir.compile(text)([7, 7, -(2**31)], [2, 0, -1]).tolist() == [3, None, None]


def test_a_failing_tool_speaks_for_itself():
    need(22)
    with pytest.raises(RuntimeError, match="(?s)mlir-opt.*error.*bogus"):
        fp.mlir.compile("func.func @f(%x: f32) -> f32 { bogus }")
    with pytest.raises(TypeError, match="LLVM has no f8E5M2"):
        fp.mlir.compile(fp.lowering(arith.negf).trace("e5m2"))


def test_a_missing_tool_gets_the_install_command(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    for release, package in (None, "mlir-22-tools llvm-22"), (19, "mlir-19-tools llvm-19"):
        with pytest.raises(FileNotFoundError, match=f"apt-get install {package}"):
            fp.mlir.compile(shift.with_and.trace("i8", "i8"), release=release)
    with pytest.raises(ValueError, match="major version"):
        fp.mlir.compile("", release="22; ls")
    with pytest.raises(TypeError, match="trace"):
        fp.mlir.compile(shift.with_and)
