"""Whatever a call can read or write is copied, compared and put back."""

import collections
import copy
import dataclasses
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

import fpnotes as fp
from tests.tensors.models import bf16, randn, seeded
from tests.tensors.verdicts import failure

X = randn(8, 64)


def with_a_gradient():
    p = nn.Parameter(randn(8, 8))
    p.grad = randn(8, 8, seed=1)
    return p


def test_an_optimizer_sees_its_gradients():
    def adamw(rate):
        return lambda parameters: torch.optim.AdamW(parameters, lr=rate).step()

    p = with_a_gradient()
    assert "parameters[0], after the call" in failure(adamw(1.0), adamw(1e-3), [[p]])
    fp.assert_matches(adamw(1e-3), adamw(1e-3), [[p]])
    assert torch.equal(p, randn(8, 8)) and torch.equal(p.grad, randn(8, 8, seed=1))


def test_a_gradient_that_is_clipped_or_cleared():
    def clip(most):
        return lambda p: nn.utils.clip_grad_value_(p, most)

    def clear(p):
        p.grad = None
        return p * 2

    p = with_a_gradient()
    fp.assert_matches(clip(1), clip(1), p)
    assert "p.grad, after the call" in failure(clip(2), clip(1), p)
    assert "p.grad, after the call" in failure(lambda p: p * 2, clear, p)
    assert "p.grad" in failure(clear, lambda p: p * 2, p, kind="overwrite")


def training_step(model, optimizer, x, scale=1):
    (model(x).square().mean() * scale).backward()
    optimizer.step()


@pytest.mark.parametrize("how", ["as arguments", "held by one function", "held by each"])
def test_a_training_step(how):
    def made():
        model = seeded(nn.Linear, 64, 4)
        return model, torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)

    (model, optimizer), (other, its_optimizer) = made(), made()
    if how == "held by one function":
        other, its_optimizer = model, optimizer

    def sides(scale):
        if how == "as arguments":
            return lambda *a: training_step(*a, scale), training_step, (model, optimizer, X)
        return (
            lambda x: training_step(other, its_optimizer, x, scale),
            lambda x: training_step(model, optimizer, x),
            X,
        )

    fp.assert_matches(*sides(1))
    report = failure(*sides(1.01))
    assert all(name in report for name in ("weight, after", "weight.grad, after", "momentum"))
    assert torch.equal(model.weight, made()[0].weight) and model.weight.grad is None
    assert not optimizer.state and not its_optimizer.state


class Decode(nn.Module):
    """Each way of keeping a cache outside the buffers."""

    def __init__(self, way, slot=0):
        super().__init__()
        self.way, self.slot, self.steps = way, slot, 0
        self.cache, self.layers = torch.zeros(4, 64), [{"keys": torch.zeros(4, 64)}]
        self.history, self.last = collections.deque(), None

    def forward(self, k):
        if self.way == "in place":
            self.cache[self.slot] += k
        elif self.way == "in a container":
            self.layers[0]["keys"][self.slot] = k
        elif self.way == "anew":
            self.cache = torch.cat([self.cache, k[None] + self.slot])
        elif self.way == "appended" and not self.slot:
            self.history.append(k * 3)
        elif self.way == "lazily" and not self.slot:
            self.last = k * 3
        elif self.way == "counted":
            self.steps += 1 + self.slot
        return k * 2


@pytest.mark.parametrize(
    "way", ["in place", "in a container", "anew", "appended", "lazily", "counted"]
)
@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: lambda k: m(k)], ids=["bare", "wrapped"])
def test_a_cache_in_a_plain_attribute(way, wrap):
    wrong, right, reference = Decode(way, 1), Decode(way), Decode(way)
    with pytest.raises(AssertionError, match="after the call"):
        fp.assert_matches(wrap(wrong), wrap(reference), X[0])
    fp.assert_matches(wrap(right), wrap(reference), X[0])
    for m in wrong, right, reference:
        assert m.cache.shape == (4, 64) and not m.cache.any() and not m.layers[0]["keys"].any()
        assert not m.history and m.last is None and not m.steps


