"""Each op is done again in float64, in the same way for `assert_matches` and for `diagnose`."""

import gc
import math
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention.bias import causal_lower_right, causal_upper_left

import fpnotes as fp
from tests.tensors.verdicts import failure

aten = torch.ops.aten
f16, bf16, f32, f8 = torch.float16, torch.bfloat16, torch.float32, torch.float8_e4m3fn


def randn(*shape, dtype=bf16, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def is_all_seen(report):
    return report.ok and "not seen" not in repr(report)


@pytest.fixture
def stand_in():
    """Gives an op that runs only on a GPU a kernel on the CPU, until the test ends."""
    library = torch.library.Library("aten", "IMPL")
    yield lambda name, kernel: library.impl(name, kernel, "CPU")
    library._destroy()


def attend(q, k, v, diagonal):
    scores = q.float() @ k.float().mT * q.shape[-1] ** -0.5
    scores = scores.masked_fill(torch.ones(scores.shape[-2:]).triu(diagonal + 1) > 0, -math.inf)
    return (scores.softmax(-1) @ v.float()).to(q.dtype)


def attend_backward(incoming, q, k, v, diagonal):
    dtype, scale = q.dtype, q.shape[-1] ** -0.5
    incoming, q, k, v = (x.float() for x in (incoming, q, k, v))
    weights = attend(q, k, torch.eye(k.shape[-2]), diagonal)
    of_weights = incoming @ v.mT
    of_scores = weights * (of_weights - (weights * of_weights).sum(-1, keepdim=True)) * scale
    return [x.to(dtype) for x in (of_scores @ k, of_scores.mT @ q, weights.mT @ incoming)]


def swapped(*tensors):
    return [x.transpose(1, 2) for x in tensors]


def causal_attention(kind, stand_in, error=1):
    """A GPU's fused op for 8 queries and 24 keys, and the diagonal that its causal mask has."""
    name, diagonal = f"_scaled_dot_product_{kind}_attention", 16 if kind == "flash" else 0
    names, arranged = (name, f"{name}_backward"), lambda *tensors: list(tensors)
    options = (0.0, True) if kind == "flash" else (None, True, 0.0, True)
    if kind == "lower right":
        names = "_efficient_attention_forward", "_efficient_attention_backward"
        diagonal, arranged, options = 16, swapped, (None, None, None, None, None, 0.0, 2, True)

    def forward(q, k, v, *_, **__):
        assert q.dtype != torch.float64 or pytest.fail("a fused op was given float64")
        result = attend(*arranged(q, k, v), diagonal) * error
        padded = torch.full((1, 2, 32), math.nan)
        rest = [
            torch.empty(0, dtype=torch.long) if str(x.type) == "Tensor" else 0
            for x in getattr(aten, names[0]).default._schema.returns[2:]
        ]
        return *arranged(result), padded, *rest

    def backward(incoming, q, k, v, *_, **__):
        assert q.dtype != torch.float64 or pytest.fail("a fused op was given float64")
        gradients = arranged(*attend_backward(*arranged(incoming, q, k, v), diagonal))
        return (*gradients, None)[: len(getattr(aten, names[1]).default._schema.returns)]

    stand_in(names[0], forward)
    stand_in(names[1], backward)
    return lambda *x: arranged(getattr(aten, names[0])(*arranged(*x), *options)[0])[0], diagonal


FUSED = ["flash", "efficient", "cudnn", "lower right"]
QKV = [randn(1, 2, n, 16, seed=i) for i, n in enumerate((8, 24, 24))]


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("kind", FUSED)
def test_diagnose_follows_a_gpus_attention(kind, backward, stand_in):
    attention, _ = causal_attention(kind, stand_in)
    report = fp.diagnose(attention, QKV, backward=backward)
    assert is_all_seen(report) and "harmless" not in str(report), report


@pytest.mark.parametrize("kind", FUSED)
def test_diagnose_fails_a_gpus_attention_that_is_wrong(kind, stand_in):
    attention, _ = causal_attention(kind, stand_in, error=2)
    assert not fp.diagnose(attention, QKV)


@pytest.mark.slow
@pytest.mark.parametrize("kind", FUSED)
def test_a_gpus_attention_as_a_reference(kind, stand_in):
    attention, diagonal = causal_attention(kind, stand_in)
    right, wrong = (partial(attend, diagonal=d) for d in (diagonal, 16 - diagonal))
    assert is_all_seen(fp.assert_matches(right, attention, QKV, backward=True))
    failure(wrong, attention, QKV)


def test_a_fused_op_that_cannot_be_taken_apart_never_gets_float64(stand_in):
    types = set()
    stand_in("_triton_scaled_dot_attention", lambda q, *_: types.add(q.dtype) or q * 2)
    fused, unseen = aten._triton_scaled_dot_attention, "not seen: the ops inside _triton"
    assert unseen in repr(fp.diagnose(lambda *x: fused(*x), QKV))
    assert unseen in repr(fp.assert_matches(lambda q, k, v: q * 2, lambda *x: fused(*x), QKV))
    failure(lambda q, k, v: q * 3, lambda *x: fused(*x), QKV)
    assert types == {bf16}


@pytest.mark.parametrize("bias, diagonal", [(causal_lower_right, 16), (causal_upper_left, 0)])
def test_a_causal_bias(bias, diagonal):
    def reference(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, bias(8, 24))

    assert is_all_seen(fp.assert_matches(partial(attend, diagonal=diagonal), reference, QKV))
    failure(partial(attend, diagonal=16 - diagonal), reference, QKV)
    assert is_all_seen(fp.diagnose(reference, QKV))


def doubling(x: torch.Tensor) -> torch.Tensor:
    return x * 2


NAMES_OF_ATENS = ["mm", "empty", "sum", "max", "index_add", "copy", "embedding", "_foreach_add"]
for name in NAMES_OF_ATENS:
    torch.library.custom_op(f"fpnotes_alike::{name}", doubling, mutates_args=())


@pytest.mark.parametrize("name", NAMES_OF_ATENS)
def test_a_custom_op_with_a_name_of_atens(name):
    def custom(x):
        return getattr(torch.ops.fpnotes_alike, name)(x)

    x, unseen = randn(8, 8), f"not seen: the ops inside fpnotes_alike::{name}"
    assert unseen in repr(fp.assert_matches(doubling, custom, x))
    failure(lambda x: x * 3, custom, x)
    assert unseen in repr(fp.diagnose(custom, x))
    assert not fp.diagnose(lambda x: custom(x / (x * x)), 300 * x.half())


@pytest.mark.new_torch
@pytest.mark.skipif(not hasattr(F, "scaled_mm"), reason="an older torch")
@pytest.mark.parametrize("recipe", ["TensorWise", "RowWise"])
def test_the_public_scaled_mm(recipe):
    shapes = [(32, 1), (1, 16)] if recipe == "RowWise" else [(), ()]
    rows, columns = (randn(*shape, dtype=f32).abs() for shape in shapes)
    how, args = getattr(F.ScalingType, recipe), (randn(32, 64, dtype=f8), randn(16, 64, dtype=f8).T)

    def reference(a, b):
        return F.scaled_mm(a, b, rows, how, columns, how, output_dtype=bf16)

    def kernel(a, b, error=1):
        return (a.float() @ b.float() * rows * columns * error).to(bf16)

    assert is_all_seen(fp.assert_matches(kernel, reference, args))
    failure(partial(kernel, error=1.02), reference, args)
    assert is_all_seen(fp.diagnose(reference, args))


@pytest.mark.parametrize("options", [{"bias": False}, {"bidirectional": True, "batch_first": True}])
def test_diagnose_sees_inside_an_lstm(options):
    with torch.random.fork_rng([]):
        lstm = nn.LSTM(8, 8, **options)
    x = randn(5, 3, 8, dtype=f32)
    assert is_all_seen(fp.diagnose(lstm, x))
    assert not fp.diagnose(lambda x: lstm((x + 1e7) - 1e7), x)


def test_a_softmax_that_widens_its_result(stand_in):
    """Only a GPU has this op, which autocast uses."""

    def softmax(x, dim, half_to_float):
        assert x.dtype == f16 or not half_to_float
        weights = (x.double() - x.amax(dim, keepdim=True)).exp()
        return (weights / weights.sum(dim, keepdim=True)).to(f32 if half_to_float else x.dtype)

    def reference(x):
        return aten._softmax(x, -1, True)

    stand_in("_softmax", softmax)
    x = randn(8, 32, dtype=f16)
    assert is_all_seen(fp.assert_matches(lambda x: x.float().softmax(-1), reference, x))
    failure(lambda x: x.softmax(-1).float(), reference, x)
    assert is_all_seen(fp.diagnose(reference, x))


def of_the_cpu():
    torch.empty(1 << 60, dtype=torch.uint8)


def of_cuda():
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


def of_no_kernel():
    raise RuntimeError("not implemented for 'Double'")


def forgiving(x):
    try:
        return aten._foobar(x)
    except RuntimeError:
        return x.clone()


@pytest.mark.parametrize("function", [lambda x: aten._foobar(x), forgiving])
@pytest.mark.parametrize("tool", [partial(fp.assert_matches, torch.clone), fp.diagnose])
@pytest.mark.parametrize("fail", [of_the_cpu, of_cuda, of_no_kernel])
def test_running_out_of_memory_is_not_the_lack_of_a_kernel(fail, tool, function, stand_in):
    stand_in("_foobar", lambda x, *_, **__: fail() if x.dtype == torch.float64 else x.clone())
    if fail is of_no_kernel:
        assert "not seen: the ops inside _foobar" in repr(tool(function, randn(8)))
    else:
        with pytest.raises((RuntimeError, MemoryError), match="memory"):
            tool(function, randn(8))


@pytest.mark.parametrize(
    "path, shown",
    [
        ("/tmp/ipykernel_77/1234567.py", "cell"),
        ("<ipython-input-3-0a1b2c>", "cell"),
        ("/src/ipykernel_tools/models/norm.py", "norm.py"),
    ],
)
def test_a_line_is_worded_alike_everywhere(path, shown):
    names = {}
    source = "def square(x):\n    return x * x\ndef broken(x):\n    return x.nothing"
    exec(compile(source, path, "exec"), names)
    square, x = names["square"], torch.full((8,), 300, dtype=f16)
    assert f"line      {shown}:2" in str(fp.diagnose(square, x))
    report = fp.assert_matches(lambda x: (x.float() ** 2 / 9).half(), lambda x: square(x) / 9, x)
    assert f"mul at {shown}:2" in repr(report)
    with pytest.raises(AttributeError, match=f"at {shown}:4"):
        fp.assert_matches(square, names["broken"], x)


def test_the_line_that_calls_us_is_no_line_of_the_model():
    x = torch.full((8,), 300, dtype=f16)
    assert "an unknown line" in str(fp.diagnose(torch.square, x))
    assert "test_shadow.py" in str(fp.diagnose(lambda x: torch.square(x), x))


def test_a_large_argument_is_read_and_then_written():
    def step(x, scale=2):
        before = x + 1
        again = x * 3
        x.mul_(scale)
        return before + again + x

    x = randn(256, 256)
    assert is_all_seen(fp.assert_matches(step, step, x))
    failure(partial(step, scale=2.2), step, x)


@pytest.mark.slow
def test_a_weight_that_is_looked_up_multiplied_and_then_written():
    class Tied(nn.Module):
        def __init__(self, scale=0.5):
            super().__init__()
            self.table, self.scale = nn.Parameter(randn(512, 128)), scale

        @torch.no_grad()
        def forward(self, tokens):
            logits = F.embedding(tokens, self.table) @ self.table.T
            self.table.mul_(0.5)
            return logits, F.embedding(tokens, self.table) * self.scale

    tokens = torch.arange(5)
    assert is_all_seen(fp.assert_matches(Tied(), Tied(), tokens))
    failure(Tied(0.55), Tied(), tokens)


def test_weights_are_not_kept_in_float64():
    def large_in_float64():
        tensors = [x for x in gc.get_objects() if type(x) is torch.Tensor]
        return sum(x.dtype == torch.float64 and x.numel() >= 1 << 16 for x in tensors)

    def model(tokens):
        x = F.linear(F.embedding(tokens, table), matrix)
        x = F.conv1d(x.T, filters)
        counts.append(large_in_float64())
        return x

    shapes = (512, 256), (256, 256), (128, 256, 3)
    table, matrix, filters = (nn.Parameter(randn(*shape)) for shape in shapes)
    counts, before = [], large_in_float64()
    fp.assert_matches(model, model, torch.arange(5))
    assert max(counts) <= before


def by_expert(x, w, ends):
    parts = x.tensor_split(ends[:-1].tolist())
    return torch.cat([part.float() @ weight.float() for part, weight in zip(parts, w)])


def has_op(name):
    return pytest.mark.skipif(not hasattr(aten, name), reason=f"this torch has no {name}")


ENDS = torch.tensor([8, 8, 40, 48], dtype=torch.int32)


@pytest.mark.new_torch
@pytest.mark.skipif(not hasattr(F, "grouped_mm"), reason="this torch has no grouped_mm")
def test_a_matmul_for_each_expert():
    def reference(x, w, ends):
        return F.grouped_mm(x, w, offs=ends)

    args = randn(48, 32), randn(4, 32, 16, seed=1), ENDS
    report = fp.assert_matches(lambda *a: by_expert(*a).to(bf16), reference, args, backward=True)
    assert is_all_seen(report) and is_all_seen(fp.diagnose(reference, args, backward=True))
    failure(lambda x, w, ends: by_expert(x, w, ends - 1).to(bf16), reference, args)
    failure(lambda *a: (by_expert(*a) * 1.02).to(bf16), reference, args)


@pytest.mark.new_torch
@has_op("_scaled_grouped_mm")
def test_a_scaled_matmul_for_each_expert(stand_in):
    def scaled(x, w, rows, columns, ends, *_, **__):
        return by_expert(x.float() * rows[:, None], w.float() * columns[:, None], ends).to(bf16)

    def reference(*args):
        return aten._scaled_grouped_mm(*args, out_dtype=bf16)

    stand_in("_scaled_grouped_mm", scaled)
    scales = randn(48, dtype=f32), randn(4, 16, dtype=f32)
    args = randn(48, 32, dtype=f8), randn(4, 32, 16, dtype=f8, seed=1), *scales, ENDS
    report = fp.assert_matches(scaled, reference, args)
    assert is_all_seen(report) and "beware" not in repr(report)
    failure(lambda *a: scaled(*a) * 1.03, reference, args)


@pytest.mark.parametrize("window", [None, 5])
def test_flash_attention_on_packed_sequences(window, stand_in):
    starts = torch.tensor([0, 7, 24], dtype=torch.int32)

    def one_by_one(q, k, v, ends=(7,)):
        results = []
        for parts in zip(*(x.float().transpose(0, 1).tensor_split(ends, 1) for x in (q, k, v))):
            seen = torch.ones(parts[0].shape[1], parts[0].shape[1]).tril().triu(-(window or 99))
            results.append(F.scaled_dot_product_attention(*parts, seen > 0))
        return torch.cat(results, 1).transpose(0, 1).to(q.dtype)

    def flash(q, k, v, *_, **__):
        return one_by_one(q, k, v), torch.zeros(2, 24), *(torch.empty(0) for _ in range(3))

    def reference(*args):
        options = starts, starts, 17, 17, 0.0, True, False
        return aten._flash_attention_forward(*args, *options, window_size_left=window)[0]

    stand_in("_flash_attention_forward", flash)
    args = [randn(24, 2, 16, seed=i) for i in range(3)]
    report = fp.assert_matches(one_by_one, reference, args)
    assert is_all_seen(report) and "beware" not in repr(report)
    failure(partial(one_by_one, ends=(8,)), reference, args)
