"""Tracing: run a Python function on placeholders, and record the ops that it applies."""

import functools
import inspect
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NoReturn, Protocol, cast

from fpnotes.ir.graph import OPS, Op, Step
from fpnotes.ir.program import Program
from fpnotes.ir.typing_rules import result_type
from fpnotes.numbers.arrays import as_array, has_type, split_poison, type_of
from fpnotes.numbers.encoding import to_bits
from fpnotes.numbers.items import samples
from fpnotes.numbers.rounding import literal
from fpnotes.numbers.types import I1, FloatType, IntType, NumberType, TypeLike, number_type

_BITWISE = "arith.andi", "arith.ori", "arith.xori"
NO_TRUTH_VALUE = (
    "a traced value has no truth value, so `if`, `and`, `or`, `not`, `min` and `max` cannot "
    "decide on it."
)


class Trace:
    """The steps so far. Inside `with trace:`, every op is recorded here."""

    def __init__(self, argument_types: Sequence[NumberType]) -> None:
        self.argument_types = tuple(argument_types)
        self.steps: list[Step] = []
        self._constants: dict[tuple[NumberType, int], int] = {}

    def __enter__(self) -> "Trace":
        self._outer = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._outer)

    @property
    def count(self) -> int:
        """How many values there are, which is the number that the next one will get."""
        return len(self.argument_types) + len(self.steps)

    def record(self, step: Step) -> "Value":
        """Equal constants are recorded once; any other step every time."""
        number = self.count
        if not step.operands:
            number = self._constants.setdefault((step.type, step.attribute), number)
        if number == self.count:
            self.steps.append(step)
        return Value(step.type, number, self)

    def step_of(self, number: int) -> Step | None:
        place = number - len(self.argument_types)
        return self.steps[place] if place >= 0 else None

    def value(self, number: int) -> "Value":
        step = self.step_of(number)
        return Value(step.type if step else self.argument_types[number], number, self)

    def allow_any_order(self, link: "Value") -> None:
        place = link.number - len(self.argument_types)
        self.steps[place] = replace(self.steps[place], any_order=True)


_current: ContextVar[Trace | None] = ContextVar("trace", default=None)


def _operator(floats: str | None, signed: str, unsigned: str = "", *, swap: bool = False) -> Any:
    """An operator method. The type picks the op, written as "name" or "name predicate"."""

    def method(self: "Value", other: Any) -> "Value":
        if isinstance(self.type, FloatType):
            if signed in ("floordivsi", "remsi"):
                raise TypeError(
                    f"// and % are for integers. For {self.type}, say how to round: "
                    "arith.floor(a / b), or arith.trunc(a / b)."
                )
            chosen = floats or signed  # the integer op's typing rule then says what is wrong
        else:
            chosen = signed if self.type.signed else unsigned or signed
        if (
            isinstance(other, Value)
            and other.type != self.type
            and other.type.mlir == self.type.mlir
        ):
            raise TypeError(
                f"an operator cannot choose between {self.type} and {other.type}: "
                "use a named op, or arith.bitcast"
            )
        name, *predicate = chosen.split()
        return apply(OPS[f"arith.{name}"], *predicate, *((other, self) if swap else (self, other)))

    return method


def _both_ways(floats: str | None, signed: str, unsigned: str = "") -> tuple[Any, Any]:
    return _operator(floats, signed, unsigned), _operator(floats, signed, unsigned, swap=True)


def _refusal(floats: str, integers: str = "") -> Callable[..., NoReturn]:
    """A method for something that Python does to numbers, and that tracing cannot record."""

    def method(self: "Value", *_: Any) -> NoReturn:
        raise TypeError(floats if isinstance(self.type, FloatType) else integers or floats)

    return method


def _not_a_number(what: str, floats: str, integers: str) -> Callable[..., NoReturn]:
    """`floats` and `integers` say what to write instead, for each kind of type."""
    why = f"{what} cannot take a traced value, which holds no number yet."
    return _refusal(f"{why} {floats}", f"{why} {integers}")


_ALREADY_WHOLE = "An integer is whole already, so leave the call out."


