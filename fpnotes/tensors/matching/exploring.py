"""`explore=True`: calls with harder values than the user's."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from fpnotes.checking.calls.guarded import with_arrays
from fpnotes.checking.calls.memory import Copier, is_ordinary, stored
from fpnotes.checking.calls.walker import Arguments
from fpnotes.checking.judge import Kind
from fpnotes.checking.progress import progress
from fpnotes.checking.report import Report, counted
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.items import as_tensor, is_tensor
from fpnotes.numbers.types import float_type
from fpnotes.tensors.allowance.arrays import holds_floats
from fpnotes.tensors.inputs.families import FAMILIES, values
from fpnotes.tensors.matching.call import Settings, judge_call
from fpnotes.tensors.matching.findings import mismatch
from fpnotes.tensors.matching.report import report_of
from fpnotes.tensors.matching.sides import Raised, Sides

MOST_ALONE = 8  # Of more float arguments, each family takes so many alone, in turn.
EXTENT = "your arguments, and hard values at the same shapes"


def explored(sides: Sides, arguments: Arguments, settings: Settings, given: Report) -> Report:
    """It stops at the first call that fails."""
    calls, tested, invalid, waived = list(_calls(arguments, settings.seed)), 1, 0, 0
    if not calls:
        raise ValueError("explore=True needs an argument that is a tensor of floats")
    with progress(len(calls)) as show:
        for done, (origin, make) in enumerate(calls):
            show(done)
            changed, report = make(), given
            try:
                call = judge_call(sides, changed, settings, thorough=False)
                report = report_of(call, given._title, []) if call.faults else given
            except Raised as raised:
                if raised.role == "reference" or Kind.raises in settings.waived:
                    invalid += raised.role == "reference"
                    waived += raised.role == "kernel"
                    continue
                finding = mismatch(
                    "raises", "the call", "the kernel raised", raised.shown, "a result"
                )
                report = replace(given, findings=[finding], _picture=None, _summary=())
            tested += 1
            if not report.ok:
                findings = [
                    replace(f, inputs=changed.args, _lines=(f"found  {origin}", *f._lines))
                    for f in report.findings
                ]
                summary = "the arguments that you gave pass", *report._summary
                return replace(
                    report, tested=tested, findings=findings, _summary=summary, _extent=EXTENT
                )
    notes = (
        [f"not tried: {counted(invalid, 'call')} on which the reference raises"] if invalid else []
    )
    notes += [f"waived: raises, on {counted(waived, 'call')}"] if waived else []
    return replace(given, tested=tested, _summary=(*given._summary, *notes), _extent=EXTENT)


def _calls(arguments: Arguments, seed: int) -> Iterator[tuple[str, Callable[[], Arguments]]]:
    """Each family goes to every float argument, and then to each alone."""
    arrays = {id(x): (path, x) for path, x in arguments.arrays().items() if is_ordinary(x)}
    paths = [path for path, x in arrays.values() if holds_floats(x)]

    @ieee_arithmetic()
    def make(number: int, chosen: list[str]) -> Arguments:
        random, copier, copies = np.random.default_rng([seed, number]), Copier(), {}
        for path, x in arrays.values():
            own = copies[id(x)] = copier(x)
            if path in chosen:
                drawn = values(FAMILIES[number], float_type(x.dtype), stored(x).shape, None, random)
                stored(own)[...] = as_tensor(drawn, x.device) if is_tensor(x) else drawn
            if is_tensor(x) and x.requires_grad:
                own.requires_grad_()
        return with_arrays(arguments, copies)

    for number, family in enumerate(FAMILIES if paths else ()):
        where = "every float argument" if len(paths) > 1 else paths[0]
        yield f"with {family.name}, in {where}", partial(make, number, paths)
    for number, family in enumerate(FAMILIES if len(paths) > 1 else ()):
        for i in range(min(len(paths), MOST_ALONE)):
            path = paths[(number * MOST_ALONE + i) % len(paths)]
            yield f"with {family.name}, in {path}", partial(make, number, [path])
