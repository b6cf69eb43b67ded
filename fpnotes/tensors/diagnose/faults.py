"""What can go wrong at one op, and what a tensor remembers of the ops behind it."""

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from fpnotes.tensors.diagnose.sites import Site


class Cause(NamedTuple):
    kind: str
    meaning: str
    chapter: str
    least_harm: float  # Its share of a result's error has to be this large to count.


_NORMS, _NARROW = "11, Norms", "7, Narrow floats"


class Causes(Cause, Enum):
    OVERFLOW = "overflow", "a result is too large for its type", _NARROW, 0.01
    SQUARE = "overflow", "a square is too large for its type", _NORMS, 0.01
    MASKS = "overflow", "a mask at the lowest float has become -inf", "6, Masked softmax", 0.01
    WEIGHT = "overflow", "a parameter already holds an infinity", _NARROW, 0.01
    UNSEEN_OVERFLOW = "overflow", "it makes an infinity of finite operands", _NARROW, 0.01
    POLE = "infinity", "it is infinite here, as 1 / 0 is, in float64 too", "13, Gradients", 0.01
    NAN = "nan", "it makes a NaN of operands that have none", "0, Floats", 0.01
    EMPTY_ROW = "nan", "every entry of a row is masked", "6, Masked softmax", 0.01
    GIVEN_NAN = "nan", "an operand has a NaN that no op that we saw has made", "0, Floats", 0.01
    UNDERFLOW = "underflow", "a result is too small for its type", _NARROW, 0.05
    EPSILON = "underflow", "an epsilon is too small for its type, and vanishes", _NORMS, 0.05
    CANCELLATION = (
        "cancellation",
        "its operands nearly cancel, which exposes the rounding errors that they carry",
        _NORMS,
        0.05,
    )
    ANGLE = (
        "cancellation",
        "the angle is so large that its rounding error is a good part of a turn",
        _NARROW,
        0.01,
    )
    MAGNIFIED = "cancellation", "it magnifies the rounding errors of its operands", _NORMS, 0.05
    DECISION = (
        "cancellation",
        "the values that it decides between differ by less than their rounding errors",
        _NARROW,
        0,
    )
    COUNT = (
        "narrow_index",
        "whole numbers are too large for their type, so neighbours become equal",
        _NARROW,
        0,
    )
    NARROW_SUM = (
        "narrow_sum",
        "the total is kept in a type that is too narrow for so many terms",
        _NARROW,
        0.03,
    )


class Example(NamedTuple):
    place: tuple[int, ...]
    got: float
    want: float
    operands: tuple[str, ...]  # each one's type, shape and range
    operands_there: tuple[float, ...]  # if the op works element by element


@dataclass(eq=False)
class Fault:
    cause: Causes
    site: Site
    position: int  # how many ops ran before it
    count: int  # of elements
    example: Example
    errors: tuple[float, float]  # relative: of its operands, and of its result
    fed_by: tuple[Site, ...]
    # What it led to further on, such as "becomes NaN", and the first op at which that happened.
    sequels: dict[str, Site] = field(default_factory=dict)


class History(NamedTuple):
    """It is small, and has the same size however many ops lie behind the tensor."""

    error: float = 0  # relative, and apart from what a fault explains
    roundoff: float = 0  # of the coarsest type on the way
    recent: tuple[Site, ...] = ()  # the last ops that rounded, the newest first
    additions: int = 0  # how many additions in a row have made it
    error_of_terms: float = 0  # of what those added up
    fault: Fault | None = None  # that explains why finite values are off
    deviation: float = 0  # by how much they are, in the worst row
    special: Fault | None = None  # that explains a NaN or an infinity
    zeroed: Fault | None = None  # an underflow, which matters if its zero is divided by
    steepest: Fault | None = None  # the op at which the error grew most
    is_noise: bool = False  # It is zero by algebra.
    is_count: bool = False  # It was made from integers and constants alone.
    miscount: Fault | None = None  # that rounded such a count, which matters if it decides anything
