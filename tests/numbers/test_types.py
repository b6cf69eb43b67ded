import ml_dtypes
import numpy as np
import pytest
import torch

from fpnotes.numbers.types import FLOATS, number_type


@pytest.mark.parametrize(
    "name, spellings",
    [
        ("f32", ["F32", "float32", "fp32", np.float32, np.dtype(">f4"), torch.float32]),
        ("f16", ["half", "Float16", np.float16, "torch.float16"]),
        ("bf16", ["bfloat16", ml_dtypes.bfloat16, torch.bfloat16]),
        ("f8E4M3FN", ["f8e4m3fn", "float8_e4m3fn", "e4m3fn", torch.float8_e4m3fn]),
        ("f8E5M2FNUZ", ["float8_e5m2fnuz", torch.float8_e5m2fnuz]),
        ("f64", [float, "double"]),
        ("i8", ["I8", "int8", np.int8, torch.int8]),
        ("u8", ["uint8", "ui8", np.uint8]),
        ("i1", ["bool", bool, np.bool_, torch.bool]),
    ],
)
def test_spellings(name, spellings):
    assert {number_type(spelling).name for spelling in [name, *spellings]} == {name}


@pytest.mark.parametrize("bad", ["f33", "i0", "i65", "float", "", np.complex64, None, 32])
def test_an_unknown_type_names_the_choices(bad):
    with pytest.raises((TypeError, ValueError), match="bf16"):
        number_type(bad)


@pytest.mark.parametrize("type", FLOATS, ids=str)
def test_the_table_agrees_with_ml_dtypes(type):
    info = ml_dtypes.finfo(type.dtype)
    assert (type.width, type.fraction_bits) == (info.bits, info.nmant)
    assert type.smallest_subnormal == float(info.smallest_subnormal)
