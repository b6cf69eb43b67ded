"""Trying every input: blocks for the kernel, grouped into tasks for an executor."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import nullcontext
from typing import Any

from fpnotes.checking.calling import Batch, Kernel, call, call_on, require_form
from fpnotes.checking.inputs.axis import Consecutive, space_block
from fpnotes.checking.inputs.elementwise import SAMPLES, padded
from fpnotes.checking.judge import FAULTS
from fpnotes.checking.specs.elementwise import Elementwise
from fpnotes.checking.sweep.sieve import Sieve
from fpnotes.checking.tally import Tally
from fpnotes.numbers.arrays import split_poison
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.progress import progress

BLOCK = 1 << 18  # inputs in one call of the kernel
SMALL_BLOCK = 1 << 10  # for a spec that calls mpmath on every input
BLOCKS_IN_A_TASK = 32
MOST_THREADS = 4  # more would mostly wait for the interpreter's lock
MOST_PENDING = 256  # tasks handed to a caller's executor, which may be a cluster


class _Signals(threading.Event):
    """Tells tasks to stop, and collects their progress.

    That works only between threads. A task in another process gets a new, unconnected one.
    """

    def __init__(self) -> None:
        super().__init__()
        self.done: dict[int, int] = {}  # how many inputs each task has finished, by its start

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Signals, ()


class _NotRepeated(Exception):
    """A fault went away when the kernel ran alone, so the kernel is not thread-safe."""


def sweep(
    kernel: Kernel, spec: Elementwise, tally: Tally, executor: Executor | None, longest: int | None
) -> None:
    """Add every input to the tally of the aimed ones. A call gets at most `longest` of them."""
    length = min(BLOCK if spec.samples == SAMPLES else SMALL_BLOCK, longest or BLOCK)
    try:
        sieves = _sweep(kernel, spec, tally, executor, length, thread_count())
    except _NotRepeated:
        tally.notes.append(
            "not thread-safe: it failed only beside other calls, so one thread swept"
        )
        sieves = _sweep(kernel, spec, tally, None, length, threads=1)
    tally.keeps_every_input = False
    for sieve in sieves:
        tally.swept += sieve.counts
        trial = sieve.notable()
        if trial:
            tally.note(Batch(trial.inputs), trial)
            tally.keep(trial, {"length": length})


def _sweep(
    kernel: Kernel, spec: Any, tally: Tally, executor: Executor | None, length: int, threads: int
) -> list[Sieve]:
    size, signals = spec.size(), _Signals()
    is_alone = threads == 1 and not executor
    most_pending = MOST_PENDING if executor else 2 * threads
    starts = list(range(0, size, length * BLOCKS_IN_A_TASK))[::-1]
    pending: dict[Future[Sieve], range] = {}
    finished, confirmed = [], _Confirmed(kernel, spec, tally, length)
    pool = nullcontext(executor) if executor else ThreadPoolExecutor(threads, "fpnotes")
    with pool as running, progress(size) as show:
        try:
            while starts or pending:
                while starts and len(pending) < most_pending:
                    start = starts.pop()
                    span = range(start, min(start + length * BLOCKS_IN_A_TASK, size))
                    sieve = Sieve(spec, tally)
                    pending[running.submit(_task, kernel, sieve, span, length, signals)] = span
                wait(pending, 0.2, FIRST_COMPLETED)
                for future in [future for future in pending if future.done()]:  # or cancelled
                    span = pending.pop(future)
                    if not is_alone:
                        confirmed.require(future.result(), span, lambda: wait(pending))
                    finished.append(future.result())
                    signals.done[span.start] = len(span)
                show(sum(signals.done.copy().values()))
        finally:
            signals.set()
            for future in pending:
                future.cancel()
    return finished


class _Confirmed:
    """The kinds of fault that were seen with no other call running."""

    def __init__(self, kernel: Kernel, spec: Elementwise, tally: Tally, length: int) -> None:
        self.kernel, self.spec, self.tally, self.length = kernel, spec, tally, length
        self.kinds = tally.faults

    def require(self, sieve: Sieve, span: range, pause: Callable[[], object]) -> None:
        """If a task shows a new kind of fault, run it again alone, and require the same counts."""
        counts = sieve.counts
        new = [kind for kind in FAULTS if counts[kind] and kind not in self.kinds]
        if not new:
            return
        pause()
        again = _task(self.kernel, Sieve(self.spec, self.tally), span, self.length, _Signals())
        if any(again.counts[kind] != counts[kind] for kind in new):
            raise _NotRepeated
        self.kinds |= sum(new)


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MOST_THREADS)


def _task(kernel: Kernel, sieve: Sieve, span: range, length: int, signals: _Signals) -> Sieve:
    for start in span[::length]:
        if signals.is_set():
            return sieve
        _block(kernel, sieve, sieve.spec, start, min(start + length, span.stop), length)
        signals.done[span.start] = min(start + length, span.stop) - span.start
    sieve.finish()
    return sieve


def _block(
    kernel: Kernel, sieve: Sieve, spec: Elementwise, start: int, stop: int, length: int
) -> None:
    block = space_block(spec.axes, start, stop)
    with ieee_arithmetic():
        inputs = spec.admitted(block)
    count, out = len(inputs[0]), spec.result_type()
    if count == length and len(inputs) == 1 and out:
        # This is the usual case. It skips two copies, which cost a quarter as much as libm's exp.
        # A spec with no result type needs them: its reference might share the kernel's buffer.
        # The kernel may have overwritten its input, so the sieve makes the values again.
        result = split_poison(call_on(kernel, inputs))
        require_form(result[0], (length,), out.dtype)
        again: Any = Consecutive(spec.axes[0], start, length)
        sieve.add([again], result, count)
    elif count:
        inputs = padded(inputs, length)  # so that the kernel sees one shape
        sieve.add(inputs, call(kernel, Batch(inputs)), count)
