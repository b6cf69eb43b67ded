"""What is kept of each call of a tensor kernel, and how a report words it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fpnotes.checking.calling import Inputs
from fpnotes.checking.examples import as_python
from fpnotes.checking.judge import Kind, Verdict, has
from fpnotes.checking.patterns import Sizes, by_sizes, size_words
from fpnotes.checking.spec import Details, NothingJudged, Shown
from fpnotes.checking.tally import present
from fpnotes.numbers.arrays import type_of, widen
from fpnotes.numbers.text import decimal, joined, listed
from fpnotes.numbers.types import Array
from fpnotes.tensors.allowance import reading
from fpnotes.tensors.allowance.evaluation import Extremes
from fpnotes.tensors.allowance.expectation import Expectation
from fpnotes.tensors.formula.reference import described
from fpnotes.tensors.inputs.families import FAMILIES, NORMAL
from fpnotes.tensors.inputs.layouts import Layout
from fpnotes.tensors.inputs.schedule import Draw

CLEAR = 4  # an example is clear if it is so many times past its allowance


@dataclass
class Call(Details):
    names: Sequence[str]  # of the arguments
    draw: Draw | None  # None for a user's example
    layouts: Sequence[Layout]
    unseen: list[str]
    extremes: Extremes = Extremes()
    types: list[str] = field(default_factory=list)
    # The worst of each kind, and the number of its result.
    faults: dict[Kind, tuple[reading.Element, int]] = field(default_factory=dict)
    passes_zeros: dict[int, bool] = field(default_factory=dict)  # for results that are not zero
    results: int = 0
    free: int = 0
    typical_ulps: float | None = None  # these two are measured on some calls only
    loose_share: float | None = None

    @property
    def severity(self) -> float:
        return min((element.severity for element, _ in self.faults.values()), default=0)

    @property
    def is_marginal(self) -> bool:
        return self.severity < CLEAR

    def take_in(self, verdicts: list[Verdict], expected: Expectation, surveyed: bool) -> Verdict:
        """Returns a verdict on a few elements: the worst of each kind, and the largest error."""
        kept: list[Sequence[Array]] = []
        tightness = []
        for i, verdict in enumerate(verdicts):
            self.types.append(str(type_of(verdict.got)))
            if not verdict.got.size:
                continue
            self.results += verdict.got.size
            self.free += int(np.count_nonzero(has(verdict.kinds, Kind.free)))
            allowance, kinds = expected.allowances[i], present(verdict.kinds) & ~Kind.free
            if not allowance.is_zero(type_of(verdict.got)):
                self.passes_zeros[i] = allowance.passes_zeros(type_of(verdict.got))
            chosen = [
                int(np.nan_to_num(verdict.error, nan=-1).argmax()),
                int(verdict.kinds.argmin()),
            ]
            for kind in kinds:
                worst = reading.worst(
                    kind, verdict, expected.allowed(i, verdict.got), allowance.shape
                )
                chosen.append(worst.position)
                if kind not in self.faults or worst.severity > self.faults[kind][0].severity:
                    self.faults[kind] = worst, i
            if surveyed:
                tightness.append(
                    reading.tightness(expected.allowed(i, verdict.got), allowance.floor)
                )
            got, want, *others = (column[chosen] for column in verdict)
            kept.append([widen(got), widen(want), *others])
        if tightness:
            ulps, loose = map(np.concatenate, zip(*tightness))
            self.typical_ulps = float(np.median(ulps)) if ulps.size else None
            self.loose_share = float(loose.mean()) if loose.size else None
        columns = zip(*kept or [_NOTHING])
        return Verdict(*(np.concatenate(column)[np.newaxis] for column in columns))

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
        return Shown(element.got, element.want, lines)


_NOTHING = Verdict(
    got=np.zeros(1),
    want=np.zeros(1),
    kinds=np.full(1, Kind.free, np.uint8),
    error=np.full(1, np.nan),
    unit=np.full(1, np.nan),
    by_atol=np.zeros(1, bool),
)


def _long(x: Array) -> str:
    """Its start and its end, and the element that stands out, if one does."""
    flat = x.ravel()
    text = listed(flat, decimal)
    size = np.nan_to_num(np.abs(widen(flat)), nan=np.inf, posinf=np.inf)
    at, second = int(size.argmax()), np.partition(size, -2)[-2]
    if size[at] > 8 * second:
        text += f", with {decimal(flat[at])} at {list(map(int, np.unravel_index(at, x.shape)))}"
    return text


def diagnosis(kind: Kind, calls: list[tuple[Sizes, Call]]) -> list[str]:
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
    worst = max(call.faults[kind][0].severity for _, call in failing)
    if np.isfinite(worst):
        lines.append(f"worst  off by about {float(f'{worst:.2g}'):,g} times what is allowed")
    return lines


def summary(calls: list[Call]) -> list[str]:
    if not any(call.faults for call in calls):
        _require_judged(calls)
    unseen = sorted({name for call in calls for name in call.unseen})
    return [
        *_sizes(calls),
        *_families(calls),
        _results(calls),
        *_allowance(calls),
        *reading.unseen_lines(unseen),
    ]


def _require_judged(calls: list[Call]) -> None:
    for i in sorted({i for call in calls for i in call.passes_zeros}):
        if all(call.passes_zeros.get(i, True) for call in calls):
            raise NothingJudged(
                f"nothing was judged: in every call, the allowance for result {i} is so wide that "
                "zeros would pass. Either the formula is that unstable, or atol is that large."
            )


def _sizes(calls: list[Call]) -> list[str]:
    plans = [call.draw.sizes for call in calls if call.draw]
    ranges = []
    for name in plans[0] if plans else ():
        least, most = min(plan[name] for plan in plans), max(plan[name] for plan in plans)
        ranges.append(f"{name} {least:,}" if least == most else f"{name} {least:,} to {most:,}")
    return [f"sizes: {', '.join(ranges)}"] if ranges else []


def _families(calls: list[Call]) -> list[str]:
    tried = {call.draw.family for call in calls if call.draw}
    if len(tried) == len(FAMILIES) or not tried or any(call.faults for call in calls):
        return []
    return [f"few calls: only {len(tried)} of the {len(FAMILIES)} families of values were tried"]


def _results(calls: list[Call]) -> str:
    types = " or ".join(dict.fromkeys(", ".join(call.types) for call in calls))
    results, free = sum(call.results for call in calls), sum(call.free for call in calls)
    line = f"results: {types}; {results - free:,} judged"
    return f"{line}, {free:,} not, where the formula has no answer" if free else line


def _allowance(calls: list[Call]) -> list[str]:
    lines = ["allowance: an estimate, judged by float64"]
    ulps = [call.typical_ulps for call in calls if call.typical_ulps is not None]
    if ulps:
        lines[0] += f"; typically {reading.in_ulps(float(np.median(ulps)))}"
    shares = [call.loose_share for call in calls if call.loose_share is not None]
    loose = np.mean(shares) if shares else 0
    if loose >= 0.005:
        lines.append(f"loosely judged: {loose:.0%}, where the noise is half the result or more")
    if loose > 0.6:
        lines.append("beware: the formula is so unstable that almost anything would pass")
    return lines
