"""Arguments such as "bf16[m,32*b]": reading them, and choosing their sizes."""

import ast
import math
import operator
import re
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations, islice
from typing import Any, NamedTuple

import numpy as np

from fpnotes.checking.inputs.sizes import COMMON, ORDINARY, PAIRS, THOROUGH, TILES, sizes_at
from fpnotes.numbers.domain import domain_ends
from fpnotes.numbers.types import Array, NumberType, number_type

Sizes = dict[str, int]
PAST_A_TILE = 130  # a tile of 128, and part of the next
MOST_GIVEN = 32  # sizes that are tried for one name
MOST_ELEMENTS = 1 << 26  # in one argument
HEAVIEST = 1 << 20  # elements in one op, where the sizes are ours to choose
PAST_EACH_TILE = [(1 << power) + 3 for power in range(3, 12)]  # for a size that is cut short
LONG = max(size for size in COMMON if size <= ORDINARY)  # every name should reach this

_NAME = re.compile(r"\b[^\W\d]\w*")
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.USub: operator.neg,
}


class Length:
    """Whole numbers and names, joined by + - * and //."""

    def __init__(self, text: str) -> None:
        self.text, self.names = text.strip(), list(dict.fromkeys(_NAME.findall(text)))
        try:
            # The underscore lets a size be called `in`.
            self._tree = ast.parse(_NAME.sub(r"_\g<0>", self.text[:200]), mode="eval").body
            self(dict.fromkeys(self.names, 1009))
        except (SyntaxError, ValueError, KeyError, ZeroDivisionError):
            raise ValueError(
                f"{self.text!r} is not a size: write whole numbers and names, joined by + - * //"
            ) from None

    def __call__(self, sizes: Mapping[str, int], node: Any = None) -> int:
        node = node or self._tree
        match node:
            case ast.Constant(value=int(value)):
                return value
            case ast.Name(id=name):
                return sizes[name[1:]]
            case ast.BinOp():
                return _OPERATORS[type(node.op)](self(sizes, node.left), self(sizes, node.right))
            case ast.UnaryOp():
                return _OPERATORS[type(node.op)](self(sizes, node.operand))
        raise ValueError


class Argument(NamedTuple):
    type: NumberType
    lengths: tuple[Length, ...]

    def shape(self, sizes: Sizes) -> tuple[int, ...]:
        return tuple(length(sizes) for length in self.lengths)

    def __repr__(self) -> str:
        return f"{self.type}[{','.join(length.text for length in self.lengths)}]"


def argument(text: Any) -> Argument:
    if not isinstance(text, str):
        return Argument(number_type(text), ())
    match = re.fullmatch(r"\s*([\w.]+)\s*(?:\[([^\[\]]*)\])?\s*", text)
    if not match:
        raise ValueError(f'{text!r} is not a type and a shape, such as "bf16[m,32*b]" or "i32"')
    try:
        inside = (match[2] or "").strip().removesuffix(",")
        lengths = tuple(map(Length, inside.split(","))) if inside else ()
    except ValueError as error:
        raise ValueError(f"in the shape of {text!r}, {error}") from None
    return Argument(number_type(match[1]), lengths)


def names_in(arguments: Sequence[Argument]) -> list[str]:
    return list(dict.fromkeys(n for a in arguments for length in a.lengths for n in length.names))


def given_sizes(arguments: Sequence[Argument], sizes: Any) -> dict[str, Sequence[int]]:
    if not isinstance(sizes, Mapping):
        raise TypeError(f'sizes is a dict such as {{"n": (64, 128)}}, not {sizes!r}')
    given: dict[str, Sequence[int]] = {}
    for name, some in sizes.items():
        if name not in names_in(arguments):
            raise ValueError(f"sizes has {name!r}, which is in none of the shapes")
        some = _thinned(some) if np.iterable(some) else [some]
        if not some or not all(isinstance(n, int | np.integer) and n > 0 for n in some):
            raise ValueError(f"the sizes of {name} have to be integers of 1 or more, not {some}")
        given[name] = [*map(int, some)]
    least = smallest(arguments, given)
    for plan in [least, *(least | {name: max(some)} for name, some in given.items())]:
        count = elements(arguments, plan)
        if count > MOST_ELEMENTS:
            raise ValueError(
                f"at these sizes an argument has {count:,} elements, and the limit is 2**26"
            )
    return given


