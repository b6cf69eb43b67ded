"""Finding the tensors and arrays in nested arguments and results."""

import numbers
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from fpnotes.numbers.items import is_tensor
from fpnotes.numbers.types import number_type


class Arguments(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    names: list[str]  # of `args`

    def leaves(self) -> dict[str, Any]:
        named = [*zip(self.names, self.args), *self.kwargs.items()]
        return {path: x for name, value in named for path, x in leaves(value, name).items()}

    def __str__(self) -> str:
        forms = [f"{path}: {form(x)}" for path, x in self.leaves().items() if is_array(x)]
        return ", ".join([*forms[:6], "..."] if len(forms) > 6 else forms) or "no tensors"


def leaves(tree: Any, name: str) -> dict[str, Any]:
    """Each leaf by its path. A list is like a tuple, and an object's fields are like a dict's."""
    return dict(_walk(tree, name, frozenset()))


def is_array(x: Any) -> bool:
    return is_tensor(x) or isinstance(x, np.ndarray | np.generic)


def is_plain_value(x: Any) -> bool:
    return x is None or isinstance(x, numbers.Number | str)


def form(x: Any) -> str:
    """A tensor's type and shape, or else a short word for what it is."""
    if not is_array(x):
        return repr(x) if is_plain_value(x) else type(x).__name__
    if getattr(x, "is_nested", False):
        return "a nested tensor"
    try:
        type_name = str(number_type(x.dtype))
    except (TypeError, ValueError):
        type_name = str(x.dtype).removeprefix("torch.")
    return f"{type_name}[{','.join(map(str, x.shape))}]"


def require_same_structure(got: dict[str, Any], want: dict[str, Any]) -> None:
    """Of the leaves of the kernel's result and of the reference's."""
    for path in [*want, *got]:
        if path not in got:
            raise ValueError(
                _differs(f"the reference gives {path}, and the kernel does not", got, want)
            )
        if path not in want:
            raise ValueError(
                _differs(f"the kernel gives {path}, and the reference does not", got, want)
            )
        if is_array(got[path]) != is_array(want[path]):
            both = f"{form(got[path])} from the kernel, and {form(want[path])} from the reference"
            raise ValueError(f"the results differ in structure: {path} is {both}")


def _differs(how: str, got: dict[str, Any], want: dict[str, Any]) -> str:
    sides = [
        f"  {side:9}  {', '.join(f'{path}: {form(x)}' for path, x in list(found.items())[:8])}"
        for side, found in (("kernel", got), ("reference", want))
    ]
    return "\n".join([f"the results differ in structure: {how}", *sides])


def _walk(x: Any, path: str, ancestors: frozenset[int]) -> Iterator[tuple[str, Any]]:
    if id(x) in ancestors:
        return
    if is_array(x) or callable(x) or isinstance(x, ModuleType) or is_plain_value(x):
        yield path, x
        return
    items: Any
    if isinstance(x, Mapping):
        items = x.items()
    elif isinstance(x, list | tuple):
        items = enumerate(x)
    else:
        slots = [name for name in getattr(x, "__slots__", ()) if hasattr(x, name)]
        items = [*getattr(x, "__dict__", {}).items(), *((name, getattr(x, name)) for name in slots)]
    for key, item in items:
        yield from _walk(item, f"{path}[{key!r}]", ancestors | {id(x)})
