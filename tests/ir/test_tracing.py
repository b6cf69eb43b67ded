import math
import pickle

import numpy as np
import pytest
import torch

import fpnotes as fp
from fpnotes import arith
from fpnotes.kernels import cast, exp, shift

POISON_THEN_ONE = np.ma.array(np.int8([7, 1]), mask=[True, False])


def test_only_select_and_freeze_stop_poison():
    no = np.array([False, False])
    assert arith.select(no, POISON_THEN_ONE, 3).tolist() == [3, 3]
    assert arith.select(~no, POISON_THEN_ONE, 3).tolist() == [None, 1]
    assert arith.select(arith.trunci(POISON_THEN_ONE, "i1"), np.int8(3), 3).tolist() == [None, 3]
    assert arith.andi(POISON_THEN_ONE, 0).tolist() == [None, 0]
    assert type(arith.freeze(POISON_THEN_ONE)) is np.ndarray


def test_undefined_behaviour_is_not_stopped_by_select():
    guarded = fp.lowering(lambda a, b: arith.select(b != 0, a / b, 0))
    assert guarded(np.int8([7, -7]), np.int8([0, 2])).tolist() == [None, -3]


def test_a_result_is_plain_unless_it_holds_poison():
    assert type(shift.with_and(np.int8([5]), np.int8([1]))) is np.ndarray
    poisoned = shift.with_and(np.int8([5, 5]), np.int8([0, 1]))
    assert poisoned.fill_value == 0 and poisoned.filled().tolist() == [0, 3]


def test_the_type_picks_the_operator():
    compare, halve = fp.lowering(lambda x: x > 1), fp.lowering(lambda x: x >> 1)
    assert "sgt" in str(compare.trace("i8")) and "ugt" in str(compare.trace("u8"))
    assert halve(np.uint8([254])) == 127 and halve(np.int8([-2])) == -1
    assert "une" in str(fp.lowering(lambda x: x != x).trace("f32"))
    assert fp.lowering(lambda x: np.float32(2) - x)(np.float32([0.5])) == 1.5


def test_arguments_as_users_give_them():
    x = np.arange(-6, 6, dtype=np.int16)
    want = shift.with_select(x, np.full(12, 2, np.int16)).tolist()
    for value in torch.tensor(x), x.astype(">i2"), np.repeat(x, 2)[::2], list(x):
        assert shift.with_select(value, 2).tolist() == want
    assert shift.with_select(x[:, None], [1, 2, 3]).shape == (12, 3)
    assert exp.sound(np.zeros((0, 3), np.float32)).shape == (0, 3)
    assert cast.sound(torch.tensor([1e9], requires_grad=True).bfloat16(), to=torch.int8) == 127


def test_poison_stays_in_place_in_a_long_array():
    amount = np.ones(100_000, np.int8)
    amount[77_777] = 0
    assert np.flatnonzero(shift.with_and(np.int8(5), amount).mask).tolist() == [77_777]


def test_printing_and_explaining():
    program = fp.lowering(lambda x: arith.fptoui(x * 1e-5 + np.inf, "u8")).trace("f32")
    assert str(program).splitlines() == [
        "func.func @lambda(%x: f32) -> i8 {",
        "  %0 = arith.constant 1.0e-05 : f32",
        "  %1 = arith.mulf %x, %0 : f32",
        "  %2 = arith.constant 0x7F800000 : f32",
        "  %3 = arith.addf %1, %2 : f32",
        "  %4 = arith.fptoui %3 : f32 to i8",
        "  return %4 : i8",
        "}",
    ]
    assert shift.with_and.trace("i8", "i8").explain(5, 0).endswith("// poison")
    mended = shift.with_select.trace("i8", "i8").explain(5, 0)
    assert "poison" in mended and mended.endswith("// 5")


def test_lowerings_and_programs_pickle():
    for kernel in exp.sound, exp.sound.trace("f32"):
        assert pickle.loads(pickle.dumps(kernel))(np.float32([0])) == 1


