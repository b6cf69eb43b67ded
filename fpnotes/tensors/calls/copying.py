"""Copies of tensors that lie in memory as the originals do. Importing this imports torch."""

import copy
from typing import Any

import torch
from torch import Tensor

from fpnotes.checking.calls.memory import FILL, GUARD
from fpnotes.checking.calls.walker import Arguments
from fpnotes.tensors.recorded.tape import whole_storage
from fpnotes.tensors.shadow import private
from fpnotes.tensors.shadow.private import has_storage


class Copier:
    """Tensors that share a storage get copies that share one. It copies each storage once.

    With `guards`, NaN lies on both sides of each copy.
    """

    def __init__(self, guards: bool = False) -> None:
        self.guards = guards
        self._storages: dict[Any, Any] = {}
        self._margins: list[Tensor] = []

    def margins_are_intact(self) -> bool:
        return all(bool((margin == FILL).all()) for margin in self._margins)

    def _copy(self, x: Tensor) -> Any:
        original = x.untyped_storage()
        if not self.guards or not original.nbytes():
            return original.clone()
        memory = torch.empty(original.nbytes() + 2 * GUARD, dtype=torch.uint8, device=x.device)
        self._margins += [memory[:GUARD].fill_(FILL), memory[-GUARD:].fill_(FILL)]
        return memory.untyped_storage()[GUARD : GUARD + original.nbytes()].copy_(original)

    def __call__(self, x: Tensor) -> Tensor:
        if not _is_plain(x):
            return x.detach().clone()
        key = private.storage_key(x)
        if key not in self._storages:
            self._storages[key] = self._copy(x)
        own = torch.empty(0, dtype=x.dtype, device=x.device)
        own.set_(self._storages[key], x.storage_offset(), x.shape, x.stride())
        return private.with_sign_bits(own, x.is_conj(), x.is_neg()).detach()


def copied(
    arguments: Arguments, backward: bool, copier: Copier
) -> tuple[Arguments, dict[str, Tensor]]:
    """The copy, and with `backward` a leaf that receives the gradient of each float tensor."""
    memo: dict[int, Any] = {}
    gradient_leaves = {}
    for path, x in arguments.leaves().items():
        if callable(x):
            memo[id(x)] = x  # A module's state is put back after each call.
        if not isinstance(x, Tensor) or id(x) in memo:
            continue
        own = copier(x)
        if x.is_leaf and x.requires_grad:
            leaf = own = torch.nn.Parameter(own) if isinstance(x, torch.nn.Parameter) else own
            own.requires_grad_()
        elif x.requires_grad or backward and has_gradient(x):
            leaf = torch.zeros((), dtype=x.dtype, device=x.device).expand(x.shape).requires_grad_()
            own = _Attached.apply(leaf, [own])
        else:
            leaf = None
        if backward and leaf is not None:
            gradient_leaves[path] = leaf
        memo[id(x)] = own
    try:
        return copy.deepcopy(arguments, memo), gradient_leaves
    except (TypeError, RuntimeError) as error:
        raise TypeError(f"each side needs a copy of the arguments, but: {error}") from error


def has_gradient(x: Tensor) -> bool:
    return bool(x.is_complex() or x.is_floating_point() and x.itemsize > 1) and has_storage(x)


def is_unchanged(own: Tensor, original: Tensor) -> bool:
    """Bit for bit. For a copy, that includes what lies between and around its elements."""
    if not (_is_plain(own) and _is_plain(original)):
        return True
    if (own.shape, own.dtype, own.device) != (original.shape, original.dtype, original.device):
        return False
    size = own.untyped_storage().nbytes()
    if size != original.untyped_storage().nbytes() or own.stride() != original.stride():
        return bool(((own == original) | (own != own) & (original != original)).all())
    bits = torch.uint8 if size % 8 else torch.int64
    return bool(torch.equal(whole_storage(own, bits), whole_storage(original, bits)))


def _is_plain(x: Tensor) -> bool:
    return has_storage(x) and type(x) in (Tensor, torch.nn.Parameter)


class _Attached(torch.autograd.Function):
    """Gives a tensor whose gradient goes to `leaf`. Unlike a leaf, it may be changed in place."""

    @staticmethod
    def forward(context: Any, leaf: Tensor, holder: list[Tensor]) -> Tensor:
        return holder[0]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient, None
