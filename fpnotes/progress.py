"""A progress bar that only a person who is watching ever sees."""

import contextvars
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

from tqdm import tqdm

QUIET_START, INTERVAL = 0.5, 0.2  # seconds


@contextmanager
def progress(total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with the count so far. The bar is erased at the end."""
    screen, start, due = cache(_screen), time.monotonic(), QUIET_START

    def update(done: int) -> None:
        nonlocal due
        elapsed = time.monotonic() - start
        if elapsed >= due:
            due = elapsed + INTERVAL
            # Only tqdm's formatting: its bar starts a thread, and leaves a widget in a notebook.
            meter = tqdm.format_meter(done, total, elapsed, 76, unit="", unit_scale=total > 9999)
            screen()(meter)

    try:
        yield update
    finally:
        if due > QUIET_START:
            screen()("")


@contextmanager
def waiting(seconds: float) -> Iterator[None]:
    """A bar of the time that has gone, for work that cannot report on itself."""
    is_over, start = threading.Event(), time.monotonic()

    def tick() -> None:
        with progress(math.ceil(seconds) if seconds < math.inf else 0) as update:
            while not is_over.wait(INTERVAL):
                update(int(min(time.monotonic() - start, seconds)))

    # A notebook keeps the current cell in the context.
    thread = threading.Thread(target=contextvars.copy_context().run, args=[tick])
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()


def _screen() -> Callable[[str], object]:
    ipython = sys.modules.get("IPython")
    kernel = getattr(ipython.get_ipython(), "kernel", None) if ipython else None
    # A front end with a person at it accepts input; nbval, nbclient and papermill do not.
    if kernel and kernel.get_parent().get("content", {}).get("allow_stdin"):
        handle = _display_for(kernel.get_parent()["header"]["msg_id"])
        return lambda text: handle.update({"text/plain": text} if text else {}, raw=True)
    if sys.stderr and sys.stderr.isatty():
        return lambda text: print(f"\r{text:76}\r", end="", file=sys.stderr, flush=True)
    return lambda text: None


@lru_cache(maxsize=1)
def _display_for(request: str) -> Any:
    """A notebook can empty an output but cannot remove it, so the bars of a cell share one."""
    from IPython.display import display

    return display(display_id=True)
