"""Each way of writing one formula gets the same verdict, or the report says `not seen`."""

import numpy as np
import pytest
import scipy.special
import torch
from torch.nn import functional as F

import fpnotes as fp
from tests.tensors.models import bf16, f16, f32, fused, randn, seeded
from tests.tensors.verdicts import failure

ROWS = torch.arange(48)


def with_out(a, b, c):
    result = torch.empty(0, dtype=a.dtype)
    torch.mm(a, b, out=result)
    return torch.add(result, c, out=torch.empty_like(c))


def by_rows(a, b, c):
    result = torch.empty_like(c)
    for i, row in enumerate(a):
        result[i] = row @ b + c[i]
    return result


def by_foreach(a, b, c):
    parts = [(a @ b)[:24], (a @ b)[24:]]
    torch._foreach_add_(parts, c.chunk(2))
    return torch.cat(parts)


def by_scatter(a, b, c):
    return c.clone().scatter_reduce_(0, ROWS[:, None].expand_as(c), a @ b, "sum")


def in_inference_mode(a, b, c):
    with torch.inference_mode():
        return F.linear(a, b.T) + c


@torch.library.custom_op("fpnotes_tests::product", mutates_args=())
def custom_product(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return a @ b


@torch.library.custom_op("fpnotes_tests::add_to", mutates_args=["total"])
def custom_add_to(total: torch.Tensor, x: torch.Tensor) -> None:
    total += x


def by_custom_op_in_place(a, b, c):
    custom_add_to(total := c.clone(), a @ b)
    return total


def through_numpy(a, b, c):
    return torch.from_numpy(a.float().numpy() @ b.float().numpy()).to(c.dtype) + c


def by_an_outside_write(a, b, c):
    """As a Triton kernel would: it writes to an address."""
    product = torch.empty(c.shape)
    np.matmul(a.float().numpy(), b.float().numpy(), out=product.numpy())
    return product.to(c.dtype) + c


def through_bits(a, b, c):
    return (a @ b).view(torch.int16 if a.itemsize == 2 else torch.int32).clone().view(c.dtype) + c


SEEN = {
    "plain": lambda a, b, c: a @ b + c,
    "addmm": lambda a, b, c: torch.addmm(c, a, b),
    "scaled addmm": lambda a, b, c: torch.addmm(c * 2, a * 4, b, beta=0.5, alpha=0.25),
    "einsum": lambda a, b, c: torch.einsum("ik,kj->ij", a, b).sub(c, alpha=-1),
    "in place": lambda a, b, c: c.clone().addmm_(a, b),
    "out": with_out,
    "rows": by_rows,
    "foreach": by_foreach,
    "index_put_": lambda a, b, c: c.clone().index_put_((ROWS,), a @ b, accumulate=True),
    "index_add_": lambda a, b, c: c.clone().index_add_(0, ROWS, a @ b),
    "scatter_reduce_": by_scatter,
    "convolution": lambda a, b, c: F.conv1d(a[..., None], b.T[..., None]).squeeze(-1) + c,
    "inference_mode": in_inference_mode,
    "complex": lambda a, b, c: (torch.complex((a @ b).float(), c.float()) * (1 - 1j)).real.to(c),
    "a mask": lambda a, b, c: torch.zeros_like(c).masked_scatter(c == c, (a @ b + c)[c == c]),
}
UNSEEN = {
    "custom op": (lambda a, b, c: custom_product(a, b) + c, "inside product"),
    "custom op in place": (by_custom_op_in_place, "inside add_to"),
    "numpy": (through_numpy, ".numpy()"),
    "tolist": (lambda a, b, c: torch.tensor((a @ b).tolist(), dtype=c.dtype) + c, ".tolist()"),
    "item": (lambda a, b, c: a @ b + c * (a.max() / a.max()).item(), ".item()"),
    "data_ptr": (lambda a, b, c: a @ b + c * bool(c.data_ptr()), ".data_ptr()"),
    "outside write": (by_an_outside_write, "written from outside"),
    "bits": (through_bits, "bits of floats"),
    "sparse": (lambda a, b, c: (a.float().to_sparse() @ b.float()).to(c) + c, "sparse"),
}


def verdicts(reference, dtype):
    args = [randn(*s, dtype=dtype, seed=i) for i, s in enumerate([(48, 96), (96, 40), (48, 40)])]
    report = repr(fp.assert_matches(reference, reference, args))
    fp.assert_matches(lambda *a: SEEN["plain"](*(x.double() for x in a)).to(dtype), reference, args)
    scale = 1.03 if dtype == bf16 else 1.0001
    failure(fused(lambda a, b, c: a @ b * scale + c), reference, args)
    return report


@pytest.mark.parametrize("dtype", [bf16, f32], ids=str)
@pytest.mark.parametrize("name", SEEN)
@pytest.mark.slow
def test_a_spelling_that_is_seen(name, dtype):
    assert "not seen" not in verdicts(SEEN[name], dtype)


@pytest.mark.parametrize("dtype", [bf16, f32], ids=str)
@pytest.mark.parametrize("name", UNSEEN)
@pytest.mark.slow
def test_what_is_not_seen_is_named(name, dtype):
    reference, words = UNSEEN[name]
    lines = verdicts(reference, dtype).splitlines()
    assert any(line.startswith("not seen") and words in line for line in lines)


def test_a_float_that_leaves_in_a_backward_pass_is_named():
    class Scaled(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x * 2)
        backward = staticmethod(lambda context, g: torch.from_numpy(g.numpy() * 2))

    assert ".numpy()" in repr(
        fp.assert_matches(lambda x: x + x, Scaled.apply, randn(9), backward=True)
    )


def split_in_three(x):
    high = x.bfloat16().float()
    middle = (x - high).bfloat16().float()
    return x - high - middle


@pytest.mark.parametrize(
    "reference",
    [
        lambda x: x - x.bfloat16().float(),
        lambda x: x * 2 - (x * 2).half(),
        lambda x: x.bfloat16().float(),
        lambda x: ((x * 2).half() == x * 2).float() + 1,
        split_in_three,
        lambda x: x.to(torch.float8_e4m3fn).float(),
    ],
)
@pytest.mark.slow
def test_a_cast_may_be_the_meaning(reference):
    x = randn(64, 64)
    fp.assert_matches(reference, reference, x)
    failure(
        lambda x: reference(x.bfloat16().float()) if reference(x).abs().max() < 2.5 else x,
        reference,
        x,
    )
    failure(torch.zeros_like, reference, x)


def three_bf16_products(a, b):
    """How a matmul in f32 is made of matmuls in bf16."""
    high_a, high_b = a.bfloat16().float(), b.bfloat16().float()
    low_a, low_b = (a - high_a).bfloat16().float(), (b - high_b).bfloat16().float()
    return high_a @ high_b, high_a @ low_b + low_a @ high_b


def kahan_step(weight, update):
    """An optimizer that keeps bf16 weights, and what their rounding has lost."""
    exact = weight + update
    stored = exact.bfloat16()
    return stored, exact - stored.float()


@pytest.mark.parametrize("reference", [three_bf16_products, kahan_step])
def test_a_rounding_error_that_is_kept_on_purpose(reference):
    def drops_it(a, b):
        rounded, error = reference(a, b)
        return rounded, error * 0

    args = randn(64, 64), randn(64, 64, seed=1)
    fp.assert_matches(reference, reference, args)
    failure(drops_it, reference, args)


def test_defaults_come_from_the_real_type():
    x = torch.tensor([1, torch.inf, -torch.inf], dtype=f16)
    fp.assert_matches(lambda x: x.clamp(-65504, 65504), torch.nan_to_num, x)
    failure(torch.clone, torch.nan_to_num, x, kind="infinity")

    def norm(x, eps=None):
        return F.rms_norm(x, (64,), eps=eps)

    small = randn(4, 64) * 1e-4
    fp.assert_matches(lambda x: norm(x, 2**-23), norm, small)
    failure(lambda x: norm(x, 2**-52), norm, small)


def test_integers_wrap_in_their_own_type():
    x = torch.tensor([2**30 + 1, 5], dtype=torch.int32)
    fp.assert_matches(lambda x: x * 2 + x * 2 >> 1, lambda x: x * 4 >> 1, x)
    failure(lambda x: (x.long() * 4 >> 1).int(), lambda x: x * 4 >> 1, x)


def test_at_a_tie_any_winner_is_right_but_no_other_index():
    x = torch.zeros(2, 1000)
    x[1, 500] = -1

    def picking(*indices):
        return lambda x: torch.tensor([indices] * 2)

    def top(x):
        return x.topk(2).indices.int().long()

    fp.assert_matches(picking(777, 3), top, x)
    fp.assert_matches(lambda x: torch.tensor([500, 501]), lambda x: x.argmax(-1), x)
    for wrong in (777, 777), (500, 3), (1000, 3), (-1, 3):
        failure(picking(*wrong), top, x)
    stable = lambda x: x.argsort(stable=True)  # noqa: E731
    failure(lambda x: stable(x.flip(-1)).neg() + 999, stable, x)


def test_a_branch_follows_the_recording():
    def reference(x):
        return x * 2 if x.sum() > 0 else x * 3

    fp.assert_matches(lambda x: x + x, reference, randn(9).abs())
    failure(lambda x: x * 3, reference, randn(9).abs())


def test_a_second_result_that_compares_changes_no_verdict():
    def kernel(x):
        return (x * 2 + 1) * (1 + 2**-23) - 1

    x = torch.tensor([0.001, 0.0013, 0.0017]).bfloat16().float()
    for wrap in (lambda f: f), (lambda f: lambda x: (f(x), x > 0)):
        for args in x, x.numpy():
            fp.assert_matches(wrap(kernel), wrap(lambda x: (x * 2 + 1) - 1), args)
            failure(wrap(kernel), wrap(lambda x: x * 2), args)


@pytest.mark.parametrize("library", [torch, np])
def test_tiny_results_are_judged_in_f64(library):
    x = library.linspace(-700, -70, 64, dtype=library.float64)
    fp.assert_matches(lambda x: library.exp(x / 2) ** 2, library.exp, x)
    failure(library.zeros_like, library.exp, x)
    failure(lambda x: library.exp(x) * (1 + 1e-11), library.exp, x)


def test_batch_norm_has_to_update_its_statistics():
    class Forgetful(torch.nn.BatchNorm1d):
        def forward(self, x):
            self.num_batches_tracked += 1
            return F.batch_norm(x, None, None, self.weight, self.bias, True)

    reference, x = torch.nn.BatchNorm1d(8), randn(32, 8)
    assert "running_var, after" in repr(fp.assert_matches(torch.nn.BatchNorm1d(8), reference, x))
    assert "running_mean, after the call" in failure(Forgetful(8), reference, x)
    assert not reference.running_mean.any() and not reference.num_batches_tracked


def test_an_optimizer_step_by_foreach():
    def step(params, grads, state, decay=0.9):
        torch._foreach_lerp_(state["m"], grads, 1 - decay)
        torch._foreach_addcdiv_(params, state["m"], torch._foreach_norm(grads), -0.1)

    def looped(params, grads, state, decay=0.9):
        for p, g, m in zip(params, grads, state["m"]):
            p -= 0.1 * m.mul_(decay).add_(g * (1 - decay)) / g.norm()

    params, grads, m = ([randn(n, seed=n + i) for n in (7, 64)] for i in range(3))
    args = params, grads, {"m": m}
    assert "not seen" not in repr(fp.assert_matches(looped, step, args))
    assert "state['m'][1], after" in failure(lambda *a: looped(*a, decay=0.9001), step, args)
    assert "the kernel does not" in failure(lambda *a: None, step, args)


@pytest.mark.new_torch
@pytest.mark.skipif(torch.__version__ < "2.7", reason="2.6 has no _scaled_mm on the CPU")
def test_a_scaled_matmul_in_fp8():
    def reference(a, b, scale):
        return torch._scaled_mm(a, b, scale, scale, out_dtype=bf16)

    a, b = (randn(32, 64, seed=i).to(torch.float8_e4m3fn) for i in range(2))
    args = a, b.T, torch.tensor(0.3)
    report = fp.assert_matches(
        lambda a, b, s: (a.float() @ b.float() * s * s).to(bf16), reference, args
    )
    assert "not seen" not in repr(report)
    failure(lambda a, b, s: reference(a, b, s * 1.01), reference, args)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU])
