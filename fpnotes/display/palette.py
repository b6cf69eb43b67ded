"""The book's one palette. Each colour has one meaning, and they differ in lightness too."""

from typing import Any

BLUE = "#0b5c9e"  # right, or the reference
ORANGE = "#e08a00"  # wrong
PURPLE = "#6d1f6b"  # poison
GREEN = "#3fae8c"  # a third series; NaN
SKY = "#a9d3ef"  # a fill for what is right
SAND = "#fbe0b0"  # a fill for what is wrong
GREY = "#767676"  # notes and guides
PALE = "#ececec"  # grids; a fill for what does not matter
INK = "#1f1f1f"

SERIES = (BLUE, ORANGE, GREEN, INK, GREY)
DASHES = ("-", "--", "-.", ":", "-")

STYLE: dict[Any, Any] = {
    "axes.edgecolor": GREY,
    "axes.prop_cycle": f"cycler(color={list(SERIES)})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "figure.constrained_layout.h_pad": 0.07,
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.w_pad": 0.07,
    "figure.dpi": 100,
    "figure.facecolor": "white",
    "figure.figsize": (7.2, 3.4),
    "font.size": 10,
    "grid.color": PALE,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "text.color": INK,
}
