"""One call of the model, and of its backward pass, with every result judged."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from fpnotes.checking.calls.guarded import Outcome
from fpnotes.checking.calls.memory import Copier
from fpnotes.checking.calls.walker import Arguments
from fpnotes.checking.report import Report
from fpnotes.tensors.calls.torch_call import TorchCall, random_gradient
from fpnotes.tensors.diagnose.lockstep import Lockstep
from fpnotes.tensors.diagnose.reporting import report
from fpnotes.tensors.diagnose.sites import Locator
from fpnotes.tensors.signatures import name_of


def run_beside_shadow(model: Callable[..., Any], arguments: Arguments, backward: bool) -> Report:
    title, lockstep = f"{name_of(model, 'the model')} on {arguments}", Lockstep(Locator(model))
    outcome = _ModelCall(model, lockstep, backward)(arguments, lockstep.watching())
    for path, gradient in outcome.gradients.items():
        lockstep.judge(f"the gradient of {path}", gradient, is_gradient=True)
    if not lockstep.trail.count:
        raise ValueError(
            "nothing was judged: the model ran no torch op on floats that float64 can follow. "
            + " ".join(f"Not seen: {what}." for what in sorted(lockstep.unseen))
        )
    return report(title, lockstep)


class _ModelCall(TorchCall):
    """The model really runs, once. So nothing is put back, and nothing is copied without need."""

    def __init__(self, model: Any, lockstep: Lockstep, backward: bool) -> None:
        super().__init__(model, incoming=_incoming if backward else None)
        self.lockstep = lockstep

    def _after_the_call(self, outcome: Outcome) -> None:
        """The results are judged now, since a backward pass may use them as scratch space."""
        with self._unobserved():
            for path, x in outcome.results.items():
                self.lockstep.judge(path, x)
            held = outcome.given.arrays() | dict(self.lockstep.locator.buffers())
            for path, x in held.items():
                self.lockstep.judge(path, x, if_written=True)
        super()._after_the_call(outcome)

    def _held(self) -> dict[str, Tensor]:
        return dict(self.lockstep.locator.parameters())

    def _copied(self, arguments: Arguments, copier: Copier) -> Arguments:
        return super()._copied(arguments, copier) if self.incoming else arguments

    def _kept(self, x: Any) -> Any:
        return x

    @contextmanager
    def _surroundings(self, arguments: Arguments) -> Iterator[None]:
        with ExitStack() as stack:
            if self.incoming:
                stack.enter_context(torch.inference_mode(False))
                stack.enter_context(_AlreadyMarked())
            # Without a graph to keep them, each tensor and its shadow are freed as the model goes.
            stack.enter_context(torch.set_grad_enabled(bool(self.incoming)))
            yield


class _AlreadyMarked(TorchFunctionMode):
    """We ask for the arguments' gradients, so what a model marks as a leaf may no longer be one."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function == Tensor.requires_grad.__set__ and args[1] and args[0].requires_grad:
            return None
        return function(*args, **kwargs or {})


def _incoming(results: dict[str, Any]) -> dict[str, Tensor]:
    live = {path: x for path, x in results.items() if isinstance(x, Tensor) and x.requires_grad}
    if not live:
        raise ValueError("backward=True needs a result that has a gradient, and there is none")
    # A training step starts from the loss alone, and sends nothing into the logits beside it.
    losses = {path: x for path, x in live.items() if re.search(r"\bloss\W*$", path)}
    live = losses or live
    return {
        path: random_gradient(x, seed) if x.numel() > 1 else torch.ones_like(x)
        for seed, (path, x) in enumerate(live.items())
    }
