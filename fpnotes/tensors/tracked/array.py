"""An array that hands each of NumPy's ops to the perturbation of the active run."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fpnotes.checking.calls.walker import mapped
from fpnotes.numbers.rounding import narrow, round_to
from fpnotes.numbers.types import F32, F64, Array, FloatType, NumberType, number_type
from fpnotes.tensors.allowance.liberties import tensor_core
from fpnotes.tensors.allowance.operations import DISCONTINUOUS, SUMS_OF_PRODUCTS, Operation, Rule
from fpnotes.tensors.tracked.rules import REDUCING, RULES
from fpnotes.tensors.tracked.run import Run, active_run


class TrackedArray(np.ndarray):
    """It computes in float64. A conversion to f32 keeps float64, and a narrower one rounds."""

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        targets = (args[0],) if method == "at" else kwargs.pop("out", None)

        def call(*args: Any, **kwargs: Any) -> Any:
            if method == "at":
                changed = args[0].copy()
                ufunc.at(changed, *args[1:])
                return changed
            if targets and method == "__call__" and "where" in kwargs:
                kwargs["out"] = tuple(None if x is None else np.array(x) for x in targets)
            return getattr(ufunc, method)(*args, **kwargs)

        rule, axes = _ufunc_rule(ufunc, method, args[0], kwargs.get("axis", 0))
        result = _apply(ufunc.__name__, rule, call, args, kwargs, axes)
        if not targets:
            return result
        written = tuple(map(_write, targets, _items(result)))
        return written if len(written) > 1 else written[0]

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name, run = function.__name__, _run()
        rule = RULES.get(name, Rule.UNKNOWN)
        if function is np.linalg.norm and _is_euclidean(*args, **kwargs):
            return _euclidean_norm(*args, **kwargs)
        if rule in (Rule.MOVE, Rule.UNKNOWN):
            _note_untracked([args, list(kwargs.values())])
            ops_before = len(run.op_sizes)
            result = super().__array_function__(function, types, args, _widened(kwargs))
            # NumPy wrote it in terms of other ops, and we saw those.
            was_taken_apart = len(run.op_sizes) > ops_before and all(
                isinstance(x, TrackedArray) for x in _arrays(result)
            )
            if rule is Rule.MOVE or was_taken_apart or not _arrays(result):
                return tracked(result)
        target = kwargs.get("out")
        kwargs = {key: value for key, value in kwargs.items() if key != "out"}
        return _write(target, _apply(name, rule, function, args, kwargs))

    def __getitem__(self, index: Any) -> Any:
        return tracked(super().__getitem__(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        _note_untracked(value)
        super().__setitem__(index, value)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    # NumPy implements these methods without the protocols above.
    def dot(self, *args: Any, **kwargs: Any) -> Any:
        return np.dot(self, *args, **kwargs)

    def argmax(self, *args: Any, **kwargs: Any) -> Any:
        return np.argmax(self, *args, **kwargs)

    def argmin(self, *args: Any, **kwargs: Any) -> Any:
        return np.argmin(self, *args, **kwargs)

    def argsort(self, *args: Any, **kwargs: Any) -> Any:
        return np.argsort(self, *args, **kwargs)

    def astype(self, dtype: Any, *args: Any, **kwargs: Any) -> Any:
        dtype = np.dtype(dtype)
        if dtype in (np.float32, np.float64) or dtype.kind in "cO" or not _is_float(self.dtype):
            wide = np.float64 if dtype == np.float32 else dtype
            return tracked(np.asarray(self).astype(wide, *args, **kwargs))

        def convert(x: Array) -> Array:
            return convertible(x, number_type(dtype)).astype(dtype, *args, **kwargs)

        return _apply("astype", Rule.DISCONTINUITY, convert, [self], {})

    def view(self, *args: Any, **kwargs: Any) -> Any:
        dtype = kwargs.get("dtype", args[0] if args else None)
        if dtype is None or isinstance(dtype, type) and issubclass(dtype, np.ndarray):
            return super().view(*args, **kwargs)
        dtype = np.dtype(dtype)
        if dtype == np.float32 and self.dtype != np.float64:
            return tracked(np.asarray(self).view(dtype).astype(float))
        if self.dtype != np.float64 or dtype.itemsize >= 8:
            return super().view(dtype)
        own = _type_of_width(8 * dtype.itemsize)
        return _apply("view", Rule.DISCONTINUITY, lambda x: narrow(x, own).view(dtype), [self], {})

    def _round_to(self, type: NumberType) -> Any:
        """For `fp.round_to`. What the type cannot hold goes on as it is, in float64."""
        if type in (F32, F64):
            return self.astype(float)

        def convert(x: Array) -> Array:
            unfit = _unfit(x, type) if _is_float(x.dtype) else np.False_
            if not unfit.any():
                return np.asarray(round_to(x, type))
            return np.where(unfit, x, round_to(np.where(unfit, 0, x), type).astype(float))

        return _apply("round_to", Rule.DISCONTINUITY, convert, [self], {})


class _Scalar(TrackedArray):
    """Stands for a NumPy scalar. `+=` makes a new one, and leaves its other names alone."""

    __iadd__, __isub__ = np.ndarray.__add__, np.ndarray.__sub__  # type: ignore[assignment]
    __imul__, __itruediv__ = np.ndarray.__mul__, np.ndarray.__truediv__  # type: ignore[assignment]
    __ipow__, __imod__ = np.ndarray.__pow__, np.ndarray.__mod__  # type: ignore[assignment]
    __ifloordiv__ = np.ndarray.__floordiv__  # type: ignore[assignment]


def tracked(x: Any) -> Any:
    """An array or a scalar, or those in a tuple or a list."""
    if isinstance(x, np.generic) or type(x) in (np.ndarray, TrackedArray, _Scalar):
        kind = TrackedArray if np.ndim(np.asarray(x)) else _Scalar
        return x if type(x) is kind else np.asarray(x).view(kind)
    return mapped(tracked, x) if isinstance(x, tuple | list) else x


def convertible(x: Array, type: NumberType) -> Array:
    """With an end of the type in place of what it cannot hold, if this run tries one."""
    end = _run().perturbation.nan_end
    if end is None or type.width == 1:
        return x
    ends = max(type.min, -(2.0**62)), min(type.max, 2.0**62)
    return np.where(_unfit(x, type), ends[end], x)


def _apply(
    name: str,
    rule: Rule,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    axes: tuple[int, ...] = (),
) -> Any:
    """Call `function` as the active run's perturbation has it."""
    run, operands = _run(), list[Array]()
    # Integer factors count as floats, since their signs make a sum cancel too.
    takes_integers = rule in SUMS_OF_PRODUCTS and any(_is_float(x.dtype) for x in _arrays(args))

    def take(x: Any) -> Any:
        if not isinstance(x, float | np.ndarray | np.generic):
            return x
        array, is_tracked = np.asarray(x), isinstance(x, TrackedArray)
        if not _is_float(array.dtype) and not (takes_integers and array.ndim):
            return array if is_tracked else x
        array = array.astype(float, copy=False)
        if not is_tracked:
            if rule is Rule.UNKNOWN and not array.ndim:  # such as the order of a norm
                return x
            run.untracked.append(array)
            array = run.perturbation.loaded(array, run.precision)
        operands.append(array)
        return _Operand(len(operands) - 1)

    template = mapped(take, [list(args), list(_widened(kwargs).values())])
    latest: Any = None

    def call(operands: Sequence[Array]) -> list[Any]:
        nonlocal latest
        args, values = mapped(lambda x: operands[x] if isinstance(x, _Operand) else x, template)
        latest = function(*args, **dict(zip(kwargs, values)))
        return [_owned(x, operands) for x in _items(latest)]

    if rule is Rule.MATMUL and not _is_plain_matmul(operands):
        rule = Rule.CONTRACTION
    if rule is Rule.SELECTION and _is_stable(kwargs):
        rule = Rule.DISCONTINUITY
    key = len(run.op_sizes), name, tuple(x.shape for x in operands)
    cache = run.caches.setdefault(key, {})
    operation = Operation(rule, run.precision, operands, call, axes, cache)
    if rule in SUMS_OF_PRODUCTS and run.precision.bits <= 24:
        operation.core = tensor_core(list(map(run.origin_of, operands)))
    results = run.perturbation.apply(operation)
    _note(run, name, rule, bool(operands), _arrays(results))
    if isinstance(latest, tuple | list):
        return tracked(getattr(latest, "_make", type(latest))(results))
    return tracked(results[0])


