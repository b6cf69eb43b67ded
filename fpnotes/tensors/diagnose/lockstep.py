"""Running each op for real, and then on the shadows."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from fpnotes.checking.calls.memory import has_storage
from fpnotes.tensors.allowance.operations import Rule
from fpnotes.tensors.diagnose.blame import Step, merged
from fpnotes.tensors.diagnose.counts import miscount_in, with_counts
from fpnotes.tensors.diagnose.faults import Fault, History
from fpnotes.tensors.diagnose.shadowed import ShadowedOp
from fpnotes.tensors.diagnose.sites import Locator, Site
from fpnotes.tensors.diagnose.storages import Storages, can_shadow
from fpnotes.tensors.diagnose.trail import Trail
from fpnotes.tensors.diagnose.verdicts import Verdict, verdict_on
from fpnotes.tensors.shadow import private
from fpnotes.tensors.shadow.escapes import Escapes
from fpnotes.tensors.shadow.float64 import Float64, wide_type, widened
from fpnotes.tensors.shadow.op_call import OpCall
from fpnotes.tensors.shadow.private import Op
from fpnotes.tensors.shadow.real_run import Occurrence, RealRun
from fpnotes.tensors.shadow.rules import CASTS, UNINITIALIZED, rule_of
from fpnotes.tensors.shadow.views import is_inexact

CHANGED_DECISIONS = 0.1  # A fault lives on in integers if it changes this share of them.


class Lockstep(RealRun):
    def __init__(self, locator: Locator) -> None:
        super().__init__()
        self.locator, self.storages, self.trail = locator, Storages(), Trail()
        self._float64 = Float64()
        self.unseen: set[str] = set()
        self.harmed: dict[Fault | None, Verdict] = {}  # the first result that each fault reaches
        self.worst: Verdict | None = None  # of the results that no fault reaches

    @contextmanager
    def watching(self) -> Iterator[None]:
        with super().watching(), Escapes(self._escape):
            yield

    def judge(self, name: str, x: Any, is_gradient: bool = False, if_written: bool = False) -> None:
        if not isinstance(x, Tensor) or (if_written and not self.storages.knows(x)):
            return
        with torch.no_grad():
            verdict = verdict_on(name, x.detach(), self.storages, is_gradient)
        if verdict and verdict.is_harmed:
            self.harmed.setdefault(verdict.fault, verdict)
        elif verdict and (self.worst is None or verdict.error > self.worst.error):
            self.worst = verdict

    def _escape(self, x: Tensor, way: str, by_address: bool = False) -> None:
        """We cannot follow it any further, so it counts as a result."""
        if can_shadow(x):
            self.unseen.add(f"floats that leave through {way}")
            self.judge(f"a tensor that leaves through {way}", x, if_written=True)
            if by_address:  # Other code may write to it.
                self.storages.forget(x)

    def run(self, op: Op, args: Any, kwargs: dict[str, Any], occurrence: Occurrence) -> Any:
        schema = private.schema_of(op)
        self.locator.note_forward_op(self.frames)
        if schema.only_views or schema.name in UNINITIALIZED:
            return op(*args, **kwargs)
        call = OpCall(op, args, kwargs)
        read, written = call.read, call.written
        if schema.name == "_local_scalar_dense":
            self._escape(read[0], ".item()")
        if any(map(self.storages.has_other_type, read)):
            self.unseen.add("a cast of the bits of floats")
        is_a_lookup = schema.name in ("embedding", "index_select")
        if is_a_lookup and not written and not any(map(self.storages.knows, read[:1])):
            return op(*args, **kwargs)  # Rows of a weight need no shadow, and it is large.
        shadowed = ShadowedOp(call, self.storages, self._float64)
        if not written:
            result = op(*args, **kwargs)
            shadowed.run_shadows(result)
        else:  # The real op destroys its operands, and the shadows may need them.
            shadowed.run_shadows()
            result = op(*args, **kwargs)
        if shadowed.unseen:
            self.unseen.add(shadowed.unseen)
        for real, exact, faulty in shadowed.results(result):
            self._follow(shadowed, real, exact, faulty)
        return result

    def _follow(self, shadowed: ShadowedOp, real: Tensor, exact: Any, faulty: Any) -> None:
        storages, is_written = self.storages, shadowed.call.writes_to(real)
        rule = rule_of(shadowed.name, shadowed.call.arguments)
        if not is_inexact(real) or rule is Rule.DISCONTINUITY:
            self._judge_counts(shadowed, real, exact)
        if not can_shadow(real):
            self._follow_decision(shadowed, real, exact, faulty)
            return
        if not isinstance(exact, Tensor) or exact.shape != real.shape:
            exact, faulty = widened(real, copy=True), None
            if is_written:
                storages.prepare_to_write(real, faulty=False)
                exact = storages.exact(real).copy_(real)
                storages.faulty(real).copy_(real)
        exact = exact.to(wide_type(real.dtype))
        if rule is Rule.DISCONTINUITY or (shadowed.unseen and faulty is not None):
            # A rounding error may tip a decision either way, so the shadow takes the real one.
            (exact if faulty is None else faulty).copy_(real)
        operands, histories = shadowed.operands_of(real)
        history, position = merged(histories), self.trail.count
        is_a_move = rule is Rule.MOVE and shadowed.name not in (*CASTS, "clamp", "clamp_min")
        if not is_a_move or faulty is not None or history.special:
            site = self._site(shadowed, real)
            again = partial(shadowed.on_real_operands, real)
            faulty = exact if faulty is None else faulty.to(exact.dtype)
            step = Step(
                site,
                position,
                rule,
                shadowed.is_elementwise,
                operands,
                histories,
                real,
                exact,
                faulty,
                again,
            )
            history = step.history()
            self.trail.add(step.shown_error, step.new_faults)
            faulty = None if step.faulty is step.exact else _like(real, step.faulty)
        # An op such as `ones_like` takes only a shape from its operand.
        takes_a_shape = shadowed.name.endswith("_like") or shadowed.name.startswith("new_")
        sources = [] if takes_a_shape and shadowed.call.schema.is_torchs else histories
        history = with_counts(
            history, sources, real, exact, lambda: (self._site(shadowed, real), position)
        )
        if is_written:
            storages.update(real, history, faulty)
        else:
            storages.keep(real, history, exact, faulty)

    def _site(self, shadowed: ShadowedOp, real: Tensor) -> Site:
        name = "to" if shadowed.name == "_to_copy" else shadowed.name
        return self.locator.site(name, real.dtype, self.frames)

    def _judge_counts(self, shadowed: ShadowedOp, real: Tensor, exact: Any) -> None:
        """A mask or an index has no shadow, so one that a rounded count spoils is a result."""
        miscount = miscount_in(list(shadowed.histories.values()))
        if not miscount or not isinstance(exact, Tensor) or exact.shape != real.shape:
            return
        wrong = int((real != exact).sum())
        if wrong:
            site = self._site(shadowed, real)
            state = f"is wrong in {wrong:,} of {real.numel():,} elements"
            name = f"the result of {site.op} at {site.where}"
            self.harmed.setdefault(miscount, Verdict(name, True, miscount, state))

    def _follow_decision(self, shadowed: ShadowedOp, real: Tensor, exact: Any, faulty: Any) -> None:
        """Integers have no shadow. But a fault that changes them reaches them, as in `argmax`."""
        if not has_storage(real) or not real.numel():
            return
        operands, histories = shadowed.operands_of(real)
        history = merged(histories)
        has_nan = history.special and any(x.isnan().any() for x in operands)
        are_compared = isinstance(exact, Tensor) and isinstance(faulty, Tensor)
        differ = (
            are_compared
            and exact.shape == faulty.shape
            and float((exact != faulty).double().mean()) >= CHANGED_DECISIONS
        )
        earlier = [self.storages.history(x).fault for x in shadowed.call.read if not can_shadow(x)]
        fault = (history.special or history.fault) if has_nan or differ else None
        fault = fault or next(filter(None, earlier), None)
        if fault:
            self.storages.keep_history(real, History(fault=fault))
        else:
            self.storages.forget(real)


def _like(real: Tensor, values: Tensor) -> Tensor:
    values = torch.view_as_complex(values.contiguous()) if real.is_complex() else values
    return values.reshape(real.shape)
