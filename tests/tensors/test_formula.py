from functools import partial

import ml_dtypes
import numpy as np
import pytest
import torch

import fpnotes as fp
from benchmarks.tensor_bugs import CASES
from fpnotes import specs
from fpnotes.checking.calling import Batch
from fpnotes.checking.judge import Kind
from tests.tensors.verdicts import fails, passes

f16, f32, bf16, e4m3 = np.float16, np.float32, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn
nan, inf = np.nan, np.inf


def matmul(a, b):
    return a @ b


def in_bf16(a, b):
    return a.astype(bf16).astype(f32) @ b.astype(bf16).astype(f32)


MATMUL = specs.formula(matmul, "f32[m,k]", "f32[k,n]")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
@pytest.mark.sweep
def test_public_bugs_are_told_apart(case):
    spec = specs.formula(case["reference"], *case["arguments"], **case["options"])
    passes(case["fixed"], spec, effort=0.3)
    assert fails(case["buggy"], spec)


def kinds(formula, x, got, type="f32", **options):
    """The verdict on one result."""
    spec = specs.formula(formula, f"{type}[n]", out=got.dtype, **options)
    batch = Batch([fp.round_to([x], type)])
    return {kind.name for kind in spec.trial(lambda x: got, batch).details.faults}


@pytest.mark.parametrize(
    "formula, x, got, found",
    [
        (lambda x: x, [1], f32([1 + 2**-23]), None),
        (lambda x: x, [1], f32([1 + 2**-22]), "value"),
        (lambda x: x, [0], f32([-0.0]), None),
        (lambda x: x * 2, [nan, 1], f32([0, 2]), "nan_lost"),
        (lambda x: x * 2, [nan, 1], f32([nan, nan]), "nan_created"),
        (lambda x: x.max(), [nan, 1], f32(1), "nan_lost"),
        (lambda x: x / x, [0, 1], f32([42, 1]), None),
        (lambda x: x[1:] / x[1:], [nan, 0, 1], f32([42, 1]), None),
        (lambda x: x * 2, [4e4], f16([inf]), None),
        (lambda x: x * 2, [4e4], f16([-inf]), "infinity"),
        (lambda x: x * 2, [4e4], f16([65504]), "infinity"),
        (lambda x: x * 2, [3e4], f16([inf]), "infinity"),
        (lambda x: x * 2, [4e4], f16([nan]), "nan_created"),
        (lambda x: x * 2, [400], np.array([nan], e4m3), None),
        (lambda x: x * 2, [100], np.array([nan], e4m3), "nan_created"),
        (lambda x: x * 2, [-inf], f32([nan]), "nan_created"),
        (lambda x: x - x.max(), [inf, 1], f32([nan, nan]), None),
        (lambda x: np.log(x), [0], f32([-88]), "infinity"),
        (lambda x: np.log1p(np.exp(x)), [8000], f32([8000]), None),  # float64 itself overflows
        (lambda x: x * 1e-3, [1e-2], f16([0]), "flush"),
        (lambda x: np.rint(x / 3), [4.5, 7], np.int8([1, 2]), None),
        (lambda x: np.rint(x / 3), [4.5, 7], np.int8([2, 2]), None),
        (lambda x: np.rint(x / 3), [4.5, 7], np.int8([2, 3]), "value"),
        (lambda x: x / 3, [7], np.int8([2]), "value"),
        (lambda x: x / 3, [3.1875], np.array([1.125], e4m3), None),
        (lambda x: x / 3, [3.3], np.array([1.0], e4m3), "value"),
        (lambda x: (x / x).astype(np.int8), [0, 1], np.int8([42, 1]), None),
        (lambda x: x, [1], np.ma.array(f32([1]), mask=True), "poison"),
    ],
)
def test_the_rules(formula, x, got, found):
    assert kinds(formula, x, got) == ({found} if found else set())


def test_large_integers_are_compared_exactly():
    spec = specs.formula(lambda x: x, "u64[n]", domain=(2**63, 2**64 - 1))
    passes(lambda x: x, spec)
    assert fails(lambda x: x ^ 1, spec) == Kind.value


@pytest.mark.slow
def test_a_stable_formula_demands_a_stable_kernel():
    def naive(x):
        return np.exp(x) - 1

    passes(naive, specs.formula(naive, "f32[n]"))
    assert fails(naive, specs.formula(np.expm1, "f32[n]"))
    passes(naive, specs.formula(np.expm1, "f32[n]", atol=3e-7))