def _thinned(sizes: Any) -> list[Any]:
    """Of very many, the ends, those in our own table, and some in between."""
    sizes = sizes if isinstance(sizes, range) else list(sizes)
    if len(sizes) <= MOST_GIVEN:
        return list(sizes)
    spread = np.geomspace(1, len(sizes), 8).round().astype(int) - 1
    return sorted({*(sizes[i] for i in spread), *(n for n in (*COMMON, *TILES) if n in sizes)})


def checked_domain(domain: Any, type: NumberType, names: list[str]) -> Any:
    if domain is None:
        return None
    if not np.iterable(domain) or isinstance(domain, str) or len([*domain]) != 2:
        raise TypeError(f"each argument's domain is a pair (lo, hi) or None, not {domain!r}")
    texts = [Length(end) for end in domain if isinstance(end, str)]
    unknown = [name for end in texts for name in end.names if name not in names]
    if unknown:
        raise ValueError(f"the domain {domain} has {unknown[0]!r}, which is in none of the shapes")
    if not texts:
        domain_ends(domain, type)
    return tuple(end.item() if hasattr(end, "item") else end for end in domain)


def described(inputs: Sequence[Array], arguments: Sequence[Argument]) -> list[str]:
    return [f"{a.type}[{','.join(map(str, x.shape))}]" for a, x in zip(arguments, inputs)]


def sizes_of(inputs: Sequence[Array], arguments: Sequence[Argument]) -> Sizes:
    """The sizes that these arrays have. A name that appears only beside another stays unknown."""
    pairs = [pair for a, x in zip(arguments, inputs) for pair in zip(a.lengths, x.shape)]
    sizes = {length.text: n for length, n in pairs if length.names == [length.text]}
    for length, n in pairs:
        unknown = set(length.names) - set(sizes)
        if len(unknown) == 1:
            name = unknown.pop()
            sizes[name] = 1 + bisect_left(
                range(1, MOST_ELEMENTS), n, key=lambda size: length(sizes | {name: size})
            )
    if any(len(a.lengths) != x.ndim for a, x in zip(arguments, inputs)) or any(
        length(sizes) != n for length, n in pairs if {*length.names} <= {*sizes}
    ):
        shapes = ", ".join(described(inputs, arguments))
        raise ValueError(f"the shapes {shapes} do not fit {', '.join(map(repr, arguments))}")
    return sizes


def elements(arguments: Sequence[Argument], sizes: Sizes) -> int:
    """In the largest argument; 0 if any would be empty."""
    shapes = [a.shape(sizes) for a in arguments]
    return max(map(math.prod, shapes)) if all(n > 0 for shape in shapes for n in shape) else 0


def smallest(arguments: Sequence[Argument], given: Mapping[str, Sequence[int]]) -> Sizes:
    for size in COMMON:
        sizes = {name: min(given.get(name, [size])) for name in names_in(arguments)}
        if elements(arguments, sizes):
            return sizes
    raise ValueError(f"one of the shapes {', '.join(map(repr, arguments))} is empty at every size")


