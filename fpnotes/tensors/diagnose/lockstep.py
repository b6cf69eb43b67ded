"""Running each op for real, and then on the shadows."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from fpnotes.checking.calls.memory import has_storage
from fpnotes.tensors.allowance.operations import Rule
from fpnotes.tensors.diagnose.blame import MOST, Step, described, merged
from fpnotes.tensors.diagnose.counts import miscount_in, with_counts
from fpnotes.tensors.diagnose.decisions import ROUNDINGS, far_from_a_tie
from fpnotes.tensors.diagnose.errors import workable
from fpnotes.tensors.diagnose.faults import Causes, Example, Fault, History
from fpnotes.tensors.diagnose.noise import cancels_to_noise, stays_noise
from fpnotes.tensors.diagnose.shadowed import ShadowedOp
from fpnotes.tensors.diagnose.sites import Locator, Site
from fpnotes.tensors.diagnose.storages import Storages, can_shadow, new_shadow
from fpnotes.tensors.diagnose.trail import Trail
from fpnotes.tensors.diagnose.verdicts import Verdict, verdict_on
from fpnotes.tensors.shadow import private
from fpnotes.tensors.shadow.escapes import Escapes
from fpnotes.tensors.shadow.float64 import Float64, wide_type_of_fp8_too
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
        self._float64 = Float64(wide_type_of_fp8_too)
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
            self._note_unseen(shadowed)
        else:  # The real op destroys its operands, and the shadows may need them.
            shadowed.run_shadows()
            self._note_unseen(shadowed)
            result = op(*args, **kwargs)
        for real, exact, faulty in shadowed.results(result):
            self._follow(shadowed, real, exact, faulty)
        return result

    def _note_unseen(self, shadowed: ShadowedOp) -> None:
        """Such an op cannot be given what its type cannot hold, so an overflow is judged here."""
        if not shadowed.unseen:
            return
        self.unseen.add(shadowed.unseen)
        for x in shadowed.floats:
            special = shadowed.histories[id(x)].special
            if special and special.cause in (Causes.OVERFLOW, Causes.SQUARE):
                self.judge(f"an operand of {shadowed.name}", x)

    def _follow(self, shadowed: ShadowedOp, real: Tensor, exact: Any, faulty: Any) -> None:
        storages, is_written = self.storages, shadowed.call.writes_to(real)
        rule = rule_of(shadowed.name, shadowed.call.arguments)
        if not is_inexact(real) or rule is Rule.DISCONTINUITY:
            self._judge_counts(shadowed, real, exact)
        if not can_shadow(real):
            self._judge_decision(shadowed, real, exact, faulty)
            self._follow_decision(shadowed, real, exact, faulty)
            return
        if not isinstance(exact, Tensor) or exact.shape != real.shape:
            exact, faulty = new_shadow(real), None
            if is_written:
                storages.prepare_to_write(real, faulty=False)
                exact = storages.exact(real).copy_(real)
                storages.faulty(real).copy_(real)
        exact = exact.to(wide_type_of_fp8_too(real.dtype))
        if faulty is not None:
            shadowed.unclamp(real, exact)
        follower = exact if faulty is None else faulty
        if shadowed.name in ROUNDINGS:  # A tie is between two neighbours.
            follower.copy_(torch.where((follower - real).abs() <= 1, real, follower))
        elif rule is Rule.DISCONTINUITY or (shadowed.unseen and faulty is not None):
            follower.copy_(real)
        operands, histories = shadowed.operands_of(real)
        history, position = merged(histories), self.trail.count
        is_a_move = rule is Rule.MOVE and shadowed.name not in (*CASTS, "clamp", "clamp_min")
        is_noise = stays_noise(shadowed.name, rule, histories)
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
                bool(shadowed.unseen),
            )
            history = step.history()
            if step.shown_error > MOST and not is_noise:
                is_noise = cancels_to_noise(shadowed.name, rule, operands, real, exact)
            self.trail.add(step.shown_error, step.new_faults)
            faulty = None if step.faulty is step.exact else _like(real, step.faulty)
        # An op such as `ones_like` takes only a shape from its operand.
        takes_a_shape = shadowed.name.endswith("_like") or shadowed.name.startswith("new_")
        sources = [] if takes_a_shape and shadowed.call.schema.is_torchs else histories
        history = with_counts(
            history, sources, workable(real), exact, lambda: (self._site(shadowed, real), position)
        )._replace(is_noise=is_noise)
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

    def _judge_decision(self, shadowed: ShadowedOp, real: Tensor, exact: Any, faulty: Any) -> None:
        """The shadow goes on with the real decisions, so those far from a tie are a result."""
        if not shadowed.decides or is_inexact(real) or not isinstance(exact, Tensor):
            return
        operands, histories = shadowed.operands_of(real)
        if torch.equal(real, exact) or miscount_in(histories) or any(h.is_noise for h in histories):
            return
        wrong = far_from_a_tie(shadowed.name, shadowed.exact_arguments(), real, exact)
        count, history = int(wrong.sum()), merged(histories)
        if count < CHANGED_DECISIONS * real.numel():
            return
        site, place = self._site(shadowed, operands[0]), tuple(wrong.nonzero()[0].tolist())
        fault = history.special or history.fault
        if not fault or faulty is None or faulty[place] == exact[place]:
            shown = tuple(map(described, operands))
            example = Example(place, float(real[place]), float(exact[place]), shown, ())
            position = self.trail.count - 1
            fault = Fault(Causes.DECISION, site, position, count, example, (0, 0), history.recent)
        state = f"is wrong, and far from a tie, in {count:,} of {real.numel():,} elements"
        name = f"the result of {site.op} at {site.where}"
        self.harmed.setdefault(fault, Verdict(name, True, fault, state))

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
