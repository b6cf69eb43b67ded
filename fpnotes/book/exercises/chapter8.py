"""Graders for chapter 8: unsafe rewrites."""

from collections.abc import Collection, Iterator
from typing import Any

from fpnotes import lowering, specs
from fpnotes.book.fast_math import FLAGS, prove_under
from fpnotes.book.grading import Exercise
from fpnotes.book.rules import holds, home_made, without
from fpnotes.checking.report import Report
from fpnotes.kernels.rewrites import folded, times_zero


def _minus_itself(flags: Any) -> Iterator[str]:
    if isinstance(flags, str):  # LLVM writes its flags with spaces between them.
        flags = flags.split()
    if not isinstance(flags, Collection) or not all(flag in FLAGS for flag in flags):
        yield f"The answer is a set of flags from {FLAGS}."
    elif not (proof := prove_under(flags, lambda x: x - x, folded)):
        yield str(proof)
    else:
        for flag in sorted(flags):
            if prove_under(set(flags) - {flag}, lambda x: x - x, folded):
                yield f"That is enough, but no input needs {flag}."


def _no_multiply(kernel: Any) -> Iterator[Report | str]:
    program = lowering(kernel).trace("f16")
    yield from holds(program, specs.same_as(times_zero, "f16"))
    yield from without(program, "mul", "div", "floordiv", "ceildiv", "fma")
    yield from home_made(program)


def _whole_maximum(kernel: Any) -> Iterator[Report | str]:
    program = lowering(kernel).trace("f32", "f32")
    yield from holds(program, specs.function("maximum", "f32"))
    yield from without(program, "clampf", "maximumf", "minimumf", "maxnumf", "minnumf")


EXERCISES = {
    "8.1": Exercise("Give the weakest set of flags that lets x - x become 0.", _minus_itself),
    "8.2": Exercise("Compute x * 0 for every x, with no multiplication.", _no_multiply),
    "8.3": Exercise("Build IEEE 754's maximum from comparisons and selects.", _whole_maximum),
}
