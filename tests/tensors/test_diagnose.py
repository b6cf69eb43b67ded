"""Each planted fault is named, and its mended form passes."""

import copy
import gc
import inspect
import math

import matplotlib.pyplot as plt
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import fpnotes as fp

f16, bf16, f32 = torch.float16, torch.bfloat16, torch.float32


def randn(*shape, dtype=f16, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def line_of(function, words):
    lines, first = inspect.getsourcelines(function)
    return f"test_diagnose.py:{first + next(i for i, x in enumerate(lines) if words in x)}"


def blames(report, kind, op, line=""):
    assert not report and report.findings[0].kind == kind, report
    text = str(report.findings[0])
    assert f"op        {op}, " in text and f"line      {line}" in text, report
    return text


class Norm(nn.Module):
    def __init__(self, wide=True, eps=1e-6):
        super().__init__()
        self.wide, self.eps = wide, eps

    def forward(self, x):
        y = x.float() if self.wide else x
        squares = y.pow(2).mean(-1, keepdim=True)
        padded = squares + self.eps
        return (y * padded.rsqrt()).to(x.dtype)


class Block(nn.Module):
    def __init__(self, wide_norm=True, wide_angle=True):
        super().__init__()
        self.norm, self.wide_angle = Norm(wide_norm), wide_angle
        self.qkv, self.up, self.down = nn.Linear(32, 96), nn.Linear(32, 64), nn.Linear(64, 32)

    def rotate(self, x):
        dtype = f32 if self.wide_angle else x.dtype
        rates = (100.0 ** -torch.linspace(0, 1, 16)).to(dtype)
        angles = torch.arange(x.shape[1]).to(dtype)[:, None] * rates
        cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
        a, b = x.chunk(2, -1)
        return torch.cat([a * cos - b * sin, a * sin + b * cos], -1)

    def forward(self, x, masks=()):
        q, k, v = (2 * self.qkv(self.norm(x))).chunk(3, -1)
        scores = self.rotate(q) @ self.rotate(k).mT / math.sqrt(32)
        for mask in masks:
            scores = scores + mask
        x = x + scores.softmax(-1) @ v
        h = self.up(self.norm(x))
        return x + self.down(0.5 * h * (1 + torch.tanh(0.8 * (h + 0.044 * h**3))))


class Model(nn.Module):
    def __init__(self, dtype, **options):
        super().__init__()
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            self.layers = nn.ModuleList([Block(), Block(**options), Block()])
        self.to(dtype)

    def forward(self, x, *, masks=()):
        for layer in self.layers:
            x = layer(x, masks)
        return {"hidden": x, "nothing": None}


def masks(dtype, length=16):
    """Causal, and padding on the left, so that the first rows have nothing to attend to."""
    causal, padding = torch.ones(length, length).triu(1), torch.arange(length) < 3
    return [mask.to(dtype) * torch.finfo(dtype).min for mask in (causal, padding)]


def test_a_square_that_overflows_while_the_result_stays_finite():
    x = randn(2, 16, 32)
    x[0, 5, 7] = 300
    assert Model(f16, wide_norm=False)(x)["hidden"].isfinite().all()
    norm = nn.Sequential(nn.Identity(), Norm(wide=False))
    text = blames(fp.diagnose(norm, x), "overflow", "pow", line_of(Norm, "pow(2)"))
    assert (
        "1 (Norm)" in text
        and "at [0, 5, 7] it takes 300, and gives inf" in text
        and "11, Norms" in text
    )
    x[..., 7] = 1
    model = Model(f16, wide_norm=False)
    model.layers[0].down.bias.data[7], model.layers[2].down.bias.data[7] = 300, -300
    assert "layers.1.norm (Norm)" in blames(fp.diagnose(model, x), "overflow", "pow")
    fp.diagnose(Norm(), 300 * x).require()
    # An underflow in other elements, just before, is not to blame.
    blames(
        fp.diagnose(
            lambda x: norm(x * x.abs().clamp(max=1) ** 9), x.index_fill(1, torch.tensor([2]), 300)
        ),
        "overflow",
        "pow",
    )


@pytest.mark.parametrize("dtype", [f16, bf16, f32])
def test_two_masks_that_add_up(dtype):
    def attend(scores, causal, padding):
        mask = causal + padding
        return (scores + mask.masked_fill(padding < 0, 0) + mask).softmax(-1)

    x, (causal, padding) = randn(16, 16, dtype=dtype), masks(dtype)
    report = fp.diagnose(attend, (x, causal.triu(0).fill_(causal.min()), padding))
    assert "becomes NaN" in blames(report, "overflow", "add", line_of(attend, "causal + pad"))
    one = torch.minimum(causal, padding)
    fp.diagnose(Model(dtype), randn(2, 16, 32, dtype=dtype), {"masks": [one]}).require()


def test_masks_that_overflow_and_do_no_harm():
    causal, padding = masks(f16)
    report = fp.diagnose(Model(f16), randn(2, 16, 32), {"masks": [causal, padding.flip(0)]})
    assert report.ok and "harmless here: overflow in add" in str(report)


@pytest.mark.parametrize("size", [0, 1e-5])
def test_an_epsilon_that_vanishes(size):
    x = randn(8, 32)
    x[3] *= size
    report = fp.diagnose(Norm(wide=False, eps=1e-12), x)
    assert report.findings[0].kind == "underflow", report
    assert "add, in float16" in str(report) and line_of(Norm, "self.eps\n") in str(report)
    fp.diagnose(Norm(eps=1e-12), x).require()


def test_an_epsilon_that_vanishes_in_single_elements():
    def step(m, v):
        padded = v + 1e-10
        return m / padded.sqrt()

    v = randn(64).abs()
    v[9] = 0
    blames(fp.diagnose(step, (v, v)), "underflow", "add", line_of(step, "1e-10"))
    blames(fp.diagnose(F.normalize, torch.zeros(2, 8, dtype=f16)), "underflow", "clamp_min")
    logits = 80 * randn(4, 16, dtype=f32)
    blames(fp.diagnose(lambda x: x.softmax(-1).log(), logits), "underflow", "_softmax")


@pytest.mark.parametrize("dtype, mean", [(f16, 30), (f16, 100), (bf16, 10), (f32, 3000)])
def test_a_one_pass_variance(dtype, mean):
    def one_pass(x):
        average = x.mean(-1, keepdim=True)
        variance = (x * x).mean(-1, keepdim=True) - average * average
        return (x - average) / (variance + 1e-5).sqrt()

    def two_pass(x):
        centred = x - x.mean(-1, keepdim=True)
        return centred / ((centred * centred).mean(-1, keepdim=True) + 1e-5).sqrt()

    x = (mean + randn(32, 64, dtype=f32)).to(dtype)
    text = blames(fp.diagnose(one_pass, x), "cancellation", "sub", line_of(one_pass, "variance ="))
    assert "fed by    mean" in text and "fed by    mul" in text
    fp.diagnose(two_pass, x).require()


@pytest.mark.slow
def test_a_rotary_angle_in_bf16():
    x = randn(1, 600, 32, dtype=bf16)
    report = fp.diagnose(Model(bf16, wide_angle=False), x)
    text = blames(report, "cancellation", "cos", line_of(Block, "angles.cos()"))
    assert (
        "layers.1 (Block)" in text and f"mul, in bfloat16, at {line_of(Block, 'angles =')}" in text
    )
    fp.diagnose(Model(bf16), x).require()


@pytest.mark.parametrize(
    "branch, at, op", [(torch.sqrt, -1, "sqrt"), (torch.log, 0, "div"), (torch.exp, -99, "exp")]
)
def test_the_branch_that_where_did_not_take(branch, at, op):
    def one_where(x):
        taken = branch(x if at > -9 else -x)
        return torch.where(x > 0, taken, 0)

    def two_wheres(x):
        return torch.where(x > 0, one_where(torch.where(x > 0, x, 1)), 0)

    x = torch.tensor([at, 1.0, 2.0])
    fp.diagnose(one_where, x).require()
    report = fp.diagnose(one_where, x, backward=True)
    text = blames(report, "overflow" if op == "exp" else "nan", op, line_of(one_where, "branch("))
    assert "the gradient of x has NaN in 1 of 3" in text and "13, Gradients" in text
    fp.diagnose(two_wheres, x, backward=True).require()


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.slow
def test_a_narrow_sum(in_place):
    def total(x, dtype):
        so_far = torch.zeros(x.shape[1], dtype=dtype)
        for row in x:
            so_far = so_far.add_(row) if in_place else so_far + row
        return so_far.to(x.dtype)

    x = randn(600, 16, dtype=bf16).abs()
    blames(fp.diagnose(total, (x, bf16)), "narrow_sum", "add", line_of(total, "add_"))
    fp.diagnose(total, (x, f32)).require()


@pytest.mark.parametrize(
    "use",
    [
        lambda x, p: x.masked_fill(p[None] > p[:, None], -math.inf).softmax(-1),
        lambda x, p: x[p.long().clamp(max=511)],
        lambda x, p: x * ((p / 7).floor() % 2),
    ],
    ids=["mask", "index", "block"],
)
@pytest.mark.parametrize(
    "positions",
    [
        lambda dtype: torch.arange(512).to(dtype),
        lambda dtype: torch.arange(512, dtype=dtype),
        lambda dtype: torch.ones(512, dtype=dtype).cumsum(0) - 1,
    ],
    ids=["cast", "arange", "cumsum"],
)
def test_positions_that_their_type_cannot_hold(positions, use):
    x = randn(512, 512, dtype=bf16)
    report = fp.diagnose(lambda x: use(x, positions(bf16)), x)
    assert [finding.kind for finding in report.findings] == ["narrow_index"], report
    assert fp.diagnose(lambda x: use(x, positions(f32)), x)


def test_a_rounded_count_that_changes_no_decision():
    def mean_of_kept(x, keep):
        count = keep.to(x.dtype).sum(-1)
        return torch.where(count > 0, (x * keep).sum(-1) / count, 0)

    assert fp.diagnose(mean_of_kept, (randn(8, 1001, dtype=bf16), randn(8, 1001) > -1))


def test_small_errors_that_add_up_are_blamed_on_no_op():
    def grow(x):
        for _ in range(200):
            x = x * 1.003  # This is less than half a ULP of bf16, so x never grows.
        return x

    x = torch.linspace(1, 1.25, 64)
    (finding,) = fp.diagnose(grow, x.bfloat16()).findings
    assert finding.kind == "value" and "no one op is guilty" in str(finding)
    assert fp.diagnose(grow, x)


def test_a_result_that_is_far_off_never_passes():
    def sharp(x, w):
        return (x @ w).softmax(-1)

    x, w = randn(64, 16, dtype=bf16) / 30 + 1, 300 + randn(16, 16, dtype=bf16, seed=1)
    blames(fp.diagnose(sharp, (x, w)), "cancellation", "_softmax")
    assert "NaN" in str(fp.diagnose(lambda x: x * 2, torch.tensor([math.nan])).findings)
    blames(fp.diagnose(torch.sqrt, torch.zeros(2), backward=True), "infinity", "div")
    fp.diagnose(torch.log, torch.zeros(2)).require()
    layer = nn.Linear(4, 4).half()
    layer.weight.data[0, 0] = math.inf
    assert "a parameter already holds" in str(fp.diagnose(layer, randn(2, 4).abs()))


@pytest.mark.parametrize(
    "wrapped",
    [
        lambda y: y.argmax(-1) + 1,
        lambda y: y.abs().sum().item(),
        lambda y: y.numpy(),
        lambda y: torch.view_as_complex(y.float().reshape(4, -1, 2)) * 1j,
        lambda y: torch.zeros(8, 32, dtype=y.dtype).index_copy_(0, torch.arange(4), y)[:4],
        lambda y: torch._foreach_mul([y, y], 2.0),
        lambda y: F.dropout(y, 0.1),
        lambda y: torch.ops.fpnotes_test.doubled(y),
    ],
)
def test_a_fault_is_followed_however_it_leaves(wrapped):
    x = 200 * randn(4, 32)
    blames(fp.diagnose(lambda x: wrapped(Norm(wide=False)(x)), x), "overflow", "pow")
    fp.diagnose(lambda x: wrapped(Norm()(x)), x).require()


@torch.library.custom_op("fpnotes_test::doubled", mutates_args=())
def doubled(x: torch.Tensor) -> torch.Tensor:
    return x * 2


def test_what_is_written_in_place_is_a_result():
    def update(cache, x):
        cache[1] = x * x

    cache = torch.zeros(3, 8, dtype=f16)
    blames(fp.diagnose(update, (cache, 300 * randn(8))), "overflow", "mul")
    assert cache[1].isinf().any()


def test_what_it_cannot_see_it_names():
    report = fp.diagnose(lambda x: doubled(x + 1) * float(x.sum()), randn(4, 8))
    assert report.ok and "not seen: the ops inside doubled" in str(report)
    assert "not seen: floats that leave through .item()" in str(report)
    with pytest.raises(ValueError, match="nothing was judged"):
        fp.diagnose(lambda x: x + 1, torch.arange(3))
    with pytest.raises(ValueError, match="a result that has a gradient"):
        fp.diagnose(lambda x: x.detach() * 2, randn(3), backward=True)


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("dtype", [f16, bf16, "autocast"])
@pytest.mark.slow
def test_sound_models_pass(dtype, backward):
    own = f32 if dtype == "autocast" else dtype
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        encoder = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True).to(own)
        parts = nn.Conv1d(16, 8, 3), nn.BatchNorm1d(8), nn.GELU(), nn.Flatten(), nn.Linear(240, 1)
        convolving, x = nn.Sequential(*parts).to(own), randn(4, 16, 32, dtype=own)
        causal = torch.full((16, 16), -math.inf, dtype=own).triu(1)
        with torch.autocast("cpu", enabled=dtype == "autocast"):
            fp.diagnose(Model(own), x, {"masks": [causal]}, backward=backward).require()
            fp.diagnose(encoder, x, {"src_mask": causal}, backward=backward).require()
            fp.diagnose(convolving, x, backward=backward).require()


