"""`assert_matches`, and its report."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from fpnotes.checking.calls.walker import Arguments, form, is_array
from fpnotes.checking.judge import Kind, waived_kinds
from fpnotes.checking.progress import progress
from fpnotes.checking.report import Finding, Picture, Report, counted
from fpnotes.checking.spec import NothingJudged, tolerance
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.items import is_tensor
from fpnotes.numbers.types import TypeLike
from fpnotes.tensors.allowance.expectation import MOST_RUNS
from fpnotes.tensors.allowance.operations import compute_name
from fpnotes.tensors.allowance.reading import unseen_lines
from fpnotes.tensors.calls.adapter import TorchKernel
from fpnotes.tensors.inputs.families import FAMILIES, values
from fpnotes.tensors.matching.judging import Judge, Judged
from fpnotes.tensors.matching.numpy_pair import NumpyPair
from fpnotes.tensors.matching.pairing import (
    KernelRaised,
    Pair,
    ReferenceRaised,
    Role,
    mismatch,
)
from fpnotes.tensors.signatures import name_of, parameter_names

LISTED = 8  # a report has lines for so many outputs, and shows so many findings
MOST_ALONE = 8  # of more float arguments, each family takes so many alone, in turn


def assert_matches(
    kernel: Callable[..., Any],
    reference: Callable[..., Any],
    args: Any,
    kwargs: Mapping[str, Any] | None = None,
    *,
    backward: bool = False,
    explore: bool = False,
    compute: TypeLike = None,
    atol: float = 0,
    allow: str | Iterable[str] = (),
    seed: int = 0,
) -> Report:
    """Assert that `kernel(*args, **kwargs)` is about as accurate as `reference`, as that runs.

    Both are torch functions or modules, or functions of NumPy arrays. Each element is compared with
    the reference in float64, and may be off by as much as rounding moves it. Shapes, types and
    writes to arguments have to match too. Returns the report, or raises `AssertionError` with it.

    `backward=True` also judges the gradient of every float argument and parameter. `explore=True`
    also tries hard values in the float arguments. `seed` draws both. `compute` holds every op to
    one precision, such as "f32", in place of its own. `atol` is added to the allowance, and `allow`
    waives kinds of fault, as in `check`.
    """
    __tracebackhide__ = True
    for role, function in ("kernel", kernel), ("reference", reference):
        if not callable(function):
            raise TypeError(f"the {role} has to be a function or a module, not {form(function)}")
    if not isinstance(kwargs, Mapping | None):
        raise TypeError(f"kwargs has to be a dict, not {form(kwargs)}. Put all arguments in args.")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise ValueError(f"seed has to be an integer of 0 or more, not {seed!r}")
    waived = waived_kinds(allow)
    atol, compute = tolerance("atol", atol), compute_name(compute)
    args = tuple(args) if isinstance(args, tuple | list) else (args,)
    arguments = Arguments(args, dict(kwargs or {}), parameter_names(reference, len(args)))
    pair = _pair(kernel, reference, arguments, bool(backward), compute, int(seed))

    title = f"{name_of(kernel, 'the kernel')} against {name_of(reference, 'the reference')}"
    title += f", computed in {compute}" if compute else ""
    title += f", atol {atol:g}" if atol else ""
    matching = Matching(pair, atol, waived, title)
    try:
        report = matching.on_given(arguments)
    except (KernelRaised, ReferenceRaised) as raised:
        raise raised.args[0] from raised.__cause__
    if report.ok and explore:
        report = matching.explored(arguments, int(seed), report)
    report.require()
    return report


@dataclass
class Matching:
    pair: Pair
    atol: float
    waived: Kind
    title: str

    def on_given(self, arguments: Arguments) -> Report:
        with progress(MOST_RUNS) as show:
            runs = count()
            report, judged = self._call(arguments, True, lambda: show(min(next(runs), MOST_RUNS)))
        if report.ok:
            _require_judged(judged)
        return report

    def explored(self, arguments: Arguments, seed: int, given: Report) -> Report:
        """It stops at the first call that fails."""
        calls, tested, invalid = list(self._exploration(arguments, seed)), 1, 0
        waived = 0
        if not calls:
            raise ValueError("explore=True needs an argument that is a tensor of floats")
        with progress(len(calls)) as show:
            for done, (origin, make) in enumerate(calls):
                show(done)
                changed = make()
                try:
                    report, _ = self._call(changed, thorough=False)
                except ReferenceRaised:
                    invalid += 1
                    continue
                except KernelRaised as raised:
                    if Kind.raises in self.waived:
                        waived += 1
                        continue
                    error = raised.args[0]
                    finding = mismatch("raises", "the call", "the kernel raised", error, "a result")
                    report = replace(given, findings=[finding], _picture=None, _summary=())
                tested += 1
                if not report.ok:
                    summary = "the arguments that you gave pass", *report._summary
                    findings = [
                        replace(f, inputs=changed.args, _lines=(f"found  {origin}", *f._lines))
                        for f in report.findings
                    ]
                    return replace(
                        report,
                        tested=tested,
                        findings=findings,
                        _summary=summary,
                        _extent=_EXPLORED,
                    )
        notes = (
            [f"not tried: {counted(invalid, 'call')} on which the reference raises"]
            if invalid
            else []
        )
        if waived:
            notes.append(f"waived: raises, on {counted(waived, 'call')}")
        return replace(given, tested=tested, _summary=(*given._summary, *notes), _extent=_EXPLORED)

    def _exploration(
        self, arguments: Arguments, seed: int
    ) -> Iterator[tuple[str, Callable[[], Arguments]]]:
        """Each family goes to every float argument, and then to each alone."""
        types = self.pair.floats(arguments)
        paths = list(types)

        @ieee_arithmetic()
        def make(number: int, chosen: list[str]) -> Arguments:
            random = np.random.default_rng([seed, number])
            draw = partial(values, FAMILIES[number], domain=None, random=random)
            return self.pair.with_values(arguments, {p: partial(draw, types[p]) for p in chosen})

        for number, family in enumerate(FAMILIES if paths else ()):
            where = "every float argument" if len(paths) > 1 else paths[0]
            yield f"with {family.name}, in {where}", partial(make, number, paths)
        for number, family in enumerate(FAMILIES if len(paths) > 1 else ()):
            for i in range(min(len(paths), MOST_ALONE)):
                path = paths[(number * MOST_ALONE + i) % len(paths)]
                yield f"with {family.name}, in {path}", partial(make, number, [path])

    def _call(
        self, arguments: Arguments, thorough: bool, on_run: Callable[[], None] = lambda: None
    ) -> tuple[Report, list[Judged]]:
        comparison = self.pair.compare(arguments, twice=thorough)
        judge = Judge(comparison, self.atol, self.waived, thorough, on_run)
        found = [*comparison.findings, *judge.findings()]
        if not found and not comparison.outputs:
            raise NothingJudged(
                "nothing was judged: the reference gives no tensor, and writes to none"
            )
        overwrites = [f for f in found if f.kind == "overwrite" and Kind.overwrite in self.waived]
        findings = [replace(f, inputs=arguments.args) for f in found if f not in overwrites]
        lines = [f"arguments: {arguments}"]
        if not findings:
            lines += _tightness(judge.judged)
        lines += [*_waived(judge.judged, overwrites), *comparison.notes]
        if thorough or findings:
            with ieee_arithmetic():
                lines += comparison.evaluation.doubts([j.output.number for j in judge.judged])
        lines += unseen_lines(comparison.evaluation.unseen)
        if findings:
            lines += self.pair.hints()
        if len(findings) > LISTED:
            lines.append(f"shown: {LISTED} of {len(findings)} findings")
        worst = max(judge.judged, key=lambda j: (bool(j.findings), j.worst), default=None)
        report = Report(
            tested=1,
            exhaustive=False,
            max_ulp=max((j.max_ulp for j in judge.judged), default=0.0),
            worst_input=arguments.args,
            findings=findings[:LISTED],
            _title=self.title,
            _summary=tuple(lines),
            _picture=Picture({}, Kind(0), 0, map=worst.map) if worst else None,
            _noun="call",
            _extent="the arguments that you gave",
        )
        return report, judge.judged


_EXPLORED = "your arguments, and hard values at the same shapes"


def _pair(
    kernel: Any,
    reference: Any,
    arguments: Arguments,
    backward: bool,
    compute: str | None,
    seed: int,
) -> Pair:
    arrays = [x for x in arguments.leaves().values() if is_array(x)]
    if any(map(is_tensor, arrays)) or not arrays and "torch" in sys.modules:
        from fpnotes.tensors.calls.pair import TorchPair

        kernel, reference = (f.fn if isinstance(f, TorchKernel) else f for f in (kernel, reference))
        return TorchPair(kernel, reference, arguments, backward, compute, seed)
    if backward:
        raise TypeError("backward=True needs torch tensors, and these arguments hold none")
    return NumpyPair(kernel, reference, compute)


def _require_judged(judged: list[Judged]) -> None:
    for j in judged:
        # A gradient that is lost in the noise is no reason to refuse a verdict on the others.
        if j.passes_zeros and (j.output.role is Role.RESULT or not j.output.got.any()):
            raise NothingJudged(
                f"nothing was judged: the allowance for {j.output.name} is so wide that zeros "
                "would pass. On these arguments, rounding moves the reference by as much as its "
                'own size, or atol is that large. Try other arguments, or compute="f32".'
            )
    if judged and all(j.free == j.output.got.size for j in judged):
        raise NothingJudged("nothing was judged: the reference gives NaN throughout")


def _tightness(judged: list[Judged]) -> list[str]:
    """A line for each of the first outputs, and for each that was not judged."""
    lines, unlisted = [], 0
    for number, j in enumerate(judged):
        line = f"{j.output.name}: {form(j.output.got)}, {j.tightness}"
        if j.passes_zeros:
            lines.append(f"not judged: {j.output.name}, which is lost in the noise of rounding")
        elif j.free:
            lines.append(f"{line}; {j.free:,} not judged, where the reference has no answer")
        elif number < LISTED:
            lines.append(line)
        else:
            unlisted += 1
    return [*lines, f"and {unlisted} more, all judged"] if unlisted else lines


def _waived(judged: list[Judged], overwrites: list[Finding]) -> list[str]:
    lines = [f"waived: overwrite, of {counted(len(overwrites), 'tensor')}"] if overwrites else []
    for kind in Kind:
        elements = sum(j.waived.get(kind, 0) for j in judged)
        if elements:
            lines.append(f"waived: {kind.name}, on {counted(elements, 'element')}")
    return lines
