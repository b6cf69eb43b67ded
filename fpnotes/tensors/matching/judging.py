"""The verdict on one call of a kernel and its reference."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fpnotes.checking.calls.walker import form
from fpnotes.checking.judge import Kind, Verdict, has, judge
from fpnotes.checking.places import where_they_lie
from fpnotes.checking.report import ErrorMap, Finding, counted
from fpnotes.checking.tally import present
from fpnotes.numbers.arrays import type_of
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.types import Array, FloatType
from fpnotes.tensors.allowance import reading
from fpnotes.tensors.allowance.allowance import Allowed
from fpnotes.tensors.allowance.expectation import Expectation
from fpnotes.tensors.matching.pairing import Comparison, Output, Role

LEAST_RUNS = 4  # to say how tight a pass was
MAP_CELLS = 256  # along each side


@dataclass
class Judged:
    """One output."""

    output: Output
    findings: list[Finding]
    waived: dict[Kind, int]
    worst: float  # the largest error over its allowance
    max_ulp: float
    free: int
    map: ErrorMap
    tightness: str = ""
    passes_zeros: bool = False


@dataclass
class Judge:
    """A `thorough` one also measures the allowance, and the errors' root mean square."""

    comparison: Comparison
    atol: float
    waived: Kind
    thorough: bool
    on_run: Callable[[], None] = lambda: None
    judged: list[Judged] = field(default_factory=list)

    @ieee_arithmetic()
    def findings(self) -> list[Finding]:
        """Gradients are judged only if all else is right, since they would only repeat a fault."""
        expected = Expectation(self.comparison.evaluation, self.atol, counts=True)
        expected.on_run = self.on_run
        found = []
        for roles in (Role.RESULT, Role.WRITTEN), (Role.GRADIENT,):
            for output in self.comparison.outputs:
                if output.role in roles and output.got.size:
                    self.judged.append(self._judge(output, expected))
                    found += self.judged[-1].findings
            if found:
                break
        return found

    def _judge(self, output: Output, expected: Expectation) -> Judged:
        i, got = output.number, output.got.ravel()
        poison = None if output.poison is None else output.poison.ravel()
        verdict = expected.verdict(i, got, poison, LEAST_RUNS if self.thorough else 0)
        kinds, overall = present(verdict.kinds) & ~Kind.free, None
        if self.thorough and not kinds & ~self.waived and Kind.value not in self.waived:
            overall = expected.overall_error(i, verdict)
        allowed = expected.allowed(i, got)
        severities = reading.severities(verdict, allowed)
        judged = Judged(
            output,
            [_finding(output, kind, verdict, allowed) for kind in kinds & ~self.waived],
            {kind: int(np.count_nonzero(has(verdict.kinds, kind))) for kind in kinds & self.waived},
            float(severities[~has(verdict.kinds, self.waived)].max(initial=0)),
            float(np.fmax.reduce(verdict.error, initial=0)),
            int(np.count_nonzero(has(verdict.kinds, Kind.free))),
            _map(output, severities),
        )
        if overall and overall[0] > overall[1]:
            judged.findings.append(_small_errors(output, verdict, allowed, *overall))
        if self.thorough:
            judged.tightness = _tightness(allowed, expected.allowances[i].floor)
            judged.passes_zeros = _passes_zeros(expected, i, got, allowed)
        return judged


def _passes_zeros(expected: Expectation, i: int, got: Array, allowed: Allowed) -> bool:
    allowance, type = expected.allowances[i], type_of(got)
    if allowance.holds_indices or allowance.is_zero(type) or not allowance.passes_zeros(type):
        return False
    overall = expected.overall_error(i, judge(np.zeros_like(got), None, allowed))
    return not overall or overall[0] <= overall[1]


def _finding(output: Output, kind: Kind, verdict: Verdict, allowed: Allowed) -> Finding:
    wrong = has(verdict.kinds, kind).reshape(output.got.shape)
    worst = reading.worst(kind, verdict, allowed, wrong.shape)
    at = f"worst  at index {list(worst.place)}"
    if np.isfinite(worst.severity) and isinstance(allowed.type, FloatType):
        at += f", off by {_times(worst.severity)} times what is allowed"
    lines = f"in     {output.name}, {form(output.got)}: {where_they_lie(wrong)}", at, *worst.lines()
    count = int(np.count_nonzero(wrong))
    return Finding(
        kind.name or "",
        count,
        (),
        worst.got,
        worst.want,
        output.note,
        _lines=lines,
        _noun="element",
    )


def _small_errors(
    output: Output, verdict: Verdict, allowed: Allowed, error: float, limit: float
) -> Finding:
    at = int(reading.severities(verdict, allowed).argmax())
    worst = reading.element(Kind.value, at, verdict, allowed, output.got.shape)
    lines = (
        f"in     {output.name}, {form(output.got)}",
        f"rms    {error:.2f} times the typical error of rounding, and {limit:.2f} is allowed",
        f"worst  at index {list(worst.place)}",
        *worst.lines(),
    )
    meaning = "each error is small, but together they are too large"
    return Finding(
        "value",
        output.got.size,
        (),
        worst.got,
        worst.want,
        _lines=lines,
        _noun="element",
        _meaning=meaning,
    )


def _tightness(allowed: Allowed, floor: float) -> str:
    if not isinstance(allowed.type, FloatType) or allowed.type.width <= 8:
        tied = np.count_nonzero(allowed.low != allowed.high)
        return f"exact, but for {counted(int(tied), 'element')} at a tie" if tied else "exact"
    ulps, loose = reading.tightness(allowed, floor)
    parts = [f"typically {reading.in_ulps(float(np.median(ulps)))} allowed"] if ulps.size else []
    if loose.size and loose.mean() >= 0.05:
        parts.append(f"{loose.mean():.0%} loosely judged")
    return ", ".join(parts) or "exact"


def _map(output: Output, severities: Array) -> ErrorMap:
    cells = severities.reshape(-1, output.got.shape[-1] if output.got.ndim else 1)
    rows, columns = cells.shape
    for axis, length in enumerate(cells.shape):
        if length > MAP_CELLS:
            starts = np.arange(MAP_CELLS) * length // MAP_CELLS
            cells = np.maximum.reduceat(cells, starts, axis)
    return ErrorMap(output.name, rows, columns, cells)


def _times(ratio: float) -> str:
    return f"{ratio:,.0f}" if 100 <= ratio < 1e6 else f"{ratio:.3g}"
