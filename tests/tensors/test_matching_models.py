"""Model code passes against itself and against sound kernels, and real bugs fail."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import fpnotes as fp
from tests.tensors import models
from tests.tensors.models import bf16, f16, f32, fused, randn, seeded
from tests.tensors.verdicts import failure

TYPES = pytest.mark.parametrize("dtype", [bf16, f16, f32], ids=str)
# A relative error that is a few times what rounding explains.
SLIGHTLY = {bf16: 1.03, f16: 1.004, f32: 1.00002}


def qkv(dtype, length=96):
    return tuple(randn(1, 2, length, 64, dtype=dtype, seed=i) for i in range(3))


CASES = {
    "rms_norm": (models.rms_norm, lambda t: (randn(16, 512, dtype=t), randn(512, dtype=t, seed=1))),
    "rotary": (models.rotary, lambda t: (randn(2, 48, 64, dtype=t), *models.angles(48, 64, t))),
    "attention": (models.eager_attention, qkv),
    "router": (models.router, lambda t: (randn(600, 64, dtype=t), randn(8, 64, dtype=t) / 8)),
}


@pytest.mark.slow
@TYPES
@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_model_code(name, dtype, backward):
    reference, make = CASES[name]
    args = make(dtype)
    for kernel in reference, fused(reference):
        assert "not seen" not in repr(fp.assert_matches(kernel, reference, args, backward=backward))

    def slightly_off(*args):
        result = fused(reference)(*args)
        first, *others = result if isinstance(result, tuple) else [result]
        return (first * SLIGHTLY[dtype], *others) if others else first * SLIGHTLY[dtype]

    failure(slightly_off, reference, args)


@pytest.mark.slow
@TYPES
@pytest.mark.parametrize("reference", [models.eager_attention, models.sdpa])
def test_attention(reference, dtype):
    args = qkv(dtype, 256)
    fp.assert_matches(models.sdpa, reference, args, backward=True)
    fp.assert_matches(models.tiled_attention, reference, args)
    failure(lambda *a: models.sdpa(*a, scale=1.03), reference, args)


def attention_by_hand(q, k, v):
    """Its softmax is spelt out, and it has the keys along the rows."""
    scores = (k @ q.mT * q.shape[-1] ** -0.5).float()
    scores = scores.masked_fill(torch.ones(scores.shape[-2:], dtype=bool).tril(-1), -torch.inf)
    terms = (scores - scores.amax(-2, keepdim=True).detach()).exp()
    return (v.mT @ (terms / terms.sum(-2, keepdim=True)).to(v.dtype)).mT


@pytest.mark.slow
@pytest.mark.parametrize(
    "reference, dtype",
    [(models.eager_attention, bf16), (models.eager_attention, f32), (attention_by_hand, f16)],
)
def test_the_gradients_of_attention_whose_rows_have_one_large_weight(reference, dtype):
    def wrong_in_its_gradients(*args):
        other = models.sdpa(*args, scale=1.03)
        return models.sdpa(*args).detach() + (other - other.detach())

    q, k, v = randn(3, 2, 8, 48, 32, dtype=dtype)
    fp.assert_matches(models.sdpa, reference, (4 * q, k, v), backward=True)
    with pytest.raises(AssertionError, match="gradient of"):
        fp.assert_matches(wrong_in_its_gradients, reference, (4 * q, k, v), backward=True)


@pytest.mark.slow
def test_heads_that_share_keys_and_a_mask():
    def attention(q, k, v, mask, **options):
        return F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True, **options)

    args = randn(1, 4, 96, 64, dtype=bf16), *qkv(bf16)[1:], randn(96, 96) > -1
    assert "not seen" not in repr(
        fp.assert_matches(fused(attention), attention, args, backward=True)
    )
    failure(lambda *a: attention(*a, scale=0.13), attention, args)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [bf16, f16], ids=str)
def test_a_narrow_accumulator_allows_another_order_of_adding(dtype, monkeypatch):
    def in_other_layout(*args):
        return F.conv_transpose2d(*(x.to(memory_format=torch.channels_last) for x in args))

    args = randn(2, 8, 24, 24, dtype=dtype), randn(8, 8, 3, 3, dtype=dtype, seed=1)
    # Without oneDNN, torch adds up this op's results in their own type.
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    fp.assert_matches(in_other_layout, F.conv_transpose2d, args)
    failure(lambda *a: in_other_layout(*a) * SLIGHTLY[dtype] ** 2, F.conv_transpose2d, args)


@TYPES
@pytest.mark.slow
def test_modules_and_the_gradients_of_their_parameters(dtype):
    class LosesAGradient(models.Mlp):
        def forward(self, x):
            return self.down(F.silu(self.gate(x)) * F.linear(x, self.up.weight.detach()))

    reference, sound, lossy = (
        seeded(kind).to(dtype) for kind in (models.Mlp, models.FusedMlp, LosesAGradient)
    )
    x = randn(32, 64, dtype=dtype)
    assert "the gradient of down.bias" in repr(
        fp.assert_matches(sound, reference, x, backward=True)
    )
    fp.assert_matches(lossy, reference, x)
    report = failure(lossy, reference, x, backward=True)
    assert "the gradient of up.weight" in report and "gave no gradient" in report
    assert "gate.weight" not in report
    assert "up.weight" in failure(lambda x: lossy(x), lambda x: reference(x), x, backward=True)


@pytest.mark.parametrize("outside", [False, True])
def test_autocast(outside):
    module, x = seeded(models.Mlp), randn(32, 64)
    cast = torch.autocast("cpu", bf16)
    with torch.autocast("cpu", bf16, enabled=outside):
        reference = module if outside else cast(lambda x: module(x))
        exact = torch.autocast("cpu", enabled=False)(lambda x: module(x).to(bf16))
        module(x)
        for kernel in reference, exact:
            fp.assert_matches(kernel, reference, x, backward=True)
        failure(lambda x: exact(x * 1.03), reference, x)


@pytest.mark.slow
def test_shapes_that_depend_on_a_near_tie():
    x, w = randn(2000, 32, dtype=bf16), randn(8, 32, dtype=bf16, seed=1) / 16
    args, reference = (x, w, randn(8, 32, 32, dtype=bf16, seed=2)), models.experts_in_a_loop
    assert not torch.equal(models.router(x, w)[1], fused(models.router)(x, w)[1])
    fp.assert_matches(reference, reference, args)
    fp.assert_matches(fused(reference), reference, args)
    failure(lambda x, w, experts: reference(x, w, experts[:7]), reference, args)


@pytest.mark.slow
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("dtype", [bf16, f32], ids=str)
def test_an_encoder_layer_in_eval_mode(mode, dtype):
    layer = seeded(nn.TransformerEncoderLayer, 32, 4, 64, batch_first=True).to(dtype).eval()
    with mode():
        x = randn(2, 24, 32, dtype=dtype)
        assert "not seen" not in repr(fp.assert_matches(layer, layer, x))
        failure(lambda x: layer(x) * SLIGHTLY[dtype], layer, x)


@pytest.mark.slow
def test_zeros_for_a_softmax_over_a_vocabulary():
    x = randn(4, 32000, dtype=bf16)
    fp.assert_matches(fused(lambda x: x.softmax(-1)), lambda x: x.softmax(-1), x)
    failure(torch.zeros_like, lambda x: x.softmax(-1), x)


@pytest.mark.slow
@pytest.mark.parametrize("parts", [2, 8])
def test_a_split_k_sum_has_to_be_kept_in_f32(parts):
    def split_k(a, b, accumulator):
        pairs = zip(a.chunk(parts, 1), b.chunk(parts, 0))
        return sum((x.float() @ y.float()).to(accumulator) for x, y in pairs).to(bf16)

    args = randn(8, 4096, dtype=bf16), randn(4096, 512, dtype=bf16, seed=1)
    fp.assert_matches(lambda a, b: split_k(a, b, f32), torch.mm, args)
    failure(lambda a, b: split_k(a, b, bf16), torch.mm, args)


@pytest.mark.slow
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize(
    "op, shapes",
    [
        (torch.mm, [(32, 4096), (4096, 128)]),
        (F.conv2d, [(2, 64, 16, 16), (32, 64, 3, 3)]),
        (lambda x: x.sum(-1), [(2048, 1024)]),
    ],
)
def test_f32_operands_may_not_be_rounded_to_f16(op, shapes, positive):
    args = [randn(*shape, seed=i) for i, shape in enumerate(shapes)]
    args = [x.abs() for x in args] if positive else args
    fp.assert_matches(lambda *a: op(*(x.double() for x in a)).float(), op, args)
    failure(lambda *a: op(*(x.half().float() for x in a)), op, args)


@pytest.mark.parametrize(
    "rows",
    [
        torch.full((2, 30000), 0.1),
        torch.cat([torch.full((2, 1), 2.0**24), randn(2, 30000).abs().clamp(max=0.9)], 1),
        torch.cat([randn(5, 30000), torch.full((1, 30000), 300.7)]),
        randn(6, 30000).sort().values,
    ],
    ids=["equal", "small after large", "one constant row", "sorted"],
)
def test_a_sum_from_left_to_right_passes(rows):
    fp.assert_matches(models.left_to_right, lambda x: x.sum(-1), rows)
    fp.assert_matches(models.left_to_right, lambda x: x @ torch.ones(x.shape[1]), rows)
    failure(lambda x: models.left_to_right(x) * 1.02, lambda x: x.sum(-1), rows)


@pytest.mark.slow
def test_an_epsilon_is_found_by_exploring():
    def too_large(x, w):
        return fused(models.rms_norm)(x, w, eps=1e-5)

    args = randn(8, 4096, dtype=bf16), randn(4096, dtype=bf16, seed=1)
    report = fp.assert_matches(fused(models.rms_norm), models.rms_norm, args, explore=True)
    assert "hard values 90" in repr(report)
    fp.assert_matches(too_large, models.rms_norm, args)
    assert "with small values" in failure(too_large, models.rms_norm, args, explore=True)


def test_a_reference_that_overflows_excuses_nothing():
    def careless(x):
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True))

    x = randn(4, 64, dtype=f16) * 300
    assert "overflows or makes NaN in pow at test_" in failure(careless, careless, x)
    assert "beware" in repr(fp.assert_matches(fused(careless), careless, x))


def test_an_overflow_inside_an_op_excuses_nothing():
    def norm(x):
        return F.layer_norm(x, (64,))

    x = randn(4, 64) * 1e19
    fp.assert_matches(lambda x: norm(x.double()).float(), norm, x)
    failure(torch.zeros_like, norm, x)


def test_a_careless_reference_is_named():
    def one_pass(x):
        return (x * x).mean(-1) - x.mean(-1) ** 2

    x = randn(64, 256) + 100
    report = repr(fp.assert_matches(lambda x: x.var(-1, correction=0), one_pass, x))
    assert "the reference itself is" in report and "sub at test_matching_models.py" in report
    failure(one_pass, lambda x: x.var(-1, correction=0), x)


def test_compute_holds_every_op_to_one_precision():
    args = qkv(bf16)
    fp.assert_matches(fused(models.eager_attention), models.eager_attention, args, compute="f32")
    failure(models.eager_attention, models.eager_attention, args, compute=torch.float32)
    a, b = randn(32, 256), randn(256, 64, seed=1)
    failure(lambda a, b: a.half().float() @ b, torch.mm, (a, b))
    fp.assert_matches(lambda a, b: a.half().float() @ b, torch.mm, (a, b), compute="tf32")