def test_an_overflow_that_tanh_absorbs_is_only_mentioned():
    model = Model(f16)
    model.layers[0].up.bias.data[3] = 50
    report = fp.diagnose(model, randn(2, 16, 32))
    assert report.ok and "harmless here: overflow in pow" in str(report), report


@pytest.mark.parametrize("backward", [False, True])
def test_it_leaves_what_a_plain_call_leaves(backward):
    model = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Dropout(0.5))
    plain, x = copy.deepcopy(model), randn(4, 8, dtype=f32)
    with torch.random.fork_rng([]):
        plain(x)
        after = torch.get_rng_state()
    with torch.random.fork_rng([]):
        fp.diagnose(model, x, backward=backward).require()
        assert torch.equal(torch.get_rng_state(), after)
    torch.testing.assert_close(model.state_dict(), plain.state_dict(), rtol=0, atol=0)
    assert not x.requires_grad and all(p.grad is None for p in model.parameters())


@pytest.mark.slow
def test_memory_does_not_grow_with_the_number_of_ops():
    weight, live = nn.Parameter(torch.ones(8)), []

    def deep(x):
        for step in range(1, 2501):
            x = (x * weight).tanh()
            if step in (10, 2500):
                live.append(sum(type(item) is torch.Tensor for item in gc.get_objects()))
        return x

    report = fp.diagnose(deep, randn(8, dtype=f32))
    assert report.tested == 5000 and live[1] <= live[0]
    ax = report.plot()
    assert 0 < max(len(line.get_xdata()) for line in ax.lines) < report.tested
    plt.close(ax.figure)


