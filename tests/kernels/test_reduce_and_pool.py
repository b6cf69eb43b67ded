import numpy as np
import pytest
import torch

import fpnotes as fp
from fpnotes.kernels.pool import max_pool2d
from fpnotes.kernels.reduce import fold, init_value
from fpnotes.numbers.arrays import as_array, widen
from fpnotes.numbers.encoding import all_values
from fpnotes.numbers.types import FloatType, number_type
from tests.judges import NARROW, same

FLOAT_OPS = ["maximum", "minimum", "maxnum", "minnum", "sum", "product"]


def spiked(shape, dtype):
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    return x.masked_fill(x < 0.6, -torch.inf).masked_fill(x > 2.3, torch.nan).to(dtype)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    "arguments", [(2,), (3, 2, 1), ((2, 3), (1, 2), (1, 0)), (3, 1, 1), ((4, 1), None, (2, 0))]
)
def test_pool_agrees_with_torch_only_with_non_finites(dtype, arguments):
    x = spiked((2, 3, 9, 8), dtype)
    want = as_array(torch.nn.functional.max_pool2d(x, *arguments))
    assert same(max_pool2d(x, *arguments), want)
    assert not same(max_pool2d(x, *arguments, allow_non_finites=False), want)


@pytest.mark.parametrize("type", NARROW, ids=str)
def test_pool_agrees_with_torch_through_f32(type):
    x = all_values(type).reshape(1, -1, 16)
    want = torch.nn.functional.max_pool2d(torch.tensor(widen(x)).float(), 3, 1, 1)
    assert same(max_pool2d(x, 3, 1, 1), want)


def test_pool_of_integers_poison_and_no_images():
    x = np.ma.array(-np.arange(1, 17, dtype=np.int8).reshape(4, 4), mask=np.arange(16) == 15)
    assert max_pool2d(x, 2, padding=1).tolist() == [[-1, -2, -4], [-5, -6, -8], [-13, -14, None]]
    assert max_pool2d(np.zeros((0, 4, 4)), 2).shape == (0, 2, 2)


@pytest.mark.parametrize(
    "arguments, message",
    [((5,), "larger than"), ((0,), "at least 1"), ((2, 1, 2), "half"), ((1.5,), "integer")],
)
def test_pool_refuses(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        max_pool2d(np.zeros((4, 4)), *arguments)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_fold_agrees_with_torch(dtype):
    x = spiked((200, 7), dtype)
    assert same(fold(x, "maximum"), as_array(x.amax(-1)))
    assert same(fold(-x, "minimum"), as_array((-x).amin(-1)))
    assert same(fold(x[:, :2], "maxnum"), as_array(torch.fmax(x[:, 0], x[:, 1])))
    assert not same(fold(x, "maximum", np.nan), as_array(x.amax(-1)))
    whole = torch.arange(-6, 6).reshape(4, 3).to(dtype)
    assert same(fold(whole, "sum"), as_array(whole.sum(-1)))
    assert same(fold(whole, "product"), as_array(whole.prod(-1)))


@pytest.mark.parametrize("type", [*NARROW, "i8", "u8", "i16", "bool"], ids=str)
def test_each_init_is_an_identity_for_every_value(type):
    x, floats = all_values(type), isinstance(number_type(type), FloatType)
    for op in FLOAT_OPS + ["and", "or", "xor"] * (not floats):
        assert same(fold(x[:, None], op), x), op
    assert not same(fold(x[:, None], "maximum", 1), x)


def test_init_values():
    assert [init_value(op, "i9") for op in ("maximum", "minimum", "and")] == [-256, 255, -1]
    assert init_value("minimum", "u64") == 2**64 - 1
    assert init_value("maximum", "e4m3fn") == -448
    assert init_value("maxnum", "f16", allow_non_finites=False) == -65504
    assert same(fold(np.zeros((2, 0), np.float32), "sum"), [-0.0, -0.0])


def test_a_sum_rounds_at_every_step():
    assert widen(fold(fp.round_to(np.ones(512), "bf16"), "sum")) == 256
    assert fold(np.ones(4096, np.float16), "sum") == 2048


def test_fold_refuses():
    with pytest.raises(ValueError, match="maximum, minimum"):
        fold([1.0], "max")
    with pytest.raises(TypeError, match="takes integers"):
        fold([1.0], "xor")
    with pytest.raises(TypeError, match="does not fit i8"):
        fold(np.int8([1]), "sum", 300)