def window(s, width=4):
    i = torch.arange(len(s)).float()
    far = (i[:, None] - i).abs() >= width
    return s.masked_fill(far, -inf).softmax(-1)


def positions(mask, first=1):
    return (mask.astype(f32).cumsum(-1) - first).astype(np.int64)


def exponent(x):
    return np.floor(np.log2(abs(x).astype(f32).max(-1))).astype(np.int8)


def half_away(x):
    return np.trunc((y := x.astype(f32) * 4) + np.copysign(0.5, y)).astype(np.int8)


@pytest.mark.slow
@pytest.mark.parametrize(
    "right, wrong, argument, domain",
    [
        (fp.from_torch(window), fp.from_torch(lambda s: window(s, 5)), "f32[n,n]", (-9, 9)),
        (positions, lambda mask: positions(mask, 2), "i1[m,n]", None),
        (lambda x: np.rint(x * 4).astype(np.int8), half_away, "f16[n]", (-30, 30)),
        (lambda a: np.rint(a / 4.0).astype(np.int8), lambda a: (a + 2) >> 2, "i8[n]", (3, 99)),
        (exponent, lambda x: exponent(x.astype(f32) * f32(0.999999)), "bf16[m,4]", (0.1, 99)),
    ],
)
def test_an_exact_step_does_not_blur_a_later_jump(right, wrong, argument, domain):
    passes(right, spec := specs.formula(right, argument, domain=domain))
    assert fails(wrong, spec)


def test_a_mask_may_come_as_floats():
    spec = specs.formula(positions, "f32[m,n]", prepare=lambda mask: (mask > 0.5,))
    passes(positions, spec)
    assert fails(lambda mask: positions(mask, 2), spec)


def test_a_scale_that_happens_to_be_1_leaves_ties_open():
    def formula(x):
        return np.rint(x / (abs(x).max() / 127)).astype(np.int8)

    assert [bool(kinds(formula, [127, 87.5], np.int8([127, q]))) for q in (86, 87, 88)] == [1, 0, 0]


def test_row_maxima_fall_on_powers_of_two():
    def low_at_one_power(x):
        return exponent(x) - (abs(x).max(-1) == 2**-13)

    assert fails(low_at_one_power, specs.formula(exponent, "f32[m,32]", domain=(1e-9, 6e4)))


@pytest.mark.slow
def test_bucket_edges_that_f32_cannot_hold_are_nudged():
    def buckets(x, last=1):
        return torch.bucketize(x, torch.linspace(-1, last, 21, dtype=x.dtype))

    spec = specs.formula(fp.from_torch(buckets), "f32[n]", domain=(-2, 2))
    passes(fp.from_torch(buckets), spec, examples=[([-0.7],)])
    assert fails(fp.from_torch(lambda x: buckets(x, 1.01)), spec)


def test_data_that_happen_to_be_whole_are_not_taken_for_counts():
    def kernel(x):
        return np.cumsum(x / f32(len(x)))[-1], x > 0

    spec = specs.formula(lambda x: (x.sum() / len(x), x > 0), "f32[n]", domain=(-9, 9))
    passes(kernel, spec, examples=[([1] * 5000,)])

    def formula(x):
        return np.rint(x * 127 / abs(x).max()).astype(np.int8)

    for code in 63, 64:
        assert not kinds(formula, [1, 2], np.int8([code, 127]))
    assert kinds(formula, [1, 2], np.int8([62, 127]))


@pytest.mark.slow
def test_a_mask_that_absorbs_the_logits_is_allowed_to():
    def masked(s, keep, low=-1e9):
        return (s + (1 - keep.to(s.dtype)) * low).softmax(-1)

    spec = specs.formula(fp.from_torch(masked), "f32[m,n]", "i1[m,n]", domain=[(-9, 9), None])
    passes(fp.from_torch(masked), spec, examples=[([np.linspace(-9, 9, 99).tolist()], [[0] * 99])])
    assert fails(fp.from_torch(lambda s, keep: masked(s, keep, -10)), spec)


@pytest.mark.slow
def test_the_longest_rows_get_labels_past_16_bits():
    options = {"domain": [None, (0, "n-1")]}
    spec = specs.formula(lambda x, label: x[label], "f32[n]", "i64", **options)
    passes(lambda x, label: x[label], spec)
    assert all(fails(lambda x, label: x[label & 0xFFFF], spec, seed) for seed in range(3))


