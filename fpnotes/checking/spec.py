"""What a spec is. `check` knows nothing else about one."""

import math
import numbers
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fpnotes.checking.calling import Batch, Inputs, Kernel, Result, call, require_form, take
from fpnotes.checking.calls.memory import bits
from fpnotes.checking.inputs.axis import Axis
from fpnotes.checking.judge import Kind, Verdict, Want, judge
from fpnotes.checking.patterns import Sizes, of_values
from fpnotes.numbers.arrays import widen
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.types import Array, FloatType, NumberType


class Shown(NamedTuple):
    """An example in a report."""

    got: Any
    want: Any
    lines: list[str]


class Details:
    """What a spec keeps of a call that its verdict cannot hold. It has to be small."""

    @property
    def is_marginal(self) -> bool:
        """It only just fails, so another call would make a better example."""
        return False

    def shown(self, inputs: Inputs, kind: Kind) -> Shown:
        raise NotImplementedError


class Trial(NamedTuple):
    """Inputs, and the verdict on their results."""

    inputs: Inputs
    verdict: Verdict
    details: Details | None = None
    positions: Array | None = None  # of the inputs in their batch, if not all were judged

    def part(self, where: Any) -> "Trial":
        return Trial(take(self.inputs, where), Verdict(*take(self.verdict, where)), self.details)

    @property
    def kinds(self) -> Array:
        """For each input, every kind among its results."""
        return by_input(np.bitwise_or, self.verdict.kinds)

    @property
    def is_marginal(self) -> bool:
        return self.details is not None and self.details.is_marginal


class Seen(NamedTuple):
    """What a tally keeps of each batch. Where there are details, it keeps no inputs."""

    sizes: Sizes
    inputs: Inputs
    got: Array
    result_kinds: Array
    details: Details | None

    @property
    def kinds(self) -> Array:
        return by_input(np.bitwise_or, self.result_kinds)


class Convention(NamedTuple):
    """New values for some fields of a spec that is a dataclass."""

    fields: dict[str, Any]
    concerns: Callable[[Inputs], Array] = lambda inputs: np.ones(len(inputs[0]), bool)


# Tries inputs, and gives one of them that fails in the same way, or None.
Failing: TypeAlias = Callable[[Inputs], Trial | None]


class NothingJudged(ValueError):
    pass


class Spec:
    """Which inputs to try, and what the right answer is. Make one with `fpnotes.specs`.

    A spec makes calls, judges one, simplifies one that failed, and describes what it saw. A new
    one needs `title`, `axes`, `batches` and `trial`.
    """

    title: str
    axes: Sequence[Axis]  # the values that each argument may hold
    noun = "input"  # what a report counts
    enough_failures: float = math.inf  # the check stops after so many batches have failed

    def batches(self, seed: int, effort: float) -> Sequence[Batch]:
        raise NotImplementedError

    def example(self, arguments: Inputs) -> Batch:
        """A user's example, as one call."""
        arrays = np.broadcast_arrays(*arguments)
        shape = arrays[0].shape if arrays[0].ndim > 1 else ()
        return Batch([x.ravel() for x in arrays], shape=shape)

    def dimensions(self, batch: Batch) -> Sizes:
        """The sizes of a batch's calls, by name."""
        if batch.shape and batch.inputs[0].ndim == 1:
            return {}
        return {"length": batch.per_call or batch.inputs[0].shape[-1]}

    def admits(self, inputs: Inputs) -> Array | None:
        """Which of these inputs, all within the axes, are to be tried. None: all."""
        return None

    def trial(self, kernel: Kernel, batch: Batch) -> Trial:
        raise NotImplementedError

    def simplify(self, case: Trial, failing: Failing) -> Iterator[Trial]:
        """Ever simpler cases that fail as this one does."""
        return iter(())

    def diagnosis(self, kind: Kind, seen: list[Seen]) -> list[str]:
        """Lines on where the kernel has this fault, and where it has not."""
        return []

    def summary(self, details: list[Details]) -> list[str]:
        """Lines for the head of a report, if its trials have details."""
        return []

    def admitted(self, inputs: Inputs) -> Inputs:
        chosen = self.admits(inputs) if len(inputs[0]) else None
        return inputs if chosen is None else take(inputs, chosen)

    def __repr__(self) -> str:
        return f"<spec: {self.title}>"


class Tolerance(NamedTuple):
    ulp: float
    atol: float


class ValueSpec(Spec):
    """A spec that knows the right value of each result. A new one needs `want` for `trial`."""

    def want(self, batch: Batch) -> Want:
        raise NotImplementedError

    def exact(self, batch: Batch) -> Want | None:
        """If `want` estimates, the same without doing so. It confirms what a report shows."""
        return None

    def tolerance(self) -> Tolerance | None:
        """The one in force, if the spec has fields `ulp` and `atol` that a user may change."""
        return None

    def flushed(self, batch: Batch) -> Want | None:
        """What would be wanted if subnormal inputs were zeros, or None if that changes nothing."""
        inputs = [flushed(x, axis.type) for x, axis in zip(batch.inputs, self.axes)]
        if all(new is old for new, old in zip(inputs, batch.inputs)):
            return None
        admitted = self.admits(inputs)
        if admitted is not None:
            inputs = [np.where(admitted, new.T, old.T).T for new, old in zip(inputs, batch.inputs)]
        return self.want(Batch(inputs, batch.per_call))

    @ieee_arithmetic()
    def judge(self, batch: Batch, result: Result, want: Want | None = None) -> Trial:
        want = want or self.want(batch)
        require_form(result[0], want.value.shape, want.value.dtype)
        return Trial(batch.inputs, judge(*result, want, lambda: self.flushed(batch)))

    def trial(self, kernel: Kernel, batch: Batch) -> Trial:
        got, poison = call(kernel, batch)
        if not batch.period or len(got) <= batch.period:
            return self.judge(batch, (got, poison))
        positions = _first_period_and_changes(got, poison, batch.period)
        result = got[positions], None if poison is None else poison[positions]
        return self.judge(Batch(take(batch.inputs, positions)), result)._replace(
            positions=positions
        )

    def conventions(self) -> Iterator[Convention]:
        """Other named conventions that a kernel may follow."""
        return iter(())

    def diagnosis(self, kind: Kind, seen: list[Seen]) -> list[str]:
        calls = [(batch.sizes, batch.inputs, batch.kinds) for batch in seen if len(batch.got)]
        return of_values(kind, calls)


def _first_period_and_changes(got: Array, poison: Array | None, period: int) -> Array:
    """The positions of the first period, and of some later results that differ from it."""
    first = np.arange(len(got)) % period
    differs = by_input(np.logical_or, bits(got) != bits(got)[first])
    if poison is not None:
        differs |= by_input(np.logical_or, poison != poison[first])
    changed = np.flatnonzero(differs)
    # Equal results for equal inputs need one verdict.
    keys = np.stack([first[changed], bits(got).reshape(len(got), -1)[changed, 0].astype(np.int64)])
    distinct = changed[np.unique(keys, axis=1, return_index=True)[1]] if poison is None else changed
    return np.union1d(np.arange(period), distinct)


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
