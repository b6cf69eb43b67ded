"""`prove`: Z3 decides refinement, and the interpreter confirms a counterexample."""

import itertools
import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fpnotes.ir.program import Program
from fpnotes.ir.proof.refinement import Point, Refinement, columns, result_in_words
from fpnotes.ir.proof.theory import Inexpressible, Term, Undecided
from fpnotes.ir.tracing import lowering
from fpnotes.numbers.encoding import to_bits
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.text import written
from fpnotes.numbers.types import I1, FloatType, NumberType
from fpnotes.progress import waiting

ROUNDS = 12  # So many counterexamples are tried, in search of one that no free choice excuses.


@dataclass(frozen=True, repr=False, eq=False)
class Proof:
    """`status` is "proved", "refuted" or "unknown". Only "proved" is true.

    If it is refuted, `inputs` has a value for each argument, with `np.ma.masked` for poison.
    """

    status: Literal["proved", "refuted", "unknown"]
    _reason: str
    inputs: tuple[Any, ...] | None = None

    def __bool__(self) -> bool:
        return self.status == "proved"

    def __repr__(self) -> str:
        return f"{self.status}: {self._reason}"


def prove(
    new: Program, old: Program, *, assume: Callable[..., Any] | None = None, timeout: float = 60
) -> Proof:
    """Does `new` refine `old`: wherever `old` is not poison, is `new` not poison, and equal to it?

    Where `old` is poison, `new` may give anything, but may not be undefined. All NaNs count as one
    value, and -0 is not +0. An argument may itself be poison. `assume` is a function of the traced
    arguments that gives an i1; only inputs on which it is true count.

    The answer is "unknown" after `timeout` seconds, for an op or type that Z3 lacks, and where it
    depends on a free choice: the bits of a computed NaN, `freeze`, or what `maxnumf` makes of a
    zero tie or a signalling NaN.
    """
    for program in new, old:
        if not isinstance(program, Program):
            raise TypeError(f"prove needs programs, not {program!r}: use lowering.trace(*types)")
    if _signature(new) != _signature(old):
        raise TypeError(f"the programs' types differ: {_signature(new)} and {_signature(old)}")
    if not (isinstance(timeout, numbers.Real) and float(timeout) > 0):
        raise ValueError(f"timeout has to be a positive number of seconds, not {timeout!r}")
    with ieee_arithmetic(), waiting(timeout):
        condition = _condition(assume, old)
        try:
            return _Problem(new, old, condition, timeout).decide()
        except (Inexpressible, Undecided) as reason:
            return Proof("unknown", str(reason))


def _signature(program: Program) -> str:
    return f"({', '.join(t.mlir for t in program.argument_types)}) -> {program.result_type.mlir}"


def _condition(assume: Callable[..., Any] | None, old: Program) -> Program | None:
    if assume is None:
        return None
    program = assume if isinstance(assume, Program) else lowering(assume).trace(*old.argument_types)
    if program.result_type != I1 or program.argument_types != old.argument_types:
        raise TypeError(f"assume has to take the arguments and give i1, not {_signature(program)}")
    return program


class _Problem(Refinement):
    def decide(self) -> Proof:
        z = self.z
        if self.assume and self.solve(self.admitted) is None:
            raise ValueError("assume is true for no input, so a proof would say nothing")
        # Plain values come first, so that a counterexample is easy to read and always the same.
        plain = [_plain_patterns(type) for type in self.old.argument_types]
        any_poison, depends = self.any_poison, False
        for values, case in (plain, z.Not(any_poison)), ([[*p, None] for p in plain], any_poison):
            points = list(itertools.islice(itertools.product(*values), 20_000))
            for index in np.flatnonzero(self.fails(points))[:ROUNDS]:
                if self._excusing_choices(points[index]) is None:
                    return self._refuted(points[index])
            demands = [self.violation, case]
            while (model := self.solve(*demands)) is not None:
                point = self.point(model)
                choices = self._excusing_choices(point)
                if choices is None:
                    return self._refuted(point)
                depends = True
                if len(demands) > ROUNDS:
                    break
                demands.append(z.substitute(self.violation, *choices))
        if depends:
            raise Undecided(
                "it depends on a free choice: a NaN's bits, freeze, "
                "or a zero tie or signalling NaN in maxnumf"
            )
        if self.solve(self.is_defined) is None:
            raise ValueError(
                "the old program is poison or undefined on every input, so anything refines it, "
                "and a proof would say nothing"
            )
        scope = "every input that meets the assumption" if self.assume else "every input"
        return Proof(
            "proved", f"the new program refines the old on {scope}, in {_signature(self.old)}"
        )

    def _excusing_choices(self, point: Point) -> list[tuple[Term, Term]] | None:
        """Free choices under which this input is no counterexample, if there are any."""
        z, pairs = self.z, []
        for (bits, poison), pattern in zip(self.arguments, point):
            pairs.append((bits, z.pattern(pattern or 0, bits.size())))
            pairs.append((poison, z.BoolVal(pattern is None, z.context)))
        model = self.solve(z.Not(self.simplified(z.substitute(self.violation, *pairs))))
        return None if model is None else [(c, model.eval(c, True)) for c in z.choices]

    def _refuted(self, point: Point) -> Proof:
        inputs = self.confirmed(point, {}).inputs
        names, arrays = self.old.argument_names, columns(self.old, [point])
        lines = [
            "the new program does not refine the old",
            f"  input  {', '.join(f'{name} = {written(x)}' for name, x in zip(names, inputs))}",
            f"  new    {result_in_words(self.new, arrays)}",
            f"  old    {result_in_words(self.old, arrays)}",
        ]
        return Proof("refuted", "\n".join(lines), inputs)


def _plain_patterns(type: NumberType) -> list[int]:
    if not isinstance(type, FloatType):
        values = [1, 0, 5, -1, 2, type.width - 1, type.width, type.max, type.min]
        return list(dict.fromkeys(value % (1 << type.width) for value in values))
    sizes = [
        1,
        0.0,
        3,
        5,
        0.5,
        0.1,
        2.5,
        math.inf,
        2.0**type.precision,
        type.max,
        type.smallest_subnormal,
    ]
    plain = [signed for size in sizes for signed in (float(size), -float(size))]
    return to_bits(np.array([*plain, math.nan]).astype(type.dtype), type).tolist()
