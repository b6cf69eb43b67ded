"""A check's report, as a picture."""

import math
import textwrap

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, ListedColormap, LogNorm
from matplotlib.ticker import MaxNLocator

from fpnotes.checking.judge import Kind, has
from fpnotes.checking.report import ErrorMap, ErrorTrail, Picture, counted
from fpnotes.display.error_curves import ErrorCurves
from fpnotes.display.palette import BLUE, GREY, INK, ORANGE, PURPLE
from fpnotes.numbers.arrays import type_of, widen
from fpnotes.numbers.items import plain
from fpnotes.numbers.types import Array, float_type

MARKERS = dict(zip(Kind, "xsvd^o."))


def plot_report(headline: str, tested: int, picture: Picture | None, ax: Axes | None) -> Axes:
    picture, title = picture or Picture({}, Kind(0), 0), textwrap.fill(headline, 76)
    if picture.trail:
        return _trail(title, picture.trail, ax)
    if picture.map:
        return _map(title, picture.map, ax)
    if picture.x is None:
        return _bars(title, tested, picture, ax)
    return _curve(title, picture.x, picture, ax)


def _curve(title: str, inputs: Array, picture: Picture, ax: Axes | None) -> Axes:
    x = widen(inputs)
    low, high = x[np.isfinite(x)].min(), x[np.isfinite(x)].max()
    # An infinite input is marked at its end of the axis, and NaN at the right.
    place = np.clip(np.nan_to_num(x, nan=high), low, high)
    order = np.argsort(place, kind="stable")
    curves = ErrorCurves(ax, place[order], float_type(type_of(inputs)))
    curves.add("error", picture.error[order])
    limit = picture.limit
    if np.isfinite(limit):
        curves.largest = max(curves.largest, limit)
        label = f"tolerance: {limit:g} ULP" if limit else "tolerance: the right value only"
        curves.ax.axhline(limit or 0.5, color=INK, lw=1, ls="--", label=label)
    for kind, count in picture.counts.items():
        where = has(picture.kinds, kind)
        label = f"{_name(kind, picture)}, on {counted(count, 'input')}"
        special = sorted({str(value) for value in np.unique(x[where & ~np.isfinite(x)])})
        if special:
            label += f" (at the edge: {', '.join(special)})"
        curves.mark(label, where[order], MARKERS[kind], _colour(kind, picture))
    return curves.finish(title)


def _map(title: str, errors: ErrorMap, ax: Axes | None) -> Axes:
    """Blue is within the allowance. What fails is darker than any blue, so it reads in grey."""
    ax = ax or plt.subplots(figsize=(7.2, 3.8), layout="constrained")[1]
    within = LinearSegmentedColormap.from_list("within", ["white", BLUE])(np.linspace(0, 0.45, 128))
    beyond = LinearSegmentedColormap.from_list("beyond", [ORANGE, INK])(np.linspace(0, 0.8, 128))
    *leading, columns = errors.shape or [1]
    image = ax.imshow(
        plain(errors.cells).clip(1 / 100, 100),
        ListedColormap(np.concatenate([within, beyond])),
        LogNorm(1 / 100, 100),
        aspect="auto",
        interpolation="nearest",
        extent=(-0.5, columns - 0.5, math.prod(leading) - 0.5, -0.5),
    )
    bar = ax.figure.colorbar(image, ax=ax, label="error / allowance", extend="both", format="%g")
    bar.ax.axhline(1, color=INK, lw=1)
    ax.set_xlabel(f"column of {errors.name}", parse_math=False)
    ax.set_ylabel("row")
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    if len(leading) > 1:
        ax.set_ylabel("row, by all the indices but the last")
        ax.yaxis.set_major_formatter(
            lambda row, _: str(
                list(map(int, np.unravel_index(int(row) % math.prod(leading), leading)))
            )
        )
    ax.set_title(title, loc="left", parse_math=False)
    ax.grid(False)
    return ax


def _trail(title: str, trail: ErrorTrail, ax: Axes | None) -> Axes:
    """An op with no error is left out. A wrong NaN or infinity is a cross above the curve."""
    ax = ax or plt.subplots(figsize=(7.2, 3.8), layout="constrained")[1]
    ops, errors = np.array(trail.ops), np.array(trail.errors, float)
    shown, is_special = np.isfinite(errors) & (errors > 0), np.isinf(errors)
    top = 4 * errors[shown].max(initial=1)
    line = np.where(is_special, np.nan, errors)[shown | is_special]  # It breaks at each cross.
    label = "error of each op's result"
    ax.plot(ops[shown | is_special], line, ".-", color=BLUE, markersize=3, lw=0.8, label=label)
    if is_special.any():
        heights, label = [top] * is_special.sum(), "a NaN or an infinity that should not be there"
        ax.plot(ops[is_special], heights, "x", color=INK, markersize=4, label=label)
    for op, label, does_harm in trail.marks:
        colour, dashes = (ORANGE, "-") if does_harm else (GREY, ":")
        ax.axvline(op, color=colour, ls=dashes, lw=1.5, label=label.replace("$", r"\$"), zorder=1)
    ax.set(yscale="log", xlabel="ops, in the order in which they ran")
    ax.set(
        ylabel="relative error against float64", ylim=(errors[shown].min(initial=1) / 3, 3 * top)
    )
    ax.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    ax.set_title(title, loc="left", parse_math=False)
    ax.legend(loc="upper left", bbox_to_anchor=(0, -0.2), frameon=False)
    return ax


def _bars(title: str, tested: int, picture: Picture, ax: Axes | None) -> Axes:
    rows = {"tested": tested} | {_name(kind, picture): n for kind, n in picture.counts.items()}
    ax = ax or plt.subplots(figsize=(7.2, 1.4 + 0.35 * len(rows)), layout="constrained")[1]
    colours = [BLUE, *(_colour(kind, picture) for kind in picture.counts)]
    bars = ax.barh(list(rows), list(rows.values()), color=colours, log=True)
    ax.bar_label(bars, [f"{count:,}" for count in rows.values()], padding=3)
    ax.set(xlabel="inputs", xlim=(0.5, tested * 20))
    ax.set_title(title, loc="left", parse_math=False)
    ax.invert_yaxis()
    return ax


def _name(kind: Kind, picture: Picture) -> str:
    return f"{kind.name}{' (waived)' if kind in picture.waived else ''}"


def _colour(kind: Kind, picture: Picture) -> str:
    if kind in picture.waived:
        return GREY
    return PURPLE if kind == Kind.poison else ORANGE
