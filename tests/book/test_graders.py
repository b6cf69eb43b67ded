"""Right answers that are not ours, answers that only look right, and slips."""

import math
import re
from typing import Any, NamedTuple

import numpy as np
import pytest
import torch

import fpnotes as fp
from fpnotes import arith, book, lowering
from fpnotes.kernels import cast, exp, narrow, norm, quantize, softmax
from fpnotes.kernels.matmul import to_tf32
from fpnotes.kernels.reduce import fold

FLOOR = -np.inf
U = 2.0**-24


class Case(NamedTuple):
    number: str
    answer: Any
    verdict: str
    says: str = ""
    never: str | None = None
    line: str | None = None  # of the reader's own code, which a short verdict has to quote


def right(number, answer):
    return Case(number, answer, "right")


def wrong(number, answer, says, never=None):
    return Case(number, answer, "not yet", says, never)


def slip(number, answer, advice, line):
    return Case(number, answer, "not yet", advice, "spec", line)


def shifted(value, amount, low_bit):
    lost_bit = low_bit(value >> arith.maxsi(amount - 1, 0))
    return (value >> amount) + lost_bit * arith.minsi(amount, 1)


def forgets_to_return(x, y=None, init=None):
    abs(x)


def saturate_in(type):
    return lowering(lambda x: cast.sound(arith.extf(x, type), to="i16"))


@lowering
def widens_twice(x):
    return cast.sound(arith.extf(arith.extf(x, "f32"), "f64"), to="i16")


@lowering
def widens_only_to_find_nan(x):
    wide = arith.extf(x, "f32")
    return arith.select(wide != wide, 0, cast.three_regimes(x, to="i16"))


@lowering
def by_way_of_i32(x):
    whole = cast.sound(arith.extf(x, "f32"), to="i32")
    return arith.trunci(arith.maxsi(arith.minsi(whole, 32767), -32768), "i16")


def masks_without_return(scores, keep):
    np.where(keep, scores, -np.inf)


def clamped(x):
    rounded = arith.roundeven(arith.extf(x, "f32"))
    return arith.fptosi(arith.maximumf(arith.minimumf(rounded, 32767), -32768), "i16")


def pooled(padded):
    return np.maximum(np.maximum(padded[:, :-2], padded[:, 1:-1]), padded[:, 2:])


def logsumexp(x, top):
    shift = np.where(np.isfinite(top), top, 0)
    return shift + np.log(np.exp(x - shift[:, None]).sum(-1))


def converts_then_mends(x):
    with np.errstate(invalid="ignore"):
        result = np.rint(x).astype(np.int64)
    result[x >= 2.0**63], result[x < -(2.0**63)], result[np.isnan(x)] = 2**63 - 1, -(2**63), 0
    return result


def converts_by_calling_the_type(x):
    with np.errstate(invalid="ignore"):
        result = np.int64(np.rint(x))
    result[x >= 2.0**63], result[x < -(2.0**63)], result[np.isnan(x)] = 2**63 - 1, -(2**63), 0
    return result


def converts_only_what_fits(x):
    with np.errstate(invalid="ignore"):
        result = np.int64(np.where(abs(x) < 2.0**63, np.rint(x), 0))
    result[x >= 2.0**63], result[x <= -(2.0**63)] = 2**63 - 1, -(2**63)
    return result


def saturates_in_place(x):
    return fp.round_to(np.clip(x, -448, 448, out=x), "f8E4M3FN")


def logsumexp_in_place(x, init):
    top = fold(x, "maximum", init)
    shift = np.where(np.isfinite(top), top, 0)
    x -= shift[:, None]
    return shift + np.log(np.exp(x).sum(-1))


def masks_in_place(x, mask):
    x[~mask] = -0.0
    return fold(x, "sum")


def pools_with_fold(x, init):
    padded = np.pad(x, [(0, 0), (1, 1)], mode="edge")
    return fold(np.stack([padded[:, :-2], padded[:, 2:], x], -1), "maximum", init)


@lowering
def merges_with_a_ready_made_exp(a, b):
    top = arith.maximumf(a, b)
    shift = arith.select(top == -np.inf, 0, top)
    return shift + arith.log(arith.exp(a - shift) + arith.exp(b - shift))


@lowering
def to_bf16_with_a_mask(x):
    bits = arith.bitcast(x, "i32")
    rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000
    return arith.bitcast(arith.trunci(arith.select(x != x, 0x7FC0, rounded >> 16), "i16"), "bf16")


