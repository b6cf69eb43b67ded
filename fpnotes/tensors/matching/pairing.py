"""What comes of calling a kernel and its reference once, in NumPy or in torch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from fpnotes.checking.calls.walker import Arguments
from fpnotes.checking.places import where_they_lie
from fpnotes.checking.report import Finding
from fpnotes.numbers.arrays import widen
from fpnotes.numbers.text import decimal
from fpnotes.numbers.types import Array, FloatType
from fpnotes.tensors.allowance.evaluation import Evaluation


class Role(Enum):
    RESULT = auto()
    WRITTEN = auto()  # an argument or a buffer that the reference changes
    GRADIENT = auto()


class Output(NamedTuple):
    name: str
    role: Role
    number: int  # among the results of the evaluation
    got: Array
    poison: Array | None = None
    note: str = ""  # for a report of its failure


@dataclass
class Comparison:
    evaluation: Evaluation
    outputs: list[Output] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # those that need no allowance
    notes: list[str] = field(default_factory=list)

    def add_second_call(self, again: "Comparison") -> None:
        self.outputs += [x._replace(name=f"{x.name}, on a second call") for x in again.outputs]
        self.findings = self.findings or again.findings
        self.notes.append("not repeatable: two equal calls gave other bits, and both were judged")


class ReferenceRaised(Exception):
    """It holds the exception to show. While we explore, it only means that a call is invalid."""


class KernelRaised(Exception):
    pass


class Pair:
    """A kernel and its reference."""

    def compare(self, arguments: Arguments, twice: bool) -> Comparison:
        """With `twice`, the kernel is called again, and judged again if its bits differ."""
        raise NotImplementedError

    def floats(self, arguments: Arguments) -> dict[str, FloatType]:
        """The arguments that hold floats, by their paths."""
        raise NotImplementedError

    def with_values(
        self, arguments: Arguments, draws: dict[str, Callable[[tuple[int, ...]], Array]]
    ) -> Arguments:
        """A copy, in which some arguments have the values that are drawn for their shapes."""
        raise NotImplementedError

    def hints(self) -> list[str]:
        """Lines for the report of a failure, on how the two sides were set up."""
        return []


def mismatch(kind: str, name: str, meaning: str, got: Any, want: Any) -> Finding:
    """A fault of a whole result."""
    lines = f"in     {name}", f"got    {got}", f"want   {want}"
    return Finding(kind, 1, (), got, want, _lines=lines, _noun="result", _meaning=meaning)


def reuses_a_buffer(name: str) -> Finding:
    meaning = "the next call changes this, since the kernel returns one buffer every time"
    return mismatch("overwrite", name, meaning, "the same buffer", "a new one")


def overwritten(name: str, after: Array, before: Array) -> Finding:
    meaning = "the kernel changed this, and the reference did not"
    if after.shape != before.shape or after.dtype != before.dtype:
        return mismatch("overwrite", name, meaning, after.shape, before.shape)
    bits = f"u{after.itemsize}"
    changed = np.asarray(after.view(bits) != before.view(bits))
    if not changed.any():
        return mismatch("overwrite", name, meaning, "a write beside its elements", "none")
    place = np.unravel_index(changed.argmax(), changed.shape)
    got, want = after[place], before[place]
    lines = (
        f"in     {name}: {where_they_lie(changed)}",
        f"first  at index {list(map(int, place))}",
        f"got    {decimal(got)}",
        f"was    {decimal(want)}",
    )
    count = int(np.count_nonzero(changed))
    return Finding(
        "overwrite", count, (), got, want, _lines=lines, _noun="element", _meaning=meaning
    )


def not_written(name: str, before: Array, real: Array) -> Finding | None:
    """For what the kernel left as it was. A small update may lie within the allowance."""
    if before.shape != real.shape or np.mean(widen(before) != widen(real)) <= 0.5:
        return None
    meaning = "the reference writes to this, and the kernel does not"
    return mismatch("value", name, meaning, "its old values", "new ones")
