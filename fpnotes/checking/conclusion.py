"""From a tally to a report. mpmath confirms whatever the report will show."""

from dataclasses import replace

import numpy as np

from fpnotes.checking import trials
from fpnotes.checking.report import Finding, Report, counted
from fpnotes.checking.specs.base import Spec
from fpnotes.checking.tally import Case, Tally
from fpnotes.checking.verdict import KINDS
from fpnotes.numbers.arrays import type_of, widen, with_poison
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.text import written
from fpnotes.numbers.types import Array, FloatType

Curve = tuple[Array, Array, Array]


@ieee_arithmetic()
def error_curve(spec: Spec, body: trials.Trial) -> Curve | None:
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
def conclude(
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
