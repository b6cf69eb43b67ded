import matplotlib.pyplot as plt
import mpmath
import numpy as np
import pytest

import fpnotes as fp
from fpnotes.kernels import exp
from fpnotes.numbers.arrays import widen
from fpnotes.numbers.types import FLOATS


def labels(ax):
    return " / ".join(ax.get_legend_handles_labels()[1])


def peak(ax):
    x, y = ax.lines[0].get_data()
    return x[y.argmax()], y.max()


def rounded_tanh(x):
    return fp.round_to(np.tanh(widen(x)), x.dtype)


def test_one_wrong_value_among_all_of_f16_is_kept():
    def spiked(x):
        return np.where(x == np.float16(0.3), np.float16(0.25), rounded_tanh(x))

    assert peak(fp.plot_error(rounded_tanh, "tanh", "f16"))[1] <= 0.5
    at, error = peak(fp.plot_error(spiked, "tanh", "f16"))
    assert at == np.float16(0.3)
    assert error == pytest.approx(fp.ulp_error(np.float16(0.25), mpmath.tanh(at)))


def test_results_with_no_size_are_marked():
    def broken(x):
        return np.where(x > 2, np.nan, np.where(x < -2, np.inf, exp.sound(x))).astype(x.dtype)

    text = labels(fp.plot_error({"a": exp.guarded, "b": broken, "c": exp.sound}, "exp", "f32"))
    assert "a: poison" in text and "b: NaN" in text and "b: infinite" in text
    assert text.count("c:") == 1


@pytest.mark.slow
@pytest.mark.parametrize("type", FLOATS, ids=str)
def test_every_type_draws_and_changes_no_global_state(type):
    before = dict(plt.rcParams), mpmath.mp.prec, np.geterr()
    ax = plt.subplots()[1]
    assert fp.plot_error({"$a_^": rounded_tanh}, "tanh", type, ax=ax) is ax
    ax.figure.canvas.draw()
    assert peak(ax)[1] < 4
    assert (dict(plt.rcParams), mpmath.mp.prec, np.geterr()) == before


def test_a_function_of_ones_own():
    ax = fp.plot_error(lambda x: x * x, lambda x: x**2, "f32", (1, 2))
    assert 0.45 < peak(ax)[1] <= 0.5 and "sampled" in ax.get_title("left")


@pytest.mark.parametrize(
    "arguments, message",
    [
        ((np.exp, "exq", "f32"), "expm1"),
        ((np.exp, np.exp, "f32"), "mpmath"),
        ((np.exp, "exp", "i8"), "float type"),
        ((np.exp, "exp", "f32", (2, 1)), "backward"),
        ((np.exp, "exp", "f16", (1.0001, 1.0002)), "empty"),
        ((widen, "exp", "f16"), "gave f64"),
        ((np.max, "exp", "f16"), "shape"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fp.plot_error(*arguments)
