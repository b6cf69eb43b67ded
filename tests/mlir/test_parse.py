import numpy as np
import pytest

import fpnotes as fp
from fpnotes.kernels import cast, exp
from tests.judges import every_op


def function(body, type="f32"):
    return f"func.func @f(%x: {type}) -> {type} {{\n  %0 = {body}\n  return %0 : {type}\n}}"


def generic(body="%1 = arith.negf %in : f32", map="(d0, d1)", iterator="parallel"):
    return function(
        f"""linalg.generic {{
          indexing_maps = [affine_map<(d0, d1) -> {map}>, affine_map<(d0, d1) -> (d0, d1)>],
          iterator_types = ["parallel", "{iterator}"]
        }} ins(%x : tensor<2x2xf32>) outs(%e : tensor<2x2xf32>) {{
        ^bb0(%in: f32, %out: f32):
          {body}
          linalg.yield %1 : f32
        }} -> tensor<2x2xf32>""",
        "tensor<2x2xf32>",
    ).replace("  %0 =", "  %e = tensor.empty() : tensor<2x2xf32>\n  %0 =")


@pytest.mark.parametrize("type", ["f32", "bf16", "e4m3fnuz", "i1", "i9", "u64"])
def test_what_we_print_parses_back(type):
    for program in every_op(type):
        assert str(fp.mlir.parse(str(program))) == str(program)


def test_constants_parse_back_bit_for_bit():
    signalling = np.uint32(0xFFA00001).view(np.float32)
    for program in (
        exp.expm1.trace("f32"),
        cast.sound.trace("f64", to="u64"),
        fp.lowering(lambda x: x * -0.0 + signalling + 1e-45).trace("f32"),
    ):
        assert str(fp.mlir.parse(str(program))) == str(program)


def test_comments_crlf_modules_and_vectors():
    text = f"// hello\nmodule {{\n{function('arith.negf %x fastmath<none> : f32')} // bye\n}}"
    assert fp.mlir.parse(text.replace("\n", "\r\n"))(2.0) == -2
    assert fp.mlir.parse(generic())(2.0) == -2
    splat = function("arith.constant dense<1.5> : vector<8xf32>", "vector<8xf32>")
    assert fp.mlir.parse(splat)(0.0) == 1.5


@pytest.mark.parametrize(
    "text, message",
    [
        (function("math.tanh %x : f32"), "math.tanh is not supported"),
        (function('"tosa.exp"(%x) : (f32) -> f32'), "tosa.exp"),
        (function("arith.addf %x, %x fastmath<nnan> : f32"), "nnan"),
        (function("arith.shli %x, %x overflow<nsw> : i8", "i8"), "nsw"),
        (function("arith.shrsi %x, %x exact : i8", "i8"), "exact"),
        (function("arith.addf %x, %y : f32"), "%y"),
        (function("arith.addf %x %x : f32"), "arith.addf %x %x"),
        (function("arith.addi %x, %x : i128", "i128"), "i128"),
        (
            function("arith.constant dense<[1.0, 2.0]> : vector<2xf32>", "vector<2xf32>"),
            "different",
        ),
        (function("arith.negf %x : f32") * 2, "f"),
        (generic(map="(d1, d0)"), "not elementwise"),
        (generic(map="(d0, 0)"), "not elementwise"),
        (generic(iterator="reduction"), "not elementwise"),
        (generic("%1 = arith.addf %in, %out : f32"), "empty tensor"),
        ("", "one func.func"),
        (" " * 500_001, "limit is 500,000"),
    ],
    ids=lambda value: value[:30],
)
def test_nothing_is_ignored(text, message):
    with pytest.raises(ValueError, match=message):
        fp.mlir.parse(text)
