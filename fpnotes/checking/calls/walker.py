"""The one walker: it finds the arrays in arguments, in results, and in what a function holds."""

import dis
import gc
import inspect
import numbers
import random
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import cache, partial
from pathlib import PurePath
from types import CodeType, MemberDescriptorType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from fpnotes.numbers.items import is_tensor
from fpnotes.numbers.types import number_type

LIBRARIES = {"fpnotes", "jax", "numpy", "torch", "triton", *sys.stdlib_module_names}
DEEPEST_CALL = 6  # Functions and classes that use others are followed so far.
CONTAINERS = Mapping, list, tuple, deque, set, frozenset
LABELS = np.dtype, slice, range, PurePath
TORCH_LABELS = "dtype", "device", "layout", "memory_format"
WRAPPED = "__self__", "__func__", "__wrapped__", "fget", "_init_fn"  # The last is a custom op's.
MODULE_TABLES = "_parameters", "_buffers", "_modules"


class Node(NamedTuple):
    path: str
    value: Any
    holders: tuple[Any, ...]  # what it lies in, from the outside in


class Variable(NamedTuple):
    name: str
    value: Any
    assign: Callable[[Any], None]


class Arguments(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    names: list[str]  # of `args`

    @classmethod
    def numbered(cls, args: Any) -> "Arguments":
        return cls(tuple(args), {}, [f"argument {i}" for i in range(len(args))])

    def named(self) -> dict[str, Any]:
        return dict(zip(self.names, self.args)) | self.kwargs

    def values(self) -> dict[str, Any]:
        """All that lies in them, by its path. Modules and functions are not looked into."""
        nodes = (node for name, x in self.named().items() for node in walk(x, name, callable))
        return {node.path: node.value for node in nodes}

    def arrays(self) -> dict[str, Any]:
        return {path: x for path, x in self.values().items() if is_array(x)}

    def __str__(self) -> str:
        forms = [f"{path}: {form(x)}" for path, x in self.arrays().items()]
        return ", ".join([*forms[:6], "..."] if len(forms) > 6 else forms) or "no tensors"


def walk(
    x: Any,
    path: str,
    ends: Callable[[Any], bool],
    seen: dict[int, Any] | None = None,
    holders: tuple[Any, ...] = (),
) -> Iterator[Node]:
    """`x` and all that lies in it. It does not look inside a value for which `ends` is true.

    With `seen`, a thing that several paths lead to comes only once.
    """
    if is_plain_value(x):
        yield Node(path, x, holders)
        return
    if id(x) in (map(id, holders) if seen is None else seen):
        return
    if seen is not None:
        seen[id(x)] = x
    yield Node(path, x, holders)
    is_too_far = has_variables(x) and sum(map(has_variables, holders)) >= DEEPEST_CALL
    if not ends(x) and not is_too_far:
        for inner_path, item in _children(x, path):
            yield from walk(item, inner_path, ends, seen, (*holders, x))


def results_in(returned: Any) -> dict[str, Any]:
    """The arrays and plain values. What may hide others is refused, since nobody would judge it."""
    found = {}
    for path, x, _ in walk(returned, "result", lambda x: is_array(x) or callable(x)):
        if is_array(x) or is_plain_value(x):
            found[path] = x
            if getattr(x, "is_nested", False):  # Its elements are compared with padding.
                found[f"the lengths in {path}"] = str([tuple(part.shape) for part in x.unbind()])
        elif callable(x) and not isinstance(x, type):
            if any(is_array(inner.value) for inner in walk(x, path, is_array, {})):
                raise unknown(path, x)
        elif (
            not isinstance(x, (type, *CONTAINERS))
            and not hasattr(x, "__dict__")
            and not slots_of(x)
        ):
            # Nothing in it shows. It is harmless only if it is a mere label, as a dtype is.
            if not isinstance(x, LABELS) and type(x).__name__ not in TORCH_LABELS:
                raise unknown(path, x)
            found[path] = str(x)
    return found


def unknown(path: str, x: Any) -> TypeError:
    return TypeError(
        f"{path} is a {type(x).__name__}, which may hold tensors where we cannot copy or compare "
        "them. Use a list, a dict or a plain object in its place."
    )


def mapped(change: Callable[[Any], Any], x: Any) -> Any:
    """An op's arguments or results, with each one changed. Those nest only in plain containers."""
    if isinstance(x, tuple | list):
        items = [mapped(change, item) for item in x]
        return items if isinstance(x, list) else getattr(x, "_make", tuple)(items)
    if isinstance(x, dict):
        return {key: mapped(change, item) for key, item in x.items()}
    return change(x)


def flattened(x: Any) -> Iterator[Any]:
    """Each of an op's arguments or results."""
    if isinstance(x, tuple | list | dict):
        for item in x.values() if isinstance(x, dict) else x:
            yield from flattened(item)
    else:
        yield x


def is_array(x: Any) -> bool:
    """Of NumPy, of torch, or of another library such as JAX."""
    return isinstance(x, np.ndarray | np.generic) or all(
        hasattr(type(x), name) for name in ("__array__", "dtype", "shape")
    )


def is_plain_value(x: Any) -> bool:
    return x is None or isinstance(x, numbers.Number | str | bytes | Enum) and not is_array(x)


def is_module(x: Any) -> bool:
    return "torch" in sys.modules and isinstance(x, sys.modules["torch"].nn.Module)


def is_generator(x: Any) -> bool:
    """Of random numbers."""
    if "torch" in sys.modules and isinstance(x, sys.modules["torch"].Generator):
        return True
    kinds = np.random.Generator | np.random.RandomState | random.Random
    return isinstance(x, kinds) and not isinstance(x, random.SystemRandom)


def form(x: Any) -> str:
    """An array's type and shape, or else a short word for what it is."""
    if not is_array(x):
        return repr(x) if is_plain_value(x) else type(x).__name__
    if getattr(x, "is_nested", False):
        return "a nested tensor"
    try:
        type_name = str(number_type(x.dtype))
    except (TypeError, ValueError):
        type_name = str(x.dtype).removeprefix("torch.")
    return f"{type_name}[{','.join(map(str, x.shape))}]"


def slots_of(x: Any) -> dict[str, Any]:
    """The attributes that lie outside `__dict__`, inherited ones included."""
    kind: Any = type(x)
    return {name: getattr(x, name) for name in _slot_names(kind) if hasattr(x, name)}


def has_variables(x: Any) -> bool:
    """Is it a function or a class of the user's?"""
    if inspect.isfunction(x):
        return not _is_a_library(x.__globals__.get("__name__", ""))
    return isinstance(x, type) and not _is_a_library(x.__module__)


def variables_of(x: Any) -> Iterator[Variable]:
    """A class's attributes, or what a function reads from enclosing functions and from modules."""
    if isinstance(x, type):
        for name, value in vars(x).items():
            if name == "__call__" or not name.startswith(("__", "_abc_")):
                path = f"{x.__name__}.{name}"
                yield Variable(path, value, partial(_set_in_class, x, name))
        return
    code, namespace = x.__code__, x.__globals__
    for name, cell in zip(code.co_freevars, x.__closure__ or ()):
        with suppress(ValueError):  # The variable has no value yet.
            yield from _with_attributes(
                Variable(name, cell.cell_contents, partial(setattr, cell, "cell_contents")), code
            )
    for name in _names_in(code, "LOAD_GLOBAL", "STORE_GLOBAL"):
        if name in namespace:
            variable = Variable(name, namespace[name], partial(namespace.__setitem__, name))
            yield from _with_attributes(variable, code)


def _with_attributes(variable: Variable, code: CodeType) -> Iterator[Variable]:
    """If it is a module of the user's, then those of its attributes that the code names."""
    yield variable
    module = variable.value
    if isinstance(module, ModuleType) and not _is_a_library(module.__name__):
        for name in _names_in(code, "LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR"):
            if name in vars(module):
                path = f"{variable.name}.{name}"
                yield Variable(path, vars(module)[name], partial(setattr, module, name))


def _set_in_class(kind: type, name: str, value: Any) -> None:
    if vars(kind).get(name) is not value:  # Some classes refuse any assignment.
        setattr(kind, name, value)


def _children(x: Any, path: str) -> list[tuple[str, Any]]:
    """A list is like a tuple, and an object's fields are like a dict's."""
    if isinstance(x, ModuleType) or is_generator(x):
        return []
    if is_tensor(x):
        return _of_a_tensor(x, path)
    if is_array(x):
        if getattr(x.dtype, "hasobject", False):
            raise TypeError(f"{path} is an array of objects: give its items in a list")
        return []
    if callable(x) or isinstance(x, classmethod | property):
        return _of_a_callable(x, path)
    fields = getattr(x, "__dict__", {}) | slots_of(x)
    items: list[tuple[Any, Any]]
    if isinstance(x, Mapping):
        items = [] if "__builtins__" in x else list(x.items())  # That is a whole namespace.
    elif isinstance(x, CONTAINERS):
        items = list(enumerate(x))
    elif not fields and isinstance(x, Iterable) and _hides_arrays(x):
        raise unknown(path, x)
    else:
        return [*((_field(path, name), value) for name, value in fields.items()), *_class_of(x)]
    # A Hugging Face output is a dict whose items are also its attributes.
    listed = {id(item) for _, item in items}
    items += [(k, v) for k, v in fields.items() if id(v) not in listed and not is_plain_value(v)]
    # An optimizer's state has tensors for keys, and those are told apart by their order.
    return [
        (f"{path}[{key if _is_a_name(key) else i!r}]", item) for i, (key, item) in enumerate(items)
    ]


def _of_a_tensor(x: Any, path: str) -> list[tuple[str, Any]]:
    found = {} if hasattr(x, "__tensor_flatten__") else dict(vars(x))
    if x.is_leaf and x.grad is not None:
        found["grad"] = x.grad
    return [(f"{path}.{name}", value) for name, value in found.items()]


def _of_a_callable(x: Any, path: str) -> list[tuple[str, Any]]:
    """Variables go by their own names."""
    if is_module(x):
        tables = [getattr(x, name).items() for name in MODULE_TABLES]
        fields = {name: value for table in tables for name, value in table}
        fields |= {name: value for name, value in vars(x).items() if name not in MODULE_TABLES}
        # `torch.compile` wraps a module, and its parameters have to keep their names.
        paths = [path if n == "_orig_mod" else f"{path}.{n}".removeprefix(".") for n in fields]
        return [*zip(paths, fields.values()), *_class_of(x)]
    if isinstance(x, partial):
        numbered = [(f"{path} argument {i}".strip(), value) for i, value in enumerate(x.args)]
        return [(path, x.func), *numbered, *x.keywords.items()]
    if has_variables(x):
        found = [(name, value) for name, value, _ in variables_of(x)]
        if isinstance(x, type):
            return [*found, *((base.__name__, base) for base in x.__bases__)]
        names = x.__code__.co_varnames[: x.__code__.co_argcount]
        defaults = zip(reversed(names), reversed(x.__defaults__ or ()))
        return [*found, *defaults, *(x.__kwdefaults__ or {}).items(), *vars(x).items()]
    if isinstance(x, type):
        return []
    if has_variables(type(x)):
        fields = getattr(x, "__dict__", {}) | slots_of(x)
        return [*((_field(path, name), value) for name, value in fields.items()), *_class_of(x)]
    # It is a library's, but it may be a method of the user's object, or wrap the user's function.
    inner = [
        inspect.getattr_static(x, name, None) is not None and getattr(x, name) for name in WRAPPED
    ]
    return [
        (path, item)
        for item in inner
        if callable(item) or hasattr(item, "__dict__") or isinstance(item, CONTAINERS)
    ]


def _class_of(x: Any) -> list[tuple[str, Any]]:
    return [(type(x).__name__, type(x))] if has_variables(type(x)) else []


def _field(path: str, name: str) -> str:
    return f"{path}[{name!r}]" if path else name


def _is_a_name(key: Any) -> bool:
    return all(map(_is_a_name, key)) if isinstance(key, tuple) else is_plain_value(key)


@cache
def _is_a_library(module: str) -> bool:
    """What its functions and classes keep is their own affair, such as a cache of compiled code."""
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    is_installed = {"site-packages", "dist-packages"} & set(PurePath(file).parts)
    return bool(is_installed) or str(module).partition(".")[0] in LIBRARIES


def _hides_arrays(x: Any, steps: int = 4) -> bool:
    """Python's garbage collector knows what an iterator or a view refers to."""
    if is_array(x):
        return True
    is_namespace = isinstance(x, dict) and "__builtins__" in x
    if not steps or is_namespace or isinstance(x, type | ModuleType):
        return False
    return any(_hides_arrays(inner, steps - 1) for inner in gc.get_referents(x))


@cache
def _slot_names(kind: type) -> list[str]:
    return [
        name
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, MemberDescriptorType)
    ]


@cache
def _names_in(code: CodeType, *instructions: str) -> list[str]:
    names = [step.argval for step in dis.get_instructions(code) if step.opname in instructions]
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    names += [name for constant in inner for name in _names_in(constant, *instructions)]
    return list(dict.fromkeys(names))
