"""One call of the kernel, judged against one of the reference."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fpnotes.checking.calls.walker import Arguments, form
from fpnotes.checking.judge import Kind
from fpnotes.checking.report import Finding
from fpnotes.checking.spec import NothingJudged
from fpnotes.numbers.arrays import split_poison
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.items import is_tensor
from fpnotes.numbers.types import F64, NumberType, number_type
from fpnotes.tensors.allowance.arrays import count
from fpnotes.tensors.allowance.comparison import LEAST_RUNS, Comparison
from fpnotes.tensors.allowance.judged import Judged
from fpnotes.tensors.allowance.noise import RUNS
from fpnotes.tensors.allowance.overall import percent
from fpnotes.tensors.matching.fairness import Leniency
from fpnotes.tensors.matching.findings import mismatch, wrong_elements
from fpnotes.tensors.matching.outputs import Output, Pairing, Role
from fpnotes.tensors.matching.sides import Settings, Sides, Wanted


def judge_call(
    sides: Sides,
    arguments: Arguments,
    settings: Settings,
    thorough: bool,
    on_run: Callable[[int], None] = lambda number: None,
    wanted: Wanted | None = None,
    leniency: Leniency | None = None,
) -> "JudgedCall":
    """A `thorough` call runs the kernel again, and always measures the allowance."""
    wanted = wanted or sides.evaluate(arguments, settings)
    pairing, *again = sides.pairings(arguments, wanted.outcome, twice=thorough)
    call = JudgedCall(sides, arguments, settings, wanted, pairing, [*pairing.findings])
    call.notes, outputs = pairing.notes + sides.notes(), pairing.outputs
    for second in again:
        call.notes.append("not repeatable: two equal calls gave other bits, and both were judged")
        call.findings = call.findings or second.findings
        outputs += [x._replace(name=f"{x.name}, on a second call") for x in second.outputs]
    if not outputs and not call.findings:
        raise NothingJudged("nothing was judged: the reference gives no tensor, and writes to none")
    outputs = [x for x in outputs if not leniency or leniency.is_judged(x.key)]
    call.judge(outputs, LEAST_RUNS if thorough else 0, on_run, leniency)
    return call


@dataclass
class JudgedCall:
    sides: Sides
    arguments: Arguments
    settings: Settings
    wanted: Wanted
    pairing: Pairing
    findings: list[Finding]  # waived ones too, if they are overwrites
    notes: list[str] = field(default_factory=list)
    judged: list[tuple[Output, Judged]] = field(default_factory=list)

    @property
    def faults(self) -> list[Finding]:
        is_waived = Kind.overwrite in self.settings.waived
        return [f for f in self.findings if not (is_waived and f.kind == "overwrite")]

    def number_of(self, output: Output) -> int:
        return list(self.wanted.due).index(output.key)

    def _in_form(self, output: Output) -> Output | None:
        """With an array of real numbers, if it has the right shape and type."""
        got, real = output.got, self.wanted.due[output.key]
        result = self.wanted.evaluation.results[self.number_of(output)]
        if isinstance(real, float):  # It may have come from a tensor of f32.
            is_wide = self.wanted.evaluation.precision.bits > 24
            return output._replace(got=np.asarray(got, np.float64 if is_wide else np.float32))
        if tuple(got.shape) != tuple(real.shape):
            wrong = "shape", "the shape is wrong", form(real)
        elif due := self.sides.wrong_type(got, real, result, self.arguments):
            wrong = "dtype", "the type is wrong", due
        else:
            return output._replace(got=_as_reals(got))
        self.findings.append(mismatch(wrong[0], output.name, wrong[1], form(got), wrong[2]))
        return None

    @ieee_arithmetic()
    def judge(
        self,
        outputs: list[Output],
        runs: int,
        on_run: Callable[[int], None],
        leniency: Leniency | None,
    ) -> None:
        """Gradients are judged only if all else is right, since they would only repeat a fault."""
        atol, waived = self.settings.atol, self.settings.waived
        outputs = [x for x in map(self._in_form, outputs) if x and count(x.got)]
        types: list[NumberType] = [F64] * len(self.wanted.due)
        for output in outputs:
            types[self.number_of(output)] = number_type(output.got.dtype)
        comparison = Comparison(
            self.wanted.evaluation, types, atol, widen=leniency.widen if leniency else None
        )
        comparison.on_run, has_failed = on_run, False
        for output in sorted(outputs, key=lambda x: x.key[0] is Role.GRADIENT):
            if has_failed and output.key[0] is Role.GRADIENT:
                break
            got, poison = (output.got, None) if is_tensor(output.got) else split_poison(output.got)
            judged = comparison.judge(self.number_of(output), got, poison, waived, runs)
            if runs and not judged.faults and judged.vagueness():
                # Only all the runs show whether the right answer is zero, but for rounding.
                judged = comparison.judge(self.number_of(output), got, poison, waived, len(RUNS))
            self.judged.append((output, judged))
            for kind in judged.faults & ~waived:
                overall = self._overall(output, judged) if kind == Kind.value else ""
                self.findings.append(
                    wrong_elements(output.name, kind, judged, overall, output.note)
                )
                has_failed |= output.key[0] is not Role.GRADIENT

    def _overall(self, output: Output, judged: Judged) -> str:
        if not judged.sample:
            return ""
        allowance, real = judged.allowance, self.wanted.evaluation.real_run()
        words = f"{percent(allowance.distance_of(judged.got))} off"
        if real is None:
            return words
        own = allowance.distance_of(real[self.number_of(output)])
        return f"{words}, where the reference is {percent(own)} off"


def _as_reals(x: Any) -> Any:
    """A complex number is a pair."""
    if is_tensor(x):
        from fpnotes.tensors.shadow.views import as_reals

        return as_reals(x)
    x = x if isinstance(x, np.ndarray) else np.asarray(x)
    return np.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x
