"""Recording a torch reference as it really runs. Importing this imports torch.

Each op runs for real, and then in float64 on the same operands. The float64 form goes onto the
tape, together with what the real op was measured to lose.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from fpnotes.checking.calls.memory import has_storage
from fpnotes.checking.calls.walker import flattened
from fpnotes.tensors.allowance.operations import Rule
from fpnotes.tensors.recorded.measuring import Loss, measure, of_hidden_ops
from fpnotes.tensors.recorded.mirror import Mirror
from fpnotes.tensors.recorded.modelling import Modeller
from fpnotes.tensors.recorded.tape import RealOp, Store, Tape, sample_of
from fpnotes.tensors.shadow import private
from fpnotes.tensors.shadow.escapes import Escapes
from fpnotes.tensors.shadow.float64 import (
    WIDE,
    NoFloat64Form,
    NotSeen,
    in_real_types,
    on_shadows,
    wide_type,
    widened,
)
from fpnotes.tensors.shadow.lines import users_line
from fpnotes.tensors.shadow.op_call import OpCall
from fpnotes.tensors.shadow.private import Op, Schema
from fpnotes.tensors.shadow.real_run import Occurrence, RealRun
from fpnotes.tensors.shadow.rules import CASTS, SCATTERS, UNINITIALIZED, axes_of, rule_of
from fpnotes.tensors.shadow.views import Slot, is_inexact, tensors_in

aten = torch.ops.aten
_RANKING = {"max", "min", "argmax", "argmin", "topk", "sort", "kthvalue", "median"}
# The ops that can take a weight in its own type, and the argument that it is.
_WEIGHTS = {"mm": "mat2", "addmm": "mat2", "embedding": "weight"}


class Recorder(RealRun):
    """With `own_types` each op is to be held to its real type, and otherwise to one precision."""

    def __init__(self, own_types: bool, wide: Sequence[torch.dtype] | None = None) -> None:
        super().__init__(wide)
        self.own_types = own_types
        self.tape = Tape()
        self._modeller = Modeller(self.tape)
        self._mirror = Mirror(self._modeller)
        self._is_opaque = False  # the current op has no float64 form to be measured against
        self._is_exact = False  # it only copies or widens, so it need not be measured
        # The first op that wrote to each storage which no op has made.
        self._old_targets: dict[Any, str] = {}
        self._made: set[Any] = set()
        self._items: dict[float, Slot] = {}  # the floats that left through `.item()`

    @contextmanager
    def watching(self) -> Iterator[None]:
        with super().watching(), Escapes(self.note_escape):
            yield

    def wrote_to(self, x: Tensor) -> bool:
        return has_storage(x) and private.storage_key(x) in self._mirror.written

    def writes_to_others(self, known: Iterable[Any]) -> str:
        """An op that wrote to a tensor from before the call, which is none of those `known`."""
        keys = {private.storage_key(x) for x in known if torch.is_tensor(x) and has_storage(x)}
        others = (
            op for key, op in self._old_targets.items() if key not in keys and not key.expired()
        )
        return next(others, "")

    def slot_of(self, result: Tensor | float) -> Slot:
        """For a result of the reference, once that has returned."""
        if isinstance(result, float) and result in self._items:
            return self._items[result]
        if isinstance(result, float):
            number = torch.tensor(result, dtype=torch.float64)
            return self._modeller.slot(self._mirror.take_as_given(number, "a result in Python"))
        self._mirror.expose(result)
        return self._modeller.slot(self._mirror.of(result))

    def note_escape(self, x: Tensor, way: str, by_address: bool = False) -> None:
        if not has_storage(x):
            return
        if by_address:
            self._mirror.expose(x)
        if is_inexact(x):
            self.tape.escapes.add(f"floats that leave through {way}")
        else:
            self._steers(self._mirror.of(x))

    def run(self, op: Op, args: Any, kwargs: dict[str, Any], occurrence: Occurrence) -> Any:
        schema = private.schema_of(op)
        if op is aten.lift_fresh.default and self.tape.escapes and has_storage(args[0]):
            self._mirror.take_as_given(args[0], "values that were computed outside torch")
        if op is aten.lift_fresh.default and has_storage(args[0]):
            self._made.add(private.storage_key(args[0]))
        if schema.only_views:
            return op(*args, **kwargs)
        call = OpCall(op, args, kwargs)
        self.tape.is_random |= call.is_random or call.is_dropout
        self.tape.scatters |= {call.scatters} - {""}
        shadows = self._shadows_before(call)
        result = super().run(op, args, kwargs, occurrence)
        outs = tensors_in([call.arguments[name] for name in schema.outs])
        shadows |= {id(x): self._mirror.of(x, checked=False) for x in outs if has_storage(x)}
        made = [x for x in tensors_in(result) if has_storage(x) and not self._mirror.knows(x)]
        if made or schema.written:
            real_op = RealOp(
                schema.name,
                str(users_line(self.frames()) or ""),
                occurrence,
                rule_of(schema.name, call.arguments),
                tuple(self._modeller.slot(x).buffer for x in shadows.values()),
                any(map(is_inexact, call.read)),
            )
            self._made.update(map(private.storage_key, made))
            for key in map(private.storage_key, filter(has_storage, call.written)):
                if key not in self._made:
                    self._old_targets.setdefault(key, str(real_op))
            self._record(real_op, call, shadows, result)
        elif isinstance(result, bool | int | float | complex):
            self._note_number(result, call.read)
        for x in filter(has_storage, call.read):
            self._mirror.after_read(x)
        return result

    def _shadows_before(self, call: OpCall) -> dict[int, Tensor]:
        """An op in place changes the real values, so the shadows have to be made first."""
        for x in filter(has_storage, call.written):
            self._mirror.before_write(x)
        name, shadows = call.schema.name, {}
        weight = call.arguments[_WEIGHTS[name]] if self.own_types and name in _WEIGHTS else None
        for x in filter(has_storage, call.read):
            is_weight = x is weight and sum(x is other for other in call.read) == 1
            shadows[id(x)] = self._mirror.of_weight(x) if is_weight else self._mirror.of(x)
        return shadows

    def _record(self, op: RealOp, call: OpCall, shadows: dict[int, Tensor], result: Any) -> None:
        schema, operands = call.schema, tensors_in([call.args, call.kwargs])
        if schema.name in UNINITIALIZED:
            result.zero_()  # Any contents would do, and with these a run can be repeated.
        self._modeller.begin(_working_type([*operands, *tensors_in(result)]))
        first_new_buffer, self._is_opaque = len(self.tape.buffers), False
        self._is_exact = schema.name in ("_to_copy", "clone") and _widens(operands[0], result)
        before = shadows[id(call.args[0])].clone() if schema.name in SCATTERS else None
        exact, unseen = self._model(call, shadows, result)
        stores = []
        for x in {id(x): x for x in operands if id(x) in shadows}.values():
            if unseen and call.writes_to(x):
                self._mirror.take_as_given(x, unseen)
                self._mirror.note_write(x)
            elif self._modeller.slot(shadows[id(x)]) in self._modeller.written:
                slot = self._modeller.slot(shadows[id(x)])
                stores.append(self._store(Store(slot, slot), op, x, shadows[id(x)], before))
                shadows[id(x)].copy_(x)
                self._mirror.note_write(x)
        exact_results = flattened(exact)
        for index, x in enumerate(flattened(result)):
            counterpart = next(exact_results, None)
            if not isinstance(x, Tensor) or not has_storage(x) or self._mirror.knows(x):
                continue
            if not _is_counterpart(counterpart, x):
                has_floats = is_inexact(x) and x.numel()
                hidden = unseen or (f"the ops inside {schema.name}" if has_floats else "")
                self._mirror.take_as_given(x, hidden)
                continue
            shadow, store = self._mirror.attach(x, counterpart, first_new_buffer)
            store.index = index
            stores.append(self._store(store, op, x, counterpart, before))
            shadow.copy_(x)
        for store in stores:
            self._describe(store, schema, call.arguments, shadows)

    def _model(self, call: OpCall, shadows: dict[int, Tensor], result: Any) -> tuple[Any, str]:
        """The op's results in float64. Or else None, and the reason."""
        schema = call.schema
        if call.is_dropout:
            kept = self._mirror.take_as_given(result[1], "the random numbers of dropout")
            shadows = shadows | {id(result[1]): kept}

        def shadow_of(x: Tensor) -> Tensor:
            return shadows.get(id(x), x)

        try:
            return self._modeller.run(call, shadow_of, result), ""
        except NoFloat64Form as reason:
            unseen = str(reason)
        except NotSeen as reason:
            return None, str(reason)
        if not schema.written and not any(x.numel() for x in tensors_in(result)):
            return None, ""
        if not schema.arguments:
            return None, unseen
        self._is_opaque, (args, kwargs) = True, on_shadows(call, shadow_of)
        return self._modeller.hiding_writes(
            in_real_types(call), schema, Rule.UNKNOWN, args, kwargs, unseen=unseen
        ), ""

    def _store(
        self, store: Store, op: RealOp, real: Tensor, exact: Tensor, before: Tensor | None
    ) -> Store:
        is_pointwise = torch.Tag.pointwise in private.schema_of(op.occurrence[0]).tags
        loss = Loss(None) if self._is_exact else measure(real, exact, op.rule, is_pointwise)
        store.op, store.dtype, store.rounding = op, real.dtype, loss.rounding
        if self._is_opaque and real.dtype in WIDE and real.is_floating_point():
            store.rounding = of_hidden_ops(real)
        elif loss.rounding and self._modeller.exceeds_f32:
            store.rounding = loss.rounding._replace(excess=None)  # That was no rounding.
        if store.rounding and before is not None:
            store.rounding = store.rounding._replace(where=exact != before)
        inside = self._modeller.exceeds_f32 and self._modeller.dtype != torch.float64
        if (loss.overflowed or inside) and not self.tape.overflow:
            self.tape.overflow = f"{op}, in {type_name(real.dtype)}"
        if real.itemsize > 1 or not real.is_floating_point():
            store.sample = sample_of(real)
        is_dynamic = torch.Tag.dynamic_output_shape in private.schema_of(op.occurrence[0]).tags
        if op.takes_floats and (
            not is_inexact(real) or is_dynamic and op.rule is Rule.DISCONTINUITY
        ):
            store.decision = widened(real).clone()
        self.tape.steps.append(store)
        return store

    def _describe(self, store: Store, schema: Schema, arguments: Any, shadows: Any) -> None:
        """Note what a replay has to know of casts, selections and dynamic shapes."""
        if schema.name in CASTS and store.dtype and store.dtype in WIDE:
            source = arguments.get("src", arguments["self"])
            store.is_cast = source.is_floating_point() and source.dtype != store.dtype
            store.is_cast &= source.itemsize >= store.dtype.itemsize
        is_ranking = store.op and store.op.rule is Rule.SELECTION and schema.name in _RANKING
        if is_ranking and store.decision is not None and arguments["self"].ndim:
            source, axes = shadows[id(arguments["self"])], axes_of(arguments)
            # Its buffer may be changed later.
            copy = self._modeller.dispatch(aten.clone.default, [source], {}).contiguous
            with self._modeller:
                ranked = copy() if len(axes) == 1 else copy().flatten()
            store.ranked = self._modeller.slot(ranked), axes[0]
        if torch.Tag.dynamic_output_shape in schema.tags:
            if store.decision is not None:
                self.tape.steering.append((len(self.tape.steps), store.target.buffer))
            for x in shadows.values():
                # Of the arguments of `index`, only a mask decides the shape.
                if x.dtype == torch.bool or not is_inexact(x) and schema.name != "index":
                    self._steers(x)

    def _note_number(self, number: Any, operands: list[Tensor]) -> None:
        """An op gave a Python number, as `item` and `equal` do."""
        for x in filter(has_storage, operands):
            if isinstance(number, float | complex):
                self.note_escape(x, ".item()")
                copy = self._modeller.dispatch(aten.clone.default, [self._mirror.of(x)], {})
                self._items[number] = self._modeller.slot(copy.reshape(()))  # type: ignore[index]
            elif not is_inexact(x):
                self._steers(self._mirror.of(x))

    def _steers(self, shadow: Tensor) -> None:
        self.tape.steering.append((len(self.tape.steps), self._modeller.slot(shadow).buffer))


def type_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _widens(source: Tensor, result: Tensor) -> bool:
    is_wider = source.is_floating_point() and source.itemsize < 4 <= result.itemsize
    return source.dtype == result.dtype or is_wider


def _is_counterpart(exact: Any, real: Tensor) -> bool:
    dtype = wide_type(real.dtype)
    return isinstance(exact, Tensor) and exact.shape == real.shape and exact.dtype == dtype


def _working_type(tensors: list[Tensor]) -> torch.dtype:
    """The narrowest float type among an op's tensors."""
    types = [x.dtype.to_real() for x in tensors if is_inexact(x) and x.itemsize > 1]
    return min(types, key=lambda dtype: dtype.itemsize, default=torch.float32)
