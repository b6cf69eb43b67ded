"""Ops in simpler ones, where torch has no such form, or has one that hides an op.

Each takes the op's arguments by name, in float64. It may return `NotImplemented`, and it may leave
out the results that are only bookkeeping. Importing this imports torch.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fpnotes.tensors.shadow.rules import axes_of

Arguments = dict[str, Any]
Decomposition = Callable[[Arguments], Any]

_FOR_A_TENSOR_OR_ITS_ROWS = 0, 1  # the values of `F.ScalingType.TensorWise` and `RowWise`


def _scaled_addition(sign: int, scaled: str, other: str) -> Decomposition:
    def decomposition(a: Arguments) -> Any:
        if a["alpha"] == 1:
            return NotImplemented
        return a[other] + a[scaled] * (sign * a["alpha"])

    return decomposition


def _matmul(left: str, right: str, op: Any, adding: Any) -> Decomposition:
    """Takes the scales and the result's type off the op."""

    def decomposition(a: Arguments) -> Any:
        alpha, beta = a.get("alpha", 1), a.get("beta", 1)
        if alpha == beta == 1 and "out_dtype" not in a:
            return NotImplemented
        if left == "self" or beta == 0:
            return op(a[left], a[right]) * alpha
        return adding(a["self"] * beta, a[left] * alpha, a[right])

    return decomposition


def _scaled_mm(a: Arguments) -> Any:
    left, right = a["self"].double(), a["mat2"].double()
    rows, columns = a["scale_a"], a["scale_b"]
    if rows.numel() not in (1, len(left)) or columns.numel() not in (1, right.shape[1]):
        return NotImplemented  # These are scales for blocks.
    result = left @ right * rows.reshape(-1, 1) * columns.reshape(1, -1)
    result = result if a["bias"] is None else result + a["bias"]
    return result if a["scale_result"] is None else NotImplemented


def _scaled_mm_v2(a: Arguments) -> Any:
    """This is `F.scaled_mm`. It takes a list of scales for each operand, and a recipe for each."""
    recipes = [*a["recipe_a"], *a["recipe_b"]]
    is_plain = len(recipes) == 2 and all(x in _FOR_A_TENSOR_OR_ITS_ROWS for x in recipes)
    if not is_plain or [axis % 2 for axis in a["contraction_dim"]] not in ([], [1, 0]):
        return NotImplemented
    scales = {"scale_a": a["scale_a"][0], "scale_b": a["scale_b"][0], "scale_result": None}
    return _scaled_mm(a | scales)


def grouped_mm(
    self: Tensor, mat2: Tensor, offs: Tensor | None = None, bias: Any = None, out_dtype: Any = None
) -> Tensor:
    """A matmul for each expert. `offs` has the end of each one's rows, columns or terms.

    It stays one op, since a noisy run may send a token to another expert.
    """
    if offs is None:
        return self @ mat2
    ends = offs.tolist()
    parts = [slice(*bounds) for bounds in zip([0, *ends], ends)]
    if self.ndim == mat2.ndim:
        return torch.stack([self[:, part] @ mat2[part] for part in parts])
    result = self.new_zeros(self.shape[-2], mat2.shape[-1])
    for expert, part in enumerate(parts):
        if self.ndim == 2:
            result[part] = self[part] @ mat2[expert]
        else:
            result[:, part] = self[expert] @ mat2[:, part]
    return result


def _scaled_grouped_mm(a: Arguments) -> Any:
    left, right, rows, columns = a["self"].double(), a["mat2"].double(), a["scale_a"], a["scale_b"]
    if rows.dtype != torch.float64 or a["bias"] is not None or a["scale_result"] is not None:
        return NotImplemented  # These are scales for blocks.
    if left.ndim == right.ndim == 2:  # Each expert has its own scale for every row and column.
        scales = rows.reshape(-1, len(left), 1) * columns.reshape(-1, 1, right.shape[1])
        return torch.ops.aten._grouped_mm(left, right, a["offs"]) * scales
    return torch.ops.aten._grouped_mm(
        left * rows[..., None], right * columns[..., None, :], a["offs"]
    )


def _count(a: Arguments) -> int:
    return math.prod(a["self"].shape[axis] for axis in axes_of(a))