def _owned(x: Any, operands: Sequence[Array]) -> Any:
    """Noise is added in place, so a result may be no view of an operand."""
    if isinstance(x, np.ndarray) and x.base is None and not any(x is y for y in operands):
        return x
    return np.array(x) if isinstance(x, np.ndarray | np.generic) else x


def _note(run: Run, name: str, rule: Rule, takes_floats: bool, results: list[Array]) -> None:
    run.op_sizes.append(max((x.size for x in results), default=0))
    run.has_complex |= any(x.dtype.kind == "c" for x in results)
    if takes_floats:
        run.is_discontinuous |= rule in DISCONTINUOUS
        run.selects |= rule is Rule.SELECTION
        if rule is Rule.UNKNOWN and any(x.dtype.kind in "fc" for x in results):
            run.unseen.add(f"the ops inside {name}")


def _note_untracked(values: Any) -> None:
    def note(x: Any) -> None:
        is_plain = isinstance(x, float | np.ndarray | np.generic) and not isinstance(
            x, TrackedArray
        )
        if is_plain and _is_float(np.asarray(x).dtype):
            _run().untracked.append(np.array(x, float))

    mapped(note, values)


def _ufunc_rule(ufunc: Any, method: str, first: Any, axis: Any) -> tuple[Rule, tuple[int, ...]]:
    rule = RULES.get(ufunc.__name__, Rule.UNKNOWN if ufunc.signature else Rule.FUNCTION)
    if method in ("__call__", "outer") or rule in (Rule.MOVE, Rule.DISCONTINUITY):
        return rule, ()
    rule, ndim = REDUCING.get(ufunc.__name__, Rule.PRODUCT), np.asarray(first).ndim
    if rule is Rule.SUM and method in ("reduce", "accumulate") and ndim:
        return Rule.REDUCTION, normalize_axis_tuple(range(ndim) if axis is None else axis, ndim)
    return rule, ()


