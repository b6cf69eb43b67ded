"""From a function to scalar programs: one for each choice of its dynamic sizes."""

import itertools
import math
import random
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fpnotes.ir.choices import has_choice, reads_nan_bits
from fpnotes.ir.program import Program
from fpnotes.ir.slicing import behind
from fpnotes.ir.tracing import Trace
from fpnotes.mlir.reading import (  # noqa: F401  Importing them gives the reader its rules.
    control,
    elementwise,
    linalg,
    movement,
    reductions,
    syntax,
)
from fpnotes.mlir.reading.literals import element_type, sizes
from fpnotes.mlir.reading.reader import (
    EMPTY,
    RULES,
    NotElementwise,
    Reader,
    Shape,
    stated_size,
    too_large,
)
from fpnotes.mlir.reading.syntax import Function
from fpnotes.mlir.reading.tokens import refuse, spelt
from fpnotes.numbers.types import I1, Array, NumberType

SMALL_SIZES = 0, 1, 2, 3
MOST_CALLS = 256  # combinations of dynamic sizes
NEGATIVE_BOUNDS = -3, -1
LARGEST_SIZE, MOST_CONSTANTS, CALLS_FOR_EACH = 4096, 6, 64  # for sizes that constants suggest
_HARMLESS = (
    *("llvm.emit_c_interface", "no_inline", "bufferization.", "torch.", "tf.", "jax."),
    *("llvm.data_layout", "llvm.target_triple", "gpu.container_module", "transform."),
)


class Call(NamedTuple):
    """All that has to be fixed before a function can be unrolled."""

    shapes: tuple[Shape, ...]
    vscale: int
    pinned: dict[int, int]  # the values of scalar arguments that are sizes or bounds, by place
    dynamic: tuple[int, ...]  # the numbers that were chosen for all of these


class Unrolled(NamedTuple):
    """The arrays hold the numbers of the program's values. Its own `result` means nothing."""

    program: Program
    arguments: list[Array]
    results: list[Array]
    reader: Reader

    def result_numbers(self) -> list[Array]:
        """For each result, the elements that have to be judged."""
        is_one = self.reader.is_one_element
        return [x.flat[:1] if is_one else x.ravel() for x in self.results]


def arguments_of(function: Function) -> list[tuple[str, str]]:
    """Their names and types. A function that we cannot read at all is a `ValueError`."""
    if function.where.strip('"') not in ("func.func", "func", "builtin.func", "llvm.func"):
        raise ValueError(f"{function.where} is not supported")
    for name in function.attributes:
        if not name.startswith(_HARMLESS):
            raise ValueError(f"@{function.name} has the attribute {name}, which is not supported")
    labelled = syntax.block(function.body, RULES)[0]
    arguments = labelled if function.arguments is None else function.arguments
    if not function.result_types:
        raise ValueError("it has no result")
    for type in *function.result_types, *(type for _, type in arguments):
        element_type(type)
        if "struct" in type:
            raise ValueError(f"the type {type} is not supported")
    return arguments


def calls(
    function: Function,
    pinned: Sequence[int] = (),
    other: Function | None = None,
    steps: Collection[int] = (),
) -> Iterator[Call]:
    """The small sizes come first. Then come those that its text and the `other` text suggest.

    Until then, the caller may add the `steps` of the loops that it meets.
    """
    types = [type for _, type in arguments_of(function)]
    text = spelt([function.body]) + " ".join([*types, *function.result_types])
    text += spelt([other.body]) if other else ""
    rank = max([1, *(len(sizes(type)) for type in (*types, *function.result_types))])
    written = [("?",) * rank if sizes(type) == ("*",) else sizes(type) for type in types]
    count = sum(shape.count("?") for shape in written)
    is_scalable = re.search(r"[<x]\[\d+\]x|vscale", text)
    for numbers in _combinations(count, len(pinned), text, steps):
        for vscale in (1, 2) if is_scalable else (1,):
            left = iter(numbers)
            shapes = tuple(
                tuple(next(left) if size == "?" else stated_size(size, vscale) or 0 for size in x)
                for x in written
            )
            yield Call(shapes, vscale, dict(zip(pinned, left)), numbers)


