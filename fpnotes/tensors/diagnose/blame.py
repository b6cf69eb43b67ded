"""Looking at one result of one op: is there a new fault here, and does an old one live on?"""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fpnotes.checking.calls.walker import form
from fpnotes.tensors.allowance.operations import SUMS, Rule
from fpnotes.tensors.diagnose.errors import Error, error_of, roundoff, workable
from fpnotes.tensors.diagnose.faults import Causes, Example, Fault, History
from fpnotes.tensors.diagnose.sites import Site
from fpnotes.tensors.shadow import private
from fpnotes.tensors.shadow.views import as_reals

JUMP = 4  # An op is suspect if the error grows by this factor there,
NOTICEABLE = 0.01  # to at least this in the whole tensor,
BAD_ROW = 0.25  # or to this in one row.
LONG_SUM = 16  # additions in a row
# A term below this is meant to swallow what it is added to. The mildest mask in use is BERT's
# -10,000, which bf16 holds as -9,984, and a score is added to that.
MASK = -9000
# An old fault may explain a deviation that is 8 times its own, since a few ordinary ops, such as a
# square and a product, each double a relative error.
ABLE_TO_EXPLAIN = 1 / 8
NEARLY_ALL = 0.9  # A new fault takes the blame from an old one if it makes this share of the gap.
MOST = 0.5  # Of two sources of an error, the one with more than this share is its cause.
FADED = 1 / 16  # roundoffs; so small a deviation seldom changes a rounded value, and is forgotten
LARGEST_SHOWN = 1e6  # The plot keeps larger errors at this, apart from NaN and infinity.
RECENT = 3  # ops that a report names as having fed the guilty one

_PERIODIC = {"sin", "cos", "tan", "polar", "remainder", "fmod", "frac"}
_LOGARITHMS = {"log", "log2", "log10"}
_FUSED_ADDITIONS = {"addcmul", "addcdiv", "lerp"}
_ADDING = {"addmm", "baddbmm", "addmv", *_FUSED_ADDITIONS}
_FLOORS = {"clamp", "clamp_min", "maximum"}
_POLES = {"div", "reciprocal", "rsqrt", "pow", "log", "log2", "log10", "addcdiv", "xlogy"}
_INFINITE_IN_BOTH = Causes.WEIGHT, Causes.POLE, Causes.UNSEEN_OVERFLOW


