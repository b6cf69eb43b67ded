"""Plots and diagrams. matplotlib is imported only when something is drawn."""