def adam(p, g, m, v, step, eps_first=False):
    m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
    m, correction = m / (1 - 0.9**step), np.sqrt(1 - 0.999**step)
    return p - 1e-3 * m / (np.sqrt(v) / correction + 1e-8 / (correction if eps_first else 1))


@pytest.mark.slow
def test_tiny_values_meet_the_first_steps_of_a_count():
    options = {"domain": [None, None, None, (0, 65504), (1, 10**6)]}
    spec = specs.formula(adam, *["f32[n]"] * 4, "i32", **options)
    passes(adam, spec)
    assert all(fails(partial(adam, eps_first=True), spec, seed) for seed in range(3))


@pytest.mark.slow
def test_an_integer_is_drawn_at_every_order_of_size():
    spec = specs.formula(lambda count: count, "i32[n]", domain=(0, 2**30))
    assert fails(lambda count: np.where((count > 9) & (count < 99), 0, count), spec)


class Running(torch.nn.BatchNorm1d):
    def forward(self, x):
        return super().forward(x), self.running_var


@pytest.mark.parametrize("module", [torch.nn.Dropout(0.1), Running(4)])
@pytest.mark.slow
def test_a_formula_that_is_random_or_keeps_state_is_refused(module):
    with pytest.raises(ValueError, match="two answers"):
        passes(lambda x: x, specs.formula(fp.from_torch(module), "f32[m+1,4]"))
    passes(kernel := fp.from_torch(module.eval()), specs.formula(kernel, "f32[m+1,4]"))


def test_zeros_that_keep_each_nan_do_not_pass_either():
    spec = specs.formula(np.tanh, "f32[n]", atol=2)
    with pytest.raises(ValueError, match="zeros would pass"):
        passes(lambda x: np.where(np.isnan(x), x, 0).astype(x.dtype), spec)


@pytest.mark.slow
def test_a_formula_that_could_be_a_quarter_off_is_refused():
    with pytest.raises(ValueError, match="result 0 cannot be judged.*a quarter off"):
        passes(lambda x: x, specs.formula(lambda x: (x + 1e9) - 1e9, "f32[n]"))
    passes(lambda x: x, specs.formula(lambda x: (x + 10) - 10, "f32[n]"))


@pytest.mark.parametrize(
    "formula, atol", [(lambda x: (x + 1e9) - 1e9, 0), (lambda x: x, 2)], ids=["unstable", "atol"]
)
@pytest.mark.slow
def test_zeros_never_pass_for_an_answer_that_is_not_zero(formula, atol):
    with pytest.raises(ValueError, match="zeros would pass"):
        passes(np.zeros_like, specs.formula(formula, "f32[n]", domain=(-1, 1), atol=atol))
    passes(np.zeros_like, specs.formula(lambda x: x - x, "f32[n]", domain=(-1, 1)))


def test_a_formula_without_answers_judges_nothing():
    with pytest.raises(ValueError, match="nothing was judged"):
        passes(lambda x: x, specs.formula(lambda x: x * 0 / 0, "f32[n]", domain=(1, 2)))


@pytest.mark.slow
def test_a_failure_is_small_and_what_it_says_can_be_pasted():
    report = fp.check(in_bf16, MATMUL, effort=0.2)
    text, finding = repr(report), report.findings[-1]
    assert finding.kind == "value" and sum(x.size for x in finding.inputs) <= 4
    assert all(word in text for word in ["a: f32[1,", "result 0, index [0, 0]", "allowed"])
    assert finding.got == in_bf16(*finding.inputs)[0, 0] != finding.want
    assert text == repr(fp.check(in_bf16, MATMUL, effort=0.2))
    retry = eval(f"dict({text.split('retry')[-1].splitlines()[0]})")
    assert "in your example" in repr(fp.check(in_bf16, MATMUL, effort=0.01, **retry))
    assert "compute=" not in text
    passes(in_bf16, specs.formula(matmul, "f32[m,k]", "f32[k,n]", compute="bf16"), effort=0.2)
    assert report.plot().get_title("left").startswith("FAILED")


def test_only_a_range_that_was_worked_out_is_shown():
    spec = specs.formula(lambda x: (x + 1000) - 1000, "f32[n]", domain=(1, 2))
    assert "allowed" not in repr(fp.check(lambda x: x * nan, spec, effort=0.05).findings)
    assert "allowed" in repr(fp.check(lambda x: x * 2, spec, effort=0.05).findings)


