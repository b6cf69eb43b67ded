"""Another kernel as the reference."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fpnotes.checking.calling import Kernel, call
from fpnotes.checking.inputs.axis import Axis
from fpnotes.checking.specs.base import Inputs, Spec, describe, require_form
from fpnotes.checking.verdict import FREE, Expected, Verdict
from fpnotes.numbers.arrays import type_of, with_poison
from fpnotes.numbers.types import Array


class SameAs(Spec):
    def __init__(
        self,
        reference: Kernel,
        axes: Sequence[Axis],
        rows: bool = False,
        ulp: float = 0,
        atol: float = 0,
        where: Callable[..., Any] | None = None,
    ) -> None:
        self.reference, self.axes, self.rows, self.where = reference, axes, rows, where
        self.ulp, self.atol, self.restricted = ulp, atol, where is not None
        name = getattr(reference, "__name__", getattr(reference, "name", "<lambda>"))
        types = ", ".join(f"{axis.type}{axis.words}" for axis in axes)
        self.title = (
            f"same as {'the reference' if name == '<lambda>' else name} on "
            f"{'rows of ' * rows}{types}, {describe(ulp or 'exactly', atol)}"
        )

    def admits(self, inputs: Inputs) -> Array:
        if self.where is None:
            return super().admits(inputs)
        chosen = call(self.where, inputs)[0]
        if chosen.dtype != bool or chosen.shape not in (inputs[0].shape, inputs[0].shape[:1]):
            raise TypeError(
                f"`where` has to give a bool for each input, not {chosen.dtype} of {chosen.shape}"
            )
        return np.asarray(chosen.reshape(len(chosen), -1).all(axis=-1))

    def answer(self, inputs: Inputs) -> Array:
        return with_poison(*self._want(inputs))

    def require_form(self, inputs: Inputs, got: Array) -> None:
        """Nothing yet: `compare` holds the result to the reference's form."""

    def compare(self, inputs: Inputs, got: Array, *, exactly: bool) -> Verdict:
        want, free = self._want(inputs)
        require_form(inputs, got, want.shape, want.dtype)
        verdict = Expected(want, type_of(want), self.ulp, self.atol).compare(got)
        if free is not None:
            verdict.kind[free], verdict.error[free] = FREE, np.nan
        return verdict

    def _want(self, inputs: Inputs) -> tuple[Array, Array | None]:
        want, poison = call(self.reference, inputs)
        if want.shape[:1] != inputs[0].shape[:1] or not want.size:
            raise ValueError(
                f"the reference gave shape {want.shape} for an input of shape {inputs[0].shape}. "
                "If it reduces the last axis, pass rows=True."
            )
        return want, poison
