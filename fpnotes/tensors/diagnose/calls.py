"""One op, run on the shadows."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from fpnotes.tensors.diagnose.faults import History
from fpnotes.tensors.diagnose.shadows import Shadows, can_shadow, wide_type
from fpnotes.tensors.recorded.tape import flattened, is_inexact, mapped, tensors_in
from fpnotes.tensors.shadow.private import Op, Schema, has_storage
from fpnotes.tensors.shadow.widening import (
    dropout_scale,
    in_real_types,
    is_random,
    with_defaults_of_dtype,
)

_ONLY_DRAW = {"bernoulli", "uniform", "normal", "exponential", "rand_like", "randn_like"}


class Call:
    """One op, and what it gives on each of the two shadows."""

    def __init__(
        self,
        op: Op,
        schema: Schema,
        args: Any,
        kwargs: dict[str, Any],
        arguments: dict[str, Any],
        read: list[Tensor],
        written: list[Tensor],
        shadows: Shadows,
    ) -> None:
        self.op, self.schema, self.args, self.kwargs = op, schema, args, kwargs
        self.arguments, self.read, self.written, self.shadows = arguments, read, written, shadows
        self.name, self.unseen = schema.name.removeprefix("_foreach_"), ""
        self.floats = [x for x in read if can_shadow(x)]
        self.histories = {id(x): shadows.history(x) for x in self.floats}
        self.before = {id(x): x.clone() for x in written if id(x) in self.histories}
        self.has_fault = any(h.fault or h.special for h in self.histories.values())
        self.exact: Any = None
        self.faulty: Any = None
        self.outputs: list[Any] = []

    def run_shadows(self, result: Any = None) -> None:
        outputs = self.written or tensors_in(result)
        is_suspect = self.has_fault or any(h.miscount for h in self.histories.values())
        if not any(map(can_shadow, outputs)) and not (is_suspect and outputs):
            if any(is_inexact(x) and not has_storage(x) for x in outputs):
                self.unseen = f"{self.name} on sparse, nested or quantized tensors"
            return
        for x in filter(can_shadow, self.written):
            self.shadows.prepare_to_write(x, self.has_fault)
        function = self._in_float64(result)
        try:
            if function:
                self.exact = self._on(function, self.shadows.values)
            if function and self.has_fault:
                self.faulty = self._on(function, partial(self.shadows.values, faulty=True))
        except (RuntimeError, TypeError, IndexError):
            self.exact, self.unseen = None, f"the ops inside {self.name}"
        if self.unseen and self.has_fault and self.schema.arguments and not self.written:
            # The real op on sound operands shows whether the fault comes through it.
            function = in_real_types(self.op, self.schema, self.arguments)
            self.exact = self._on(function, self.shadows.values, widens_types=False)
            self.faulty = mapped(lambda x: x.clone() if isinstance(x, Tensor) else x, self.exact)

    def _in_float64(self, result: Any) -> Any:
        """What to call on the shadows. None: the real result is taken as it is."""
        if self.op is torch.ops.aten.native_dropout.default:
            return lambda x, *_, **__: (x * result[1] * dropout_scale(self.arguments), result[1])
        if is_random(self.schema, self.arguments):
            if self.floats and self.name not in _ONLY_DRAW:
                self.unseen = f"the ops inside {self.name}, which is random"
                self.has_fault = False  # To run it again would change the random state.
            return None
        if not all(map(has_storage, self.read)):
            self.unseen = f"{self.name} on sparse, nested or quantized tensors"
            return None
        if not self.schema.is_torchs:
            self.unseen = f"the ops inside {self.name}"
            return None

        def call(*args: Any, **kwargs: Any) -> Any:
            args, kwargs = with_defaults_of_dtype(self.schema, args, kwargs, self.args)
            if self.name in ("_softmax", "_log_softmax"):
                args = *args[:2], False  # Otherwise it would widen f16, which float64 is not.
            return self.op(*args, **kwargs)

        return call

    def _on(self, function: Any, values: Any, widens_types: bool = True) -> Any:
        def wide(x: Any) -> Any:
            if can_shadow(x):
                return values(x)
            if isinstance(x, Tensor) and (
                x.is_floating_point() or any(x is y for y in self.written)
            ):
                return x.to(wide_type(x.dtype), copy=True)
            return wide_type(x) if isinstance(x, torch.dtype) and widens_types else x

        return function(*mapped(wide, self.args), **mapped(wide, self.kwargs))

    def results(self, result: Any) -> Iterator[tuple[Tensor, Any, Any]]:
        """Each tensor that the op made or wrote to, with its two shadows or None."""
        has_exact, has_faulty = self.exact is not None, self.faulty is not None
        # An op such as `_foreach_add_` returns nothing, and has still run on the shadows.
        ran = not self.unseen and not is_random(self.schema, self.arguments)
        for x in self.written:
            if can_shadow(x) and ran and self.shadows.find(x):
                faulty = self.shadows.values(x, faulty=True) if self.has_fault else None
                yield x, self.shadows.values(x), faulty
            else:
                yield x, None, None
        self.outputs = list(flattened(result))
        nothing = [None] * len(self.outputs)
        exact = flattened(self.exact) if has_exact else nothing
        faulty = flattened(self.faulty) if has_faulty else nothing
        for x, *shadows in zip(self.outputs, exact, faulty):
            if isinstance(x, Tensor) and not any(
                _shares_memory(x, y) for y in self.written + self.read
            ):
                yield x, shadows[0], shadows[1]

    def operands_of(self, real: Tensor) -> tuple[Sequence[Tensor], list[History]]:
        """The float operands as they were. A `_foreach_` op has its own for each result."""
        floats = self.floats
        if self.schema.name.startswith("_foreach_"):
            place = next(i for i, x in enumerate(self.written or self.outputs) if x is real)
            own = [x[place] if isinstance(x, list | tuple) else x for x in self.args]
            floats = list(filter(can_shadow, own))
        return [self.before.get(id(x), x) for x in floats], [self.histories[id(x)] for x in floats]

    def on_real_operands(self, real: Tensor) -> Tensor:
        """This result in float64, so that the op's own error can be told from what it was given."""

        def values(x: Tensor) -> Tensor:
            return self.before.get(id(x), x).to(wide_type(x.dtype), copy=True)

        results = tensors_in(self._on(self.op, values))
        return next(x for x in results if x.shape == real.shape)


def _shares_memory(x: Tensor, y: Tensor) -> bool:
    return (
        x is y or has_storage(x) and has_storage(y) and x.untyped_storage() is y.untyped_storage()
    )