@pytest.mark.parametrize("x", [X[0], X[0].numpy()], ids=["torch", "numpy"])
def test_a_cache_that_a_function_closes_over(x):
    ours, theirs = (x[None] * 0 + x[:4, None] * 0 for _ in range(2))

    def reference(k):
        theirs[0] += k
        return k * 2

    def kernel(k, slot=0):
        ours[slot] += k
        return k * 2

    fp.assert_matches(kernel, reference, x)
    assert "theirs, after the call" in failure(lambda k: kernel(k, 1), reference, x)
    assert not ours.any() and not theirs.any()
    with pytest.raises(ValueError, match="theirs cannot be judged"):
        fp.assert_matches(lambda k: k * 2, reference, x)


def test_a_variable_that_is_assigned_to():
    average = torch.zeros(64)

    def update(x, rate=0.1):
        nonlocal average
        average = average.lerp(x, rate)
        return x * 2

    fp.assert_matches(update, update, X[0])
    assert "average, after the call" in failure(lambda x: update(x, 0.2), update, X[0])
    assert not average.any()


def test_a_log_is_left_alone():
    seen = []
    fp.assert_matches(lambda x: seen.append(x.shape) or x + x, lambda x: x * 2, X)
    assert seen and set(seen) == {X.shape}


def test_a_hook_that_a_call_installs():
    class Lazy(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner, self.is_hooked = nn.Linear(64, 4), False

        def forward(self, x):
            if not self.is_hooked:
                self.inner.register_forward_hook(lambda module, args, y: y * 2)
                self.inner.weight.register_hook(lambda gradient: gradient * 2)
                self.is_hooked = True
            return self.inner(x)

    def result_and_gradient(module):
        return (y := module(X)), *torch.autograd.grad(y.sum(), module.inner.weight)

    kernel, reference, untouched = (seeded(Lazy) for _ in range(3))
    fp.assert_matches(kernel, reference, X, backward=True)
    want = result_and_gradient(untouched)
    for module in kernel, reference:
        torch.testing.assert_close(result_and_gradient(module), want)


def test_each_side_draws_the_same_random_numbers():
    in_torch, in_numpy = torch.Generator().manual_seed(1), np.random.default_rng(1)

    def noisy(x, given):
        drawn = torch.randn(x.shape, generator=in_torch) + torch.randn(x.shape, generator=given)
        return x + drawn * (in_numpy.random() + np.random.rand() + random.random())

    def states():
        return (
            in_torch.get_state().tolist(),
            given.get_state().tolist(),
            copy.deepcopy(in_numpy).random(),
            np.random.get_state()[2],
            random.getstate(),
        )

    given = torch.Generator().manual_seed(2)
    before = states()
    fp.assert_matches(noisy, noisy, (X, given))
    failure(lambda *a: noisy(*a) * 1.001, noisy, (X, given))
    assert states() == before


def test_an_attribute_of_a_tensor():
    x = X.clone()
    x.scale = torch.tensor(3.0)
    fp.assert_matches(lambda x: x * x.scale, lambda x: x * 3, x)
    failure(lambda x: x * x.scale.mul_(2) / 2, lambda x: x * 3, x, kind="overwrite")
    assert x.scale == 3


@dataclasses.dataclass(slots=True)
class Output:
    logits: torch.Tensor


@dataclasses.dataclass(slots=True)
class WithLoss(Output):
    loss: torch.Tensor


@pytest.mark.parametrize(
    "wrap",
    [
        lambda y: WithLoss(y, y * 0),
        lambda y: collections.deque([y]),
        lambda y: {y},
        lambda y: collections.namedtuple("Pair", "first second")(None, y),
    ],
)
def test_a_result_is_found_wherever_it_lies(wrap):
    fp.assert_matches(lambda x: wrap(x + x), lambda x: wrap(x * 2), X)
    failure(lambda x: wrap(x * 9), lambda x: wrap(x * 2), X)


@pytest.mark.parametrize(
    "wrap, name",
    [
        (lambda y: (z for z in [y]), "generator"),
        (lambda y: iter([y]), "list_iterator"),
        (lambda y: {"y": y}.values(), "dict_values"),
        (lambda y: lambda: y, "function"),
        (torch.utils.dlpack.to_dlpack, "PyCapsule"),
    ],
)
def test_a_result_that_hides_tensors_is_refused(wrap, name):
    with pytest.raises(TypeError, match=rf"result\[1\] is a {name}"):
        fp.assert_matches(lambda x: (x, wrap(x * 9)), lambda x: (x, wrap(x * 2)), X)


def test_an_argument_or_a_variable_that_hides_tensors_is_refused():
    batches = iter([X, X])
    with pytest.raises(TypeError, match="batches is a list_iterator"):
        fp.assert_matches(lambda x: x + next(batches), lambda x: x * 2, X)
    with pytest.raises(TypeError, match="more is a list_iterator"):
        fp.assert_matches(lambda x, more: x, lambda x, more: x, (X, batches))


@pytest.mark.parametrize("x", [X.clone(), X.numpy().copy()], ids=["torch", "numpy"])
def test_a_write_between_the_elements_of_an_argument(x):
    def doubles(x):
        x *= 2

    def doubles_whole_rows(x):
        array = np.asarray(x)
        np.lib.stride_tricks.as_strided(array, (8, 33), array.strides)[...] *= 2

    fp.assert_matches(doubles, doubles, x[:, :32])
    failure(doubles_whole_rows, doubles, x[:, :32], kind="overwrite")


class Scaled(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.view_as(x))
    backward = staticmethod(lambda context, gradient: gradient * 100)


def test_a_gradient_that_the_reference_makes_nan_is_refused():
    mask = torch.ones(64, 64, dtype=torch.bool).tril()
    mask[:, :8] = False

    def reference(q, k, v):
        return (q @ k.mT * 32**-0.5).masked_fill(~mask, -torch.inf).softmax(-1) @ v

    def kernel(q, k, v):
        return F.scaled_dot_product_attention(q, k, Scaled.apply(v), attn_mask=mask)

    args = [randn(1, 2, 64, 32, dtype=bf16, seed=i) for i in range(3)]
    fp.assert_matches(kernel, reference, args)
    with pytest.raises(ValueError, match="gradient of v cannot be judged.*NaN throughout"):
        fp.assert_matches(kernel, reference, args, backward=True)


def test_a_reference_that_is_too_poor_to_judge_by_is_refused():
    def rope(x, positions):
        rates = 10000 ** (-torch.arange(0, 64, 2) / 64)
        angle = positions.to(x.dtype)[:, None] * rates.to(x.dtype)
        a, b = x.chunk(2, -1)
        return torch.cat([a * angle.cos() - b * angle.sin(), b * angle.cos() + a * angle.sin()], -1)

    def off_by_one(x, positions):
        return rope(x.float(), positions + 1).to(bf16)

    x = randn(8, 64, 64, dtype=bf16)
    with pytest.raises(ValueError, match="result cannot be judged.*rounding alone moves"):
        fp.assert_matches(off_by_one, rope, (x, torch.arange(2048, 2112)))
    failure(off_by_one, rope, (x, torch.arange(64)))


def test_a_gradient_that_is_zero_by_algebra_is_no_reason_to_refuse():
    def shifted(x, shift):
        return (x + shift).softmax(-1)

    args = X.to(bf16), randn(8, 1, dtype=bf16)
    fp.assert_matches(lambda x, shift: shifted(x, shift * 1), shifted, args, backward=True)


def test_a_gradient_is_judged_if_it_is_given_without_being_asked_for():
    def kernel(gradient_of_table):
        class Scale(torch.autograd.Function):
            forward = staticmethod(lambda context, x, table: x * table)
            backward = staticmethod(lambda context, g: (g * (X + 1), gradient_of_table(g)))

        return Scale.apply

    args = X.clone().requires_grad_(), X + 1
    fp.assert_matches(kernel(lambda g: None), torch.mul, args, backward=True)
    fp.assert_matches(kernel(lambda g: g * X), torch.mul, args, backward=True)
    failure(kernel(lambda g: g), torch.mul, args, backward=True)


def test_a_reentrant_checkpoint():
    layer = seeded(nn.Linear, 64, 8)

    def checkpointed(inner):
        return lambda x: checkpoint(inner, x, use_reentrant=True)

    fp.assert_matches(checkpointed(layer), layer, X, backward=True)
    fp.assert_matches(layer, checkpointed(layer), X, backward=True)
    wrong = checkpointed(lambda x: F.linear(x, Scaled.apply(layer.weight), layer.bias))
    assert "gradient of weight" in failure(wrong, layer, X, backward=True)
    assert fp.diagnose(checkpointed(layer), X, backward=True) and layer.weight.grad is None


def test_a_result_in_another_librarys_array():
    fp.assert_matches(lambda x: x.relu().numpy(), torch.relu, X)
    failure(lambda x: x.abs().numpy(), torch.relu, X)
    fp.assert_matches(lambda x: torch.from_numpy(x).tanh(), np.tanh, X.numpy())
    failure(lambda x: torch.from_numpy(x).sin(), np.tanh, X.numpy())


@pytest.mark.slow
@pytest.mark.new_torch  # The old torch's environment has no JAX.
def test_jax_arrays():
    jnp = pytest.importorskip("jax.numpy")
    for x in X.numpy(), jnp.asarray(X.numpy()):
        fp.assert_matches(jnp.tanh, np.tanh, x)
        failure(jnp.sin, np.tanh, x)


def test_a_reference_in_another_type_raises_once():
    with pytest.raises(RuntimeError, match="the reference raised RuntimeError") as caught:
        fp.assert_matches(seeded(nn.Linear, 64, 4).half(), seeded(nn.Linear, 64, 4), X.half())
    cause = caught.value.__cause__
    assert cause.__cause__ is None and cause.__context__ is None


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_running_out_of_memory_is_an_error_that_says_so():
    code = """if True:
        import resource, torch, fpnotes as fp
        attention = torch.nn.functional.scaled_dot_product_attention
        args = [torch.randn(1, 8, 8192, 8).bfloat16() for _ in "qkv"]
        resource.setrlimit(resource.RLIMIT_DATA, (3 * 10**9,) * 2)
        fp.assert_matches(attention, attention, args)"""
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "MemoryError: out of memory on" in errors


def test_a_failure_says_how_far_off_the_whole_is_and_which_precision_would_fit():
    a, b = randn(32, 256), randn(256, 64, seed=1)
    report = failure(lambda a, b: a.half().float() @ b, torch.mm, (a, b))
    assert "off, where the reference is" in report and 'compute="tf32"' in report
    assert 'compute="bf16"' in failure(
        lambda a, b: (a.to(bf16) @ b.to(bf16)).float(), torch.mm, (a, b)
    )
    for kernel in (
        lambda a, b: a @ b * 1.0003,
        lambda a, b: a[:, 1:] @ b[1:],
        lambda a, b: torch.cat([a[:4].half().float(), a[4:]]) @ b,
    ):
        assert "compute=" not in failure(kernel, torch.mm, (a, b))
    assert "compute=" not in failure(lambda x: F.gelu(x, approximate="tanh"), F.gelu, a)


def test_the_text_and_the_map_name_the_same_rows():
    def kernel(x):
        return x * 2 * (torch.arange(3) != 1)[:, None, None]

    with pytest.raises(AssertionError, match="only slice 1 of axis 0") as caught:
        fp.assert_matches(kernel, lambda x: x * 2, randn(3, 12, 8))
    ax = caught.value.report.plot()
    wrong = np.flatnonzero((ax.images[0].get_array() > 1).any(1))
    assert [ax.yaxis.get_major_formatter()(row) for row in wrong[[0, -1]]] == ["[1, 0]", "[1, 11]"]


class Shared:
    cache = torch.zeros(64)

    def store(self, k, scale):
        Shared.cache += k * scale

    def __call__(self, k, scale=1):
        self.store(k, scale)
        return k * 2


def test_a_cache_in_a_class():
    fp.assert_matches(Shared(), Shared(), X[0])
    assert "Shared.cache, after the call" in failure(lambda k: Shared()(k, 2), Shared(), X[0])
    assert not Shared.cache.any()


def test_a_write_to_a_tensor_that_cannot_be_found_is_refused():
    def reference(k):
        sys.modules[__name__].Shared.cache.add_(k * 0)
        return k * 2

    with pytest.raises(
        ValueError, match="the tensor that add at test_.* writes to cannot be judged"
    ):
        fp.assert_matches(lambda k: k * 2, reference, X[0])


@pytest.mark.parametrize("new", [lambda k: {"keys": [k * 3]}, len], ids=["tensor", "number"])
def test_what_is_added_to_an_empty_argument(new):
    def reference(k, cache, scale=1):
        cache["layers"].append(new(k.repeat(scale)))
        return k * 2

    args = X[0], {"layers": []}
    fp.assert_matches(reference, reference, args)
    failure(lambda k, cache: k * 2, reference, args)
    with pytest.raises(AssertionError, match="after the call"):
        fp.assert_matches(lambda *a: reference(*a, 2), reference, args)
    failure(reference, lambda k, cache: k * 2, args, kind="overwrite")


def test_a_position_beside_a_cache():
    def decoder(step):
        keys, position = torch.zeros(4, 64), 0

        def decode(k):
            nonlocal position
            keys[position] = k
            position += step
            return k * 2

        return decode

    fp.assert_matches(decoder(1), decoder(1), X[0])
    assert "position, after the call" in failure(decoder(0), decoder(1), X[0])


def test_a_table_that_only_the_reference_keeps():
    class Rotary(nn.Module):
        def __init__(self, keeps):
            super().__init__()
            self.keeps, self.table, self.calls = keeps, None, 0

        def forward(self, x):
            table = torch.arange(64).cos()
            self.table = table if self.keeps else None
            return x * table

    fp.assert_matches(Rotary(False), Rotary(True), X)
    failure(lambda x: x * torch.arange(64).sin(), Rotary(True), X)


def test_layers_that_each_side_closes_over_under_other_names():
    first, second = seeded(lambda: [nn.Linear(64, 64) for _ in range(2)])
    up, down = copy.deepcopy([first, second])
    fp.assert_matches(lambda x: down(up(x)), lambda x: second(first(x)), X, backward=True)
    wrong = lambda x: down(Scaled.apply(up(x)))  # noqa: E731
    assert "first.weight" in failure(wrong, lambda x: second(first(x)), X, backward=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("convert", [torch.jit.script, lambda module: torch.jit.trace(module, X)])
def test_torchscript(convert):
    layer = seeded(nn.Linear, 64, 4)
    fp.assert_matches(convert(copy.deepcopy(layer)), layer, X, backward=True)
    failure(convert(nn.Linear(64, 4)), layer, X)


def test_a_masked_array_is_refused():
    with pytest.raises(TypeError, match="x has a mask"):
        fp.assert_matches(
            lambda x: x.data.mean(), lambda x: x.mean(), np.ma.masked_less(X.numpy(), 0)
        )
