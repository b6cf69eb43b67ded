"""Bugs that an ordinary example call hides: they need another layout, size, integer or flag.

The cases are model-written re-creations of public reports, in plain torch on the CPU. They were
written without sight of what `explore=True` tries. Where a report gives only the symptom, a comment
says that the mechanism is inferred. Memory outside a tensor's storage reads as zeros here.
"""

import argparse
from collections import Counter
from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

import fpnotes as fp
from benchmarks.rules import by_assert_close, by_twice_its_error

Call = tuple[tuple[Any, ...], dict[str, Any]]
Kernel = Callable[..., Any]
BF16, F16, F32 = torch.bfloat16, torch.float16, torch.float32


class Bug(NamedTuple):
    name: str
    kind: Literal["layout", "size", "integer", "flag"]
    source: str
    what: str
    reference: Kernel
    buggy: Kernel
    fixed: Kernel
    example: Callable[[], Call]
    witness: Callable[[], Call]
    backward: bool = False
    # This gives the witness's incoming gradient its layout.
    witness_gradient: Callable[[Tensor], Tensor] = torch.clone


def seeded(seed: int = 0) -> torch.Generator:
    return torch.Generator().manual_seed(seed)


def normal(dtype: torch.dtype, *shapes: tuple[int, ...]) -> tuple[Tensor, ...]:
    random = seeded()
    return tuple(torch.randn(shape, generator=random).to(dtype) for shape in shapes)


def floats(dtype: torch.dtype, *shapes: tuple[int, ...], **kwargs: Any) -> Callable[[], Call]:
    return lambda: (normal(dtype, *shapes), dict(kwargs))


def wide(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, F32))


def through_pointer(x: Tensor, strides: tuple[int, ...]) -> Tensor:
    """What a kernel reads if it takes the address of `x` and assumes these strides."""
    start = int(x.storage_offset())
    left = x.untyped_storage().nbytes() // x.element_size() - start
    memory = F.pad(x.detach().as_strided((left,), (1,), start), (0, x.numel() + max(strides)))
    return memory.as_strided(x.shape, strides)


def as_dense(x: Tensor) -> Tensor:
    return through_pointer(x, torch.empty(x.shape, device="meta").stride())


def custom(forward: Kernel, backward: Kernel, *args: Any) -> Any:
    """Calls `forward`, with gradients from `backward(incoming, *args)`."""

    class Op(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *inputs: Any) -> Any:
            return forward(*inputs)

        @staticmethod
        def backward(ctx: Any, *incoming: Any) -> Any:
            pairs = zip(backward(incoming[0], *args), args, strict=True)
            return tuple(g if g is None else g.to(x.dtype) for g, x in pairs)

    op: Any = Op
    return op.apply(*args)


# These bugs need another layout.


def scale_columns(x: Tensor, w: Tensor, *, bug: bool) -> Any:
    assert x.ndim == 2 and w.shape == x.shape[1:]

    def backward(g: Tensor, x: Tensor, w: Tensor) -> Any:
        g = (through_pointer(g, x.stride()) if bug else g).float()
        return g * w, (g * x).sum(0)

    return custom(torch.mul, backward, x.contiguous(), w)


def token_losses(logits: Tensor, target: Tensor) -> Tensor:
    picked = logits.float().gather(1, target.clamp(min=0)[:, None])[:, 0]
    return (logits.float().logsumexp(1) - picked) * (target != -100)


def token_gradients(logits: Tensor, target: Tensor) -> Tensor:
    hot = F.one_hot(target.clamp(min=0), logits.shape[1])
    return (logits.float().softmax(1) - hot) * (target != -100)[:, None]


def check_labels(logits: Tensor, target: Tensor) -> None:
    assert logits.ndim == 2 and target.shape == logits.shape[:1]
    assert ((target == -100) | (target >= 0) & (target < logits.shape[1])).all()


