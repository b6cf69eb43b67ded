"""The assertion that tells special values apart."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fpnotes.checking.report import Finding
from fpnotes.checking.verdict import KINDS, POISON, RIGHT, Expected, tolerance, waived_kinds
from fpnotes.numbers.arrays import has_type, split_poison, type_of, with_poison
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.rounding import literal


def assert_ulp(
    got: Any, want: Any, ulp: float = 0, *, atol: float = 0, allow: str | Iterable[str] = ()
) -> None:
    """Assert that `got` is within `ulp` representable steps of `want`, or within `atol`.

    NaN matches only NaN, an infinity only itself, and -0 does not match +0. Poison in `got` fails;
    where `want` is poison, anything is right. `allow` waives kinds of fault, as in `check`.

    Both are arrays or tensors of one type and shape. Python numbers in `want` take the type of
    `got`, and a single number stands for every element.
    """
    __tracebackhide__ = True
    if message := _differences(got, want, tolerance("ulp", ulp), tolerance("atol", atol), allow):
        raise AssertionError(message)


@ieee_arithmetic()
def _differences(got: Any, want: Any, ulp: float, atol: float, allow: str | Iterable[str]) -> str:
    waived = waived_kinds(allow)
    data, poison = split_poison(got)
    type = type_of(data)
    typed = has_type(want) or want is np.ma.masked
    right, free = split_poison(want) if typed else (literal(want, type), None)
    if right.dtype != data.dtype:
        raise TypeError(
            f"got is {type} and want is {type_of(right)}: steps are counted in one type. "
            f"Use fp.round_to(want, {str(type)!r}), or fp.ulp_error for an exact value."
        )
    if right.ndim and right.shape != data.shape:
        raise ValueError(f"got has shape {data.shape}, and want has shape {right.shape}")
    shape, right = data.shape, np.broadcast_to(right, data.shape).ravel()
    results = with_poison(data, poison).ravel()
    kind, error, _ = Expected(right, type, ulp, atol).compare(data.ravel())
    for mask, becomes in (poison, POISON), (free, RIGHT):
        if mask is not None:
            kind[np.broadcast_to(mask, shape).ravel()] = becomes
    findings = []
    for code, name in enumerate(KINDS):
        if code not in waived and (members := np.flatnonzero(kind == code)).size:
            i = members[np.argmax(np.nan_to_num(error[members])) if name == "value" else 0]
            note = f"at index {list(map(int, np.unravel_index(i, shape)))}"
            note += f", {error[i]:.0f} ULP apart" if name == "value" else ""
            findings.append(Finding(name, len(members), (), results[i], right[i], note))
    title = f"not within {ulp:g} ULP{f' or {atol:g}' if atol else ''}, in {type} of shape {shape}"
    return "\n\n".join([title, *map(repr, findings)]) if findings else ""
