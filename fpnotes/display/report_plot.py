"""A check's report, as a picture."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from fpnotes.display.error_curves import ErrorCurves
from fpnotes.display.palette import BLUE, ORANGE, PURPLE
from fpnotes.numbers.arrays import type_of, widen
from fpnotes.numbers.types import Array, float_type


def plot_curve(title: str, x: Array, got: Array, error: Array, ax: Axes | None) -> Axes:
    order = np.argsort(widen(x), kind="stable")
    curves = ErrorCurves(ax, widen(x[order]), float_type(type_of(x)))
    curves.add("kernel", got[order], error[order])
    return curves.finish(title)


def plot_kinds(title: str, tested: int, counts: Mapping[str, int], ax: Axes | None) -> Axes:
    rows = {"tested": tested, **counts}
    ax = ax or plt.subplots(figsize=(7.2, 1.2 + 0.35 * len(rows)), layout="constrained")[1]
    colours = [{"tested": BLUE, "poison": PURPLE}.get(name, ORANGE) for name in rows]
    bars = ax.barh(list(rows), list(rows.values()), color=colours, log=True)
    ax.bar_label(bars, [f"{count:,}" for count in rows.values()], padding=3)
    ax.set(xlabel="inputs", xlim=(0.5, tested * 20))
    ax.set_title(title, loc="left", parse_math=False)
    ax.invert_yaxis()
    return ax