@lowering
def zero_with_a_mask(x):
    return arith.bitcast(arith.bitcast(x - x, "i16") | arith.bitcast(x, "i16") & 0x8000, "f16")


@lowering
def maximum_with_a_mask(a, b):
    b_is_negative = arith.bitcast(b, "i32") & 0x80000000 == 0x80000000
    return arith.select((a > b) | (a != a) | ((a == b) & b_is_negative), a, b)


def error_unless(is_bad):
    def masked_error(real, exact):
        keep = ~(real.isinf() & (real == exact))
        real, exact = real[keep], exact[keep]
        if not real.isfinite().all() or is_bad(exact).any():
            return math.inf
        return (real - exact).norm() / exact.norm()

    return masked_error


def half_added(wide, x):
    return np.copysign(np.floor(np.abs(wide) + 0.5).astype(np.float32), x)


def in_f64(x):
    return np.asarray(x, float)


def sigmoid_in(type):
    def sigmoid(x):
        small = exp.sound(-abs(x))
        top, bottom = arith.select(x < 0, small, 1), 1 + small
        if type == "f32":
            return top / bottom
        return arith.truncf(arith.extf(top, type) / arith.extf(bottom, type), "f32")

    return lowering(sigmoid)


def only_two(scores, keep):
    result = np.zeros_like(scores)
    result[:, :2] = softmax.online(np.where(keep, scores, -np.inf)[:, :2])
    return result


@lowering
def merge_with_the_other_zero(a, b):
    top = arith.maximumf(a, b)
    shift = arith.select(top == -np.inf, 0, top)
    result = shift + arith.log(exp.sound(a - shift) + exp.sound(b - shift))
    return arith.select(abs(result) < 1e-30, -0.0, result)


def by_numpy(name, type):
    exact = {"tanh": np.tanh, "sinh": np.sinh, "sigmoid": lambda x: 1 / (1 + np.exp(-x))}[name]
    return lambda x: fp.round_to(exact(x.astype(float)), type)


def scaled_rms(x, top):
    return x / top / np.sqrt(((x / top) ** 2).mean(-1, keepdims=True) + 0.01 / top / top)


def misspelt_name(x):
    return np.fmin.reduce(xs, axis=-1)  # noqa: F821


@lowering
def misspelt_op(x):
    return arith.selcet(x <= 0, 0 - x, x)


def wrong_dtype(x):
    wide = x.astype(float)
    return wide.mean(-1)


def undecorated(x):
    return arith.truncf(x, "bf16")


@lowering
def branches(x):
    return x if x > 0 else -x


@lowering
def float_remainder(x):
    return x % 1


def magnitudes(a, b):
    return abs(a) @ abs(b)


def by_spread(a, b):
    roundoffs = len(b) if np.ptp(a) == 0 else 2 * len(b) ** 0.5
    return (roundoffs * U * magnitudes(a, b)).tolist()


def from_the_parts(a, b, mm):
    a_top, b_top = to_tf32(a), to_tf32(b)
    return mm(a - a_top, b_top) + mm(a_top, b - b_top) + mm(a_top, b_top)


def allowance_without_return(a, b):
    magnitudes(a, b)


def product_without_return(a, b, mm):
    mm(a, b)


@lowering
def lowering_without_return(x):
    arith.copysign(x - x, x)


def rms_counting_with_float(x):
    n = x.shape[-1]
    d = np.maximum(abs(x).max(-1, keepdims=True), 1)
    squares = sum((x[:, i : i + 1] / d) ** 2 for i in range(n))
    return x / d / np.sqrt(squares / float(n) + 0.01 / d / d)


def rms_in_python_floats(x):
    roots = [(sum(float(v) ** 2 for v in row) / len(row) + 0.01) ** 0.5 for row in x]
    return np.float32([[float(v) / root for v in row] for row, root in zip(x, roots)])


def rms_in_a_wide_copy(x):
    wide = np.array(x, dtype=float)
    return np.float32(wide / np.sqrt((wide * wide).mean(-1, keepdims=True) + 0.01))


def merge_as_a_generator(a, b):
    fields = zip(a, b, norm.merge(a, b))
    return (np.where(a.n == 0, y, np.where(b.n == 0, x, both)) for x, y, both in fields)


def entropy_in_place(p):
    p[p == 0] = 1
    return p * p.log()


def without_return(*args):
    len(args)


