"""Calling the kernel or the reference, and leaving no trace. Importing this imports torch."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from fpnotes.checking.calls.walker import Arguments, is_plain_value, leaves
from fpnotes.tensors.calls.copying import Copier, copied, has_gradient, is_unchanged
from fpnotes.tensors.calls.state import State
from fpnotes.tensors.shadow import private


@dataclass
class Outcome:
    """Each by its name."""

    results: dict[str, Any] = field(default_factory=dict)
    # The arguments, parameters and buffers that the call wrote to, as they were afterwards.
    written: dict[str, Tensor] = field(default_factory=dict)
    gradients: dict[str, Tensor | None] = field(default_factory=dict)
    differentiated: list[str] = field(default_factory=list)  # the results that have a gradient
    returned: dict[str, Tensor] = field(default_factory=dict)  # the results, and no copies of them
    # Incoming gradients that the backward pass wrote to, afterwards and before.
    spoiled: dict[str, tuple[Tensor, Tensor]] = field(default_factory=dict)


@dataclass
class Side:
    function: Callable[..., Any]
    state: State
    backward: bool
    seed: int

    def call(
        self,
        arguments: Arguments,
        watching: AbstractContextManager[Any],
        wrote_to: Callable[[Tensor], bool] = lambda x: False,
        like: Outcome | None = None,
        copier: Copier | None = None,
        restores: bool = True,
    ) -> Outcome:
        """The kernel's call is made `like` the reference's: the same results get a gradient."""
        restored = self.state.restored() if restores else nullcontext()
        with _environment(arguments, self.state, self.backward), restored:
            own, gradient_leaves = copied(arguments, self.backward, copier or Copier())
            with watching:
                outcome = self._call(own, gradient_leaves, like)
                before, now = self.before(arguments), self.state.current() | own.leaves()
                for name, x in now.items():
                    if not isinstance(x, Tensor):
                        continue
                    with private.unobserved():
                        is_same = name in before and is_unchanged(x, before[name])
                    if not is_same or wrote_to(x):
                        outcome.written[name] = x.detach().clone()
        return outcome

    def before(self, arguments: Arguments) -> dict[str, Tensor]:
        found = self.state.saved | arguments.leaves()
        return {name: x for name, x in found.items() if isinstance(x, Tensor)}

    def _call(
        self, own: Arguments, gradient_leaves: dict[str, Tensor], like: Outcome | None
    ) -> Outcome:
        found = leaves(self.function(*own.args, **own.kwargs), "result")
        outcome = Outcome()
        for path, x in found.items():
            if isinstance(x, Tensor):
                outcome.returned[path] = x.detach()
                # A backward pass may use a result as scratch space.
                outcome.results[path] = _dense(x.detach()).clone()
            elif is_plain_value(x) or hasattr(x, "dtype"):
                outcome.results[path] = x
        if self.backward:
            parameters = {name: x for name, x in self.state.parameters().items() if x.requires_grad}
            self._differentiate(outcome, found, parameters | gradient_leaves, like)
        return outcome

    def _differentiate(
        self,
        outcome: Outcome,
        results: dict[str, Any],
        inputs: dict[str, Tensor],
        like: Outcome | None,
    ) -> None:
        live = {path: x for path, x in results.items() if isinstance(x, Tensor) and x.requires_grad}
        if like:
            live = {path: x for path, x in live.items() if path in like.differentiated}
        outcome.differentiated = list(live)
        outcome.gradients = dict.fromkeys(inputs)
        if not live or not inputs:
            return
        order = list((like or outcome).results)
        with private.unobserved():
            drawn = {path: self._incoming(x, order.index(path)) for path, x in live.items()}
            incoming = {path: x.clone() for path, x in drawn.items()}
        found = private.gradients(
            list(live.values()), list(incoming.values()), list(inputs.values())
        )
        for name, gradient in zip(inputs, found):
            outcome.gradients[name] = None if gradient is None else _dense(gradient).clone()
        with private.unobserved():
            for path, x in incoming.items():
                if not is_unchanged(x, drawn[path]):
                    outcome.spoiled[path] = x, drawn[path]

    def _incoming(self, result: Tensor, number: int) -> Tensor:
        random = torch.Generator().manual_seed(self.seed * 1009 + number + 1)
        dtype = result.dtype if has_gradient(result) else torch.float32
        drawn = torch.randn(result.shape, generator=random, dtype=dtype, device="cpu")
        return drawn.to(result.device, result.dtype)


@contextmanager
def _environment(arguments: Arguments, state: State, backward: bool) -> Iterator[None]:
    """Each side starts from the caller's random state, on the device of its tensors."""
    tensors = [
        x for x in (*arguments.leaves().values(), *state.tensors.values()) if torch.is_tensor(x)
    ]
    gpus = list(dict.fromkeys(x.device for x in tensors if x.is_cuda))
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(gpus))
        if gpus:
            stack.enter_context(torch.cuda.device(gpus[0]))
        if backward:
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.enable_grad())
        # Otherwise autocast would give one side the weights that it converted for the other.
        stack.callback(torch.clear_autocast_cache)
        yield


def _dense(x: Tensor) -> Tensor:
    if x.is_nested:
        return x.to_padded_tensor(0)
    return x if x.layout == torch.strided else x.to_dense()
