"""The ways in which a reference is changed when it is run again."""

import math
from collections.abc import Callable

import numpy as np

from fpnotes.numbers.items import module_of
from fpnotes.numbers.summation import finite
from fpnotes.numbers.types import F32
from fpnotes.tensors.allowance.exactness import MAY_BE_EXACT, is_exact
from fpnotes.tensors.allowance.operations import (
    SUMS,
    Operation,
    Precision,
    Rounding,
    Rule,
    Values,
    holds,
    is_float64,
    rounded,
)
from fpnotes.tensors.allowance.sums import hidden_roundoffs, sum_errors

REALLY_ROUNDED = 8  # the number of the run that rounds, and draws no noise
LAST_WINS = 1  # the number of the run in which a tie goes to the other end

_ARITHMETIC = {Rule.MULTIPLICATION, Rule.DIVISION}
_FLOAT64_RANGE = {Rule.EXPONENTIAL: 700, Rule.EXP2: 1000}
_HUGE = 1e300
_STRIDE = 4093  # a prime, so that no axis of a tensor keeps step with it


class Perturbation:
    """Changes nothing. A subclass changes the inputs, the ops, or both."""

    # A conversion may make anything of a NaN that its type cannot hold, so runs try both ends of
    # the type. This is 0 for the lowest value, 1 for the highest, and None for the conversion's.
    nan_end: int | None = None

    def input(self, x: Values) -> Values:
        """An input of the reference. What is left unchanged is returned itself, and not a copy."""
        return x

    def loaded(self, x: Values, precision: Precision) -> Values:
        """An input or a constant, as a kernel in this precision would hold it."""
        return x

    def hidden(self, x: Values, precision: Precision, roundoffs: float) -> Values:
        """What goes into ops that we cannot see, or comes out of them."""
        return x

    def apply(self, operation: Operation) -> list[Values]:
        return operation.run(operation.operands)

    def stored(self, x: Values, rounding: Rounding) -> Values:
        """The result of a real op."""
        return x


class Substitute(Perturbation):
    """Puts `value` in place of the elements of the inputs that `where` picks."""

    def __init__(self, where: Callable[[Values], Values], value: float) -> None:
        self.where, self.value = where, value

    def input(self, x: Values) -> Values:
        chosen = self.where(x)
        return module_of(x).where(chosen, self.value, x) if chosen.any() else x


class Underflow(Perturbation):
    """Changes only the results below f32's smallest normal: they are rounded as in f32."""

    def __init__(self, nan_end: int = 0) -> None:
        self.nan_end = nan_end

    def apply(self, operation: Operation) -> list[Values]:
        results = operation.run(operation.operands)
        if operation.rule in (Rule.MOVE, Rule.DISCONTINUITY, Rule.SELECTION, Rule.UNKNOWN):
            return results
        return [self._underflown(x) if is_float64(x) else x for x in results]

    def _underflown(self, x: Values) -> Values:
        return module_of(x).where(abs(x) < F32.smallest_normal, self._subnormal(x), x)

    def _subnormal(self, x: Values) -> Values:
        return rounded(x, F32.precision, F32.smallest_subnormal)


class Flush(Underflow):
    """Makes zeros of f32's subnormals, and of the inputs below `smallest_normal`."""

    def __init__(self, smallest_normal: float) -> None:
        super().__init__()
        self.smallest_normal = smallest_normal

    def input(self, x: Values) -> Values:
        return module_of(x).where(abs(x) < self.smallest_normal, x * 0, x)

    def _subnormal(self, x: Values) -> Values:
        return x * 0


