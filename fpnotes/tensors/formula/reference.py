"""Running the formula that a user wrote, in NumPy or in torch."""

import inspect
from collections.abc import Sequence
from typing import Any

from fpnotes.checking.calling import Inputs, Kernel, call_on, require_kernel
from fpnotes.numbers.arrays import type_of
from fpnotes.numbers.types import F64, NumberType
from fpnotes.tensors.allowance.evaluation import Evaluation
from fpnotes.tensors.calls.adapter import TorchKernel
from fpnotes.tensors.signatures import blaming, name_of, parameter_names
from fpnotes.tensors.tracked.reference import NumpyEvaluation


class Reference:
    def __init__(self, function: Kernel, count: int) -> None:
        require_kernel(function, "reference")
        self.function, self.torch, backward = function, None, 0
        if isinstance(function, TorchKernel):
            from fpnotes.tensors.formula.in_torch import TorchFormula

            self.torch, function, backward = TorchFormula(function), function.fn, function.backward
        _require_parameters(function, count - backward)
        self.name = name_of(function, "formula")
        self.names = parameter_names(function, count - backward)
        if backward:
            self.name = f"backward of {self.name}"
            self.names += ["grad"] if backward == 1 else [f"grad{i}" for i in range(backward)]

    def evaluate(
        self,
        inputs: Inputs,
        compute: str | None,
        result_types: Sequence[NumberType] = (),
        hides_ops: bool | None = None,
    ) -> Evaluation:
        """`result_types` are the kernel's. Without `compute`, torch's ops keep their own types."""
        if not self.torch:
            return NumpyEvaluation(self._on_arrays(inputs), inputs, compute, hides_ops)
        own = self.torch.in_own_types(inputs, compute, result_types)
        with blaming("reference", lambda: described(inputs)):
            return own or self.torch.in_float64(inputs, compute)

    def _on_arrays(self, inputs: Inputs) -> Any:
        def call(arrays: list[Any]) -> list[Any]:
            with blaming("reference", lambda: described(inputs)):
                return several(call_on(self.function, arrays, "reference"))

        return call


def default_compute(types: Sequence[NumberType]) -> str:
    return "f64" if F64 in types else "f32"


def described(inputs: Inputs) -> str:
    return ", ".join(f"{type_of(x)}[{','.join(map(str, x.shape))}]" for x in inputs)


def several(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple | list) else [result]


def _require_parameters(function: Any, count: int) -> None:
    try:
        inspect.signature(getattr(function, "forward", function)).bind(*range(count))
    except ValueError:
        pass  # A builtin has no signature.
    except TypeError as error:
        raise TypeError(f"the reference cannot take {count} argument(s): {error}") from None
