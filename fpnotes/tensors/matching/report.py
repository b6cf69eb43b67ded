"""The report of one call of `assert_matches`."""

import math
from dataclasses import replace
from typing import Any

from fpnotes.checking.calls.walker import form
from fpnotes.checking.judge import Kind
from fpnotes.checking.report import ErrorMap, Picture, Report, counted
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.items import module_of
from fpnotes.tensors.allowance.allowance import Codes
from fpnotes.tensors.allowance.judged import Judged, in_ulps, unseen_lines
from fpnotes.tensors.matching.call import JudgedCall

LISTED = 8  # A report has lines for so many outputs, and shows so many findings.
MAP_CELLS = 256  # along each side


@ieee_arithmetic()
def report_of(call: JudgedCall, title: str, more_lines: list[str]) -> Report:
    findings, evaluation = call.faults, call.wanted.evaluation
    lines = [f"arguments: {call.arguments}"]
    lines += [] if findings else _outputs(call)
    lines += [*_waived(call), *call.notes]
    lines += evaluation.doubts([call.number_of(output) for output, _ in call.judged])
    lines += unseen_lines(evaluation.unseen)
    differing = call.pairing.differing_weights() if findings else []
    if differing:
        lines.append(
            f"the two sides have different values in {_some(differing)}: copy the weights over"
        )
    if len(findings) > LISTED:
        lines.append(f"shown: {LISTED} of {len(findings)} findings")
    return Report(
        tested=1,
        exhaustive=False,
        max_ulp=max((judged.max_ulp for _, judged in call.judged), default=0.0),
        worst_input=call.arguments.args,
        findings=[replace(f, inputs=call.arguments.args) for f in findings[:LISTED]],
        _title=title,
        _summary=(*lines, *more_lines),
        _picture=_picture(call),
        _noun="call",
        _extent="the arguments that you gave",
    )


def _outputs(call: JudgedCall) -> list[str]:
    """A line for each of the first outputs, and for each that has elements with no answer."""
    lines, unlisted = [], 0
    for number, (output, judged) in enumerate(call.judged):
        if number >= LISTED and not judged.free:
            unlisted += 1
            continue
        lines.append(f"{output.name}: {form(output.got)}, {_tightness(judged)}")
        if judged.free:
            lines[-1] += f"; {judged.free:,} not judged, where the reference has no answer"
    return [*lines, f"and {unlisted} more, all judged"] if unlisted else lines


def _tightness(judged: Judged) -> str:
    if isinstance(judged.allowance, Codes):
        tied = judged.allowance.ties()
        return f"exact, but for {counted(tied, 'element')} at a tie" if tied else "exact"
    ulps = judged.sample and judged.sample.typical_ulps()
    if ulps:
        return f"typically {in_ulps(ulps)} allowed"
    return "zero, but for rounding" if judged.sample and judged.sample.is_zero else "exact"


def _waived(call: JudgedCall) -> list[str]:
    overwrites = len(call.findings) - len(call.faults)
    lines = [f"waived: overwrite, of {counted(overwrites, 'tensor')}"] if overwrites else []
    for kind in call.settings.waived:
        elements = sum(judged.counts.get(kind, 0) for _, judged in call.judged)
        if elements:
            lines.append(f"waived: {kind.name}, on {counted(elements, 'element')}")
    return lines


def _picture(call: JudgedCall) -> Picture | None:
    if not call.judged:
        return None

    def badness(judged: Judged) -> tuple[bool, float]:
        return bool(judged.faults & ~call.settings.waived), float(judged.scores.max())

    output, judged = max(call.judged, key=lambda pair: badness(pair[1]))
    shape = judged.allowance.shape
    cells = _pooled(_pooled(judged.scores.reshape(-1, shape[-1] if shape else 1)).T).T
    return Picture({}, Kind(0), 0, map=ErrorMap(output.name, shape, cells))


def _pooled(rows: Any) -> Any:
    """At most `MAP_CELLS` rows, each the largest of several."""
    xp, step = module_of(rows), math.ceil(len(rows) / MAP_CELLS)
    whole = len(rows) - len(rows) % step
    parts = [xp.amax(rows[:whole].reshape(-1, step, rows.shape[1]), 1)]
    return xp.concatenate(parts + ([xp.amax(rows[whole:], 0)[None]] if whole < len(rows) else []))


def _some(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more"
