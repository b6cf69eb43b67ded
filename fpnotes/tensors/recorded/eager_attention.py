"""Attention that a reference spells out, and what a fused kernel may lose beyond it.

A fused kernel never holds a whole row of weights, so its backward pass is less accurate in two
ways. FlashAttention and torch's own kernels both work so, and the allowance has to cover them.

- The gradient of a softmax is `weights * (incoming - average)`. If one weight is near 1, the
  subtraction cancels, and in the reference the rounding errors of `incoming` cancel with it.
  A fused kernel gets the average from attention's rounded result, so its errors do not cancel.
- It works the weights out again, as `exp(scores - logsumexp)`. So even a weight of 1 carries the
  rounding error of its score.

Importing this imports torch.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from fpnotes.tensors.allowance.operations import Rounding
from fpnotes.tensors.recorded.modelling import Modeller
from fpnotes.tensors.recorded.tape import tensors_in
from fpnotes.tensors.shadow import private

aten = torch.ops.aten
_SUM = aten.sum.dim_IntList
# What may lie between a matmul and the softmax: casts, a scale, a mask and dropout.
_BETWEEN = {
    "_to_copy",
    "clone",
    "mul",
    "div",
    "neg",
    "add",
    "masked_fill",
    "where",
    "native_dropout_backward",
}
LARGEST_SCORE = 1000  # A row whose scores are larger than this is all masked.


class _Product(NamedTuple):
    """The operands of a matmul. A backward pass may just have multiplied that by `weights`."""

    left: Tensor
    right: Tensor
    weights: Tensor | None = None


class EagerAttention:
    """Follows each matmul's result to a softmax, or to the backward pass of one."""

    def __init__(self, modeller: Modeller) -> None:
        self._modeller = modeller
        self._products = WeakIdKeyDictionary()  # by the storage of what was made from them

    def note(self, name: str, args: Any, result: Any) -> None:
        """To be called with each real op that writes to no argument."""
        operands = tensors_in(args)
        if name not in {"mm", "bmm", *_BETWEEN} or not all(map(private.has_storage, operands)):
            return
        if name in ("mm", "bmm"):
            has_gradient = torch.is_grad_enabled() and any(x.requires_grad for x in operands)
            if has_gradient or private.running_node():
                self._products[result.untyped_storage()] = _Product(*operands)
            return
        for x in operands:
            product = self._product_behind(x)
            if product and _layout(x) == _layout(result):
                others = [y for y in operands if y is not x and y.shape == x.shape]
                is_weighting = name == "mul" and others and private.running_node()
                product = product._replace(weights=others[0] if is_weighting else None)
                self._products[result.untyped_storage()] = product
                return

    def model(self, op: private.Op, args: Any, wide: Any) -> Tensor | None:
        """The op's result in float64, from the `wide` arguments. None, if it is no part of this."""
        if op not in (aten._softmax.default, aten._softmax_backward_data.default, _SUM):
            return None
        product = self._product_behind(args[0])
        if not product:
            return None
        if op is aten._softmax.default:
            return self._softmax(product, args[0], wide)
        if op is _SUM:
            return self._average(product, args[0], wide)
        return self._softmax_backward(product, args, wide)

    def _softmax(self, product: _Product, scores: Tensor, wide: Any) -> Tensor | None:
        """Each weight may carry the error of its row's top score, as recomputed weights do."""
        # In a narrow type, the rounding of the weights is larger than that already.
        if not scores.requires_grad or product.left.itemsize < 4:
            return None
        top = scores.amax(wide[1], keepdim=True).double().abs().clamp(max=LARGEST_SCORE)
        share = top * _roundoff(product)
        with self._modeller:
            weights = aten._softmax(*wide)
            return self._modeller.rounded(weights, Rounding(None, lambda x: x * share))

    def _softmax_backward(self, product: _Product, args: Any, wide: Any) -> Tensor | None:
        error = _error_of_average(product, *args[:3])
        if error is None:
            return None
        incoming, weights, dim = wide[:3]
        with self._modeller:
            terms = incoming * weights
            average = self._off_by(terms.sum(dim, keepdim=True), error)
            return (terms - weights * average).contiguous()

    def _average(self, product: _Product, terms: Tensor, wide: Any) -> Tensor | None:
        """A softmax that is written with `exp` and a division has this sum in its backward pass."""
        if product.weights is None or len(wide) != 3:
            return None
        _, axes, keeps_axis = wide
        if not keeps_axis or not axes or len(axes) > 1:
            return None
        incoming = (terms / product.weights).nan_to_num(0, 0, 0)
        error = _error_of_average(product, incoming, product.weights, axes[0])
        if error is None:
            return None
        with self._modeller:
            return self._off_by(_SUM(*wide), error)

    def _off_by(self, x: Tensor, error: Tensor) -> Tensor:
        return self._modeller.rounded(x, Rounding(None, lambda _: error))

    def _product_behind(self, x: Tensor) -> _Product | None:
        product: _Product | None = self._products.get(x.untyped_storage())
        if not product or not x.ndim or not x.numel():
            return None
        return product if x.is_floating_point() and product.left.is_floating_point() else None


def _error_of_average(
    product: _Product, incoming: Tensor, weights: Tensor, dim: int
) -> Tensor | None:
    """What a fused kernel may lose in each row's average. None, if `dim` is no axis of keys."""
    left, right, _ = product
    shape = torch.Size([*left.shape[:-1], right.shape[-1]])
    if incoming.numel() != shape.numel() or 0 in incoming.stride():
        return None
    # Views may have reordered the axes, so we go back to the product's own.
    memory = torch.zeros(shape, dtype=torch.float64, device=incoming.device)
    as_incoming = memory.as_strided(incoming.shape, incoming.stride())
    as_incoming.copy_(weights)
    # The length and the stride tell whether the keys run along the columns or along the rows.
    along = incoming.shape[dim], incoming.stride(dim)
    if along == (shape[-1], 1) or along[0] == shape[-1] == 1:
        memory.copy_(_size_of_terms(left, memory, right.mT))
    elif along == (shape[-2], shape[-1]):
        memory.copy_(_size_of_terms(right.mT, memory.mT, left).mT)
    else:
        return None
    # The result is rounded, and so were the weights that it was made with.
    of_weights = (weights.double() * incoming).norm(dim=dim, keepdim=True)
    size = torch.hypot(as_incoming.narrow(dim, 0, 1), of_weights)
    return size * _roundoff(product)


def _size_of_terms(gradient: Tensor, weights: Tensor, values: Tensor) -> Tensor:
    """A fused kernel's average is the sum of attention's result times the gradient of that."""
    return (gradient * (weights @ values.double())).norm(dim=-1, keepdim=True)


def _roundoff(product: _Product) -> float:
    """The matmul's relative error: its additions, in f32 or wider, and its final rounding."""
    rounding = torch.finfo(product.left.dtype).eps / 2
    return float(rounding + min(rounding, 2.0**-24) * product.left.shape[-1] ** 0.5)


def _layout(x: Tensor) -> tuple[Any, ...]:
    return x.shape, x.stride(), x.storage_offset()
