"""What a recording holds. Importing this imports torch.

Each storage of the real run has a numbered buffer, in float64 if it holds floats. A tensor is a
slot: a strided view of a buffer. So views need no rules, and an op in place is a copy to a slot.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fpnotes.tensors.allowance.operations import Rounding, Rule
from fpnotes.tensors.shadow.views import Slot, as_reals

SAMPLED = 64  # elements of each real result are kept


class Buffer(NamedTuple):
    size: int
    dtype: torch.dtype
    device: torch.device

    def zeros(self) -> Tensor:
        return torch.zeros(self.size, dtype=self.dtype, device=self.device)


@dataclass
class Given:
    """A buffer that no op made: an argument, a parameter or a constant."""

    values: Tensor  # They may be narrower than the buffer, which saves memory.
    dtype: torch.dtype  # its real one
    unseen: str = ""  # what made it, if that was hidden from us


@dataclass(eq=False)
class Primitive:
    """An op that has a rule. It changes no buffer, and each of its results is a new one."""

    function: Callable[..., Any]
    rule: Rule
    args: Any  # with a slot for each tensor
    kwargs: dict[str, Any]
    reads: list[Slot]
    results: list[Slot]
    in_float64: bool  # the real op was
    nan_ends: tuple[float, float] | None = None  # of the type that it converts to
    rounds_constants: bool = False  # the Python floats among its arguments are operands
    axes: tuple[int, ...] = ()
    terms: int = 0
    is_a_copy: bool = False  # In float64, its result has its operand's values and layout.
    in_backward: bool = False
    permits_tf32: bool = False  # torch's flags do, for this sum of products
    unseen: str = ""
    cache: dict[str, Any] = field(default_factory=dict)
    constant: list[Tensor] | None = None  # its results in any run whose noise does not reach it


class RealOp(NamedTuple):
    """One op of the reference, as it really ran."""

    name: str
    line: str  # of the user's source, if it has one
    occurrence: tuple[Any, int]  # the op, and how often it had run before
    rule: Rule | None
    reads: tuple[int, ...]  # buffers
    takes_floats: bool

    def __str__(self) -> str:
        return f"{self.name} at {self.line}" if self.line else self.name


@dataclass(eq=False)
class Store:
    """Copies one slot to another. If it stands for a real op's result, it says what that lost."""

    source: Slot
    target: Slot
    replaces: bool = False  # the two are one slot, which is all of a new buffer
    rounding: Rounding | None = None
    op: RealOp | None = None
    index: int = 0  # among the op's results
    dtype: torch.dtype | None = None  # the real one
    sample: Tensor | None = None  # of the real result
    is_cast: bool = False  # to a narrower float
    decision: Tensor | None = None  # the real result, where floats decide on integers or shapes
    ranked: tuple[Slot, int] | None = None  # what a selection chose from, and along which axis


@dataclass
class Tape:
    buffers: list[Buffer] = field(default_factory=list)
    givens: dict[int, Given] = field(default_factory=dict)
    steps: list[Primitive | Store] = field(default_factory=list)
    overwritten: set[int] = field(default_factory=set)  # buffers that a store writes into
    # From this step on, shapes or branches depend on this buffer.
    steering: list[tuple[int, int]] = field(default_factory=list)
    escapes: set[str] = field(default_factory=set)  # the ways in which floats left torch
    overflow: str = ""  # the first real op that made an infinity or a NaN, where float64 did not
    is_random: bool = False
    scatters: set[str] = field(default_factory=set)  # as in `Evaluation`

    def given_values(self, buffer: int) -> Tensor:
        """In the type of the buffer. They must not be written to."""
        return self.givens[buffer].values.to(self.buffers[buffer].dtype)


def sample_of(x: Tensor) -> Tensor:
    """A few elements from all over `x`, in float64."""
    if x.numel() > SAMPLED:
        # Older releases of torch cannot index fp8, but they can index its bits.
        bits = x.view(torch.uint8) if x.itemsize == 1 else x
        x = bits[_places(x.shape, x.device)].view(x.dtype)
    return as_reals(x).reshape(-1).to(torch.float64, copy=True)


@lru_cache(maxsize=256)
def _places(shape: torch.Size, device: torch.device) -> tuple[Tensor, ...]:
    random = torch.Generator().manual_seed(0)
    places = [torch.randint(n, (SAMPLED,), generator=random, device="cpu") for n in shape]
    return tuple(index.to(device) for index in places)
