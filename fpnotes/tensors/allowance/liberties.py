"""What any kernel for a call's types has to do, however precisely the reference works.

A tensor core takes narrow operands, and cuts its total off after each step. `compute=` grants
none of this.
"""

from collections.abc import Iterable
from typing import NamedTuple

from fpnotes.tensors.allowance.operations import PRECISIONS, Precision, TensorCore

# What the total may lose with each term, toward zero. A step of 16 terms cuts it to f32, and cuts
# each term off too. With fp8 operands, a step of 32 terms cuts it to 14 bits.
LEAN_IN_F32 = 2.0**-23 / 16
LEAN_IN_FP8 = 2.0**-15 / 32
CUT_IN_FP8 = 2.0**-9  # Even a total that is moved to f32 every 128 terms loses this much.
CUT_TO_TF32 = 2.0**-10  # Some kernels cut the low bits off both operands, and do not round.
# Kernels shift an exponent by a running maximum or a running sum, which are larger than it is. A
# scan in chunks does, and so loses about so many roundoffs in each exponential.
SHIFTED_EXPONENT = 16


class Origin(NamedTuple):
    """What an array was made from."""

    narrow: Precision | None = None  # the coarsest 16-bit type among those arguments
    has_fp8: bool = False  # It holds values of 8 bits or fewer, perhaps times a scale.
    is_computed: bool = False  # Otherwise its values were given, and at most moved or widened.


def of_a_type(name: str, width: int) -> Origin:
    """For an argument. Kernels widen fp8 to bf16 for all but a matmul's operands."""
    if width <= 8:
        return Origin(PRECISIONS["bf16"], has_fp8=True)
    return Origin(PRECISIONS["bf16" if name == "bfloat16" else "f16"] if width == 16 else None)


def joined(origins: Iterable[Origin]) -> Origin:
    narrow, has_fp8, is_computed = zip(Origin(), *origins)
    return Origin(min(filter(None, narrow), default=None), any(has_fp8), any(is_computed))


def tensor_core(operands: list[Origin], permits_tf32: bool = False) -> TensorCore | None:
    """For a matmul or a convolution. None, if nothing lets it use one."""
    narrow, tf32 = joined(operands).narrow, PRECISIONS["tf32"] if permits_tf32 else None
    if not narrow and not tf32:
        return None
    rounded = [narrow if narrow and x.is_computed else tf32 for x in operands]
    if sum(x.has_fp8 for x in operands) > 1:
        return TensorCore(rounded, LEAN_IN_FP8, CUT_IN_FP8)
    return TensorCore(rounded, LEAN_IN_F32, 0 if narrow else CUT_TO_TF32)
