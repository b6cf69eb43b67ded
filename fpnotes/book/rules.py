"""What an exercise may ask of a lowering, beside the right results."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fpnotes import Report, check
from fpnotes.checking.spec import Spec
from fpnotes.ir.choices import FREEZE, choice_width, choosing, open_ended
from fpnotes.ir.program import Program, outcome
from fpnotes.ir.proof.refinement import Refinement, as_arrays, result_in_words, within
from fpnotes.ir.proof.theory import Inexpressible, Undecided
from fpnotes.numbers.encoding import from_bits
from fpnotes.numbers.text import decimal
from fpnotes.numbers.types import F64, Array, number_type


def traced(answer: Any, *types: str) -> Program:
    """The answer as a program. It has to be a lowering, since NumPy knows nothing of poison."""
    if not hasattr(answer, "trace"):
        raise TypeError("this has to be a lowering. Put @fp.lowering on the line above its def.")
    return answer.trace(*types)


def returns(program: Program, type: str) -> Iterator[str]:
    """Its result has this type. Ask this first, since a proof cannot compare two types."""
    if program.result_type != number_type(type):
        yield (
            f"The result has to be of type {type}, and this returns {program.result_type}.\n"
            "Look at the conversions, and remember that a comparison gives an i1."
        )


def defined(program: Program, *inputs: Array) -> Iterator[str]:
    """No undefined behaviour on these inputs, which broadcast. A check would call it poison."""
    undefined = outcome(program, inputs).undefined
    if undefined.any():
        first = [x[undefined][0] for x in np.broadcast_arrays(*inputs)]
        yield (
            "A division or a remainder has undefined behaviour. Its divisor is 0 or poison, or\n"
            "it overflows. Nothing that comes after can undo that, so guard its operands.\n"
            f"  input  {', '.join(map(decimal, first))}\n"
            "  got    undefined behaviour"
        )


def without(program: Program, *starts: str) -> Iterator[str]:
    """No op's name starts with one of these, once its dialect is left off."""
    for step in program.steps:
        if step.op.name.split(".")[1].startswith(starts):
            yield f"This uses {step.op.name}, which the exercise rules out."


def home_made(program: Program) -> Iterator[str]:
    """No f64, and no ready-made function such as `math.exp`."""
    for step in program.steps:
        if step.type == F64:
            yield "This computes in f64, and the exercise asks for f32."
        if step.op.smt is None and step.op.name != "arith.remf":  # A remainder is arithmetic.
            yield f"This uses the ready-made {step.op.name}, which the exercise rules out."


def holds(program: Program, spec: Spec, **options: Any) -> Iterator[Report | str]:
    """It meets the spec, whatever `freeze` gives. A run shows only the choice of 0."""
    yield check(program, spec, **options)
    if not any(step.op.name == FREEZE for step in program.steps):
        return
    if check(open_ended(program, freezes=True), spec, **options):  # no frozen poison is used
        return
    usual = {i: 0 for i, step in enumerate(program.steps) if choice_width(step)}
    others = {i: 0 for i in usual if program.steps[i].op.name != FREEZE}
    domain = within(program.argument_types, [None if a.whole else a.ends for a in spec.axes])
    yield from refines(choosing(program, others), choosing(program, usual), domain)


def refines(new: Program, old: Program, domain: Program | None = None) -> Iterator[str]:
    """`new` refines `old`, whatever `freeze` gives. With no `domain`, arguments may be poison."""
    try:
        witness = Refinement(new, old, domain, timeout=20).witness(poison_too=domain is None)
    except (Inexpressible, Undecided):
        yield "We cannot show that this is right whatever freeze gives. Do without freeze."
        return
    if witness is None:
        return
    arrays = as_arrays(witness.inputs, new.argument_types)
    picks = {i: pick for i, pick in witness.picks.items() if new.steps[i].op.name == FREEZE}
    given = " and ".join(decimal(from_bits(p, new.steps[i].type)) for i, p in picks.items())
    yield (
        "Freeze may turn poison into any value, and an answer has to be right for each.\n"
        * bool(picks)
        + f"  input  {', '.join(map(decimal, witness.inputs))}\n"
        + f"  got    {result_in_words(choosing(new, witness.picks), arrays)}"
        + f", if freeze gives {given}" * bool(picks)
        + f"\n  want   {result_in_words(old, arrays)}"
    )
