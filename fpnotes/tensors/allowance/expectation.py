"""Judging a kernel's results on one call. Runs of the reference are made as they are needed."""

from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from fpnotes.checking.judge import Kind, Verdict, Want, has, judge
from fpnotes.numbers.arrays import type_of, widen
from fpnotes.numbers.items import module_of
from fpnotes.numbers.rounding import spacing
from fpnotes.numbers.types import Array, FloatType, NumberType
from fpnotes.tensors.allowance.allowance import Allowance, Allowed
from fpnotes.tensors.allowance.evaluation import Evaluation
from fpnotes.tensors.allowance.perturbations import Flush, Noise, Substitute, Underflow

MARGIN = 3  # so many times the largest move is allowed
MOST_RUNS = 48
ENOUGH_RUNS = 16  # to tell a typical move
FEW_RUNS = 10  # to tell that much of a large result is wrong
IN_PLACE_OF_NAN = 77.7, -33.3, 0.3
CURABLE = Kind.value | Kind.flush | Kind.infinity  # what more noisy runs may clear

LEAST_FOR_RMS = 1024  # elements
RMS_MARGIN = 1.5
RMS_CLIP = 6  # a few elements that crossed a discontinuity must not decide


class Expectation:
    """`counts` says whether whole numbers in this call are whole by their nature."""

    def __init__(self, evaluation: Evaluation, atol: float, counts: bool) -> None:
        self.evaluation, self.atol, self.counts = evaluation, atol, counts
        # What the precision loses to underflow, times any input.
        self.floor = 2.0**-996 if evaluation.precision.bits > 24 else 2.0**-100
        self.allowances = [Allowance(result, atol, self.floor) for result in evaluation.results]
        self.most_runs = MOST_RUNS
        self.on_run: Callable[[], None] = lambda: None
        # Results behind a discontinuity have runs of their own, in which exact ops stay exact.
        self._runs = Counter[bool]()
        self._has_real_runs = False
        extremes = evaluation.extremes
        if extremes.has_infinity:
            self._let_nans_spread()
        if extremes.has_nan:
            self._owe_nans()
        if (extremes.has_infinity or extremes.has_tiny) and evaluation.precision.bits <= 24:
            self._excuse_underflow()

    def verdict(self, i: int, got: Array, poison: Array | None = None, runs: int = 0) -> Verdict:
        """On result `i`, flat. Beyond `runs`, runs are paid for only while a value is in doubt."""
        type = type_of(got)
        while self._runs_of(i) < runs:
            self._run_again(i)
        verdict = judge(got, poison, self.allowed(i, got))
        if not has(verdict.kinds, ~Kind.free).any():
            return verdict
        self._include_real_runs()
        verdict = judge(got, poison, self.allowed(i, got))
        curable = CURABLE
        if isinstance(type, FloatType) and not type.has_infinity:
            curable |= Kind.nan_created  # that is how such a type overflows
        doubt = np.flatnonzero(has(verdict.kinds, curable))
        while doubt.size and self._runs_of(i) < self._most_runs(i, doubt.size):
            # Judging may cost more than a run, so each round makes half as many again.
            for _ in range(min(self._runs_of(i) // 2 + 1, self.most_runs - self._runs_of(i))):
                self._run_again(i)
            kinds = judge(got[doubt], None, self.allowed(i, got, doubt)).kinds
            doubt = doubt[has(kinds, ~Kind.free)]
        return judge(got, poison, self.allowed(i, got), lambda: self._if_flushed(i, type))

    def allowed(self, i: int, got: Array, at: Any = ...) -> Allowed:
        allowance, accepted = self.allowances[i], None
        ranking = allowance.result.ranking
        if ranking:
            accepted = allowance.tied(got, self.allowances[ranking.source], ranking.axis)
        elif allowance.holds_indices:
            accepted = allowance.seen_in_a_run(got)
        return allowance.allowed(type_of(got), at, accepted=accepted)

    def overall_error(self, i: int, verdict: Verdict) -> tuple[float, float] | None:
        """The root mean square of the errors, each over its element's typical move, and its limit.

        This finds an error that is small but everywhere. None, if the result is too small to tell.
        """
        while True:
            measured = self._overall_error(i, verdict)
            if not measured or measured[0] <= measured[1] or self._runs_of(i) >= ENOUGH_RUNS:
                return measured
            self._include_real_runs()
            self._run_again(i)

    def _overall_error(self, i: int, verdict: Verdict) -> tuple[float, float] | None:
        allowance, type = self.allowances[i], type_of(verdict.got)
        if not isinstance(type, FloatType) or type.width <= 8 or not allowance.moves:
            return None
        value = widen(allowance.value[allowance.sample])
        error = abs(widen(verdict.got[allowance.sample]) - value)
        moves = np.nan_to_num(allowance.moves, nan=0)
        judged = (verdict.kinds[allowance.sample] == 0) & np.isfinite(error)
        judged &= (value != 0) | moves.any(axis=0)
        if np.count_nonzero(judged) < LEAST_FOR_RMS:
            return None
        typical = np.sqrt(np.mean(moves**2, axis=0))
        typical = np.maximum(typical, spacing(value, type) / 2)[judged] + self.floor + self.atol

        def rms(errors: Array) -> float:
            return float(np.sqrt(np.mean(np.fmin(errors[judged] / typical, RMS_CLIP) ** 2)))

        # One rounding may move all the elements together, so the runs say how much this varies.
        usual = max(1, *map(rms, [*moves, *np.nan_to_num(allowance.real_moves)]))
        return rms(error), RMS_MARGIN * usual

    def _runs_of(self, i: int) -> int:
        return self._runs[self.allowances[i].result.discontinuous]

    def _most_runs(self, i: int, doubtful: int) -> int:
        allowance = self.allowances[i]
        hopeless = doubtful > max(allowance.value.size / 4, 256)
        is_settled = hopeless and not allowance.result.discontinuous
        return min(FEW_RUNS, self.most_runs) if is_settled else self.most_runs

    def _run_again(self, i: int) -> None:
        discontinuous = self.allowances[i].result.discontinuous
        noise = Noise(self._runs[discontinuous], discontinuous, self.counts)
        self._runs[discontinuous] += 1
        self.on_run()
        for allowance, outcome in zip(self.allowances, self.evaluation.run(noise) or ()):
            if allowance.result.discontinuous == discontinuous:
                allowance.moves.append(allowance.include(outcome, MARGIN / noise.gain) / noise.gain)
        for allowance, outcome in zip(self.allowances, self.evaluation.other_branch() or ()):
            allowance.include(outcome, RMS_MARGIN)

    def _include_real_runs(self) -> None:
        """So rounding alone never fails a reference against itself."""
        if self._has_real_runs:
            return
        self._has_real_runs = True
        for outcomes in self.evaluation.real_runs():
            for allowance, outcome in zip(self.allowances, outcomes):
                x = outcome.ravel()
                # A kernel does not owe a NaN that the reference drops.
                allowance.free |= np.isnan(allowance.value) & ~np.isnan(x)
                x = np.where(np.isfinite(x) & np.isfinite(allowance.value), x, allowance.value)
                allowance.real_moves.append(allowance.include(x, MARGIN))

    def _let_nans_spread(self) -> None:
        """Which results an inf - inf makes NaN depends on the order of the additions.

        So if it made any, every result that depends on an infinite input may be NaN.
        """
        for allowance in self.allowances:
            allowance.may_be_nan = allowance.value == np.inf
        if not any(allowance.free.any() for allowance in self.allowances):
            return
        traced = self.evaluation.run(Substitute(lambda x: module_of(x).isinf(x), np.nan))
        for i, allowance in enumerate(self.allowances):
            allowance.may_be_nan |= np.isnan(traced[i]).ravel() if traced else True

    def _owe_nans(self) -> None:
        """An input's NaN has to come out, in every result that depends on that input."""
        runs = [self.evaluation.run(Substitute(lambda x: x != x, n)) for n in IN_PLACE_OF_NAN]
        for allowance, first, *others in zip(self.allowances, *filter(None, runs)):
            for other in others:
                allowance.free &= ((first == other) | np.isnan(first) & np.isnan(other)).ravel()

    def _excuse_underflow(self) -> None:
        """Beside such inputs, the formula itself divides by zero or takes 0 * inf in f32."""
        has_integers = any(allowance.value.dtype.kind != "f" for allowance in self.allowances)
        for nan_end in (0, 1) if has_integers else (0,):
            for allowance, x in zip(self.allowances, self.evaluation.run(Underflow(nan_end)) or ()):
                allowance.include(x, 1)
                x, value = x.ravel(), allowance.value
                allowance.free |= ~np.isfinite(x) & (x != value) & ~np.isnan(value)

    @cached_property
    def _flushed(self) -> list[Array] | None:
        extremes = self.evaluation.extremes
        if extremes.has_tiny or extremes.subnormal_below:
            return self.evaluation.run(Flush(extremes.subnormal_below))
        return None

    def _if_flushed(self, i: int, type: NumberType) -> Want | None:
        if not self._flushed:
            return None
        return self.allowances[i].allowed(type, around=self._flushed[i])
