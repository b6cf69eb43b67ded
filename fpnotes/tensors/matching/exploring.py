"""`explore=True`: the calls near the user's own, until one fails.

`inputs/neighbours.py` makes them. This module decides which are worth their cost, and what each
one's outcome means.
"""

import math
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from enum import Enum
from itertools import chain
from typing import Any

import numpy as np

from fpnotes.checking.calls.guarded import is_same
from fpnotes.checking.calls.walker import Arguments
from fpnotes.checking.judge import Kind
from fpnotes.checking.report import Report, counted
from fpnotes.checking.spec import NothingJudged
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.progress import progress
from fpnotes.tensors.allowance.arrays import count
from fpnotes.tensors.inputs import neighbours
from fpnotes.tensors.inputs.example import Example, Given, Inputs
from fpnotes.tensors.inputs.layouts import Layout
from fpnotes.tensors.inputs.neighbours import Neighbour
from fpnotes.tensors.inputs.resizing import Dimension, Resizer
from fpnotes.tensors.matching.call import JudgedCall, judge_call
from fpnotes.tensors.matching.fairness import HardValues, Leniency
from fpnotes.tensors.matching.findings import mismatch
from fpnotes.tensors.matching.report import report_of
from fpnotes.tensors.matching.sides import Raised, Wanted
from fpnotes.tensors.signatures import ends_the_context, is_out_of_memory

# Work is counted in elements, so that every machine makes the same calls.
PER_CALL, PER_OP = 300_000, 40_000  # what a call and an op cost, however small they are
TIMES_THE_GIVEN, LEAST_WORK = 12, 400_000_000  # all calls together get the larger of these
SMALL = 1 << 15  # elements in one op; an example is cut down to this
LONGEST_ROWS = 1 << 17  # It may keep so many, if only shorter rows would make it smaller.
FEWEST = 4  # No axis is cut to less.
MOST_GROWN = 1 << 19  # elements in one op, or eight times the example's
STEEPEST = 3  # the power by which work is taken to grow, where we cannot tell
LISTED = 6  # refusals


class Change(Enum):
    LAYOUT = "layouts"
    SIZE = "sizes"
    INTEGERS = "integers"
    FLAG = "flags"
    VALUES = "hard values"


class _Failed(Exception):
    def __init__(self, report: Report) -> None:
        self.report = report


def chosen_by(explore: Any, arguments: Arguments) -> Callable[[str], bool]:
    """Does the argument at a path get other values?"""
    if not isinstance(explore, Iterable):
        return lambda path: True
    names = [explore] if isinstance(explore, str) else list(explore)
    known = arguments.values()
    for name in names:
        if not isinstance(name, str) or name not in known:
            among = ", ".join(arguments.named())
            raise ValueError(f"explore names {name!r}, but the arguments are {among}")
    return lambda path: any(re.match(rf"{re.escape(name)}($|[.\[])", path) for name in names)


