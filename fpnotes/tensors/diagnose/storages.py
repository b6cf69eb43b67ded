"""What is known of each storage of a running model. It is freed with that storage.

A storage has an exact shadow, in which nothing is rounded. Downstream of a fault it also has a
faulty one, which is exact but for that fault. The gap between the two is the harm that the fault
does, apart from all ordinary rounding. Integers have only a history.
"""

from torch import Tensor

from fpnotes.checking.calls.memory import has_storage
from fpnotes.tensors.diagnose.faults import History
from fpnotes.tensors.shadow.float64 import FP8, wide_type_of_fp8_too
from fpnotes.tensors.shadow.shadows import ByStorage, Shadows
from fpnotes.tensors.shadow.views import is_inexact


def can_shadow(x: object) -> bool:
    if not isinstance(x, Tensor):
        return False
    is_float = is_inexact(x) and (x.itemsize > 1 or x.dtype in FP8)
    return is_float and has_storage(x) and x.numel() > 0


def new_shadow(real: Tensor) -> Tensor:
    return real.to(wide_type_of_fp8_too(real.dtype), copy=True)


class Storages:
    def __init__(self) -> None:
        self._exact, self._faulty = Shadows(wide_type_of_fp8_too), Shadows(wide_type_of_fp8_too)
        self._histories = ByStorage[History]()

    def knows(self, real: Tensor) -> bool:
        """Not an input, a weight or a constant: those are right as they are."""
        return self._histories.get(real) is not None

    def has_other_type(self, real: Tensor) -> bool:
        """Is it a view of the bits of floats that have a shadow?"""
        return any(dtype != real.dtype.to_real() for dtype in self._exact.by_type(real))

    def history(self, real: Tensor) -> History:
        return self._histories.get(real) or History()

    def exact(self, real: Tensor) -> Tensor:
        """A weight is widened anew each time, so that the model is never held in float64."""
        shadow = self._exact.find(real)
        return new_shadow(real) if shadow is None else shadow

    def faulty(self, real: Tensor) -> Tensor:
        shadow = self._faulty.find(real)
        return self.exact(real) if shadow is None else shadow

    def prepare_to_write(self, real: Tensor, faulty: bool) -> None:
        exact = self._exact.get(real)
        if exact is None:
            self.keep_history(real, self.history(real))
            exact = self._exact.start(real)
        if faulty and self._faulty.get(real) is None:
            self._faulty.put(real, exact.clone())

    def keep(self, real: Tensor, history: History, exact: Tensor, faulty: Tensor | None) -> None:
        """For a new result."""
        self._histories.put(real, history)
        self._exact.attach(real, exact)
        if faulty is None:
            self._faulty.forget(real)
        else:
            self._faulty.attach(real, faulty)

    def update(self, real: Tensor, history: History, faulty: Tensor | None) -> None:
        """For a tensor that an op wrote to, whose exact shadow the same op has written."""
        self.prepare_to_write(real, faulty is not None)
        if faulty is not None:
            self.faulty(real).copy_(faulty)
        if real.numel() * real.itemsize < real.untyped_storage().nbytes():
            rest = self.history(real)  # The rest of the storage keeps its faults.
            history = history._replace(
                fault=history.fault or rest.fault,
                special=history.special or rest.special,
                deviation=max(history.deviation, rest.deviation),
                is_count=history.is_count and rest.is_count,
                is_noise=history.is_noise and rest.is_noise,
            )
        self._histories.put(real, history)
        if not (history.fault or history.special):
            self._faulty.forget(real)

    def keep_history(self, real: Tensor, history: History) -> None:
        """It replaces all that was known of the storage."""
        self.forget(real)
        self._histories.put(real, history)

    def forget(self, real: Tensor) -> None:
        for table in self._exact, self._faulty, self._histories:
            table.forget(real)
