"""Making a kernel of NumPy arrays out of a torch function. This does not import torch."""

from collections.abc import Callable, Sequence
from typing import Any

from fpnotes.checking.calling import strides_matter
from fpnotes.checking.calls.guarded import Guarded
from fpnotes.checking.calls.kernel import Watch, watch
from fpnotes.checking.calls.memory import laid_like, memory_of
from fpnotes.checking.calls.walker import Arguments
from fpnotes.extras import require
from fpnotes.numbers.arrays import as_array
from fpnotes.numbers.items import as_tensor
from fpnotes.tensors.calls.compiled import run_compiled
from fpnotes.tensors.calls.function import TorchFunction
from fpnotes.tensors.tracked.run import active_run


def from_torch(
    fn: Callable[..., Any], device: Any = "cpu", *, backward: int = False
) -> Callable[..., Any]:
    """A kernel that runs a torch function or module on `device`. It may return a tuple.

    Arrays become tensors and come back bit for bit. Move a module to the device and type yourself.
    With `backward=n`, the last `n` arguments are the gradients of the first `n` results, and the
    kernel returns the gradient of each other float argument: zeros if it has none.
    During a call `torch.compile` has no recompile limit, and falling back to eager is an error.
    """
    if not callable(fn):
        raise TypeError(f"from_torch needs a torch function or module, not {fn!r}")
    if not isinstance(backward, int) or backward < 0:
        raise ValueError(f"backward is True, or how many gradients come in, not {backward!r}")
    return TorchKernel(fn, require("torch", "torch").device(device), int(backward))


class TorchKernel(TorchFunction):
    def __call__(self, *arrays: Any) -> Any:
        run = active_run.get()
        if run:  # A formula in NumPy is calling it.
            from fpnotes.tensors.formula.in_torch import TorchFormula

            return TorchFormula(self).within(run, arrays)
        seen = watch.get()
        if seen:
            result, _ = self._watched(arrays, seen)
        else:
            (result, _), _ = run_compiled(self.fn, lambda: self.on_tensors(*self.tensors(arrays)))
        return tuple(map(as_array, result)) if isinstance(result, tuple) else as_array(result)

    def _watched(self, arrays: Sequence[Any], seen: Watch) -> Any:
        """For a check, whose own guards lie around the arrays and not around the tensors."""
        from fpnotes.tensors.calls.uninitialized import Filling

        guarded, filling = seen.adapters.setdefault(
            self, (Guarded(self.on_tensors), Filling(self.fn))
        )
        tensors = self.tensors(arrays)
        for i, x in enumerate(arrays if strides_matter.get() else ()):
            if not x.flags.c_contiguous and min(x.strides) > 0:
                tensors[i] = laid_like(x, as_tensor(memory_of(x), self.device))
        outcome = filling.run(lambda context: guarded(Arguments.numbered(tensors), context))
        seen.calls.append((arrays, outcome))
        if self.backward:
            seen.notes.add(
                "not judged: the forward results, and the gradients of parameters. "
                "fp.assert_matches(..., backward=True) judges those too."
            )
        return outcome.returned
