"""What a function holds beside its arguments: modules, tensors, caches, hooks and generators.

It runs on these as they are, and not on copies, so that compiled code and hooks keep working.
What a call changes in them can be put back afterwards.
"""

import inspect
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from fpnotes.checking.calls.memory import Copier, has_same_bits, is_ordinary, memory_of, stored
from fpnotes.checking.calls.walker import (
    MODULE_TABLES,
    Arguments,
    Node,
    has_variables,
    is_array,
    is_generator,
    is_module,
    is_plain_value,
    slots_of,
    variables_of,
    walk,
)
from fpnotes.numbers.items import is_tensor

Undo = Callable[[], object]


class State:
    """A snapshot. Without a function it is empty, for a kernel that is left to itself.

    A list or a counter that a function merely closes over, and that holds no array, is most often
    a log. So it is put back only on request.
    """

    def __init__(self, function: Any = None, arguments: Arguments | None = None) -> None:
        given = arguments.values() if arguments else {}
        self._roots = [(path, x) for path, x in given.items() if callable(x) or is_generator(x)]
        self._roots += [] if function is None else [("", function)]
        # A function that wraps one module goes by that module's names, whatever it calls it.
        wrapped = [x for _, x, _ in self._nodes(ends=is_module) if is_module(x)]
        wrapped = [x for x in wrapped if not any(x is root for _, root in self._roots)]
        if len(wrapped) == 1 and not is_module(function):
            self._roots.insert(-1, ("", wrapped[0]))

        nodes, copier = list(self._nodes()), Copier()
        self.live = {path: x for path, x, _ in nodes}
        self.before = {path: copier(x) if is_array(x) else x for path, x in self.live.items()}
        self.in_modules = {id(x) for _, x, holders in nodes if any(map(is_module, holders))}
        with_arrays = {id(y) for _, x, holders in nodes if is_array(x) for y in (x, *holders)}
        self.logs: set[str] = set()  # the paths of what holds no array, and lies in no module
        self._function, self._with_arrays = function, with_arrays
        self._undo: list[Undo] = []
        self._undo_logs: list[Undo] = []
        self._rewind = [] if function is None else [_rewinding(np.random), _rewinding(random)]
        for path, x, holders in nodes:
            is_kept = self._is_kept(x, holders)
            if is_generator(x):
                self._rewind.append(_rewinding(x))
            elif has_variables(x):
                for _, value, assign in variables_of(x):
                    undo = partial(assign, value)
                    (self._undo if id(value) in with_arrays else self._undo_logs).append(undo)
            elif is_array(x):
                self._undo.append(_of_an_array(x, self.before[path]))
            elif not is_plain_value(x):
                (self._undo if is_kept else self._undo_logs).extend(_of_a_container(x))
            if not is_kept:
                self.logs.add(path)

    def now(self) -> dict[str, Any]:
        """All that the function holds, by its path. A call may have put new things there."""
        return {
            path: x
            for path, x, holders in self._nodes()
            if path in self.live or is_array(x) or self._is_kept(x, holders)
        }

    def rewind_generators(self) -> None:
        for rewind in self._rewind:
            rewind()

    def restore(self, logs_too: bool = False) -> None:
        for undo in [*self._undo, *self._undo_logs] if logs_too else self._undo:
            undo()
        self.rewind_generators()

    def _is_kept(self, x: Any, holders: tuple[Any, ...]) -> bool:
        """Otherwise it counts as a log."""
        # These lie between it and the variable by which a function reaches it.
        around = [x, *takewhile(lambda y: not has_variables(y), reversed(holders))]
        return any(
            id(y) in self._with_arrays or is_module(y) or y is self._function for y in around
        )

    def _nodes(self, ends: Callable[[Any], bool] = lambda x: False) -> Iterator[Node]:
        """Each thing once, under the first path that leads to it."""
        seen: dict[int, Any] = {}
        paths: set[str] = set()
        for name, root in self._roots:
            for path, x, holders in walk(root, name, ends, seen):
                while path in paths:  # Two functions may each have a variable of one name.
                    path += "'"
                paths.add(path)
                yield Node(path, x, holders)


def _rewinding(generator: Any) -> Undo:
    if isinstance(generator, np.random.Generator):
        bits = generator.bit_generator
        return partial(setattr, bits, "state", bits.state)
    if hasattr(generator, "getstate"):
        return partial(generator.setstate, generator.getstate())
    return partial(generator.set_state, generator.get_state())


def _of_a_container(x: Any) -> Iterator[Undo]:
    if isinstance(x, type) or inspect.ismodule(x) or isinstance(x, dict) and "__builtins__" in x:
        return
    tables = [getattr(x, name) for name in MODULE_TABLES] if is_module(x) else []
    for table in x, getattr(x, "__dict__", None), *tables:
        if isinstance(table, dict | list | deque | set):
            yield partial(_refill, table, _contents(table))
    for name, value in slots_of(x).items():
        yield partial(object.__setattr__, x, name, value)


def _contents(table: Any) -> list[Any]:
    return [x for pair in table.items() for x in pair] if isinstance(table, dict) else list(table)


def _refill(table: Any, contents: list[Any]) -> None:
    if list(map(id, _contents(table))) == list(map(id, contents)):
        return
    table.clear()
    if isinstance(table, dict):
        for key, value in zip(contents[::2], contents[1::2]):
            table[key] = value
    else:
        (table.update if isinstance(table, set) else table.extend)(contents)


def _of_an_array(x: Any, saved: Any) -> Undo:
    def undo() -> None:
        if not has_same_bits(x, saved):
            stored(x)[...] = stored(saved)

    return _of_a_tensor(x, saved) if is_tensor(x) else undo


def _of_a_tensor(x: Any, saved: Any) -> Undo:
    alias, gradient, requires_grad = x.detach(), x.grad if x.is_leaf else None, x.requires_grad
    hooks, attributes = _contents(x._backward_hooks or {}), _contents(vars(x))

    def undo() -> None:
        has_moved = is_ordinary(saved) and (x.data_ptr(), x.stride()) != (
            alias.data_ptr(),
            alias.stride(),
        )
        if has_moved or not has_same_bits(x, saved):
            with sys.modules["torch"].inference_mode(x.is_inference()):
                if is_ordinary(saved):
                    memory_of(alias)[: len(memory_of(saved))] = memory_of(saved)
                x.data = alias if is_ordinary(saved) else saved.clone()
        if not requires_grad and not x.is_leaf:
            with suppress(RuntimeError):  # A view cannot be detached in place.
                x.detach_()  # The call wrote to it from a tensor that has a gradient.
        if x.is_leaf:
            x.grad = gradient
            if x.requires_grad != requires_grad:
                x.requires_grad_(requires_grad)
        _refill(x._backward_hooks or {}, hooks)
        _refill(vars(x), attributes)

    return undo
