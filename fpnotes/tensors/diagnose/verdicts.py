"""Has a fault reached this result?"""

from typing import NamedTuple

import torch
from torch import Tensor

from fpnotes.tensors.diagnose.blame import BAD_ROW, MOST
from fpnotes.tensors.diagnose.errors import (
    SHORT_ROW,
    Error,
    error_of,
    roundoff,
    row_floor,
    workable,
)
from fpnotes.tensors.diagnose.faults import Fault
from fpnotes.tensors.diagnose.storages import Storages, can_shadow

DOMINANT = 2  # A fault has to do so many times the harm of all other rounding together.
# A result that is this far off is broken, even if no one op is guilty. It is less in f32.
FAR_OFF, FAR_OFF_IN_F32 = 0.25, 0.01
# Sound models have gradients that are 40% off in a narrow type, and single rows that are worse.
FAR_OFF_GRADIENT, LEAST_HARM_TO_GRADIENT = 1, 0.1
BY_CHANCE = 30  # A gradient of a few elements may happen to be so many times smaller than usual.
WORTH_A_MENTION = 1.5  # A worst row that is less far above the whole tells a reader nothing new.


class Verdict(NamedTuple):
    name: str
    is_harmed: bool
    fault: Fault | None  # None if it is harmed: no op that we saw is guilty
    state: str  # as in "is 40% off"
    error: float = 0
    is_gradient: bool = False


def verdict_on(name: str, real: Tensor, storages: Storages, is_gradient: bool) -> Verdict | None:
    history = storages.history(real)
    if not can_shadow(real):
        return Verdict(name, True, history.fault, "is changed by it") if history.fault else None
    exact, faulty = storages.exact(real), storages.faulty(real)
    real = workable(real)
    total = error_of(real, exact)

    def harmed(fault: Fault | None, state: str) -> Verdict:
        return Verdict(name, True, fault, state, total.whole, is_gradient)

    if not total.is_finite:
        nans, fault = int(real.isnan().sum()), history.special or history.fault
        if nans:
            return harmed(fault, f"has NaN in {nans:,} of {real.numel():,} elements")
        # The logarithm of a probability of 0 is -inf on purpose.
        is_unwanted = real.isinf() if is_gradient else real.isposinf()
        if total.special is not None or (history.special and is_unwanted.any()):
            count = int(real.isinf().sum())
            return harmed(fault, f"is infinite in {count:,} of {real.numel():,} elements")
    if history.is_noise:
        return None

    floor, is_narrow = row_floor(real), history.roundoff > roundoff(torch.float32)
    ordinary = error_of(real, faulty) if history.fault else total
    if history.fault:
        harm, least = error_of(faulty, exact), history.fault.cause.least_harm
        least = max(least, LEAST_HARM_TO_GRADIENT) if is_gradient else least
        if harm.whole > max(least if is_narrow else FAR_OFF_IN_F32, DOMINANT * ordinary.whole):
            return harmed(history.fault, _how_far(total, floor))
        rows = harm.by_row(floor)
        is_bad = (rows > BAD_ROW) & (rows > DOMINANT * ordinary.by_row(floor))
        if is_bad.any() and (not is_gradient or history.fault.cause.kind == "overflow"):
            return harmed(history.fault, _how_far(total, floor))
    far_off = FAR_OFF if is_narrow else FAR_OFF_IN_F32
    if is_gradient:  # A ReLU that rounding has tipped changes a gradient even in f32.
        far_off = FAR_OFF_GRADIENT if is_narrow else FAR_OFF
        far_off *= BY_CHANCE if real.numel() < SHORT_ROW else 1
    if total.whole > far_off:
        fault = history.steepest if ordinary.whole > total.whole * MOST else history.fault
        return harmed(fault or history.fault or history.steepest, f"is {percent(total.whole)} off")
    return Verdict(name, False, None, f"is {percent(total.whole)} off", total.whole, is_gradient)


def _how_far(error: Error, floor: float) -> str:
    words, worst = f"is {percent(error.whole)} off", error.worst_row(floor)
    if worst <= WORTH_A_MENTION * error.whole or percent(worst) == percent(error.whole):
        return words
    return f"{words}, and {percent(worst)} in its worst row"


def percent(error: float) -> str:
    return "over 1,000%" if error > 10 else f"{float(f'{100 * error:.2g}'):g}%"
