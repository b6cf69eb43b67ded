"""What a reader's NumPy function uses: the words in its code, and the arrays in a run."""

import dis
import inspect
import io
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from contextvars import ContextVar
from types import CodeType
from typing import Any
from unittest import mock

import numpy as np

from fpnotes.kernels import reduce
from fpnotes.numbers.types import Array

_WIDE_NAMES = "float64", "double", "longdouble", "float128", "f64", "f8", "d", "tolist", "item"


def computes_wider(answer: Callable[..., Any], x: Array) -> bool:
    """Does it use a float of more than 32 bits?"""
    if any(a.dtype.kind == "f" and a.itemsize > 4 for a in watch(answer, x)[0]):
        return True
    if any(word in (*_WIDE_NAMES, float, np.float64, np.longdouble) for word in mentions(answer)):
        return True
    return "float" in mentions(answer) and _widens_with_float(answer, x)


def _widens_with_float(answer: Callable[..., Any], x: Array) -> bool:
    """Is `float` used as a dtype, or called on an f32? `float(x.shape[-1])` widens nothing."""

    def refusing_f32(value: Any) -> float:
        if getattr(value, "dtype", None) == np.float32:
            raise TypeError("an f32 became a Python float")
        return float(value)

    # NumPy raises a TypeError too, if it is given this function as a dtype.
    with mock.patch.dict(inspect.unwrap(answer).__globals__, float=refusing_f32):
        try:
            answer(x.copy())
        except TypeError:
            return True
    return False


def folds_from_infinity(answer: Callable[..., Any], x: Array) -> bool:
    """Does it leave `fold` to choose the init of a maximum or a minimum?"""
    with mock.patch.object(reduce, "init_value", wraps=reduce.init_value) as default:
        answer(x.copy())
    return any(call.args[0] in ("maximum", "minimum") for call in default.call_args_list)


def flags_a_cast(answer: Callable[..., Any], x: Array) -> bool:
    """Does NumPy flag a conversion that does not fit? The answer's `errstate` cannot hide it."""
    if hasattr(answer, "trace"):  # A lowering gives poison instead, which a check sees.
        return False
    flags = io.StringIO()
    with (
        np.errstate(all="ignore", invalid="log", call=flags),
        mock.patch.object(np, "errstate", lambda **_: nullcontext()),
    ):
        inspect.unwrap(answer)(x.copy())  # `errstate` may be its decorator.
    return "in cast" in flags.getvalue()


def mentions(function: Any, seen: tuple[Any, ...] = ()) -> Iterator[Any]:
    """The names and constants in a reader's function, and in those of their own that it calls."""
    function = inspect.unwrap(function)
    if not inspect.isfunction(function) or function in seen:
        return
    yield from _in_code(function.__code__)
    outside = inspect.getclosurevars(function)
    for value in *outside.globals.values(), *outside.nonlocals.values():
        if getattr(value, "__module__", None) == function.__module__:
            yield from mentions(value, (*seen, function))
        elif isinstance(value, type | float | np.floating):
            yield value


def _in_code(code: CodeType) -> Iterator[Any]:
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            yield from _in_code(step.argval)
        elif step.opcode not in (*dis.haslocal, *dis.hasfree):  # Local names mean nothing.
            yield step.argval


_touched: ContextVar[list[Array]] = ContextVar("touched")
_converted: ContextVar[list[tuple[Array, Any]]] = ContextVar("converted")


def watch(answer: Callable[..., Any], x: Array) -> tuple[list[Array], list[tuple[Array, Any]]]:
    """The arrays that NumPy meets on the way from `x`, and each `astype` as values and a dtype."""
    _touched.set([]), _converted.set([])
    answer(x.copy().view(_Watched))
    return _touched.get(), _converted.get()


class _Watched(np.ndarray):
    def __array_ufunc__(self, ufunc: Any, method: str, *arguments: Any, **options: Any) -> Any:
        return _noted(getattr(ufunc, method), arguments, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return _noted(function, arguments, options)

    def astype(self, dtype: Any, *others: Any, **options: Any) -> Any:
        _converted.get().append((np.array(self), np.dtype(dtype)))
        return _noted(np.ndarray.astype, (self, dtype, *others), options)


def _noted(function: Any, arguments: Any, options: dict[str, Any]) -> Any:
    result = function(*_plain(arguments), **{name: _plain(x) for name, x in options.items()})
    results = result if isinstance(result, tuple) else (result,)
    _touched.get().extend(np.array(x) for x in (*arguments, *results) if isinstance(x, np.ndarray))
    watched = tuple(x.view(_Watched) if isinstance(x, np.ndarray) else x for x in results)
    return watched if isinstance(result, tuple) else watched[0]


def _plain(x: Any) -> Any:
    if type(x) in (tuple, list):
        return type(x)(map(_plain, x))
    return x.view(np.ndarray) if isinstance(x, _Watched) else x
