"""Specs for `check`. A spec says which inputs to try, and what the right answer is."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fpnotes.checking import calling
from fpnotes.checking.spec import Spec, tolerance
from fpnotes.checking.specs import rows as row_specs
from fpnotes.checking.specs.cast import CastSpec
from fpnotes.checking.specs.function import FunctionSpec
from fpnotes.checking.specs.same_as import SameAs, SameRowsAs
from fpnotes.numbers.rounding import literal
from fpnotes.numbers.types import FloatType, NumberType, TypeLike, float_type, number_type
from fpnotes.references import rows as row_functions
from fpnotes.references.cast import ROUNDINGS
from fpnotes.references.table import function_for

__all__ = ["cast", "formula", "function", "reduction", "same_as", "softmax"]


def function(
    f: str | Callable[[Any], Any],
    type: TypeLike,
    *,
    ulp: float | None = None,
    atol: float = 0,
    out: TypeLike = None,
    domain: tuple[float, float] | None = None,
) -> Spec:
    """An elementwise function: a name such as "exp" or "pow", or a function of one `mpf`.

    NaN, the infinities and the sign of a zero have to be as C's Annex F and IEEE 754 say. A finite
    result passes within `ulp` of the exact value, or within `atol`; `ulp=0.5` demands correct
    rounding. That is the default for neg, relu, the roundings, fmod, add, mul, div, sqrt and the
    max and min family; for the rest it is 1. `out` is the result's type, and `domain` a closed
    range for every argument.
    """
    result = float_type(type if out is None else out)
    return FunctionSpec(function_for(f), float_type(type), result, *_tolerances(ulp, atol), domain)


def cast(
    src: TypeLike,
    dst: TypeLike,
    *,
    rounding: str = "even",
    overflow: Any = ...,
    nan: int | None = 0,
) -> Spec:
    """A conversion, with `rounding` "even", "away" (ties away from zero), "zero", "up" or "down".

    To an integer it saturates, and NaN gives `nan`. To a float NaN stays NaN, and `overflow` is
    "ieee" (to infinity, or NaN in a type without one) or "saturate" (which clamps infinities too).
    `overflow=None` and `nan=None` leave those inputs out. fp4 and fp6 always saturate, and NaN is
    left out. To e8m0, zero and negative inputs count as overflow.
    """
    source, target = number_type(src), number_type(dst)
    modes = ("ieee", "saturate", None) if isinstance(target, FloatType) else ("saturate", None)
    overflow = modes[0] if overflow is ... else overflow
    _choose(f"overflow for a cast to {target}", overflow, modes)
    _choose("rounding", rounding, ROUNDINGS)
    if isinstance(target, FloatType):
        _choose("nan for a cast to a float, which keeps NaN,", nan, (0, None))
    elif nan is not None:
        literal(nan, target)
    return CastSpec(source, target, rounding, overflow, nan)


def reduction(
    op: str, type: TypeLike, *, ulp: float | None = None, atol: float = 0, out: TypeLike = None
) -> Spec:
    """A reduction of the last axis. The kernel gets a two-dimensional array of rows.

    `op` is maximum, minimum (NaN wins), maxnum, minnum (NaN loses), sum, product, and, or, xor,
    mean, argmax, argmin or logsumexp. Integers wrap. A ULP of a sum is taken at the sum of the
    absolute values, and by default any order of accumulating in f32 passes.
    """
    type, (ulp, atol) = number_type(type), _tolerances(ulp, atol)
    rounding, indices = row_functions.ROUNDING_REDUCTIONS, row_functions.INDICES
    for_floats = [*row_functions.FLOAT_EXTREMES, *rounding, *indices]
    for_integers = [*row_functions.INTEGER_OPS, *indices]
    _choose(f"op for {type}", op, for_floats if isinstance(type, FloatType) else for_integers)
    result = row_specs.result_type(op, type, None if out is None else number_type(out))
    if isinstance(type, FloatType) and op in rounding:
        return row_specs.RoundedRows(op, type, float_type(result), ulp, atol)
    if op in indices:  # an index is right or wrong
        ulp = atol = 0
    return row_specs.ExactReduction(op, type, result, ulp or 0, atol)


def softmax(
    type: TypeLike,
    *,
    masked_row: str = "nan",
    ulp: float | None = None,
    atol: float = 0,
    out: TypeLike = None,
) -> Spec:
    """Softmax over the last axis. A row that holds NaN or +inf gives all NaN.

    A row of nothing but -inf gives `masked_row`: "nan" or "zeros". Each result is measured in its
    own ULPs, and by default a sound implementation in f32 passes.
    """
    _choose("masked_row", masked_row, row_functions.SOFTMAXES)
    types = float_type(type), float_type(type if out is None else out)
    return row_specs.Softmax("softmax", *types, *_tolerances(ulp, atol), masked_row)


def same_as(
    reference: calling.Kernel,
    *types: TypeLike,
    rows: bool = False,
    ulp: float = 0,
    atol: float = 0,
    domain: Any = None,
    where: Callable[..., Any] | None = None,
) -> Spec:
    """Whatever another kernel gives, for one to three arguments of these types.

    Where the reference is poison, anything is right. `ulp` counts representable steps. `domain`
    has a `(lo, hi)` or None for each argument, and `where` is a predicate on the arrays.
    """
    calling.require_kernel(reference, "reference")
    if where is not None:
        calling.require_kernel(where, "predicate `where`")
    if not 1 <= len(types) <= 3:
        raise ValueError(f"same_as needs the types of one to three arguments, not {len(types)}")
    domain = _domains(domain, list(map(number_type, types)))
    limit, atol = _tolerances(ulp, atol)
    spec = SameRowsAs if rows else SameAs
    return spec(reference, list(map(number_type, types)), limit or 0, atol, domain, where)


def formula(
    reference: calling.Kernel,
    *arguments: str,
    compute: TypeLike = None,
    out: Any = None,
    sizes: Mapping[str, Any] | None = None,
    domain: Any = None,
    atol: float = 0,
    prepare: Callable[..., Any] | None = None,
    strided: bool = False,
) -> Spec:
    """A kernel of tensors, such as "bf16[m,n]" and "bf16[n]", held to a formula in float64.

    The kernel has to be about as accurate as `reference` would be in `compute`: "f32", "tf32",
    "f16", "bf16" or "f64". By default that is f32 for a NumPy reference, and for one from
    `from_torch` the types that it really runs in. It is an estimate, from runs with added noise.
    `out` has the results' types, and `sizes` one size or several for a name. `domain` has a
    `(lo, hi)` or None for each argument, where an end may be text such as "n-1". `prepare` turns
    drawn inputs into valid ones. `strided=True` also passes views that are not contiguous.
    """
    # The tools for tensors are loaded on first use.
    from fpnotes.tensors.allowance.operations import compute_name
    from fpnotes.tensors.formula.reference import Reference
    from fpnotes.tensors.formula.spec import Formula
    from fpnotes.tensors.inputs import shapes

    if not arguments:
        raise ValueError('formula needs a type and a shape for each argument, such as "f32[m,n]"')
    parsed = [*map(shapes.argument, arguments)]
    compute = compute_name(compute)
    if out is not None:
        out = [*map(number_type, out if isinstance(out, list | tuple) else [out])]
    if prepare is not None:
        calling.require_kernel(prepare, "function `prepare`")
    given = shapes.given_sizes(parsed, sizes or {})
    domain = _domains(domain, [a.type for a in parsed])
    names = shapes.names_in(parsed)
    domain = [shapes.checked_domain(ends, a.type, names) for a, ends in zip(parsed, domain)]
    atol = tolerance("atol", atol)
    wrapped = Reference(reference, len(parsed))
    return Formula(wrapped, parsed, compute, out, given, domain, atol, prepare, bool(strided))


def _domains(domain: Any, types: list[NumberType]) -> list[Any]:
    """One `(lo, hi)` is for every float argument, or if there is none, for every argument."""
    count = len(types)
    if domain is None:
        return [None] * count
    if len(domain) == 2 and all(end is not None and not np.ndim(end) for end in domain):
        floats = [isinstance(type, FloatType) for type in types]
        return [domain if is_float == any(floats) else None for is_float in floats]
    if len(domain) != count:
        raise ValueError(f"domain needs a (lo, hi) or None for each of {count} arguments")
    return list(domain)


def _tolerances(ulp: float | None, atol: float) -> tuple[float | None, float]:
    return None if ulp is None else tolerance("ulp", ulp), tolerance("atol", atol)


def _choose(what: str, value: Any, choices: Any) -> None:
    if value not in list(choices):
        raise ValueError(f"{what} cannot be {value!r}. Choose from {', '.join(map(str, choices))}.")
