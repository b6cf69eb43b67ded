"""A NumPy reference on one call's inputs. Each run calls it again, in float64."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fpnotes.checking.calling import Inputs
from fpnotes.numbers.arrays import as_array, type_of, widen
from fpnotes.numbers.types import F64, Array, FloatType
from fpnotes.tensors.allowance.arrays import Values
from fpnotes.tensors.allowance.evaluation import Evaluation, Result
from fpnotes.tensors.allowance.liberties import Origin, of_a_type
from fpnotes.tensors.allowance.operations import DISCONTINUOUS, Operation, precision_for
from fpnotes.tensors.allowance.perturbations import Perturbation
from fpnotes.tensors.allowance.sums import hidden_roundoffs
from fpnotes.tensors.tracked.array import TrackedArray, tracked
from fpnotes.tensors.tracked.run import Run, active_run

UNTRACKED = "ops on complex or plain arrays (np.asarray, np.zeros, scipy)"


class NumpyEvaluation(Evaluation):
    """`function` takes a list of arrays, and gives a list.

    When it computes on arrays that we cannot track, its inputs and results are perturbed in place
    of those ops. `hides_ops` says whether it does, if that is known.
    """

    def __init__(
        self,
        function: Callable[[list[Any]], Sequence[Any]],
        inputs: Inputs,
        compute: str | None,
        hides_ops: bool | None = None,
    ) -> None:
        types = [type_of(x) for x in inputs]
        self.function, self.is_strict = function, compute is not None
        self.precision = precision_for(compute, F64 in types)
        self.inputs = [as_reference_gets(x) for x in inputs]
        self._types = [type for type in types if isinstance(type, FloatType)]
        self._origins = [
            of_a_type(type.dtype.name, type.width)
            if type in self._types and not compute
            else Origin()
            for type in types
        ]
        self._caches: dict[Any, dict[str, Any]] = {}
        self.hides_ops = False
        self._values, plain = self._call(Perturbation())
        self.hides_ops = self._finds_hidden_ops(plain) if hides_ops is None else hides_ops
        self.op_sizes, self.unseen = plain.op_sizes, sorted(plain.unseen)
        if self.hides_ops:
            self.unseen.append(UNTRACKED)
        self.results = [
            Result(value, discontinuous, discontinuous and plain.selects)
            for value, discontinuous in zip(self._values, self._discontinuous(plain))
        ]

    def float_inputs(self) -> list[tuple[Array, float]]:
        floats = [x for x in self.inputs if x.dtype == float]
        return [(x, type.smallest_normal) for x, type in zip(floats, self._types)]

    def run(self, perturbation: Perturbation) -> list[Array] | None:
        try:
            values, _ = self._call(perturbation)
        except (ArithmeticError, AssertionError, IndexError, ValueError):
            return None
        return values if [x.shape for x in values] == [x.shape for x in self._values] else None

    def _call(self, perturbation: Perturbation) -> tuple[list[Array], Run]:
        run = Run(perturbation, self.precision, self._types, self._caches)

        def argument(x: Array, origin: Origin) -> Any:
            if x.dtype == float:
                x = self._with_hidden_ops(perturbation.input(x), perturbation)
                x = perturbation.loaded(x, self.precision)
            run.inputs.append((own := np.array(x), origin))
            return tracked(own)

        token = active_run.set(run)
        try:
            results = self.function(list(map(argument, self.inputs, self._origins)))
        finally:
            active_run.reset(token)
        values = []
        for i, result in enumerate(results):
            _require_wide(i, as_array(result))
            x = as_reference_gets(as_array(result))
            if x.dtype == float and not isinstance(result, TrackedArray):
                run.untracked.append(x)
            # It may be a buffer that the next call writes to.
            values.append(np.array(self._with_hidden_ops(x, perturbation)))
        return values, run

    def _with_hidden_ops(self, x: Array, perturbation: Perturbation) -> Array:
        if not self.hides_ops or x.dtype != float:
            return x
        return np.asarray(perturbation.hidden(x, self.precision, self._hidden_roundoffs))

    @cached_property
    def _hidden_roundoffs(self) -> float:
        floats = [x for x in self.inputs if x.dtype == float]
        return hidden_roundoffs(floats, self.precision.accumulator_roundoff)

    def _finds_hidden_ops(self, plain: Run) -> bool:
        """An untracked array is a constant, unless it changes when the inputs do."""
        if plain.has_complex or not plain.untracked:
            return plain.has_complex
        try:
            _, other = self._call(_OtherInputs())
        except (ArithmeticError, AssertionError, IndexError, ValueError):
            return True
        pairs = zip(plain.untracked, other.untracked)
        return not all(np.array_equal(a, b, equal_nan=True) for a, b in pairs)

    def _discontinuous(self, plain: Run) -> list[bool]:
        """A result lies behind a discontinuity if it changes when only that does."""
        several = len(self._values) > 1
        others = self.run(_OtherDecisions()) if plain.is_discontinuous and several else None
        if others is None:
            return [plain.is_discontinuous] * len(self._values)
        return [
            a.dtype != float or not np.array_equal(a, b, equal_nan=True)
            for a, b in zip(self._values, others)
        ]


class _OtherInputs(Perturbation):
    def input(self, x: Values) -> Values:
        return x * np.random.default_rng(0).uniform(0.9, 1, x.shape)


class _OtherDecisions(Perturbation):
    def apply(self, operation: Operation) -> list[Values]:
        operands = operation.operands
        if operation.rule in DISCONTINUOUS and operands:
            operands = [np.asarray(0.77 - 1.37 * operands[0]), *operands[1:]]
        return operation.run(operands)


def as_reference_gets(x: Array) -> Array:
    """Floats are float64, and integers int64, so that nothing rounds or wraps."""
    if isinstance(type_of(x), FloatType):
        return widen(x)
    return x if x.dtype in (bool, np.uint64) else x.astype(np.int64, copy=False)


def _require_wide(i: int, result: Array) -> None:
    type = type_of(result)
    if isinstance(type, FloatType) and type != F64 and type.width > 8:
        raise TypeError(
            f"result {i} of the reference is {type}, which is too narrow to judge by. It gets "
            "float64: leave out the last conversion, so that it returns float64 too."
        )