def _mean(a: Arguments) -> Tensor:
    return a["self"].sum(axes_of(a), a.get("keepdim", False), dtype=a.get("dtype")) / _count(a)


def _var(a: Arguments) -> Tensor:
    """In two passes. torch's own decomposition leaves the variance as one op."""
    centred = a["self"] - _mean(a | {"keepdim": True})
    correction = 1 if a["correction"] is None else a["correction"]
    return (centred * centred).sum(axes_of(a), a["keepdim"]) / max(_count(a) - correction, 0)


def _for_each_query_head(x: Tensor, query: Tensor) -> Tensor:
    """Several heads of queries may share one of keys and values."""
    group = query.shape[-3] // x.shape[-3]
    return x if group == 1 else x.unsqueeze(-3).expand(*x.shape[:-2], group, -1, -1).flatten(-4, -3)


def _scale(a: Arguments) -> float:
    return float(a["query"].shape[-1] ** -0.5 if a["scale"] is None else a["scale"])


def _scores(a: Arguments) -> Tensor:
    query, mask = a["query"], a.get("attn_mask", a.get("attn_bias"))
    scores = query @ _for_each_query_head(a["key"], query).mT * _scale(a)
    if mask is not None:
        scores = scores + mask
    if a["is_causal"]:
        queries, keys = scores.shape[-2:]
        first_later = 1 + (keys - queries if a.get("from_lower_right") else 0)
        every = torch.ones(queries, keys, dtype=torch.bool, device=scores.device)
        scores = scores.masked_fill(every.triu(first_later), -math.inf)
    return scores


