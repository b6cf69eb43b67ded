"""The allowance is wide enough for kernels that are shipped, and no wider than it has to be."""

import ml_dtypes
import numpy as np
import pytest
import torch
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

import fpnotes as fp
from benchmarks.recorded import FAULTS, spoiled
from tests.tensors import models
from tests.tensors.h100.kernels import cases
from tests.tensors.models import bf16, f16, f32, fused, randn
from tests.tensors.verdicts import fails, failure, passes

RECORDED = {name: case for name, *case in cases()}


@pytest.mark.slow
@pytest.mark.parametrize("name", RECORDED)
def test_a_kernel_on_an_h100(name):
    is_sound, kernel, reference, args = RECORDED[name]
    (fp.assert_matches if is_sound else failure)(kernel, reference, args)
    for fault in FAULTS.values():
        failure(spoiled(kernel, *fault), reference, args)


@pytest.mark.parametrize("name", ["flash 2", "fla_retention 0", "fp8_fast_accumulation 0"])
def test_compute_f32_grants_no_liberty(name):
    _, kernel, reference, args = RECORDED[name]
    failure(kernel, reference, args, compute="f32")


def test_tf32_passes_where_torchs_flags_permit_it():
    _, kernel, reference, args = RECORDED["cublas_tf32 0"]
    torch.set_float32_matmul_precision("high")
    try:
        fp.assert_matches(kernel, reference, args)
        failure(kernel, reference, args, compute="f32")
        failure(lambda *a: kernel(*a) * 1.01, reference, args)
    finally:
        torch.set_float32_matmul_precision("highest")


def test_one_more_rounding():
    x, w, b = (randn(*shape, dtype=bf16) for shape in [(16, 256), (128, 256), (128,)])
    args = x, w.flip(0, 1) / 16, b / 16
    fp.assert_matches(lambda x, w, b: x @ w.T + b, F.linear, args)
    failure(lambda x, w, b: x @ w.T + b, F.linear, args, compute="f32")
    failure(lambda x, w, b: x @ w.T, F.linear, args)


@pytest.mark.slow
def test_a_scan_in_chunks():
    def recurrent(q, k, v, gate):
        state, results = torch.zeros(2, 32, 32), []
        for t in range(q.shape[1]):
            state = state * gate[:, t, None, None].exp() + k[:, t, :, None] * v[:, t, None]
            results.append((q[:, t, :, None] * state).sum(1))
        return torch.stack(results, 1)

    def chunked(*args, carried=1.0):
        state, results, later = torch.zeros(2, 32, 32), [], torch.ones(64, 64).triu(1).bool()
        for q, k, v, gate in zip(*(x.split(64, 1) for x in args)):
            total = gate.cumsum(1)
            decay = (total[:, :, None] - total[:, None]).masked_fill(later, -torch.inf).exp()
            results.append((q @ k.mT * decay) @ v + (q @ state) * total.exp()[..., None])
            kept = (k * (total[:, -1:] - total).exp()[..., None]).mT @ v
            state = state * total[:, -1].exp()[:, None, None] + kept * carried
        return torch.cat(results, 1)

    args = [*(randn(2, 128, 32, seed=i) for i in range(3)), F.logsigmoid(randn(2, 128, seed=3))]
    fp.assert_matches(chunked, recurrent, args)
    failure(lambda *a: chunked(*a, carried=1.001), recurrent, args)


def truncated(y, dtype):
    nearest = y.to(dtype)
    return (nearest.view(torch.int16) - (nearest.abs() > y.abs()).short()).view(dtype)


@pytest.mark.parametrize("dtype", [bf16, f16], ids=str)
@pytest.mark.parametrize(
    "reference, shapes",
    [
        (torch.mm, [(256, 512), (512, 256)]),
        (models.rms_norm, [(16, 512), (512,)]),
        (F.silu, [(4096,)]),
        (lambda x: x.softmax(-1), [(32, 256)]),
    ],
)
def test_a_store_that_truncates(reference, shapes, dtype):
    def in_f32(*args):
        return reference(*(x.float() for x in args))

    args = [randn(*shape, dtype=dtype, seed=i) for i, shape in enumerate(shapes)]
    fp.assert_matches(lambda *a: in_f32(*a).to(dtype), reference, args)
    assert "toward zero" in failure(lambda *a: truncated(in_f32(*a), dtype), reference, args)


