"""Does one program refine another? An easy proof comes first, then a check, then a hard proof."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fpnotes.checking.check import check
from fpnotes.checking.inputs.axis import Axis
from fpnotes.checking.judge import FAULTS, Kind, waived_kinds
from fpnotes.checking.report import Finding, Report
from fpnotes.checking.spec import NothingJudged, describe
from fpnotes.ir.choices import choice_width, choosing, variants
from fpnotes.ir.graph import Step
from fpnotes.ir.orders import other_orders, poison_where_order_matters, rounds_in_any_order
from fpnotes.ir.program import Program, outcome
from fpnotes.ir.proof.congruence import is_same_expression
from fpnotes.ir.proof.isolated import find_witness
from fpnotes.ir.proof.refinement import Witness, as_arrays, within
from fpnotes.ir.proof.theory import Inexpressible, Undecided
from fpnotes.ir.slicing import each_result, may_trap
from fpnotes.mlir.validation.agreement import disagreement
from fpnotes.mlir.validation.bounds import held_to_bounds
from fpnotes.mlir.validation.spec import Refines, is_slow
from fpnotes.mlir.validation.tolerances import Tolerances
from fpnotes.numbers.arrays import with_poison
from fpnotes.numbers.environment import ieee_arithmetic

# Z3's limits are in its own units of work, so a verdict is the same however busy the machine is.
EASY_PROOF, HARD_PROOF = 200_000, 12_000_000
MOST_STEPS_TO_PROVE = 2000
FULL_CHECK = 400  # the `cost` up to which a check gets its full effort
_OTHER_CHOICE = "with a choice that the new function is free to make"


def cost(new: Program, old: Program) -> float:
    """About how long a full check takes, counted in ordinary ops."""
    steps = [*new.steps, *old.steps]
    return (40 + sum(map(_step_cost, steps))) * len(old.results)


def _step_cost(step: Step) -> int:
    if is_slow(step):
        return 100
    return 1 if step.op.smt else 20


def compare(new: Program, old: Program, tolerances: Tolerances, share: float = 1) -> Report:
    """`share` is the part of a function's time that this pair may take."""
    axes = list(map(Axis, old.argument_types, tolerances.domains(old.argument_types)))
    ulp, atol = tolerances.limits(old.result_type)
    types = ", ".join(f"{axis.type}{axis.words}" for axis in axes)
    title = f"{types}, {describe(ulp or 'exactly', atol)}"
    proved = Report(0, False, 0.0, None, [], title, _proved=True)
    if is_same_expression(new, old):
        return proved
    lenient = poison_where_order_matters(old)
    obstacle = _obstacle(new, old)
    if not obstacle and _is_easily_proved(new, lenient, axes):
        return proved
    if Kind.poison in waived_kinds(tolerances.allow) and may_trap(new):
        # A run shows undefined behaviour as poison, but no waiver covers it.
        first, second = (replace(program, result=0, more_results=()) for program in (new, lenient))
        report = compare(first, second, Tolerances(domain=tolerances.domain), share / 2)
        if not report:
            return report

    effort = min(share * FULL_CHECK / cost(new, lenient), 1)
    report = replace(_checked(new, lenient, tolerances, effort), _title=title)
    if report.ok and rounds_in_any_order(old):
        tested, findings = held_to_bounds(new, old, axes, tolerances)
        report = replace(report, tested=report.tested + tested, exhaustive=False)
        if findings:
            return _explained(replace(report, findings=findings, _picture=None), new, chose=False)
    if report.ok and old.more_results:
        witness = disagreement(new, lenient, axes, tolerances)
        report = _refuted(report, witness, new, lenient, tolerances) if witness else report
    if report.ok and not report.max_ulp:
        try:
            if obstacle:
                raise Undecided(obstacle)
            witness = _witness(new, lenient, axes, share * HARD_PROOF)
        except (Inexpressible, Undecided, ModuleNotFoundError) as reason:
            report = replace(report, _summary=(*report._summary, f"not proved: {reason}"))
        else:
            report = _refuted(report, witness, new, lenient, tolerances) if witness else proved
    if report.ok and not report.tested and report.method != "proved":
        raise ValueError("the original leaves every result open that was tried")
    return report