def _weights(scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The terms of a softmax, their sum, and its shift. A row that is all masked has no weight."""
    top = scores.amax(-1, keepdim=True)
    masked = top.isneginf()
    top = top.masked_fill(masked, 0)
    weights = (scores - top).exp()
    return weights, weights.sum(-1, keepdim=True).masked_fill(masked, 1), top


def _attention(a: Arguments) -> Any:
    weights, total, top = _weights(_scores(a))
    result = weights @ _for_each_query_head(a["value"], a["query"]) / total
    return result, (top + total.log()).squeeze(-1)


def _attention_backward(a: Arguments) -> Any:
    query, incoming = a["query"], a.get("grad_out", a.get("grad_out_"))
    key, value = (_for_each_query_head(a[name], query) for name in ("key", "value"))
    terms, total, _ = _weights(_scores(a))
    weights = terms / total
    of_scores = _softmax_backward(
        {"grad_output": incoming @ value.mT, "output": weights, "dim": -1}
    )

    def shared(gradient: Tensor) -> Tensor:
        return gradient.unflatten(-3, (a["key"].shape[-3], -1)).sum(-3)

    of_query, of_key = of_scores @ key * _scale(a), of_scores.mT @ query * _scale(a)
    return of_query, shared(of_key), shared(weights.mT @ incoming), of_scores


def _softmax_backward(a: Arguments) -> Tensor:
    """torch's own form uses the incoming gradient once, and kernels use it twice."""
    incoming, weights = a["grad_output"], a["output"]
    return (weights * (incoming - (weights * incoming).sum(a["dim"], keepdim=True))).contiguous()


def _as_flash(decomposition: Decomposition) -> Decomposition:
    """On a GPU, flash attention's causal mask lets the last query see every key."""
    return lambda a: decomposition(a | {"from_lower_right": True})


def _as_efficient(decomposition: Decomposition, sequences_in: int) -> Decomposition:
    """`causal_lower_right` calls this op, in whose tensors the sequence comes before the heads.

    That also holds for so many of its results.
    """

    def in_usual_terms(a: Arguments) -> Any:
        if any(a.get(name) is not None for name in ("cu_seqlens_q", "seqlen_k", "window_size")):
            return NotImplemented
        names = a.keys() & {"query", "key", "value", "out", "grad_out_"}
        usual = a | {name: a[name].transpose(1, 2) for name in names}
        mask = a["custom_mask_type"]  # It is none, from the upper left, or from the lower right.
        usual |= {"attn_bias": a["bias"], "is_causal": mask > 0, "from_lower_right": mask == 2}
        results = decomposition(usual)
        return [x.transpose(1, 2) if i < sequences_in else x for i, x in enumerate(results)]

    return in_usual_terms


def _as_packed_flash(decomposition: Decomposition, sequences_in: int) -> Decomposition:
    """The op behind `varlen_attn`. A token's heads come together, and sequences may be packed."""

    def in_usual_terms(a: Arguments) -> Any:
        if any(a.get(name) is not None for name in ("seqused_k", "alibi_slopes", "block_table")):
            return NotImplemented
        names = a.keys() & {"query", "key", "value", "grad_out"}
        usual = a | {name: a[name].transpose(-2, -3) for name in names}
        (of_query, query_at), (of_key, key_at) = (
            _from_their_ends(a[name], a[f"cum_seq_{name[0]}"]) for name in ("query", "key")
        )
        ahead = key_at - query_at[:, None]
        hidden = of_query[:, None] != of_key
        for sign, most in (
            (-1, a["window_size_left"]),
            (1, 0 if a["is_causal"] else a["window_size_right"]),
        ):
            hidden = hidden if most is None or most < 0 else hidden | (sign * ahead > most)
        mask = usual["query"].new_zeros(hidden.shape).masked_fill(hidden, -math.inf)
        results = decomposition(usual | {"attn_mask": mask, "is_causal": False})
        return [x.transpose(-2, -3) if i < sequences_in else x for i, x in enumerate(results)]

    return in_usual_terms


def _from_their_ends(x: Tensor, starts: Tensor | None) -> tuple[Tensor, Tensor]:
    """Each token's sequence, and its position there, counted from the end."""
    tokens = torch.arange(x.shape[-3], device=x.device)
    if x.ndim == 4 or starts is None:
        return tokens * 0, tokens - len(tokens)
    sequence = (tokens[:, None] >= starts[1:-1]).sum(-1)
    return sequence, tokens - starts[sequence + 1]


def _lstm_layer(a: Arguments) -> Any:
    """torch fuses an LSTM only in narrow types, so in float64 it takes one apart itself."""
    weights = [a[f"weight{i}"] for i in range(4 if a["has_biases"] else 2)]
    states, hidden, cell = torch.lstm(
        a["input"].flip(0) if a["reverse"] else a["input"],
        (a["hx_"][None], a["cx_"][None]),
        weights,
        has_biases=a["has_biases"],
        num_layers=1,
        dropout=0.0,
        train=False,
        bidirectional=False,
        batch_first=False,
    )
    return states.flip(0) if a["reverse"] else states, hidden[0], cell[0]


DECOMPOSITIONS: dict[str, Decomposition] = {
    "add": _scaled_addition(1, "other", "self"),
    "sub": _scaled_addition(-1, "other", "self"),
    "rsub": _scaled_addition(-1, "self", "other"),
    "mm": _matmul("self", "mat2", torch.mm, None),
    "bmm": _matmul("self", "mat2", torch.bmm, None),
    "addmm": _matmul("mat1", "mat2", torch.mm, torch.addmm),
    "addmv": _matmul("mat", "vec", torch.mv, torch.addmv),
    "baddbmm": _matmul("batch1", "batch2", torch.bmm, torch.baddbmm),
    "_scaled_mm": _scaled_mm,
    "_scaled_mm_v2": _scaled_mm_v2,
    "_scaled_grouped_mm": _scaled_grouped_mm,
    "mean": _mean,
    "var": _var,
    "std": lambda a: _var(a).sqrt(),
    "var_mean": lambda a: (_var(a), _mean(a)),
    "std_mean": lambda a: (_var(a).sqrt(), _mean(a)),
    "mkldnn_rnn_layer": _lstm_layer,
    "_softmax_backward_data": _softmax_backward,
    "_scaled_dot_product_flash_attention": _as_flash(_attention),
    "_scaled_dot_product_flash_attention_backward": _as_flash(_attention_backward),
    "_flash_attention_forward": _as_packed_flash(_attention, 1),
    "_flash_attention_backward": _as_packed_flash(_attention_backward, 3),
    "_efficient_attention_forward": _as_efficient(_attention, 1),
    "_efficient_attention_backward": _as_efficient(_attention_backward, 3),
}
for _kind in "flash_attention_for_cpu", "efficient_attention", "cudnn_attention":
    DECOMPOSITIONS[f"_scaled_dot_product_{_kind}"] = _attention
    DECOMPOSITIONS[f"_scaled_dot_product_{_kind}_backward"] = _attention_backward
