"""What is kept of each call of a tensor kernel, and how a report words it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fpnotes.checking.calling import Inputs
from fpnotes.checking.examples import as_python
from fpnotes.checking.judge import Kind, Verdict
from fpnotes.checking.patterns import Sizes, by_sizes, size_words
from fpnotes.checking.spec import Details, NothingJudged, Shown
from fpnotes.numbers.arrays import widen
from fpnotes.numbers.text import decimal, joined, listed
from fpnotes.numbers.types import Array
from fpnotes.tensors.allowance.comparison import Comparison
from fpnotes.tensors.allowance.evaluation import Extremes
from fpnotes.tensors.allowance.judged import Element, Judged, in_ulps, unseen_lines
from fpnotes.tensors.formula.reference import described
from fpnotes.tensors.inputs.families import FAMILIES, NORMAL
from fpnotes.tensors.inputs.layouts import Layout
from fpnotes.tensors.inputs.schedule import Draw

CLEAR = 4  # an example is clear if it is so many times past its allowance
MOST_VAGUE = 2 / 3  # of the calls


@dataclass
class CallDetails(Details):
    names: Sequence[str]  # of the arguments
    draw: Draw | None  # None for a user's example
    layouts: Sequence[Layout]
    unseen: list[str]
    extremes: Extremes = Extremes()
    types: list[str] = field(default_factory=list)
    # The worst of each kind, and the number of its result.
    faults: dict[Kind, tuple[Element, int]] = field(default_factory=dict)
    overall: str = ""  # a line on a fault of the whole result
    results: int = 0
    free: int = 0
    # These are measured on some calls only. A result has a reason if it could be a quarter off.
    typical_ulps: list[float] = field(default_factory=list)
    vagueness: dict[int, str] = field(default_factory=dict)

    @property
    def severity(self) -> float:
        """A fault of a whole result is never clear in one element."""
        return min((element.score for element, _ in self.faults.values()), default=0)

    @property
    def is_marginal(self) -> bool:
        return self.severity < CLEAR

    def take_in(self, results: dict[int, Judged], of: Comparison, is_surveyed: bool) -> Verdict:
        """Returns a verdict for the tally, with one element for each kind of fault."""
        for i, judged in results.items():
            self.results += judged.allowance.size
            self.free += judged.free
            for kind in judged.faults:
                worst = judged.worst(kind)
                if kind not in self.faults or worst.score > self.faults[kind][0].score:
                    self.faults[kind] = worst, i
                    self.overall = judged.excess.line if judged.excess else self.overall
            if is_surveyed and not (judged.sample and judged.sample.is_zero and not judged.free):
                self.vagueness[i] = judged.vagueness()
                ulps = judged.sample.typical_ulps() if judged.sample else None
                self.typical_ulps += [ulps] if ulps else []
        if self.faults:
            self.extremes = of.evaluation.extremes
        kinds = np.array([[*self.faults, 0 if self.free < self.results else Kind.free]], np.uint8)
        error = max((judged.max_ulp for judged in results.values()), default=np.nan)
        zeros = np.zeros(kinds.shape)
        return Verdict(zeros, zeros, kinds, zeros + error, zeros + np.nan, zeros != 0)

    def shown(self, inputs: Inputs, kind: Kind) -> Shown:
        origin = "in your example"
        if self.draw:
            where = "every argument" if self.draw.alone is None else self.names[self.draw.alone]
            origin = f"with {self.draw.family.name}, in {where}"
        lines = [f"found  {origin}; cut down to"]
        for name, batch, layout in zip(self.names, inputs, self.layouts):
            x = batch[0, ...]
            form = (
                described([x])
                if layout is Layout.CONTIGUOUS
                else f"{described([x])}, {layout.value}"
            )
            text = as_python(x) if x.size <= 16 else _long(x)
            lines.append(f"input  {name}: {form} = {text}")
        element, result = self.faults[kind]
        lines += [f"at     result {result}, index {list(element.place)}", *element.lines()]
        lines += (
            [self.overall] if self.overall and kind == Kind.value and element.score <= 1 else []
        )
        return Shown(element.got, element.want, lines)


def _long(x: Array) -> str:
    """Its start and its end, and the element that stands out, if one does."""
    flat = x.ravel()
    text = listed(flat, decimal)
    size = np.nan_to_num(np.abs(widen(flat)), nan=np.inf, posinf=np.inf)
    at, second = int(size.argmax()), np.partition(size, -2)[-2]
    if size[at] > 8 * second:
        text += f", with {decimal(flat[at])} at {list(map(int, np.unravel_index(at, x.shape)))}"
    return text


def diagnosis(kind: Kind, calls: list[tuple[Sizes, CallDetails]]) -> list[str]:
    failing = [(sizes, call) for sizes, call in calls if kind in call.faults]
    families = {call.draw.family: None for _, call in failing if call.draw}
    # A size counts as passing only if it met values that fail elsewhere.
    fair = [s for s, c in calls if not c.faults and c.draw and c.draw.family in families]
    rule = size_words(by_sizes([sizes for sizes, _ in failing], fair))
    # Whether a call only just fails is a matter of chance, and not of its sizes.
    is_telling = 2 * sum(call.is_marginal for _, call in failing) < len(failing)
    lines = [f"fails  only {rule}"] if rule and is_telling else []
    if all(call.extremes.has_nan for _, call in failing):
        lines.append("fails  only with NaN in the input")
    elif all(call.extremes.has_infinity for _, call in failing):
        lines.append("fails  only with an infinity in the input")
    elif families and NORMAL not in families:
        names = [family.name for family in families]
        names = names if len(names) <= 4 else [*names[:3], f"{len(names) - 3} more families"]
        lines.append(f"fails  with {joined(names, 'or')}")
    layouts = {layout for _, call in failing for layout in call.layouts}
    if all(set(call.layouts) != {Layout.CONTIGUOUS} for _, call in failing):
        views = [layout.value for layout in Layout if layout in layouts - {Layout.CONTIGUOUS}]
        lines.append(f"fails  only on views: {joined(views, 'or')}")
    ordinary = [call for _, call in calls if call.draw and call.draw.family is NORMAL]
    if NORMAL in families:
        lines.append("fails  on ordinary values")
    elif ordinary and not any(call.faults for call in ordinary):
        lines.append("holds  on ordinary values")
    worst = max(call.faults[kind][0].score for _, call in failing)
    if np.isfinite(worst):
        lines.append(f"worst  off by about {float(f'{worst:.2g}'):,g} times what is allowed")
    return lines


def summary(calls: list[CallDetails]) -> list[str]:
    if not any(call.faults for call in calls):
        _require_judged(calls)
    unseen = sorted({name for call in calls for name in call.unseen})
    return [
        *_sizes(calls),
        *_families(calls),
        _results(calls),
        *_allowance(calls),
        *unseen_lines(unseen),
    ]


def _require_judged(calls: list[CallDetails]) -> None:
    """Some hard values leave any formula without an answer, but most calls have to count."""
    for i in sorted({i for call in calls for i in call.vagueness}):
        reasons = [call.vagueness[i] for call in calls if i in call.vagueness]
        if sum(map(bool, reasons)) > MOST_VAGUE * len(reasons):
            raise NothingJudged(
                f"result {i} cannot be judged, since in most calls it could be a quarter off and "
                f"still pass: {next(filter(None, reasons))}."
            )


def _sizes(calls: list[CallDetails]) -> list[str]:
    plans = [call.draw.sizes for call in calls if call.draw]
    ranges = []
    for name in plans[0] if plans else ():
        least, most = min(plan[name] for plan in plans), max(plan[name] for plan in plans)
        ranges.append(f"{name} {least:,}" if least == most else f"{name} {least:,} to {most:,}")
    return [f"sizes: {', '.join(ranges)}"] if ranges else []


def _families(calls: list[CallDetails]) -> list[str]:
    tried = {call.draw.family for call in calls if call.draw}
    if len(tried) == len(FAMILIES) or not tried or any(call.faults for call in calls):
        return []
    return [f"few calls: only {len(tried)} of the {len(FAMILIES)} families of values were tried"]


def _results(calls: list[CallDetails]) -> str:
    types = " or ".join(dict.fromkeys(", ".join(call.types) for call in calls))
    results, free = sum(call.results for call in calls), sum(call.free for call in calls)
    line = f"results: {types}; {results - free:,} judged"
    return f"{line}, {free:,} not, where the formula has no answer" if free else line


def _allowance(calls: list[CallDetails]) -> list[str]:
    line = "allowance: an estimate, judged by float64"
    ulps = [x for call in calls for x in call.typical_ulps]
    return [f"{line}; typically {in_ulps(float(np.median(ulps)))}" if ulps else line]