def test_recurrent_layers(kind):
    module, x = seeded(kind, 16, 24, 2, bidirectional=True), randn(9, 3, 16)
    assert "not seen" not in repr(fp.assert_matches(module, module, x))
    failure(lambda x: module(x.half().float()), module, x)


def test_dropout_falls_alike_on_both_sides():
    state = torch.get_rng_state()
    report = fp.assert_matches(lambda x: F.dropout(x * 2) / 2, F.dropout, randn(99), backward=True)
    assert "random numbers" in repr(report) and torch.equal(state, torch.get_rng_state())
    failure(lambda x: F.dropout(x) * 1.001, F.dropout, randn(99))


@pytest.mark.slow
def test_a_compiled_reference_is_recorded_eagerly_and_the_kernel_stays_compiled():
    def off_when_compiled(graph, inputs):
        return lambda *args: [y * 1.001 for y in graph(*args)]

    compiled = torch.compile(lambda x: x.sin() + 1, backend=off_when_compiled)
    fp.assert_matches(lambda x: 1 + x.sin(), compiled, randn(99))
    failure(compiled, compiled, randn(99))


def into_a_buffer(x):
    result = np.empty_like(x)
    result[...] = scipy.special.softmax(x, -1)
    return result


@pytest.mark.parametrize(
    "reference",
    [
        lambda x: scipy.special.softmax(x, -1),
        lambda x: np.where(x == x, scipy.special.softmax(x, -1), x),
        into_a_buffer,
    ],
)
def test_numpy_around_scipy_is_named(reference):
    x = randn(16, 64).numpy() * 30
    assert "not seen" in repr(fp.assert_matches(reference, reference, x, allow="flush"))
    failure(lambda x: reference(x.astype(np.float16).astype(np.float32)), reference, x)


def test_numpy_writes_to_every_out():
    def reference(x):
        fraction, whole, total = np.zeros_like(x), np.zeros_like(x), np.zeros_like(x, shape=())
        np.modf(x, out=(fraction, whole))
        np.add.reduce(x, out=total)
        return fraction, whole, total

    x = randn(16).numpy() * 3
    fp.assert_matches(lambda x: (x - np.trunc(x), np.trunc(x), x.sum()), reference, x)
    failure(lambda x: (x * 0, x * 0, np.float32(0)), reference, x)


def test_a_numpy_view_sees_the_bits_of_the_arguments_type():
    def exponent(x):
        return x.view(np.int16) >> 10 & 31

    x = randn(16, dtype=f16).numpy()
    fp.assert_matches(exponent, exponent, x)
    failure(lambda x: exponent(x * 2), exponent, x)


def test_what_numpy_wraps_is_not_taken_for_seen():
    a, b = randn(8, 8).numpy() + 9 * np.eye(8, dtype="f4"), randn(8, seed=1).numpy()
    assert "inside solve" in repr(fp.assert_matches(np.linalg.solve, np.linalg.solve, (a, b)))
    failure(lambda a, b: np.linalg.solve(a, b) * np.float32(1.001), np.linalg.solve, (a, b))