@pytest.mark.slow
def test_a_waiver_is_offered_only_if_it_is_mild_and_the_whole_check_has_run():
    def flushing(x):
        return np.where(abs(x) < 2**-14, 0, x)

    spec = specs.formula(lambda x: x, "f16[n]")
    assert 'allow="flush"' in repr(fp.check(flushing, spec, effort=0.2))
    assert fp.check(flushing, spec, effort=0.2, allow="flush")
    report = repr(fp.check(lambda x: flushing(x) * f16(1 + (len(x) > 16)), spec, effort=0.2))
    assert "stopped early" in report and "allow=" not in report


def calls_of(*arguments, effort=0.2, **options):
    seen = []

    def kernel(*inputs):
        seen.append(inputs)
        return inputs[0]

    passes(kernel, specs.formula(lambda *a: a[0], *arguments, **options), effort)
    return seen


def test_sizes_and_domains():
    calls = calls_of(
        "bf16[in, 32*b]",
        "i64[in+1]",
        "f16[]",
        sizes={"b": (2, 5)},
        domain=[None, (0, "in-1"), (1e-6, 1e-5)],
    )
    assert {x.shape[1] for x, *_ in calls} == {64, 160}
    assert {1, 4099} <= {len(x) for x, *_ in calls}
    for x, labels, eps in calls:
        assert len(labels) == len(x) + 1 and 0 <= labels.min() <= labels.max() < len(x)
        assert eps.shape == () and 1e-6 <= float(eps) <= 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("type", ["f64", "f32", "f16", "e5m2", "e4m3", "fp4", "e8m0", "i32", "i1"])
def test_values_stay_within_f16s_range_unless_the_domain_says_otherwise(type):
    values = np.concatenate([x.astype(float) for (x,) in calls_of(f"{type}[n]")])
    assert abs(values[np.isfinite(values)]).max() <= 65536


def test_a_domain_can_be_wider():
    assert max(x.max() for (x,) in calls_of("f32[n]", domain=(0, 1e30))) > 1e29


@pytest.mark.slow
def test_effort_scales_the_calls():
    assert 5 < len(calls_of("f32[n]", effort=1)) / len(calls_of("f32[n]", effort=0.1)) < 15


@pytest.mark.parametrize("shapes", ["n n", "n+1 n+1", "n n+t", "2*n-1 n"])
def test_a_square_is_never_made_of_the_longest_size(shapes):
    spec = specs.formula(lambda x, y: x[:, None] * y, *(f"f32[{n}]" for n in shapes.split()))
    assert 515 <= max(draw.sizes["n"] for draw in spec.batches(0, 1).draws) <= 1024


@pytest.mark.parametrize("rows, largest", [(8, 259), (32, 131), (100, 67)])
def test_a_heavy_square_still_goes_past_the_largest_tile_that_fits(rows, largest):
    def formula(x):
        return (x[:, :, None] * x[:, None]).sum(-1)

    spec = specs.formula(formula, f"f32[{rows},n]")
    assert max(draw.sizes["n"] for draw in spec.batches(0, 1).draws) == largest


def test_prepared_inputs_stay_valid_while_they_shrink():
    def wrong(x, cuts):
        assert (np.diff(cuts) >= 0).all() and cuts.max() < len(x)
        return x[cuts] * (1 + (len(cuts) > 2))

    options = {"domain": [None, (0, "n-1")], "prepare": lambda x, cuts: (x, np.sort(cuts))}
    spec = specs.formula(lambda x, cuts: x[cuts], "f32[n]", "i32[k]", **options)
    assert len(fp.check(wrong, spec, effort=0.1).findings[-1].inputs[1]) == 3


@pytest.mark.slow
def test_strides():
    def flat(x):
        return torch.as_strided(x, x.shape, (x.shape[1], 1)).clone()

    loose, strided = (specs.formula(lambda x: x, "f32[m,n]", strided=s) for s in (False, True))
    passes(fp.from_torch(flat), loose)
    assert fails(fp.from_torch(flat), strided)
    passes(fp.from_torch(lambda x: x), strided)
    assert fails(fp.from_torch(lambda x: x * (x.storage_offset() == 0)), strided)
    assert fails(lambda x: x.ravel("K").reshape(x.shape), strided)


