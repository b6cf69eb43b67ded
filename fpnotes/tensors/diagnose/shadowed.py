"""One op, run on the shadows."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from fpnotes.checking.calls.memory import has_storage
from fpnotes.checking.calls.walker import flattened
from fpnotes.tensors.diagnose.decisions import DECISIONS
from fpnotes.tensors.diagnose.errors import workable
from fpnotes.tensors.diagnose.faults import Causes, History
from fpnotes.tensors.diagnose.storages import Storages, can_shadow, new_shadow
from fpnotes.tensors.shadow.float64 import (
    Float64,
    NotSeen,
    each_tensor,
    in_real_types,
    on_shadows,
    widened,
)
from fpnotes.tensors.shadow.op_call import OpCall
from fpnotes.tensors.shadow.rules import CASTS, is_fused
from fpnotes.tensors.shadow.views import is_inexact, tensors_in

_ONLY_DRAW = {"bernoulli", "uniform", "normal", "exponential", "rand_like", "randn_like"}
_CLAMPS = {"clamp", "clamp_min", "clamp_max", "hardtanh", "minimum", "maximum", "nan_to_num"}
_CLAMPS |= {"where", "masked_fill"}
END_OF_RANGE = 0.9  # of a type's largest float

ShadowOf = Callable[[Tensor], Tensor]


class ShadowedOp:
    """One op, and what it gives on each of the two shadows."""

    def __init__(self, call: OpCall, storages: Storages, float64: Float64) -> None:
        self.call, self.storages, self.float64 = call, storages, float64
        self.name, self.unseen = call.schema.name.removeprefix("_foreach_"), ""
        self.floats = [x for x in call.read if can_shadow(x)]
        self.histories = {id(x): storages.history(x) for x in self.floats}
        self.before = {id(x): x.clone() for x in call.written if id(x) in self.histories}
        self.has_fault = any(h.fault or h.special for h in self.histories.values())
        self.decides = self.name in DECISIONS and not (call.written or call.schema.is_foreach)
        self.decides &= any(h.error or h.fault for h in self.histories.values())
        # Each operand that a clamp may bring back from an overflow, with its shadow as it was.
        self.overflowed = [
            (x, storages.exact(x).clone())
            for x in self.floats
            if self.name in _CLAMPS and self.histories[id(x)].special and not call.schema.is_foreach
        ]
        self.exact: Any = None
        self.faulty: Any = None
        self.outputs: list[Any] = []

    @property
    def is_elementwise(self) -> bool:
        schema = self.call.schema
        return torch.Tag.pointwise in schema.tags or schema.is_foreach or self.name in CASTS

    def run_shadows(self, result: Any = None) -> None:
        call, storages = self.call, self.storages
        outputs = call.written or tensors_in(result)
        is_suspect = self.has_fault or any(h.miscount for h in self.histories.values())
        if not any(map(can_shadow, outputs)) and not ((is_suspect or self.decides) and outputs):
            if any(is_inexact(x) and not has_storage(x) for x in outputs):
                self.unseen = f"{self.name} on sparse, nested or quantized tensors"
            return
        for x in filter(can_shadow, call.written):
            storages.prepare_to_write(x, self.has_fault)
        if call.is_random:  # To run it again would change the random state.
            if self.floats and self.name not in _ONLY_DRAW:
                self.unseen, self.has_fault = f"the ops inside {self.name}, which is random", False
            return
        try:
            self.exact = self.float64.run(call, self._for_any(storages.exact), result)
            if self.has_fault:
                self.faulty = self.float64.run(call, self._for_any(storages.faulty), result)
        except NotSeen as reason:
            self.exact, self.unseen = None, str(reason)
        if self.unseen and self.has_fault and call.schema.arguments and not call.written:
            # The real op on sound operands shows whether the fault comes through it.
            args, kwargs = on_shadows(call, self._for_any(storages.exact))
            self.exact = in_real_types(call)(*args, **kwargs)
            self.faulty = each_tensor(Tensor.clone, self.exact)

    def results(self, result: Any) -> Iterator[tuple[Tensor, Any, Any]]:
        """Each tensor that the op made or wrote to, with its two shadows or None."""
        call, storages = self.call, self.storages
        # An op such as `_foreach_add_` returns nothing, and has still run on the shadows.
        ran = not self.unseen and not call.is_random
        for x in call.written:
            if can_shadow(x) and ran and storages.knows(x):
                yield x, storages.exact(x), storages.faulty(x) if self.has_fault else None
            else:
                yield x, None, None
        self.outputs = list(flattened(result))
        nothing = [None] * len(self.outputs)
        exacts = nothing if self.exact is None else flattened(self.exact)
        faulties = nothing if self.faulty is None else flattened(self.faulty)
        for x, exact, faulty in zip(self.outputs, exacts, faulties):
            if not isinstance(x, Tensor):
                continue
            # What a fused kernel saves for its backward pass may be padded with anything.
            is_padded = is_fused(self.name) and exact is not None and exact.shape != x.shape
            if not is_padded and not any(_shares_memory(x, y) for y in call.written + call.read):
                yield x, exact, faulty

    def unclamp(self, real: Tensor, exact: Tensor) -> None:
        """A clamp at the end of a type's range only hides an overflow, so float64 does without."""
        for x, shadow in self.overflowed:
            if real.is_complex():
                return
            was, special = workable(self.before.get(id(x), x)), self.histories[id(x)].special
            is_at_end = workable(real) * was.sign() > END_OF_RANGE * torch.finfo(x.dtype).max
            is_hidden = is_at_end & was.isinf() & shadow.isfinite()
            if special and special.cause is Causes.MASKS:  # Any mask is as good as a lower one.
                is_hidden &= was > 0
            exact.copy_(shadow.where(is_hidden, exact))

    def exact_arguments(self) -> dict[str, Any]:
        return self.call.schema.bound(*on_shadows(self.call, self._for_any(self.storages.exact)))

    def operands_of(self, real: Tensor) -> tuple[Sequence[Tensor], list[History]]:
        """The float operands as they were. A `_foreach_` op has its own for each result."""
        call, floats = self.call, self.floats
        if call.schema.is_foreach:
            place = next(i for i, x in enumerate(call.written or self.outputs) if x is real)
            own = [x[place] if isinstance(x, list | tuple) else x for x in call.args]
            floats = list(filter(can_shadow, own))
        return [self.before.get(id(x), x) for x in floats], [self.histories[id(x)] for x in floats]

    def on_real_operands(self, real: Tensor) -> Tensor:
        """This result in float64, so that the op's own error can be told from what it was given."""
        as_it_was = self._for_any(lambda x: new_shadow(self.before.get(id(x), x)))
        results = tensors_in(self.float64.run(self.call, as_it_was))
        return next(x for x in results if x.shape == real.shape)

    def _for_any(self, shadow_of: ShadowOf) -> ShadowOf:
        """A tensor that can have no shadow stands for itself, but must not be written to twice."""

        def operand(x: Tensor) -> Tensor:
            if can_shadow(x):
                return shadow_of(x)
            return widened(x, copy=True) if x.is_floating_point() or self.call.writes_to(x) else x

        return operand


def _shares_memory(x: Tensor, y: Tensor) -> bool:
    return (
        x is y or has_storage(x) and has_storage(y) and x.untyped_storage() is y.untyped_storage()
    )
