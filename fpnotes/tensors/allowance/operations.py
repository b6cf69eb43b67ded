"""One op of a reference, as the noise sees it. Its arrays are NumPy's or torch's, in float64."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from fpnotes.numbers.items import module_of
from fpnotes.numbers.types import TypeLike, number_type
from fpnotes.tensors.allowance.arrays import Values, binade


class Precision(NamedTuple):
    bits: int
    underflow: float  # what one op may lose at the bottom of the range, flushing included

    @property
    def accumulator_roundoff(self) -> float:
        """Sums have to accumulate in f32 or better."""
        return 2.0 ** -max(self.bits, 24)


PRECISIONS = {
    "f64": Precision(53, 2.0**-1022),
    "f32": Precision(24, 2.0**-126),
    "tf32": Precision(11, 2.0**-126),
    "f16": Precision(11, 2.0**-25),
    "bf16": Precision(8, 2.0**-126),
}


def compute_name(compute: TypeLike) -> str | None:
    """A user's `compute=`, in any spelling, as a key of `PRECISIONS`."""
    if compute is None:
        return None
    with suppress(TypeError, ValueError):
        compute = "tf32" if str(compute).lower() == "tf32" else number_type(compute).name
    if compute not in list(PRECISIONS):
        raise ValueError(f"compute cannot be {compute!r}. Choose from {', '.join(PRECISIONS)}.")
    return str(compute)


class Rule(Enum):
    """The kinds of op. Ops of one kind lose accuracy in the same way."""

    MOVE = auto()  # copies, chooses or negates values, and so is exact
    DISCONTINUITY = auto()  # compares, or rounds to a coarse grid
    SELECTION = auto()  # gives the indices of the largest or smallest values
    ADDITION = auto()
    MULTIPLICATION = auto()
    DIVISION = auto()
    REMAINDER = auto()
    FUNCTION = auto()  # any other function of single elements
    EXPONENTIAL = auto()  # a function in which float64 itself may overflow
    EXP2 = auto()
    LOG2 = auto()
    POWER = auto()
    REDUCTION = auto()  # adds up one operand along `Operation.axes`
    MATMUL = auto()  # multiplies its last two operands, and adds any other
    CONTRACTION = auto()  # any other sum of products, such as a convolution
    SUM = auto()  # any other sum of its operands' elements
    PRODUCT = auto()  # multiplies many elements
    LOG_SUM = auto()  # adds many elements that are kept as logarithms
    UNKNOWN = auto()


SUMS_OF_PRODUCTS = frozenset({Rule.MATMUL, Rule.CONTRACTION})
SUMS = frozenset({Rule.REDUCTION, Rule.SUM, *SUMS_OF_PRODUCTS})
DISCONTINUOUS = frozenset({Rule.DISCONTINUITY, Rule.SELECTION, Rule.REMAINDER})


def rules_by_name(table: dict[Rule, str]) -> dict[str, Rule]:
    return {name: rule for rule, names in table.items() for name in names.split()}


class TensorCore(NamedTuple):
    """How a kernel may work out a sum of products."""

    rounded: list[Precision | None]  # what each operand may be rounded to
    lean: float  # the share of the total that may be lost with each term
    cut: float  # and the share that may be lost once


@dataclass
class Operation:
    rule: Rule
    precision: Precision
    operands: list[Values]  # only those that hold floats
    run: Callable[[Sequence[Values]], list[Values]]  # does the op on any values of the operands
    axes: tuple[int, ...] = ()
    cache: dict[str, Any] = field(default_factory=dict)  # it outlasts a run
    terms: int = 0  # in each result of an average, where the op itself cannot count them
    core: TensorCore | None = None


class MeasuredLoss(NamedTuple):
    """The lesser of an amount, which is a product of two factors, and a share of each element."""

    of_row: Values
    of_column: Values
    share: Values

    @staticmethod
    def reach(x: Values, of_row: Values, of_column: Values, share: Values) -> Values:
        return module_of(x).fmin(abs(x) * share, of_row * of_column)


class Rounding(NamedTuple):
    """What a real op loses beyond the rule for its kind."""

    to: Precision | None  # the type of its result, unless the rule covers that
    excess: MeasuredLoss | None = None  # what more it was measured to lose
    where: Values = None  # if it changes only some elements


def precision_for(compute: str | None, has_f64: bool) -> Precision:
    """The finest that a kernel is held to."""
    return PRECISIONS[compute or ("f64" if has_f64 else "f32")]


def is_float64(x: object) -> bool:
    return hasattr(x, "dtype") and x.dtype == module_of(x).float64


def holds(precision: Precision, x: Values) -> Values:
    """Where `x` has no more significant bits than `precision`."""
    spare_bits = (1 << 53 - precision.bits) - 1
    return x.view(module_of(x).int64) & spare_bits == 0


def rounded(x: Values, bits: int, smallest: float = 0) -> Values:
    """To so many significant bits, and to a multiple of `smallest`. Nothing overflows."""
    xp = module_of(x)
    spacing = (binade(x) * 2.0 ** (1 - bits)).clip(max(smallest, 2.0**-1022), 2.0**1000)
    return xp.round(x / spacing) * spacing
