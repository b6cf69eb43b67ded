"""Recordings, figures and the widget for chapter 15. `tools/record_gpu.py` made the recordings."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from fpnotes.book import costs, page
from fpnotes.display.palette import BLUE, GREY, ORANGE
from fpnotes.kernels.tensor_core import UNITS, hopper
from fpnotes.numbers.types import Array

FOLDER = Path(__file__).parent / "h100"


@cache
def recording(name: str) -> dict[str, Array]:
    with np.load(FOLDER / f"{name}.npz") as stored:
        return dict(stored)


def product(type: str, values: str) -> tuple[Array, Array, Array, Array]:
    """`a`, `b` and `c`, and what the card gave for `c + a @ b`."""
    a, b, c, d = (recording("tensor_cores")[f"{type}/{values}/{part}"] for part in "abcd")
    return a, b.T, c, d


def probe(type: str, start: float, term: float) -> Array:
    """How many terms the card's total grew by, when it added 1, 2, ... 32 of them to `start`."""
    a, b, c, d = product(type, "probes")
    (column,) = np.flatnonzero((c[0] == start) & (a[0, 0] * b[0] == term))
    return np.asarray((d[:, column].astype(float) - start) / term)


def plot_staircases(panels: Mapping[str, Array]) -> None:
    """For each title, how many terms arrived against how many were added."""
    _, axes = plt.subplots(1, len(panels), figsize=(7.2, 2.9), sharey=True, squeeze=False)
    for ax, (title, arrived) in zip(axes[0], panels.items()):
        added = np.arange(1, len(arrived) + 1)
        ax.plot(added, added, ":", color=GREY, label="exact")
        ax.plot(added, arrived, ".-", ms=4, lw=0.8, color=BLUE, label="the tensor core")
        ax.set(title=title, xlabel="terms added")
    axes[0, 0].set_ylabel("growth of the total (terms)")
    costs.legend_above(axes[0])


def plot_exps(x: Array, errors: Mapping[str, Array]) -> None:
    _, axes = plt.subplots(1, len(errors), figsize=(7.2, 2.9), sharey=True)
    for ax, (name, ulps), colour in zip(axes, errors.items(), (BLUE, ORANGE)):
        ax.plot(x, ulps, ".", color=colour, ms=2)
        ax.set(title=name, xlabel="x")
        ax.grid()
    axes[0].set_ylabel("error of exp(x) (ULP)")


def plot_runs(totals: Mapping[str, Array]) -> None:
    """For each type, every run's total, less the median of the first type's."""
    centre = np.median(next(iter(totals.values())))
    _, axes = plt.subplots(1, len(totals), figsize=(7.2, 2.7), sharey=True)
    for ax, (name, x) in zip(axes, totals.items()):
        ax.hist(x - centre, bins=24, color=BLUE)
        ax.set(title=name, xlabel=f"total, less {centre:.3f}")
        ax.locator_params("x", nbins=5)
    axes[0].set_ylabel("runs")


def explore(type: str = "e4m3", total_exponent: int = 8) -> None:
    """Up to 64 terms of 3/64 are added to a power of two, by the model."""
    a, b = np.tri(64) * 0.375, np.full((64, 1), 0.125)
    start = 2.0**total_exponent
    arrived = (hopper(a, b, start, type)[:, 0].astype(float) - start) / (3 / 64)
    plot_staircases({f"{type}, {UNITS[type].block} terms at a time, from {start:,.0f}": arrived})
    page.show(f"In {type}, adding 64 terms to {start:,.0f} grows it by {arrived[-1]:.0f} terms.")
