"""Figures and the widget of chapter 1."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from fpnotes.book.page import show
from fpnotes.display import palette
from fpnotes.kernels.pool import max_pool2d
from fpnotes.numbers.arrays import type_of
from fpnotes.numbers.types import Array


def grids(panels: Mapping[str, Array], x: str = "column", y: str = "row") -> None:
    """Matrices side by side: an input, the right result, and results to compare with that."""
    _, axes = plt.subplots(1, len(panels), figsize=(7.2, 2.8))
    right = list(panels.values())[1]
    for index, (ax, (title, values)) in enumerate(zip(axes, panels.items())):
        _grid(ax, values, right if index else values, palette.SKY if index else "white")
        ax.set(title=title, xlabel=x, ylabel=y)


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


def floors(values: Array, results: Mapping[str, Array]) -> None:
    """Each result against its input, with the sorted `values` evenly spaced on both axes."""
    _, axes = plt.subplots(1, len(results), figsize=(7.2, 3), sharey=True)
    line, ranks = values.astype(float), np.arange(len(values))
    ticks = np.searchsorted(line, [-np.inf, -1, 0, 1, np.inf])
    labels = [f"{line[tick] + 0.0:g}" for tick in ticks]
    for ax, (title, result) in zip(axes, results.items()):
        got = np.searchsorted(line, result.astype(float))
        wrong = got != ranks
        ax.plot(ranks[~wrong], got[~wrong], color=palette.BLUE)
        ax.plot(ranks[wrong], got[wrong], "x", color=palette.ORANGE, markersize=6)
        ax.text(0.05, 0.9, f"{wrong.sum()} wrong", transform=ax.transAxes)
        ax.set_xticks(ticks, labels)
        ax.set_yticks(ticks, labels)
        ax.set(title=title, xlabel="x (floats in order)")
    axes[0].set_ylabel("max(init, x) (floats in order)")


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
    show(f"A masked image, pooled with the flag on and off. {(on != off).sum()} outputs differ.")
