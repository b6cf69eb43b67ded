"""Faults that are no rounding: of sizes, types, side effects and state."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
import torch

import fpnotes as fp
from fpnotes import specs
from fpnotes.checking import pacing
from tests.judges import kinds
from tests.tensors.verdicts import failure

f32, bf16 = np.float32, ml_dtypes.bfloat16


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def exp(x):
    return np.exp(x.astype(float)).astype(x.dtype)


MATMUL = specs.formula(np.matmul, "f32[m,k]", "f32[k,n]")
# One kernel serves all three, so each way of calling a kernel meets each fault.
SOFTMAXES = {
    "rows": specs.softmax("f32"),
    "formula": specs.formula(softmax, "f32[2,n]"),
    "same_as": specs.same_as(softmax, "f32", rows=True),
}
ON_EVERY_SPEC = pytest.mark.parametrize("spec", SOFTMAXES.values(), ids=SOFTMAXES)
QUICK = {"effort": 0.05}


@pytest.mark.slow
@pytest.mark.parametrize(
    "kept, where",
    [
        (lambda k: k - 128 * (k % 128 == 0), "k is a multiple of 128"),
        (lambda k: k - k % 256 * (k >= 8192), "k is 8,200"),
        (lambda k: k - (k % 16 == 8), "k is an odd multiple of 8"),
    ],
)
def test_a_matmul_that_is_wrong_at_some_lengths(kept, where):
    report = fp.check(lambda a, b: a[:, : kept(len(b))] @ b[: kept(len(b))], MATMUL, seed=3)
    assert "value" in kinds(report) and f"fails  only where {where}" in str(report)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.slow
def test_every_seed_draws_the_sizes_that_tiles_make_special(seed):
    draws = MATMUL.batches(seed, 1).draws
    plans = [draw.sizes for draw in draws]
    for name in "mkn":
        assert {24, 127, 128, 129, 256, 8200, 131075} <= {plan[name] for plan in plans}
    for a, b in "mk", "mn", "kn":
        assert any(plan[a] % 256 == plan[b] % 256 == 0 for plan in plans)
        assert any(min(plan[a], plan[b]) > 128 and plan[a] % 2 and plan[b] % 2 for plan in plans)
    assert any("masked start" in d.family.name and d.sizes["k"] > 2**17 for d in draws)


@pytest.mark.slow
@pytest.mark.parametrize("type", ["f32", "bf16"])
def test_a_long_sum_is_judged_tightly(type):
    def total(x):
        return x.astype(f32).sum(-1).astype(x.dtype)

    spec = specs.reduction("sum", type)
    row = np.random.default_rng(0).choice(np.linspace(-2, 2, 33), 128256)
    row[0] -= row.sum() + 80
    examples = [(fp.round_to(row, type),)]
    assert fp.check(total, spec, examples=examples, **QUICK)
    zero_on_it = fp.check(
        lambda x: total(x) * (x.shape[1] != 128256), spec, examples=examples, **QUICK
    )
    assert kinds(zero_on_it) == {"value"}
    report = fp.check(lambda x: total(x) * (x.shape[1] <= 8192), spec)
    assert "only where length is 8,200 or more" in str(report)


@pytest.mark.slow
@pytest.mark.parametrize("spec", [SOFTMAXES["rows"], SOFTMAXES["formula"]])
def test_a_masked_first_block_of_a_vocabulary(spec):
    def kernel(x):
        is_masked = np.isneginf(x[:, :65536]).all(-1, keepdims=True)
        return np.where(is_masked, f32("nan"), softmax(x))

    report = fp.check(kernel, spec)
    assert kinds(report) == {"nan_created"} and "holds  on ordinary values" in str(report)
    shown = report.findings[0].inputs[0].shape[-1]
    assert 65_536 <= shown <= 131_075
    assert f"{shown:,} or more" in str(report) and "allow=" not in str(report)


def up_to(covered):
    def kernel(x):
        result = np.zeros(x.size, x.dtype)
        result[: covered(x)] = exp(x.ravel()[: covered(x)])
        return result.reshape(x.shape)

    return kernel


@pytest.mark.parametrize("spec", [specs.function("exp", "bf16"), specs.same_as(exp, "bf16")])
@pytest.mark.parametrize("covered", [lambda x: max(1, x.size // 1024) * 1024, lambda x: 2**18])
@pytest.mark.slow
def test_an_elementwise_grid_that_falls_short(spec, covered):
    assert fp.check(up_to(np.size), spec)
    assert "value" in kinds(report := fp.check(up_to(covered), spec))
    assert "fails  only where length" in str(report)


def test_an_example_keeps_its_shape():
    spec, examples = specs.function("exp", "f16"), [(np.ones((4, 8), np.float16),)]
    assert fp.check(up_to(np.size), spec, examples=examples)
    report = fp.check(up_to(lambda x: x.shape[-1]), spec, examples=examples)
    assert "in your example of shape (4, 8)" in str(report)
    spec, examples = specs.reduction("maximum", "i8"), [(np.int8(np.arange(27).reshape(3, 3, 3)),)]
    assert fp.check(lambda x: x.max(-1), spec, examples=examples, **QUICK)
    assert kinds(fp.check(lambda x: x.max(1), spec, examples=examples, **QUICK)) == {"value"}


@pytest.mark.parametrize(
    "kernel, formula",
    [
        (lambda x: (x * 2).astype(bf16), lambda x: x * 2),
        (lambda x: x.astype(ml_dtypes.float4_e2m1fn), np.copy),
        (lambda x: np.asarray(x.argmax()).astype(bf16), np.argmax),
        (fp.from_torch(lambda x: (x * 2).half()), fp.from_torch(lambda x: x * 2)),
    ],
)
def test_a_narrower_result_has_to_be_asked_for(kernel, formula):
    with pytest.raises(TypeError, match="out="):
        fp.check(kernel, specs.formula(formula, "f32[n]"), **QUICK)


def test_a_narrower_result_passes_if_it_is_meant():
    def kernel(x):
        return (x * 2).astype(bf16)

    in_torch = fp.from_torch(lambda x: (x * 2).bfloat16())
    assert fp.check(kernel, specs.formula(lambda x: x * 2, "f32[n]", out="bf16"), **QUICK)
    assert fp.check(kernel, specs.formula(lambda x: kernel(x).astype(float), "f32[n]"), **QUICK)
    assert fp.check(kernel, specs.formula(in_torch, "f32[n]"), **QUICK)
    failure(kernel, lambda x: x * 2, f32([1.001]), kind="dtype")


def test_an_integer_is_exact_in_a_float_too():
    spec = specs.formula(lambda x: x * 1, "i32[n]", domain=(2**23, 2**24 - 2))
    assert fp.check(lambda x: x.astype(f32), spec, **QUICK)
    assert kinds(fp.check(lambda x: x.astype(f32) + 1, spec, **QUICK)) == {"value"}


def scribbles(x):
    result = softmax(x)
    x[:, -1] = 7
    return result


def scribbles_in_torch(x):
    result = torch.from_numpy(softmax(x.numpy()))
    x[:, -1] = 7
    return result


@ON_EVERY_SPEC
@pytest.mark.parametrize("kernel", [scribbles, fp.from_torch(scribbles_in_torch)])
@pytest.mark.slow
def test_an_overwritten_argument(spec, kernel):
    report = fp.check(kernel, spec, **QUICK)
    assert kinds(report) == {"overwrite"} and "argument 0" in str(report)
    assert "waived: overwrite" in str(passed := fp.check(kernel, spec, allow="overwrite", **QUICK))
    assert passed


@pytest.mark.parametrize("kernel", [lambda x: np.negative(x, out=x), fp.from_torch(torch.neg_)])
def test_working_in_place_passes(kernel):
    report = fp.check(kernel, specs.function("neg", "f16"))
    assert report and "works in place" in str(report)


def test_a_backward_pass_may_not_work_in_the_incoming_gradient():
    class Doubles(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x * 2)
        backward = staticmethod(lambda context, gradient: gradient.mul_(2))

    plain = fp.from_torch(lambda x: x * 2, backward=True)
    spec = specs.formula(plain, "f32[n]", "f32[n]")
    report = fp.check(fp.from_torch(Doubles.apply, backward=True), spec, **QUICK)
    assert kinds(report) == {"overwrite"} and "argument 1" in str(report)
    report = fp.check(plain, spec, **QUICK)
    assert report and "not judged: the forward" in str(report) and "assert_matches" in str(report)


def keeping_a_buffer(clears):
    buffers = {}

    def kernel(x):
        total = buffers.setdefault(x.shape, x * 0)
        if clears:
            total[...] = 0
        total += softmax(x) if isinstance(x, np.ndarray) else x.softmax(-1)
        return total if clears else total * 1

    return kernel


@ON_EVERY_SPEC
@pytest.mark.slow
def test_state_that_is_kept_between_calls(spec):
    assert "value" in kinds(fp.check(keeping_a_buffer(clears=False), spec, **QUICK))
    report = fp.check(keeping_a_buffer(clears=True), spec, **QUICK)
    assert "overwrite" in kinds(report) and "returns one buffer" in str(report)


X = torch.randn(4, 64, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("x, reference", [(X, lambda x: x.softmax(-1)), (X.numpy(), softmax)])
def test_assert_matches_sees_state_too(x, reference):
    assert "on a second call" in failure(keeping_a_buffer(clears=False), reference, x)
    failure(keeping_a_buffer(clears=True), reference, x, kind="overwrite")
    constant = x * 0 + 1
    fp.assert_matches(lambda x: constant, lambda x: x * 0 + 1, x)


def test_an_accumulator_in_a_module_is_not_cleared_for_it():
    class Accumulates(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(4))

        def forward(self, x):
            return self.total.add_(x.sum(-1)).clone()

    assert "second call" in failure(kernel := Accumulates(), lambda x: x.sum(-1), X)
    assert not kernel.total.any()
    fp.assert_matches(kernel, Accumulates(), X)


def test_bits_that_differ_within_the_allowance_get_a_line():
    calls = count()

    def kernel(x):
        return (x[:, ::-1] if next(calls) % 2 else x).cumsum(-1)[:, -1]

    report = fp.check(kernel, specs.formula(lambda x: x.sum(-1), "f32[2,n]"), **QUICK)
    assert report and "not repeatable" in str(report)
    assert "not repeatable" in str(fp.assert_matches(kernel, lambda x: x.sum(-1), X.numpy()))


def past_the_end(x):
    """It reads by address, as a compiled kernel would."""
    array = x if isinstance(x, np.ndarray) else x.numpy()
    beyond = np.lib.stride_tricks.as_strided(array.ravel()[-1:], (2,), (4,))[1]
    return x + float(beyond * 0)


@pytest.mark.parametrize("kernel", [past_the_end, lambda x: x + torch.empty_like(x) * 0])
def test_memory_that_is_not_the_kernels_holds_nan(kernel):
    spec = specs.formula(np.copy, "f32[n]", domain=(-9, 9))
    assert kinds(fp.check(fp.from_torch(kernel), spec, **QUICK)) >= {"nan_created"}
    failure(kernel, torch.clone, X, kind="nan_created")
    assert fp.check(fp.from_torch(lambda x: torch.empty_like(x).copy_(x)), spec, **QUICK)


def test_memory_beside_a_numpy_argument():
    def writes_past_the_end(x):
        np.lib.stride_tricks.as_strided(x[-1:], (2,), x.strides)[1] = 0
        return x.copy()

    spec = specs.same_as(np.copy, "f32", domain=(1, 2))
    assert kinds(fp.check(past_the_end, spec, **QUICK)) == {"nan_created"}
    assert "the memory beside argument 0" in str(fp.check(writes_past_the_end, spec, **QUICK))


def test_a_masked_row_frees_only_itself():
    def kernel(x):
        return softmax(x) * (f32("nan") if np.isneginf(x).all(-1).any() else 1)

    examples = [([[-np.inf] * 3, [1, 2, 3]],)]
    assert fp.check(softmax, SOFTMAXES["formula"], examples=examples, **QUICK)
    assert kinds(fp.check(kernel, SOFTMAXES["formula"], examples=examples, **QUICK)) == {
        "nan_created"
    }


def refusing(is_refused, kernel=softmax):
    def refuses(x):
        if is_refused(x.shape[-1]):
            raise RuntimeError("not this length")
        return kernel(x)

    return refuses


@ON_EVERY_SPEC
@pytest.mark.slow
def test_raising_is_a_limit_a_finding_or_an_error(spec):
    report = fp.check(refusing(lambda n: n > 4096), spec, **QUICK)
    assert report and "limit: it refuses" in str(report) and "not this length" in str(report)
    report = fp.check(refusing(lambda n: n == 7, lambda x: softmax(x) * 2), spec, **QUICK)
    assert {"raises", "value"} <= kinds(report) and str(report).index("raises") < str(report).index(
        "value,"
    )
    assert fp.check(refusing(lambda n: n == 7), spec, allow="raises", **QUICK)
    with pytest.raises(RuntimeError, match="not this length"):
        fp.check(refusing(lambda n: True), spec, **QUICK)


def test_an_elementwise_kernel_that_refuses_long_arrays_still_gets_every_input():
    spec = specs.function("exp", "f16")
    report = fp.check(refusing(lambda n: n > 4096, exp), spec)
    assert report and report.exhaustive and report.tested == 2**16
    wrong_once = refusing(lambda n: n > 4096, lambda x: np.where(x == 1.2345, 0, exp(x)))
    assert kinds(fp.check(wrong_once, spec)) == {"value"}
    assert not fp.check(refusing(lambda n: n > 64, exp), spec, allow="raises").exhaustive


@pytest.mark.slow
def test_a_kernel_with_one_scratch_buffer_is_swept_on_one_thread():
    scratch = np.empty(1 << 19, f32)

    def kernel(x):
        np.negative(x, out=scratch[: len(x)])
        time.sleep(1e-3)
        return scratch[: len(x)].copy()

    spec = specs.function("neg", "f32", domain=(1, 15))
    with ThreadPoolExecutor(2) as threads:
        report = fp.check(kernel, spec, exhaustive=True, executor=threads)
        assert report and "not thread-safe" in str(report)
        wrong = fp.check(
            lambda x: kernel(x) * (x != f32(1.7654321)), spec, exhaustive=True, executor=threads
        )
        assert [(finding.kind, finding.count) for finding in wrong.findings] == [("value", 1)]


@pytest.mark.slow
def test_a_fault_that_does_not_come_back_gets_no_offer():
    calls = count()

    def kernel(a, b):
        return a @ b * (f32("nan") if next(calls) == 30 else 1)

    report = fp.check(kernel, MATMUL, **QUICK)
    assert not report and str(report).count("did not happen again") == 1
    assert "smallest change" not in str(report) and "harmless" not in str(report)


@pytest.mark.parametrize("spec", [SOFTMAXES["rows"], specs.formula(softmax, "f32[m,n]")])
@pytest.mark.slow
def test_a_slow_kernel_gets_less_to_do_and_the_report_says_so(spec, monkeypatch):
    clock, spent = [0.0], pacing.GRACE

    def slow(x):
        clock[0] += 0.01 * len(x)
        return softmax(x)

    monkeypatch.setattr(
        "fpnotes.checking.calls.guarded.time", SimpleNamespace(perf_counter=lambda: clock[0])
    )
    report = fp.check(slow, spec, effort=0.3)
    assert report and "the kernel is slow" in str(report) and spent < clock[0] < 15 * spent


@pytest.mark.slow
def test_large_pinned_sizes_get_few_calls():
    spec = specs.formula(np.negative, "f16[n]", sizes={"n": 2**24})
    assert len(spec.batches(0, 1)) < 20
    assert "few calls" in str(
        fp.check(np.negative, specs.formula(np.negative, "f16[8]"), effort=0.01)
    )


def test_an_interrupt_keeps_the_failure():
    calls = count()

    def kernel(x):
        if next(calls) > 9:
            raise KeyboardInterrupt
        return x

    with pytest.raises(KeyboardInterrupt) as caught:
        fp.check(kernel, specs.function("neg", "f32"))
    assert "already FAILED" in caught.value.__notes__[0]


def test_one_domain_covers_every_float_argument():
    def kernel(x, y, n):
        seen.append((max(abs(x).max(), abs(y).max()), abs(n.astype(int)).max()))
        return x + y

    seen, formula = [], lambda x, y, n: x + y
    assert fp.check(
        kernel, specs.formula(formula, "f32[n]", "f32[n]", "i8[n]", domain=(-1, 1)), **QUICK
    )
    assert fp.check(kernel, specs.same_as(formula, "f32", "f32", "i8", domain=(-1, 1)), **QUICK)
    assert np.max(seen, axis=0).tolist() == [1, 128]


def test_sizes_that_depend_on_each_other_and_very_many_sizes():
    spec = specs.formula(lambda x, w, b: np.correlate(x, w) + b, "f32[n]", "f32[k]", "f32[n-k+1]")
    assert max(draw.sizes["k"] for draw in spec.batches(0, 1).draws) > 128
    many = specs.formula(np.negative, "f32[n]", sizes={"n": range(1, 65537)})
    assert {1, 128, 65536} <= (tried := {draw.sizes["n"] for draw in many.batches(0, 1).draws})
    assert len(tried) < 50


def test_a_findings_inputs_go_back_into_torch():
    (finding, *_) = fp.check(
        np.abs, specs.formula(np.copy, "bf16[n]", domain=(-9, -1)), **QUICK
    ).findings
    (x,) = finding.as_torch()
    assert x.dtype == torch.bfloat16 and x.tolist() == finding.inputs[0].astype(float).tolist()


def test_a_comparison_with_nothing_is_refused():
    with pytest.raises(ValueError, match="all of want is masked"):
        fp.assert_ulp(f32([1]), np.ma.array(f32([2]), mask=True))
    with pytest.raises(ValueError, match="no element was compared"):
        fp.assert_ulp(f32([]), 1.0)
    new, old = (fp.lowering(f).trace("i8") for f in (lambda x: x, lambda x: x << 8))
    with pytest.raises(ValueError, match="poison or undefined on every input"):
        fp.prove(new, old)
