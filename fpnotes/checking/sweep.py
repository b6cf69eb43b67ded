"""Trying every input: blocks for the kernel, grouped into tasks for an executor."""

import os
import threading
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import nullcontext
from typing import Any

import numpy as np

from fpnotes.checking import sieve, trials
from fpnotes.checking.calling import Kernel, call_on
from fpnotes.checking.inputs.axis import Stretch, space_block, space_size
from fpnotes.checking.progress import progress
from fpnotes.checking.specs.base import Inputs, Spec, take
from fpnotes.checking.tally import Case, Tally, doubt_below
from fpnotes.numbers.encoding import to_bits
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.types import Array

BLOCK = 1 << 18  # inputs in one call of the kernel
SLOW_BLOCK = 1 << 10  # if each costs a call to mpmath
BLOCKS_IN_A_TASK = 32
JUDGED_AT_ONCE = 1 << 15
MOST_THREADS = 4  # more would mostly wait for the interpreter's lock
MOST_PENDING = 256  # tasks handed to a caller's executor, which may be a cluster


class _Stop(threading.Event):
    """Stops tasks on threads between blocks. A task in another process runs to its end."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Stop, ()


def block_length(spec: Spec) -> int:
    return SLOW_BLOCK if spec.slow else BLOCK


def sweep(kernel: Kernel, spec: Spec, worst: list[Case], executor: Executor | None) -> Tally:
    """The tally of every input. `worst` has the worst cases known so far.

    Knowing them lets a task ignore smaller errors. That changes how much is measured, never the
    result, so the order in which tasks end does not matter.
    """
    tally, size, stop = Tally(worst=worst), space_size(spec.axes), _Stop()
    stride, threads = block_length(spec) * BLOCKS_IN_A_TASK, thread_count()
    starts = list(range(0, size, stride))[::-1]
    pending: dict[Future[Tally], int] = {}
    done = 0
    pool = nullcontext(executor) if executor else ThreadPoolExecutor(threads, "fpnotes")
    with pool as running, progress(size) as show:
        try:
            while starts or pending:
                while starts and len(pending) < (MOST_PENDING if executor else 2 * threads):
                    span = range(starts[-1], min(starts.pop() + stride, size))
                    bar = _bar(spec, tally, span.start)
                    pending[running.submit(_task, kernel, spec, span, bar, stop)] = len(span)
                for future in wait(pending, 0.2, FIRST_COMPLETED).done:
                    done += pending.pop(future)
                    tally.merge(future.result())
                show(done)
        finally:
            stop.set()
            for future in pending:
                future.cancel()
    return tally


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MOST_THREADS)


def _bar(spec: Spec, tally: Tally, start: int) -> sieve.Bar:
    if not tally.worst:
        return sieve.Bar(-1, False)
    top, first = tally.worst[0], space_block(spec.axes, start, start + 1)
    patterns = (1, *(to_bits(x, axis.type).tolist() for x, axis in zip(first, spec.axes)))
    taken = top.error == 0.5 and top.patterns < patterns
    return sieve.Bar(max(doubt_below(top.error), 0), taken)


def _task(kernel: Kernel, spec: Spec, span: range, bar: sieve.Bar, stop: _Stop) -> Tally:
    tally, length, tested = Tally(), block_length(spec), 0
    held: list[tuple[Any, ...]] = []  # suspects wait here, to be judged many at a time
    for start in span[::length]:
        if stop.is_set():
            break
        full, count, got, poison = _run_block(kernel, spec, start, min(start + length, span.stop))
        if not count:
            continue
        # A task's first block is judged whole where errors of 0 tie, to find the lowest such input.
        plain = poison is not None or (spec.restricted and not tested and bar.error <= 0)
        index = None if plain else sieve.suspects(spec, full, got, bar)
        tested += count
        if index is None:
            full = take(full, slice(None))
            block = trials.Trial(full, got, poison, spec.judge(full, got, poison))
            tally.merge(Tally.of(spec, *block.part(slice(count))))
        elif (index := index[index < count]).size:
            held.append((*take(full, index), got[index]))
            if sum(len(part[0]) for part in held) >= JUDGED_AT_ONCE:
                _judge(spec, held, tally, stop)
    _judge(spec, held, tally, stop)
    tally.tested = tested
    return tally


def _run_block(kernel: Kernel, spec: Spec, start: int, stop: int) -> tuple[Any, int, Any, Any]:
    """The inputs, padded to one length; how many are not padding; the results; their poison."""
    inputs, length = space_block(spec.axes, start, stop), block_length(spec)
    if spec.out and not spec.restricted and len(inputs) == 1 and stop - start == length:
        # The usual case, with no copies: two would cost a quarter of what libm's exp does.
        # (A spec with no `out` calls a reference, which might share the kernel's buffer.)
        got, poison = call_on(kernel, inputs)
        spec.require_form(inputs, got)
        return [Stretch(spec.axes[0], start, length)], length, got, poison
    if spec.restricted:
        with ieee_arithmetic():
            inputs = take(inputs, spec.admits(inputs))
    if not (count := len(inputs[0])):
        return None, 0, None, None
    full = trials.padded(inputs, length)
    return full, count, *trials.run(kernel, spec, full)


def _judge(spec: Spec, held: list[tuple[Array, ...]], tally: Tally, stop: _Stop) -> None:
    columns: Inputs = [np.concatenate(column) for column in zip(*held)]
    held.clear()
    for start in range(0, len(columns[0]) if columns else 0, JUDGED_AT_ONCE):
        if not stop.is_set():
            *inputs, got = take(columns, slice(start, start + JUDGED_AT_ONCE))
            tally.merge(Tally.of(spec, inputs, got, None, spec.judge(inputs, got, None)))