@pytest.mark.parametrize(
    "body, types, message",
    [
        (lambda x: x if x > 0 else -x, ["f32"], "select"),
        (lambda x: max(x, 0), ["f32"], "select"),
        (lambda x, y: x + y, ["f16", "f32"], "f16 and f32"),
        (lambda x, y: x < y, ["i8", "u8"], "i8 and u8"),
        (lambda x: x + np.float32(1), ["f16"], "f16, not f32"),
        (lambda x: x + 128, ["i8"], "128 does not fit i8"),
        (lambda x: x + 0.5, ["i8"], "not an integer"),
        (lambda x: x + np.inf, ["e4m3fn"], "does not fit"),
        (lambda x: x << 1, ["f32"], "takes an integer"),
        (lambda x: arith.select(x, x, x), ["i8"], "i1 condition"),
        (lambda x: arith.select(x > 0, 1, 2), ["i8"], "arith.constant"),
        (lambda x: arith.extf(x, "bf16"), ["f16"], "wider"),
        (lambda x: arith.bitcast(x, "i16"), ["f32"], "as wide"),
        (lambda x: arith.fptosi(x, "f32"), ["f32"], "gives an integer"),
        (lambda x: arith.cmpf("lt", x, x), ["f32"], "olt"),
        (lambda x: arith.addf(x), ["f32"], "got 1"),
        (lambda x: np.exp(x), ["f32"], "fpnotes.arith"),
        (lambda x: 1.0, ["f32"], "return one traced value"),
    ],
)
def test_mistakes_are_named_at_trace_time(body, types, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fp.lowering(body).trace(*types)


def test_a_program_converts_nothing():
    program = shift.with_select.trace("i9", "i9")
    assert program(255, 1) == 128
    with pytest.raises(TypeError, match="expected i9"):
        program(np.int8([1]), 1)
    with pytest.raises(ValueError, match="256 does not fit i9"):
        program(np.int16([256]), 1)
    with pytest.raises(TypeError, match="takes f32, not f64"):
        exp.sound([1.0])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_floor_division_remainder_and_abs_mean_what_they_do_in_numpy(dtype):
    a, b = np.arange(1 << 16).astype(np.uint16).view(dtype).reshape(-1, 2).T
    defined = (b != 0) & ~((a.astype(int) == -128) & (b.astype(int) == -1))
    for function in lambda x, y: x // y, lambda x, y: x % y:
        got = fp.lowering(function)(a, b)
        assert (got.mask == ~defined).all()
        assert (got[defined] == function(a[defined], b[defined])).all()
    for function in abs, lambda x: 100 % (x | 1), lambda x: 100 // (x | 1), lambda x: x % 7:
        assert (fp.lowering(lambda x, f: f(x))(a, f=function) == function(a)).all()


@pytest.mark.parametrize(
    "function, type, advice",
    [
        (lambda x: x**2, "f32", "x * x"),
        (lambda x: 2**x, "f32", "arith.exp2"),
        (lambda x: 2**x, "i8", "1 << n"),
        (lambda x: pow(x, 2), "i8", "x * x"),
        (lambda x: round(x), "f32", "arith.roundeven"),
        (lambda x: round(x, 2), "i8", "whole already"),
        (lambda x: math.floor(x), "f32", "arith.floor"),
        (lambda x: math.ceil(x), "f32", "arith.ceil"),
        (lambda x: math.trunc(x), "f32", "arith.trunc"),
        (lambda x: math.isnan(x), "f32", "x != x"),
        (lambda x: math.exp(x), "f32", "arith.exp"),
        (lambda x: np.isnan(x), "f32", "x != x"),
        (lambda x: float(x), "i8", "arith.sitofp"),
        (lambda x: int(x), "f32", "arith.fptosi"),
        (lambda x: int(x > 0), "f32", "arith.extui"),
        (lambda x: range(x), "i8", "keyword argument"),
        (lambda x: divmod(x, 2), "i8", "a // b"),
    ],
)
def test_tracing_says_what_to_write_instead(function, type, advice):
    with pytest.raises(TypeError) as error:
        fp.lowering(function).trace(type)
    assert advice in str(error.value)


def test_a_remainder_is_pythons_and_needs_no_select():
    a, b = np.arange(-128, 128, dtype=np.int8)[:, None], np.int8([-128, -7, -2, 1, 2, 7, 127])
    program = fp.lowering(lambda a, b: +a % b).trace("i8", "i8")
    assert program(a, b).tolist() == (a % b).tolist() and "select" not in str(program)


def test_a_mask_may_have_its_top_bit_set():
    x = np.int8([-128, -1, 1])
    assert arith.andi(x, 0x80).tolist() == [-128, -128, 0]
    assert fp.lowering(lambda x: (0xF0 | x) ^ 0xFF)(x).tolist() == [15, 0, 14]
    assert fp.lowering(lambda x: x == 0x80)(x).tolist() == [True, False, False]
    for refused in lambda x: x & 0x100, lambda x: x < 0x80:
        with pytest.raises(TypeError, match="does not fit i8"):
            fp.lowering(refused)(x)
