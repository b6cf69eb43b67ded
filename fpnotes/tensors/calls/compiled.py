"""Seeing that what was compiled is what runs. All our uses of dynamo's internals are here."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from types import FrameType
from typing import Any, TypeVar

from fpnotes.checking.calling import CannotCheck
from fpnotes.extras import require

T = TypeVar("T")

_NO_FALLBACK = {
    "cache_size_limit": sys.maxsize,
    "accumulated_cache_size_limit": sys.maxsize,
    "fail_on_cache_limit_hit": True,
    "suppress_errors": False,
}
_MARKS = "get_compiler_config", "_compiled_call_impl"  # left by torch.compile, Module.compile
_EAGER = """torch runs {} eagerly, so its compiled code would go unchecked. If it met a recompile
limit or an error before, call torch.compiler.reset(). Drop any recompile_limit=, eager stance,
TORCHDYNAMO_DISABLE or TORCH_COMPILE_DISABLE. Otherwise, fullgraph=True makes torch say why."""
_PROFILED = """under a profiler, this release of torch cannot show whether compiled code ran.
Stop the profiler, or upgrade torch."""


@dataclass
class _Seen:
    """What torch did in one call, with the functions that it already had code for."""

    hits: int = 0  # Compiled code fitted the arguments.
    misses: int = 0  # None fitted, so torch has to compile more.
    fell_back: bool = False  # The original function ran instead.


_seen = ContextVar[_Seen]("seen")


def run_compiled(fn: Any, call: Callable[[], T]) -> tuple[T, bool]:
    """Do `call`, which runs `fn`, with no recompile limit, and say if any compiled code ran.

    It may be done twice.
    """
    if "torch._dynamo" not in sys.modules:  # Then nothing is compiled, and it is slow to import.
        result = call()
        if "torch._dynamo" not in sys.modules:
            return result, False
        if _dynamo().utils.counters["unimplemented"]:
            # That run may have met a limit, and all the cache is its own.
            sys.modules["torch"].compiler.reset()
    return copy_context().run(_run_watched, fn, call)  # New torch keeps its settings there.


def _run_watched(fn: Any, call: Callable[[], T]) -> tuple[T, bool]:
    dynamo, seen = _dynamo(), _Seen()
    _seen.set(seen)
    eager = CannotCheck(_EAGER.format(getattr(fn, "__name__", type(fn).__name__)))
    compiled_codes = dynamo.convert_frame.output_codes.seen
    count_before = len(compiled_codes)
    try:
        with _settings.changed(), _watching_frames(seen):
            result = call()
    except dynamo.exc.FailOnRecompileLimitHit as error:
        raise eager from error

    newly_compiled = len(compiled_codes) - count_before
    ran_compiled = seen.hits > 0 or newly_compiled > 0
    if seen.fell_back or seen.misses > newly_compiled:
        raise eager
    if not ran_compiled and _is_visibly_compiled(fn):
        raise eager
    if os.environ.get("TORCHDYNAMO_DISABLE") == "1":  # Then torch.compile leaves no mark.
        raise eager
    return result, ran_compiled


def _is_visibly_compiled(fn: Any) -> bool:
    is_module = isinstance(fn, sys.modules["torch"].nn.Module)
    parts = fn.modules() if is_module else [getattr(fn, "func", fn)]
    return any(getattr(part, mark, None) for part in parts for mark in _MARKS)


class _Settings:
    """Threads share some of dynamo's settings, so only the last call to end puts them back."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open_calls = 0
        self._users_config: dict[str, Any] = {}
        self._users_hook: Any = None

    @contextmanager
    def changed(self) -> Iterator[None]:
        config, set_hook = _dynamo().config, _lookup_hook_setter()
        names = [name for name in _NO_FALLBACK if hasattr(config, name)]
        with self._lock:
            if not self._open_calls:
                self._users_config = {name: getattr(config, name) for name in names}
                self._users_hook = set_hook(_note_lookup) if set_hook else None
            self._open_calls += 1
        try:
            config.load_config({name: _NO_FALLBACK[name] for name in names})
            yield
        finally:
            with self._lock:
                self._open_calls -= 1
                if not self._open_calls:
                    config.load_config(self._users_config)
                    if set_hook:
                        set_hook(self._users_hook)


_settings = _Settings()


def _lookup_hook_setter() -> Any:
    """None in an old torch, which does not tell of its looks for compiled code."""
    return getattr(sys.modules["torch"]._C._dynamo.eval_frame, "set_guard_complete_hook", None)


def _note_lookup(is_hit: bool) -> bool:
    seen = _seen.get(_Seen())  # A thread that is not being checked looks too.
    if is_hit:
        seen.hits += 1
    else:
        seen.misses += 1
    return is_hit


@contextmanager
def _watching_frames(seen: _Seen) -> Iterator[None]:
    """Where torch has no hook, Python tells which code runs: the compiled, or its original."""
    dynamo = _dynamo()
    compiled = dynamo.convert_frame.output_codes
    if _lookup_hook_setter() or not compiled.seen:
        yield
        return
    original_ids = set(map(id, list(dynamo.utils.orig_code_map.values.values())))
    wrappers_globals = vars(dynamo.eval_frame)

    def note_frame(frame: FrameType, event: str, _: Any) -> None:
        if event != "call":
            return
        if id(frame.f_code) in compiled.seen_ids:
            seen.hits += 1
        elif id(frame.f_code) in original_ids:
            # An original may be called by itself, or under torch.compiler.disable.
            wrapper = frame.f_back
            while wrapper and wrapper.f_globals is not wrappers_globals:
                wrapper = wrapper.f_back
            # Of dynamo's wrappers, only that of torch.compile holds a callback.
            if wrapper and "callback" in wrapper.f_code.co_freevars:
                seen.fell_back = True

    users_profiler = sys.getprofile()
    if users_profiler is not None and not callable(users_profiler):  # It could not be put back.
        raise CannotCheck(_PROFILED)
    dynamo.eval_frame.skip_code(note_frame.__code__)  # Otherwise dynamo would compile it too.
    sys.setprofile(note_frame)
    try:
        yield
    finally:
        sys.setprofile(users_profiler)


def _dynamo() -> Any:
    return require("torch._dynamo", "torch")
