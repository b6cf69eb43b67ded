"""The one comparison of a kernel's results with a reference's, for `assert_matches` and formulas.

An allowance only grows as runs are added. So runs are made only while a result is in doubt.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from fpnotes.checking.judge import Kind
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.items import module_of
from fpnotes.numbers.types import F64, Array, FloatType, NumberType
from fpnotes.tensors.allowance.allowance import MARGIN, Allowance, Band, Codes, allowance_for
from fpnotes.tensors.allowance.arrays import Values, comparable, holds_floats
from fpnotes.tensors.allowance.evaluation import Evaluation
from fpnotes.tensors.allowance.judged import CURABLE, Judged
from fpnotes.tensors.allowance.noise import FIRST_RUNS, RUNS, Noise
from fpnotes.tensors.allowance.perturbations import Flush, InfinityTimesData, Substitute, Underflow

LEAST_RUNS = 2  # to tell how far rounding moves a result
EVERY_KIND = len(FIRST_RUNS)  # After so many runs, the rest only repeat them.
# By then, later runs seldom double an allowance, and hardly ever widen it sixteenfold. So they
# cannot clear errors of these scores, in this share of the elements and in at least so many.
HOPELESS = (2, 1 / 8, 64), (16, 1e-5, 1)
IN_PLACE_OF_NAN = 77.7, -33.3, 0.3


class Comparison:
    """`types` are those of the kernel's results.

    `counts` says whether whole numbers in this call are whole by their nature. `widen` may add
    to the allowances, once a result is in doubt.
    """

    def __init__(
        self,
        evaluation: Evaluation,
        types: Sequence[NumberType],
        atol: float,
        counts: bool = True,
        widen: Callable[["Comparison"], None] | None = None,
    ) -> None:
        self.evaluation, self.counts, self._widen = evaluation, counts, widen
        results = evaluation.results
        types = [*types, *[F64] * (len(results) - len(types))]
        self.allowances = [allowance_for(*pair, evaluation, atol) for pair in zip(results, types)]
        for allowance, result in zip(self.allowances, results):
            if result.ranking and isinstance(allowance, Codes):
                allowance.source = self.allowances[result.ranking.source], result.ranking.axis
        self.on_run: Callable[[int], None] = lambda number: None
        # Results behind a discontinuity have runs of their own, in which exact ops stay exact.
        self._runs = Counter[bool]()
        self._has_looked_closer = False
        with ieee_arithmetic():
            # A sum is the quickest way to find a NaN or an infinity.
            if not all(abs(x.value.sum()) < np.inf for x in self.allowances):
                self._look_closer()

    @ieee_arithmetic()
    def judge(
        self, i: int, got: Values, poison: Array | None, waived: Kind, runs: int = LEAST_RUNS
    ) -> Judged:
        """Result `i`, which is not empty, after at least so many runs."""
        allowance = self.allowances[i]
        jumps, curable = allowance.result.discontinuous, CURABLE & ~waived
        if isinstance(allowance.type, FloatType) and not allowance.type.has_infinity:
            curable |= Kind.nan_created  # That is how such a type overflows.

        def if_flushed() -> Values:
            return self._flushed[i] if self._flushed else None

        while True:
            while self._runs[jumps] < runs:
                self._run_again(jumps)
            judged, runs = Judged(allowance, got, poison, waived, if_flushed), self._runs[jumps]
            if judged.faults and not self._has_looked_closer:
                self._look_closer()
            elif not judged.faults & curable or runs == len(RUNS):
                return judged
            elif runs and not jumps and _is_hopeless(judged):
                if runs >= EVERY_KIND:
                    return judged
                runs = EVERY_KIND // 2
            # Judging costs as much as a run, so each round doubles the runs.
            runs = min(max(2 * runs, LEAST_RUNS), len(RUNS))
            del judged

    def _run_again(self, jumps: bool) -> None:
        noise = Noise(self._runs[jumps], jumps, self.counts, self.evaluation.is_strict)
        self._runs[jumps] += 1
        self.on_run(self._runs[jumps])
        for allowance, outcome in zip(self.allowances, self.evaluation.run(noise) or ()):
            if allowance.result.discontinuous == jumps and allowance.size:
                allowance.include(outcome, MARGIN / noise.kind.gain)
                if isinstance(allowance, Band):
                    allowance.moves.append(allowance.moves_in(outcome) / noise.kind.gain)
        # The other branch has errors of its own, so it gets a little more than its move.
        for allowance, outcome in zip(self.allowances, self.evaluation.other_branch() or ()):
            allowance.include(comparable(outcome), MARGIN / 2)

    def _look_closer(self) -> None:
        """Work out all that can excuse a kernel, beyond noise. Most kernels need none of it."""
        self._has_looked_closer = True
        extremes, floats = self.evaluation.extremes, self._floats()
        for _, allowance in floats:
            if not abs(allowance.value.sum()) < np.inf:
                allowance.free = allowance.value != allowance.value
                allowance.may_be_nan = (allowance.value == np.inf) & extremes.has_infinity
        if extremes.has_infinity:
            self._let_nans_spread()
        if extremes.has_nan:
            self._owe_nans()
        if (extremes.has_infinity or extremes.has_tiny) and self.evaluation.precision.bits <= 24:
            self._excuse_underflow()
        self._include_real_run()
        if self._widen:
            self._widen(self)

    def _floats(self) -> list[tuple[int, Allowance]]:
        return [(i, x) for i, x in enumerate(self.allowances) if holds_floats(x.value) and x.size]

    def _include_real_run(self) -> None:
        """So rounding alone never fails a reference against itself."""
        for allowance, real in zip(self.allowances, self.evaluation.real_run() or ()):
            x, value, xp = (
                allowance.rows(real if holds_floats(real) else comparable(real)),
                allowance.value,
                module_of(allowance.value),
            )
            is_plain = x.itemsize > 1 and allowance.free is None and abs(x.sum()) < np.inf
            if holds_floats(x) and not is_plain:
                x = comparable(x)
                # A kernel does not owe a NaN that the reference drops.
                allowance.leave_open(xp.isnan(value) & ~xp.isnan(x))
                x = xp.where(xp.isfinite(x) & xp.isfinite(value), x, value)
            allowance.include(x, MARGIN)
            if isinstance(allowance, Band):
                allowance.real_moves.append(allowance.moves_in(x))

    def _let_nans_spread(self) -> None:
        """Which results an inf - inf makes NaN depends on the order of the additions.

        So if it made any, every result that depends on an infinite input may be NaN.
        """
        made_any = any(x.free is not None and x.free.any() for x in self.allowances)
        as_nans = Substitute(lambda x: module_of(x).isinf(x), np.nan)
        traced = self.evaluation.run(as_nans if made_any else InfinityTimesData())
        for i, allowance in self._floats() if traced or made_any else ():
            x = allowance.rows(traced[i]) if traced else allowance.value * np.nan
            old = allowance.may_be_nan
            # A finite result is owed, however an infinity came to vanish from it.
            spread = (x != x) & (made_any | module_of(x).isinf(allowance.value))
            if old is not None or made_any:
                allowance.may_be_nan = spread if old is None else old | spread

    def _owe_nans(self) -> None:
        """An input's NaN has to come out, in every result that depends on that input."""
        runs = [self.evaluation.run(Substitute(lambda x: x != x, n)) for n in IN_PLACE_OF_NAN]
        for allowance, first, *others in zip(self.allowances, *filter(None, runs)):
            for other in others if allowance.free is not None else ():
                allowance.free &= allowance.rows(
                    (first == other) | (first != first) & (other != other)
                )

    def _excuse_underflow(self) -> None:
        """Beside such inputs, the formula itself divides by zero or takes 0 * inf in f32."""
        has_integers = not all(holds_floats(allowance.value) for allowance in self.allowances)
        for nan_end in (0, 1) if has_integers else (0,):
            for allowance, x in zip(self.allowances, self.evaluation.run(Underflow(nan_end)) or ()):
                allowance.include(x, 1)
                x, value, xp = comparable(allowance.rows(x)), allowance.value, module_of(x)
                if holds_floats(x):
                    allowance.leave_open(~xp.isfinite(x) & (x != value) & ~xp.isnan(value))

    @cached_property
    def _flushed(self) -> list[Values] | None:
        extremes = self.evaluation.extremes
        if extremes.has_tiny or extremes.subnormal_below:
            return self.evaluation.run(Flush(extremes.subnormal_below))
        return None


def _is_hopeless(judged: Judged) -> bool:
    excess = judged.sample and judged.sample.excess()
    return bool(excess and excess.times > HOPELESS[0][0]) or any(
        module_of(judged.scores).count_nonzero(judged.scores > score)
        >= max(share * judged.allowance.size, fewest)
        for score, share, fewest in HOPELESS
    )
