"""How `assert_matches` calls the two sides, and what it says."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import nn

import fpnotes as fp
from fpnotes.checking.places import where_they_lie
from tests.tensors import models
from tests.tensors.models import bf16, randn, seeded
from tests.tensors.verdicts import failure

X = randn(8, 64)


def double(x):
    return x * 2


def test_a_wrong_type_or_shape_is_a_finding():
    assert "got    f32[8,64]" in failure(lambda x: x.float() * 2, double, X.to(bf16), kind="dtype")
    assert "want   f32[8,64]" in failure(lambda x: x[None] * 2, double, X, kind="shape")
    failure(lambda x: x[None] * 2, double, X.numpy(), kind="shape")


@pytest.mark.parametrize("x", [X, X.numpy()], ids=["torch", "numpy"])
def test_an_overwritten_argument(x):
    def scribbles(x):
        result = x * 2
        x[:, -16:] = 0
        return result

    def in_place(x):
        x *= 2
        return x

    before = x * 1
    assert "x: all in the last 16 columns" in failure(scribbles, double, x, kind="overwrite")
    assert "waived: overwrite" in repr(fp.assert_matches(scribbles, double, x, allow="overwrite"))
    failure(in_place, double, x, kind="overwrite")
    fp.assert_matches(in_place, in_place, x)
    assert "x, after the call" in failure(double, in_place, x)
    assert (x == before).all()


def test_a_backward_pass_may_not_overwrite_the_incoming_gradient():
    class InPlace(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x * 2)
        backward = staticmethod(lambda context, gradient: gradient.mul_(2))

    assert "incoming gradient" in failure(InPlace.apply, double, X, backward=True, kind="overwrite")
    fp.assert_matches(InPlace.apply, double, X, backward=True, allow=["overwrite"])


def test_a_module_is_left_as_it_was():
    class Meddles(nn.Linear):
        def forward(self, x):
            self.calls = self.bias.grad = torch.ones(4)
            result = super().forward(x)
            self.weight.data.zero_()
            return result

    kernel, reference = (seeded(kind, 64, 4) for kind in (Meddles, nn.Linear))
    assert "in     weight" in failure(kernel, reference, X, kind="overwrite")
    assert torch.equal(kernel.weight, reference.weight) and not hasattr(kernel, "calls")
    fp.assert_matches(reference, reference, X, backward=True)
    assert kernel.bias.grad is reference.bias.grad is X.grad is None


@pytest.mark.parametrize("backward", [False, True])
def test_each_side_gets_the_same_strides_and_aliasing(backward):
    def layout(*tensors):
        first = tensors[0].data_ptr()
        return [(x.stride(), x.storage_offset(), x.data_ptr() - first) for x in tensors]

    def kernel(*tensors):
        assert layout(*tensors) == layout(*args) and tensors[0].data_ptr() != args[0].data_ptr()
        return tensors[0] + tensors[1].T * tensors[2]

    args = X[:, 1:9], X[:, 16:32:2], X[:1, :8].expand(8, 8)
    fp.assert_matches(kernel, lambda a, b, c: a + b.T * c, args, backward=backward)


@dataclass
class Outputs:
    logits: torch.Tensor
    extras: dict


def test_arguments_and_results_are_any_nest():
    def reference(batch, *, scale, unused=None):
        y = batch.logits * scale + batch.extras["bias"][0]
        return Outputs(y, {"none": None, "rows": len(y), "loss": y.sum().item(), "pair": (y, -y)})

    def changed(**extras):
        def kernel(batch, **options):
            result = reference(batch, **options)
            return {"extras": result.extras | extras, "logits": result.logits}

        return kernel

    args, kwargs = [Outputs(X.abs(), {"bias": [X[0]]})], {"scale": 3.0}
    fp.assert_matches(changed(), reference, args, kwargs, backward=True)
    assert "result['extras']['rows']" in failure(changed(rows=7), reference, args, kwargs)
    assert "result['extras']['loss']" in failure(changed(loss=7.0), reference, args, kwargs)
    assert "result['extras']['pair'][1]" in failure(changed(pair=[X, X]), reference, args, kwargs)


def test_an_argument_that_needs_no_gradient_is_named():
    def kernel(x, scale):
        return x * scale.detach()

    assert "gradient of scale" in failure(
        kernel, lambda x, scale: x * scale, (X, X + 1), backward=True
    )
    args = X.clone().requires_grad_(), X + 1
    report = fp.assert_matches(kernel, lambda x, scale: x * scale, args, backward=True)
    assert "not judged: the gradient of scale" in repr(report)


def test_the_seed_draws_the_incoming_gradient():
    def kernel(x):
        return x * 2 + (x - x.detach())

    first, again, other = (failure(kernel, double, X, backward=True, seed=s) for s in (0, 0, 1))
    assert first == again != other


def test_an_allowance_that_zeros_would_pass_judges_nothing():
    for kernel in torch.zeros_like, torch.clone:
        with pytest.raises(ValueError, match="zeros would pass"):
            fp.assert_matches(kernel, lambda x: x + 1e9 - 1e9, X)
    for vague in (lambda x: x + 1e13 - 1e13), (lambda x: (x + 1e9 - 1e9).gather(1, x.argsort())):
        with pytest.raises(ValueError, match="zeros would pass"):
            fp.assert_matches(torch.zeros_like, vague, X)
    with pytest.raises(ValueError, match="zeros would pass"):
        fp.assert_matches(double, double, X, atol=100)
    with pytest.raises(ValueError, match="NaN throughout"):
        fp.assert_matches(double, lambda x: x * 0 / 0, X)
    fp.assert_matches(torch.zeros_like, lambda x: x - x, X)


def test_empty_and_scalar_tensors():
    fp.assert_matches(lambda x: x.softmax(-1), lambda x: x.softmax(-1), X[:0], backward=True)
    fp.assert_matches(lambda x: x + x, double, X[0, 0], backward=True, explore=True)
    failure(lambda x: x[:, 1:], double, X[:0], kind="shape")
    failure(lambda x: x * 2.001, double, X[0, 0])


def test_atol_and_allow():
    failure(lambda x: x * 2 + 1e-4, double, X)
    fp.assert_matches(lambda x: x * 2 + 1e-4, double, X, atol=1e-4)
    x = torch.tensor([1, torch.nan])
    failure(lambda x: x.nan_to_num() * 2, double, x, kind="nan_lost")
    fp.assert_matches(lambda x: x.nan_to_num() * 2, double, x, allow="nan_lost")


def test_exploring_skips_what_the_reference_refuses_and_finds_what_the_kernel_does():
    def checked(x):
        assert x.isfinite().all()
        return x * 2

    assert "the reference raises" in repr(fp.assert_matches(double, checked, X, explore=True))
    assert "a masked start" in failure(checked, double, X, explore=True, kind="raises")


@pytest.mark.parametrize(
    "kernel, reference, args, options, message",
    [
        (
            double,
            lambda x: (x, x),
            X,
            {},
            r"the reference gives result\[0\], and the kernel does not",
        ),
        (lambda x: None, double, X, {}, r"result is None from the kernel, and f32\[8,64\]"),
        (
            double,
            lambda x: x[99],
            X,
            {},
            r"x: f32\[8,64\], the reference raised IndexError at test_",
        ),
        (lambda x: x[99], double, X, {}, "the kernel raised IndexError at test_"),
        (double, lambda x: x[99], X.numpy(), {}, "the reference raised IndexError"),
        (double(X), double, X, {}, r"the kernel has to be a function or a module, not f32\[8,64\]"),
        (double, double, X, {"kwargs": X}, "kwargs has to be a dict"),
        (double, double, X, {"compute": "i8"}, "compute cannot be"),
        (double, double, X, {"allow": "all"}, "unknown kind"),
        (double, double, X.numpy(), {"backward": True}, "needs torch tensors"),
        (double, double, X.int(), {"backward": True}, "no result of the reference has a gradient"),
        (double, double, X, {"explore": ["y"]}, "the arguments are x"),
        (lambda x: None, lambda x: None, X, {}, "nothing was judged"),
        (
            nn.Sequential(nn.Linear(64, 4)),
            nn.Linear(64, 4),
            X,
            {"backward": True},
            "Only in the kernel: 0.weight, 0.bias. Only in the reference: weight, bias",
        ),
    ],
)
def test_misuse_is_named(kernel, reference, args, options, message):
    with pytest.raises((TypeError, ValueError, IndexError), match=message):
        fp.assert_matches(kernel, reference, args, **options)


def test_weights_that_were_not_copied_are_named():
    assert "different values in gate.weight" in failure(models.Mlp(), seeded(models.Mlp), X)


@pytest.mark.parametrize(
    "wrong, words",
    [
        (np.s_[:], "every element"),
        (np.s_[..., -16:], "all in the last 16 columns"),
        (np.s_[:, 0], "only row 0"),
        (
            np.s_[1, :4, 32:48],
            "only slice 1 of axis 0 and in the first 4 rows and in columns 32 to 47",
        ),
        (np.s_[..., 1::2], "all in columns 1, 3, 5, ..."),
        (np.s_[:, [2, 6]], "all in rows 2, 6"),
        (np.random.default_rng(0).random((3, 8, 64)) < 0.5, "all over it"),
    ],
)
def test_where_faults_lie(wrong, words):
    mask = np.zeros((3, 8, 64), bool)
    mask[wrong] = True
    assert where_they_lie(mask) == words


def test_the_map_shows_where_the_errors_are():
    def kernel(x):
        return torch.cat([x[:, :-16] * 2, x[:, -16:] * 2.001], 1)

    with pytest.raises(AssertionError) as caught:
        fp.assert_matches(kernel, double, X)
    cells = caught.value.report.plot().images[0].get_array()
    assert (cells[:, -16:] > 1).all() and (cells[:, :-16] < 1).all()
    assert fp.assert_matches(double, double, X).plot().images[0].get_array().max() < 1
