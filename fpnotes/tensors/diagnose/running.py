"""One call of the model, and of its backward pass, with every result judged."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor

from fpnotes.checking.calls.walker import Arguments, leaves
from fpnotes.checking.report import Report
from fpnotes.tensors.calls.copying import Copier, copied
from fpnotes.tensors.diagnose.lockstep import Lockstep
from fpnotes.tensors.diagnose.reporting import report
from fpnotes.tensors.diagnose.sites import Locator
from fpnotes.tensors.shadow import private
from fpnotes.tensors.signatures import name_of


def run_beside_shadow(model: Callable[..., Any], arguments: Arguments, backward: bool) -> Report:
    title = f"{name_of(model, 'the model')} on {arguments}"
    locator = Locator(model)
    lockstep, inputs = Lockstep(locator), dict[str, Tensor]()
    with ExitStack() as stack:
        # Without a graph to keep them, each tensor and its shadow are freed as the model goes on.
        if backward:
            stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.set_grad_enabled(backward))
        if backward:
            arguments, inputs = copied(arguments, backward=True, copier=Copier())
        with lockstep.watching():
            results = leaves(model(*arguments.args, **arguments.kwargs), "result")
        written = arguments.leaves() | dict(locator.buffers())
        for name, x in results.items():
            lockstep.judge(name, x)
        for name, x in written.items():
            lockstep.judge(name, x, if_written=True)
        if backward:
            _differentiate(lockstep, results, inputs)
    if not lockstep.trail.count:
        raise ValueError(
            "nothing was judged: the model ran no torch op on floats that float64 can follow. "
            + " ".join(f"Not seen: {what}." for what in sorted(lockstep.unseen))
        )
    return report(title, lockstep)


def _differentiate(lockstep: Lockstep, results: dict[str, Any], inputs: dict[str, Tensor]) -> None:
    """The gradients are returned to us, so no `.grad` changes."""
    live = [x for x in results.values() if isinstance(x, Tensor) and x.requires_grad]
    if not live:
        raise ValueError("backward=True needs a result that has a gradient, and there is none")
    names = {id(x): name for name, x in (*lockstep.locator.parameters(), *inputs.items())}
    sources = list(_leaves_behind(live))
    random = torch.Generator().manual_seed(0)
    # With ones, the gradient through a softmax or a norm would be zero, and would show nothing.
    incoming = [
        torch.randn(x.shape, generator=random, device="cpu").to(x)
        if x.numel() > 1
        else torch.ones_like(x)
        for x in live
    ]
    with lockstep.watching():
        gradients = private.gradients(live, incoming, sources)
    for source, gradient in zip(sources, gradients):
        name = f"the gradient of {names.get(id(source), 'a tensor')}"
        lockstep.judge(name, gradient, is_gradient=True)


def _leaves_behind(results: Sequence[Tensor]) -> Iterator[Tensor]:
    """Every tensor that `backward` would give a gradient."""
    waiting = [torch.autograd.graph.get_gradient_edge(x).node for x in results]
    seen = set()
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen:
            seen.add(node)
            waiting += [edge for edge, _ in node.next_functions]
            if hasattr(node, "variable"):
                yield node.variable