def test_a_kernel_or_a_formula_may_write_into_its_inputs():
    def doubled(x):
        x *= 2
        return x

    passes(doubled, spec := specs.formula(doubled, "f32[n]"))
    assert fails(lambda x: doubled(x) * 2, spec)


def custom_exp(slope):
    class Exp(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x.exp()

        @staticmethod
        def backward(context, grad):
            return grad * slope(*context.saved_tensors)

    return fp.from_torch(Exp.apply, backward=True)


@pytest.mark.slow
def test_a_custom_backward():
    plain = fp.from_torch(torch.exp, backward=True)
    spec = specs.formula(plain, "f32[n]", "f32[n]", domain=[(-50, 50), None])
    passes(custom_exp(torch.exp), spec)
    assert fails(custom_exp(lambda x: x.half().exp().float()), spec)


def test_gradients_of_several_results():
    def fn(x, labels, unused):
        return x.mul_(2), x * labels, labels

    x, labels = f32([1, 2]), np.int64([3, 4])
    dx, unused = fp.from_torch(fn, backward=2)(x, labels, f16([7]), f32([1, 1]), f32([1, 10]))
    assert dx.tolist() == [8, 82] and unused.tolist() == [0] and unused.dtype == f16
    with pytest.raises(ValueError, match="incoming gradients"):
        fp.from_torch(fn, backward=True)(x, labels, x, f32([1]))


@pytest.mark.parametrize(
    "arguments, options, message",
    [
        (["f32[m,k", "f32[k]"], {}, "not a type and a shape"),
        (["f32[m,,k]", "f32[k]"], {}, "is not a size"),
        (["f32[m,2**k]", "f32[k]"], {}, "is not a size"),
        (["f32[m,__import__('os')]", "f32[k]"], {}, "is not a size"),
        (["f32[m,1.5]", "f32[k]"], {}, "is not a size"),
        (["f32[0]", "f32[k]"], {}, "empty"),
        (["f33[k]", "f32[k]"], {}, "unknown type"),
        ([], {}, "a type and a shape for each"),
        (["f32[k]"], {}, "cannot take 1 argument"),
        (["f32[k]", "f32[k]"], {"sizes": {"k": 10**9}}, r"limit is 2\*\*26"),
        (["f32[k]", "f32[k]"], {"sizes": {"n": 2}}, "none of the shapes"),
        (["f32[k]", "f32[k]"], {"sizes": {"k": 0}}, "1 or more"),
        (["f32[k]", "f32[k]"], {"domain": [(0, 1, 2), None]}, "pair"),
        (["f32[k]", "f32[k]"], {"domain": [None]}, "each of 2"),
        (["f32[k]", "f32[k]"], {"domain": [None, (0, "n")]}, "none of the shapes"),
        (["f32[k]", "f32[k]"], {"compute": "i8"}, "compute cannot be"),
    ],
)
def test_a_bad_spec_is_refused_at_once(arguments, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        specs.formula(matmul, *arguments, **options)


@pytest.mark.parametrize(
    "kernel, formula, options, message",
    [
        (lambda x: x[1:], np.negative, {}, r"has to have shape \(1,\)"),
        (lambda x: (x, x), np.negative, {}, "gave 2 result"),
        (lambda x: -x + x[5, 5], np.negative, {}, r"on f32\[1\], the kernel raised IndexError"),
        (lambda x, y: x, np.negative, {}, "the kernel raised TypeError"),
        (np.negative, lambda x: x[5], {}, r"on f32\[1\], the reference raised IndexError"),
        (np.negative, lambda x: x.astype(f16), {}, "f16, which is too narrow"),
        (np.negative, lambda x: f32(x), {}, "f32, which is too narrow"),
        (np.negative, lambda x: None, {}, "returned None"),
        (np.negative, lambda x: torch.neg(x), {}, "from_torch"),
        (np.negative, np.negative, {"out": torch.float16}, "has to be f16"),
        (np.negative, np.negative, {"prepare": lambda x: (x, x)}, "all 1 arguments"),
    ],
)
@pytest.mark.slow
def test_a_bad_kernel_or_formula_is_named(kernel, formula, options, message):
    with pytest.raises((TypeError, ValueError, IndexError), match=message):
        fp.check(kernel, specs.formula(formula, "f32[n]", **options))


def test_an_example_has_to_fit_the_shapes():
    with pytest.raises(ValueError, match="do not fit"):
        fp.check(matmul, MATMUL, examples=[([[1, 2]], [[1]])])
