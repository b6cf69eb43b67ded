"""Figures and the widget for chapter 2, on the init values of reductions."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch, Rectangle

from fpnotes.book.page import show
from fpnotes.book.recording import recorded
from fpnotes.checking.report import counted
from fpnotes.display.palette import BLUE, DASHES, GREEN, GREY, INK, ORANGE, PALE, SAND, SERIES, SKY
from fpnotes.kernels.reduce import fold, init_value
from fpnotes.numbers.types import Array


def same(a: Any, b: Any) -> Array:
    """Where two results agree. All NaNs are one value, and the two zeros are two."""
    return np.asarray((a == b) & (np.signbit(a) == np.signbit(b)) | np.isnan(a) & np.isnan(b))


def ops_left(module: str) -> dict[str, str]:
    """The name of each function in this MLIR, with its `arith` ops other than constants."""
    functions = (text.split("(", 1) for text in module.split("func.func @")[1:])
    return {
        name: ", ".join(re.findall(r"arith\.(?!constant)\w+", body)) for name, body in functions
    }


def pad_in(name: str) -> np.float32:
    """The one vector constant in a recording of a masked reduction."""
    (digits,) = re.findall(r"dense<(.*?)>", recorded(name).output)
    return np.float32(digits)


def label(x: Any) -> str:
    """A short name for a float, with a sign on every zero and infinity."""
    x = float(x)
    if np.isnan(x):
        return "NaN"
    return format(x, "+g" if x == 0 or np.isinf(x) else "g" if 1e-3 < abs(x) < 1e5 else ".2g")


def plot_pairs(ops: Mapping[str, Callable[..., Array]], values: Array) -> None:
    """For each op, a grid of `op(init, x)` that marks where the result is not `x`."""
    _, axes = plt.subplots(1, len(ops), figsize=(7.2, 3.3), sharey=True)
    names, n = [label(value) for value in values], len(values)
    for ax, (name, op) in zip(axes, ops.items(), strict=True):
        results = op(values[:, np.newaxis], values)
        for (row, column), result in np.ndenumerate(results):
            _box(ax, column, row, label(result), _fill(result, values[column]))
        ax.set_xticks(range(n), names, fontsize=9)
        ax.set_yticks(range(n), names, fontsize=9)
        ax.set(title=f"{name}(init, x)", xlabel="x (f16 value)")
        ax.set(xlim=(-0.5, n - 0.5), ylim=(n - 0.5, -0.5))
    axes[0].set_ylabel("init (f16 value)")
    _key({"x is unchanged": SKY, "x is changed (in bold)": SAND})


def plot_survivors(counts: Mapping[str, Sequence[int]], probes: Array) -> None:
    """How many candidates are left after each probe."""
    _, ax = plt.subplots(figsize=(7.2, 3.1))
    colours = (BLUE, GREEN, INK)
    for i, (name, left) in enumerate(counts.items()):
        ax.plot(left, DASHES[i], color=colours[i], marker="os^"[i], ms=9 - 2 * i, label=name)
    ax.set_xticks(range(len(probes) + 1), ["(start)", *map(label, probes)])
    ax.set(yscale="log", xlabel="x, in the order tried (f16 value)", ylabel="candidates left")
    ax.set_yticks([1, 2, 10, 100, 1000, 10000], ["1", "2", "10", "100", "1,000", "10,000"])
    ax.minorticks_off()
    ax.grid(axis="y")
    ax.legend()


def plot_lanes(row: Array, op: str, pads: Sequence[Any], lanes: int = 4) -> None:
    """For each pad value, a row laid out in lanes, reduced down each lane and then across."""
    steps = -(-len(row) // lanes)
    size = (3.6 * len(pads), 0.42 * steps + 1.8)
    _, axes = plt.subplots(1, len(pads), figsize=size, squeeze=False)
    for ax, pad in zip(axes[0], pads, strict=True):
        grid = np.full((steps, lanes), pad, row.dtype)
        grid.flat[: len(row)] = row
        for (step, lane), value in np.ndenumerate(grid):
            _box(ax, lane, step, label(value), "white" if step * lanes + lane < len(row) else PALE)
        partial, middle = fold(grid.T, op), (lanes - 1) / 2
        for lane, value in enumerate(partial):
            _arrow(ax, (lane, steps - 0.55), (lane, steps + 0.05))
            _box(ax, lane, steps + 0.5, label(value), "white")
            _arrow(ax, (lane, steps + 0.95), (middle + (lane - middle) / 4, steps + 1.75))
        result = fold(partial, op)
        _box(ax, middle, steps + 2.2, label(result), _fill(result, fold(row, op)))
        names = [*(f"load {step + 1}" for step in range(steps)), "each lane", "result"]
        ax.set_yticks([*range(steps), steps + 0.5, steps + 2.2], names)
        ax.set(xticks=[], xlim=(-0.6, lanes - 0.4), ylim=(steps + 2.8, -0.6))
        ax.set(title=f"{op}, padded with {label(pad)}", frame_on=False)
        ax.tick_params(length=0)
    _key({"padding (in italics)": PALE, "right result": SKY, "wrong result (in bold)": SAND})


def plot_sweep(want: Array, results: Mapping[str, Array]) -> None:
    """Each reduction's result against the true maximum."""
    _, ax = plt.subplots(figsize=(7.2, 3.0))
    for i, (name, got) in enumerate(results.items()):
        ax.plot(want, got, DASHES[i], color=SERIES[i], linewidth=2 + i, label=name)
    ax.set(xlabel="maximum of the active lanes, by torch (f32 value)", ylabel="result (f32 value)")
    ax.grid()
    ax.legend(loc="upper left")


def explore(op: str, pad: str, data: str, length: int) -> None:
    """Reduce a row of `length` elements in four lanes, with a choice of padding."""
    count = np.arange(1, length + 1, dtype=np.float32)
    rows = {"negative": -count, "positive": count}
    row = rows[data] if data in rows else np.full_like(count, float(data.removeprefix("all ")))
    plot_lanes(row, op, [init_value(op, "f32"), float(pad)])
    plt.suptitle(f"data: {data}, length: {length}", size=10)
    elements = counted(length, "element")
    show(f"{op} of {elements} in four lanes, padded with its identity and with {pad}")


def _key(fills: Mapping[str, str]) -> None:
    key = [Patch(fc=fill, ec=GREY, lw=0.6, label=name) for name, fill in fills.items()]
    plt.gcf().legend(handles=key, loc="outside lower center", ncols=len(key))


def _fill(got: Any, want: Any) -> str:
    return SKY if same(got, want) else SAND


def _box(ax: Axes, x: float, y: float, text: str, fill: str) -> None:
    wrong = fill == SAND
    edge, width = (ORANGE, 2.0) if wrong else (GREY, 0.6)
    ax.add_patch(Rectangle((x - 0.46, y - 0.43), 0.92, 0.86, fc=fill, ec=edge, lw=width))
    weight, style = "bold" if wrong else "normal", "italic" if fill == PALE else "normal"
    ax.text(x, y, text, ha="center", va="center", size=8, color=INK, weight=weight, style=style)


def _arrow(ax: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    style = {"arrowstyle": "->", "color": GREY, "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", end, start, arrowprops=style)