def _is_plain_matmul(operands: list[Array]) -> bool:
    return len(operands) == 2 and all(x.ndim for x in operands)


def _is_stable(options: dict[str, Any]) -> bool:
    """A stable sort says how ties are broken."""
    return bool(options.get("stable")) or options.get("kind") in ("stable", "mergesort")


def _is_euclidean(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> bool:
    is_of_vectors = isinstance(axis, int) or x.ndim == 1
    return x.dtype == float and (ord is None or ord == 2 and is_of_vectors)


def _euclidean_norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    return np.sqrt((x * x).sum(axis, keepdims=keepdims))


def _type_of_width(width: int) -> FloatType:
    """The type whose bits a view of this width means, since the array itself is float64."""
    types = {F32, *_run().argument_types}
    fitting = [type for type in types if 8 * type.dtype.itemsize == width]
    if len(fitting) != 1:
        raise TypeError(
            f"a view of {width} bits does not say of which float type: the reference gets float64, "
            "so convert to that type first"
        )
    return fitting[0]


def _write(target: Any, result: Any) -> Any:
    if target is None:
        return result
    np.copyto(np.asarray(target), np.asarray(result), "unsafe")
    return tracked(target)


def _unfit(x: Array, type: NumberType) -> Array:
    return np.isnan(x) & (not type.has_nan) if isinstance(type, FloatType) else ~np.isfinite(x)


def _run() -> Run:
    return active_run.get() or Run()


class _Operand(int):
    """Stands, among an op's arguments, for the operand of this number."""


def _items(result: Any) -> Sequence[Any]:
    return result if isinstance(result, tuple | list) else [result]


def _arrays(result: Any) -> list[Any]:
    return [x for x in _items(result) if isinstance(x, np.ndarray | np.generic)]


def _widened(kwargs: dict[str, Any]) -> dict[str, Any]:
    is_f32 = kwargs.get("dtype") is not None and np.dtype(kwargs["dtype"]) == np.float32
    return kwargs | {"dtype": float} if is_f32 else kwargs


@cache
def _is_float(dtype: np.dtype[Any]) -> bool:
    return "float" in dtype.name
