"""Where in the user's model an op runs."""

import inspect
import linecache
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module

from fpnotes.tensors.shadow import private

_TORCH = os.path.dirname(torch.__file__) + os.sep
_LAYERS = os.path.join(_TORCH, "nn", "modules")
_HERE = os.path.dirname(__file__) + os.sep
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_ENTRY = os.path.join(_HERE, "running.py")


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
        # A notebook's cell has a file name that means nothing to its reader.
        is_cell = "ipykernel" in self.path or self.path.startswith("<ipython")
        file = "cell" if is_cell else os.path.basename(self.path)
        return f"{file}:{self.line}" if self.path else "an unknown line"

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

    def site(self, op: str, dtype: torch.dtype) -> Site:
        node = private.running_node()
        if node and node[0] in self._forward:
            return Site(op, dtype, *self._forward[node[0]], backward_of=node[1])
        return Site(op, dtype, *self._on_the_stack(), backward_of=node[1] if node else "")

    def note_forward_op(self) -> None:
        """A backward op has no line of its own, and is given that of its forward op."""
        if torch.is_grad_enabled() and private.newest_node_number() not in self._forward:
            self._forward[private.newest_node_number()] = self._on_the_stack()

    def parameters(self) -> Iterator[tuple[str, Tensor]]:
        return (pair for root in self._roots for pair in root.named_parameters())

    def buffers(self) -> Iterator[tuple[str, Tensor]]:
        return (pair for root in self._roots for pair in root.named_buffers())

    def _on_the_stack(self) -> tuple[str, str, int]:
        """The innermost module, and the innermost line that is the user's, or else a layer's."""
        frame, modules = inspect.currentframe(), list[Module]()
        users = layers = None
        while frame and frame.f_code.co_filename != _ENTRY:
            path, module = frame.f_code.co_filename, private.called_module(frame)
            if module is not None:
                modules.append(module)
            elif not users and not path.startswith((_TORCH, _OURS)):
                users = path, frame.f_lineno
            elif not layers and path.startswith(_LAYERS):
                layers = path, frame.f_lineno
            if users and modules and modules[0] in self._names:
                break
            frame = frame.f_back
        for module in reversed(modules):
            self._learn(module)
        innermost = modules[0] if modules else self._outermost
        return "" if innermost is None else self._names[innermost], *(users or layers or ("", 0))

    def _learn(self, root: Module) -> None:
        if root not in self._names:
            self._roots.append(root)
            for path, module in root.named_modules():
                kind, path = type(module).__name__, private.uncompiled_name(path)
                self._names.setdefault(module, f"{path} ({kind})" if path else kind)
