"""Looking for inputs on which a kernel is wrong."""

from collections.abc import Iterable
from concurrent.futures import Executor

import numpy as np

from fpnotes.checking import trials
from fpnotes.checking.calling import Kernel, require_kernel
from fpnotes.checking.conclusion import conclude, error_curve
from fpnotes.checking.inputs.axis import space_size
from fpnotes.checking.inputs.elementwise import QUICK_LIMIT, aim
from fpnotes.checking.inputs.rows import LENGTHS, aim_rows
from fpnotes.checking.report import Report
from fpnotes.checking.specs.base import Spec
from fpnotes.checking.sweep import block_length, sweep
from fpnotes.checking.tally import Tally
from fpnotes.checking.verdict import waived_kinds

SWEEP_LIMIT = 1 << 32


def check(
    kernel: Kernel,
    spec: Spec,
    *,
    allow: str | Iterable[str] = (),
    exhaustive: bool = False,
    seed: int = 0,
    executor: Executor | None = None,
) -> Report:
    """Look for inputs on which `kernel`, a function of NumPy arrays, disagrees with `spec`.

    Up to 16 bits of input, every input is tried. Beyond that the check aims at hard inputs, which
    it derives from the type and the spec, and adds a sample that `seed` chooses. `exhaustive=True`
    tries every input, up to 2**32 of them, on threads or on `executor`. `allow` waives kinds of
    fault: poison, flush, nan_lost, nan_created, infinity, zero_sign, value.
    """
    __tracebackhide__ = True
    if not isinstance(spec, Spec):
        raise TypeError(f"check(kernel, spec) needs a spec from fpnotes.specs, not {spec!r}")
    require_kernel(kernel)
    waived, size = waived_kinds(allow), space_size(spec.axes)
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise ValueError(f"seed has to be an integer of 0 or more, not {seed!r}")
    if executor is not None and not isinstance(executor, Executor):
        raise TypeError(f"executor has to be a concurrent.futures.Executor, not {executor!r}")
    if exhaustive and spec.rows:
        raise ValueError("rows come in every length, so their check cannot be exhaustive")
    if exhaustive and size > SWEEP_LIMIT:
        raise ValueError(
            f"an exhaustive check is limited to 2**32 inputs, and this spec has about "
            f"2**{round(np.log2(float(size)))}: give it a narrower domain"
        )
    if spec.rows:
        return conclude(spec, _check_rows(kernel, spec, seed), waived, False, None)

    aimed = aim(spec, seed)
    inputs, sweeps = aimed.everything, exhaustive and size > QUICK_LIMIT
    length = block_length(spec) if sweeps else trials.body_length(len(inputs[0]))
    tally, curve = Tally(), None
    if len(inputs[0]):
        body = trials.in_body(kernel, spec, inputs, length)
        tally, curve = Tally.of(spec, *body), error_curve(spec, body)
    if sweeps:
        tally = sweep(kernel, spec, tally.worst, executor)
    tally.merge(trials.in_tails(kernel, spec, aimed, min(length, trials.BODY)))
    return conclude(spec, tally, waived, bool(exhaustive) or size <= QUICK_LIMIT, curve)


def _check_rows(kernel: Kernel, spec: Spec, seed: int) -> Tally:
    tally = Tally()
    for length in LENGTHS:
        if len((inputs := aim_rows(spec, length, seed))[0]):
            tally.merge(Tally.of(spec, *trials.trial(kernel, spec, inputs)))
    for kind, (key, case) in tally.simplest.items():
        tally.simplest[kind] = key, trials.shrunk(kernel, spec, case)
    return tally
