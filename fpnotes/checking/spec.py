"""What a spec is. `check` knows nothing else about one."""

import math
import numbers
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fpnotes.checking.calling import Batch, Inputs, Kernel, Result, call, require_form, take
from fpnotes.checking.inputs.axis import Axis
from fpnotes.checking.judge import Kind, Verdict, Want, judge
from fpnotes.numbers.arrays import widen
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.types import Array, FloatType, NumberType


class Trial(NamedTuple):
    """Inputs, and the verdict on their results."""

    inputs: Inputs
    verdict: Verdict
    about: Any = None  # whatever else its spec wants to remember; keep it small
    faint: bool = False  # it only just fails, so another would make a better example

    def part(self, where: Any) -> "Trial":
        return Trial(take(self.inputs, where), Verdict(*take(self.verdict, where)), *self[2:])

    @property
    def kinds(self) -> Array:
        """For each input, every kind among its results."""
        return by_input(np.bitwise_or, self.verdict.kinds)


class Shown(NamedTuple):
    """An example in a report."""

    got: Any
    want: Any
    lines: list[str]


class Spec:
    """Which inputs to try, and what the right answer is. Make one with `fpnotes.specs`.

    A new one needs `title`, `axes`, `batches` and `want`. If it is a dataclass, a failing
    report may suggest new values for its fields `ulp` and `atol`, and whatever `laxer` gives.
    """

    title: str
    axes: Sequence[Axis]  # the values that each argument may hold
    noun = "input"  # what a report counts
    patience: float = math.inf  # the check stops after so many batches have clearly failed

    def batches(self, seed: int, effort: float) -> Sequence[Batch]:
        raise NotImplementedError

    def want(self, batch: Batch) -> Want:
        raise NotImplementedError

    def exact(self, batch: Batch) -> Want | None:
        """If `want` estimates, the same without doing so. It confirms what a report shows."""
        return None

    def admits(self, inputs: Inputs) -> Array | None:
        """Which of these inputs, all within the axes, are to be tried. None: all."""
        return None

    def example(self, arguments: Inputs) -> Inputs:
        """A user's example, as inputs."""
        return [x.ravel() for x in np.broadcast_arrays(*arguments)]

    def simplify(self, case: Trial, failing: Any) -> Iterator[Trial]:
        """Ever simpler cases. `failing(inputs)` gives one of those that fails alike, or None."""
        return iter(())

    def laxer(self, faults: Inputs, passes: Inputs) -> Iterator[dict[str, Any]]:
        """Changes of its arguments that might be rid of the faults, the smallest first."""
        return iter(())

    def shown(self, case: Trial, kind: Kind) -> Shown | None:
        """In place of the usual words for an example."""
        return None

    def summary(self, seen: list[Any]) -> list[str] | None:
        """In place of the worst error, from the `about` of each trial."""
        return None

    def size(self) -> int | None:
        """How many inputs there are, if they can be counted."""
        return None

    def flushed(self, batch: Batch) -> Want | None:
        """What would be wanted if subnormal inputs were zeros, or None if that changes nothing."""
        inputs = [flushed(x, axis.type) for x, axis in zip(batch.inputs, self.axes)]
        if all(new is old for new, old in zip(inputs, batch.inputs)):
            return None
        if (admitted := self.admits(inputs)) is not None:
            inputs = [np.where(admitted, new.T, old.T).T for new, old in zip(inputs, batch.inputs)]
        return self.want(Batch(inputs, batch.per_call))

    @ieee_arithmetic()
    def judge(self, batch: Batch, result: Result, want: Want | None = None) -> Trial:
        want = want or self.want(batch)
        require_form(result[0], want.value.shape, want.value.dtype)
        return Trial(batch.inputs, judge(*result, want, lambda: self.flushed(batch)))

    def trial(self, kernel: Kernel, batch: Batch) -> Trial:
        return self.judge(batch, call(kernel, batch))

    def admitted(self, inputs: Inputs) -> Inputs:
        chosen = self.admits(inputs) if len(inputs[0]) else None
        return inputs if chosen is None else take(inputs, chosen)

    def __repr__(self) -> str:
        return f"<spec: {self.title}>"


def by_input(combine: np.ufunc, x: Array) -> Array:
    return x if x.ndim == 1 else combine.reduce(x, axis=tuple(range(1, x.ndim)))


def tolerance(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} has to be a number, not {value!r}")
    if not float(value) >= 0:
        raise ValueError(f"{name} has to be zero or more, not {value}")
    return float(value)


def describe(limit: float | str, atol: float) -> str:
    """A tolerance in words."""
    words = limit if isinstance(limit, str) else f"within {limit:g} ULP"
    return f"{words} or within {atol:g}" if atol else words


def flushed(x: Array, type: NumberType) -> Array:
    if not isinstance(type, FloatType):
        return x
    wide = x if x.itemsize >= 4 else widen(x)
    subnormal = (np.abs(wide) < type.smallest_normal) & (wide != 0)
    return np.where(subnormal, (wide * 0).astype(x.dtype), x) if subnormal.any() else x