@pytest.mark.parametrize("dtype, low", [(bf16, -1e4), (f16, -1e4), (f32, -1e9)])
def test_a_finite_mask_is_meant_to_swallow_the_scores(dtype, low):
    """BERT masks with -10,000 and the first transformer with -1e9. An offset is no mask."""
    x, mask = 3 * randn(16, 16, dtype=dtype), torch.full((16, 16), low).triu(1).to(dtype)
    mask[:8] = low
    fp.diagnose(lambda x, mask: (x + mask).softmax(-1), (x, mask)).require()
    assert not fp.diagnose(lambda x, offset: (x + offset).softmax(-1), (x, -mask))


def test_operands_are_quoted_only_for_an_op_on_single_elements():
    def quotes(op, x):
        return "] it takes" in str(fp.diagnose(op, x).findings[0])

    x = 200 * randn(4, 32)
    assert quotes(torch.exp, x) and quotes(torch.Tensor.half, 999 * x.float())
    assert not quotes(lambda x: x.softmax(-1), torch.full((4, 32), -math.inf))
    assert not quotes(lambda x: x.cumprod(-1), x)


def test_the_plot_marks_the_guilty_op():
    ax = fp.diagnose(Norm(wide=False), 200 * randn(4, 32)).plot()
    assert "overflow in pow, at Norm" in [text.get_text() for text in ax.get_legend().get_texts()]
    plt.close(ax.figure)


