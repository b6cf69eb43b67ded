"""The modules and tensors that a function uses beside its arguments. This imports torch."""

import dis
import inspect
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from fpnotes.checking.calls.walker import Arguments, leaves
from fpnotes.tensors.calls.copying import Copier, is_unchanged
from fpnotes.tensors.shadow import private

DEPTH = 3  # functions that call functions are followed so far


class State:
    """A module runs as it is, and not as a copy, so that its compiled code and its hooks work.

    What a call changes in it is put back afterwards.
    """

    def __init__(self, function: Any, arguments: Arguments) -> None:
        found = {id(x): (name, x) for name, x in _reachable(function, "", DEPTH)}
        modules = {name: x for name, x in found.values() if isinstance(x, Module)}
        inner = {id(part) for x in modules.values() for part in x.modules() if part is not x}
        modules = {name: x for name, x in modules.items() if id(x) not in inner}
        if len(modules) == 1:
            modules = dict.fromkeys([""], *modules.values())
        modules |= {name: x for name, x in arguments.leaves().items() if isinstance(x, Module)}
        self._modules = modules
        own = {id(x) for x in self._of_modules().values()}
        self._captured = {
            name: x for name, x in found.values() if isinstance(x, Tensor) and id(x) not in own
        }
        self.was_changed = False  # by any call so far
        self.tensors, copier = self.current(), Copier()
        self.saved = {name: copier(x) for name, x in self.tensors.items()}

    def current(self) -> dict[str, Tensor]:
        """By name. A call may have put new tensors in the place of old ones."""
        return self._captured | self._of_modules()

    def parameters(self) -> dict[str, Tensor]:
        return {
            name: x
            for name, x in self.tensors.items()
            if isinstance(x, torch.nn.Parameter) or x.requires_grad and x.is_leaf
        }

    @contextmanager
    def restored(self) -> Iterator[None]:
        parts = [part for module in self._modules.values() for part in module.modules()]
        tables = [(table, dict(table)) for part in parts for table in private.module_tables(part)]
        aliases = {name: x.detach() for name, x in self.tensors.items()}
        gradients = {name: x.grad for name, x in self.parameters().items()}
        try:
            for name in gradients:
                self.tensors[name].grad = None
            yield
        finally:
            for table, contents in tables:
                self.was_changed |= any(contents.get(key) is not x for key, x in table.items())
                table.clear()
                table.update(contents)
            for name, x in self.tensors.items():
                if not is_unchanged(x, self.saved[name]):
                    self.was_changed = True
                    with torch.inference_mode(x.is_inference()):
                        aliases[name].data.untyped_storage().copy_(
                            self.saved[name].untyped_storage()
                        )
                        x.data = aliases[name]
            for name, gradient in gradients.items():
                self.tensors[name].grad = gradient

    def _of_modules(self) -> dict[str, Tensor]:
        return {
            private.uncompiled_name(name): x
            for prefix, module in self._modules.items()
            for name, x in (*module.named_parameters(prefix), *module.named_buffers(prefix))
        }


def _reachable(x: Any, name: str, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(x, Module | Tensor):
        yield name, x
        return
    held: dict[Any, Any]
    if inspect.ismethod(x):
        held = {name: x.__self__}
    elif isinstance(x, partial):
        held = {name: x.func} | dict(enumerate(x.args)) | x.keywords
    elif inspect.isfunction(x):
        held = _variables(inspect.unwrap(x))
    elif callable(x) and not inspect.isclass(x):
        held = getattr(x, "__dict__", {})
    else:
        return
    for key, value in held.items() if depth else ():
        for path, leaf in leaves(value, str(key)).items():
            yield from _reachable(leaf, path, depth - 1)


def _variables(function: Any) -> dict[str, Any]:
    """Its defaults, and what it reads from enclosing functions and from its module."""
    if not inspect.isfunction(function):
        return {"": function}
    if function.__globals__.get("__name__", "").partition(".")[0] == "torch":
        return {}
    code, found = function.__code__, {}
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL" and instruction.argval in function.__globals__:
            found[instruction.argval] = function.__globals__[instruction.argval]
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):  # The variable has no value yet.
            found[name] = cell.cell_contents
    names = code.co_varnames[: code.co_argcount]
    return found | dict(zip(reversed(names), reversed(function.__defaults__ or ())))