def loss_per_token(logits: Tensor, target: Tensor, *, bug: bool) -> Any:
    check_labels(logits, target)

    def backward(g: Tensor, logits: Tensor, target: Tensor) -> Any:
        return token_gradients(logits, target) * (as_dense(g) if bug else g)[:, None], None

    return custom(token_losses, backward, logits, target)


def labelled(dtype: torch.dtype, ignored: int = 0, **kwargs: Any) -> Call:
    target = torch.randint(1024, (32,), generator=seeded(1))
    target[:ignored] = -100
    return (*normal(dtype, (32, 1024)), target), kwargs


def rms_reference(x: Tensor, w: Tensor, eps: float) -> Tensor:
    return w * (wide(x) * (wide(x).square().mean(-1, keepdim=True) + eps).rsqrt()).to(x.dtype)


def rms_norm(x: Tensor, w: Tensor, eps: float, *, bug: bool) -> Any:
    assert w.shape == x.shape[-1:]

    def forward(x: Tensor, w: Tensor) -> Tensor:
        return F.rms_norm(x.float(), w.shape, w.float(), eps).to(x.dtype)

    def backward(g: Tensor, x: Tensor, w: Tensor) -> Any:
        rows, dy = x.reshape(-1, len(w)), g.reshape(-1, len(w)).float()
        rows = (through_pointer(rows, (rows.stride(0), 1)) if bug else rows).float()
        inverse = (rows.square().mean(1, keepdim=True) + eps).rsqrt()
        unit, d = rows * inverse, dy * w
        dx = inverse * (d - unit * (d * unit).mean(1, keepdim=True))
        return dx.reshape(x.shape), (dy * unit).sum(0)

    return custom(forward, backward, x, w)


def every_other_column() -> Call:
    x, w = normal(BF16, (32, 1024), (512,))
    return (x[:, ::2], w), {"eps": 1e-6}


