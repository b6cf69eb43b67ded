"""What a user's function and its arguments are called, for reports and messages."""

import inspect
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from fpnotes.checking.calls.walker import Arguments, form
from fpnotes.tensors.shadow.lines import users_line

# How CUDA, torch's CPU allocator on Unix and on Windows, C++, and cuBLAS or cuDNN say it.
_NO_MEMORY = (
    "out of memory",
    "can't allocate memory",
    "not enough memory",
    "bad_alloc",
    "alloc_failed",
)
# After one of these, CUDA refuses all further work in the process.
_FATAL = (
    "illegal memory access",
    "illegal instruction",
    "misaligned address",
    "device-side assert",
    "unspecified launch failure",
    "invalid program counter",
    "hardware stack error",
    "launch timed out",
)


def name_of(function: Any, otherwise: str) -> str:
    inner = getattr(function, "func", function)  # This sees through `functools.partial`.
    name = getattr(inner, "__name__", type(inner).__name__)
    return otherwise if name == "<lambda>" else name


def arguments_for(function: Any, args: Any, kwargs: Any) -> Arguments:
    """From what a user gives. A bare tensor stands for a tuple of one."""
    if not isinstance(kwargs, Mapping | None):
        raise TypeError(f"kwargs has to be a dict, not {form(kwargs)}. Put all arguments in args.")
    args = tuple(args) if isinstance(args, tuple | list) else (args,)
    return Arguments(args, dict(kwargs or {}), parameter_names(function, len(args)))


def parameter_names(function: Any, count: int) -> list[str]:
    """Of its first `count` parameters, as far as Python knows them."""
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
        names = [p.name for p in parameters if p.kind < p.VAR_POSITIONAL]
    except (TypeError, ValueError):  # A builtin has no signature.
        names = []
    return [*names, *(f"argument {i}" for i in range(len(names), count))][:count]


@contextmanager
def blaming(role: str, inputs: Callable[[], str]) -> Iterator[None]:
    """An exception from a user's function gets its role, and the inputs that made it."""
    try:
        yield
    except Exception as error:
        raise blamed(error, role, inputs()) from error


def blamed(error: Exception, role: str, inputs: str) -> Exception:
    line = users_line(reversed(list(traceback.walk_tb(error.__traceback__))))
    place = f" at {line}" if line else ""
    message = f"on {inputs}, the {role} raised {type(error).__name__}{place}: {error}"
    text = "\n".join([message, *getattr(error, "__notes__", ())])
    # Other exceptions may need more than a text to be made.
    is_simple = type(error).__module__ == "builtins" and not isinstance(error, UnicodeError)
    return (type(error) if is_simple else RuntimeError)(text)


def ends_the_context(error: BaseException) -> bool:
    return any(x in str(error).lower() for x in _FATAL)


def is_out_of_memory(error: BaseException) -> bool:
    """torch raises a `RuntimeError` for this, as it does for an op that it cannot do."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    return isinstance(error, RuntimeError) and any(x in str(error).lower() for x in _NO_MEMORY)