@pytest.mark.slow
@pytest.mark.parametrize("total", [torch.sum, torch.mean, lambda x: x @ x])
@pytest.mark.parametrize("length", [1 << 20, 1 << 22])
def test_a_long_sum_that_drops_its_last_tile(total, length):
    x = randn(length).abs()
    fp.assert_matches(lambda x: total(x.double()).float(), total, x)
    failure(lambda x: total(x * (torch.arange(length) < length - 512)), total, x)
    in_pieces = lambda x: models.left_to_right(models.left_to_right(x.view(-1, 1 << 16)))  # noqa: E731
    fp.assert_matches(in_pieces, torch.sum, x)


def test_a_small_row_or_column_has_a_scale_of_its_own():
    x, w = randn(64, 256, dtype=bf16), randn(256, 64, dtype=bf16, seed=1)
    x[0], w[:, 0] = x[0] / 4096, w[:, 0] / 4096
    off = torch.ones(64, dtype=bf16).index_fill(0, torch.tensor(0), 1.05)
    fp.assert_matches(fused(torch.mm), torch.mm, (x, w))
    assert "only row 0" in failure(lambda x, w: x @ w * off[:, None], torch.mm, (x, w))
    assert "only column 0" in failure(lambda x, w: x @ w * off, torch.mm, (x, w))


@pytest.mark.parametrize("mask", [-1e4, -1e9])
def test_a_mask_does_not_hide_the_scores_beside_it(mask):
    def masked(x, scale=0.3):
        return x * scale + (torch.arange(256) >= 64) * mask

    fp.assert_matches(lambda x: masked(x.double()).float(), masked, randn(16, 256))
    failure(lambda x: masked(x, 0.30003), masked, randn(16, 256))


@pytest.mark.slow
def test_a_formula_grants_the_same_liberties():
    def attention(q, k, v):
        scores = q @ k.T / 8
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        return weights @ v / weights.sum(-1, keepdims=True)

    def kernel(*args, type=ml_dtypes.bfloat16):
        q, k, v = (x.astype(np.float32) for x in args)
        scores = q @ k.T / 8
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        rounded = weights.astype(type).astype(np.float32)
        return (rounded @ v / weights.sum(-1, keepdims=True)).astype(args[0].dtype)

    shapes = "bf16[m,64]", "bf16[n,64]", "bf16[n,64]"
    spec = fp.specs.formula(attention, *shapes, domain=(-30, 30))
    passes(kernel, spec)
    assert fails(lambda *a: kernel(*a, type=ml_dtypes.float8_e5m2), spec)
    assert fails(kernel, fp.specs.formula(attention, *shapes, domain=(-30, 30), compute="f32"))


class BytesToTheHost(TorchFunctionMode):
    """On a GPU, each of these would be a copy."""

    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function in (torch.Tensor.numpy, torch.Tensor.__array__, torch.Tensor.tolist):
            self.count += args[0].nbytes
        return function(*args, **kwargs or {})


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1, 1.05, 0])
@pytest.mark.parametrize(
    "reference, shapes",
    [
        (models.rms_norm, [(1024, 2048), (2048,)]),
        (torch.mm, [(2048, 64), (64, 1024)]),
        (lambda x: (x * 3).masked_fill(torch.arange(2048) > 999, -torch.inf), [(1024, 2048)]),
    ],
)
def test_a_large_result_is_judged_where_it_lies(reference, shapes, scale):
    args = [randn(*shape, dtype=f32, seed=i).to(bf16) for i, shape in enumerate(shapes)]
    result = fused(reference)(*args)
    result = torch.where(result.isinf(), result, result * scale)
    with BytesToTheHost() as sent:
        (fp.assert_matches if scale == 1 else failure)(lambda *a: result, reference, args)
    assert 0 < sent.count < result.nbytes / 8


def test_an_answer_that_is_zero_but_for_rounding_is_judged():
    def reference(x):
        return torch.nn.functional.layer_norm(x, x.shape[-1:]).mean(-1).relu()

    x = torch.randn(16, 512, generator=torch.Generator().manual_seed(0)).bfloat16()
    assert fp.assert_matches(lambda x: x.new_zeros(16), reference, x)
    with pytest.raises(AssertionError):
        fp.assert_matches(lambda x: x.new_full([16], 0.1), reference, x)
