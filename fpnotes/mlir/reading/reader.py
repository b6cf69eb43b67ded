"""The interpreter of MLIR. It runs a function at fixed sizes, and records the scalar ops.

A tensor or a vector is a NumPy array of the numbers of traced values, and a scalar is an array of
no axes. So moving data is NumPy's indexing, and leaves no step in the trace.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fpnotes.ir import arith
from fpnotes.ir.running import Column, run_steps
from fpnotes.ir.tracing import Trace, Value
from fpnotes.ir.unspecified import pattern, undefined_if
from fpnotes.mlir.reading import syntax
from fpnotes.mlir.reading.literals import INDEX, element_type, sizes
from fpnotes.mlir.reading.syntax import Operation
from fpnotes.mlir.reading.tokens import Token, refuse, spelt
from fpnotes.numbers.types import Array, NumberType

Shape: TypeAlias = tuple[int, ...]
Handler: TypeAlias = Callable[..., Any]  # It takes the reader, the op and each operand's array.

MOST_OPS = 100_000  # once loops and tensors are unrolled
EMPTY = -1  # in place of a value's number: an element that has no contents yet
DYNAMIC = -(2**63)  # in a list of sizes or positions: the next operand gives this one
_SAYS_NOTHING = re.compile(
    r".*<none>|to_nearest_even|(roundingmode|overflowFlags)=0:i32|operand_?[sS]egment.*"
    r"|linalg\.memoized_indexing_maps=.*"
)
# The only attributes that go unread, each after its op. A handler may not drop one by itself.
_ADDS_NOTHING = re.compile(
    r"linalg\.generic doc|tensor\.pad nofold|ub\.poison value"
    r"|linalg\.\w+ cast"  # The region shows it.
    r"|linalg\.init_tensor static_sizes"  # The type shows them.
)


class Misfit(Exception):
    """The sizes do not fit together, so the function cannot be called with them.

    It may have words for what is wrong.
    """


class TooLarge(Exception):
    pass


class NotElementwise(Exception):
    """One element cannot stand for all."""


class NeedsValues(Exception):
    """A size or a loop's bound depends on these arguments of the trace."""

    def __init__(self, arguments: set[int]) -> None:
        self.arguments = arguments


class Rule(NamedTuple):
    handler: Handler
    is_elementwise: bool


RULES: dict[str, Rule] = {}


def reads(*names: str, elementwise: bool = False) -> Callable[[Handler], Handler]:
    """Give the ops of these names their meaning.

    A handler takes out the attributes that it understands, and any that are left are refused.
    It is `elementwise` if it also works when one element stands for all.
    """

    def register(handler: Handler) -> Handler:
        RULES.update(dict.fromkeys(names, Rule(handler, elementwise)))
        return handler

    return register


def require(fits: Any, otherwise: str = "") -> None:
    if not fits:
        raise Misfit(otherwise)


def refuse_leftovers(op: Operation) -> None:
    for name, value in op.attributes.items():
        said = f"{name}={spelt(value)}".rstrip("=")
        if not (_SAYS_NOTHING.fullmatch(said) or _ADDS_NOTHING.fullmatch(f"{op.name} {name}")):
            raise ValueError(f"{op.name} has {said[:200]}, which is not supported")


