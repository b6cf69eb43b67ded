"""The rule for each of torch's ops, by its name. Importing this imports torch."""

import math
import re
from functools import cache
from typing import Any

from fpnotes.tensors.allowance.operations import Rule, rules_by_name

# Any other op is taken apart if torch can do that. If not, it is a function of single elements
# where torch says so, or else it is not seen.
RULES = rules_by_name(
    {
        Rule.MOVE: """
            clone copy _to_copy cat stack where masked_fill masked_scatter masked_select fill zero
            maximum minimum fmax fmin amax amin aminmax clamp clamp_min clamp_max relu hardtanh
            threshold threshold_backward hardtanh_backward abs neg sign sgn signbit copysign isnan
            isinf isposinf isneginf nan_to_num frexp ldexp complex logical_and logical_or
            logical_not logical_xor any all constant_pad_nd reflection_pad1d reflection_pad2d
            reflection_pad3d replication_pad1d replication_pad2d replication_pad3d index
            _unsafe_index index_select gather take embedding index_copy index_fill index_put
            _index_put_impl _unsafe_index_put put scatter scatter_reduce index_reduce select_scatter
            slice_scatter diagonal_scatter as_strided_scatter select_backward slice_backward
            diagonal_backward diag_embed flip roll rot90 repeat tril triu im2col pixel_shuffle
            pixel_unshuffle channel_shuffle max_unpool2d max_unpool3d upsample_nearest1d
            upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d
            _upsample_nearest_exact2d _upsample_nearest_exact3d lift_fresh_copy zeros_like ones_like
            full_like new_zeros new_ones new_full""",
        Rule.DISCONTINUITY: """
            round floor ceil trunc frac eq ne lt le gt ge bucketize searchsorted nonzero
            count_nonzero isin histc _unique2 unique_dim unique_consecutive""",
        Rule.SELECTION: """
            max min argmax argmin topk sort kthvalue median nanmedian cummax cummin
            max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool2d
            adaptive_max_pool3d""",
        Rule.ADDITION: "add sub rsub",
        Rule.MULTIPLICATION: "mul",
        Rule.DIVISION: "div reciprocal",
        Rule.REMAINDER: "remainder fmod floor_divide",
        Rule.FUNCTION: """
            sqrt rsqrt log log1p log10 sin cos tan tanh erf erfc erfinv atan atan2 polar""",
        Rule.EXPONENTIAL: "exp expm1 sigmoid",
        Rule.EXP2: "exp2",
        Rule.LOG2: "log2",
        Rule.POWER: "pow",
        Rule.REDUCTION: "sum nansum cumsum",
        Rule.MATMUL: "mm bmm mv dot vdot addmm baddbmm addmv",
        Rule.CONTRACTION: "addbmm _grouped_mm convolution _convolution convolution_backward",
        Rule.SUM: """
            trace bincount index_add
            scatter_add embedding_dense_backward col2im unfold_backward avg_pool2d avg_pool3d
            _adaptive_avg_pool2d _adaptive_avg_pool3d avg_pool2d_backward avg_pool3d_backward
            _adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward
            max_pool2d_with_indices_backward max_pool3d_with_indices_backward
            adaptive_max_pool2d_backward adaptive_max_pool3d_backward reflection_pad1d_backward
            reflection_pad2d_backward reflection_pad3d_backward replication_pad1d_backward
            replication_pad2d_backward replication_pad3d_backward upsample_nearest1d_backward
            upsample_nearest2d_backward upsample_nearest3d_backward upsample_linear1d_backward
            upsample_bilinear2d_backward upsample_bicubic2d_backward upsample_trilinear3d_backward
            _embedding_bag _embedding_bag_forward_only _embedding_bag_dense_backward""",
        Rule.PRODUCT: "prod cumprod",
        Rule.LOG_SUM: "logcumsumexp",
    }
)

# What an argument `reduce` makes of a scatter.
_REDUCING = {
    "sum": Rule.SUM,
    "add": Rule.SUM,
    "mean": Rule.SUM,
    "prod": Rule.PRODUCT,
    "multiply": Rule.PRODUCT,
}
_POOLS = {"avg_pool2d": 2, "avg_pool3d": 3}  # and their axes
_ADAPTIVE_POOLS = {"_adaptive_avg_pool2d": 2, "_adaptive_avg_pool3d": 3}

CASTS = {"_to_copy", "copy"}
UNINITIALIZED = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
# They leave most elements of their first operand as they are.
SCATTERS = {"index_add", "index_put", "_index_put_impl", "scatter_add", "scatter_reduce"}

_FUSED = re.compile(
    "attention|scaled_mm|grouped_mm|cudnn|miopen|mkldnn|triton|cslt|semi_structured|mixed_dtypes"
)
_PLAIN_ATTENTION = re.compile("_for_cpu|_native_")  # torch compiles these for each float type.


@cache
def is_fused(name: str) -> bool:
    """Is it a kernel for a few narrow types? Such a one may accept float64, and return garbage."""
    return bool(_FUSED.search(name)) and not _PLAIN_ATTENTION.search(name)


def rule_of(name: str, arguments: dict[str, Any]) -> Rule | None:
    """Some ops are of several kinds, and an argument says which."""
    rule = RULES.get(name)
    if rule is Rule.MOVE and arguments.get("accumulate"):
        return Rule.SUM
    if rule is Rule.MOVE and "reduce" in arguments:
        return _REDUCING.get(arguments["reduce"], Rule.MOVE)
    if rule is Rule.DIVISION and arguments.get("rounding_mode"):
        return Rule.REMAINDER
    if rule is Rule.SELECTION and arguments.get("stable"):
        return Rule.DISCONTINUITY  # A stable sort says how ties are broken.
    return rule


def axes_of(arguments: dict[str, Any]) -> tuple[int, ...]:
    """Those along which a reduction or a selection works."""
    ndim, dim = arguments["self"].ndim, arguments.get("dim")
    axes = [dim] if isinstance(dim, int) else dim or range(ndim)
    return tuple(axis % ndim for axis in axes) if ndim else ()


def averaged_terms(name: str, arguments: dict[str, Any]) -> int:
    """The number of terms in each result, for an op that divides by it."""
    if name in _POOLS:
        window = arguments["kernel_size"]
        return int(math.prod(window) ** (_POOLS[name] // len(window)))
    if name in _ADAPTIVE_POOLS:
        area = math.prod(arguments["self"].shape[-_ADAPTIVE_POOLS[name] :])
        return int(math.ceil(area / max(math.prod(arguments["output_size"]), 1)))
    return int(arguments["index"].numel()) if arguments.get("reduce") == "mean" else 0