def plans(
    arguments: Sequence[Argument],
    given: Mapping[str, Sequence[int]],
    weigh: Callable[[Sizes], float],
    random: np.random.Generator,
    effort: float,
) -> list[Sizes]:
    """Each size of each name beside short ones, each pair of names past a tile, and all at once."""
    least, found = smallest(arguments, given), list[Sizes]()
    light = max(HEAVIEST // 16, weigh(least))
    heavy = max(HEAVIEST, 4 * light)

    def valid(others: Sizes, fixed: Sizes) -> Sizes:
        free = [name for name in least if name not in (*fixed, *given)]
        return _made_valid(arguments, others | fixed, free)

    def beside(fixed: Sizes, wanted: Sequence[int]) -> Sizes:
        sizes = valid(least, fixed)
        limit = max(light, weigh(sizes))
        for name in map(str, random.permutation([n for n in least if n not in fixed])):
            grown = sizes | {name: int(random.choice(given.get(name, wanted)))}
            if elements(arguments, grown) and weigh(grown) <= limit:
                sizes = grown
        return sizes

    def near(name: str, size: int) -> int:
        return min(given.get(name, [size]), key=lambda n: abs(math.log(n / size)))

    def cut_to_fit(sizes: Sizes, name: str) -> list[Sizes]:
        """The plan, with `name` cut short if it is too heavy. No plan, if that adds nothing."""
        shorter = [size for size in PAST_EACH_TILE if size < sizes[name] and name not in given]
        candidates = (sizes | {name: size} for size in (sizes[name], *reversed(shorter)))
        longest = islice((plan for plan in candidates if weigh(plan) <= heavy), 1)
        return [plan for plan in longest if not any(_covers(other, plan) for other in found)]

    for name in least:
        for size in given.get(name, sizes_at(effort)):
            sizes = beside({name: size}, (2, 3, 7, 16) if size < LONG else (2, 3))
            if name in given or weigh(sizes) <= heavy:
                found.append(sizes)
        if name not in given:
            found += cut_to_fit(valid(least, {name: LONG}), name)
    for names in combinations(least, 2) if effort >= THOROUGH else ():
        for pair in PAIRS:
            # If they are too heavy together, they meet past a smaller tile.
            halved = ({n: near(n, size >> i) for n, size in zip(names, pair)} for i in range(4))
            candidates = (beside(fixed, (2, 3, 7)) for fixed in halved)
            found += islice((sizes for sizes in candidates if weigh(sizes) <= heavy), 1)
    found += [least, beside({}, (33, 64)), beside({}, (33, 129))]
    everywhere = {name: near(name, PAST_A_TILE + 3 * i) for i, name in enumerate(least)}
    if effort >= THOROUGH and weigh(everywhere) <= heavy:
        found.append(everywhere)
    if math.prod(map(len, given.values())) > 1:
        found.append(least | {name: max(sizes) for name, sizes in given.items()})
    # A size of 1 hides a wrong index. So each name goes past a tile while no other is 1.
    several = {name: _least_above(1, given.get(name, COMMON)) for name in least}
    for name in least:
        size = _least_above(PAST_A_TILE - 1, given.get(name, [PAST_A_TILE]))
        found += cut_to_fit(valid(several, {name: size}), name)
    fitting = {(*s.values(),): s for s in found if 0 < elements(arguments, s) <= MOST_ELEMENTS}
    return sorted(fitting.values(), key=weigh)


def _covers(plan: Sizes, other: Sizes) -> bool:
    return all(plan[name] >= size for name, size in other.items())


def _least_above(bound: int, sizes: Sequence[int]) -> int:
    """Or the largest, if none is above."""
    return min((size for size in sizes if size > bound), default=max(sizes))


def _made_valid(arguments: Sequence[Argument], sizes: Sizes, free: list[str]) -> Sizes:
    """With one more size raised, if a shape such as [n-k+1] would be empty."""
    larger = (sizes | {name: max(sizes.values()) + 2} for name in free)
    return next((s for s in (sizes, *larger) if elements(arguments, s)), sizes)


def with_size(arguments: Sequence[Argument], sizes: Sizes, name: str, size: int) -> Sizes:
    """One size changed, and another too if the shapes need that."""
    return _made_valid(arguments, sizes | {name: size}, [n for n in sizes if n != name])
