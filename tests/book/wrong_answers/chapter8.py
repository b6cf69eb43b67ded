"""Tempting wrong answers to the exercises of chapter 8."""

from fpnotes import lowering
from fpnotes.kernels.rewrites import select_max_nan

WRONG = {"8.1": {"ninf"}, "8.2": lowering(lambda x: x - x), "8.3": select_max_nan}
