"""The interfaces that torch does not promise to keep, but for those of its compiler.

Those are in `compiled.py`. Importing this imports torch.
"""

import importlib
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from types import FrameType
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

Op: TypeAlias = Any  # one overload of an op, such as `torch.ops.aten.add.Tensor`
Key = torch._C.DispatchKey
ZEROS_WITHOUT_STORAGE = torch.ops.aten._efficientzerotensor.default  # autograd makes some


class DispatchMode(TorchDispatchMode):
    """Sees each op after autograd and autocast have done their work."""

    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise torch imports its compiler, which takes seconds.

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # flex_attention compiles its score function even when it runs eagerly.

    def __torch_dispatch__(self, op: Op, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(kind.__torch_dispatch__ is not Tensor.__torch_dispatch__ for kind in types):
            return NotImplemented  # The subclass goes first, and then we see its ops.
        if "torch._dynamo" not in sys.modules and _is_a_custom_op(op):
            # Its first call imports this, which in torch 2.6 fails with torch functions disabled.
            importlib.import_module("torch._dynamo")
        with torch._C.DisableTorchFunction():
            if op is torch.ops.aten.empty.memory_format and (bias := _bias_under_construction()):
                return op(*args, **kwargs or {}).as_subclass(bias)
            return self.dispatch(op, args, kwargs or {})

    def dispatch(self, op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


def _is_a_custom_op(op: Op) -> bool:
    """Was it made by `torch.library.custom_op`?"""
    return getattr(op, "_name", None) in torch._library.custom_ops.OPDEFS


def _bias_under_construction() -> type[Tensor] | None:
    """The class, if `causal_lower_right` or `causal_upper_left` is making a `CausalBias`.

    Under a dispatch mode, the constructor of a subclass raises unless the mode returns that very
    class, and torch does not tell the mode which it is. The elements of a bias are never read.
    """
    module = sys.modules.get("torch.nn.attention.bias")
    if module is None:
        return None
    makers = module.causal_lower_right.__code__, module.causal_upper_left.__code__
    is_making = any(frame.f_code in makers for frame, _ in traceback.walk_stack(sys._getframe()))
    return module.CausalBias if is_making else None


class Schema(NamedTuple):
    name: str  # without the underscore of an op in place; no custom op has one of aten's
    is_torchs: bool  # it is no custom op
    only_views: bool  # it changes no values, and makes none
    arguments: tuple[str, ...]
    defaults: dict[str, Any]
    written: tuple[str, ...]  # the arguments that it writes to
    outs: tuple[str, ...]  # those of them that it does not read
    tags: frozenset[Any]

    @property
    def is_foreach(self) -> bool:
        return self.is_torchs and self.name.startswith("_foreach_")

    def bound(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Every argument by its name."""
        return self.defaults | dict(zip(self.arguments, args)) | kwargs


@cache
def schema_of(op: Op) -> Schema:
    if not hasattr(op, "_schema"):  # It takes functions as arguments, as flex_attention does.
        return Schema(op.name(), False, False, (), {}, (), (), frozenset())
    name, arguments = op.overloadpacket.__name__, op._schema.arguments
    name = name if name.endswith("__") else name.removesuffix("_")
    is_torchs = op.namespace in ("aten", "prims")
    if not is_torchs and hasattr(torch.ops.aten, name):  # Every table of ops goes by the name.
        name = f"{op.namespace}::{name}"
    return Schema(
        name,
        is_torchs,
        op.is_view or torch.Tag.inplace_view in op.tags,
        tuple(a.name for a in arguments),
        {a.name: a.default_value for a in arguments if a.has_default_value()},
        tuple(a.name for a in arguments if a.alias_info and a.alias_info.is_write),
        tuple(a.name for a in arguments if a.is_out),
        frozenset(op.tags),
    )


@cache
def functional_form(op: Op) -> Op | None:
    """The overload that returns what this one writes in place, or to `out`."""

    def signature(overload: Op) -> list[tuple[str, str]]:
        return [(a.name, str(a.type)) for a in overload._schema.arguments if not a.is_out]

    packet = getattr(torch.ops.aten, schema_of(op).name, None)
    overloads = [getattr(packet, name) for name in packet.overloads()] if packet else []
    fitting = [x for x in overloads if not x._schema.is_mutable and signature(x) == signature(op)]
    return fitting[0] if fitting else None


@cache
def composite_form(op: Op, device: str = "") -> Callable[..., Any] | None:
    """The other ops that torch runs for this one, unless the device has a kernel of its own."""
    if not hasattr(op, "_schema") or not torch._C._dispatch_has_kernel(op.name()):
        return None
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    if device in ("cpu", "cuda") and has_kernel(op.name(), device.upper()):
        return None
    if not has_kernel(op.name(), Key.CompositeImplicitAutograd):
        return None
    return lambda *args, **kwargs: op._op_dk(Key.CompositeImplicitAutograd, *args, **kwargs)


def plain_loop(op: Op) -> Callable[..., Any]:
    """The loop over single tensors that a `_foreach_` op falls back to."""
    return lambda *args, **kwargs: op._op_dk(Key.CompositeExplicitAutograd, *args, **kwargs)


def decomposition(op: Op) -> Callable[..., Any] | None:
    """The op in simpler ones, as torch's compiler has it."""
    return op.impl_aten if op.namespace == "prims" else decomposition_table.get(op)


def storage_key(x: Tensor) -> StorageWeakRef:
    """It is the same for all views of one storage, and does not keep that alive."""
    return StorageWeakRef(x.untyped_storage())


@contextmanager
def unobserved() -> Iterator[None]:
    """Hides our own work from a recording."""
    with _disable_current_modes(), torch._C.DisableTorchFunction():
        yield


def run_backward(results: Sequence[Tensor], incoming: Sequence[Tensor], keeps_graph: bool) -> None:
    """As `torch.autograd.backward`, which would switch a function mode off for the pass."""
    torch.autograd.graph._engine_run_backward(
        tuple(results), tuple(incoming), keeps_graph, False, (), True, accumulate_grad=True
    )


def permits_tf32(device: torch.device, is_a_convolution: bool) -> bool:
    """Do torch's flags let a matmul or a convolution in f32 use tf32?

    `set_float32_matmul_precision` speaks for every device, and cuDNN's flag only for a GPU.
    """
    backends = torch.backends
    if not hasattr(backends, "fp32_precision"):  # Once these are set, the older flags raise.
        in_cudnn = device.type == "cuda" and backends.cudnn.allow_tf32
        return bool(in_cudnn if is_a_convolution else backends.cuda.matmul.allow_tf32)
    if not is_a_convolution:
        return bool(backends.cuda.matmul.fp32_precision == "tf32")
    library = backends.cudnn if device.type == "cuda" else backends.mkldnn
    return bool(library.conv.fp32_precision == "tf32")


def newest_node_number() -> int:
    """During a forward op: the number of the node that autograd has made for it, if any."""
    return int(torch._C._autograd._get_sequence_nr()) - 1


def running_node() -> tuple[int, str] | None:
    """During a backward pass: the number and the name of the node that is running."""
    node = torch._C._current_autograd_node()
    return None if node is None else (node._sequence_nr(), node.name())


def called_module(frame: FrameType) -> torch.nn.Module | None:
    """The module whose call this frame is, if it is one."""
    is_a_call = frame.f_code is torch.nn.Module._call_impl.__code__
    return frame.f_locals["self"] if is_a_call else None


def is_of_a_parameter(x: Tensor) -> bool:
    return isinstance(x if x._base is None else x._base, torch.nn.Parameter)


def uncompiled_name(name: str) -> str:
    """A parameter's name, without what `torch.compile` put into it."""
    return name.replace("_orig_mod.", "")
