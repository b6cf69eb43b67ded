"""Trying every input."""

from concurrent.futures import Executor

from fpnotes.checking import trials
from fpnotes.checking.calling import Kernel
from fpnotes.checking.inputs.axis import space_block, space_size
from fpnotes.checking.specs.base import Spec, take
from fpnotes.checking.tally import Case, Tally
from fpnotes.numbers.environment import ieee_arithmetic


def sweep(kernel: Kernel, spec: Spec, worst: list[Case], executor: Executor | None) -> Tally:
    tally, size = Tally(worst=worst), space_size(spec.axes)
    for start in range(0, size, trials.BODY):
        inputs = space_block(spec.axes, start, min(start + trials.BODY, size))
        with ieee_arithmetic():
            inputs = take(inputs, spec.admits(inputs))
        if len(inputs[0]):
            tally.merge(Tally.of(spec, *trials.in_body(kernel, spec, inputs, trials.BODY)))
    return tally
