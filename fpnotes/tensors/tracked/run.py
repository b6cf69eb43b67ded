"""One run of a NumPy reference: what is done to its ops, and what is noted of them."""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fpnotes.numbers.types import Array, FloatType
from fpnotes.tensors.allowance.liberties import Origin, joined
from fpnotes.tensors.allowance.operations import PRECISIONS, Precision
from fpnotes.tensors.allowance.perturbations import Perturbation


@dataclass
class Run:
    perturbation: Perturbation = field(default_factory=Perturbation)
    precision: Precision = PRECISIONS["f32"]
    argument_types: Sequence[FloatType] = ()
    caches: dict[Any, dict[str, Any]] = field(default_factory=dict)  # shared by a call's runs

    inputs: list[tuple[Array, Origin]] = field(default_factory=list)
    op_sizes: list[int] = field(default_factory=list)
    untracked: list[Array] = field(default_factory=list)  # floats that no op of ours made
    unseen: set[str] = field(default_factory=set)
    has_complex: bool = False
    is_discontinuous: bool = False
    selects: bool = False

    def origin_of(self, x: Array) -> Origin:
        """What is no view of an input may have been computed from any of them."""
        viewed = [origin for own, origin in self.inputs if np.may_share_memory(x, own)]
        return joined(viewed or [Origin(is_computed=True), *(origin for _, origin in self.inputs)])


active_run = ContextVar[Run | None]("active_run", default=None)
