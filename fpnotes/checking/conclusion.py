"""From a tally to a report. Whatever the report will show is replayed, and confirmed by mpmath."""

from collections.abc import Callable

import numpy as np

from fpnotes.checking.calling import Batch, Inputs
from fpnotes.checking.calls.kernel import Caller
from fpnotes.checking.examples import pasteable
from fpnotes.checking.judge import FAULTS, Kind, Verdict, has
from fpnotes.checking.remedy import smallest_remedy
from fpnotes.checking.report import Finding, Picture, Report, counted
from fpnotes.checking.shrink import Replay, shrink
from fpnotes.checking.spec import NothingJudged, Seen, Spec, Trial, ValueSpec
from fpnotes.checking.tally import JUDGED, TESTED, Example, Incident, Tally, held, patterns, present
from fpnotes.numbers.arrays import type_of, widen, with_poison
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.text import written
from fpnotes.numbers.types import Array, FloatType

LONG_ROW = 12  # elements


def conclude(caller: Caller, spec: Spec, tally: Tally, exhaustive: bool) -> Report:
    tested = tally.count(TESTED)
    if not tested:
        raise ValueError(f"no input was found that the spec admits ({spec.title}): check `where`")
    if not tally.count(JUDGED):
        raise NothingJudged(
            f"nothing was judged: the reference leaves every result open ({spec.title})"
        )
    counts = {kind: tally.count(kind) for kind in FAULTS if kind in tally.faults}
    replays = {k: shrink(caller, spec, _example(tally, k), k) for k in counts if k & ~tally.waived}
    with ieee_arithmetic():
        findings = [_finding(spec, kind, tally, replay) for kind, replay in replays.items()]
        findings += [_incident(k, x) for k, x in tally.incidents.items() if k not in tally.waived]
        max_ulp, worst = _worst(spec, tally.worst, lambda verdict: verdict.error)
        lines, picture = _head(spec, tally, counts), _picture(spec, tally, counts)
    is_repeatable = all(replay.is_repeatable for replay in replays.values())
    return Report(
        tested,
        # The inputs of a call that raised were never judged.
        exhaustive and Kind.raises not in tally.incidents,
        max_ulp,
        None if worst is None else tuple(x[0] for x in worst.inputs),
        findings,
        spec.title,
        tuple(lines),
        picture,
        smallest_remedy(spec, tally) if findings and is_repeatable else None,
        _noun=spec.noun,
    )


def _head(spec: Spec, tally: Tally, counts: dict[Kind, int]) -> list[str]:
    lines = spec.summary([seen.details for seen in tally.seen if seen.details])
    free = 0 if lines else tally.count(Kind.free)
    error, case = _worst(spec, tally.worst_held, lambda verdict: held(verdict, tally.waived))
    if not lines and case and error:
        lines.append(_worst_line(error, case))
    for kind in tally.faults & tally.waived:
        lines.append(f"waived: {kind.name}, on {counted(counts[kind], spec.noun)}")
    for kind, incident in tally.incidents.items():
        if kind in tally.waived:
            lines.append(f"waived: {kind.name}, on {counted(incident.calls, 'call')}")
    if free:
        lines.append(f"left free by the reference: results on {counted(free, 'input')}")
    if tally.stopped:
        lines.append(f"stopped early, since enough {spec.noun}s had failed")
    return lines + tally.notes


@ieee_arithmetic()
def _example(tally: Tally, kind: Kind) -> Example:
    """The simplest example. For an overflow, the smallest finite input that fails says more."""
    simplest = tally.simplest[kind]
    overflows = kind == Kind.infinity or any(np.isinf(widen(x)).any() for x in simplest.case.inputs)
    least = tally.least.get(kind)
    return least if overflows and least and least.order[0] <= simplest.order[0] else simplest


def _confirmed(spec: Spec, case: Trial) -> Trial:
    batch = Batch(case.inputs)
    if not isinstance(spec, ValueSpec):
        return case
    want = spec.exact(batch)
    if want is None:
        return case
    again = spec.judge(batch, (case.verdict.got, has(case.verdict.kinds, Kind.poison)), want)
    if present(again.kinds) != present(case.kinds):
        raise RuntimeError(f"a bug in fpnotes: float64 and mpmath disagree about {case}")
    return again


