"""Where a kernel fails and where it holds, in words. It makes no call of its own."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fpnotes.checking.calling import Inputs, take
from fpnotes.checking.calls.memory import bits
from fpnotes.checking.inputs.sizes import COMMON
from fpnotes.checking.judge import Kind, has
from fpnotes.numbers.arrays import type_of, widen
from fpnotes.numbers.text import decimal, joined
from fpnotes.numbers.types import Array, FloatType

Sizes = dict[str, int]
ORDINARY = 2.0**-4, 4.0  # the sizes of the values that `randn` mostly gives
_FEW = 4  # Fewer failing inputs than this, counting the example shown, support only one rule.
_TILES = 1024, 512, 256, 128, 64, 32, 16, 8, 4, 2
_SPECIALS: dict[str, Callable[[Array], Array]] = {
    "with NaN in the input": np.isnan,
    "with -inf in the input": np.isneginf,
    "with +inf in the input": np.isposinf,
    "with an infinity in the input": np.isinf,
    "with NaN or an infinity in the input": lambda x: ~np.isfinite(x),
}


class _ValueRule(NamedTuple):
    """What the failing inputs have in common, and a test for it."""

    words: str
    holds: Callable[[Inputs], Array]


def of_values(kind: Kind, calls: list[tuple[Sizes, Inputs, Array]]) -> list[str]:
    """For numbers or rows. Each call has its sizes, its inputs, and the kinds of each input."""
    failing, passing = [], []
    for _, inputs, kinds in calls:
        short = [_outline(x) if x.ndim > 1 else x for x in inputs]
        failing.append(take(short, has(kinds, kind)))
        passing.append(take(short, ~has(kinds, ~Kind.free)))
    bad = [np.concatenate(column) for column in zip(*failing)]
    special = _special_rule(bad)
    # A length counts as passing only if it met inputs like those that failed.
    if bad[0].ndim == 1:
        wrong = _keys(take(bad, slice(None, None, len(bad[0]) // 1024 + 1)))
        are_right_there = [np.isin(wrong, _keys(inputs)) for inputs in passing]
        is_fair = [bool(found.any()) for found in are_right_there]
        values = special.words if special else _ranges(bad, passing)
        if np.mean(np.logical_or.reduce(are_right_there)) >= 0.5:
            values = ""  # The same values pass at other sizes, so they are not the cause.
    else:
        rule = special or _row_rule(bad)
        is_fair = [rule is None or bool(rule.holds(inputs).any()) for inputs in passing]
        values = rule.words if rule else ""
    sizes = by_sizes(
        [sizes for sizes, _, kinds in calls if has(kinds, kind).any()],
        [call[0] for call, fair in zip(calls, is_fair) if fair and not has(call[2], kind).any()],
    )
    lengths = size_words(sizes)
    longest = max(
        x.shape[-1] for _, inputs, kinds in calls for x in inputs if has(kinds, kind).any()
    )
    if values and lengths and len(bad[0]) < _FEW:
        # So few failures cannot blame both the values and the length. Common lengths are tried with
        # many values, so there the values stand out. Longer ones get few, so the length does.
        if longest <= max(COMMON):
            lengths = ""
        elif not special:
            values = ""
    lines = [f"fails  only {words}" for words in (values, lengths) if words]
    if _are_ordinary(bad).any():
        return [*lines, "fails  on ordinary values"]
    is_sound = not any(_are_ordinary(x)[has(k, ~Kind.free)].any() for _, x, k in calls)
    if is_sound and any(_are_ordinary(inputs).any() for inputs in passing if len(inputs[0])):
        lines.append("holds  on ordinary values")
    return lines


def size_words(rules: list[str]) -> str:
    return f"where {' and '.join(rules)}" if rules else ""


def _keys(inputs: Inputs) -> Array:
    """One number for each input, of however many arguments."""
    return np.asarray(
        sum(bits(x).astype(np.uint64) * np.uint64(65599**i) for i, x in enumerate(inputs[:3]))
    )


class _SizeRule(NamedTuple):
    name: str
    words: str
    holds: Callable[[int], bool]


def by_sizes(failing: Sequence[Sizes], passing: Sequence[Sizes]) -> list[str]:
    """What sets the sizes of the calls that failed apart from those of the calls that passed.

    The rule that explains the most passes comes first. Another is added only if it explains more.
    """
    failing = [sizes for sizes in failing if sizes]
    unexplained = [sizes for sizes in passing if sizes and sizes not in failing]
    names = [name for name in failing[0] if all(name in s for s in failing)] if failing else []
    # Beside a long size the others are short only because we drew them so.
    if any(all(s[name] >= 128 for s in failing) for name in names):
        names = [name for name in names if any(s[name] > 16 for s in failing)]
    found: list[str] = []
    while unexplained:
        rules = [
            rule
            for name in names
            for rule in _size_rules(
                name, {s[name] for s in failing}, {s.get(name, 0) for s in unexplained}
            )
        ]
        left = [[s for s in unexplained if rule.holds(s.get(rule.name, 0))] for rule in rules]
        best = min(range(len(rules)), key=lambda i: len(left[i]), default=None)
        if best is None or len(left[best]) > len(unexplained) * (0.25 if found else 0.6):
            break
        found.append(f"{rules[best].name} {rules[best].words}")
        unexplained = left[best]
        names.remove(rules[best].name)
    return found


def _size_rules(name: str, bad: set[int], good: set[int]) -> Iterator[_SizeRule]:
    """Each holds for every size that failed. The more general come first."""
    least, most, step = min(bad), max(bad), math.gcd(*bad)
    if any(n < least for n in good):
        passes = max(n for n in good if n < least)
        yield _SizeRule(name, f"is {least:,} or more ({passes:,} passes)", lambda n: n >= least)
    if len(bad) > 2 and min(good) > most:
        yield _SizeRule(name, f"is {most:,} or less", lambda n: n <= most)
    if len(bad) > 1 and step >= 8:
        yield _SizeRule(name, f"is a multiple of {step}", lambda n: n % step == 0)
        if all(n // step % 2 for n in bad):
            yield _SizeRule(name, f"is an odd multiple of {step}", lambda n: n % (2 * step) == step)
    for tile in (tile for tile in _TILES if len(bad) > 2 and all(n % tile for n in bad)):
        yield _SizeRule(name, f"is no multiple of {tile}", partial(_is_ragged, tile, 0))
        words = f"is past {tile:,}, and no multiple of it"
        if least > tile:
            yield _SizeRule(name, words, partial(_is_ragged, tile, tile))
    if len(bad) <= 3:
        yield _SizeRule(
            name, f"is {joined([f'{n:,}' for n in sorted(bad)], 'or')}", bad.__contains__
        )


def _is_ragged(tile: int, past: int, n: int) -> bool:
    return n > past and n % tile != 0


def _special_rule(failing: Inputs) -> _ValueRule | None:
    """The special value that all the failing inputs hold, if there is one."""
    for words, has_it in _SPECIALS.items():
        if _in_any_argument(has_it, failing).all():
            return _ValueRule(words, partial(_in_any_argument, has_it))
    return None


def _ranges(failing: Inputs, passing: Sequence[Inputs]) -> str:
    ranges = []
    for position, x in enumerate(failing):
        others = np.concatenate([x[:0], *(inputs[position] for inputs in passing)])
        name = "x" if len(failing) == 1 else f"argument {position}"
        ranges.append(_range_rule(name, x, others))
    return " and ".join(filter(None, ranges))


def _are_ordinary(inputs: Inputs) -> Array:
    """For each input: is it one that a test with `randn` might have tried?"""
    found = np.ones(len(inputs[0]), bool)
    for x in inputs:
        size = np.abs(widen(x)).max(axis=tuple(range(1, x.ndim)))
        found &= (ORDINARY[0] <= size) & (size <= ORDINARY[1] * (1 if x.ndim == 1 else 2))
    return found


def _outline(rows: Array) -> Array:
    """Three values that stand for each row: its least, its largest, and NaN if it holds one."""
    wide = widen(rows)
    ends = np.fmin.reduce(wide, axis=-1), np.fmax.reduce(wide, axis=-1), wide.max(axis=-1)
    return np.stack(ends, axis=-1)


def _in_any_argument(has_it: Callable[[Array], Array], inputs: Inputs) -> Array:
    found = [has_it(widen(x)).any(axis=tuple(range(1, x.ndim))) for x in inputs]
    return np.asarray(np.logical_or.reduce(found))


def _row_rule(outlines: Inputs) -> _ValueRule | None:
    if _is_negative(outlines).all():
        return _ValueRule("where the whole row is negative", _is_negative)
    least, most = np.fmin.reduce(_largest(outlines)), np.fmax.reduce(_largest(outlines))
    if least > 4 * ORDINARY[1]:
        words = f"with a value of size {least:.3g} or more"
        return _ValueRule(words, lambda rows: _largest(rows) >= least)
    if most < ORDINARY[0] / 4:
        words = f"where no value is larger than {most:.3g}"
        return _ValueRule(words, lambda rows: _largest(rows) <= most)
    return None


def _is_negative(outlines: Inputs) -> Array:
    return np.asarray(np.fmax.reduce(np.concatenate(outlines, axis=-1), axis=-1) < 0)


def _largest(outlines: Inputs) -> Array:
    return np.asarray(np.fmax.reduce(np.abs(np.concatenate(outlines, axis=-1)), axis=-1))


def _range_rule(name: str, bad: Array, good: Array) -> str:
    """The range of the failing values, or of their sizes, if some passing value lies outside it."""
    has_nan = np.isnan(widen(bad)).any()
    bad, good = bad[~np.isnan(widen(bad))], widen(good)
    if not bad.size:
        return ""
    wide, good = widen(bad), good[~np.isnan(good)]
    if isinstance(type_of(bad), FloatType) and wide.min() < 0 < wide.max():
        name, bad, wide, good = f"|{name}|", np.abs(bad), np.abs(wide), np.abs(good)
    low, high = decimal(bad[wide.argmin()]), decimal(bad[wide.argmax()])
    has_below, has_above = (good < wide.min()).any(), (good > wide.max()).any()
    if not has_below and not has_above:
        return ""
    if wide.min() == wide.max():
        words = f"is {low}"
    elif has_below and has_above:
        words = f"is from {low} to {high}"
    else:
        words = f"is {low} or more" if has_below else f"is {high} or less"
    return f"where {name} {words}{', or NaN' if has_nan else ''}"
