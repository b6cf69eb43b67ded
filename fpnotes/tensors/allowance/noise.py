"""A noisy run: each op is off by a random amount, as a rounding would leave it."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from fpnotes.numbers.items import is_tensor, module_of
from fpnotes.numbers.summation import MOST_TERMS, finite
from fpnotes.tensors.allowance.arrays import Values, beside, block_size, blocks, cast, copied, count
from fpnotes.tensors.allowance.exactness import MAY_BE_EXACT, is_exact
from fpnotes.tensors.allowance.liberties import SHIFTED_EXPONENT
from fpnotes.tensors.allowance.operations import (
    SUMS,
    MeasuredLoss,
    Operation,
    Precision,
    Rounding,
    Rule,
    holds,
    is_float64,
    rounded,
)
from fpnotes.tensors.allowance.perturbations import Perturbation
from fpnotes.tensors.allowance.sums import hidden_roundoffs, lean_of, sum_errors, terms_in


class KindOfRun(NamedTuple):
    gain: int = 1  # The noise is so many times as large, and the move counts so much less.
    is_quick: bool = False  # It has only the noise that needs no look at the operands.
    is_alike: bool = False  # Equal values get equal noise, as they would from a real rounding.
    rounds: bool = False  # It draws no noise, since none absorbs all of `x` as `x - 1e9` does.
    last_wins: bool = False  # A tie goes to the other end.


QUICK = KindOfRun(is_quick=True)
PLAIN, ALIKE, ROUNDED = KindOfRun(), KindOfRun(is_alike=True), KindOfRun(rounds=True)
# These cross the discontinuities that an error of the full allowance would reach.
TRIPLED, TRIPLED_ALIKE = KindOfRun(gain=3), KindOfRun(gain=3, is_alike=True)
LAST_WINS = KindOfRun(gain=3, last_wins=True)

# The runs, in their order. A kernel that passes after some would pass after all.
FIRST_RUNS = QUICK, QUICK, PLAIN, LAST_WINS, ALIKE, TRIPLED, ROUNDED, TRIPLED_ALIKE
RUNS = FIRST_RUNS + (PLAIN, TRIPLED, ALIKE, TRIPLED, PLAIN, TRIPLED_ALIKE) * 4

_ARITHMETIC = {Rule.ADDITION, Rule.MULTIPLICATION, Rule.DIVISION}
_FLOAT64_RANGE = {Rule.EXPONENTIAL: 700, Rule.EXP2: 1000}
_HUGE = 1e300
_HAIR = 2.0**-32  # far less than any rounding that we imitate, and far more than float64's


class Noise(Perturbation):
    """Run `number` of `RUNS`. With `keep_exact`, ops that are exact stay so.

    `is_exact` explains `counts`. A strict run grants a kernel no liberties.
    """

    works_in_place = True

    def __init__(self, number: int, keep_exact: bool, counts: bool, is_strict: bool) -> None:
        self.kind = PLAIN if keep_exact and RUNS[number].is_quick else RUNS[number]
        self.keep_exact, self.counts, self.is_strict = keep_exact, counts, is_strict
        self.nan_end = int(self.kind.gain > 1)
        self._random = np.random.default_rng(number)
        self._tables: dict[Any, Values] = {}

    def loaded(self, x: Values, precision: Precision) -> Values:
        inexact = ~holds(precision, x) | (abs(x) < precision.underflow) & (x != 0)
        if not inexact.any():
            return x
        return module_of(x).where(inexact, self._rounding(copied(x), precision), x)

    def hidden(self, x: Values, precision: Precision, roundoffs: float) -> Values:
        return self._rounding(copied(x), precision, roundoffs * precision.accumulator_roundoff)

    def saved(self, x: Values, precision: Precision) -> Values:
        return self.stored(copied(x), Rounding(precision))

    def recomputed(self, x: Values, roundoff: float) -> Values:
        if self.kind.is_quick or not x.ndim:
            return x
        # An element that is small by chance has as large an error as the others of its row.
        # So has a whole row, where the other factor's columns are alike.
        squares = (finite(x) ** 2).mean(-1)[..., None]
        if x.ndim > 1:
            squares = module_of(x).maximum(squares, squares.mean(-2)[..., None] / 2)
        typical = squares**0.5 * roundoff
        return self._moved(copied(x), lambda x, typical: typical * (x != 0), typical)

    def stored(self, x: Values, rounding: Rounding) -> Values:
        type, where = rounding.to, rounding.where
        if self.kind.rounds:
            return _really_rounded(x, type.bits, 2 * type.underflow) if type else x
        if rounding.excess and not self.kind.is_quick:
            of_row, of_column, share = rounding.excess
            of_row = of_row if where is None else of_row * where
            x = self._moved(x, MeasuredLoss.reach, of_row, of_column, share)
        if not type:
            return x

        def reach(x: Values, where: Values = True) -> Values:
            # What the type holds is not rounded, so a value that was clamped stays at its limit.
            size = abs(x)
            inexact = ~holds(type, x) | (size < type.underflow * 2**type.bits)
            return (size * 2.0**-type.bits + size.clip(max=type.underflow)) * (inexact & where)

        if where is not None:
            return self._moved(x, reach, where)
        if self.kind.is_quick:
            return self._scaled(x, 2.0**-type.bits, unless_held_by=type)
        return self._moved(x, reach)

    def apply(self, operation: Operation) -> list[Values]:
        rule, operands = operation.rule, operation.operands
        if rule in (Rule.MOVE, Rule.DISCONTINUITY):
            return operation.run(operands)
        if rule is Rule.SELECTION:
            return self._selected(operation)
        noisy = self._results(operation, operation.run(self._operands(operation)))
        if not self.keep_exact or rule not in MAY_BE_EXACT:
            return noisy
        return [self._kept_exact(operation, *pair) for pair in zip(operation.run(operands), noisy)]

    def _operands(self, operation: Operation) -> list[Values]:
        """Most functions are only as accurate as if their operands had been rounded."""
        rule, operands, precision = operation.rule, operation.operands, operation.precision
        if operation.core and any(operation.core.rounded):
            pairs = zip(operands, operation.core.rounded)
            return [self.saved(x, type) if type else x for x, type in pairs]
        if rule in _ARITHMETIC or rule in SUMS and precision.bits >= 24:
            return operands
        if rule is Rule.UNKNOWN:
            return [self.hidden(x, precision, _hidden(operation)) for x in operands]
        if self.kind.is_quick:
            return operands
        noisy = [self._rounding(copied(x), precision) for x in operands]
        if rule is Rule.POWER and len(operands) == 2:
            # A negative number has no power but a whole one.
            exponent, xp = operands[1], module_of(operands[1])
            noisy[1] = xp.where(exponent == xp.round(exponent), exponent, noisy[1])
        if rule in _FLOAT64_RANGE and operands:
            # If float64 itself overflowed, this run does not, and so the result is left open.
            xp, end = module_of(noisy[0]), _FLOAT64_RANGE[rule]
            noisy[0] = xp.where(xp.isinf(noisy[0]), noisy[0], noisy[0].clip(-end, end))
        return noisy

    def _results(self, operation: Operation, results: list[Values]) -> list[Values]:
        if operation.rule not in SUMS or not operation.operands or self.kind.is_quick:
            return [self._result(operation, x) if is_float64(x) else x for x in results]
        if "errors" not in operation.cache:
            operation.cache["errors"] = sum_errors(operation, results)
        noisy = []
        for x, error in zip(results, operation.cache["errors"]):
            if error is not None and operation.core:
                x *= 1 - lean_of(operation.core, terms_in(operation, x)) * self._random.random()
            noisy.append(x if error is None else self._rounding(x, operation.precision, more=error))
        return noisy

    def _result(self, operation: Operation, x: Values) -> Values:
        rule, operands, precision = operation.rule, operation.operands, operation.precision
        if not operands or not count(x):
            return self._rounding(x, precision)
        if rule is Rule.ADDITION and not self.kind.is_quick:
            return self._added(x, operands, precision)
        if rule is Rule.UNKNOWN:
            return self.hidden(x, precision, _hidden(operation))
        roundoff = precision.accumulator_roundoff
        if rule in SUMS:
            terms = terms_in(operation, x)
            return self._rounding(x, precision, roundoff * min(terms, MOST_TERMS**2 / terms) ** 0.5)
        if rule in _FLOAT64_RANGE and not self.is_strict:
            return self._rounding(x, precision, SHIFTED_EXPONENT * roundoff)
        if rule in (Rule.PRODUCT, Rule.LOG_SUM):
            # A scan has as many results as terms, and its last result takes in a whole axis.
            terms = count(operands[0]) // count(x)
            terms = terms if terms > 1 else max(operands[0].shape, default=1)
            if rule is Rule.LOG_SUM:  # It is off by as much as the sum itself is, relatively.
                x = self._moved(x, lambda _: 2.0 ** (1 - precision.bits) + terms * roundoff)
            return self._rounding(x, precision, terms * roundoff)
        return self._rounding(x, precision)

    def _added(self, x: Values, terms: list[Values], precision: Precision) -> Values:
        """A term that was rounded may be rounded anew wherever it is used.

        Kernels compute (x - mean) * r as x * r - mean * r. An exact term, as in x - max(x), stays
        exact. So does adding a zero, as a mask does.
        """
        if self.kind.rounds:
            return _really_rounded(x, precision.bits)

        def reach(x: Values, *terms: Values) -> Values:
            size, changed = abs(x), x == x
            for term in terms:
                size = size + abs(term) * ~holds(precision, term)
                changed = changed & (term != 0)
            return _two_roundoffs(size, precision) * changed

        return self._moved(x, reach, *terms)

    def _selected(self, operation: Operation) -> list[Values]:
        """At a tie any winner is right, so the indices come from values that are a hair apart."""
        results = operation.run(operation.operands)
        if not operation.operands or self.kind.is_quick:
            return results
        x = operation.operands[0].clip(-_HUGE, _HUGE)
        if self.kind.last_wins:
            hair = module_of(x).linspace(0, 1, count(x), dtype=x.dtype, device=x.device)
        else:
            hair = module_of(x).zeros(count(x), dtype=x.dtype, device=x.device)
            for (block,) in blocks(hair):
                block += self._uniform(block)
        apart = x + (abs(x) * _HAIR + 1 / _HUGE) * hair.reshape(x.shape)
        chosen = operation.run([apart, *operation.operands[1:]])
        return [old if is_float64(old) else new for old, new in zip(results, chosen)]

    def _kept_exact(self, operation: Operation, plain: Values, noisy: Values) -> Values:
        if not is_float64(plain):
            return noisy
        exact = is_exact(operation.rule, operation.operands, plain, self.counts)
        if exact is False:
            return noisy
        precision = operation.precision
        in_range = (abs(plain) > precision.underflow * 2**precision.bits) | (plain == 0)
        return module_of(plain).where(holds(precision, plain) & in_range & exact, plain, noisy)

    def _rounding(
        self, x: Values, precision: Precision, share: float = 0, more: Values = None
    ) -> Values:
        """Moves `x` by two roundoffs, what underflow loses, this `share` of it, and `more`."""
        if self.kind.rounds:
            return _really_rounded(x, precision.bits)
        if self.kind.is_quick:
            return self._scaled(x, 2.0 ** (1 - precision.bits) + share)

        def reach(x: Values, more: Values = 0) -> Values:
            return _two_roundoffs(abs(x), precision, share) + more

        return self._moved(x, reach) if more is None else self._moved(x, reach, more)

    def _moved(self, x: Values, reach: Callable[..., Values], *others: Values) -> Values:
        """In place, by up to `reach`, which gets a block of `x` and of each of the others."""
        if self.kind.rounds:
            return x
        odd = int(self._random.integers(2**62)) * 2 + 1
        for block, *parts in blocks(x, *others):
            draws = _hashed(block, odd) if self.kind.is_alike else self._uniform(block)
            block += finite(reach(block, *parts) * draws) * self.kind.gain
        return x

    def _scaled(self, x: Values, share: float, unless_held_by: Precision | None = None) -> Values:
        """In place, by up to this share of itself. It takes far fewer passes than `_moved`."""
        if count(x) <= block_size(x):
            factors = 1 + share * self._uniform(x).reshape(-1)
        else:
            key = x.device, share
            if key not in self._tables:
                self._tables[key] = 1 + share * self._table(x)
            factors = self._tables[key]
        for (block,) in blocks(x):
            factor = self._window(factors, block)
            if unless_held_by:
                factor = module_of(x).where(holds(unless_held_by, block), 1, factor)
            block *= factor
        return x

    def _uniform(self, block: Values) -> Values:
        """From -1 to 1. Drawing costs more than most ops, so this is a window on one table."""
        return self._window(self._table(block), block)

    def _table(self, x: Values) -> Values:
        if x.device not in self._tables:
            self._tables[x.device] = _table_for(x)
        return self._tables[x.device]

    def _window(self, table: Values, block: Values) -> Values:
        start = int(self._random.integers(len(table) - count(block) + 1))
        return table[start : start + count(block)].reshape(block.shape)


def _really_rounded(x: Values, bits: int, smallest: float = 0) -> Values:
    """In place."""
    for (block,) in blocks(x):
        block[...] = rounded(block, bits, smallest)
    return x


def _hashed(x: Values, odd: int) -> Values:
    """From -1 to 1, and equal for equal values."""
    pattern = x.view(module_of(x).int64)
    return cast((pattern ^ pattern >> 32) * odd, "float64") * 2.0**-63


def _two_roundoffs(size: Values, precision: Precision, share: float = 0) -> Values:
    return size * (2.0 ** (1 - precision.bits) + share) + size.clip(max=precision.underflow)


def _table_for(x: Values) -> Values:
    """It has room for a block at many starts."""
    length = block_size(x) + (1 << 17)
    if not is_tensor(x) or x.is_cpu:
        return beside(x, _host_table(length))
    torch = module_of(x)
    table = torch.empty(length, dtype=torch.float64, device=x.device)
    return table.uniform_(-1, 1, generator=torch.Generator(x.device).manual_seed(0))


@cache
def _host_table(length: int) -> Values:
    return np.random.default_rng(0).uniform(-1, 1, length)


def _hidden(operation: Operation) -> float:
    if "roundoffs" not in operation.cache:
        roundoff = operation.precision.accumulator_roundoff
        operation.cache["roundoffs"] = hidden_roundoffs(operation.operands, roundoff)
    return float(operation.cache["roundoffs"])
