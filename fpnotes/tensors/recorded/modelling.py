"""Doing an op in float64, as primitives that are written to a tape. This imports torch."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from fpnotes.checking.calls.memory import whole_storage
from fpnotes.checking.calls.walker import flattened, mapped
from fpnotes.tensors.allowance.operations import SUMS, SUMS_OF_PRODUCTS, Precision, Rule
from fpnotes.tensors.allowance.sums import matmul_in_blocks
from fpnotes.tensors.recorded.tape import Buffer, Given, Primitive, Store, Tape
from fpnotes.tensors.shadow import private
from fpnotes.tensors.shadow.float64 import WIDE, Float64, each_tensor, widened
from fpnotes.tensors.shadow.private import Op, Schema
from fpnotes.tensors.shadow.rules import UNINITIALIZED, averaged_terms, axes_of, rule_of
from fpnotes.tensors.shadow.shadows import is_whole
from fpnotes.tensors.shadow.views import Slot, is_inexact, tensors_in

PRECISION_OF = {
    torch.float16: Precision(11, 2.0**-25),
    torch.bfloat16: Precision(8, 2.0**-134),
    torch.float32: Precision(24, 2.0**-150),
}
_COPIES = torch.ops.aten._to_copy.default, torch.ops.aten.clone.default
_POINTWISE = {Rule.ADDITION, Rule.MULTIPLICATION, Rule.DIVISION, Rule.EXPONENTIAL, Rule.POWER}


class Modeller(Float64):
    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self.tape = tape
        self._buffers: dict[Any, int] = {}
        self.begin(torch.float32)

    def begin(self, dtype: torch.dtype) -> None:
        """Start on a real op that works in this type."""
        self.dtype = dtype
        self.written: list[Slot] = []
        self.exceeds_f32 = False  # a value inside it did, so the real op overflowed

    def takes_apart(self, schema: Schema) -> bool:
        return True  # Noise is added only to the ops that have a rule.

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

    def move_buffer(self, buffer: int, x: Tensor) -> None:
        """From now on, the storage of `x` holds this buffer."""
        self._buffers[private.storage_key(x)] = buffer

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
        if any(x.dtype in WIDE for x in tensors_in(result)):  # It took integers, or a weight.
            function = _with_wide_results(function)
            result = function(*args, **kwargs)
        made = tensors_in(result)
        if any(private.storage_key(x) in self._buffers for x in made):
            return result  # It is a view, although its schema does not say so.
        for x in made:
            self.new_buffer(x)
            if self.open and rule is not Rule.MOVE and x.dtype == torch.float64 and x.numel():
                self.exceeds_f32 |= _exceeds_f32(x)
        if rule in SUMS and all(slot.buffer in self.tape.givens for slot in reads):
            details["constant"] = [x.clone() for x in made]
        details["in_backward"] = private.running_node() is not None
        if rule in SUMS_OF_PRODUCTS and self.dtype == torch.float32:
            details["permits_tf32"] = private.permits_tf32(made[0].device, "conv" in str(function))
        results, in_float64 = list(map(self.slot, made)), self.dtype == torch.float64
        if function in _COPIES and is_whole(args[0]):
            details["is_a_copy"] = replace(reads[0], buffer=results[0].buffer) == results[0]
            details["is_a_copy"] &= args[0].device == made[0].device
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
            arguments |= {
                name: each_tensor(Tensor.clone, arguments.get(name)) for name in schema.written
            }
            result = each_tensor(Tensor.clone, op(**arguments))
            return result, [arguments[name] for name in schema.written]

        result, changed = self.primitive(on_copies, rule, args, kwargs, **details)
        arguments = schema.bound(args, kwargs)
        targets = tensors_in([arguments.get(name) for name in schema.written])
        for target, source in zip(targets, tensors_in(changed)):
            self.copy(target, source)
        return result

    def whole(self, op: Op, schema: Schema, args: Any, kwargs: dict[str, Any]) -> Any:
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


def _by_a_narrow_weight(*operands: Tensor) -> Tensor:
    *addends, left, weight = operands
    return sum(addends, matmul_in_blocks(left, weight))


def _with_wide_results(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: each_tensor(widened, function(*args, **kwargs))


def _exceeds_f32(x: Tensor) -> bool:
    return bool(x.nan_to_num(0, 0, 0).abs().max() > torch.finfo(torch.float32).max)


def _nan_ends(dtype: torch.dtype) -> tuple[float, float] | None:
    """For an integer type, whose conversion may make anything of NaN."""
    if dtype == torch.bool or dtype.is_floating_point:
        return None
    return max(torch.iinfo(dtype).min, -(2.0**62)), min(torch.iinfo(dtype).max, 2.0**62)
