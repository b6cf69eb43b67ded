"""NaN in what `torch.empty` gives, so that reading it fails every time. This imports torch."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from fpnotes.checking.calls.memory import FILL, has_storage
from fpnotes.tensors.calls.compiled import run_compiled

T = TypeVar("T")
_MAKERS = {
    torch.empty,
    torch.empty_like,
    torch.empty_strided,
    Tensor.new_empty,
    Tensor.new_empty_strided,
}


class Filling:
    """Calls one kernel. A mode would change compiled code, and keeps torch off its fast path for
    attention. So the first call is made without one, and shows whether a mode may be used.
    """

    def __init__(self, function: Any) -> None:
        self.function = function
        self.may_fill: bool | None = None

    def run(self, call: Callable[[AbstractContextManager[Any]], T]) -> T:
        """`call` runs the kernel inside the context that it is given."""
        if self.may_fill:
            mode = _Fill()
            result, _ = run_compiled(self.function, lambda: call(mode))
            if not mode.has_fast_path:
                return result
            self.may_fill = False
        result, is_compiled = run_compiled(self.function, lambda: call(nullcontext()))
        if self.may_fill is None:
            self.may_fill = not is_compiled
        return result


class _Fill(TorchFunctionMode):
    has_fast_path = False

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **kwargs or {})
        if torch.compiler.is_compiling():
            return result
        if function in _MAKERS and has_storage(result) and result.dtype != torch.bool:
            result.untyped_storage().fill_(FILL)
        self.has_fast_path |= function is torch.nn.functional.multi_head_attention_forward
        return result
