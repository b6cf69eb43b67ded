"""Figures and the widget of chapter 1."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch, Rectangle

from fpnotes.book.page import show
from fpnotes.checking.report import counted
from fpnotes.display import palette
from fpnotes.kernels.pool import max_pool2d
from fpnotes.numbers.arrays import type_of
from fpnotes.numbers.types import Array


def grids(panels: Mapping[str, Array], x: str = "column", y: str = "row") -> None:
    """Matrices side by side: an input, the right result, and results to compare with that."""
    figure, axes = plt.subplots(1, len(panels), figsize=(7.2, 3.1))
    right = list(panels.values())[1]
    for index, (ax, (title, values)) in enumerate(zip(axes, panels.items())):
        _grid(ax, values, right if index else values, palette.SKY if index else "white")
        ax.set(title=title, xlabel=x, ylabel=y)
    fills = {"-inf": palette.PALE, "right": palette.SKY, "wrong (in bold)": palette.SAND}
    key = [Patch(fc=fill, ec=palette.GREY, lw=0.5, label=name) for name, fill in fills.items()]
    figure.legend(handles=key, loc="outside lower center", ncols=3)


def outline_windows(size: int, padding: int) -> None:
    """Rule the input of the last `grids` into windows whose stride is their size."""
    ax = plt.gcf().axes[0]
    for edge in np.arange(size - padding - 0.5, ax.get_xlim()[1], size):
        ax.axhline(edge, color=palette.INK, lw=2)
        ax.axvline(edge, color=palette.INK, lw=2)


def _grid(ax: Axes, values: Array, right: Array, fill: str) -> None:
    height, width = values.shape
    for (row, column), value in np.ndenumerate(values):
        wrong = value != right[row, column]
        colour = palette.SAND if wrong else palette.PALE if value == -np.inf else fill
        corner = (column - 0.5, row - 0.5)
        ax.add_patch(Rectangle(corner, 1, 1, fc=colour, ec=palette.GREY, lw=0.5, clip_on=False))
        weight = "bold" if wrong else "normal"
        ax.text(column, row, _label(value), ha="center", va="center", size=8, weight=weight)
    ax.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5), aspect="equal")
    ax.set(xticks=range(width), yticks=range(height))
    ax.tick_params(length=0, labelsize=8)
    ax.spines[:].set_visible(False)


def _label(value: Any) -> str:
    if float(value) == type_of(np.asarray(value)).min:
        return "-real\nmax"
    return f"{float(value):.2g}".replace("nan", "NaN")


def floors(values: Array, results: Mapping[str, Array], enlarge: str) -> None:
    """Three results against their inputs, and the five lowest inputs of one of them, enlarged."""
    figure, axes = plt.subplots(2, 2, figsize=(7.2, 5.6))
    line = values.astype(float)
    landmarks = np.searchsorted(line, [-np.inf, -1, 0, 1, np.inf])
    for ax, (title, result) in zip(axes.flat, results.items()):
        wrong = _floor(ax, line, result, landmarks, ms=2.5)
        ax.set(title=f"{title}: {wrong} wrong")
    corner = axes[1, 1]
    _floor(corner, line[:5], results[enlarge][:5], np.arange(5), ms=7)
    corner.set(title=f"{enlarge}, enlarged")
    corner.tick_params(labelsize=8)
    corner.annotate("", (0, 0.88), (0, 0), arrowprops={"arrowstyle": "->", "color": palette.INK})
    corner.text(0.5, 0.15, "one step too high", size=9)
    figure.legend(*corner.get_legend_handles_labels(), loc="outside upper center", ncols=3)


def _floor(ax: Axes, line: Array, result: Array, ticks: Array, ms: float) -> int:
    """Draw one panel, with the sorted floats of `line` evenly spaced. Count the wrong results."""
    ranks, got = np.arange(len(line)), np.searchsorted(line, result.astype(float))
    wrong = got != ranks
    ax.plot(ranks, ranks, ":", color=palette.GREY, label="the true maximum, x")
    ax.plot(ranks[~wrong], got[~wrong], "o", color=palette.BLUE, ms=ms, mew=0, label="right")
    ax.plot(ranks[wrong], got[wrong], "x", color=palette.ORANGE, ms=ms + 3, mew=1.5, label="wrong")
    labels = [f"{line[tick] + 0.0:g}" for tick in ticks]  # adding +0 turns -0 into 0
    ax.set_xticks(ticks, labels)
    ax.set_yticks(ticks, labels)
    ax.set(xlabel="x (floats in order)", ylabel="max(init, x)")
    return int(wrong.sum())


def floor_costs(depth: Array, maximum: Mapping[str, Array], lse: Mapping[str, Array]) -> None:
    """The errors of a maximum and of a log-sum-exp, with a panel for each init."""
    figure, axes = plt.subplots(1, len(maximum), figsize=(7.2, 3.3), sharey=True)
    for ax, name in zip(axes, maximum):
        ax.plot(depth, maximum[name], "--", color=palette.INK, label="maximum")
        ax.plot(depth, lse[name], color=palette.BLUE, label="log-sum-exp")
        lost = depth[np.isinf(lse[name])][::8]
        top = np.full(lost.size, 3e7)
        ax.plot(lost, top, "x", color=palette.ORANGE, ms=5, label="log-sum-exp gives -inf")
        ax.set_yscale("symlog", linthresh=1e-8)
        ax.set(title=name, xscale="log", xticks=[1, 1e2, 1e4, 1e6], ylim=(-5e-9, 3e8))
        ax.set_yticks([0, 1e-6, 1e-3, 1, 1e3, 1e6])
        ax.minorticks_off()
        ax.grid()
    axes[0].set_ylabel("absolute error")
    figure.supxlabel("how far the row's maximum lies below zero", size=10)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)


def routes(source: str, results: Mapping[str, Any], right: Any) -> None:
    """One program, the routes that compile it, and what comes out of each."""
    _, ax = plt.subplots(figsize=(7.2, 2.6))
    box = {"boxstyle": "round,pad=0.5", "edgecolor": palette.GREY}
    middle = (len(results) - 1) / 2
    ax.text(0.1, middle, source, ha="center", va="center", bbox=box | {"facecolor": palette.PALE})
    for row, (route, value) in enumerate(results.items()):
        ax.plot([0.21, 0.27, 0.3], [middle, row, row], color=palette.GREY, lw=1)
        arrow = {"arrowstyle": "->", "color": palette.GREY, "shrinkA": 0}
        ax.annotate("", (0.73, row), (0.3, row), arrowprops=arrow)
        ax.text(0.29, row - 0.12, route)
        fill, verdict = (palette.SKY, "right") if value == right else (palette.SAND, "wrong")
        text = f"{float(value):.3g}: {verdict}"
        ax.text(0.75, row, text, va="center", bbox=box | {"facecolor": fill})
    ax.set(xlim=(0, 1), ylim=(len(results) - 0.5, -0.6))
    ax.set_axis_off()


def explore(masked: int, window: int, padding: int) -> None:
    """Pool a 6 by 6 image whose top left corner is masked, with the flag on and off."""
    image = (np.arange(36) * 7 % 19 - 9).reshape(6, 6).astype(np.float32)
    image[:masked, :masked] = -np.inf
    on, off = (max_pool2d(image, window, 2, padding, allow_non_finites=f) for f in (True, False))
    grids({"input": image, "flag on": on, "flag off": off})
    plt.suptitle(f"masked corner {masked} by {masked}, window {window}, padding {padding}", size=10)
    changed = counted(int((on != off).sum()), "output")
    show(f"A masked image, pooled with the flag on and off. The flag changes {changed}.")