class Explorer:
    """`report` is that of the `first` call, on the user's own arguments."""

    def __init__(self, first: JudgedCall, report: Report, may_change: Callable[[str], bool]):
        self.sides, self.report, self.may_change = first.sides, report, may_change
        both = self.sides.kernel, self.sides.reference
        held = chain.from_iterable(side.state.in_modules for side in both)
        self.given = Given(first.arguments, (side.function for side in both), held)
        if not self.given.example.arrays:
            raise ValueError("explore=True needs an argument that is a tensor")
        # The first call has shown any overwrite, and that must not hide a wrong result.
        waived = first.settings.waived | (Kind.overwrite if report.findings else 0)
        self.settings = first.settings._replace(waived=waived)
        evaluation = first.wanted.evaluation
        self.is_random, self.ranks = evaluation.is_random, _ranks(first.wanted)
        may_repeat = evaluation.scatters == {"adding"} or not (
            evaluation.scatters or first.wanted.outcome.written
        )
        random = np.random.default_rng(self.settings.seed)
        self.resizer = Resizer(
            self._accepts, may_change, may_repeat, self.given.is_on_the_host, random
        )
        self.tried, self.refused, self.notes = Counter[Change](), list[str](), Counter[str]()
        self._base, self._wanted = self.given.example, first.wanted  # where most calls start from

    def run(self) -> Report:
        try:
            with warnings.catch_warnings(action="ignore"):  # They would be about our own calls.
                self._try_all()
        except _Failed as failed:
            report = failed.report
            findings = [*report.findings, *self.report.findings]
            own = "show only the overwrite" if self.report.findings else "pass"
            summary = f"the arguments that you gave {own}", *report._summary
        else:
            report, findings = self.report, self.report.findings
            summary = *report._summary, *self._lines()
        tried = ", ".join(f"{change.value} {n}" for change, n in self.tried.items())
        return replace(
            report,
            tested=1 + self.tried.total(),
            findings=findings,
            _summary=summary,
            _extent="your arguments" + (f", and others near them ({tried})" if tried else ""),
        )

    def _try_all(self) -> None:
        work = _work(self._wanted, self._base)
        budget = max(TIMES_THE_GIVEN * work, LEAST_WORK)
        self._cut_down()
        with ieee_arithmetic():
            planned = self._planned(budget, work)
        with progress(len(planned)) as show:
            for done, (change, neighbour) in enumerate(planned):
                show(done)
                with ieee_arithmetic():
                    example = neighbour.make()
                if example:
                    self._try(change, example)

    def _planned(self, budget: float, given_work: float) -> list[tuple[Change, Neighbour]]:
        """If there are too many, each kind keeps the same share of its calls."""
        base, resizer, given = self._base, self.resizer, self.given.example
        dimensions = resizer.dimensions(base, guessing=True)
        known, guessed = (
            {x: self._power_of(x) for x in dimensions if x.is_guessed == g} for g in (False, True)
        )
        work, largest = _work(self._wanted, base), _largest(self._wanted, base)
        stages = [
            (Change.LAYOUT, neighbours.other_layouts(base, self.sides.backward)),
            (Change.SIZE, neighbours.other_sizes(base, known, resizer, given)),
            (Change.SIZE, neighbours.batches_for_one(base, resizer)),
            (Change.LAYOUT, neighbours.layouts_of_few_rows(base, dimensions, resizer)),
            (Change.INTEGERS, neighbours.other_integers(base, resizer)),
            (Change.FLAG, neighbours.other_flags(base, self.may_change)),
            (Change.VALUES, neighbours.hard_values(base, self.may_change, self.settings.seed)),
            # A kernel may read out of bounds on these, so they come last.
            (Change.SIZE, neighbours.other_sizes(base, guessed, resizer, given)),
        ]
        lists = [
            (change, [x for x in some if x.growth <= max(2**STEEPEST, MOST_GROWN / largest)])
            for change, some in stages
        ]
        # A large example may take another path through the kernel than its small copy.
        whole = neighbours.all_laid_out(given, (Layout.TRANSPOSED, Layout.SLICED))
        at_full_size = [] if base is given else [(Change.LAYOUT, x) for x in whole]
        elements = sum(self._wanted.evaluation.op_sizes)
        total = sum(work + elements * (x.growth - 1) for _, some in lists for x in some)
        share = min((budget - len(at_full_size) * given_work) / max(total, 1), 1)
        kept = [
            (change, x) for change, some in lists for x in some[: int(len(some) * share + 0.99)]
        ]
        self.notes["not tried, to save time"] += sum(len(some) for _, some in lists) - len(kept)
        return [*kept, *at_full_size]

    def _power_of(self, dimension: Dimension) -> float:
        """The work grows with the length to this power, as attention's does with its square."""
        doubled = self.resizer.resized(self._base, dimension, 2 * dimension.length)
        if not doubled:
            return STEEPEST
        try:
            wanted = self.sides.evaluate(self.given.arguments_for(doubled), self.settings)
        except (NothingJudged, Raised):
            return STEEPEST
        old, new = self._wanted.evaluation.op_sizes, wanted.evaluation.op_sizes
        if len(old) != len(new):  # The reference loops over it, and each op has its own cost.
            return STEEPEST
        return math.log2(max([2, *(b / a for a, b in zip(old, new) if a)]))

    def _cut_down(self) -> None:
        """Outer axes go first. Halving keeps the multiples that a kernel may need."""
        done: list[Any] = []
        while (largest := _largest(self._wanted, self._base)) > SMALL:
            arrays = self._base.arrays
            with ieee_arithmetic():
                dimensions = self.resizer.dimensions(self._base, guessing=False)
            left = {
                x: any(number == arrays[path].ndim - 1 > 0 for path, number in x.axes)
                for x in dimensions
                if x.length >= 2 * FEWEST and x.axes not in done
            }
            dimension = min(left, key=lambda x: (left[x], -x.length), default=None)
            if not dimension or left[dimension] and largest <= LONGEST_ROWS:
                return
            done.append(dimension.axes)
            length, paths = dimension.length, [path for path, _ in dimension.axes]
            while length >= 2 * FEWEST and largest > (LONGEST_ROWS if left[dimension] else SMALL):
                length //= 2
                largest //= 2 ** max(map(paths.count, paths))
            with ieee_arithmetic():
                example = self.resizer.resized(self._base, dimension, length)
            if example and (wanted := self._try(Change.SIZE, example)):
                self._base, self._wanted = example, wanted

    def _accepts(self, example: Example) -> bool:
        return self.sides.accepts(self.given.arguments_for(example))

    def _try(self, change: Change, example: Example) -> Wanted | None:
        """It gives the reference's side, if the kernel passed."""
        arguments = self.given.arguments_for(example)
        try:
            call = self._judged(change, example, arguments)
        except Exception as error:
            cause = error.shown if isinstance(error, Raised) else error
            if ends_the_context(cause):
                raise self._raised(change, example, arguments, cause) from None
            if is_out_of_memory(cause) or isinstance(error, NothingJudged):
                call = None
            elif not isinstance(error, Raised):
                error.add_note(f"This came from exploring {example}.")
                raise
            elif error.role == "reference":
                self.notes["not tried, since the reference raises"] += 1
                return None
            elif change is Change.VALUES and Kind.raises not in self.settings.waived:
                raise self._raised(change, example, arguments, cause) from None
            else:
                self.refused.append(example.changes[0])
                return None
        if call is None:
            self.notes["not tried, since the reference cannot judge them"] += change != Change.FLAG
            return None
        self.tried[change] += 1
        if call.faults:
            raise self._failure(report_of(call, self.report._title, []), example, arguments)
        return call.wanted

    def _judged(self, change: Change, example: Example, arguments: Arguments) -> JudgedCall | None:
        settings = self.settings._replace(gradient=example.gradient)
        wanted = self.sides.evaluate(arguments, settings)
        # A flag may turn dropout on, and a length of 1 may be squeezed away.
        if wanted.evaluation.is_random > self.is_random:
            return None
        if change is Change.SIZE and _ranks(wanted) != self.ranks:
            return None
        # What the reference ignores, such as `inplace` or `fast`, is the kernel's own affair.
        before = self._wanted.due
        if change is Change.FLAG and all(is_same(x, before.get(k)) for k, x in wanted.due.items()):
            return None
        leniency = HardValues(wanted) if change is Change.VALUES else Leniency(wanted)
        if not any(map(leniency.is_judged, wanted.due)):
            return None
        settings = settings._replace(waived=settings.waived | leniency.waived)
        return judge_call(self.sides, arguments, settings, False, wanted=wanted, leniency=leniency)

    def _raised(
        self, change: Change, example: Example, arguments: Arguments, error: BaseException
    ) -> _Failed:
        self.tried[change] += 1
        finding = mismatch("raises", "the call", "the kernel raised", error, "a result")
        summary = (f"arguments: {arguments}",)
        report = replace(self.report, findings=[finding], _picture=None, _summary=summary)
        return self._failure(report, example, arguments)

    def _failure(self, report: Report, example: Example, arguments: Arguments) -> _Failed:
        inputs = Inputs.of(arguments, example.gradient)
        findings = [
            replace(finding, inputs=inputs, _lines=(f"found  {example}", *finding._lines))
            for finding in report.findings
        ]
        return _Failed(replace(report, findings=findings, worst_input=inputs))

    def _lines(self) -> list[str]:
        lines = [f"{note}: {counted(n, 'call')}" for note, n in self.notes.items() if n]
        refused = list(dict.fromkeys(self.refused))
        if refused:
            lines.append(
                f"refused by the kernel, which raised: {counted(len(self.refused), 'call')}"
            )
            # They come in runs of one kind, so these are spread over the list.
            lines += [f"  with {words}" for words in refused[:: -(-len(refused) // LISTED)]]
        return lines


def _work(wanted: Wanted, example: Example) -> int:
    evaluation = wanted.evaluation
    inputs = max(example.size, sum(count(x) for x, _ in evaluation.float_inputs()))
    return PER_CALL + PER_OP * len(evaluation.op_sizes) + sum(evaluation.op_sizes) + inputs


def _largest(wanted: Wanted, example: Example) -> int:
    return max([*wanted.evaluation.op_sizes, *(x.size for x in example.arrays.values())])


def _ranks(wanted: Wanted) -> list[int]:
    return [result.value.ndim for result in wanted.evaluation.results]