def silu_reference(x: Tensor) -> Tensor:
    return F.silu(x[..., : x.shape[-1] // 2]) * x[..., x.shape[-1] // 2 :]


def silu_and_mul(x: Tensor, *, bug: bool) -> Tensor:
    assert x.shape[-1] % 2 == 0
    gate, up = (as_dense(x) if bug else x).float().chunk(2, -1)
    return (gate * gate.sigmoid() * up).to(x.dtype)


def matmul_into(a: Tensor, b: Tensor, out: Tensor, *, bug: bool) -> Tensor:
    assert out.shape == (len(a), b.shape[1])
    (out.contiguous() if bug else out).copy_(a.float() @ b.float())
    return out


def with_output(columns: int) -> Call:
    out = torch.zeros(128, columns, dtype=F16)[:, :128]
    return (*normal(F16, (128, 128), (128, 128)), out), {}


# These bugs need another size.


def spare_lanes(n: int) -> int:
    return (1 << (n - 1).bit_length()) - n


def layer_norm(x: Tensor, w: Tensor, b: Tensor, *, bug: bool) -> Tensor:
    n = x.shape[-1]
    assert w.shape == b.shape == (n,)
    block = F.pad(x.float(), (0, spare_lanes(n)))
    centred = block - block.sum(-1, keepdim=True) / n
    variance = (centred if bug else centred[..., :n]).square().sum(-1, keepdim=True) / n
    return (centred[..., :n] * (variance + 1e-5).rsqrt() * w + b).to(x.dtype)


def group_norm(x: Tensor, groups: int, w: Tensor, b: Tensor, *, bug: bool) -> Tensor:
    assert groups > 0 and x.shape[1] % groups == 0 and w.shape == b.shape == x.shape[1:2]
    h, size = x.float().flatten(2), x.shape[1] // groups
    out, count = torch.empty_like(h), size * h.shape[2]
    for start in range(0, x.shape[1], size):
        lanes = slice(start, start + size + (spare_lanes(size) if bug else 0))
        centred = h[:, lanes] - h[:, lanes].sum((1, 2), keepdim=True) / count
        variance = centred.square().sum((1, 2), keepdim=True) / count
        out[:, lanes] = centred * (variance + 1e-5).rsqrt() * w[lanes, None] + b[lanes, None]
    return out.reshape(x.shape).to(x.dtype)


def grouped(channels: int) -> Call:
    x, w, b = normal(F16, (4, channels, 8, 8), (channels,), (channels,))
    return (x, 16, w, b), {}


def scatter_reference(x: Tensor, bias: Tensor, index: Tensor) -> Tensor:
    return x.new_zeros(8).scatter_add(0, index, x + bias)


def scatter_biased(x: Tensor, bias: Tensor, index: Tensor, *, bug: bool) -> Tensor:
    assert x.shape == index.shape and ((index >= 0) & (index < 8)).all()
    spare = (0, spare_lanes(len(x)) if bug else 0)
    sums = torch.zeros(8, dtype=F32).index_add(0, F.pad(index, spare), F.pad(x, spare) + bias)
    return sums.to(x.dtype)


def scattered(n: int) -> Call:
    return (*normal(F32, (n,), (1,)), torch.randint(8, (n,), generator=seeded(1))), {}


def conv_reference(x: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
    width = w.shape[1]
    y = F.conv1d(F.pad(x.mT, (width - 1, 0)), w[:, None], groups=len(w)).mT
    return y, F.pad(x.mT, (width, 0))[..., -width:]


def causal_conv(x: Tensor, w: Tensor, *, bug: bool) -> tuple[Tensor, Tensor]:
    assert x.ndim == 3 and x.shape[2] == len(w)
    h, tokens, width = x.float(), x.shape[1], w.shape[1]
    y = (F.pad(h, (0, 0, width - 1, 0)).unfold(1, width, 1) * w.float()).sum(-1)

    def backward(g: Tensor, h: Tensor) -> Any:
        shift = max(0, width - 1 - tokens) if bug else 0
        return (F.pad(g, (tokens, 0))[..., width - shift :][..., :tokens].mT,)

    state = custom(lambda h: F.pad(h.mT, (width, 0))[..., -width:].clone(), backward, h)
    return y.to(x.dtype), state.to(x.dtype)


def multiply(a: Tensor, b: Tensor, *, bug: bool) -> Tensor:
    assert a.shape == b.shape
    out = (a.float() * b.float()).flatten()
    if bug:
        out[4096 * 256 :] = 0
    return out.reshape(a.shape).to(a.dtype)


# These bugs need other integers.


def select_rows(x: Tensor, index: Tensor, *, bug: bool) -> Any:
    assert index.ndim == 1 and ((index >= 0) & (index < len(x))).all()

    def backward(g: Tensor, x: Tensor, index: Tensor) -> Any:
        return torch.zeros(x.shape).index_put((index,), g.float(), accumulate=not bug), None

    return custom(lambda x, index: x[index], backward, x, index)


def selected(unique: bool, low: int = 0) -> Call:
    index = torch.randint(low, 128, (64,), generator=seeded(1))
    return (*normal(F32, (128, 64)), index.unique() if unique else index), {}


def mean_loss(logits: Tensor, target: Tensor, *, bug: bool) -> Tensor:
    check_labels(logits, target)
    count = len(target) if bug else (target != -100).sum()
    return (token_losses(logits, target).sum() / count).to(logits.dtype)


def gather(x: Tensor, index: Tensor, *, bug: bool) -> Any:
    assert ((index >= -len(x)) & (index < len(x))).all()

    def backward(g: Tensor, x: Tensor, index: Tensor) -> Any:
        # A row before the start of the buffer is lost.
        kept = index >= (0 if bug else -len(x))
        return torch.zeros(x.shape).index_add(0, index[kept] % len(x), g[kept].float()), None

    return custom(lambda x, index: x[index % len(x)], backward, x, index)


def store_reference(keys: Tensor, pool: Tensor, slots: Tensor) -> Tensor:
    pool[-1, slots[slots >= 0]] = keys[slots >= 0]
    return pool


def store_keys(keys: Tensor, pool: Tensor, slots: Tensor, *, bug: bool) -> Tensor:
    """Writes to the last layer's cache, which lies just after that of the layer before."""
    assert slots.shape == keys.shape[:1] and keys.shape[1:] == pool.shape[2:]
    size = pool.shape[1]
    for key, slot in zip(keys, slots.tolist(), strict=True):
        row = (len(pool) - 1) * size + slot
        if slot < size and (row if bug else slot) >= 0:
            pool[row // size, row % size] = key
    return pool


def reserved_reference(keys: Tensor, pool: Tensor, slots: Tensor) -> Tensor:
    pool[-1, slots[slots != 0]] = keys[slots != 0]
    return pool


def store_unreserved(keys: Tensor, pool: Tensor, slots: Tensor, *, bug: bool) -> Tensor:
    assert slots.shape == keys.shape[:1] and ((slots >= 0) & (slots < pool.shape[1])).all()
    for key, slot in zip(keys, slots.tolist(), strict=True):
        if bug or slot != 0:
            pool[-1, slot] = key
    return pool


def stored(padding: int | None = None) -> Call:
    slots = torch.randperm(256, generator=seeded(1))[:32]
    if padding is not None:
        slots[-4:] = padding
    return (*normal(BF16, (32, 64), (2, 256, 64)), slots), {}


# These bugs need another flag or scalar.


def addmv(y: Tensor, a: Tensor, x: Tensor, *, beta: float, alpha: float, bug: bool) -> Tensor:
    assert a.shape == (*y.shape, *x.shape)
    dots = (a.float() * x.float()).sum(1) * (1 if bug else alpha)
    return (dots + beta * y.float() if beta else dots).to(y.dtype)


def hide_future(scores: Tensor, causal: bool) -> Tensor:
    future = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
    return scores.masked_fill(future, -inf) if causal else scores


def softmax(x: Tensor, causal: bool, *, bug: bool) -> Tensor:
    h = hide_future(x.float(), causal and not bug)
    e = (h - h.amax(-1, keepdim=True)).exp()
    return (e / e.sum(-1, keepdim=True)).to(x.dtype)


def scaled_reference(logits: Tensor, target: Tensor, logit_scale: float) -> Tensor:
    return F.cross_entropy(wide(logits) * logit_scale, target)


def scaled_loss(logits: Tensor, target: Tensor, logit_scale: float, *, bug: bool) -> Tensor:
    return mean_loss(logits.float() * (1 if bug else logit_scale), target, bug=False)


def attention_reference(q: Tensor, k: Tensor, v: Tensor, causal: bool, scale: float) -> Tensor:
    return wide(hide_future(q @ k.mT * scale, causal)).softmax(-1).to(v.dtype) @ v


def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool, scale: float, *, bug: bool) -> Any:
    assert q.shape == k.shape == v.shape and q.shape[-1] in (16, 32, 64, 128, 256)
    assert q.shape[-2] % 128 == 0

    def weights(q: Tensor, k: Tensor) -> Tensor:
        return hide_future(q @ k.mT * scale, causal).softmax(-1)

    def backward(g: Tensor, q: Tensor, k: Tensor, v: Tensor) -> Any:
        p = weights(q, k)
        delta = (g * (p @ v)).sum(-1, keepdim=True)
        # The mechanism is inferred from the symptom.
        p = p.tril() if bug else p
        ds = p * (g @ v.mT - delta) * scale
        return ds @ k, ds.mT @ q, p.mT @ g

    out = custom(lambda q, k, v: weights(q, k) @ v, backward, q.float(), k.float(), v.float())
    return out.to(q.dtype)


def reduced_loss(logits: Tensor, target: Tensor, reduction: str, *, bug: bool) -> Any:
    check_labels(logits, target)
    assert reduction in ("mean", "sum", "none")
    count = (target != -100).sum() if reduction == "mean" else torch.tensor(1)

    def forward(logits: Tensor, target: Tensor) -> Tensor:
        losses = token_losses(logits, target)
        return losses if reduction == "none" else losses.sum() / count

    def backward(g: Tensor, logits: Tensor, target: Tensor) -> Any:
        # The mechanism is inferred from the symptom.
        factor = g.flatten()[0] if bug else g.reshape(-1, 1)
        return token_gradients(logits, target) * factor / count.clamp(min=1), None

    return custom(forward, backward, logits, target)


def both(kernel: Kernel) -> tuple[Kernel, Kernel]:
    """The kernel before and after its fix."""
    return partial(kernel, bug=True), partial(kernel, bug=False)


BUGS = [
    Bug(
        "gradient read with the input's strides",
        "layout",
        "https://github.com/pytorch/pytorch/issues/194719",
        "The backward pass steps through the incoming gradient by the input's row stride.",
        torch.mul,
        *both(scale_columns),
        floats(F32, (16, 256), (256,)),
        floats(F32, (16, 256), (256,)),
        True,
        lambda g: torch.cat([g, -g], 1)[:, : g.shape[1]],
    ),
    Bug(
        "broadcast gradient of a loss",
        "layout",
        "https://github.com/ROCm/TransformerEngine/pull/623",
        "The backward pass reads one value per row from a gradient that stores only one.",
        lambda logits, target: F.cross_entropy(wide(logits), target, reduction="none"),
        *both(loss_per_token),
        partial(labelled, BF16),
        partial(labelled, BF16),
        True,
        lambda g: g.new_ones(()).expand(g.shape),
    ),
    Bug(
        "RMS norm's backward ignores the column stride",
        "layout",
        "https://github.com/ByteDance-Seed/VeOmni/pull/958",
        "Only the backward pass takes the saved input's columns to be adjacent.",
        rms_reference,
        *both(rms_norm),
        floats(BF16, (32, 512), (512,), eps=1e-6),
        every_other_column,
        True,
    ),
    Bug(
        "gated SiLU of a split tensor",
        "layout",
        "https://github.com/vllm-project/vllm/pull/3324",
        "The kernel reads a slice of a fused projection as if it were dense.",
        silu_reference,
        *both(silu_and_mul),
        floats(F16, (32, 1024)),
        lambda: ((normal(F16, (32, 2048))[0][:, :1024],), {}),
    ),
    Bug(
        "matmul into a slice",
        "layout",
        "https://github.com/pytorch/pytorch/issues/104832",
        "An output that is not contiguous is left as it was.",
        lambda a, b, out: out.copy_(a @ b),
        *both(matmul_into),
        partial(with_output, 128),
        partial(with_output, 256),
    ),
    Bug(
        "padding in layer norm's variance",
        "size",
        "https://github.com/triton-lang/triton/issues/9838",
        "Each lane past the end of the row adds the squared mean to the variance's sum.",
        lambda x, w, b: F.layer_norm(x, w.shape, w, b),
        *both(layer_norm),
        floats(F16, (32, 512), (512,), (512,)),
        floats(F16, (32, 17), (17,), (17,)),
    ),
    Bug(
        "group norm reads the next group",
        "size",
        "https://github.com/flagos-ai/FlagGems/pull/4985",
        "A group whose size is no power of two takes in channels of its neighbour.",
        F.group_norm,
        *both(group_norm),
        partial(grouped, 64),
        partial(grouped, 48),
    ),
    Bug(
        "unmasked atomic add",
        "size",
        "https://github.com/pytorch/pytorch/issues/178871",
        "Lanes past the end of the input still add the broadcast bias to the output.",
        scatter_reference,
        *both(scatter_biased),
        partial(scattered, 64),
        partial(scattered, 40),
    ),
    Bug(
        "convolution state of a short chunk",
        "size",
        "https://github.com/fla-org/flash-linear-attention/issues/1140",
        "With one or two tokens, the final state's gradient is taken from the wrong slots.",
        conv_reference,
        *both(causal_conv),
        floats(F32, (2, 64, 128), (128, 4)),
        floats(F32, (2, 2, 128), (128, 4)),
        True,
    ),
    Bug(
        "a capped grid",
        "size",
        "https://github.com/ROCm/MIOpen/issues/2314",
        "Elements beyond 4096 workgroups of 256 threads are never computed.",
        torch.mul,
        *both(multiply),
        floats(F32, (1, 16, 1024), (1, 16, 1024)),
        floats(F32, (1, 1, 2**20 + 1), (1, 1, 2**20 + 1)),
    ),
    Bug(
        "repeated rows overwrite their gradient",
        "integer",
        "https://github.com/flagos-ai/FlagGems/pull/359",
        "The backward pass stores where it should add, and its test removes duplicates.",
        lambda x, index: x.index_select(0, index),
        *both(select_rows),
        partial(selected, True),
        partial(selected, False),
        True,
    ),
    Bug(
        "the mean counts ignored labels",
        "integer",
        "https://github.com/flagos-ai/FlagGems/pull/73",
        "Labels equal to the default ignore index still count in the mean's divisor.",
        F.cross_entropy,
        *both(mean_loss),
        partial(labelled, F32),
        partial(labelled, F32, 8),
    ),
    Bug(
        "gradient of a negative index",
        "integer",
        "https://github.com/microsoft/onnxruntime/pull/7752",
        "The forward pass counts negative indices from the end, but the backward pass does not.",
        lambda x, index: x[index],
        *both(gather),
        partial(selected, False),
        partial(selected, False, -128),
        True,
    ),
    Bug(
        "a padded token is cached",
        "integer",
        "https://github.com/NVIDIA/TensorRT-LLM/pull/18673",
        "Slot -1 is not skipped, so its key lands just before the start of the cache.",
        store_reference,
        *both(store_keys),
        stored,
        partial(stored, -1),
    ),
    Bug(
        "the reserved slot is overwritten",
        "integer",
        "https://github.com/sgl-project/sglang/pull/32477",
        "Padding rows that point to the reserved slot 0 are written to the cache.",
        reserved_reference,
        *both(store_unreserved),
        stored,
        partial(stored, 0),
    ),
    Bug(
        "a fast GEMV drops alpha",
        "flag",
        "https://github.com/pytorch/pytorch/pull/136371",
        "A fast path that is only right for an alpha of 1 is taken for any alpha.",
        torch.addmv,
        *both(addmv),
        floats(F16, (128,), (128, 256), (256,), beta=1.0, alpha=1.0),
        floats(F16, (128,), (128, 256), (256,), beta=1.0, alpha=0.5),
    ),
    Bug(
        "softmax ignores causal",
        "flag",
        "https://github.com/facebookresearch/xformers/pull/212",
        "The fallback accepts the causal flag and applies no mask.",
        lambda x, causal: hide_future(x, causal).softmax(-1),
        *both(softmax),
        floats(F16, (4, 128, 128), causal=False),
        floats(F16, (4, 128, 128), causal=True),
    ),
    Bug(
        "a fused loss drops the logit scale",
        "flag",
        "https://github.com/unslothai/unsloth/pull/11277",
        "The scale of the logits never reaches the fused loss.",
        scaled_reference,
        *both(scaled_loss),
        partial(labelled, BF16, logit_scale=1.0),
        partial(labelled, BF16, logit_scale=0.0625),
    ),
    Bug(
        "attention's backward is always causal",
        "flag",
        "https://github.com/triton-lang/triton/issues/4174",
        "The gradients are right only when the causal flag is set.",
        attention_reference,
        *both(attention),
        floats(F16, *[(1, 2, 128, 64)] * 3, causal=True, scale=0.125),
        floats(F16, *[(1, 2, 128, 64)] * 3, causal=False, scale=0.125),
        True,
    ),
    Bug(
        "gradient of an unreduced loss",
        "flag",
        "https://github.com/linkedin/Liger-Kernel/issues/968",
        "Without a reduction, every token's gradient is weighted like the first token's.",
        lambda logits, target, reduction: F.cross_entropy(
            wide(logits), target, reduction=reduction
        ),
        *both(reduced_loss),
        partial(labelled, BF16, reduction="mean"),
        partial(labelled, BF16, reduction="none"),
        True,
    ),
]


def is_float(x: Any) -> bool:
    return isinstance(x, Tensor) and x.is_floating_point()


def outputs(bug: Bug, kernel: Kernel, witness: bool = False, exact: bool = False) -> list[Tensor]:
    """The results of one call, followed by the gradients if the case has any."""
    args, kwargs = (bug.witness if witness else bug.example)()
    args = tuple(x.double() if exact and is_float(x) else x for x in args)
    leaves = [x.requires_grad_() for x in args if bug.backward and is_float(x)]
    got = kernel(*args, **kwargs)
    results = list(got) if isinstance(got, tuple) else [got]
    if leaves:
        # Every type holds these values exactly, so that all sides get the same gradient.
        incoming = [torch.randn(y.shape, generator=seeded(2)).to(BF16).to(y.dtype) for y in results]
        incoming = [bug.witness_gradient(g) if witness else g for g in incoming]
        results += torch.autograd.grad(results, leaves, incoming)
    return [y.detach() for y in results]


def by_plain_rule(rule: Kernel, bug: Bug, kernel: Kernel) -> None:
    def pick(plain: Tensor, exact: Tensor, precision: Tensor) -> Tensor:
        return exact if precision.dtype == torch.float64 else plain

    sides = outputs(bug, bug.reference), outputs(bug, bug.reference, exact=True)
    for got, plain, exact in zip(outputs(bug, kernel), *sides, strict=True):
        rule(got, partial(pick, plain, exact), [torch.zeros(())])


def by_assert_matches(bug: Bug, kernel: Kernel, explore: bool = False) -> None:
    args, kwargs = bug.example()
    fp.assert_matches(kernel, bug.reference, args, kwargs, backward=bug.backward, explore=explore)


RULES: dict[str, Callable[[Bug, Kernel], None]] = {
    "assert_close": partial(by_plain_rule, by_assert_close),
    "twice its error": partial(by_plain_rule, by_twice_its_error),
    "assert_matches": by_assert_matches,
    "explore=True": partial(by_assert_matches, explore=True),
}


def verdict(rule: str, bug: Bug, kernel: Kernel) -> str:
    try:
        RULES[rule](bug, kernel)
    except AssertionError:
        return "fails"
    except ValueError:
        return "no verdict"
    return "passes"


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    totals = {row: Counter[str]() for row in ("caught", "missed", "false alarm", "no verdict")}
    print(f"| bug | kind | {' | '.join(RULES)} |\n|{' --- |' * (2 + len(RULES))}")
    for bug in BUGS:
        cells = []
        for rule in RULES:
            buggy, fixed = verdict(rule, bug, bug.buggy), verdict(rule, bug, bug.fixed)
            # A rule that also rejects the fixed kernel has not caught the bug.
            if fixed == "fails":
                cell = "false alarm"
            elif "no verdict" in (buggy, fixed):
                cell = "no verdict"
            else:
                cell = "caught" if buggy == "fails" else "missed"
            totals[cell][rule] += 1
            cells.append(cell)
        print(f"| [{bug.name}]({bug.source}) | {bug.kind} | {' | '.join(cells)} |")
    for row, counts in totals.items():
        print(f"| {row}, of {len(BUGS)} | | {' | '.join(str(counts[rule]) for rule in RULES)} |")


if __name__ == "__main__":
    main()