@pytest.mark.parametrize("dtype", [f16, bf16, f32])
def test_a_value_that_is_zero_by_algebra_is_only_noise(dtype):
    def centred(x):
        return (x - x.mean()).sum() * 3 / x.std()

    x = randn(100, dtype=dtype)
    fp.diagnose(centred, x).require()
    # Noise is no longer harmless once it is made as large as a real value.
    assert not fp.diagnose(lambda x: centred(x) / (centred(x).abs() + 1e-9) + 1, x.bfloat16())
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16)).to(dtype)
    fp.diagnose(model, randn(32, 8, dtype=dtype), backward=True).require()


def test_a_small_difference_is_no_noise():
    x = 1000 + randn(64, dtype=f32)
    assert not fp.diagnose(lambda x: (x + 1e-5) - x, x)


@pytest.mark.parametrize("size", [1, 64])
def test_a_gradient_that_is_very_far_off(size):
    def sine(angle):
        cosine = angle.cos().float()
        return (1 - cosine * cosine + 1e-12).sqrt().sum() + 100

    assert not fp.diagnose(sine, torch.full((size,), 0.01, dtype=bf16), backward=True)
    fp.diagnose(sine, torch.full((size,), 1.0, dtype=bf16), backward=True).require()


@pytest.mark.parametrize("fp8", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_a_cast_to_fp8_needs_a_scale(fp8):
    def through(x, scale):
        stored = (x * scale).to(fp8)
        return stored.T.contiguous().float() / scale

    x = randn(16, 64, dtype=f32)
    for size, kind in (1e-7, "underflow"), (1e6, "overflow"):
        blames(fp.diagnose(through, (x * size, 1)), kind, "to", line_of(through, "stored ="))
        fp.diagnose(through, (x * size, 1 / size)).require()
    fp.diagnose(lambda x: x.to(fp8), x).require()
    assert not fp.diagnose(lambda x: x.to(fp8), x * 1e-7)


@pytest.mark.parametrize(
    "decide",
    [
        lambda x: x.argmax(-1),
        lambda x: x.T.min(0).indices,
        lambda x: x.topk(4).indices,
        lambda x: x.argsort(-1),
        lambda x: x > x.mean(-1, keepdim=True),
        lambda x: x == x.amax(-1, keepdim=True),
        lambda x: (x - x.mean()).mul(8).round(),
        lambda x: x.float().mul(8).long(),
    ],
)
def test_rounding_may_tip_a_decision_only_near_a_tie(decide):
    x = randn(64, 64, dtype=bf16)
    fp.diagnose(lambda x: decide(x + 1), x).require()
    assert not fp.diagnose(lambda x: decide(x + 2000), x)


@pytest.mark.parametrize(
    "hide",
    [
        lambda y: y.clamp(-65000, 65000),
        lambda y: y.clamp_(-65504, 65504),
        torch.nan_to_num,
    ],
)
def test_a_clamp_at_the_end_of_the_range_hides_an_overflow(hide):
    def scaled(x):
        return hide(x * 300).float()

    blames(fp.diagnose(scaled, 200 * randn(8, 32)), "overflow", "mul")
    fp.diagnose(scaled, randn(8, 32)).require()


def test_a_clamp_that_is_meant():
    fp.diagnose(lambda x: (x * 300).clamp(-6, 6), 200 * randn(8, 32)).require()

    def attend(scores, causal, padding):
        return (scores + causal + padding).clamp(min=torch.finfo(f16).min).softmax(-1)

    fp.diagnose(attend, (randn(16, 16), *masks(f16))).require()


def test_an_overflow_in_or_before_a_custom_op():
    x = torch.full((4, 8), 200.0, dtype=f16)
    blames(fp.diagnose(lambda x: doubled(x * 400), x), "overflow", "mul")
    blames(fp.diagnose(lambda x: doubled(x * 200), x), "overflow", "doubled")
    fp.diagnose(lambda x: doubled(x * 100), x).require()


def test_gradients_start_from_a_result_named_loss():
    def step(x, name):
        return {name: x.square().mean(), "roots": x.abs().sqrt()}

    x = torch.arange(8.0)
    fp.diagnose(step, (x, "loss"), backward=True).require()
    assert not fp.diagnose(step, (x, "aux_loss"), backward=True)


def test_a_model_may_ask_for_the_gradient_of_its_input():
    def root(x):
        x = x.unsqueeze(0)
        x.requires_grad = True
        return x.sqrt()

    fp.diagnose(root, torch.ones(4), backward=True).require()
    assert not fp.diagnose(root, torch.zeros(4), backward=True)


def test_a_cast_that_widens_has_fed_no_error():
    def wave(times):
        short = times.bfloat16()
        return (short.float() * torch.linspace(1, 2, 16)).sin()

    text = blames(fp.diagnose(wave, torch.linspace(700, 900, 16)), "cancellation", "sin")
    assert "to, in bfloat16" in text and "to, in float32" not in text


def test_squares_that_underflow_before_an_epsilon_does():
    def unit(x):
        squares = x.pow(2)
        return x / (squares.sum(-1, keepdim=True) + 1e-12).sqrt()

    x = randn(8, 32)
    x[3] = 1e-4
    text = blames(fp.diagnose(unit, x), "underflow", "pow", line_of(unit, "x.pow(2)"))
    assert "an epsilon that vanishes too" in text and "before it" not in text
    fp.diagnose(lambda x: unit(x.float()), x).require()
