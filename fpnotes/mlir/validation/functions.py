"""The verdict on one function: the weakest of those on its parts, put in the function's terms."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fpnotes.checking.report import Finding, Report
from fpnotes.checking.spec import describe
from fpnotes.mlir.reading.literals import element_type
from fpnotes.mlir.reading.reader import Shape
from fpnotes.mlir.reading.syntax import Function
from fpnotes.mlir.reading.tokens import spelt
from fpnotes.mlir.reading.unrolling import Call, arguments_of, form
from fpnotes.mlir.validation.pairing import Case, Lost, Pairing, WrongShapes, pair
from fpnotes.mlir.validation.programs import compare, cost
from fpnotes.mlir.validation.tolerances import Tolerances
from fpnotes.numbers.arrays import with_poison
from fpnotes.numbers.text import decimal, listed, written

_METHODS = ["sampled", "exhaustive", "proved"]


class Judged(NamedTuple):
    """A report, or else the reason why there is none."""

    name: str
    report: Report | None
    reason: str = ""
    lost: bool = False  # A tool broke, or the passes left something that we cannot read.


def judge_function(
    old: Function, after: list[Function] | str, tolerances: Tolerances, passes: str
) -> Judged:
    """`after` has the functions that the passes gave, or says why they gave none."""
    try:
        try:
            new = _counterpart(old, after)
        except Lost:
            pair(old, old)  # If we could not have judged it anyway, then nothing is lost.
            raise
        report, which = _weakest(new, old, tolerances)
    except ValueError as error:
        is_lost = isinstance(error, Lost) and not (old.private and str(error) == _GONE)
        return Judged(old.name, None, str(error), is_lost)
    summary = report._summary
    if spelt([new.body]) == spelt([old.body]):
        summary = "the passes left it as it was", *summary
    title = f"@{old.name}{which} after {passes}, on {report._title}"
    return Judged(old.name, replace(report, _title=title, _summary=summary))


_GONE = "it is gone after the passes"


def _counterpart(old: Function, after: list[Function] | str) -> Function:
    signature = _signature(old)
    if isinstance(after, str):
        raise Lost(after)
    same = [f for f in after if (f.name, f.place) == (old.name, old.place)]
    if len(same) != 1:
        raise Lost(_GONE)
    try:
        if _signature(same[0]) != signature:
            raise ValueError("its arguments or results have other types")
    except ValueError as error:
        raise Lost(f"after the passes, {error}") from error
    return same[0]


def _signature(function: Function) -> Any:
    return [form(type) for _, type in arguments_of(function)], [*map(form, function.result_types)]


def _weakest(new: Function, old: Function, tolerances: Tolerances) -> tuple[Report, str]:
    """The report, and words that say which result it is about."""
    types = [type for _, type in arguments_of(old)]
    domains = tolerances.domains([element_type(type) for type in types]) if types else []
    pairing = pair(new, old)
    if pairing.wrong_shapes:
        return _on_shapes(pairing.wrong_shapes), ""
    cases, changed = list(pairing.cases.values()), pairing.changed
    total, reports = sum(cost(x.part.new, x.part.old) for x in changed), []
    for case in changed or cases[:1]:
        part = case.part
        own = replace(tolerances, domain=[domains[i] if i >= 0 else None for i in part.owners])
        report = compare(part.new, part.old, own, cost(part.new, part.old) / max(total, 1))
        reports.append(_in_its_terms(report, case, pairing, types, tolerances))
        if not report:
            is_one_of_many = part.element and len(old.result_types) > 1
            which = f", result {part.element.result}," if part.element and is_one_of_many else ""
            return reports[-1], which
    weakest = min(reports, key=lambda report: _METHODS.index(report.method))
    worst = max(reports, key=lambda report: report.max_ulp)
    report = replace(
        worst if worst.max_ulp else weakest,
        tested=sum(report.tested for report in reports),
        exhaustive=weakest.exhaustive,
    )
    return replace(report, _summary=(*_coverage(pairing), *report._summary)), ""


def _coverage(pairing: Pairing) -> list[str]:
    """Which sizes the verdict is about."""
    calls, words = pairing.calls, []
    if calls[0].dynamic:
        what = "sizes and loop bounds" if calls[0].pinned else "sizes"
        numbers = sorted({number for call in calls for number in call.dynamic})
        sample = f", in {len(calls)} of their combinations" if pairing.is_sample else ""
        words.append(f"for dynamic {what} of {_and(numbers)}{sample}")
    scales = sorted({call.vscale for call in calls})
    if scales != [1]:
        words.append(f"for a vscale of {_and(scales)}")
    return words


def _and(numbers: Sequence[int]) -> str:
    *others, last = map(str, numbers)
    return f"{', '.join(others)} and {last}" if others else last


def _on_shapes(wrong: WrongShapes) -> Report:
    got = wrong.got if isinstance(wrong.got, str) else _shapes(wrong.got)
    lines = f"input  {_call(wrong.call)}", f"got    {got}", f"want   {_shapes(wrong.want)}"
    return Report(1, False, 0.0, None, [Finding("value", 1, (), None, None, _lines=lines)], "sizes")


def _shapes(shapes: Sequence[Shape]) -> str:
    return ", ".join(f"shape {list(shape)}" for shape in shapes)


def _call(call: Call) -> str:
    return ", ".join(
        str(call.pinned[place]) if place in call.pinned else _shapes([shape])
        for place, shape in enumerate(call.shapes)
    )


def _in_its_terms(
    report: Report, case: Case, pairing: Pairing, types: list[str], tolerances: Tolerances
) -> Report:
    """A part's report speaks of scalars. If it has several of one argument, show the arrays."""
    part, call = case.part, case.call
    notes = [f"with {_call(call)}"] if call.dynamic else []
    if part.element and report.findings:
        result = case.old.results[part.element.result]
        if pairing.copies[part.key()] < result.size and not case.old.reader.is_one_element:
            place = np.unravel_index(part.element.position, result.shape)
            notes.append(f"at {list(map(int, place))} of the result")
    is_by_element = sorted(part.owners) == list(range(len(types))) and not call.pinned
    findings = []
    for finding in report.findings:
        finding = replace(finding, _note="; ".join(filter(None, [*notes, finding._note])))
        if not is_by_element:
            inputs = _arrays(finding.inputs, case)
            lines = (
                f"input  {', '.join(map(_nested, inputs)) or 'none'}",
                f"got    {written(finding.got, payload=False)}",
                f"want   {written(finding.want, payload=False)}",
            )
            finding = replace(finding, inputs=inputs, _lines=lines, _diagnosis=())
        findings.append(finding)
    if is_by_element:
        return replace(report, findings=findings)
    ulp, atol = tolerances.limits(part.old.result_type)
    return replace(
        report,
        findings=findings,
        worst_input=report.worst_input and _arrays(report.worst_input, case),
        _title=f"{', '.join(types) or 'no arguments'}, {describe(ulp or 'exactly', atol)}",
        _summary=tuple(line.partition(", at ")[0] for line in report._summary),
    )


def _arrays(scalars: Sequence[Any], case: Case) -> tuple[Any, ...]:
    """A whole call. The elements that the part does not read repeat one that it does."""
    given, arrays = dict(zip(case.part.inputs, scalars)), []
    for place, numbers in enumerate(case.old.arguments):
        own = [x for x, owner in zip(scalars, case.part.owners) if owner == place]
        items = [given.get(number, own[0]) for number in numbers.flat]
        dtype = case.old.program.argument_types[numbers.flat[0]].dtype if items else float
        if place in case.call.pinned:
            items = [case.call.pinned[place]]
        data = np.array([0 if x is np.ma.masked else x for x in items], dtype)
        is_poison = np.array([x is np.ma.masked for x in items], bool)
        arrays.append(with_poison(data, is_poison).reshape(numbers.shape))
    return tuple(arrays)


def _nested(array: Any) -> str:
    if not array.ndim:
        return decimal(array[()])
    if array.ndim == 1 or array.size > 32:
        return listed(array.ravel(), decimal)
    return f"[{', '.join(map(_nested, array))}]"
