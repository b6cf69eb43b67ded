"""Does one program refine another? Z3 decides, and the interpreter confirms a counterexample."""

import itertools
import math
import numbers
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fpnotes.ir.program import Program
from fpnotes.ir.symbolic import Symbol, encode
from fpnotes.ir.theory import Inexpressible, Term, Theory
from fpnotes.ir.tracing import lowering
from fpnotes.numbers.arrays import split_poison, with_poison
from fpnotes.numbers.encoding import from_bits, to_bits
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.text import written
from fpnotes.numbers.types import I1, Array, FloatType, NumberType

Point = Sequence[int | None]  # a bit pattern for each argument; None is poison
ROUNDS = 12  # counterexamples to try, looking for one that no free choice can mend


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


class _Undecided(Exception):
    pass


def prove(
    new: Program, old: Program, *, assume: Callable[..., Any] | None = None, timeout: float = 60
) -> Proof:
    """Does `new` refine `old`: wherever `old` is not poison, is `new` not poison, and equal to it?

    All NaNs count as one value, and -0 is not +0. An argument may itself be poison. `assume` is a
    function of the traced arguments that gives an i1; only inputs on which it is true count.

    The answer is "unknown" after `timeout` seconds, for an op or type that Z3 lacks, and where it
    depends on a free choice: the bits of a computed NaN, a zero tie in `maxnumf`, or `freeze`.
    """
    for program in new, old:
        if not isinstance(program, Program):
            raise TypeError(f"prove needs programs, not {program!r}: use lowering.trace(*types)")
    if _signature(new) != _signature(old):
        raise TypeError(f"the programs' types differ: {_signature(new)} and {_signature(old)}")
    if not (isinstance(timeout, numbers.Real) and float(timeout) > 0):
        raise ValueError(f"timeout has to be a positive number of seconds, not {timeout!r}")
    with ieee_arithmetic():
        condition = _condition(assume, old)
        try:
            return _Problem(new, old, condition, time.monotonic() + timeout).decide()
        except (Inexpressible, _Undecided) as reason:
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


class _Problem:
    def __init__(self, new: Program, old: Program, assume: Program | None, deadline: float) -> None:
        self.new, self.old, self.assume, self.deadline = new, old, assume, deadline
        self.z = z = Theory()
        self.arguments = [
            Symbol(z.BitVec(f"x{i}", type.width, z.context), z.Bool(f"poison{i}", z.context))
            for i, type in enumerate(old.argument_types)
        ]
        got, want = encode(z, new, self.arguments), encode(z, old, self.arguments)
        differs = got.bits != want.bits
        if isinstance(type := old.result_type, FloatType):
            differs = z.Not(z.as_float(got.bits, type) == z.as_float(want.bits, type))
        self.admitted = z.Not(z.false)
        if assume:
            holds = encode(z, assume, self.arguments)
            self.admitted = z.And(z.Not(holds.poison), holds.bits == 1)
        self.violation = z.And(self.admitted, z.Not(want.poison), z.Or(got.poison, differs))

    def decide(self) -> Proof:
        z = self.z
        if self.assume and self._solve(self.admitted) is None:
            raise ValueError("assume is true for no input, so a proof would say nothing")
        # Plain values come first, so that a counterexample is easy to read and always the same.
        plain = [_plain_patterns(type) for type in self.old.argument_types]
        any_poison = z.Or(*(argument.poison for argument in self.arguments))
        depends = False
        for values, case in (plain, z.Not(any_poison)), ([[*p, None] for p in plain], any_poison):
            points = list(itertools.islice(itertools.product(*values), 20_000))
            for index in np.flatnonzero(self._fails(points))[:ROUNDS]:
                if self._mending(points[index]) is None:
                    return self._refuted(points[index])
            demands = [self.violation, case]
            while (model := self._solve(*demands)) is not None:
                if (choices := self._mending(point := self._point(model))) is None:
                    return self._refuted(point)
                depends = True
                if len(demands) > ROUNDS:
                    break
                demands.append(z.substitute(self.violation, *choices))
        if depends:
            raise _Undecided("it depends on a free choice: a NaN's bits, a zero tie, or freeze")
        scope = "every input" + " that meets the assumption" * bool(self.assume)
        return Proof(
            "proved", f"the new program refines the old on {scope}, in {_signature(self.old)}"
        )

    def _solve(self, *demands: Term) -> Any:
        """A model of the demands, or None if there is none."""
        solver, left = self.z.Solver(ctx=self.z.context), self.deadline - time.monotonic()
        solver.set(timeout=int(min(max(left * 1000, 1), 2**31)))
        solver.add(*demands)
        if left <= 0 or (outcome := solver.check()) == self.z.unknown:
            if "keyboard" in solver.reason_unknown():  # Z3 takes Ctrl-C for itself
                raise KeyboardInterrupt
            raise _Undecided("Z3 reached no verdict before the timeout")
        return solver.model() if outcome == self.z.sat else None

    def _point(self, model: Any) -> Point:
        return [
            None if self.z.is_true(model.eval(poison, True)) else model.eval(bits, True).as_long()
            for bits, poison in self.arguments
        ]

    def _mending(self, point: Point) -> list[tuple[Term, Term]] | None:
        """Free choices under which this input is no counterexample, if there are any."""
        z, pairs = self.z, []
        for (bits, poison), pattern in zip(self.arguments, point):
            pairs.append((bits, z.pattern(pattern or 0, bits.size())))
            pairs.append((poison, z.BoolVal(pattern is None, z.context)))
        model = self._solve(z.Not(z.simplify(z.substitute(self.violation, *pairs))))
        return None if model is None else [(c, model.eval(c, True)) for c in z.choices]

    def _fails(self, points: Sequence[Point]) -> Array:
        """On which of these inputs does the interpreter see a violation?"""
        type = self.old.result_type
        (got, spoiled), (want, free) = (split_poison(_run(p, points)) for p in (self.new, self.old))
        fails = to_bits(got, self.new.result_type) != to_bits(want, type)
        if isinstance(type, FloatType):
            fails &= ~(np.isnan(got) & np.isnan(want))
        fails |= False if spoiled is None else spoiled
        fails &= True if free is None else ~free
        return fails & np.ma.filled(_run(self.assume, points)) if self.assume else fails

    def _refuted(self, point: Point) -> Proof:
        if not self._fails([point])[0]:
            raise _Undecided("Z3 gave a counterexample that the interpreter does not confirm")
        inputs = tuple(column[0] for column in _columns(self.old, [point]))
        names = self.old.argument_names
        lines = [
            "the new program does not refine the old",
            f"  input  {', '.join(f'{name} = {written(x)}' for name, x in zip(names, inputs))}",
            f"  new    {written(_run(self.new, [point])[0], payload=False)}",
            f"  old    {written(_run(self.old, [point])[0], payload=False)}",
        ]
        return Proof("refuted", "\n".join(lines), inputs)


def _columns(program: Program, points: Sequence[Point]) -> list[Array]:
    return [
        with_poison(
            from_bits(np.array([p or 0 for p in column], np.uint64), type),
            np.array([p is None for p in column]),
        )
        for column, type in zip(zip(*points), program.argument_types)
    ]


def _run(program: Program, points: Sequence[Point]) -> Array:
    return program(*_columns(program, points))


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
