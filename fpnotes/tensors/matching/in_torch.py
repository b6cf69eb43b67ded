"""A kernel and a reference in torch. Importing this imports torch."""

from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from fpnotes.checking.calls.guarded import Outcome
from fpnotes.checking.calls.state import State
from fpnotes.checking.calls.walker import Arguments, form, is_array
from fpnotes.checking.spec import NothingJudged
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.tensors.allowance.evaluation import Result
from fpnotes.tensors.calls.torch_call import TorchCall, random_gradient
from fpnotes.tensors.calls.uninitialized import Filling
from fpnotes.tensors.inputs.example import on_the_host, with_layout_of
from fpnotes.tensors.inputs.layouts import Layout, laid_out
from fpnotes.tensors.matching.outputs import due_from
from fpnotes.tensors.matching.sides import Raised, Settings, Sides, Wanted
from fpnotes.tensors.recorded.recording import Recorder
from fpnotes.tensors.recorded.reference import TorchEvaluation
from fpnotes.tensors.shadow.private import permits_tf32
from fpnotes.tensors.shadow.real_run import eagerly
from fpnotes.tensors.signatures import is_out_of_memory


class TorchSides(Sides):
    """The reference is recorded as it really runs, and each run replays the recording."""

    kernel: TorchCall
    reference: TorchCall

    def __init__(self, kernel: Any, reference: Any, arguments: Arguments, backward: bool) -> None:
        super().__init__(*(TorchCall(f, State(f, arguments)) for f in (kernel, reference)))
        self.backward, self._filling = backward, Filling(kernel)
        self.reference.is_the_only_call = True
        values = *arguments.values().values(), *self.reference.state.live.values()
        self._tensors = [x for x in values if isinstance(x, Tensor)]

    def evaluate(self, arguments: Arguments, settings: Settings) -> Wanted:
        compute = settings.compute
        self.reference.incoming = partial(_drawn, settings) if self.backward else None
        recorder = Recorder(own_types=not compute)
        want = self._recorded(arguments, recorder)
        if self.backward and not want.incoming:
            raise NothingJudged("backward=True, but no result of the reference has a gradient")
        self.kernel.incoming = partial(_as_for, want) if self.backward else None
        due = due_from(want)
        for (_, path), x in due.items():
            if is_array(x) and not isinstance(x, Tensor):
                raise TypeError(f"{path} of the reference is no tensor: return it as one")

        unknown = recorder.writes_to_others(
            [*want.held.values(), *want.given.arrays().values(), *due.values()]
        )
        if unknown:
            raise NothingJudged(
                f"the tensor that {unknown} writes to cannot be judged, since we cannot find where "
                "the reference keeps it. Pass it as an argument."
            )

        def call_again(context: AbstractContextManager[Any]) -> list[Any]:
            found = due_from(self._call_reference(arguments, context))
            return [found.get(key, x) for key, x in due.items()]

        tensors = [*self._tensors, *filter(torch.is_tensor, due.values())]
        has_f64 = any(x.dtype.to_real() == torch.float64 for x in tensors)
        with ieee_arithmetic():
            evaluation = TorchEvaluation(recorder, list(due.values()), call_again, compute, has_f64)
        return Wanted(want, due, evaluation)

    def accepts(self, arguments: Arguments) -> bool:
        self.reference.incoming = None
        with eagerly():
            return super().accepts(arguments)

    def wrong_type(self, got: Any, real: Any, result: Result, arguments: Arguments) -> Any:
        if form(got).partition("[")[0] == form(real).partition("[")[0]:
            return None
        return form(real)

    def notes(self) -> list[str]:
        return [_cuda_flags()] if any(x.is_cuda for x in self._tensors) else []

    def _recorded(self, arguments: Arguments, recorder: Recorder) -> Outcome:
        self.reference.wrote_to = recorder.wrote_to
        try:
            return self._call_reference(arguments, recorder.watching())
        except Exception as error:
            if self.reference.error is None or is_out_of_memory(error):
                raise
            failure = error
        finally:
            self.reference.wrote_to = lambda x: False
        try:
            self._call_reference(arguments, eagerly())
        except Exception as error:
            raise Raised("reference", error, arguments) from error
        raise RuntimeError(f"the reference runs, but could not be recorded: {failure}") from failure

    def _guarded_kernel(self, arguments: Arguments) -> Outcome:
        return self._filling.run(partial(self.kernel, arguments))


def _drawn(settings: Settings, results: dict[str, Any]) -> dict[str, Tensor]:
    def laid(x: Tensor) -> Any:
        if settings.gradient is Layout.CONTIGUOUS or not x.numel():
            return x
        return with_layout_of(x, laid_out(on_the_host(x), settings.gradient))

    return {
        path: laid(random_gradient(x, settings.seed * 1009 + number + 1))
        for number, (path, x) in enumerate(results.items())
        if isinstance(x, Tensor) and x.requires_grad
    }


def _as_for(want: Outcome, results: dict[str, Any]) -> dict[str, Tensor]:
    """The kernel gets the reference's incoming gradients. A wrong shape is found later."""
    return {
        path: gradient.to(x.device, x.dtype)
        for path, gradient in want.incoming.items()
        if isinstance(x := results.get(path), Tensor)
        and x.requires_grad
        and x.shape == gradient.shape
    }


def _cuda_flags() -> str:
    """They decide how accurate the reference is, and so how accurate a kernel has to be."""
    matmul = torch.backends.cuda.matmul
    tf32 = [
        permits_tf32(torch.device("cuda"), is_a_convolution) for is_a_convolution in (False, True)
    ]
    return (
        f"on CUDA: tf32 in matmuls {tf32[0]}, in cuDNN {tf32[1]}; reduced precision reduction in "
        f"f16 {matmul.allow_fp16_reduced_precision_reduction}, "
        f"in bf16 {matmul.allow_bf16_reduced_precision_reduction}; "
        f"accumulation in f16 {getattr(matmul, 'allow_fp16_accumulation', False)}"
    )
