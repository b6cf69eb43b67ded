"""Seeing that what was compiled is what runs. All our uses of dynamo's internals are here."""

import os
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from fpnotes.checking.calling import CannotCheck
from fpnotes.extras import require

T = TypeVar("T")

_LIFTED = dict.fromkeys(["cache_size_limit", "accumulated_cache_size_limit"], sys.maxsize)
_LIFTED |= {"fail_on_cache_limit_hit": True, "suppress_errors": False}
_EAGER = """torch runs {} eagerly, so its compiled code would go unchecked. If it met a recompile
limit or an error before, call torch.compiler.reset(). Drop any recompile_limit=, eager stance,
TORCHDYNAMO_DISABLE or TORCH_COMPILE_DISABLE. Otherwise, fullgraph=True makes torch say why."""
_COMPILED = "get_compiler_config", "_compiled_call_impl"  # left by torch.compile, Module.compile

_hits = ContextVar[list[bool]]("hits")  # did each of this call's looks for compiled code find it?
_lock = threading.Lock()
_saved: list[Any] = []  # the settings that threads share, once for each call that is open


def run_compiled(fn: Any, call: Callable[[], T]) -> tuple[T, bool]:
    """Do `call`, which runs `fn`, with no recompile limit, and say if any compiled code ran.

    It may be done twice.
    """
    torch = sys.modules["torch"]
    if "torch._dynamo" not in sys.modules:  # Then nothing is compiled, and it is slow to import.
        result = call()
        if "torch._dynamo" not in sys.modules:
            return result, False
        if require("torch._dynamo", "torch").utils.counters["unimplemented"]:
            torch.compiler.reset()  # That run may have met a limit, and all the cache is its own.
    return copy_context().run(_lifted, torch, fn, call)  # New torch keeps its settings there.


def _lifted(torch: Any, fn: Any, call: Callable[[], T]) -> tuple[T, bool]:
    dynamo, name = require("torch._dynamo", "torch"), getattr(fn, "__name__", type(fn).__name__)
    config, compiled = dynamo.config, dynamo.convert_frame.output_codes.seen
    watch: Any = getattr(torch._C._dynamo.eval_frame, "set_guard_complete_hook", None)
    hits: list[bool] = []
    _hits.set(hits)
    with _lock:
        old = {name: getattr(config, name) for name in _LIFTED if hasattr(config, name)}
        _saved.append(_saved[0] if _saved else (old, watch and watch(_note)))
    try:
        config.load_config({name: _LIFTED[name] for name in old})
        before, result = len(compiled), call()
    except getattr(dynamo.exc, "FailOnRecompileLimitHit", ()) as error:
        raise CannotCheck(_EAGER.format(name)) from error
    finally:
        with _lock:
            old, hook = _saved.pop()
            if not _saved:
                config.load_config(old)
                if watch:
                    watch(hook)
    # Each miss has to end in new code, and what is visibly compiled has to run some.
    due = hits.count(False) if hits or not watch else _is_compiled(torch, fn)
    if len(compiled) - before < due or os.environ.get("TORCHDYNAMO_DISABLE") == "1":
        raise CannotCheck(_EAGER.format(name))
    return result, bool(hits) or len(compiled) > before


def _note(hit: bool) -> bool:
    _hits.get([]).append(hit)
    return hit


def _is_compiled(torch: Any, fn: Any) -> bool:
    parts = fn.modules() if isinstance(fn, torch.nn.Module) else [getattr(fn, "func", fn)]
    return any(getattr(part, mark, None) for part in parts for mark in _COMPILED)
