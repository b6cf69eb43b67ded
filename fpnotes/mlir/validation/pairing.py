"""Unrolling a function before and after the passes, at each size, into the parts to judge."""

import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from fpnotes.ir.proof.congruence import is_same_expression
from fpnotes.mlir.reading.literals import element_type, sizes
from fpnotes.mlir.reading.reader import (
    MOST_OPS,
    Misfit,
    NeedsValues,
    NotElementwise,
    Shape,
    TooLarge,
)
from fpnotes.mlir.reading.syntax import Function
from fpnotes.mlir.reading.tokens import spelt
from fpnotes.mlir.reading.unrolling import (
    SMALL_SIZES,
    Call,
    Unrolled,
    arguments_of,
    broadcasts_a_choice,
    calls,
    unroll,
)
from fpnotes.mlir.validation.parts import Part, parts
from fpnotes.numbers.types import FloatType

FEW_ELEMENTS, MOST_ELEMENTS = 64, 4096  # in one tensor or vector
MOST_PARTS = 256  # that differ from one another, and that the passes have changed


class Lost(ValueError):
    """The original can be read, and what the passes made of it cannot."""


class Case(NamedTuple):
    part: Part
    call: Call
    old: Unrolled


class WrongShapes(NamedTuple):
    call: Call
    got: list[Shape] | str  # or words for why it cannot run
    want: list[Shape]


@dataclass
class Pairing:
    cases: dict[Hashable, Case] = field(default_factory=dict)  # the distinct parts
    changed: list[Case] = field(default_factory=list)  # those of them that the passes changed
    calls: list[Call] = field(default_factory=list)  # those on which the original runs
    copies: Counter[Hashable] = field(default_factory=Counter)  # of each part, in its first call
    wrong_shapes: WrongShapes | None = None
    is_sample: bool = False  # Some combinations of the small sizes were left out.


def pair(new: Function, old: Function) -> Pairing:
    """Whatever stands in the way is `Lost`, unless it also does for the original alone."""
    if spelt([new.body]) == spelt([old.body]):
        return _pinning(old, old)
    try:
        return _pinning(new, old)
    except ValueError as error:
        _pinning(old, old)
        raise Lost(f"after the passes, {error}") from error


def _pinning(new: Function, old: Function) -> Pairing:
    pinned: set[int] = set()
    while True:
        try:
            return _pair(new, old, sorted(pinned))
        except _NeedsPinning as need:
            pinned |= need.places
        except TooLarge as error:
            raise ValueError(str(error)) from error


class _NeedsPinning(Exception):
    def __init__(self, places: set[int]) -> None:
        self.places = places


def _pair(new: Function, old: Function, pinned: list[int]) -> Pairing:
    found, ops, small_calls = Pairing(), 0, set()
    has_elements, met, seen = False, dict[int, str](), set[int]()
    types = [element_type(type) for _, type in arguments_of(old)]
    steps: set[int] = set()
    for call in calls(old, pinned, new, steps):
        is_extra = not set(call.dynamic) <= set(SMALL_SIZES)
        if not is_extra:
            small_calls.add(call.dynamic)
        if not all(types[i].min <= n <= types[i].max for i, n in call.pinned.items()):
            continue
        try:
            if ops > 2 * MOST_OPS:
                raise TooLarge(f"unrolled at all its sizes, it has more than {2 * MOST_OPS:,} ops")
            before, after = _unrolled(new, old, call)
            want = [x.shape for x in before.results]
            got = after if isinstance(after, str) else [x.shape for x in after.results]
            if isinstance(after, str) or got != want:
                found.wrong_shapes = WrongShapes(call, got, want)
                return found
            _add(found, [Case(part, call, before) for part in parts(after, before)])
        except Misfit:
            continue
        except TooLarge:
            if is_extra and has_elements:
                break
            raise
        for reader in before.reader, after.reader:
            ops, met, seen = ops + reader.ops_run, met | reader.met, seen | reader.seen
            steps |= reader.steps
        has_elements |= any(x.size for x in before.results)
        found.calls.append(call)
    if not has_elements:
        raise ValueError(
            "its results have no elements"
            if found.calls
            else "no sizes were found on which it runs"
        )
    unseen = [name for region, name in met.items() if region not in seen]
    if unseen and found.calls[0].dynamic:  # With fixed sizes, what did not run never does.
        raise ValueError(f"a body of {unseen[0]} runs at none of the sizes that can be tried")
    found.is_sample = len(small_calls) < len(SMALL_SIZES) ** len(found.calls[0].dynamic)
    return found


def _add(found: Pairing, cases: list[Case]) -> None:
    """Take in all the parts of one call, or none."""
    keys = [case.part.key() for case in cases]
    fresh: dict[Hashable, Case] = {}
    for key, case in zip(keys, cases):
        if key not in found.cases:
            fresh.setdefault(key, case)
    changed = [x for x in fresh.values() if not is_same_expression(x.part.new, x.part.old)]
    count = len(found.changed) + len(changed)
    if count > MOST_PARTS:
        raise TooLarge(
            f"its results have {count:,} elements that are computed in different ways, "
            f"and the limit is {MOST_PARTS}"
        )
    found.cases |= fresh
    found.changed += changed
    found.copies.update(key for key in keys if key in fresh)


def _unrolled(new: Function, old: Function, call: Call) -> tuple[Unrolled, Unrolled | str]:
    """Both in the same way: whole if they are small, else by one element, and else whole again."""
    for most_elements in FEW_ELEMENTS, None:
        try:
            return _both(new, old, call, most_elements)
        except (TooLarge, NotElementwise):
            pass
    return _both(new, old, call, MOST_ELEMENTS)


def _both(
    new: Function, old: Function, call: Call, most_elements: int | None
) -> tuple[Unrolled, Unrolled | str]:
    """If the new one cannot run, words say why."""
    before = _one(old, call, most_elements)
    if most_elements is None and broadcasts_a_choice(before):
        raise NotElementwise
    try:
        return before, before if new is old else _one(new, call, most_elements, is_new=True)
    except Misfit as error:
        return before, str(error) or "sizes that do not fit together"


def _one(
    function: Function, call: Call, most_elements: int | None, is_new: bool = False
) -> Unrolled:
    try:
        return unroll(function, call, most_elements, is_after_passes=is_new)
    except NeedsValues as need:
        raise _NeedsPinning(_places(function, call, most_elements, need)) from None


def _places(
    function: Function, call: Call, most_elements: int | None, need: NeedsValues
) -> set[int]:
    """An integer argument that gives a size or a bound is tried at the small sizes too."""
    place_of, number = {}, 0
    for place, ((_, type), shape) in enumerate(zip(arguments_of(function), call.shapes)):
        if not sizes(type) and not isinstance(element_type(type), FloatType):
            place_of[number] = place
        number += 1 if most_elements is None else math.prod(shape)
    if not need.arguments or not need.arguments <= set(place_of):
        raise ValueError("a size or a loop's bound that depends on the data is not supported")
    return {place_of[number] for number in need.arguments}