CASES = [
    # Chapter 0
    right("0.1", 65520.0),
    wrong("0.2", lowering(lambda x: x > 0), "type f16, and this returns i1", never="spec"),
    slip("0.2", misspelt_op, "Did you mean select?", line="arith.selcet("),
    slip("0.2", branches, "arith.select", line="x if x > 0"),
    slip("0.2", float_remainder, "arith.floor", line="x % 1"),
    right("0.3", saturates_in_place),
    right("0.3", lambda x: fp.round_to(np.clip(x, -448, 448), "f8E4M3FN")),
    # Chapter 1
    right("1.1", np.float32("-inf")),
    wrong("1.1", "-inf", "one number", never="does not round"),
    right("1.2", lambda x: pooled(np.concatenate([x[:, :1], x, x[:, -1:]], axis=1))),
    wrong("1.2", lambda x: pooled(np.pad(x, [(0, 0), (1, 1)], constant_values=FLOOR)), "infinite"),
    wrong("1.2", lambda x: pooled(np.pad(x, [(0, 0), (1, 1)], constant_values=-1e39)), "infinite"),
    right("1.3", (-math.inf, float(np.finfo(np.float32).min))),
    wrong("1.3", ["low", "high"], "a row of two numbers", never="convert"),
    right("1.2", lambda x: pools_with_fold(x, init=x)),
    wrong("1.2", lambda x: pools_with_fold(x, init=None), "default init"),
    right("1.4", logsumexp_in_place),
    right("1.4", lambda x, init: logsumexp(x, np.max(x, axis=-1, initial=init))),
    wrong("1.4", lambda x, init: logsumexp(x, x.max(-1)), "does not start from init"),
    # Chapter 2
    right("2.1", 255.0),
    right("2.1", np.uint8(255)),
    wrong("2.1", np.array([255, 255]), "an integer from 0 to 255", never="ambiguous"),
    right("2.2", lambda x: fold(x, "minnum")),
    slip("2.2", misspelt_name, "Did you mean x?", line="reduce(xs"),
    right("2.3", masks_in_place),
    slip("2.3", 5, "function", line="your answer: 5"),
    right("2.4", np.float16("nan")),
    wrong("2.4", [0.0], "one float", never="argument"),
    slip("2.4", "none", "The task", line="'none'"),
    # Chapter 3
    right("3.1", lambda value, amount: shifted(value, amount, lambda x: x % 2)),
    right("3.1", lambda value, amount: shifted(value, amount, lambda x: x & 1)),
    wrong("3.1", lambda v, n: v >> max(n - 1, 0), "arith.maxsi", never="arith.select"),
    wrong(
        "3.1",
        lambda v, n: arith.select(n > 0, shifted(v, n, lambda x: x % 2), v),
        "rules out",
        never="got",
    ),
    wrong("3.1", lambda v, n: arith.extsi(v, "i16"), "type i8, and this returns i16", never="spec"),
    wrong("3.1", lambda v, n: v // n, "got undefined behaviour", never="result is poison"),
    right("3.2", lambda x, n: (x << n) | (x >> ((8 - n) % 8))),
    right("3.2", lambda x, n: (x << n) | (arith.freeze(x >> (8 - n)) & ((1 << n) - 1))),
    wrong("3.2", lambda x, n: (x << n) | (x >> (8 - n)), "got poison", never="undefined"),
    wrong("3.2", lambda x, n: (x << n) | arith.freeze(x >> (8 - n)), "if freeze gives"),
    wrong("3.2", lambda x, n: (x << n) | (arith.freeze(x >> (8 - n)) & (255 >> (7 - n))), "freeze"),
    slip("3.2", branches, "argument", line="@lowering"),
    right("3.3", lambda a, b: a // arith.maxui(b, 1) * arith.minui(b, 1)),
    right("3.3", lambda a, b: arith.select(b != 0, a // arith.maxui(b, 1), 0)),
    wrong(
        "3.3",
        lambda a, b: arith.select(b != 0, a / b, 0),
        "got undefined",
        never="result is poison",
    ),
    wrong("3.3", lambda a, b: a // arith.maxui(b, 1), "want 0", never="undefined"),
    wrong("3.3", 0, "a function of two arguments", never="callable"),
    right("3.4", lambda c, x: ~(~c & ~arith.freeze(x))),
    right("3.4", lambda c, x: arith.freeze(c) | arith.freeze(x)),
    wrong("3.4", lambda c, x: c or x, "Write | for `or`", never="arith.select"),
    wrong("3.4", lambda c, x: arith.extui(c | x, "i8"), "type i1, and this returns i8", never="Z3"),
    wrong("3.4", lambda c, x: arith.freeze(c | x), "if freeze gives"),
    # Chapter 4
    right("4.1", lowering(lambda x: arith.select(x == x, exp.clamped(x), np.nan))),
    wrong("4.1", lambda x: np.ma.filled(exp.clamped(x), np.nan), "@fp.lowering"),
    right("4.2", float.fromhex("0x1.62e42ep+6")),
    wrong("4.3", lambda n: np.ldexp(1.0, n).astype(np.float32), "@fp.lowering"),
    right("4.4", sigmoid_in("f32")),
    wrong("4.4", by_numpy("sigmoid", "f32"), "@fp.lowering"),
    wrong("4.4", sigmoid_in("f64"), "computes in f64"),
    # Chapter 5
    right("5.1", 2147483520.0),
    right("5.1", np.nextafter(np.float32(2**31), np.float32(0))),
    wrong("5.1", 2147483520.5, "one whole number"),
    wrong("5.1", float("inf"), "one whole number"),
    wrong("5.1", 2**31 - 256, "so does the next f32 up, 2147483520"),
    right("5.2", saturate_in("f32")),
    right("5.2", by_way_of_i32),
    right("5.2", lowering(lambda x: arith.select(x != x, 0, arith.freeze(clamped(x))))),
    wrong("5.2", saturate_in("f64"), "computes in f64"),
    wrong("5.2", widens_twice, "computes in f64"),
    wrong("5.2", lowering(lambda x: cast.sound(x, to="i16")), "widen first"),
    wrong("5.2", widens_only_to_find_nan, "widen first"),
    wrong("5.2", lowering(lambda x: arith.freeze(clamped(x))), "if freeze gives"),
    right("5.3", converts_only_what_fits),
    wrong("5.3", converts_by_calling_the_type, "does not fit"),
    wrong("5.3", converts_then_mends, "does not fit"),
    right("5.4", lambda x: np.trunc(np.asarray(x)) + np.trunc(2 * np.modf(x)[0])),
    wrong("5.4", lambda x: half_added(x.astype(np.float64), x), "wider float"),
    wrong("5.4", lambda x: half_added(x * np.ones(1), x), "wider float"),
    wrong("5.4", lambda x: half_added(in_f64(x), x), "wider float"),
    # Chapter 6
    right("6.1", lambda s, keep: np.where(keep, softmax.online(np.where(keep, s, -np.inf)), 0)),
    wrong("6.1", masks_without_return, "Is a `return` missing?"),
    wrong("6.1", only_two, "input"),
    wrong("6.1", lambda s, keep: np.nan_to_num(softmax.online(np.where(keep, s, -np.inf))), "nan"),
    right("6.2", -(2**103)),
    wrong("6.2", -(2.0**104), "so does the next f32 up"),
    wrong("6.2", [1, 2], "one number"),
    wrong("6.2", "-2**103", "one number"),
    right("6.3", merge_with_the_other_zero),
    wrong("6.3", merges_with_a_ready_made_exp, "math.exp"),
    # Chapter 7
    wrong("7.1", lambda x: narrow.saturating(x, to="f8E5M2"), "@fp.lowering"),
    slip("7.2", undecorated, "Put @fp.lowering", line="def undecorated"),
    wrong("7.4", lambda x: x.astype(np.float32).mean(-1), "float16"),
    slip("7.4", wrong_dtype, "has to be of type float16", line="return wide.mean(-1)"),
    # Chapter 8
    right("8.1", "nnan"),
    right("8.1", frozenset({"nnan"})),
    wrong("8.1", "nnan nsz", "no input needs nsz"),
    wrong("8.1", 3, "a set of flags"),
    right("7.2", to_bf16_with_a_mask),
    right("8.2", zero_with_a_mask),
    right("8.2", lowering(lambda x: arith.remf(x, 2.0**-24))),
    right("8.3", maximum_with_a_mask),
    wrong("8.2", lowering(lambda x: x / np.inf), "divf"),
    wrong("8.2", lowering_without_return, "return"),
    # Chapter 9
    wrong("9.1", by_numpy("tanh", "bf16"), "@fp.lowering"),
    wrong("9.1", lowering_without_return, "return"),
    wrong("9.3", by_numpy("sinh", "f32"), "@fp.lowering"),
    # Chapter 10
    right("10.1", (1, -(2**30), 2**30)),
    wrong("10.1", {1, 1e8, -1e8}, "a list of three"),
    right("10.2", by_spread),
    wrong("10.2", lambda a, b: 2000 * 2.0**-24 * (abs(a) @ abs(b)), "Too loose"),
    wrong("10.2", lambda a, b: len(b) * 2.0**-24 * (abs(a) @ abs(b)).max(), "Too loose"),
    wrong("10.2", lambda a, b: len(b) * U * magnitudes(a, b), "drops its last four terms"),
    wrong("10.2", lambda a, b: 3 * len(b) ** 0.5 * U * magnitudes(a, b), "adds 0.1 to itself"),
    wrong("10.2", lambda a, b: U * magnitudes(a, b), "Too tight, on an input with K ="),
    wrong("10.2", lambda a, b: 1e-5 + 1e-4 * abs(a @ b), "Too loose"),
    wrong("10.2", lambda a, b: abs(a), "a @ b has shape (6, 6)"),
    wrong("10.2", lambda a, b: magnitudes(a, b) > 0, "array of numbers"),
    wrong("10.2", allowance_without_return, "`return` missing"),
    right("10.3", from_the_parts),
    wrong("10.3", lambda a, b, mm: (a.astype(float) @ b).astype(np.float32), "with mm"),
    wrong("10.3", product_without_return, "`return` missing"),
    # Chapter 11
    right("11.2", lambda block, inside: block[:, inside].var(-1)),
    wrong("11.2", lambda block, inside: block[:, : int(inside.sum())].var(-1), "[1, 4, 5, 7]"),
    wrong("11.2", without_return, "`return` missing"),
    right("11.3", merge_as_a_generator),
    wrong("11.3", lambda a, b: a.n + b.n, "three arrays"),
    wrong("11.3", lambda a, b: 0, "three arrays"),
    wrong("11.3", without_return, "`return` missing"),
    right("11.4", rms_counting_with_float),
    wrong("11.4", lambda x: scaled_rms(x, np.maximum(x.max(-1, keepdims=True), 1)), "input"),
    wrong("11.4", lambda x: scaled_rms(x.astype(float), 1).astype(np.float32), "wider float"),
    wrong("11.4", rms_in_python_floats, "wider float"),
    wrong("11.4", rms_in_a_wide_copy, "wider float"),
    wrong("11.4", without_return, "`return` missing"),
    # Chapter 12
    wrong("12.2", lambda x: quantize.int8(x)[0], "two arrays"),
    wrong("12.2", without_return, "`return` missing"),
    # Chapter 13
    right("13.1", entropy_in_place),
    wrong("13.1", lambda p: torch.xlogy(p, p).sum(), "Do not add them up"),
    wrong("13.1", lambda p: torch.xlogy(p, p).detach(), "no gradient"),
    wrong("13.1", without_return, "`return` missing"),
    right("13.3", fp.round_to(0.5, "bf16")),
    wrong("13.3", 0.25, "moves a weight of 0.25", never="input"),
    wrong("13.3", 1, "a smaller one", never="input"),
    # Chapter 14
    right("14.2", error_unless(lambda exact: ~exact.isfinite())),
    wrong("14.2", error_unless(torch.isinf), "exact = [3, nan]"),
]


def verdict(capsys, number, answer):
    book.grade(number, answer)
    return capsys.readouterr().out


def own_words(text):
    """Without the answer's own line, which may hold the words that we look for."""
    return " ".join(re.sub(r"(?m)^ +line \d+:.*", "", text).split())


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.number} {case.verdict} ")
def test_a_verdict(capsys, case):
    text = verdict(capsys, case.number, case.answer)
    assert text.startswith(f"Exercise {case.number}: {case.verdict}"), text
    assert case.says in own_words(text), text
    if case.never:
        assert case.never not in own_words(text), text
    if case.line:
        assert case.line in text and len(text.splitlines()) < 10, text
    assert "float" not in globals()  # A grader may swap it while an answer runs.


@pytest.mark.parametrize("number", ["0.2", "0.3", "1.2", "1.4", "2.2", "2.3", "3.1", "3.4"])
def test_a_missing_return_is_named(capsys, number):
    answer = lowering(forgets_to_return) if number == "0.2" else forgets_to_return
    text = own_words(verdict(capsys, number, answer))
    assert "not yet" in text and "None" in text and "return" in text.split("Error")[-1], text
    assert "NoneType" not in text


def test_an_unknown_exercise_is_named(capsys):
    for number in "3.9", "31", "three":
        assert f"no exercise {number!r}" in verdict(capsys, number, 1)


def test_a_wrong_guess_does_not_print_the_answer(capsys):
    assert "inf" not in verdict(capsys, "1.1", 0)
    assert "255" not in verdict(capsys, "2.1", 1)