class Value:
    """A placeholder for a value of the program being traced. It has a `type` and no contents."""

    def __init__(self, type: NumberType, number: int, trace: Trace) -> None:
        self.type: Any = type
        self.number, self._trace = number, trace

    __add__, __radd__ = _both_ways("addf", "addi")
    __sub__, __rsub__ = _both_ways("subf", "subi")
    __mul__, __rmul__ = _both_ways("mulf", "muli")
    __truediv__, __rtruediv__ = _both_ways("divf", "divsi", "divui")
    __floordiv__, __rfloordiv__ = _both_ways(None, "floordivsi", "divui")
    _remainder, _remainder_swapped = _both_ways(None, "remsi", "remui")
    __and__, __rand__ = _both_ways(None, "andi")
    __or__, __ror__ = _both_ways(None, "ori")
    __xor__, __rxor__ = _both_ways(None, "xori")
    __lshift__, __rlshift__ = _both_ways(None, "shli")
    __rshift__, __rrshift__ = _both_ways(None, "shrsi", "shrui")
    __eq__ = _operator("cmpf oeq", "cmpi eq")
    __ne__ = _operator("cmpf une", "cmpi ne")
    __lt__ = _operator("cmpf olt", "cmpi slt", "cmpi ult")
    __le__ = _operator("cmpf ole", "cmpi sle", "cmpi ule")
    __gt__ = _operator("cmpf ogt", "cmpi sgt", "cmpi ugt")
    __ge__ = _operator("cmpf oge", "cmpi sge", "cmpi uge")
    __array_priority__ = 100  # so that `np.float32(2) * x` comes here

    __pow__ = __rpow__ = _refusal(
        "** is not traced. Write x * x for a square, or use arith.sqrt(x), arith.exp2(x) or "
        "arith.powf(x, y).",
        "** is not traced. Write x * x for a square, and 1 << n for a power of two.",
    )
    __divmod__ = __rdivmod__ = _refusal(
        "divmod is not traced. Use arith.floor(a / b) for the quotient.",
        "divmod is not traced. Write a // b and a % b.",
    )
    __round__ = _not_a_number(
        "round",
        "Use arith.roundeven(x), which sends ties to even as Python does, or arith.round(x), "
        "which sends them away from zero.",
        _ALREADY_WHOLE,
    )
    __floor__ = _not_a_number("math.floor", "Use arith.floor(x).", _ALREADY_WHOLE)
    __ceil__ = _not_a_number("math.ceil", "Use arith.ceil(x).", _ALREADY_WHOLE)
    __trunc__ = _not_a_number("math.trunc", "Use arith.trunc(x).", _ALREADY_WHOLE)
    # Every other function of `math` starts by calling this, so we cannot tell which one it was.
    __float__ = _not_a_number(
        "float() and Python's math functions",
        "Write x != x for isnan, abs(x) == math.inf for isinf, and abs(x) < math.inf for "
        "isfinite. For the others use arith, as in arith.exp(x).",
        'Convert it with arith.sitofp(x, "f32"), or with arith.uitofp if it is unsigned.',
    )
    __int__ = __index__ = _not_a_number(
        "int(), range() and indexing",
        'Convert it with arith.fptosi(x, "i32").',
        'Widen it with arith.extsi(x, "i32"), or arith.extui for a bit or an unsigned integer. '
        "Pass the count of a loop as a keyword argument, which is not traced.",
    )

    def __pos__(self) -> "Value":
        return self

    def __neg__(self) -> "Value":
        return apply(OPS["arith.negf"], self) if isinstance(self.type, FloatType) else 0 - self

    def __abs__(self) -> "Value":
        if isinstance(self.type, FloatType):
            return apply(OPS["math.absf"], self)
        return apply(OPS["math.absi"], self) if self.type.min else self

    def __mod__(self, divisor: Any) -> "Value":
        return _with_sign_of(divisor, self._remainder(divisor))

    def __rmod__(self, dividend: Any) -> "Value":
        return _with_sign_of(self, self._remainder_swapped(dividend))

    def __invert__(self) -> "Value":
        return self ^ (-1 if self.type.min else self.type.max)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"{NO_TRUTH_VALUE} Use arith.select(condition, a, b) to choose, and &, | and ~ to "
            "combine conditions."
        )

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            "NumPy cannot compute on a traced value: use the ops in fpnotes.arith, such as "
            "arith.exp(x) for np.exp(x). For np.isnan(x), write x != x."
        )

    def __repr__(self) -> str:
        return f"<traced {self.type}>"


def _with_sign_of(divisor: Any, remainder: Value) -> Value:
    """Python's and NumPy's remainder, from C's."""
    if not remainder.type.min:
        return remainder
    differs = (remainder != 0) & ((remainder ^ divisor) < 0)
    # A select would do too, but some exercises forbid one, and a reader who wrote % used none.
    return remainder + apply(OPS["arith.extui"], differs, remainder.type) * divisor


def constant(value: Any, type: TypeLike) -> Value:
    """A constant of `type`. A float is rounded to it; an integer has to fit."""
    type, trace = number_type(type), _current.get()
    if trace is None:
        raise TypeError("arith.constant belongs inside a function decorated with @lowering")
    # np.float64 is a Python float, and is what np.log(2) gives, so it counts as a literal.
    typed = has_type(value) and not isinstance(value, float)
    data, poison = split_poison(value if typed else literal(value, type))
    if poison is not None:
        raise TypeError("a constant cannot be poison: pass it as an argument of the lowering")
    if data.ndim:
        raise TypeError("a constant is one number: pass an array as an argument of the lowering")
    if data.dtype != type.dtype:
        raise TypeError(f"expected a constant of {type}, not {type_of(data)}: use a Python number")
    return trace.record(Step(OPS["arith.constant"], (), type, type, int(to_bits(data, type))))


