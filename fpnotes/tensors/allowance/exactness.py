"""Ops that no sound kernel rounds. Perturbed, they would let a `<` or a `floor` go either way."""

from fpnotes.numbers.items import module_of
from fpnotes.tensors.allowance.arrays import Values
from fpnotes.tensors.allowance.operations import SUMS, Rule

_POWERS = {Rule.EXP2, Rule.POWER}
_SCALINGS = {Rule.MULTIPLICATION, Rule.DIVISION}
_EXACT_ON_COUNTS = {Rule.ADDITION, Rule.REMAINDER, *_SCALINGS, *_POWERS}
MAY_BE_EXACT = frozenset({Rule.LOG2, *_EXACT_ON_COUNTS, *SUMS})


def is_exact(rule: Rule, operands: list[Values], result: Values, counts: bool) -> Values | bool:
    """Where `result` is the same in any order of work, provided that the type holds it.

    `counts` says whether whole numbers are whole by their nature. Data that happen to be whole are
    not: a kernel may scale its data before it adds them up, but it never scales a count.
    """
    if rule is Rule.LOG2:
        return _is_power_of_two(operands[0]) if operands else is_whole(result)
    if rule in SUMS:
        return counts and len(operands) < 2 and all(map(_is_mask, operands))
    if rule in _SCALINGS and any(_is_scaled(operand, result) for operand in operands):
        return True
    if not counts or not all(is_whole(operand).all() for operand in operands):
        return False
    whole = is_whole(result) & (abs(result) < 2.0**53)
    if rule in _POWERS:
        return whole | _is_power_of_two(result)
    if rule is Rule.DIVISION and _is_power_of_two(result).all():
        return False  # A scale such as amax / 127 may be 1 by chance.
    return whole


def is_whole(x: Values) -> Values:
    return x == module_of(x).round(x)


def _is_mask(x: Values) -> bool:
    return bool(((x == 0) | (x == 1)).all())


def _significand(x: Values) -> Values:
    return abs(module_of(x).frexp(x)[0])


def _is_power_of_two(x: Values) -> Values:
    return _significand(x) == 0.5


def _is_scaled(operand: Values, result: Values) -> bool:
    """By powers of two, or by a mask."""
    is_the_scale = operand.shape != result.shape
    if is_the_scale:
        return bool(_is_power_of_two(operand).all())
    return bool(((_significand(operand) == _significand(result)) | (result == 0)).all())
