"""The report of `diagnose`."""

from fpnotes.checking.judge import Kind
from fpnotes.checking.report import ErrorTrail, Finding, Picture, Report, counted
from fpnotes.tensors.diagnose.blame import NOTICEABLE
from fpnotes.tensors.diagnose.faults import Fault
from fpnotes.tensors.diagnose.lockstep import Lockstep
from fpnotes.tensors.diagnose.sites import Site
from fpnotes.tensors.diagnose.trail import Trail, place_of
from fpnotes.tensors.diagnose.verdicts import Verdict, percent

LISTED = 4  # findings, and other faults


def report(title: str, run: Lockstep) -> Report:
    trail, by_place = run.trail, dict[object, Verdict]()
    # A line that is guilty in each layer is one finding, at the first layer.
    for fault, verdict in sorted(run.harmed.items(), key=lambda x: x[0].position if x[0] else 0):
        by_place.setdefault(fault and place_of(fault), verdict)
    harmed = list(by_place.values())[:LISTED]
    others = [fault for place, fault in trail.faults.items() if place not in by_place]
    # Small errors jump all the time. A NaN or an infinity is worth a word even if it is harmless.
    others = [fault for fault in others if fault.cause.kind in ("overflow", "nan")][:LISTED]
    word = "not the cause" if harmed else "harmless here"
    lines = [f"furthest from float64: {run.worst.name} {run.worst.state}"] if run.worst else []
    lines = [] if harmed else lines
    for fault in others:
        times = counted(trail.times[place_of(fault)], "time")
        lines.append(f"{word}: {fault.cause.kind} in {_briefly(fault.site)}; {times}")
    lines += [f"not seen: {what}" for what in sorted(run.unseen)]
    guilty = [verdict.fault for verdict in harmed if verdict.fault]
    marks = [(x.position, _label(x), True) for x in guilty]
    marks += [(x.position, f"{word}: {_label(x)}", False) for x in others]
    ops = list(range(0, trail.count, trail.stride))
    return Report(
        trail.count,
        False,
        0.0,
        None,
        [_finding(verdict, trail) for verdict in harmed],
        title,
        tuple(lines),
        Picture({}, Kind(0), 0, trail=ErrorTrail(ops, trail.errors, marks)),
        _noun="op",
        _extent="each beside float64, on this one input",
    )


def _label(fault: Fault) -> str:
    return f"{fault.cause.kind} in {fault.site.op}, at {fault.site.module or fault.site.where}"


def _briefly(site: Site) -> str:
    return f"{site.what}, at {site.where}" + (f", in {site.module}" if site.module else "")


def _finding(verdict: Verdict, trail: Trail) -> Finding:
    fault, harm = verdict.fault, f"harm      {verdict.name} {verdict.state}"
    if fault is None:
        kind = "nan" if "NaN" in verdict.state else "value"
        meaning = "no one op is guilty. Small errors add up, or the cause was not seen"
        return Finding(kind, 1, (), None, None, _lines=(harm,), _noun="result", _meaning=meaning)
    site, example = fault.site, fault.example
    lines = [f"module    {site.module}"] if site.module else []
    lines += [f"line      {site.where}: {site.source}".rstrip(": "), f"op        {site.what}"]
    lines += [f"operand   {operand}" for operand in example.operands[:LISTED]]
    there = " and ".join(f"{x:.5g}" for x in example.operands_there)
    takes = f"takes {there}, and " if there else ""
    gives = f"gives {example.got:.5g}. Float64 gives {example.want:.5g}"
    lines.append(f"element   at {list(example.place)} it {takes}{gives}")
    before, after = fault.errors
    if after > NOTICEABLE:  # A jump in a few rows does not show in the whole.
        lines.append(f"error     {percent(before)} before it, and {percent(after)} after")
    if fault.cause.kind == "cancellation" or fault.cause.kind == "nan":
        lines += [
            f"fed by    {x.what}, at {x.where}: {x.source}".rstrip(": ") for x in fault.fed_by
        ]
    first, times = trail.faults.get(place_of(fault), fault), trail.times[place_of(fault)]
    if times > 1 and first.site.module:
        lines.append(f"in all    {times:,} times on this line, first in {first.site.module}")
    for sequel, later in fault.sequels.items():
        lines.append(f"then      it {sequel} at {_briefly(later)}")
    is_of_gradient = verdict.is_gradient and "NaN" in verdict.state
    lines += [
        harm,
        f"read      chapter {'13, Gradients' if is_of_gradient else fault.cause.chapter}",
    ]
    return Finding(
        fault.cause.kind,
        fault.count,
        (),
        example.got,
        example.want,
        _lines=tuple(lines),
        _noun="element",
        _meaning=fault.cause.meaning,
    )
