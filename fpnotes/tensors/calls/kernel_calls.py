"""Calling the kernel of `assert_matches` twice, to see what it keeps. This imports torch."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

import torch

from fpnotes.checking.calls.walker import Arguments
from fpnotes.checking.report import Finding
from fpnotes.tensors.calls.copying import Copier, copied, is_unchanged
from fpnotes.tensors.calls.side import Outcome, Side
from fpnotes.tensors.calls.uninitialized import Filling
from fpnotes.tensors.matching.pairing import mismatch, reuses_a_buffer
from fpnotes.tensors.shadow.private import has_storage, storage_key


@dataclass
class Calls:
    first: Outcome
    second: Outcome | None = None  # if its bits differ
    findings: list[Finding] = field(default_factory=list)


class KernelCalls:
    def __init__(self, side: Side) -> None:
        self.side, self._filling = side, Filling(side.function)

    def make(self, arguments: Arguments, want: Outcome, twice: bool, is_stateless: bool) -> Calls:
        """If the reference is stateless, the second call sees whatever the first left behind."""
        copier = Copier(guards=True)

        def call(arguments: Arguments, copier: Copier) -> Outcome:
            copiers: list[Copier] = []  # A call may be done twice, and then needs new copies.

            def inside(context: AbstractContextManager[Any]) -> Outcome:
                restores, used = not is_stateless, copier if not copiers else Copier(guards=True)
                copiers.append(used)
                return self.side.call(arguments, context, like=want, copier=used, restores=restores)

            return self._filling.run(inside)

        with self.side.state.restored() if is_stateless else nullcontext():
            calls = Calls(call(arguments, copier))
            if not copier.margins_are_intact():
                meaning = "the kernel writes past the end of an argument"
                calls.findings.append(mismatch("overwrite", "memory", meaning, "a write", "none"))
            if twice:
                second = call(arguments, Copier(guards=True) if calls.first.written else copier)
                calls.second = None if _is_same(calls.first, second) else second
                calls.findings += _reused(calls.first, second, want, arguments, call)
        return calls


def _is_same(first: Outcome, second: Outcome) -> bool:
    pairs = [(x, second.results.get(path)) for path, x in first.results.items()]
    pairs += [(x, second.gradients.get(name)) for name, x in first.gradients.items()]
    return all(torch.is_tensor(b) and is_unchanged(a, b) for a, b in pairs if torch.is_tensor(a))


def _reused(
    first: Outcome,
    second: Outcome,
    want: Outcome,
    arguments: Arguments,
    call: Callable[[Arguments, Copier], Outcome],
) -> list[Finding]:
    """A constant may be returned twice. A buffer shows itself when other arguments change it."""
    again = {storage_key(x) for x in second.returned.values() if has_storage(x)}
    shared = {
        path: x for path, x in first.returned.items() if has_storage(x) and storage_key(x) in again
    }
    if not shared or want.written:
        return []
    before = {path: x.clone() for path, x in shared.items()}
    others = copied(arguments, False, Copier())[0]
    for x in others.leaves().values():
        if torch.is_tensor(x) and x.is_floating_point():
            with suppress(RuntimeError):  # An expanded tensor cannot be written to.
                x.detach().mul_(0.75)
    call(others, Copier())
    return [
        reuses_a_buffer(path)
        for path, x in shared.items()
        if not is_unchanged(x.clone(), before[path])
    ]
