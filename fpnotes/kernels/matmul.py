"""Matrix products, with each sum made in a stated order, so that every processor agrees."""

import numpy as np

from fpnotes.kernels.reduce import fold
from fpnotes.kernels.tensor_core import hopper
from fpnotes.numbers.rounding import round_to
from fpnotes.numbers.types import Array, TypeLike

CORES = 32  # of the machine that `adaptive` tries to keep busy


@np.errstate(all="ignore")
def dots(a: Array, b: Array, accumulate: TypeLike = "f32") -> Array:
    """For each row of `a` and column of `b`, the products added up from left to right."""
    products = a.astype(np.float32)[:, None, :] * b.astype(np.float32).T
    return fold(round_to(products, accumulate), "sum")


def plain(a: Array, b: Array) -> Array:
    """Accumulate in f32, and round once to the type of the inputs."""
    return round_to(dots(a, b), a.dtype)


def narrow_accumulator(a: Array, b: Array) -> Array:
    """Accumulate in the type of the inputs."""
    return dots(a, b, accumulate=a.dtype)


def to_tf32(x: Array) -> Array:
    """Keep 11 significant bits of an f32, as f16 does, and all of its range."""
    fraction, exponent = np.frexp(x)
    return np.ldexp(fraction.astype(np.float16).astype(np.float32), exponent)


def tf32(a: Array, b: Array) -> Array:
    """f32 in and f32 out, but the inputs are rounded on the way."""
    return plain(to_tf32(a), to_tf32(b))


def narrow_split_k(a: Array, b: Array, parts: int = 4) -> Array:
    """Each part of the sum is stored in the result's type."""
    pieces = zip(np.array_split(a, parts, axis=1), np.array_split(b, parts))
    partials = [round_to(dots(x, y), a.dtype) for x, y in pieces]
    return round_to(fold(np.stack(partials, axis=-1).astype(np.float32), "sum"), a.dtype)


def split_k(a: Array, b: Array, parts: int = 4) -> Array:
    """Each part of the sum stays f32."""
    pieces = zip(np.array_split(a, parts, axis=1), np.array_split(b, parts))
    partials = [dots(x, y) for x, y in pieces]
    return round_to(fold(np.stack(partials, axis=-1).astype(np.float32), "sum"), a.dtype)


def adaptive(a: Array, b: Array) -> Array:
    """With fewer rows than cores, split each sum among the cores that would stand idle."""
    return split_k(a, b, parts=max(CORES // len(a), 1))


def invariant(a: Array, b: Array) -> Array:
    """A row's result does not depend on the other rows."""
    return split_k(a, b, parts=4)


def drops_last_four(a: Array, b: Array) -> Array:
    """A loop that stops four terms early."""
    return plain(a[:, :-4], b[:-4])


def short_accumulator(a: Array, b: Array) -> Array:
    """The fp8 matrix unit of an H100. It adds 32 products at a time, and keeps 14 bits."""
    return hopper(a, b, 0, "e4m3")


def promoted(a: Array, b: Array) -> Array:
    """After every 128 terms, add the short accumulator to an f32 total, and start it afresh."""
    starts = range(0, len(b), 128)
    partials = [short_accumulator(a[:, i : i + 128], b[i : i + 128]) for i in starts]
    return fold(np.stack(partials, axis=-1), "sum")
