"""`explore=True`: what it finds, what it lets pass, and how a finding is replayed."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import fpnotes as fp
from benchmarks.hidden_bugs import BUGS, verdict


def randn(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


def failure(*args, **options):
    with pytest.raises(AssertionError) as caught:
        fp.assert_matches(*args, **{"explore": True} | options)
    return caught.value.report


def double(x):
    return x * 2


def as_if_dense(x):
    return x.as_strided(x.shape, torch.empty(x.shape).stride()) * 2


def test_a_layout_is_named_and_replayed():
    (finding, *_) = failure(as_if_dense, double, randn(8, 16)).findings
    assert "with x transposed in memory" in repr(finding)
    failure(as_if_dense, double, finding.inputs, explore=False)
    assert fp.assert_matches(double, double, finding.inputs)


def test_a_size_is_named():
    def whole_tiles(x, w):
        k = len(w) // 64 * 64
        return x[:, :k] @ w[:k]

    report = failure(whole_tiles, lambda x, w: x @ w, (randn(8, 128), randn(128, 16)))
    assert "with 129 in place of 128, in axis 1 of x and axis 0 of w" in repr(report)


def test_axes_of_one_length_are_parted():
    def reference(x):
        return x.sum(0) / x.shape[0]

    assert "in place of 16" in repr(
        failure(lambda x: x.sum(0) / x.shape[1], reference, randn(16, 16))
    )


def test_a_batch_of_one_grows():
    report = failure(lambda x: x[:1].expand_as(x) * 2, double, randn(1, 8, 16))
    assert "with 2 in place of 1, in axis 0 of x" in repr(report)


def test_a_flag_is_replayed():
    def reference(x, negate=False):
        return -x if negate else x + 0

    def kernel(x, negate=False):
        return x + 0

    (finding,) = failure(kernel, reference, randn(4, 8)).findings
    assert "with negate=True in place of False" in repr(finding)
    failure(kernel, reference, finding.inputs, explore=False)


def test_a_flag_that_turns_dropout_on_is_left_alone():
    def reference(x, training=False):
        return F.dropout(x, 0.5, training)

    def kernel(x, training=False):
        return x * (torch.rand(x.shape) < 0.5) * 2 if training else x + 0

    assert fp.assert_matches(kernel, reference, randn(4, 8), explore=True)


def test_the_incoming_gradient_is_replayed():
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x * 2

        @staticmethod
        def backward(context, gradient):
            return as_if_dense(gradient) if 0 in gradient.stride() else gradient * 2

    (finding, *_) = failure(Double.apply, double, randn(4, 8), backward=True).findings
    assert "the incoming gradient expanded" in repr(finding)
    failure(Double.apply, double, finding.inputs, backward=True, explore=False)


def test_indices_repeat_only_where_that_has_one_result():
    def added(x, index):
        return x.new_zeros(1000, 4).index_add(0, index, x)

    def assigned(x, index):
        return x.new_zeros(1000, 4).index_copy(0, index, x)

    args = randn(6, 4), torch.tensor([5, 900, 17, 333, 2, 71])
    assert "index" in repr(failure(assigned, added, args).findings)
    assert fp.assert_matches(added, assigned, args, explore=["index"])


def test_offsets_stay_valid_and_get_an_empty_segment():
    def reference(x, offsets):
        return torch.stack([x[a:b].sum(0) for a, b in zip(offsets[:-1], offsets[1:])])

    def by_reduceat(x, offsets):
        return torch.stack([x[a : max(b, a + 1)].sum(0) for a, b in zip(offsets[:-1], offsets[1:])])

    def by_split(x, offsets):
        return torch.stack([part.sum(0) for part in x.split(offsets.diff().tolist())])

    args = randn(24, 8), torch.tensor([0, 5, 12, 24])
    assert "refused" not in repr(fp.assert_matches(by_split, reference, args, explore=["offsets"]))
    assert "an empty segment" in repr(failure(by_reduceat, reference, args))


def test_a_refusal_passes_and_is_listed():
    def checked(x):
        assert x.is_contiguous() and x.shape[1] % 16 == 0
        return x * 2

    text = repr(fp.assert_matches(checked, double, randn(8, 32), explore=True))
    assert "refused by the kernel" in text and "with x transposed in memory" in text


def test_an_error_that_ends_a_context_fails():
    def crashing(x):
        if x.shape[1] % 2:
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
        return x * 2

    (finding,) = failure(crashing, double, randn(8, 32)).findings
    assert finding.kind == "raises" and "33 in place of 32" in repr(finding)


def test_an_overwrite_hides_no_other_fault():
    def in_place(x):
        result = as_if_dense(x)
        x.zero_()
        return result

    assert {f.kind for f in failure(in_place, double, randn(8, 16)).findings} == {
        "value",
        "overwrite",
    }


def test_only_the_named_get_other_values():
    def kernel(x, signs):
        return torch.where(signs > 0, x, -x)

    def reference(x, signs):
        return x * signs

    args = randn(8, 16), randn(16).sign()
    assert fp.assert_matches(kernel, reference, args, explore=["x"])
    failure(kernel, reference, args)
    with pytest.raises(ValueError, match="the arguments are x, signs"):
        fp.assert_matches(kernel, reference, args, explore=["y"])


def test_a_rotary_table_keeps_its_equal_halves():
    def kernel(x, cos):
        return x * cos[:, : cos.shape[1] // 2].repeat(1, 2)

    assert fp.assert_matches(
        kernel, torch.mul, (randn(8, 16), randn(8, 8).repeat(1, 2)), explore=True
    )


def test_numpy_arrays_are_explored():
    x = np.random.default_rng(0).standard_normal((8, 16), np.float32)
    assert fp.assert_matches(double, double, x, explore=True)
    assert "transposed" in repr(failure(lambda x: x.ravel("K").reshape(x.shape) * 2, double, x))


def test_a_large_example_is_cut_down():
    sizes = []

    def kernel(x):
        sizes.append(x.numel())
        return x * 2

    fp.assert_matches(kernel, double, randn(512, 1024), explore=True)
    assert len(sizes) > 40 and sum(sizes) < 15 * sizes[0]


def recurrence(a, x):
    states = [x[..., 0]]
    for t in range(1, x.shape[-1]):
        states.append(a[..., t] * states[-1] + x[..., t])
    return np.stack(states, -1)


def parallel_scan(a, x):
    a, x, step = a.copy(), x.copy(), 1
    while step < x.shape[-1]:
        x[..., step:] += a[..., step:] * x[..., :-step]
        a[..., step:] *= a[..., :-step].copy()
        step *= 2
    return x


def test_a_parallel_scan_passes_its_recurrence():
    spec = fp.specs.formula(
        recurrence, "f32[m,n]", "f32[m,n]", sizes={"m": (2, 3), "n": (7, 33)}, domain=[(0, 1), None]
    )
    fp.check(parallel_scan, spec, effort=0.3).require()
    assert not fp.check(lambda a, x: parallel_scan(a[::-1], x), spec, effort=0.3)


def attention(q, k, v):
    return ((q.float() @ k.float().mT * q.shape[-1] ** -0.5).softmax(-1) @ v.float()).to(q.dtype)


def convolution(x, w):
    return torch.einsum("bcik,ock->boi", F.pad(x, (1, 1)).unfold(2, w.shape[2], 1), w)


def layer_norm(x):
    x = x - x.mean(-1, keepdim=True)
    return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-5)


LABELS = torch.tensor([3, 0, 19, 7, 7, 12, 1, 15])
SOUND = {
    "attention": (
        F.scaled_dot_product_attention,
        attention,
        [randn(3, 1, 2, 32, 8, dtype=torch.bfloat16)[i].clone() for i in range(3)],
    ),
    "convolution": (
        lambda x, w: F.conv1d(x, w, padding=1),
        convolution,
        (randn(2, 4, 12), randn(8, 4, 3)),
    ),
    "layer norm": (lambda x: F.layer_norm(x, x.shape[-1:]), layer_norm, randn(8, 64)),
    "cross-entropy": (
        lambda x, t: (x.logsumexp(-1) - x.gather(1, t[:, None])[:, 0]).mean(),
        F.cross_entropy,
        (randn(8, 20), LABELS),
    ),
    "embedding": (F.embedding, lambda i, w: w[i], (LABELS, randn(20, 16))),
    "top-k": (lambda x: x.topk(3), lambda x: [y[:, :3] for y in x.sort(-1, True)], randn(8, 32)),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SOUND)
def test_sound_kernels_pass(name):
    assert fp.assert_matches(*SOUND[name], backward=True, explore=True).tested > 40


@pytest.mark.slow
def test_public_bugs_are_found():
    assert sum(verdict("explore=True", bug, bug.buggy) == "fails" for bug in BUGS) >= 14


def test_a_quantiser_passes_and_one_without_a_least_scale_fails():
    def quantised(x, least=1e-10):
        scale = x.abs().amax(-1, keepdim=True).clamp(min=least) / 448
        return (x / scale).clamp(-448, 448).to(torch.float8_e4m3fn), scale

    assert fp.assert_matches(quantised, quantised, randn(4, 32), explore=["x"])
    assert "with zeros" in repr(failure(lambda x: quantised(x, 0), quantised, randn(4, 32)))