class Noise(Perturbation):
    """Noisy run number `run`: each op is off by a random amount, as a rounding would leave it.

    Every other run has a `gain` of 3, so that it crosses the discontinuities that a tripled error
    would reach. In every third, equal values get equal noise, as they would from a real rounding.
    One run does round, since no random noise absorbs all of `x` as `x - 1e9` does.
    With `keep_exact`, ops that are exact stay so; `is_exact` explains `counts`.
    """

    def __init__(self, run: int, keep_exact: bool, counts: bool) -> None:
        self.run, self.keep_exact, self.counts = run, keep_exact, counts
        self.gain = 3 if run % 2 else 1
        self.nan_end = run % 2
        self._random = np.random.default_rng(run)

    def loaded(self, x: Values, precision: Precision) -> Values:
        inexact = ~holds(precision, x) | (abs(x) < precision.underflow) & (x != 0)
        if not inexact.any():
            return x
        return module_of(x).where(inexact, self._rounding(x, precision), x)

    def hidden(self, x: Values, precision: Precision, roundoffs: float) -> Values:
        more = abs(x) * (roundoffs * precision.accumulator_roundoff)
        return self._rounding(x, precision, more=more)

    def stored(self, x: Values, rounding: Rounding) -> Values:
        type = rounding.to
        if self.run == REALLY_ROUNDED:
            return rounded(x, type.bits, 2 * type.underflow) if type else x
        reach = rounding.excess(x) if rounding.excess else 0
        if type:
            # What the type holds is not rounded, so a value that was clamped stays at its limit.
            size = abs(x)
            inexact = ~holds(type, x) | (size < type.underflow * 2**type.bits)
            reach = reach + (size * 2.0**-type.bits + size.clip(max=type.underflow)) * inexact
        return self._moved(x, reach if rounding.where is None else reach * rounding.where)

    def apply(self, operation: Operation) -> list[Values]:
        rule, operands = operation.rule, operation.operands
        if rule in (Rule.MOVE, Rule.DISCONTINUITY):
            return operation.run(operands)
        if rule is Rule.SELECTION:
            return self._selected(operation)
        noisy_operands = self._operands(operation)
        results = operation.run(noisy_operands)
        noisy = self._results(operation, results)
        if not self.keep_exact or rule not in MAY_BE_EXACT:
            return noisy
        if noisy_operands is not operands:
            results = operation.run(operands)
        return [self._kept_exact(operation, *pair) for pair in zip(results, noisy)]

    def _operands(self, operation: Operation) -> list[Values]:
        """Most functions are only as accurate as if their operands had been rounded."""
        rule, operands, precision = operation.rule, operation.operands, operation.precision
        if rule is Rule.ADDITION or rule in _ARITHMETIC or rule in SUMS and precision.bits >= 24:
            return operands
        if rule is Rule.UNKNOWN:
            return [self.hidden(x, precision, _hidden(operation)) for x in operands]
        noisy = [self._rounding(x, precision) for x in operands]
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
        if operation.rule in SUMS and operation.operands:
            if "errors" not in operation.cache:
                operation.cache["errors"] = sum_errors(operation, results)
            return [
                x if error is None else self._rounding(x, operation.precision, more=error)
                for x, error in zip(results, operation.cache["errors"])
            ]
        return [self._result(operation, x) if is_float64(x) else x for x in results]

    def _result(self, operation: Operation, x: Values) -> Values:
        rule, operands, precision = operation.rule, operation.operands, operation.precision
        if not operands or not math.prod(x.shape):
            return self._rounding(x, precision)
        if rule is Rule.ADDITION:
            return self._added(x, operands, precision)
        if rule is Rule.UNKNOWN:
            return self.hidden(x, precision, _hidden(operation))
        if rule in (Rule.PRODUCT, Rule.LOG_SUM):
            # A scan has as many results as terms, and its last result takes in a whole axis.
            terms = math.prod(operands[0].shape) // math.prod(x.shape)
            terms = terms if terms > 1 else max(operands[0].shape, default=1)
            size = abs(x) + 1 if rule is Rule.LOG_SUM else abs(x)
            return self._rounding(x, precision, size, size * terms * precision.accumulator_roundoff)
        return self._rounding(x, precision)

    def _added(self, x: Values, terms: list[Values], precision: Precision) -> Values:
        """A term that was rounded may be rounded anew wherever it is used.

        Kernels compute (x - mean) * r as x * r - mean * r. An exact term, as in x - max(x), stays
        exact. So does adding a zero, as a mask does.
        """
        size, unchanged = abs(x), x != x
        for term in terms:
            size = size + abs(term) * ~holds(precision, term)
            unchanged = unchanged | (term == 0)
        noisy = self._rounding(x, precision, size)
        return noisy if self.run == REALLY_ROUNDED else module_of(x).where(unchanged, x, noisy)

    def _selected(self, operation: Operation) -> list[Values]:
        """At a tie any winner is right, so the indices come from values that are a hair apart."""
        results = operation.run(operation.operands)
        if not operation.operands:
            return results
        x = operation.operands[0].clip(-_HUGE, _HUGE)
        if self.run == LAST_WINS:
            hair = _like(x, np.linspace(0, 1, math.prod(x.shape))).reshape(x.shape)
        else:
            hair = self._uniform(x)
        apart = x + (abs(x) * 2.0**-32 + 1 / _HUGE) * hair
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
        self, x: Values, precision: Precision, size: Values = None, more: Values = None
    ) -> Values:
        """`x`, off by up to two roundoffs of `size`, what underflow loses, and `more`."""
        if self.run == REALLY_ROUNDED:
            return rounded(x, precision.bits)
        size = abs(x) if size is None else size
        reach = size * 2.0 ** (1 - precision.bits) + size.clip(max=precision.underflow)
        return self._moved(x, reach if more is None else reach + more)

    def _moved(self, x: Values, reach: Values) -> Values:
        draws = self._alike(x) if self.run % 3 == 2 else self._uniform(x)
        if self.gain > 1:
            draws *= self.gain
        return x + finite(reach) * draws

    def _uniform(self, x: Values) -> Values:
        """From -1 to 1, in the shape of `x`."""
        count = math.prod(x.shape)
        if count <= 4 * _STRIDE:
            return _like(x, self._random.uniform(-1, 1, x.shape))
        # Sums of two draws, wrapped around, are uniform and pairwise independent, and far cheaper.
        rows = _like(x, self._random.random((count // _STRIDE + 1, 1)))
        draws = rows + _like(x, self._random.random(_STRIDE))
        draws -= module_of(x).round(draws)
        draws *= 2
        return draws.reshape(-1)[:count].reshape(x.shape)

    def _alike(self, x: Values) -> Values:
        """From -1 to 1, by a hash of each value."""
        xp, odd = module_of(x), int(self._random.integers(2**62)) * 2 + 1
        pattern = x.view(xp.int64)
        return xp.asarray((pattern ^ pattern >> 32) * odd, dtype=xp.float64) * 2.0**-63


def _hidden(operation: Operation) -> float:
    if "roundoffs" not in operation.cache:
        roundoff = operation.precision.accumulator_roundoff
        operation.cache["roundoffs"] = hidden_roundoffs(operation.operands, roundoff)
    return float(operation.cache["roundoffs"])


def _like(x: Values, array: np.ndarray) -> Values:
    """The array as one of the same library as `x`, and on its device."""
    xp = module_of(x)
    return array if xp is np else xp.from_numpy(array).to(x.device)