@dataclass
class Step:
    """`faulty` is the very tensor `exact` until a fault makes the two differ."""

    site: Site
    position: int
    rule: Rule | None
    is_elementwise: bool  # Each element of the result comes from the operands at its own place.
    operands: Sequence[Tensor]  # the real floats, as they were before the op
    histories: Sequence[History]
    real: Tensor
    exact: Tensor
    faulty: Tensor
    on_real_operands: Any  # It gives this result in float64, from the real operands.
    is_unseen: bool  # Then the shadows are copies of the real result.

    def __post_init__(self) -> None:
        self.new_faults: list[Fault] = []
        self.shown_error = 0.0  # for the plot
        self.dtype, self.as_given = self.real.dtype, self.operands
        self.real, self.operands = workable(self.real), list(map(workable, self.operands))
        self.real, self.exact, faulty = map(_rows, (self.real, self.exact, self.faulty))
        self.faulty = self.exact if self.faulty.data_ptr() == self.exact.data_ptr() else faulty

    @cached_property
    def inherited(self) -> History:
        return merged(self.histories)

    @cached_property
    def is_addition(self) -> bool:
        return self.rule is Rule.ADDITION or self.site.op in _ADDING

    def history(self) -> History:
        """It also puts each new fault into the faulty shadow."""
        before, unit = self.inherited, roundoff(self.dtype)
        has_mask = self.rule is Rule.ADDITION and self._follow_masks()
        error = error_of(self.real, self.faulty)
        special = None if error.is_finite else self._special(error)
        if not error.is_finite:
            error = error_of(self.real, self.faulty)
        zeroed = self._zeroed()  # This comes first, since a jump puts its zeros into a shadow.
        fault = self._jump(error)
        if fault and zeroed and fault.cause.kind == "underflow":  # They are one and the same.
            fault = zeroed = fault if zeroed.position == self.position else zeroed
        only_widens = self.site.op == "to" and all(roundoff(x.dtype) > unit for x in self.as_given)
        has_rounded = error.whole and not (only_widens and self.as_given)
        after = before._replace(
            error=before.error if has_mask or fault else min(error.whole, 1),
            roundoff=max(before.roundoff, unit),
            recent=(self.site, *before.recent)[:RECENT] if has_rounded else before.recent,
            additions=before.additions + 1 if self.is_addition else 0,
            zeroed=zeroed,
            steepest=before.steepest if fault else self._steepest(error),
        )
        if not after.additions:
            after = after._replace(error_of_terms=after.error)
        self.shown_error = min(error.whole, LARGEST_SHOWN)
        if self.faulty is self.exact and not special:
            return after._replace(fault=None, special=None, deviation=0)
        return self._with_blame(after, special, fault)

    def _with_blame(self, after: History, special: Fault | None, new: Fault | None) -> History:
        before, gap = self.inherited, error_of(self.faulty, self.exact)
        deviation, has_nan = gap.worst_row(), not gap.is_finite and bool(self.real.isnan().any())
        special = special or before.special or before.fault
        is_in_both = special is not None and special.cause in _INFINITE_IN_BOTH
        is_special = gap.special is not None or has_nan or (is_in_both and not gap.is_finite)
        shown = error_of(self.real, self.exact).whole
        self.shown_error = math.inf if is_special else min(shown, LARGEST_SHOWN)
        if special and has_nan and special.cause.kind != "nan" and not special.sequels:
            special.sequels.setdefault("becomes NaN", self.site)

        # The earliest fault that is large enough to explain the deviation takes the blame.
        enough = min(deviation, 1) * ABLE_TO_EXPLAIN
        able = [h.fault for h in self.histories if h.fault and h.deviation >= enough]
        is_mostly_new = deviation * MOST > before.deviation and deviation > BAD_ROW
        if before.special and (not before.fault or is_mostly_new):
            able.append(before.special)
        fault = min(able, key=lambda x: x.position, default=before.fault)
        if new and (not fault or new.errors[1] > gap.whole * NEARLY_ALL):
            fault = new
        if new and fault and fault is not new and new.site[:-1] != fault.site[:-1]:
            fault.sequels.setdefault(f"meets {new.cause.kind}", new.site)
        if deviation < after.roundoff * FADED:
            fault = None
        if not fault and not is_special:
            self.faulty = self.exact
        return after._replace(
            fault=fault,
            deviation=deviation if fault else 0,
            special=special if is_special else None,
        )

    def _follow_masks(self) -> bool:
        """In float64 a finite mask would not swallow a score, and a masked row would differ."""
        if float(self.real.amin()) > MASK or not self._lines_up:
            return False
        is_masked = (self.real <= MASK) & (self.real > -math.inf)
        is_masked &= reduce(operator.or_, (x <= MASK for x in self.operands))
        # The swallowed score is only a rounding error. A wider gap is an error of the operands.
        unit = max(self.inherited.roundoff, roundoff(self.dtype))
        is_masked &= (self.exact - self.real).abs() <= JUMP * unit * self.real.abs()
        self._follow_real(is_masked)
        return bool(is_masked.any())

    def _follow_real(self, where: Tensor) -> None:
        for shadow in [self.exact] if self.faulty is self.exact else [self.exact, self.faulty]:
            torch.where(where, self.real, shadow, out=shadow)

    @cached_property
    def _lines_up(self) -> bool:
        """Can the operands be laid over the result, place by place?"""
        if not self.operands or self.rule in SUMS or any(x.is_complex() for x in self.operands):
            return False
        try:
            return np.broadcast_shapes((1,), *(x.shape for x in self.operands)) == self.real.shape
        except ValueError:
            return False

    def _inject(self, where: Tensor) -> None:
        if self.faulty is self.exact:
            self.faulty = self.exact.clone()
        self.faulty.copy_(torch.where(where, self.real, self.faulty))

    def _special(self, error: Error) -> Fault | None:
        """The fault behind a NaN or an infinity that starts here."""
        real, before = self.real, self.inherited
        for shadow in self.exact, self.faulty:  # Float64 can be the one that steps over an edge.
            shadow.copy_(torch.where(real.isfinite() & ~shadow.isfinite(), real, shadow))
        unexplained = None if error.special is None else error.special & ~real.isfinite()
        if unexplained is not None and not unexplained.any():
            unexplained = None
        is_first = not before.special or (
            before.special.cause is Causes.POLE and unexplained is not None
        )
        fault = self._first_special(unexplained) if is_first else None
        if unexplained is not None:
            self._inject(unexplained)
        return fault

    def _first_special(self, unexplained: Tensor | None) -> Fault | None:
        real, before, is_nan = self.real, self.inherited, self.real.isnan()
        if unexplained is not None:
            zeroed = self._zeroed_at(unexplained) if self.site.op in _POLES else None
            if zeroed:
                zeroed.sequels.setdefault("becomes NaN or infinite", self.site)
                self.new_faults.append(zeroed)
                return zeroed
            # Some fp8 types have no infinity, and overflow to NaN.
            overflows = unexplained & (~is_nan | self._is_out_of_range())
            if overflows.any():
                return self._fault(self._kind_of_overflow(overflows), overflows)
        if any(private.is_of_a_parameter(x) and x.isposinf().any() for x in self.operands):
            return self._fault(Causes.WEIGHT, ~real.isfinite())
        if not is_nan.any():
            if not all(x.isfinite().all() for x in self.operands):
                return None
            if self.is_unseen and real.isposinf().any():
                return self._fault(Causes.UNSEEN_OVERFLOW, real.isposinf())
            is_pole = self.site.op in _POLES and bool(self.exact.isinf().any())
            return self._fault(Causes.POLE, real.isinf()) if is_pole else None
        if any(x.isnan().any() for x in self.operands):
            return self._fault(Causes.GIVEN_NAN, is_nan)
        if before.fault and unexplained is None and not (is_nan & self.exact.isnan()).any():
            return before.fault
        is_empty = any(_rows(x).isneginf().all(-1).any() for x in self.operands)
        return self._fault(Causes.EMPTY_ROW if is_empty else Causes.NAN, is_nan)

    def _is_out_of_range(self) -> Tensor:
        is_a_cast = self.site.op in ("to", "copy")
        return (self.faulty.abs() > torch.finfo(self.dtype).max) & is_a_cast

    def _kind_of_overflow(self, where: Tensor) -> Causes:
        # Two terms overflow only if one of them is at least half of the limit.
        lowest = torch.finfo(self.dtype).min
        is_masked = any(bool((x <= lowest / 2).any()) for x in self.operands if not x.is_complex())
        if is_masked and self.real[where].isneginf().all():
            return Causes.MASKS
        is_square = len(self.operands) == 2 and self.operands[0] is self.operands[1]
        return Causes.SQUARE if is_square or self.site.op == "pow" else Causes.OVERFLOW

    def _jump(self, error: Error) -> Fault | None:
        """The fault behind a sudden rise in the error of the finite values."""
        before, unit = self.inherited, roundoff(self.dtype)
        is_long_sum = self.is_addition and before.additions >= LONG_SUM
        if is_long_sum and before.fault and before.fault.cause is Causes.NARROW_SUM:
            self._inject(torch.ones_like(self.real, dtype=torch.bool))
            return before.fault
        usual = before.error_of_terms if is_long_sum else before.error
        least = max(JUMP * max(usual, unit), NOTICEABLE)
        if error.whole <= least and error.worst_row() <= max(least, BAD_ROW):
            return None
        rows = (error.by_row() > least).expand_as(self.real)
        cause = self._cause_of_jump(rows, error, is_long_sum)
        if cause is Causes.CANCELLATION and self.is_addition:
            # A row may have been that bad already, unseen in the error of the whole.
            first = _rows(self.operands[0]).float().expand_as(self.real)
            rows = rows & (
                torch.linalg.vector_norm(first, dim=-1, keepdim=True) > JUMP * error.sizes
            )
        if cause is None or not rows.any():
            return None
        fault = self._fault(cause, rows, error)
        self._inject(rows)
        return fault

    def _cause_of_jump(self, rows: Tensor, error: Error, is_long_sum: bool) -> Causes | None:
        is_tiny = self.faulty[rows].abs() < torch.finfo(self.dtype).smallest_normal
        if is_tiny.all() and self.faulty[rows].any():
            return self._kind_of_underflow()
        if self._is_out_of_range().any():  # The cast saturates.
            return Causes.OVERFLOW
        if self.site.op in _PERIODIC:
            return Causes.ANGLE
        if is_long_sum and self._has_crept_up(error):
            return Causes.NARROW_SUM
        if self.rule is Rule.ADDITION or self.site.op in _FUSED_ADDITIONS:
            return Causes.CANCELLATION if self._lines_up else None
        if self.site.op in _LOGARITHMS and error.whole > JUMP * self.inherited.error:
            return Causes.CANCELLATION  # Near 1, a logarithm is a subtraction.
        if self.rule in SUMS and error.whole > NOTICEABLE:
            own = error_of(self.real, _rows(self.on_real_operands())).whole
            return Causes.NARROW_SUM if own > error.whole * MOST else None
        return None

    def _has_crept_up(self, error: Error) -> bool:
        """Has the error grown bit by bit, as the roundings of the additions could make it?"""
        before, unit = self.inherited, roundoff(self.dtype)
        least, most = JUMP * max(before.error_of_terms, unit), before.additions * unit
        return least < error.whole < min(most, JUMP * before.error)

    def _kind_of_underflow(self) -> Causes:
        is_by_a_scalar = len(self.operands) == 1 or any(x.numel() == 1 for x in self.operands)
        is_a_floor = self.rule is Rule.ADDITION or self.site.op in _FLOORS
        return Causes.EPSILON if is_a_floor and is_by_a_scalar else Causes.UNDERFLOW

    def _zeroed_at(self, where: Tensor) -> Fault | None:
        """The underflow that has made an operand zero in these places, if there is one."""
        for x, history in list(zip(self.operands, self.histories))[::-1]:  # A divisor comes last.
            if history.zeroed and ((x == 0) & where if self._lines_up else x == 0).any():
                return history.zeroed
        return None

    def _zeroed(self) -> Fault | None:
        if self.real.all():
            return None
        lost = ~self.real.bool() & self.exact.bool()
        if not lost.any():
            return None
        cause, earlier = self._kind_of_underflow(), self._zeroed_at(lost)
        if earlier:  # A wider epsilon alone would not bring back what was lost before it.
            if cause is Causes.EPSILON:
                earlier.sequels.setdefault("meets an epsilon that vanishes too", self.site)
            return earlier
        lost &= self.faulty.bool()
        lost &= self.faulty.abs() < torch.finfo(self.dtype).smallest_normal
        return self._fault(cause, lost, is_seen=False) if lost.any() else None

    def _steepest(self, error: Error) -> Fault | None:
        """If no fault explains a result that is far off, this op takes the blame."""
        best, unit = self.inherited.steepest, roundoff(self.dtype)
        rise = min(error.whole, 1) - min(self.inherited.error, 1)
        if rise < JUMP * unit or (best and rise <= min(best.errors[1], 1) - best.errors[0]):
            return best
        everywhere = torch.ones_like(self.real, dtype=torch.bool)
        return self._fault(Causes.MAGNIFIED, everywhere, error, is_seen=False)

    def _fault(
        self, cause: Causes, where: Tensor, error: Error | None = None, is_seen: bool = True
    ) -> Fault:
        """Its example is the worst element if there is an `error`, and otherwise the first."""
        badness = (
            (self.faulty - self.real).abs().nan_to_num(0, 0).where(where, -1) if error else where
        )
        place = np.unravel_index(int(badness.to(torch.float64).argmax()), tuple(where.shape))
        index, there = tuple(map(int, place)), list[float]()
        if self.is_elementwise and self._lines_up:
            there = [float(x.expand_as(self.real)[index]) for x in self.operands]
        got, want = float(self.real[index]), float(self.faulty[index])
        example = Example(index, got, want, tuple(map(described, self.as_given)), tuple(there))
        errors = min(self.inherited.error, 1), error.whole if error else 0
        fault = Fault(
            cause,
            self.site,
            self.position,
            int(where.sum()),
            example,
            errors,
            self.inherited.recent,
        )
        if is_seen:
            self.new_faults.append(fault)
        return fault