def apply(op: Op, *arguments: Any) -> Any:
    """Record `op`, written as in MLIR: a predicate comes first, and a target type last."""
    wanted = ["a predicate"] * bool(op.predicates) + ["a value"] * op.arity
    wanted += ["a type"] * op.converts
    if len(arguments) != len(wanted):
        raise TypeError(f"{op} takes {', '.join(wanted)}; it got {len(arguments)} arguments")
    operands = list(arguments)
    predicate = operands.pop(0) if op.predicates else None
    to = number_type(operands.pop()) if op.converts else None
    if op.predicates and not (isinstance(predicate, str) and predicate in op.predicates):
        raise ValueError(f"{op} has no predicate {predicate!r}: use {', '.join(op.predicates)}")
    if op.name in _BITWISE or (op.name == "arith.cmpi" and predicate in ("eq", "ne")):
        a, b = operands
        operands = [_as_pattern(a, b), _as_pattern(b, a)]

    def record(*operands: Any) -> Value:
        values = _as_values(op, operands)
        type = result_type(op, [value.type for value in values], to)
        indices = tuple(value.number for value in values)
        return values[0]._trace.record(Step(op, indices, values[-1].type, type, predicate))

    return lowering(record)(*operands) if _current.get() is None else record(*operands)


def _as_pattern(x: Any, other: Any) -> Any:
    """A mask such as 0x80000000 stands for its bits, so beside a signed type it is negative."""
    if not isinstance(x, int) or not (isinstance(other, Value) or has_type(other)):
        return x
    type = other.type if isinstance(other, Value) else type_of(as_array(other))
    has_top_bit = isinstance(type, IntType) and type.max < x < 1 << type.width
    return x - (1 << type.width) if has_top_bit else x


def _as_values(op: Op, operands: Sequence[Any]) -> list[Value]:
    """The operands, with each literal made a constant of its neighbour's type."""
    conditions = int(op.name == "arith.select")
    traced = [x.type for x in operands[conditions:] if isinstance(x, Value)]
    if not traced:
        raise TypeError(f"{op} cannot tell the type of a literal: use arith.constant(value, type)")
    types = [I1] * conditions + traced[:1] * len(operands)
    return [_own(x) if isinstance(x, Value) else constant(x, t) for x, t in zip(operands, types)]


def _own(value: Value) -> Value:
    if value._trace is not _current.get():
        raise TypeError("this traced value belongs to another trace: pass it as an argument")
    return value


class Lowering(Protocol):
    """A function decorated with `lowering`."""

    __name__: str

    def __call__(self, *arguments: Any, **static: Any) -> Any:
        """Run on arrays, or inline into the lowering that is being traced."""

    def trace(self, *types: TypeLike, **static: Any) -> Program:
        """The program for arguments of these types."""


def lowering(function: Callable[..., Any]) -> Lowering:
    """Make a kernel of a function that is written with `arith` ops and operators.

    Positional arguments are traced, and keyword arguments are static. A call runs on arrays and
    takes its types from their dtypes; the result is masked where it is poison. `.trace(*types)`
    gives the `Program`.
    """

    def trace(*types: TypeLike, **static: Any) -> Program:
        return _trace(function, [number_type(type) for type in types], static)

    @functools.wraps(function)
    def run(*arguments: Any, **static: Any) -> Any:
        if any(isinstance(argument, Value) for argument in arguments):
            return function(*arguments, **static)
        return _trace(function, _argument_types(arguments), static)(*arguments)

    vars(run)["trace"] = trace
    return cast(Lowering, run)


def _argument_types(arguments: Sequence[Any]) -> list[NumberType]:
    """An array has its own type. Python's numbers take that of the last array beside them."""
    typed = [type_of(as_array(x)) for x in arguments if has_type(x)]
    shared = [type for type in typed if type != I1][-1:]

    def type_for(x: Any) -> NumberType:
        if has_type(x) or not shared:
            return type_of(as_array(x))
        return I1 if {type(item) for item in samples(x)} == {bool} else shared[0]

    return [type_for(x) for x in arguments]


def _trace(
    function: Callable[..., Any], types: Sequence[NumberType], static: dict[str, Any]
) -> Program:
    name = getattr(function, "__name__", "lowering")
    if not types:
        raise TypeError(f"{name} needs at least one positional argument; keywords are not traced")
    with Trace(types) as trace:
        result = function(*map(trace.value, range(len(types))), **static)
        if not isinstance(result, Value):
            hint = ". Is a `return` missing?" if result is None else ""
            raise TypeError(f"{name} has to return one traced value, not {result!r}{hint}")
        _own(result)
    parameters = inspect.signature(function).parameters.values()
    names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD][: len(types)]
    names += [f"arg{index}" for index in range(len(names), len(types))]
    return Program(name, tuple(names), tuple(types), tuple(trace.steps), result.number)
