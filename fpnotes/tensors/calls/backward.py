"""The one backward pass. Importing this imports torch."""

from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from fpnotes.tensors.shadow import private


def backward_pass(
    results: Sequence[Tensor], incoming: Sequence[Tensor], known: Iterable[Tensor] = ()
) -> dict[Tensor, Tensor | None]:
    """The gradient of every leaf that the results depend on. No `.grad` is left changed.

    It runs as `Tensor.backward` does, since a reentrant checkpoint works in no other way. Such a
    checkpoint hides its leaves from the graph, so those have to be among the `known` tensors.
    """
    known = list(known)
    leaves = [*(x for x in known if x.is_leaf and x.requires_grad), *_leaves_behind(results)]
    before = {x: x.grad for x in leaves}
    try:
        for x in before:
            x.grad = None
        # A tensor that was made before the call has a graph that is not ours to free.
        private.run_backward(results, incoming, keeps_graph=not all(x.is_leaf for x in known))
        return {x: x.grad for x in before}
    finally:
        for x, gradient in before.items():
            x.grad = gradient


def _leaves_behind(results: Sequence[Tensor]) -> Iterator[Tensor]:
    waiting = [torch.autograd.graph.get_gradient_edge(x).node for x in results]
    seen = set()
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen:
            seen.add(node)
            waiting += [edge for edge, _ in node.next_functions]
            if hasattr(node, "variable"):
                yield node.variable
