"""Doing an op in float64, as primitives that are written to a tape. This imports torch."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from fpnotes.tensors.allowance.operations import SUMS, Precision, Rounding, Rule
from fpnotes.tensors.allowance.sums import matmul_in_blocks
from fpnotes.tensors.recorded.tape import (
    Buffer,
    Given,
    Primitive,
    Slot,
    Store,
    Tape,
    flattened,
    is_inexact,
    mapped,
    tensors_in,
    whole_storage,
)
from fpnotes.tensors.shadow import private
from fpnotes.tensors.shadow.decompositions import DECOMPOSITIONS, TEXTBOOK
from fpnotes.tensors.shadow.private import Op, Schema
from fpnotes.tensors.shadow.rules import UNINITIALIZED, averaged_terms, axes_of, rule_of

# Floats of 8 bits or fewer stay as they are: a conversion to one is a quantizer's, and is meant.
WIDE = dict.fromkeys([torch.float16, torch.bfloat16, torch.float32], torch.float64)
WIDE |= dict.fromkeys([torch.complex32, torch.complex64], torch.complex128)
PRECISION_OF = {
    torch.float16: Precision(11, 2.0**-25),
    torch.bfloat16: Precision(8, 2.0**-134),
    torch.float32: Precision(24, 2.0**-150),
}
_POINTWISE = {Rule.ADDITION, Rule.MULTIPLICATION, Rule.DIVISION, Rule.EXPONENTIAL, Rule.POWER}


class Modeller(private.DispatchMode):
    def __init__(self, tape: Tape, own_types: bool) -> None:
        super().__init__()
        self.tape = tape
        self._decompositions = DECOMPOSITIONS if own_types else TEXTBOOK
        self._buffers: dict[Any, int] = {}
        self._open: list[Op] = []  # the ops that are being taken apart
        self.begin(torch.float32)

    def begin(self, dtype: torch.dtype) -> None:
        """Start on a real op that works in this type."""
        self.dtype = dtype
        self.written: list[Slot] = []
        self.exceeds_f32 = False  # a value inside it did, so the real op overflowed

    def dispatch(self, op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        op = torch.ops.aten.zeros.default if op is private.ZEROS_WITHOUT_STORAGE else op
        schema = private.schema_of(op)
        args, kwargs = mapped(_wide_dtype, [args, kwargs])
        parts = self._parts(op, schema, args, kwargs)
        if parts is not NotImplemented:
            return parts
        if schema.only_views:
            return op(*args, **kwargs)
        if schema.written:
            return self._in_place(op, schema, args, kwargs)
        return self._whole(op, schema, args, kwargs)

    def slot(self, x: Tensor) -> Slot:
        key = private.storage_key(x)
        if key not in self._buffers:
            self.give(whole_storage(x), x.dtype)
        layout = tuple(x.shape), x.stride(), x.storage_offset()
        return Slot(self._buffers[key], *layout, x.dtype, x.is_conj(), x.is_neg())

    def give(self, values: Tensor, dtype: torch.dtype) -> Given:
        given = self.tape.givens[self.new_buffer(values)] = Given(values, dtype)
        return given

    def new_buffer(self, x: Tensor) -> int:
        size = x.untyped_storage().nbytes() // x.itemsize
        self._buffers[private.storage_key(x)] = len(self.tape.buffers)
        self.tape.buffers.append(Buffer(size, x.dtype, x.device))
        return len(self.tape.buffers) - 1

    def overwrite(self, target: Tensor) -> Slot:
        """To be called before `target` is changed, so that the tape keeps what it was given."""
        slot = self.slot(target)
        if slot.buffer in self.tape.givens and slot.buffer not in self.tape.overwritten:
            given = self.tape.givens[slot.buffer]
            given.values = given.values.clone()
        self.tape.overwritten.add(slot.buffer)
        return slot

    def copy(self, target: Tensor, source: Tensor) -> None:
        if target.dtype != source.dtype:
            source = self.dispatch(
                torch.ops.aten._to_copy.default, [source], {"dtype": target.dtype}
            )
        store = Store(self.slot(source), self.overwrite(target))
        target.copy_(source)
        self.tape.steps.append(store)
        self.written.append(store.target)

    def primitive(
        self, function: Any, rule: Rule, args: Any, kwargs: dict[str, Any], **details: Any
    ) -> Any:
        slots = mapped(lambda x: self.slot(x) if isinstance(x, Tensor) else x, [args, kwargs])
        reads = [x for x in flattened(slots) if isinstance(x, Slot)]
        result = function(*args, **kwargs)
        if any(x.dtype in WIDE for x in tensors_in(result)):  # It made floats of integers.
            function = _with_wide_results(function)
            result = function(*args, **kwargs)
        made = tensors_in(result)
        if any(private.storage_key(x) in self._buffers for x in made):
            return result  # It is a view, although its schema does not say so.
        for x in made:
            self.new_buffer(x)
            if self._open and rule is not Rule.MOVE and x.dtype == torch.float64 and x.numel():
                self.exceeds_f32 |= _exceeds_f32(x)
        if rule in SUMS and all(slot.buffer in self.tape.givens for slot in reads):
            details["constant"] = [x.clone() for x in made]
        results, in_float64 = list(map(self.slot, made)), self.dtype == torch.float64
        self.tape.steps.append(
            Primitive(function, rule, slots[0], slots[1], reads, results, in_float64, **details)
        )
        return result

    def hiding_writes(
        self,
        op: Callable[..., Any],
        schema: Schema,
        rule: Rule,
        args: Any,
        kwargs: Any,
        **details: Any,
    ) -> Any:
        """An op that may write in place, as a primitive that works on copies."""
        if not schema.written:
            return self.primitive(op, rule, args, kwargs, **details)

        def on_copies(*args: Any, **kwargs: Any) -> Any:
            arguments = dict(zip(schema.arguments, args)) | kwargs
            arguments |= {name: mapped(_cloned, arguments.get(name)) for name in schema.written}
            result = mapped(_cloned, op(**arguments))
            return result, [arguments[name] for name in schema.written]

        result, changed = self.primitive(on_copies, rule, args, kwargs, **details)
        arguments = schema.bound(args, kwargs)
        targets = tensors_in([arguments.get(name) for name in schema.written])
        for target, source in zip(targets, tensors_in(changed)):
            self.copy(target, source)
        return result

    def rounded(self, x: Tensor, rounding: Rounding) -> Tensor:
        """A copy of `x`, to which a noisy replay adds the error of this rounding."""
        copy = x.clone()
        with private.unobserved():
            slot = self.slot(copy)
        self.tape.steps.append(Store(slot, slot, True, rounding))
        return copy

    def _parts(self, op: Op, schema: Schema, args: Any, kwargs: dict[str, Any]) -> Any:
        """The op's result by way of simpler ops, or `NotImplemented`."""
        if op in self._open:
            return NotImplemented
        is_complex = any(x.is_complex() for x in tensors_in(args))
        simpler = private.composite_form(op)
        if not simpler and schema.name.startswith("_foreach_"):
            simpler = private.plain_loop(op)
        if not simpler and op.namespace == "prims":
            simpler = private.decomposition(op)
        if not simpler and not (schema.only_views or schema.written or is_complex):
            simpler = self._decomposition(op, schema, args, kwargs)
        if not simpler:
            return NotImplemented
        self._open.append(op)
        try:
            with self:
                return simpler(*args, **kwargs)
        finally:
            self._open.pop()

    def _decomposition(self, op: Op, schema: Schema, args: Any, kwargs: Any) -> Any:
        own = self._decompositions.get(schema.name)
        if own:
            return lambda *args, **kwargs: own(schema.bound(args, kwargs), self._narrow)
        takes_floats = any(map(is_inexact, tensors_in([args, kwargs])))
        has_rule = rule_of(schema.name, {}) or schema.name in UNINITIALIZED
        if has_rule or not (takes_floats or schema.name in ("linspace", "logspace")):
            return None
        return private.decomposition(op)

    def _narrow(self, x: Tensor) -> Tensor:
        if self.dtype not in (torch.float16, torch.bfloat16):
            return x
        return self.rounded(x, Rounding(PRECISION_OF[self.dtype]))

    def _in_place(self, op: Op, schema: Schema, args: Any, kwargs: dict[str, Any]) -> Any:
        arguments = schema.bound(args, kwargs)
        targets = tensors_in([arguments.get(name) for name in schema.written])
        functional = private.functional_form(op)
        if schema.name == "copy":
            self.copy(targets[0], arguments["src"])
        elif functional:
            options = {name: value for name, value in kwargs.items() if name not in schema.outs}
            for target, source in zip(
                targets, tensors_in(self.dispatch(functional, args, options))
            ):
                self.copy(target, source)
        else:
            return self._whole(op, schema, args, kwargs)
        return targets[0] if len(targets) == 1 else tuple(targets)

    def _whole(self, op: Op, schema: Schema, args: Any, kwargs: dict[str, Any]) -> Any:
        if schema.name in UNINITIALIZED:
            return self.primitive(lambda *a, **k: op(*a, **k).zero_(), Rule.MOVE, args, kwargs)
        arguments, operands = schema.bound(args, kwargs), tensors_in([args, kwargs])
        rule, is_pointwise = rule_of(schema.name, arguments), torch.Tag.pointwise in schema.tags
        takes_floats = any(map(is_inexact, operands))
        if any(x.is_complex() for x in operands) and (rule is not Rule.MOVE or is_pointwise):
            rule = None  # The rules are those of real numbers.
        if rule is None and takes_floats:
            rule = Rule.FUNCTION if is_pointwise else Rule.UNKNOWN
        details: dict[str, Any] = {"rounds_constants": rule in _POINTWISE}
        if rule is Rule.UNKNOWN:
            details["unseen"] = f"the ops inside {schema.name}"
        elif rule is Rule.MATMUL and operands[-1].dtype in PRECISION_OF:
            return self.primitive(_by_a_narrow_weight, rule, operands, {})
        elif rule is Rule.REDUCTION:
            details["axes"] = axes_of(arguments)
        elif rule is Rule.SUM:
            details["terms"] = averaged_terms(schema.name, arguments)
        elif schema.name == "_to_copy" and operands[0].dtype == torch.float64:
            dtype = arguments.get("dtype") or torch.float64
            if dtype not in (torch.float64, torch.complex128):
                rule, details["nan_ends"] = Rule.DISCONTINUITY, _nan_ends(dtype)
        return self.hiding_writes(op, schema, rule or Rule.MOVE, args, kwargs, **details)


def widened(x: Tensor) -> Tensor:
    return x.to(WIDE.get(x.dtype, x.dtype))


def _by_a_narrow_weight(*operands: Tensor) -> Tensor:
    *addends, left, weight = operands
    return sum(addends, matmul_in_blocks(left, weight))


def _wide_dtype(x: Any) -> Any:
    return WIDE.get(x, x) if isinstance(x, torch.dtype) else x


def _with_wide_results(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        return mapped(lambda x: widened(x) if isinstance(x, Tensor) else x, result)

    return call


def _cloned(x: Any) -> Any:
    return x.clone() if isinstance(x, Tensor) else x


def _exceeds_f32(x: Tensor) -> bool:
    return bool(x.nan_to_num(0, 0, 0).abs().max() > torch.finfo(torch.float32).max)


def _nan_ends(dtype: torch.dtype) -> tuple[float, float] | None:
    """For an integer type, whose conversion may make anything of NaN."""
    if dtype == torch.bool or dtype.is_floating_point:
        return None
    return max(torch.iinfo(dtype).min, -(2.0**62)), min(torch.iinfo(dtype).max, 2.0**62)
