"""Looking for inputs on which a kernel is wrong."""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from fpnotes.checking import trials
from fpnotes.checking.calling import Kernel, require_kernel
from fpnotes.checking.inputs.axis import space_size
from fpnotes.checking.inputs.elementwise import QUICK_LIMIT, aim
from fpnotes.checking.inputs.rows import LENGTHS, aim_rows
from fpnotes.checking.report import Finding, Report, counted
from fpnotes.checking.specs.base import Spec
from fpnotes.checking.sweep import block_length, sweep
from fpnotes.checking.tally import Case, Tally
from fpnotes.checking.verdict import KINDS, waived_kinds
from fpnotes.numbers.arrays import type_of, widen, with_poison
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.text import written
from fpnotes.numbers.types import Array, FloatType

SWEEP_LIMIT = 1 << 32

Curve = tuple[Array, Array, Array]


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
        return _report(spec, _check_rows(kernel, spec, seed), waived, False, None)

    aimed = aim(spec, seed)
    inputs, sweeps = aimed.everything, exhaustive and size > QUICK_LIMIT
    length = block_length(spec) if sweeps else trials.body_length(len(inputs[0]))
    tally, curve = Tally(), None
    if len(inputs[0]):
        body = trials.in_body(kernel, spec, inputs, length)
        tally, curve = Tally.of(spec, *body), _curve(spec, body)
    if sweeps:
        tally = sweep(kernel, spec, tally.worst, executor)
    tally.merge(trials.in_tails(kernel, spec, aimed, min(length, trials.BODY)))
    return _report(spec, tally, waived, bool(exhaustive) or size <= QUICK_LIMIT, curve)


def _check_rows(kernel: Kernel, spec: Spec, seed: int) -> Tally:
    tally = Tally()
    for length in LENGTHS:
        if len((inputs := aim_rows(spec, length, seed))[0]):
            tally.merge(Tally.of(spec, *trials.trial(kernel, spec, inputs)))
    for kind, (key, case) in tally.simplest.items():
        tally.simplest[kind] = key, trials.shrunk(kernel, spec, case)
    return tally


@ieee_arithmetic()
def _curve(spec: Spec, body: trials.Trial) -> Curve | None:
    """What `Report.plot` draws: inputs, results, and errors, with inf for a fault of no size."""
    types = [*(axis.type for axis in spec.axes), type_of(body.got)]
    if len(types) > 2 or body.got.ndim > 1 or not all(isinstance(t, FloatType) for t in types):
        return None
    kind, error, _ = body.verdict
    error = np.where(np.isnan(error), np.where(kind < len(KINDS), np.inf, 0), error)
    finite = np.isfinite(widen(body.inputs[0]))
    got = with_poison(body.got, body.poison)
    return (body.inputs[0][finite], got[finite], error[finite]) if finite.any() else None


@ieee_arithmetic()
def _report(
    spec: Spec, tally: Tally, waived: frozenset[int], exhaustive: bool, curve: Curve | None
) -> Report:
    if not tally.tested:
        raise ValueError(f"no input was found that the spec admits ({spec.title}): check `where`")
    names, findings, summary = list(KINDS), [], []
    finalists = [_confirmed(spec, case) for case in tally.worst]
    worst = min(finalists, key=lambda case: (-case.error, case.patterns), default=None)
    worst_input = None if worst is None else tuple(x[0] for x in worst.inputs)
    if worst and worst.error > 0:
        at = ", ".join(written(x[0]) for x in worst.inputs)
        where = f"on a row of {worst.inputs[0].size}" if spec.rows else f"at {at}"
        unit = " ULP" if isinstance(type_of(worst.got), FloatType) else ""
        summary.append(f"worst error: {worst.error:.6g}{unit}, {where}")
    for kind, count in sorted(tally.counts.items()):
        if kind in waived:
            summary.append(f"waived: {names[kind]}, on {counted(count, 'input')}")
        else:
            case = _confirmed(spec, tally.simplest[kind][1])
            inputs = tuple(x[0] for x in case.inputs)
            findings.append(
                Finding(names[kind], count, inputs, case.result, case.want[0], case.note)
            )
    if curve and worst and np.isfinite(widen(worst.inputs[0])).all():
        x, got, error = curve  # a sweep may have found worse than the aimed inputs did
        curve = (
            np.append(x, worst.inputs[0]),
            np.ma.append(got, worst.got),
            np.append(error, worst.error),
        )
    max_ulp = worst.error if worst else 0.0
    return Report(
        tally.tested, exhaustive, max_ulp, worst_input, findings, spec.title, tuple(summary), curve
    )


def _confirmed(spec: Spec, case: Case) -> Case:
    """The case as mpmath sees it, if float64 was the one to judge it."""
    if not spec.screened:
        return case
    kind, error, want = spec.judge(case.inputs, case.got, case.poison, exactly=True)
    if kind[0] != case.kind:
        raise RuntimeError(f"a bug in fpnotes: float64 and mpmath disagree about {case}")
    return replace(case, want=want, error=float(error[0]))