def merged(histories: Sequence[History]) -> History:
    """What an op's operands bring with them."""
    histories = [h for h in histories if h.roundoff]
    if len(histories) < 2:
        return histories[0] if histories else History()

    def first(faults: list[Fault | None]) -> Fault | None:
        return min(filter(None, faults), key=lambda fault: fault.position, default=None)

    in_turn = [h.recent[i] for i in range(RECENT) for h in histories if i < len(h.recent)]
    steep = [h.steepest for h in histories if h.steepest]
    return History(
        max(h.error for h in histories),
        max(h.roundoff for h in histories),
        tuple(dict.fromkeys(in_turn))[:RECENT],
        max(h.additions for h in histories),
        max(h.error_of_terms for h in histories),
        first([h.fault for h in histories]),
        max(h.deviation for h in histories),
        first([h.special for h in histories]),
        first([h.zeroed for h in histories]),
        max(steep, key=lambda x: min(x.errors[1], 1) - x.errors[0], default=None),
    )


def _rows(x: Tensor) -> Tensor:
    """A view of real numbers, with at least one axis."""
    return torch.atleast_1d(as_reals(x))


def described(x: Tensor) -> str:
    values = as_reals(workable(x))
    numbers = values[~values.isnan()] if values.isnan().any() else values
    if not numbers.numel():
        return f"{form(x)}, all NaN"
    nan = ", and NaN" if numbers.numel() < values.numel() else ""
    if numbers.min() == numbers.max():
        return f"{form(x)}, {float(numbers.min()):.5g}{nan}"
    return f"{form(x)} from {float(numbers.min()):.5g} to {float(numbers.max()):.5g}{nan}"
