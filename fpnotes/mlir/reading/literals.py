"""MLIR's types and constants, read exactly."""

import re
from functools import lru_cache
from typing import Any

from fpnotes.numbers.encoding import from_bits, to_bits
from fpnotes.numbers.rounding import round_to
from fpnotes.numbers.types import ALL_FLOATS, FloatType, NumberType, number_type

_FLOATS = {type.name: type for type in ALL_FLOATS}
INDEX = number_type("i64")
SHAPED = re.compile(r"(vector|tensor)<((?:(?:\d+|\?|\*|\[\d+\])x)*)(\w+)>")


@lru_cache(maxsize=1024)
def _parts(text: str) -> tuple[tuple[str, ...], str]:
    """The sizes and the element's name. LLVM's arrays and TOSA's shapes are arrays to us too."""
    if array := re.fullmatch(r"(?:!llvm\.)?array<(\d+)x(.*)>", text):
        inner, name = _parts(array[2])
        return (array[1], *inner), name
    if flagged := re.fullmatch(
        r"!llvm\.struct<\((\w+|vector<\w+>),\s*(i1|vector<\d+xi1>)\)>", text
    ):
        inner, name = _parts(flagged[1])  # A result and its overflow bit are two rows.
        return ("2", *inner), name
    if shape := re.fullmatch(r"!tosa\.shape<(\d+)>", text):
        return (shape[1],), "index"
    if shaped := SHAPED.fullmatch(text):
        return tuple(shaped[2].split("x")[:-1]), shaped[3]
    return (), text


@lru_cache(maxsize=1024)
def element_type(text: str) -> NumberType:
    """Only MLIR's own spellings: its f8E4M3 has an infinity, and is not f8E4M3FN."""
    name = _parts(text)[1]
    if name == "index":
        return INDEX
    if integer := re.fullmatch(r"([su]?)i([1-9]|[1-5]\d|6[0-4])", name):
        is_unsigned = integer[1] == "u" and name != "ui1"
        return number_type(f"{'u' if is_unsigned else 'i'}{integer[2]}")
    if name not in _FLOATS:
        raise ValueError(f"the type {name} is not supported")
    return _FLOATS[name]


def sizes(text: str) -> tuple[str, ...]:
    """As they are written: "4", "?", "[4]" for a scalable size, or one "*" for any rank."""
    return _parts(text)[0]


def constant_value(text: str, type: NumberType) -> Any:
    """The value of a scalar such as `1.5`, `0xFC00` or `true`."""
    return from_bits(_pattern(text, type), type)


def constant_patterns(text: str, type: NumberType) -> list[int]:
    """The bit patterns of a scalar or of `dense<...>`, in row-major order. A splat may have one."""
    if blob := re.fullmatch(r'dense<"0x([\dA-Fa-f]+)">', text):
        if type.width == 1:
            raise ValueError("a packed constant of i1 is not supported")
        data, size = bytes.fromhex(blob[1]), (type.width + 7) // 8
        words = [data[i : i + size] for i in range(0, len(data), size)]
        return [int.from_bytes(word, "little") % (1 << type.width) for word in words]
    if listed := re.fullmatch(r"dense<(.*)>", text, re.S):
        return [_pattern(word, type) for word in re.findall(r"[^\[\],\s]+", listed[1])]
    return [_pattern(text, type)]


@lru_cache(maxsize=1024)
def _pattern(word: str, type: NumberType) -> int:
    if word in ("true", "false") and type.width == 1:
        return int(word == "true")
    is_float = isinstance(type, FloatType)
    if is_float and re.fullmatch(r"-?\d+\.\d*([eE][-+]?\d+)?", word):
        return int(to_bits(round_to([float(word)], type), type)[0])  # MLIR also rounds via f64.
    if re.fullmatch(r"0x[\dA-Fa-f]+" if is_float else r"-?(0x[\dA-Fa-f]+|\d{1,30})", word):
        value = int(word, 16 if "x" in word else 10)
        if -(1 << (type.width - 1)) <= value < 1 << type.width:
            return value % (1 << type.width)
    raise ValueError(f"{word[:60]} is not a constant of {type}")
