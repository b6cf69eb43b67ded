"""Seeing each op that torch runs, and running it again in float64."""
