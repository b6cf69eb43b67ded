"""The number types, as rows of a table, and their spellings."""

import re
import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
TypeLike: TypeAlias = Any  # a name, a NumPy or torch dtype, or one of the types below


@dataclass(frozen=True, repr=False)
class FloatType:
    """A binary floating-point format."""

    name: str  # as MLIR spells it
    dtype: np.dtype[Any]
    exponent_bits: int
    fraction_bits: int
    bias: int
    has_infinity: bool = True
    has_negative_zero: bool = True
    aliases: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return 1 + self.exponent_bits + self.fraction_bits

    @property
    def precision(self) -> int:
        """Significant bits, with the implicit leading one."""
        return self.fraction_bits + 1

    @property
    def min_exponent(self) -> int:
        """The exponent of the smallest normal number."""
        return 1 - self.bias

    @property
    def smallest_normal(self) -> float:
        return 2.0**self.min_exponent

    @property
    def smallest_subnormal(self) -> float:
        return 2.0 ** (self.min_exponent - self.fraction_bits)

    @cached_property
    def max(self) -> float:
        """Realmax: the largest finite value."""
        return float(ml_dtypes.finfo(self.dtype).max)

    @property
    def min(self) -> float:
        return -self.max

    @property
    def mlir(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True, repr=False)
class IntType:
    """An integer of 1 to 64 bits. It lives, extended, in the next NumPy integer; i1 is bool."""

    width: int
    signed: bool

    @property
    def name(self) -> str:
        return f"{'i' if self.signed or self.width == 1 else 'u'}{self.width}"

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        if self.width == 1 and not self.signed:
            return np.dtype(bool)
        size = next(size for size in (1, 2, 4, 8) if 8 * size >= self.width)
        return np.dtype(f"{'i' if self.signed else 'u'}{size}")

    @property
    def min(self) -> int:
        return -(1 << (self.width - 1)) if self.signed else 0

    @property
    def max(self) -> int:
        return (1 << (self.width - self.signed)) - 1

    @property
    def mlir(self) -> str:
        return f"i{self.width}"

    def __repr__(self) -> str:
        return self.name


NumberType: TypeAlias = FloatType | IntType

I1 = IntType(1, signed=False)
F64 = FloatType("f64", np.dtype(np.float64), 11, 52, 1023, aliases=("double",))
F32 = FloatType("f32", np.dtype(np.float32), 8, 23, 127, aliases=("single",))
FLOATS = (
    F64,
    F32,
    FloatType("f16", np.dtype(np.float16), 5, 10, 15, aliases=("half",)),
    FloatType("bf16", np.dtype(ml_dtypes.bfloat16), 8, 7, 127),
    FloatType("f8E5M2", np.dtype(ml_dtypes.float8_e5m2), 5, 2, 15),
    FloatType("f8E4M3FN", np.dtype(ml_dtypes.float8_e4m3fn), 4, 3, 7, False, aliases=("e4m3",)),
    FloatType("f8E5M2FNUZ", np.dtype(ml_dtypes.float8_e5m2fnuz), 5, 2, 16, False, False),
    FloatType("f8E4M3FNUZ", np.dtype(ml_dtypes.float8_e4m3fnuz), 4, 3, 8, False, False),
)


def _normalised(spelling: str) -> str:
    """One spelling for many: torch.float32, FP32 and f32 all become f32."""
    text = re.sub(r"^(torch|numpy|np|jnp|ml_dtypes)\.|_", "", spelling.strip().lower())
    return re.sub(r"^f8(?=e)", "", re.sub(r"float|fp", "f", text))


_BY_NAME: dict[str, NumberType] = {
    _normalised(name): row for row in FLOATS for name in (row.name, *row.aliases)
} | {"bool": I1}


def number_type(spelling: TypeLike) -> NumberType:
    """The type that `spelling` names. "i8" has 8 bits and "f16" has 16, as in MLIR."""
    if isinstance(spelling, FloatType | IntType):
        return spelling
    torch = sys.modules.get("torch")
    if isinstance(spelling, type | np.dtype) or isinstance(
        getattr(spelling, "dtype", None) if callable(spelling) else None, np.dtype
    ):
        name = np.dtype(spelling).name
    elif isinstance(spelling, str) or (torch and isinstance(spelling, torch.dtype)):
        name = str(spelling)
    else:
        raise TypeError(f"{spelling!r} is not a number type. {_choices()}")
    key = _normalised(name)
    if key in _BY_NAME:
        return _BY_NAME[key]
    integer = re.fullmatch(r"(i|si|int|u|ui|uint)(\d{1,2})", key)
    if integer and 1 <= (width := int(integer[2])) <= 64:
        return IntType(width, signed=width > 1 and not key.startswith("u"))
    raise ValueError(f"unknown type {name!r}. {_choices()}")


def _choices() -> str:
    return f"Choose from {', '.join(row.name for row in FLOATS)}, bool, i1 to i64, u1 to u64."


def float_type(spelling: TypeLike) -> FloatType:
    """Like `number_type`, where only a float will do."""
    found = number_type(spelling)
    if not isinstance(found, FloatType):
        raise TypeError(f"expected a float type ({', '.join(map(str, FLOATS))}), not {found}")
    return found


def int_type(spelling: TypeLike) -> IntType:
    """Like `number_type`, where only an integer will do."""
    found = number_type(spelling)
    if not isinstance(found, IntType):
        raise TypeError(f"expected an integer type (i1 to i64, u1 to u64), not {found}")
    return found
