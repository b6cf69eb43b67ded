"""Other sizes of an example. The reference says which axes belong together, by not raising."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations, islice
from typing import Any, NamedTuple

import numpy as np

from fpnotes.numbers.arrays import widen
from fpnotes.numbers.types import Array, float_type
from fpnotes.tensors.inputs.example import Example
from fpnotes.tensors.inputs.families import fitted
from fpnotes.tensors.inputs.layouts import in_order, order_of
from fpnotes.tensors.inputs.structure import (
    Integers,
    direction_of,
    has_both_signs,
    holds_integers,
    is_mask,
    segments_of,
    with_pattern_of,
)

MOST_GUESSES = 100  # at which axes of one length belong together
ROOM = 1 << 14  # elements of NaN follow an array, so that a tile which runs past its end shows


class Axis(NamedTuple):
    path: str
    number: int


class Dimension(NamedTuple):
    """Axes that change together. Those that are not of this length change in proportion."""

    length: int
    axes: tuple[Axis, ...]
    is_guessed: bool = False  # It parts axes of one length, which a kernel may take to be equal.


@dataclass
class Resizer:
    accepts: Callable[[Example], bool]  # Does the reference run on this?
    may_change: Callable[[str], bool]  # Does this argument take other values?
    may_repeat: bool  # Is the result defined if an index comes twice?
    may_probe: bool  # On a GPU, an index out of range would end the context.
    random: np.random.Generator

    def dimensions(self, example: Example, guessing: bool) -> list[Dimension]:
        groups, found = _groups(example), list[Dimension]()
        for length, axes in groups.items():
            others = [more for n, more in groups.items() if n != length]
            linked = [sum(some, axes) for k in (0, 1, 2) for some in combinations(others, k)]
            # One length may be twice another, as in a gated MLP, or a multiple, as with scales.
            linked = [x for x in linked if _are_multiples(example, x, length)]
            by_position = [
                tuple(axis for axis in axes if axis.number == number)
                for number in dict.fromkeys(axis.number for axis in axes)
            ]
            whole = (Dimension(length, x) for x in linked)
            found += islice((x for x in whole if self._is_one(example, x)), 1)
            parts = (Dimension(length, x) for x in by_position if len(x) < len(axes))
            found += [x for x in parts if self._is_one(example, x)]
            if guessing:
                found += self._guessed(example, length, axes, by_position)
        return list({frozenset(x.axes): x for x in reversed(found)}.values())[::-1]

    def resized(self, example: Example, dimension: Dimension, length: int) -> Example | None:
        """None, if the reference takes no such call."""
        old = dimension.length
        lengths = {axis: _length(example, axis) * length / old for axis in dimension.axes}
        if any(n % 1 for n in lengths.values()):
            return None
        arrays = self._sliced(example, {axis: int(n) for axis, n in lengths.items()})
        moving = {_length(example, axis): int(n) for axis, n in lengths.items() if old > 1}
        words = _in_words(example, lengths)
        for integers in self._integers(example, arrays, old, length):
            ready: dict[str, Any] = {
                path: _finished(example.arrays[path], x) for path, x in (arrays | integers).items()
            }
            if any(x is None for x in ready.values()):
                return None
            # An integer that equals a length is most likely that length.
            moved = {name: _moved(x, moving) for name, x in example.scalars.items()}
            for scalars in [moved, {}] if moved != example.scalars else [{}]:
                also = [name for name, x in scalars.items() if x != example.scalars[name]]
                changed = example.changed(" and in ".join([words, *also]), ready, scalars)
                if self.accepts(changed):
                    return changed
        return None

    def with_a_batch(self, example: Example, number: int, length: int) -> Example | None:
        """Axes of length 1 grow together, if they have this number."""
        arrays = example.arrays
        axes = [Axis(p, number) for p, x in arrays.items() if x.shape[number:][:1] == (1,)]
        # An array of one element may be a scale, or a batch's one length.
        for some in dict.fromkeys([(*axes,), (*(a for a in axes if arrays[a.path].size > 1),)]):
            if some and (grown := self.resized(example, Dimension(1, some), length)):
                return grown
        return None

    def _is_one(self, example: Example, dimension: Dimension) -> bool:
        lengths = [_length(example, axis) for axis in dimension.axes]
        may_halve = all(n % 2 == 0 and n > 2 for n in lengths)
        tried = [dimension.length // 2] * may_halve + [dimension.length * 2]
        return any(self.resized(example, dimension, length) for length in tried)

    def _guessed(
        self, example: Example, length: int, axes: tuple[Axis, ...], known: list[tuple[Axis, ...]]
    ) -> list[Dimension]:
        """The smallest sets of these axes that may change without the others."""
        found: list[Dimension] = []
        subsets = (some for k in range(1, len(axes)) for some in combinations(axes, k))
        new = (x for x in subsets if not any({*x} & {*other.axes} for other in found))
        for some in islice(new, MOST_GUESSES):
            if self._is_one(example, Dimension(length, some)):
                found.append(Dimension(length, some, is_guessed=some not in known))
        return found

    def _sliced(self, example: Example, lengths: dict[Axis, int]) -> dict[str, Array]:
        """An array is cut, or grows by slices of its own. All arrays repeat the same ones."""
        arrays = {path: example.arrays[path] for path, _ in lengths}
        is_ordered = any(direction_of(arrays[path], number) for path, number in lengths)
        most_axes, sources = max(x.ndim for x in example.arrays.values()), dict[int, Array]()
        for (path, number), length in lengths.items():
            x, old = arrays[path], arrays[path].shape[number]
            if length < old:
                arrays[path] = x[(slice(None),) * number + (slice(length),)]
                continue
            if old not in sources:
                picks = np.concatenate([np.arange(old), self.random.integers(0, old, length - old)])
                sources[old] = np.sort(picks) if is_ordered else picks
            grown = arrays[path] = np.take(x, sources[old], number)
            # What may be broadcast stays the same throughout, so it is right to read it either way.
            may_be_shared = old == 1 and (x.ndim < most_axes or x.shape.count(1) > 1)
            if has_both_signs(x) and self.may_change(path) and not (is_ordered or may_be_shared):
                # An exact copy would tie with its original, and would hide a wrong index.
                new = np.moveaxis(grown, number, -1)[..., old:]
                factors = self.random.uniform(0.75, 1.25, length - old)
                factors[::2] *= -1
                new[...] = fitted(widen(new) * factors, float_type(x.dtype), None)
        return arrays

    def _integers(
        self, example: Example, arrays: dict[str, Array], old: int, new: int
    ) -> Iterator[dict[str, Array]]:
        """They may point into the axis, so they shrink with it, and may have to grow with it."""
        most = max(x.size for x in example.arrays.values())
        traits = {
            path: Integers.of(x, self.may_repeat)
            for path, x in example.arrays.items()
            if holds_integers(x) and not is_mask(x) and (path in arrays or x.itemsize >= 4)
        }
        indices = [
            path
            for path, own in traits.items()
            if example.arrays[path].itemsize >= 4
            and own.low >= 0
            and segments_of(example.arrays[path], example) is None
            and (new <= own.high <= most if new < old else old <= 2 * own.high + 2 <= 2 * old + 2)
        ]

        def made(scaled: list[str], arrays: dict[str, Array]) -> dict[str, Any]:
            found = {}
            for path in (path for path in traits if path in (*scaled, *arrays)):
                x, own = arrays.get(path, example.arrays[path]), traits[path]
                if path in scaled:
                    # An index may reach `new - 1`, and a length `new`. What was not 0 stays so.
                    high = new if own.high == old else max((own.high + 1) * new // old - 1, 0)
                    own = own._replace(low=min(own.low, high), high=high)
                    stretched = np.round(x * (high / max(traits[path].high, 1)))
                    x = np.where(x > 0, stretched.clip(min(1, high)), x).astype(x.dtype)
                found[path] = own.fitted(x, self.random)
            return found

        ways = [indices, []] if new < old else [[], indices]
        if new > old and indices and self.may_probe:
            too_large = made(indices, {})
            ways = ways if self.accepts(example.changed("", too_large)) else ways[::-1]
        for scaled in ways if self.may_probe and indices else ways[:1]:
            found = made(scaled, arrays)
            if all(x is not None for x in found.values()):
                yield found


def _groups(example: Example) -> dict[int, tuple[Axis, ...]]:
    """The axes of each length. Those that offsets cut into segments have to stay."""
    fixed = {1}
    for x in example.arrays.values():
        if (segments := segments_of(x, example)) is not None:
            fixed |= {len(x), len(segments), int(segments.sum())}
    groups: dict[int, tuple[Axis, ...]] = {}
    for path, x in example.arrays.items():
        for number, length in enumerate(x.shape):
            if length not in fixed:
                groups[length] = *groups.get(length, ()), Axis(path, number)
    return groups


def _length(example: Example, axis: Axis) -> int:
    return int(example.arrays[axis.path].shape[axis.number])


def _are_multiples(example: Example, axes: tuple[Axis, ...], length: int) -> bool:
    lengths = (_length(example, axis) for axis in axes)
    return all(max(n, length) % min(n, length) == 0 for n in lengths)


def _finished(old: Array, new: Array) -> Array | None:
    patterned = with_pattern_of(old, new)
    return None if patterned is None else in_order(patterned, order_of(old), room=ROOM)


def _moved(x: Any, lengths: dict[int, int]) -> Any:
    if isinstance(x, tuple | list):
        return type(x)(_moved(item, lengths) for item in x)
    return lengths.get(x, x) if type(x) is int else x


def _in_words(example: Example, lengths: dict[Axis, float]) -> str:
    places: dict[str, list[str]] = {}
    for axis, length in lengths.items():
        change = f"{length:,.0f} in place of {_length(example, axis):,}"
        places.setdefault(change, []).append(f"axis {axis.number} of {axis.path}")
    return ", and ".join(f"{change}, in {_listed(axes)}" for change, axes in places.items())


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
