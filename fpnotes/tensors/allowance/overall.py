"""A result as a whole, judged by a sample of its elements on the host.

A scale that is slightly off, or a store that truncates, may leave every element within its
allowance. Rounding would not put them all so near the limit, nor all on one side.
"""

from typing import NamedTuple

import numpy as np

from fpnotes.numbers.arrays import widen
from fpnotes.numbers.rounding import spacing, to_precision
from fpnotes.numbers.summation import finite
from fpnotes.numbers.types import Array
from fpnotes.tensors.allowance.allowance import MARGIN, Band

MOST_RMS = 0.22  # of the errors over their allowances; a sound kernel has about half of it
MOST_LEAN = 0.3  # in ULPs, between the 0 of rounding and the 0.5 of truncating
CHANCE = 3  # so many standard errors are put down to chance
ENOUGH = 32  # elements; fewer are judged only one by one
QUARTER = 0.25  # A result that could be this far off is not judged at all.
FLOAT64_NOISE = 2.0**-27  # What float64 leaves of a cancellation, beside what f32 leaves.


class Excess(NamedTuple):
    meaning: str
    line: str  # the figure and its limit
    times: float  # the first over the second
    where: str = ""  # if it is not the whole result


def too_large(rms: float, most: float, where: str = "") -> Excess:
    line = f"rms    {rms:.2f} of each element's allowance, where {most:.2f} is allowed"
    return Excess("each error is small, but together they are too large", line, rms / most, where)


class Sample:
    """The elements that are finite and normal, and that some op has worked on."""

    def __init__(self, band: Band, got: Array, judged: Array) -> None:
        value, noise = band.sampled_value, band.noise_at(band.sample)
        self.band, self.is_zero = band, _is_zero(band, value[judged], noise[judged])
        kept = judged & np.isfinite(got) & np.isfinite(value) & np.isfinite(noise)
        kept &= (abs(value) >= band.type.smallest_normal) & ((noise > 0) | (got != value))
        self.kept, self.value, self.errors = kept, value[kept], (got - value)[kept]
        self.ulp = spacing(self.value, band.type)
        self.reach = self.ulp + noise[kept] + band.underflow
        # The rounding of the result itself is noise that any kernel has.
        self.unit = np.maximum(self.reach, (1 + MARGIN / 2) * self.ulp)

    def excess(self, errors: Array | None = None) -> Excess | None:
        """What is wrong with these errors together, or with the kernel's own."""
        if not self.kept.any():
            return None
        scores = self._scores(self.errors if errors is None else errors)
        real = [self._scores(moves[self.kept]) for moves in self.band.real_moves]
        rms, most = _rms(scores), max([MOST_RMS, *(1.5 * _rms(x) for x in real)])
        if rms > most:
            independent = self._independent(np.ones(scores.shape))
            most = most * (1 + CHANCE / independent**0.5) if independent >= ENOUGH else 1
        if rms > most:
            return too_large(rms, most)
        return self._lean(scores, real) if self.band.type.width == 16 else None

    def _lean(self, scores: Array, real: list[Array]) -> Excess | None:
        """In a wider type, a sound kernel's constants and functions lean by more than this."""
        weights = self.ulp / self.unit
        total = np.square(weights).sum()

        def away_from_zero(scores: Array) -> float:
            return float((scores * np.sign(self.value) * weights).sum() / total)

        lean = away_from_zero(scores)
        if abs(lean) <= MOST_LEAN:
            return None
        # One rounding may move all the elements together, and the runs show by how much.
        runs = [*real, *(self._scores(moves[self.kept]) for moves in self.band.moves)]
        usual = max([0, *(away_from_zero(x) * np.sign(lean) for x in runs)])
        spread = _rms(scores) * (len(scores) / total) ** 0.5
        most = MOST_LEAN + 2 * usual + CHANCE * spread / self._independent(weights**2) ** 0.5
        if abs(lean) <= most:
            return None
        side = "away from zero" if lean > 0 else "toward zero"
        line = f"lean   {abs(lean):.2f} ULP {side} on average, where {most:.2f} is allowed"
        return Excess("each error is small, but they lean to one side", line, abs(lean) / most)

    def vagueness(self, tail: float) -> str:
        """Why this result could be a quarter off and still pass. Nothing, if it could not."""
        band = self.band
        if self.is_zero or not self.kept.any():
            return ""
        if self._passes(self.value * QUARTER, tail):
            is_by_atol = (abs(self.value) * QUARTER <= band.atol).mean() > 0.5
            reason = f"atol={band.atol:g} is that large" if is_by_atol else "its terms cancel"
            return (
                f"{reason}, and even zeros would pass"
                if self._passes(-self.value, tail)
                else reason
            )
        moves = [relative(x[self.kept], self.value) for x in band.moves]
        moved = max(relative(self.errors, self.value), np.median(moves) if moves else 0)
        if moved >= QUARTER:
            return f"rounding alone moves the reference by {percent(moved)}"
        return ""

    def typical_ulps(self) -> float | None:
        ulps = ((self.reach + self.band.atol) / self.ulp)[self.reach < abs(self.value) / 2]
        return float(np.median(ulps)) if ulps.size else None

    def is_unrelated_to_the_values(self) -> bool:
        """Errors of rounding have nothing to do with the value. Those of a wrong formula have."""
        order = np.argsort(self.value)
        signs = np.sign(self.errors[order])[np.diff(self.value[order], prepend=-np.inf) > 0]
        return len(signs) >= 64 and abs(np.mean(signs[1:] * signs[:-1])) < 4 / len(signs) ** 0.5

    def _passes(self, errors: Array, tail: float) -> bool:
        return bool((abs(errors) <= tail * self.reach + self.band.atol).all()) and not self.excess(
            errors
        )

    def _scores(self, errors: Array) -> Array:
        """A few elements that crossed a discontinuity must not decide, so each counts up to 1."""
        size = np.maximum(abs(errors) - self.band.atol - self.band.underflow, 0)
        return np.asarray(np.copysign(np.minimum(size / self.unit, 1), errors))

    def _independent(self, weights: Array) -> float:
        """How many elements count. Equal results have equal errors, and so count as one."""
        groups = np.unique(to_precision(self.value, self.band.type), return_inverse=True)[1]
        return float(weights.sum() ** 2 / np.square(np.bincount(groups, weights)).sum())


def relative(errors: Array, value: Array) -> float:
    """The length of the errors, over the length of the right answer."""
    kept = np.isfinite(errors) & np.isfinite(value)
    errors, value = widen(errors[kept]), widen(value[kept])
    scale = abs(value).max(initial=0)
    return _rms(errors / scale) / _rms(value / scale) if scale else 0.0


def percent(share: float) -> str:
    return "over 1,000%" if share > 10 else f"{float(f'{100 * share:.2g}'):g}%"


def _rms(x: Array) -> float:
    # `np.linalg.norm` would wake the threads of NumPy's BLAS, which then slow torch's down.
    return float(np.sqrt(np.mean(np.square(x))))


def _is_zero(band: Band, value: Array, noise: Array) -> bool:
    least = np.maximum(band.type.smallest_subnormal / 2, FLOAT64_NOISE * finite(noise))
    return not (abs(value) > least).any()
