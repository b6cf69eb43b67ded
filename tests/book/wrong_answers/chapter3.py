"""Tempting wrong answers to the exercises of chapter 3."""

from fpnotes import arith, lowering

WRONG = {
    "3.1": lowering(lambda value, amount: (value + arith.shrui(1 << amount, 1)) >> amount),
    "3.2": lowering(lambda x, n: (x << n) | (x >> (8 - n))),
    "3.3": lowering(lambda a, b: arith.select(b != 0, arith.freeze(a / b), 0)),
    "3.4": lowering(lambda c, x: c | x),
}
