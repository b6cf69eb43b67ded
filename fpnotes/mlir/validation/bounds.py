"""A sum that rounds has many right results, but each is within the standard error bound.

That range is carried through the ops after the sum. An end of NaN means that it is not known.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fpnotes.checking.calling import Inputs, take
from fpnotes.checking.inputs.axis import Axis
from fpnotes.checking.judge import FAULTS
from fpnotes.checking.report import Finding
from fpnotes.ir.choices import open_ended, variants
from fpnotes.ir.graph import Step
from fpnotes.ir.orders import reductions
from fpnotes.ir.program import Program, outcome
from fpnotes.ir.running import Column, run_steps
from fpnotes.ir.slicing import each_result
from fpnotes.mlir.validation.inputs import aimed_at
from fpnotes.mlir.validation.tolerances import Tolerances
from fpnotes.numbers.arrays import widen, with_poison
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.rounding import narrow
from fpnotes.numbers.types import Array, FloatType

SAMPLES = 300
Range = tuple[Array, Array]
# Each is monotonic in each operand, so its extremes are at the corners of their ranges.
_MONOTONIC = {
    *(f"arith.{op}" for op in ["addf", "subf", "mulf", "divf", "negf", "extf", "truncf", "select"]),
    *(f"arith.{op}" for op in ["maximumf", "minimumf", "maxnumf", "minnumf"]),
    *(f"math.{op}" for op in ["fma", "sqrt", "rsqrt", "exp", "exp2", "log", "log2", "log1p"]),
    *(f"math.{op}" for op in ["absf", "tanh", "erf", "floor", "ceil"]),
}
_EXCEPT_ACROSS_ZERO = ("arith.divf", "math.absf", "math.rsqrt")  # of the last operand
_NOTE = "no order of the terms gives that; what is wanted is the nearest end of the error bound"


@ieee_arithmetic()
@np.errstate(all="ignore")
def held_to_bounds(
    new: Program, old: Program, axes: Sequence[Axis], tolerances: Tolerances
) -> tuple[int, list[Finding]]:
    """How many sampled inputs had a bound, and the findings on one that is outside it."""
    inputs, tested = aimed_at([new, old], axes, SAMPLES, np.random.default_rng(0)), 0
    for after, before in zip(each_result(new), each_result(old)):
        type = before.result_type
        if not isinstance(type, FloatType):
            continue
        choices, is_complete = variants(before)
        got, want = outcome(after, inputs), outcome(open_ended(before, not is_complete), inputs)
        spoilt, left = got.poison | got.undefined, np.flatnonzero(~want.poison & ~want.undefined)
        for choice in before, *choices:
            if not left.size:
                break
            low, high = _range(choice, take(inputs, left))
            is_known, value = ~np.isnan(low + high), widen(got.data[left])
            nearest = narrow(np.where(value >= low, np.where(value > high, high, value), low), type)
            kinds = tolerances.faults(got.data[left], spoilt[left], nearest, type)
            tested = max(tested, int(is_known.sum()))
            is_wrong = is_known & (kinds != 0)
            left, kinds, nearest = left[is_wrong], kinds[is_wrong], nearest[is_wrong]
        if left.size:
            at, shown = tuple(x[left[0]] for x in inputs), with_poison(got.data, spoilt)[left[0]]
            names = [kind.name or "" for kind in FAULTS if kind & int(kinds[0])]
            return tested, [Finding(name, 1, at, shown, nearest[0], _NOTE) for name in names]
    return tested, []


def _range(program: Program, inputs: Inputs) -> Range:
    values, terms_of = run_steps(program.steps, [Column(x) for x in inputs])[0], reductions(program)
    ranges: dict[int, Range] = {}

    def ends(number: int) -> Range:
        return ranges.get(number) or (widen(values[number].data),) * 2

    def corners(number: int) -> list[Column]:
        type = program.type_of(number)
        if number not in ranges or not isinstance(type, FloatType):
            return [values[number]]
        return [Column(narrow(end, type)) for end in ranges[number]]

    for number, step in program.numbered_steps():
        moving = [ranges[x] for x in step.operands if x in ranges]
        if number in terms_of and step.op.name == "arith.addf":
            assert isinstance(step.type, FloatType)
            low, high = _of_a_sum(list(map(ends, terms_of[number])), step.type)
        elif number in terms_of or (moving and step.op.name not in _MONOTONIC):
            low = high = np.full(1, np.nan)
        elif moving:
            low, high = _at_corners(step, list(map(corners, step.operands)))
            is_lost = np.isnan(sum(a + b for a, b in moving))
            if step.op.name in _EXCEPT_ACROSS_ZERO:
                least, most = ends(step.operands[-1])
                is_lost = is_lost | ((least <= 0) & (most >= 0))
            low = np.where(is_lost, np.nan, low)
        else:
            continue
        is_finite = np.isfinite(low) & np.isfinite(high)
        ranges[number] = np.where(is_finite, low, np.nan), np.where(is_finite, high, np.nan)
    unknown = np.full(1, np.nan)  # A result that no sum reaches is judged elsewhere.
    low, high = ranges.get(program.result, (unknown, unknown))
    return np.broadcast_to(low, inputs[0].shape), np.broadcast_to(high, inputs[0].shape)


def _at_corners(step: Step, operands: list[list[Column]]) -> Range:
    alone = replace(step, operands=tuple(range(len(operands))))
    found = [widen(run_steps([alone], x)[0][-1].data) for x in itertools.product(*operands)]
    stacked = np.stack(np.broadcast_arrays(*found))
    return stacked.min(axis=0), stacked.max(axis=0)


def _of_a_sum(terms: list[Range], type: FloatType) -> Range:
    """In any order, n terms are off by at most n unit roundoffs of the sum of their sizes."""
    lows, highs = (np.stack(np.broadcast_arrays(*ends)) for ends in zip(*terms))
    size = np.maximum(abs(lows), abs(highs)).sum(axis=0)
    roundoff = 2.0**-type.precision + 2.0**-52  # Our own sums, in float64, round too.
    error = len(terms) * roundoff * size
    error = np.where(size + error < float(type.max), error, np.nan)
    return lows.sum(axis=0) - error, highs.sum(axis=0) + error