def _finding(spec: Spec, kind: Kind, tally: Tally, replay: Replay) -> Finding:
    case = _confirmed(spec, replay.case)
    notes = [replay.note] if replay.note else []
    if case.details:
        inputs = tuple(x[0, ...] for x in case.inputs)
        got, want, lines = case.details.shown(case.inputs, kind)
    else:
        inputs, want, lines = tuple(x[0] for x in case.inputs), case.verdict.want[0], []
        got = with_poison(case.verdict.got, has(case.verdict.kinds, Kind.poison))[0]
        if case.verdict.got.size > 1:
            place = tuple(np.argwhere(has(case.verdict.kinds[0], kind))[0].tolist())
            notes.insert(0, f"at result {list(place)}")
            lines = _one_element(inputs, got, want, place) if got.size > LONG_ROW else []
    return Finding(
        kind.name or "",
        tally.count(kind),
        inputs,
        got,
        want,
        _note="; ".join(notes),
        _examples=pasteable(replay.arguments) if replay.arguments else "",
        _lines=tuple(lines),
        _noun=spec.noun,
        _diagnosis=tuple(_diagnosis(spec, kind, tally, replay)),
    )


def _diagnosis(spec: Spec, kind: Kind, tally: Tally, replay: Replay) -> list[str]:
    if not replay.is_repeatable:
        return []
    seen = list(tally.seen)
    if replay.fails_alone:
        # The example that is shown may have been cut down below any size that failed before.
        case = replay.case
        sizes = spec.dimensions(Batch(case.inputs))
        seen.append(Seen(sizes, case.inputs, case.verdict.got, case.verdict.kinds, case.details))
    lines = spec.diagnosis(kind, seen)
    if tally.swept:
        # A sweep keeps counts and not inputs, so "only" rests on the sample that came before it.
        return [f"{line} (to judge by a sample)" if " only " in line else line for line in lines]
    return lines


def _one_element(inputs: Inputs, got: Array, want: Array, place: tuple[int, ...]) -> list[str]:
    """Show the element that fails, since the listing of a long result might leave it out."""
    lines = [f"input  {', '.join(map(written, inputs))}"]
    if inputs[0].shape == got.shape:
        lines.append(f"there  {', '.join(written(x[place]) for x in inputs)}")
    lines.append(f"got    {written(got[place], payload=False)}")
    return [*lines, f"want   {written(want[place], payload=False)}"]


def _incident(kind: Kind, incident: Incident) -> Finding:
    return Finding(
        kind.name or "",
        incident.calls,
        tuple(incident.arguments),
        None,
        None,
        _examples=pasteable(incident.arguments),
        _lines=tuple(incident.lines),
        _noun="call",
    )


def _worst(
    spec: Spec, candidates: list[Example], errors_of: Callable[[Verdict], Array]
) -> tuple[float, Trial | None]:
    cases = [_confirmed(spec, example.case) for example in candidates]
    sized = [(float(np.fmax.reduce(errors_of(c.verdict), axis=None, initial=0)), c) for c in cases]
    return min(
        sized,
        key=lambda e: (-e[0], e[1].inputs[0].size, patterns(e[1].inputs)),
        default=(0.0, None),
    )


def _worst_line(error: float, case: Trial) -> str:
    unit = " ULP" if isinstance(type_of(case.verdict.got), FloatType) else ""
    if case.inputs[0].ndim > 1:
        return f"worst error: {error:.6g}{unit}, on a row of {case.inputs[0].size}"
    return f"worst error: {error:.6g}{unit}, at {', '.join(written(x[0]) for x in case.inputs)}"


def _picture(spec: Spec, tally: Tally, counts: dict[Kind, int]) -> Picture:
    tolerance = spec.tolerance() if isinstance(spec, ValueSpec) else None
    picture = Picture(counts, tally.waived, tolerance.ulp if tolerance else 0)
    if len(spec.axes) > 1 or not tally.points:
        return picture
    x = np.concatenate([trial.inputs[0] for trial in tally.points])
    verdict = Verdict(*map(np.concatenate, zip(*(trial.verdict for trial in tally.points))))
    floats = all(isinstance(type_of(array), FloatType) for array in (x, verdict.got))
    if not floats or not np.isfinite(widen(x)).any():
        return picture
    return picture._replace(x=x, error=held(verdict, tally.waived), kinds=verdict.kinds)