class Reader:
    """`most_elements` limits each array. None means that one element stands for all."""

    def __init__(
        self, trace: Trace, most_elements: int | None, vscale: int, is_after_passes: bool
    ) -> None:
        self.trace, self.most_elements, self.vscale = trace, most_elements, vscale
        self.is_after_passes = is_after_passes
        self.active: Value | None = None  # Inside a branch: whether it is taken.
        self.contractible: dict[int, tuple[str, Sequence[Value]]] = {}  # see `flags`
        self.stands_for: dict[int, int] = {}  # how many elements a value stands for, if not 1
        self.of_indices: set[int] = set()  # the values that ops on an `index` made
        self.point: Shape = ()  # the indices of the innermost `linalg` loops
        self.ops_run = 0
        self.met: dict[int, str] = {}  # the id of each region of an op that ran, and the op's name
        self.seen: set[int] = set()  # the ids of the regions that ran, or that never can
        self.steps: set[int] = set()  # of the loops, where constants alone give them
        self.read_as: dict[int, int] = {}  # values that are another one to an op that computes
        self._literal: set[str] = set()  # the names whose values are the same at every size
        self._scope: dict[str, tuple[Array, str]] = {}
        self._blocks: dict[int, tuple[list[tuple[str, str]], list[Operation]]] = {}
        self._folded: list[Column | None] = [None] * len(trace.argument_types)

    @property
    def is_one_element(self) -> bool:
        return self.most_elements is None

    def block(self, region: Token) -> tuple[list[tuple[str, str]], list[Operation]]:
        if id(region) not in self._blocks:
            self._blocks[id(region)] = syntax.block(region, RULES)
        return self._blocks[id(region)]

    def run(
        self,
        region: Token,
        given: Sequence[Array] = (),
        arguments: Sequence[tuple[str, str]] | None = None,
    ) -> list[Array]:
        """What the region returns. By default its label names its arguments."""
        labelled, operations = self.block(region)
        arguments = labelled if arguments is None else arguments
        if len(arguments) != len(given):
            refuse(region, "the block has the wrong number of arguments")
        if not operations or operations[-1].name not in syntax.RETURNS:
            refuse(region, "expected a block that ends by returning")
        refuse_leftovers(operations[-1])
        self.seen.add(id(region))
        outer = len(self._scope)
        for (name, type), array in zip(arguments, given):
            self._define(region, name, array, type)
        for op in operations[:-1]:
            self._run(op)
        results = self.operands(operations[-1])
        self.count_op()
        while len(self._scope) > outer:
            self._literal.discard(self._scope.popitem()[0])
        return results

    def are_literal(self, names: Sequence[str]) -> bool:
        return self._literal.issuperset(names)

    def decided_by(self, op: Operation, names: Sequence[str]) -> None:
        """If constants alone decide whether the op's regions run, no other size can change that."""
        if self.are_literal(names):
            self.seen.update(map(id, op.regions))

    def operands(self, op: Operation) -> list[Array]:
        found = []
        for name in op.operands:
            if name.removesuffix("#0") not in self._scope:
                refuse(name, f"{name} is not defined")
            found.append(self._scope[name.removesuffix("#0")])
        if any(type != stated for (_, type), stated in zip(found, op.operand_types)):
            refuse(op.where, f"the operands are {', '.join(type for _, type in found)}")
        return [array for array, _ in found]

    def _run(self, op: Operation) -> None:
        operands, first_new = self.operands(op), self.trace.count
        if op.name in syntax.RETURNS or len(op.results) != len(op.result_types):
            refuse(op.where, f"{op.name} has the wrong number of results, or is out of place")
        rule = RULES[op.name]
        if self.is_one_element and not rule.is_elementwise:
            raise NotElementwise(f"{op.name} is not elementwise")
        op = replace(op, attributes=dict(op.attributes))
        try:
            results = rule.handler(self, op, *operands)
            refuse_leftovers(op)
        except (TypeError, ValueError, LookupError) as error:
            if ", in: " in str(error):
                raise
            refuse(op.where, str(error))
        results = results if isinstance(results, list) else [results]
        if len(results) != len(op.results):
            refuse(op.where, f"{op.name} has the wrong number of results")
        for name, array, type in zip(op.results, results, op.result_types):
            self._define(op.where, name, np.asarray(array), type)
        self.met.update((id(region), op.name) for region in op.regions if region.items)
        if op.name.startswith("arith.") and self.are_literal(op.operands):
            self._literal.update(op.results)
        if "index" in (*op.operand_types, *op.result_types):
            self.of_indices.update(range(first_new, self.trace.count))
        self.count_op()

    def _define(self, where: Token, name: str, array: Array, type: str) -> None:
        first = int(array.flat[0]) if array.size else EMPTY
        is_typed = first == EMPTY or self.value(first).type.mlir == element_type(type).mlir
        if name in self._scope or not is_typed:
            refuse(where, f"{name} is defined twice, or is not of type {type}")
        if sizes(type) != ("*",):
            stated = self.stated_shape(type)
            require(len(stated) == array.ndim)
            require(all(size in (None, n) for size, n in zip(stated, array.shape)))
        self.require_small(array.shape)
        self._scope[name] = array, type

    def count_op(self) -> None:
        self.ops_run += 1
        if max(self.ops_run, len(self.trace.steps)) > MOST_OPS:
            raise TooLarge(f"unrolled, it has more than {MOST_OPS:,} ops")

    def require_small(self, shape: Sequence[int]) -> None:
        require(all(size >= 0 for size in shape))
        if self.most_elements is not None and math.prod(shape) > self.most_elements:
            raise too_large(shape, self.most_elements)

    def stated_shape(self, type: str) -> list[int | None]:
        """None stands for a dynamic size."""
        return [stated_size(size, self.vscale) for size in sizes(type)]

    def shape(self, type: str, dynamic: Sequence[Array] = ()) -> Shape:
        """The shape of a type, whose dynamic sizes these operands give."""
        stated = [DYNAMIC if size is None else size for size in self.stated_shape(type)]
        shape = tuple(self.merged(stated, iter(dynamic)))
        self.require_small(shape)
        return shape

    def merged(self, static: Sequence[int], operands: Iterator[Array]) -> list[int]:
        """A list of sizes or offsets, of which the dynamic ones come from operands."""
        found = []
        for number in static:
            if number == DYNAMIC:
                operand = next(operands, None)
                if operand is None:
                    raise ValueError("a dynamic size has no operand")
                number = self.integer(operand)
            found.append(number)
        return found

    def value(self, number: Any) -> Value:
        if number == EMPTY:
            raise NotElementwise("it reads an empty tensor")
        return self.trace.value(self.read_as.get(int(number), int(number)))

    def scalar(self, value: Value) -> Array:
        return np.array(value.number)

    def index(self, number: int, type: NumberType = INDEX) -> Array:
        return self.scalar(pattern(number, type))

    def array(self, values: Sequence[Value], shape: Sequence[int]) -> Array:
        return np.array([value.number for value in values], np.int64).reshape(shape)

    def filled(self, shape: Sequence[int], number: Any) -> Array:
        """One value in every place. It takes no memory."""
        self.require_small(shape)
        return np.broadcast_to(np.int64(number), shape)

    def map(self, function: Callable[..., Any], *arrays: Array, results: int = 1) -> Any:
        """Apply a function of traced values to each element. The arrays broadcast."""
        try:
            shape = np.broadcast_shapes(*(array.shape for array in arrays))
        except ValueError as error:
            raise Misfit from error
        self.require_small(shape)
        count = math.prod(shape)
        elements = zip(*(np.broadcast_to(array, shape).flat for array in arrays))
        rows = []
        with self.standing_for(count):
            for _, numbers in zip(range(min(count, 1) if self.is_one_element else count), elements):
                found = function(*map(self.value, numbers))
                rows.append([x.number for x in (found if results > 1 else [found])])
                self.count_op()
        table = np.array(rows, np.int64).reshape(-1, results)
        if self.is_one_element and count:
            columns = [self.filled(shape, number) for number in table[0]]
        else:
            columns = [column.reshape(shape) for column in table.T]
        return columns if results > 1 else columns[0]

    @contextmanager
    def standing_for(self, count: int) -> Iterator[None]:
        first_new = self.trace.count
        yield
        if self.is_one_element:
            self.stands_for.update(dict.fromkeys(range(first_new, self.trace.count), count))

    @contextmanager
    def only_if(self, condition: Value) -> Iterator[None]:
        """What is recorded inside can have undefined behaviour only if the condition holds."""
        outer = self.active
        self.active = condition if outer is None else arith.select(outer, condition, False)
        yield
        self.active = outer

    def undefined_if(self, broken: Value) -> None:
        undefined_if(broken if self.active is None else arith.select(self.active, broken, False))

    def known(self, number: Any) -> int | None:
        """An integer's value, if it is the same whatever the arguments are."""
        while len(self._folded) <= number:
            self._folded.append(self._fold(len(self._folded)))
        column = self._folded[self.value(number).number]
        return None if column is None else int(column.data[0])

    def _fold(self, number: int) -> Column | None:
        step = self.trace.step_of(number)
        assert step
        operands = [column for x in step.operands if (column := self._folded[x]) is not None]
        if len(operands) < len(step.operands) or step.op.reads == "float" or step.op.smt is None:
            return None
        alone = replace(step, operands=tuple(range(len(operands))))
        values, undefined = run_steps([alone], operands)
        return None if np.any(values[-1].poison) or np.any(undefined) else values[-1]

    def integer(self, number: Any) -> int:
        """The value of an integer that has to be known, such as a size."""
        known = self.known(number)
        if known is not None:
            return known
        needed = {int(number)}
        for later in range(int(number), len(self.trace.argument_types) - 1, -1):
            step = self.trace.step_of(later)
            if step and later in needed:
                needed.update(step.operands)
        raise NeedsValues({x for x in needed if self.trace.step_of(x) is None})


def stated_size(size: str, vscale: int) -> int | None:
    if size in "?*":
        return None
    return int(size[1:-1]) * vscale if size.startswith("[") else int(size)


def too_large(shape: Sequence[int], most: int) -> TooLarge:
    return TooLarge(
        f"it has a value of {math.prod(shape):,} elements. The limit is {most:,}, "
        "unless the whole function is elementwise"
    )
