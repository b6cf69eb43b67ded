"""Running one of torch's ops again, in float64. Importing this imports torch."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from fpnotes.checking.calls.memory import has_storage
from fpnotes.checking.calls.walker import mapped
from fpnotes.tensors.shadow import private
from fpnotes.tensors.shadow.decompositions import DECOMPOSITIONS, grouped_mm
from fpnotes.tensors.shadow.op_call import OpCall
from fpnotes.tensors.shadow.private import Op, Schema
from fpnotes.tensors.shadow.rules import UNINITIALIZED, is_fused, rule_of
from fpnotes.tensors.shadow.views import is_inexact, tensors_in
from fpnotes.tensors.signatures import is_out_of_memory

# Floats of 8 bits or fewer stay as they are: a conversion to one is a quantizer's, and is meant.
WIDE = dict.fromkeys([torch.float16, torch.bfloat16, torch.float32], torch.float64)
WIDE |= dict.fromkeys([torch.complex32, torch.complex64], torch.complex128)
FP8 = {torch.float8_e4m3fn, torch.float8_e4m3fnuz, torch.float8_e5m2, torch.float8_e5m2fnuz}

Widening = Callable[[torch.dtype], torch.dtype]


class NotSeen(Exception):
    """An op cannot be done in float64. The text is what a report lists as not seen."""


class NoFloat64Form(NotSeen):
    """The op can still be run again in its real types."""

    def __init__(self, schema: Schema) -> None:
        super().__init__(f"the ops inside {schema.name}")


class Float64(private.DispatchMode):
    """It takes an op apart only where it must. A subclass may go further, and note each part."""

    def __init__(self, widening: Widening | None = None) -> None:
        super().__init__()
        self.widening = widening or wide_type
        self.open: list[Op] = []  # the ops that are being taken apart

    def run(self, call: OpCall, shadow_of: Callable[[Tensor], Tensor], result: Any = None) -> Any:
        """The op on its operands' shadows, or `NotSeen`. Only dropout needs its real `result`."""
        schema = call.schema
        if not all(map(has_storage, call.read + call.written)):
            raise NotSeen(f"{schema.name} on sparse, nested or quantized tensors")
        if call.is_random:
            raise NotSeen(f"the random numbers of {schema.name}")
        if not schema.is_torchs:
            raise NoFloat64Form(schema)
        args, kwargs = on_shadows(call, shadow_of)
        if call.is_dropout:
            kept = shadow_of(result[1])
            with self:
                return args[0] * kept * _dropout_scale(call.arguments), kept
        try:
            return self.dispatch(call.op, *_with_real_defaults(call, args, kwargs))
        except (RuntimeError, TypeError, AssertionError, IndexError, KeyError) as error:
            if is_out_of_memory(error):
                raise
            raise NoFloat64Form(schema) from error

    def dispatch(self, op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        op = torch.ops.aten.zeros.default if op is private.ZEROS_WITHOUT_STORAGE else op
        schema = private.schema_of(op)
        args, kwargs = _with_wide_types(schema, args, kwargs, self.widening)
        if schema.name == "_grouped_mm" and schema.bound(args, kwargs)["bias"] is None:
            return self.whole(grouped_mm, schema, args, kwargs)
        if self.takes_apart(schema):
            result = self._in_parts(op, schema, args, kwargs)
            if result is NotImplemented and schema.written and not schema.only_views:
                result = self._by_a_copy(op, schema, args, kwargs)
            if result is not NotImplemented:
                return result
        if is_fused(schema.name):
            raise NotImplementedError(f"{schema.name} must not be given float64")
        return op(*args, **kwargs) if schema.only_views else self.whole(op, schema, args, kwargs)

    def takes_apart(self, schema: Schema) -> bool:
        # A matmul takes an `out_dtype` only for narrow operands.
        return is_fused(schema.name) or "out_dtype" in schema.arguments

    def whole(self, op: Op, schema: Schema, args: Any, kwargs: dict[str, Any]) -> Any:
        """An op that is not taken apart, and is no view."""
        return op(*args, **kwargs)

    def copy(self, target: Tensor, source: Tensor) -> None:
        target.copy_(source)

    def _in_parts(self, op: Op, schema: Schema, args: Any, kwargs: dict[str, Any]) -> Any:
        """The op's result by way of simpler ops, or `NotImplemented`."""
        if op in self.open:
            return NotImplemented
        is_complex = any(x.is_complex() for x in tensors_in(args))
        simpler = private.composite_form(op)
        if not simpler and schema.is_foreach:
            simpler = private.plain_loop(op)
        if not simpler and op.namespace == "prims":
            simpler = private.decomposition(op)
        if not simpler and not (schema.only_views or schema.written or is_complex):
            simpler = self._decomposition(op, schema, args, kwargs)
        if not simpler:
            return NotImplemented
        self.open.append(op)
        try:
            with self:
                return simpler(*args, **kwargs)
        finally:
            self.open.pop()

    def _decomposition(self, op: Op, schema: Schema, args: Any, kwargs: Any) -> Any:
        own = DECOMPOSITIONS.get(schema.name)
        if own:
            return lambda *args, **kwargs: own(schema.bound(args, kwargs))
        takes_floats = any(map(is_inexact, tensors_in([args, kwargs])))
        has_rule = rule_of(schema.name, {}) or schema.name in UNINITIALIZED
        if has_rule or not (takes_floats or schema.name in ("linspace", "logspace")):
            return None
        return private.decomposition(op)

    def _by_a_copy(self, op: Op, schema: Schema, args: Any, kwargs: dict[str, Any]) -> Any:
        """An op in place, as one that is not and then a copy. Or else `NotImplemented`."""
        arguments = schema.bound(args, kwargs)
        targets = tensors_in([arguments.get(name) for name in schema.written])
        functional = private.functional_form(op)
        if schema.name == "copy":
            sources = [arguments["src"]]
        elif functional:
            options = {name: value for name, value in kwargs.items() if name not in schema.outs}
            sources = tensors_in(self.dispatch(functional, args, options))
        else:
            return NotImplemented
        for target, source in zip(targets, sources):
            self.copy(target, source)
        return targets[0] if len(targets) == 1 else tuple(targets)


def wide_type(dtype: torch.dtype) -> torch.dtype:
    return WIDE.get(dtype, dtype)


def wide_type_of_fp8_too(dtype: torch.dtype) -> torch.dtype:
    """For a shadow that also asks what a quantizer loses."""
    return torch.float64 if dtype in FP8 else wide_type(dtype)


def widened(x: Tensor, copy: bool = False) -> Tensor:
    return x.to(wide_type(x.dtype), copy=copy)


def each_tensor(change: Callable[[Tensor], Any], x: Any) -> Any:
    return mapped(lambda item: change(item) if isinstance(item, Tensor) else item, x)


def on_shadows(call: OpCall, shadow_of: Callable[[Tensor], Tensor]) -> tuple[Any, dict[str, Any]]:
    return each_tensor(shadow_of, call.args), each_tensor(shadow_of, call.kwargs)


def in_real_types(call: OpCall) -> Callable[..., Any]:
    """An op that takes and gives float64, but runs in the types that it was really called with."""
    op, schema = call.op, call.schema
    dtypes = {name: [x.dtype for x in tensors_in(value)] for name, value in call.arguments.items()}

    def narrowed(name: str, value: Any) -> Any:
        own = iter(dtypes[name])
        return each_tensor(lambda x: x.to(next(own)), value)

    def function(*args: Any, **kwargs: Any) -> Any:
        wide = schema.bound(args, kwargs)
        real = {name: narrowed(name, value) for name, value in wide.items()}
        result = op(**real)
        for name in schema.written:
            for target, x in zip(tensors_in(wide[name]), tensors_in(real[name])):
                target.copy_(x)
        return each_tensor(lambda x: widened(x, copy=True), result)

    return function


def _dropout_scale(arguments: dict[str, Any]) -> float:
    return 1.0 if arguments["train"] is False or arguments["p"] == 1 else 1 / (1 - arguments["p"])


def _with_wide_types(
    schema: Schema, args: Any, kwargs: Any, widening: Widening
) -> tuple[Any, dict[str, Any]]:
    """The arguments that ask for a type ask for float64."""

    def wide(x: Any) -> Any:
        return widening(x) if isinstance(x, torch.dtype) else x

    args, kwargs = list(map(wide, args)), {name: wide(x) for name, x in kwargs.items()}
    if "half_to_float" in schema.arguments[: len(args)]:
        args = [*args]
        args[schema.arguments.index("half_to_float")] = False
    return args, kwargs


def _with_real_defaults(call: OpCall, args: Any, kwargs: Any) -> tuple[Any, dict[str, Any]]:
    """Float64 would give these arguments other defaults."""
    schema = call.schema
    if schema.name not in ("nan_to_num", "_fused_rms_norm") or not call.args[0].is_floating_point():
        return args, kwargs
    dtype = call.args[0].dtype
    accumulator = torch.promote_types(dtype, torch.float32) if dtype.itemsize > 1 else dtype
    defaults = {
        "posinf": torch.finfo(dtype).max,
        "neginf": torch.finfo(dtype).min,
        "eps": torch.finfo(accumulator).eps,
    }
    arguments = schema.bound(args, kwargs)
    filled = {name: defaults.get(name) if x is None else x for name, x in arguments.items()}
    positional = [filled[name] for name in schema.arguments if name not in schema.outs]
    return positional, {name: filled[name] for name in schema.outs}
