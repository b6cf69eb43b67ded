"""A `from_torch` function as the reference of `specs.formula`. Importing this imports torch."""

import copy
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fpnotes.checking.calling import Inputs
from fpnotes.numbers.arrays import as_array, type_of
from fpnotes.numbers.types import F64, FloatType, NumberType, number_type
from fpnotes.tensors.allowance.operations import PRECISIONS
from fpnotes.tensors.calls.function import TorchFunction
from fpnotes.tensors.recorded.recording import Recorder
from fpnotes.tensors.recorded.reference import TorchEvaluation
from fpnotes.tensors.signatures import is_out_of_memory
from fpnotes.tensors.tracked.array import tracked
from fpnotes.tensors.tracked.reference import as_reference_gets
from fpnotes.tensors.tracked.run import Run, active_run


class TorchFormula:
    def __init__(self, kernel: TorchFunction) -> None:
        # The kernel may be this very module, and a user may change it later.
        self.is_module = isinstance(kernel.fn, torch.nn.Module)
        fn = copy.deepcopy(kernel.fn) if self.is_module else kernel.fn
        self.own = TorchFunction(fn, kernel.device, kernel.backward)
        self._returns_tuple = False

    def in_own_types(
        self, inputs: Inputs, compute: str | None, result_types: Sequence[NumberType]
    ) -> TorchEvaluation | None:
        """Recorded as `assert_matches` records it. None, if the function only works on float64."""
        arrays = [x if isinstance(type_of(x), FloatType) else as_reference_gets(x) for x in inputs]
        recorder, call = Recorder(own_types=not compute), self._call(self.own, arrays)
        try:
            results = call(recorder.watching())
        except (RuntimeError, TypeError) as error:
            if is_out_of_memory(error):
                raise
            return None
        if any(map(_is_narrower, results, result_types)):
            # The kernel returns a wider type, so the reference's roundings cannot be meant for it.
            recorder.own_types = False
        return TorchEvaluation(recorder, results, call, compute, F64 in map(type_of, inputs))

    def in_float64(
        self, inputs: Inputs, compute: str | None, types: Sequence[NumberType] = ()
    ) -> TorchEvaluation:
        """`types` are the arguments' own, if the inputs have been widened."""
        types = types or [type_of(x) for x in inputs]
        names = {type.dtype.name for type in types} & {"float16", "bfloat16"}
        recorder = Recorder(own_types=False, wide=[getattr(torch, name) for name in names])
        call = self._call(self._wide, list(map(as_reference_gets, inputs)))
        return TorchEvaluation(recorder, call(recorder.watching()), call, compute, F64 in types)

    def within(self, run: Run, arrays: Sequence[Any]) -> Any:
        """As a part of a formula in NumPy, under the perturbation of that formula's run."""
        token = active_run.set(None)
        try:
            compute = next(name for name, x in PRECISIONS.items() if x == run.precision)
            evaluation = self.in_float64(list(map(as_array, arrays)), compute, run.argument_types)
            results = evaluation.own_results()
            values = evaluation.run(run.perturbation) or [result.value for result in results]
        finally:
            active_run.reset(token)
        run.op_sizes += evaluation.op_sizes
        run.unseen.update(evaluation.unseen)
        run.is_discontinuous |= any(result.discontinuous for result in results)
        run.selects |= any(result.selected for result in results)
        own = tuple(np.array(as_reference_gets(as_array(x))) for x in values[: len(results)])
        return tracked(own if self._returns_tuple else own[0])

    @cached_property
    def _wide(self) -> TorchFunction:
        fn = copy.deepcopy(self.own.fn).cpu().double() if self.is_module else self.own.fn
        return TorchFunction(fn, "cpu", self.own.backward)

    def _call(self, kernel: TorchFunction, arrays: Inputs) -> Any:
        def call(context: AbstractContextManager[Any]) -> Sequence[Tensor]:
            tensors = kernel.tensors(arrays)
            with context:
                result, _ = kernel.on_tensors(*tensors)
            self._returns_tuple = isinstance(result, tuple)
            return result if self._returns_tuple else [result]

        return call


def _is_narrower(result: Tensor, kernels: NumberType) -> bool:
    if not result.is_floating_point() or result.itemsize == 1 or not isinstance(kernels, FloatType):
        return False
    own = number_type(result.dtype)
    return isinstance(own, FloatType) and own.precision < kernels.precision