def _obstacle(new: Program, old: Program) -> str:
    """Why Z3 is not to be asked, if there is a reason."""
    if rounds_in_any_order(old) or rounds_in_any_order(new):
        return "a sum or a product may take any order, and the two sides differ in more than that"
    if len(new.steps) + len(old.steps) > MOST_STEPS_TO_PROVE:
        return f"it has more than {MOST_STEPS_TO_PROVE:,} ops"
    return ""


def _is_easily_proved(new: Program, old: Program, axes: Sequence[Axis]) -> bool:
    try:
        return _witness(new, old, axes, EASY_PROOF) is None
    except (Inexpressible, Undecided, ModuleNotFoundError):
        return False


@ieee_arithmetic()
def _witness(new: Program, old: Program, axes: Sequence[Axis], work: float) -> Witness | None:
    domain = within(old.argument_types, [None if axis.whole else axis.ends for axis in axes])
    functions = [{s.op.name for s in program.steps if s.op.smt is None} for program in (new, old)]
    return find_witness(new, old, domain, work, opaque=functions[0] & functions[1])


def _checked(new: Program, old: Program, tolerances: Tolerances, effort: float) -> Report:
    """Each result alone, under each choice of the new program. It gives the weakest report."""
    reports = []
    for got, want in zip(each_result(new), each_result(old)):
        types = want.argument_types
        limits = tolerances.limits(want.result_type)
        spec = Refines(want, types, *limits, tolerances.domains(types), None, got)
        others, is_complete = variants(got, most=16)
        orders = other_orders(got)
        try:
            first = check(got, spec, allow=tolerances.allow, effort=effort)
            if not first:
                return _explained(first, got, chose=False)
            for other in *others, *orders:
                less = effort / max(len(others) + len(orders), 12)
                report = check(other, replace(spec, new=other), allow=tolerances.allow, effort=less)
                if not report:
                    return _explained(report, other, chose=True)
        except NothingJudged:
            first = Report(0, False, 0.0, None, [], "")
        reports.append(replace(first, exhaustive=first.exhaustive and is_complete and not orders))
    worst = max(reports, key=lambda report: (report.max_ulp, report.tested))
    return replace(worst, exhaustive=all(report.exhaustive for report in reports))


@ieee_arithmetic()
def _refuted(
    report: Report, witness: Witness, new: Program, old: Program, tolerances: Tolerances
) -> Report:
    """The report as it was, if the tolerances allow the difference that was found."""
    arrays, chosen = as_arrays(witness.inputs, old.argument_types), choosing(new, witness.picks)
    note = "found by Z3; there may be more"
    if old.more_results:
        note = "several elements share a free choice in the original, and here they disagree"
    for new_result, old_result in zip(each_result(chosen), each_result(old)):
        got, want = outcome(new_result, arrays), outcome(old_result, arrays)
        spoilt = got.poison | got.undefined
        kinds = int(tolerances.faults(got.data, spoilt, want.data, old_result.result_type)[0])
        if kinds and (got.undefined[0] or not want.poison[0]):
            shown = with_poison(got.data, spoilt)[0], with_poison(want.data, want.poison)[0]
            names = [kind.name or "" for kind in FAULTS if kind & kinds]
            findings = [Finding(name, 1, witness.inputs, *shown, note) for name in names]
            chose = any(pick and choice_width(new.steps[i]) for i, pick in witness.picks.items())
            return _explained(replace(report, findings=findings, _picture=None), chosen, chose)
    return report


def _explained(report: Report, new: Program, chose: bool) -> Report:
    """In the words of `validate`, and not of `check`."""
    findings, remedy = [], report._remedy
    for finding in report.findings:
        notes = [finding._note] if finding._note else []
        if np.any(outcome(new, as_arrays(finding.inputs, new.argument_types)).undefined):
            notes.append("this is undefined behaviour, which is worse")
            remedy = None
        if chose:
            notes.append(_OTHER_CHOICE)
        findings.append(replace(finding, _note="; ".join(notes), _examples=""))
    remedy = replace(remedy, is_for_one_call=True) if remedy else None
    return replace(report, findings=findings, _remedy=remedy)