def _combinations(
    dimensions: int, bounds: int, text: str, steps: Collection[int]
) -> Iterator[tuple[int, ...]]:
    count = dimensions + bounds
    yield from _some(SMALL_SIZES, count, MOST_CALLS)
    stated = {int(size) for size in re.findall(r"(?<=[<x])\d+(?=x)", text)}
    larger = sorted(stated - set(SMALL_SIZES))[:3]  # A dynamic size may have to match one.
    more = set(_some([1, 2, 3, *larger], count, MOST_CALLS) if larger else [])
    for size in _around_constants(text, steps):
        more.update(_some([2, size], count, CALLS_FOR_EACH))
    for numbers in _some([*NEGATIVE_BOUNDS, 0, 2], count, MOST_CALLS) if bounds else []:
        more.add((*map(abs, numbers[:dimensions]), *numbers[dimensions:]))
    more = {numbers for numbers in more if not set(numbers) <= set(SMALL_SIZES)}
    yield from sorted(more, key=lambda x: (math.prod(max(abs(n), 1) for n in x), x))


def _around_constants(text: str, steps: Collection[int]) -> set[int]:
    """Any integer may be a step or a threshold. These sizes reach it, pass it, and go twice."""
    said = re.findall(r"value\s*=\s*-?(\d+)\s*:\s*(?:index|i\d+)", text)
    for results in re.findall(r"affine_map<[^>]*->([^>]*)>", text):
        said += re.findall(r"\b\d+\b", results)
    constants = sorted({int(n) for n in said if 1 < int(n) < LARGEST_SIZE})
    half = MOST_CONSTANTS // 2
    chosen = [*constants[:half], *constants[-half:], *(n for n in steps if n < LARGEST_SIZE)]
    return {n for c in chosen for n in (c, c + 1, 2 * c + 1)}


def _some(numbers: Sequence[int], count: int, most: int) -> list[tuple[int, ...]]:
    """Every combination, or a fixed sample in which many sizes agree, as they have to."""
    if len(numbers) ** count <= most:
        return sorted(itertools.product(numbers, repeat=count), key=sum)
    draw, found = random.Random(0), {(number,) * count for number in numbers}
    while len(found) < most:
        period, noise = draw.randint(1, 4), draw.choice([0, 0.1, 0.3, 1])
        repeated = itertools.cycle(draw.choices(numbers, k=period))
        found.add(
            tuple(
                draw.choice([1, *numbers]) if draw.random() < noise else usual
                for usual in itertools.islice(repeated, count)
            )
        )
    return sorted(found, key=lambda sizes: (sum(sizes), sizes))


def unroll(
    function: Function, call: Call, most_elements: int | None, is_after_passes: bool = False
) -> Unrolled:
    """With `most_elements` of None, one element of each array stands for all."""
    arguments, names, arrays = arguments_of(function), [], []
    types: list[NumberType] = []
    for (name, type), shape in zip(arguments, call.shapes):
        count = 1 if most_elements is None else math.prod(shape)
        if most_elements is not None and count > most_elements:
            raise too_large(shape, most_elements)
        numbers = np.arange(len(types), len(types) + count)
        is_one = most_elements is None
        arrays.append(np.broadcast_to(numbers[0], shape) if is_one else numbers.reshape(shape))
        types += [element_type(type)] * count
        names += [re.sub(r"^%(?=\d)", "arg", name).lstrip("%")] * count
    if not types:  # A program needs an argument.
        types, names = [I1], ["unused"]
    with Trace(types) as trace:
        reader = Reader(trace, most_elements, call.vscale, is_after_passes)
        given = list(arrays)
        for place, value in call.pinned.items():
            given[place] = reader.index(value, element_type(arguments[place][1]))
        results = reader.run(function.body, given, arguments)
    returned = reader.block(function.body)[1][-1].operand_types
    if list(map(form, returned)) != list(map(form, function.result_types)):
        refuse(function.where, "the results do not have the function's types")
    program = Program(function.name, tuple(names), tuple(types), tuple(trace.steps), 0)
    unrolled = Unrolled(program, arrays, results, reader)
    if any(EMPTY in numbers for numbers in unrolled.result_numbers()):
        raise NotElementwise("it returns an empty tensor")
    return unrolled


def form(type: str) -> tuple[tuple[str, ...], str]:
    """What has to be the same of two types, such as `index` and `i64`, for us to compare them."""
    return sizes(type), element_type(type).name


def broadcasts_a_choice(unrolled: Unrolled) -> bool:
    """Several elements then have to agree, and one element cannot show whether they do."""
    program, nan_bits_count = unrolled.program, reads_nan_bits(unrolled.program)
    for array, numbers in zip(unrolled.results, unrolled.result_numbers()):
        for number in behind(program, numbers.tolist()):
            step = program.step_of(number)
            is_shared = unrolled.reader.stands_for.get(number, 1) < array.size
            if step and is_shared and has_choice(step, nan_bits_count):
                return True
    return False
