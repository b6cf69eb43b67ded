"""Where in the user's model an op runs."""

import linecache
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module

from fpnotes.tensors.shadow import private
from fpnotes.tensors.shadow.lines import Frames, Line, module_name, users_line

Stack = Callable[[], Frames]  # Each call walks the stack of the running op afresh.


class Site(NamedTuple):
    op: str
    dtype: torch.dtype  # of its result
    module: str
    path: str
    line: int
    backward_of: str = ""  # In a backward pass: autograd's node. The rest is of its forward op.

    @property
    def what(self) -> str:
        of = f", in the backward pass ({self.backward_of})" if self.backward_of else ""
        return f"{self.op}, in {str(self.dtype).removeprefix('torch.')}{of}"

    @property
    def where(self) -> str:
        return str(Line(self.path, self.line)) if self.path else "an unknown line"

    @property
    def source(self) -> str:
        return linecache.getline(self.path, self.line).strip()


class Locator:
    """It reads the call stack, so it needs no hooks on the model."""

    def __init__(self, model: Any) -> None:
        self._names: dict[Module, str] = {}
        self._roots: list[Module] = []
        self._forward: dict[int, tuple[str, str, int]] = {}  # by the number of autograd's node
        owner = getattr(model, "__self__", model)
        self._outermost = owner if isinstance(owner, Module) else None
        if self._outermost is not None:
            self._learn(self._outermost)

    def site(self, op: str, dtype: torch.dtype, stack: Stack) -> Site:
        node = private.running_node()
        if node and node[0] in self._forward:
            return Site(op, dtype, *self._forward[node[0]], backward_of=node[1])
        return Site(op, dtype, *self._place(stack), backward_of=node[1] if node else "")

    def note_forward_op(self, stack: Stack) -> None:
        """A backward op has no line of its own, and is given that of its forward op."""
        if torch.is_grad_enabled() and private.newest_node_number() not in self._forward:
            self._forward[private.newest_node_number()] = self._place(stack)

    def parameters(self) -> Iterator[tuple[str, Tensor]]:
        return (pair for root in self._roots for pair in root.named_parameters())

    def buffers(self) -> Iterator[tuple[str, Tensor]]:
        return (pair for root in self._roots for pair in root.named_buffers())

    def _place(self, stack: Stack) -> tuple[str, str, int]:
        """The innermost module, and the innermost line that is the user's, or else a layer's."""
        line = users_line(stack()) or _layers_line(stack()) or Line("", 0)
        return self._module_name(stack()), *line

    def _module_name(self, frames: Frames) -> str:
        modules = list[Module]()
        for frame, _ in frames:
            module = private.called_module(frame)
            if module is not None:
                modules.append(module)
                if modules[0] in self._names:
                    break
        for module in reversed(modules):
            self._learn(module)
        innermost = modules[0] if modules else self._outermost
        return "" if innermost is None else self._names[innermost]

    def _learn(self, root: Module) -> None:
        if root not in self._names:
            self._roots.append(root)
            for path, module in root.named_modules():
                kind, path = type(module).__name__, private.uncompiled_name(path)
                self._names.setdefault(module, f"{path} ({kind})" if path else kind)


def _layers_line(frames: Frames) -> Line | None:
    """A model may be made of torch's own layers alone."""
    for frame, number in frames:
        is_a_layers = module_name(frame).startswith("torch.nn.modules.")
        if is_a_layers and private.called_module(frame) is None:
            return Line(frame.f_code.co_filename, number)
    return None
