"""The paths that only a GPU takes."""

import pytest
import torch
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

import fpnotes as fp
from tests.tensors import models
from tests.tensors.models import bf16, f16, f32, fused, randn, seeded
from tests.tensors.verdicts import fails, failure, passes

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]


@pytest.mark.parametrize("dtype", [bf16, f16, f32], ids=str)
def test_a_module_and_its_gradients(dtype):
    reference, kernel = (seeded(kind).to("cuda", dtype) for kind in (models.Mlp, models.FusedMlp))
    x, state = randn(64, 64, dtype=dtype).cuda(), torch.cuda.get_rng_state()
    assert "on CUDA: tf32" in repr(fp.assert_matches(kernel, reference, x, backward=True))
    failure(lambda x: kernel(x) * 1.05, reference, x)
    assert torch.equal(state, torch.cuda.get_rng_state())


@pytest.mark.parametrize(
    "backend",
    [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION],
)
def test_fused_attention(backend):
    args = [randn(1, 2, 256, 64, dtype=bf16, seed=i).cuda() for i in range(3)]
    with sdpa_kernel(backend):
        report = fp.assert_matches(models.sdpa, models.sdpa, args, backward=True)
        assert "not seen" not in repr(report)
        fp.assert_matches(models.tiled_attention, models.sdpa, args)
        failure(lambda *a: models.sdpa(*a, scale=1.03), models.sdpa, args)


def test_tf32_passes_only_where_a_flag_permits_it():
    def in_f16(x, w):
        return F.conv2d(x.half().double(), w.half().double()).float()

    args = randn(8, 64, 32, 32).cuda(), randn(64, 64, 3, 3, seed=1).cuda()
    fp.assert_matches(in_f16, F.conv2d, args)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        failure(in_f16, F.conv2d, args)


def test_autocast_and_dropout():
    reference = torch.autocast("cuda", bf16)(lambda x, w: F.dropout(F.linear(x, w)))
    args = randn(64, 128).cuda(), randn(32, 128, seed=1).cuda()
    fp.assert_matches(reference, reference, args, backward=True)
    failure(lambda x, w: reference(x, w * 1.05), reference, args)


def test_exploring_on_the_last_device():
    device = torch.device("cuda", torch.cuda.device_count() - 1)

    def kernel(x, w, eps=1e-6):
        assert torch.cuda.current_device() == device.index
        return fused(models.rms_norm)(x, w, eps=eps)

    args = randn(8, 512, dtype=bf16).to(device), randn(512, dtype=bf16, seed=1).to(device)
    fp.assert_matches(kernel, models.rms_norm, args, explore=True)
    failure(lambda x, w: kernel(x, w, 1e-5), models.rms_norm, args, explore=True)


def test_a_formula():
    spec = fp.specs.formula(fp.from_torch(models.rms_norm, "cuda"), "bf16[m,n]", "bf16[n]")
    passes(fp.from_torch(fused(models.rms_norm), "cuda"), spec)
    assert fails(fp.from_torch(lambda x, w: models.rms_norm(x, w, 1e-5), "cuda"), spec)
