"""The guarded call, with what torch adds: gradients, devices and random numbers.

Importing this imports torch.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor

from fpnotes.checking.calls.guarded import Guarded, Outcome
from fpnotes.checking.calls.memory import (
    Copier,
    has_same_bits,
    has_storage,
    is_ordinary,
    memory_key,
)
from fpnotes.checking.calls.state import State
from fpnotes.checking.calls.walker import Arguments, results_in
from fpnotes.tensors.calls.backward import backward_pass
from fpnotes.tensors.shadow import private

# Gets the results by their paths, and gives an incoming gradient for some that require one.
Incoming = Callable[[dict[str, Any]], dict[str, Tensor]]


class TorchCall(Guarded):
    """With `incoming`, a backward pass follows the call.

    `wrote_to` may know of a write that left a tensor's bits as they were.
    """

    def __init__(
        self, function: Any, state: State | None = None, incoming: Incoming | None = None
    ) -> None:
        super().__init__(function, state)
        self.incoming = incoming
        self.is_the_only_call = False  # Then no later call can change its results.
        self.wrote_to: Callable[[Tensor], bool] = lambda x: False
        self._leaves: dict[str, Tensor] = {}  # that receive the gradients of the arguments
        self._originals: dict[str, Tensor] = {}

    def _copied(self, arguments: Arguments, copier: Copier) -> Arguments:
        self._leaves, self._originals = {}, {}
        with torch.inference_mode(torch.is_inference_mode_enabled() and not self.incoming):
            return super()._copied(arguments, copier)

    def _copy(self, path: str, x: Any, copier: Copier) -> Any:
        own = copier(x)
        if not isinstance(x, Tensor):
            return own
        if is_ordinary(x) and type(x) is not Tensor:
            own = Tensor._make_subclass(type(x), own)
        self._originals[path] = x
        if x.is_leaf and x.requires_grad:
            self._leaves[path] = own.requires_grad_()
        elif x.requires_grad or self.incoming and has_gradient(x) and not path.endswith(".grad"):
            leaf = torch.zeros((), dtype=x.dtype, device=x.device).expand(x.shape)
            self._leaves[path] = leaf.requires_grad_()
            with torch.enable_grad():
                own = _Attached.apply(leaf, [own])
        return own

    def _after_the_call(self, outcome: Outcome) -> None:
        if self.incoming:
            self._differentiate(outcome, self.incoming)

    def _held(self) -> dict[str, Tensor]:
        return {path: x for path, x in self.state.live.items() if isinstance(x, Tensor)}

    def _differentiate(self, outcome: Outcome, draw: Incoming) -> None:
        results = results_in(outcome.returned)
        named = self._held() | self._leaves
        with private.unobserved():
            outcome.incoming = draw(results)
            incoming = {path: Copier()(x) for path, x in outcome.incoming.items()}
        found: dict[Tensor, Tensor | None] = {}
        if incoming:
            with self._blamed():
                live = [results[path] for path in incoming]
                found = backward_pass(live, list(incoming.values()), named.values())
        # What the walker did not find goes by its identity, so the two sides agree on its name.
        names = {x: f"the tensor at {id(x):#x}" for x in found}
        names |= {x: path for path, x in named.items() if x.is_leaf and x.requires_grad}
        for path, leaf in self._leaves.items():
            # The function may also reach an argument's original, by another way.
            original = self._originals[path]
            own, other = found.get(leaf), found.get(original)
            if names.pop(original, None) and other is not None:
                found[leaf] = other if own is None else own + other
        outcome.before |= {path: x for x, path in names.items()}
        outcome.gradients = {path: self._kept(found.get(x)) for x, path in names.items()}
        for path, x in incoming.items():
            name = f"the incoming gradient of {path}"
            with private.unobserved():
                if not has_same_bits(x, outcome.incoming[path]):
                    outcome.spoiled[name] = x, outcome.incoming[path]

    def _kept(self, x: Any) -> Any:
        """A copy in a recording is done again in every replay, so it is made only where needed."""
        if self.is_the_only_call and is_ordinary(x) and not self.incoming:
            held = filter(is_ordinary, self._held().values())
            if memory_key(x) not in map(memory_key, held):
                return x.detach()
        return super()._kept(x)

    def _differs(self, path: str, now: dict[str, Any], before: dict[str, Any]) -> bool:
        x = now.get(path)
        return isinstance(x, Tensor) and self.wrote_to(x) or super()._differs(path, now, before)

    @contextmanager
    def _surroundings(self, arguments: Arguments) -> Iterator[None]:
        """Each call starts from the caller's random state, on the device of its tensors."""
        tensors = filter(torch.is_tensor, (*arguments.values().values(), *self.state.live.values()))
        gpus = list(dict.fromkeys(x.device for x in tensors if x.is_cuda))
        with ExitStack() as stack:
            stack.enter_context(torch.random.fork_rng(gpus))
            if gpus:
                stack.enter_context(torch.cuda.device(gpus[0]))
            if self.incoming:
                stack.enter_context(torch.inference_mode(False))
            stack.enter_context(
                torch.set_grad_enabled(bool(self.incoming) or torch.is_grad_enabled())
            )
            # Otherwise autocast would give one side the weights that it converted for the other.
            stack.callback(torch.clear_autocast_cache)
            yield

    def _unobserved(self) -> AbstractContextManager[Any]:
        return private.unobserved()


def random_gradient(result: Tensor, seed: int) -> Tensor:
    """With ones, the gradient through a softmax or a norm would be zero, and would show nothing."""
    device = result.device if result.is_cuda else "cpu"
    random = torch.Generator(device).manual_seed(seed)
    dtype = result.dtype if has_gradient(result) else torch.float32
    drawn = torch.randn(result.shape, generator=random, dtype=dtype, device=device)
    return drawn.to(result.device, result.dtype)


def has_gradient(x: Tensor) -> bool:
    return bool(x.is_complex() or x.is_floating_point() and x.itemsize > 1) and has_storage(x)


class _Attached(torch.autograd.Function):
    """Gives a tensor whose gradient goes to `leaf`. Unlike a leaf, it may be changed in place."""

    @staticmethod
    def forward(context: Any, leaf: Tensor, holder: list[Tensor]) -> Tensor:
        context.set_materialize_grads(False)  # No gradient is not the same as zeros.
        return holder[0]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient, None
