"""The ways out of torch that are no ops. Importing this imports torch."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

from fpnotes.tensors.shadow import private

_WAYS = {
    Tensor.tolist: ".tolist()",
    Tensor.numpy: ".numpy()",
    Tensor.__array__: ".numpy()",
    Tensor.data_ptr: ".data_ptr()",
    Tensor.__dlpack__: "DLPack",
}


class Escapes(TorchFunctionMode):
    """`on_escape` gets the tensor, the way, and whether other code now has its address."""

    def __init__(self, on_escape: Callable[[Tensor, str, bool], None]) -> None:
        super().__init__()
        self.on_escape = on_escape

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in _WAYS:
            with private.unobserved():
                self.on_escape(args[0], _WAYS[function], function is not Tensor.tolist)
        return function(*args, **kwargs or {})
