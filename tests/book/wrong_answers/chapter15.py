"""Tempting wrong answers to the exercises of chapter 15."""

WRONG = {"15.1": 4144, "15.2": lambda a, b, dot: dot(a, b), "15.3": lambda x: x.sum()}
