"""A user's call as NumPy arrays and plain values, which are easy to change, and the way back."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fpnotes.checking.calls.guarded import with_arrays
from fpnotes.checking.calls.memory import is_ordinary, laid_like, memory_of
from fpnotes.checking.calls.walker import Arguments
from fpnotes.numbers.items import as_tensor, is_tensor, module_of, plain
from fpnotes.numbers.types import Array
from fpnotes.tensors.inputs.layouts import Layout


@dataclass(frozen=True)
class Example:
    arrays: dict[str, Array]  # by their paths
    scalars: dict[str, Any]  # the plain values and tuples of integers, by their parameters
    gradient: Layout = Layout.CONTIGUOUS  # of the incoming ones
    changes: tuple[str, ...] = ()  # in words, the latest first

    def changed(
        self, words: str, arrays: Mapping[str, Array], scalars: Mapping[str, Any] = {}
    ) -> "Example":
        return replace(
            self,
            arrays={**self.arrays, **arrays},
            scalars={**self.scalars, **scalars},
            changes=(words, *self.changes),
        )

    @property
    def size(self) -> int:
        return sum(x.size for x in self.arrays.values())

    def __str__(self) -> str:
        return "with " + "; and ".join(self.changes)


class Inputs(tuple[Any, ...]):
    """A finding's arguments. `assert_matches` also replays what a tuple has no place for."""

    kwargs: dict[str, Any]
    gradient: Layout

    @classmethod
    def of(cls, arguments: Arguments, gradient: Layout) -> "Inputs":
        inputs = cls(arguments.args)
        inputs.kwargs, inputs.gradient = arguments.kwargs, gradient
        return inputs


class Given:
    """The user's arguments. `fixed` has the `id` of each array that has to stay itself."""

    def __init__(self, arguments: Arguments, functions: Iterable[Any], fixed: Iterable[int]):
        self.arguments, seen = arguments, set(fixed)
        self._originals: dict[str, Any] = {}
        arrays: dict[str, Array] = {}
        for path, x in arguments.arrays().items():
            if id(x) not in seen and is_ordinary(x):
                seen.add(id(x))
                self._originals[path], arrays[path] = x, on_the_host(x)
        first, second = map(_defaults, functions)
        shared = {name: x for name, x in first.items() if _is_scalar(x) and second.get(name) == x}
        named = shared | arguments.named()
        self.example = Example(arrays, {name: x for name, x in named.items() if _is_scalar(x)})
        self.is_on_the_host = all(x.is_cpu for x in self._originals.values() if is_tensor(x))

    def arguments_for(self, example: Example) -> Arguments:
        copies = {
            id(x): _like(x, example.arrays[path])
            for path, x in self._originals.items()
            if example.arrays[path] is not self.example.arrays[path]
        }
        args, kwargs, names = with_arrays(self.arguments, copies)
        new = {name: x for name, x in example.scalars.items() if x != self.example.scalars[name]}
        args = tuple(new.pop(name, x) for name, x in zip(names, args))
        return Arguments(args, kwargs | new, names)


def with_layout_of(x: Any, array: Array) -> Any:
    """A tensor on the device of `x`, which lies in memory as the array does."""
    return laid_like(array, as_tensor(memory_of(array), x.device))


def on_the_host(x: Any) -> Array:
    if is_tensor(x) and x.is_complex():
        return np.asarray(x.detach().resolve_conj().cpu().numpy())
    return plain(x)


def _like(x: Any, array: Array) -> Any:
    if not is_tensor(x):
        return array
    own, torch = with_layout_of(x, array), module_of(x)
    own = torch.Tensor._make_subclass(type(x), own, x.requires_grad)
    with torch.enable_grad():
        return own if x.is_leaf else own[...]  # Only what is no leaf may be changed in place.


def _defaults(function: Callable[..., Any]) -> dict[str, Any]:
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
    except (TypeError, ValueError):  # A builtin has no signature.
        return {}
    return {
        p.name: p.default
        for p in parameters
        if p.kind is not p.POSITIONAL_ONLY and _is_scalar(p.default)
    }


def _is_scalar(x: Any) -> bool:
    if isinstance(x, tuple | list):
        return all(type(item) is int for item in x)
    return type(x) in (bool, int, float, str)
