"""A kernel and a reference in torch. Importing this imports torch."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fpnotes.checking.calling import CannotCheck
from fpnotes.checking.calls.walker import Arguments, form, require_same_structure
from fpnotes.checking.report import Finding
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.items import plain
from fpnotes.numbers.types import Array, FloatType, float_type
from fpnotes.tensors.allowance.operations import PRECISIONS
from fpnotes.tensors.calls.copying import Copier, copied, is_unchanged
from fpnotes.tensors.calls.function import as_tensor
from fpnotes.tensors.calls.kernel_calls import Calls, KernelCalls
from fpnotes.tensors.calls.side import Outcome, Side
from fpnotes.tensors.calls.state import State
from fpnotes.tensors.matching import pairing
from fpnotes.tensors.matching.pairing import (
    Comparison,
    KernelRaised,
    Output,
    ReferenceRaised,
    Role,
    mismatch,
)
from fpnotes.tensors.recorded.recording import Recorder
from fpnotes.tensors.recorded.reference import TorchEvaluation
from fpnotes.tensors.recorded.tape import as_reals
from fpnotes.tensors.shadow.private import has_storage
from fpnotes.tensors.shadow.real_run import eagerly
from fpnotes.tensors.signatures import blamed

Key = tuple[Role, str]


class TorchPair(pairing.Pair):
    def __init__(
        self,
        kernel: Callable[..., Any],
        reference: Callable[..., Any],
        arguments: Arguments,
        backward: bool,
        compute: str | None,
        seed: int,
    ) -> None:
        self.kernel = Side(kernel, State(kernel, arguments), backward, seed)
        self.reference = Side(reference, State(reference, arguments), backward, seed)
        self.compute, self._calls = compute, KernelCalls(self.kernel)
        tensors = self.reference.before(arguments).values()
        self._is_on_cuda = any(x.is_cuda for x in tensors)
        # The kernel's name for each tensor that both sides have.
        ours, theirs = self.reference.state.tensors, self.kernel.state.tensors
        by_identity = {id(x): name for name, x in theirs.items()}
        # For each parameter or buffer of the reference, this gives its name in the kernel.
        self._in_kernel = {name: name for name in ours if name in theirs}
        self._in_kernel |= {
            name: by_identity[id(x)] for name, x in ours.items() if id(x) in by_identity
        }
        if backward:
            self._require_same_parameters()

    def compare(self, arguments: Arguments, twice: bool) -> Comparison:
        recorder, want = self._record(arguments)
        calls = self._call_kernel(arguments, want, twice)
        got = calls.first
        require_same_structure(got.results, want.results)
        due = _judged(want, self.reference.before(arguments))

        def call(context: AbstractContextManager[Any]) -> list[Any]:
            again = self.reference.call(arguments, context)
            found = _judged(again, self.reference.before(arguments))
            return [found.get(key, due[key]) for key in due]

        tensors = [*self.reference.before(arguments).values(), *due.values()]
        has_f64 = any(torch.is_tensor(x) and x.dtype.to_real() == torch.float64 for x in tensors)
        precision = PRECISIONS[self.compute or ("f64" if has_f64 else "f32")]
        with ieee_arithmetic():
            evaluation = TorchEvaluation(recorder, list(due.values()), call, precision)
        comparison = Comparison(evaluation)
        for i, (key, real) in enumerate(due.items()):
            self._add_output(comparison, i, key, real, got, arguments)
        if calls.second:
            require_same_structure(calls.second.results, want.results)
            again = Comparison(evaluation)
            for i, (key, real) in enumerate(due.items()):
                self._add_output(again, i, key, real, calls.second, arguments)
            comparison.add_second_call(again)
        comparison.findings += [
            *calls.findings,
            *_unequal_values(got, want),
            *self._overwrites(arguments, got, want),
        ]
        if self.reference.backward and not want.differentiated:
            raise ValueError("backward=True, but no result of the reference has a gradient")
        if self._is_on_cuda:
            comparison.notes.append(_cuda_flags())
        return comparison

    def floats(self, arguments: Arguments) -> dict[str, FloatType]:
        tensors = {id(x): (path, x) for path, x in arguments.leaves().items() if torch.is_tensor(x)}
        return {
            path: float_type(x.dtype)
            for path, x in tensors.values()
            if x.is_floating_point() and has_storage(x)
        }

    def with_values(
        self, arguments: Arguments, draws: dict[str, Callable[[tuple[int, ...]], Array]]
    ) -> Arguments:
        changed = copied(arguments, False, Copier())[0]
        for path, x in changed.leaves().items():
            if path in draws:
                # An expanded tensor has one value along such an axis.
                shape = [n if stride else min(n, 1) for n, stride in zip(x.shape, x.stride())]
                own = x.detach().as_strided(shape, x.stride())
                own.copy_(as_tensor(draws[path](tuple(shape)), x.device))
        return changed

    def hints(self) -> list[str]:
        ours, theirs = self.reference.state.saved, self.kernel.state.saved
        differing = [
            name
            for name in self.reference.state.parameters()
            if name in self._in_kernel
            and not _has_same_values(ours[name], theirs[self._in_kernel[name]])
        ]
        if not differing:
            return []
        return [f"the two sides have different values in {_some(differing)}: copy the weights over"]

    def _record(self, arguments: Arguments) -> tuple[Recorder, Outcome]:
        recorder = Recorder(own_types=not self.compute)
        try:
            return recorder, self.reference.call(arguments, recorder.watching(), recorder.wrote_to)
        except Exception as recording_error:
            try:
                self.reference.call(arguments, eagerly())
            except Exception as error:
                raise ReferenceRaised(blamed(error, "reference", str(arguments))) from error
            raise RuntimeError(
                f"the reference runs, but could not be recorded: {recording_error}"
            ) from recording_error

    def _call_kernel(self, arguments: Arguments, want: Outcome, twice: bool) -> Calls:
        try:
            return self._calls.make(arguments, want, twice, not self.reference.state.was_changed)
        except CannotCheck:
            raise
        except Exception as error:
            raise KernelRaised(blamed(error, "kernel", str(arguments))) from error

    def _add_output(
        self,
        comparison: Comparison,
        i: int,
        key: Key,
        real: Any,
        got: Outcome,
        arguments: Arguments,
    ) -> None:
        role, path = key
        theirs = self._in_kernel.get(path, path)
        before, note = self.kernel.before(arguments), ""
        if role is Role.RESULT:
            name, x = path, got.results[path]
        elif role is Role.WRITTEN:
            name, x = f"{path}, after the call", got.written.get(theirs, before.get(theirs))
            if x is None:
                comparison.notes.append(f"not judged: {path}, which only the reference has")
                return
            if theirs not in got.written:
                note = "the reference writes to this, and the kernel does not"
                comparison.findings += filter(
                    None, [pairing.not_written(name, _bits(x), _bits(real))]
                )
        else:
            name, x = f"the gradient of {path}", got.gradients.get(theirs)
            if x is None and _was_not_asked_for(path, arguments):
                comparison.notes.append(f"not judged: {name}, which does not require one")
                return
            if x is None:
                x, note = torch.zeros_like(real), "the kernel gave no gradient"
        if isinstance(real, float):
            x = x if isinstance(x, int | float) else np.nan
            real, x = (torch.tensor(number, dtype=torch.float32) for number in (real, x))
        if x.shape != real.shape:
            comparison.findings.append(
                mismatch("shape", name, "the shape is wrong", form(x), form(real))
            )
        elif x.dtype != real.dtype:
            comparison.findings.append(
                mismatch("dtype", name, "the type is wrong", form(x), form(real))
            )
        else:
            comparison.outputs.append(Output(name, role, i, _bits(x), note=note))

    def _overwrites(self, arguments: Arguments, got: Outcome, want: Outcome) -> Iterator[Finding]:
        """A buffer that only the kernel has is its own business."""
        ours = {theirs: name for name, theirs in self._in_kernel.items()}
        shared = {*arguments.leaves(), *ours, *self.kernel.state.parameters()}
        before = self.kernel.before(arguments)
        for name, x in got.written.items():
            if name in shared and name in before and ours.get(name, name) not in want.written:
                yield pairing.overwritten(name, _bits(x), _bits(before[name]))
        for path, (after, drawn) in got.spoiled.items():
            if path not in want.spoiled:
                yield pairing.overwritten(
                    f"the incoming gradient of {path}", _bits(after), _bits(drawn)
                )

    def _require_same_parameters(self) -> None:
        ours, theirs = self.reference.state.parameters(), self.kernel.state.parameters()
        only_ours = [
            name for name, x in ours.items() if name not in self._in_kernel and x.requires_grad
        ]
        only_theirs = [
            name
            for name, x in theirs.items()
            if name not in self._in_kernel.values() and x.requires_grad
        ]
        if only_ours or only_theirs:
            raise ValueError(
                "with backward=True, parameters are matched by name, and these have no match. "
                f"Only in the kernel: {', '.join(only_theirs) or 'none'}. "
                f"Only in the reference: {', '.join(only_ours) or 'none'}."
            )


def _judged(outcome: Outcome, before: dict[str, Tensor]) -> dict[Key, Any]:
    """The reference's tensors and floats that a kernel has to match."""
    found: dict[Key, Any] = {
        (Role.RESULT, path): x
        for path, x in outcome.results.items()
        if isinstance(x, Tensor | float)
    }
    found |= {(Role.WRITTEN, name): x for name, x in outcome.written.items()}
    for name, x in outcome.gradients.items():
        found[Role.GRADIENT, name] = torch.zeros_like(before[name]) if x is None else x
    return found


def _unequal_values(got: Outcome, want: Outcome) -> Iterator[Finding]:
    for path, x in want.results.items():
        if isinstance(x, np.ndarray):
            raise TypeError(f"{path} of the reference is a NumPy array: return it as a tensor")
        if not isinstance(x, Tensor | float) and x != got.results[path]:
            yield mismatch("value", path, "the value is wrong", got.results[path], x)


def _was_not_asked_for(path: str, arguments: Arguments) -> bool:
    """The caller marked other arguments with `requires_grad`, and not this one."""
    marked = {name: x.requires_grad for name, x in arguments.leaves().items() if torch.is_tensor(x)}
    return any(marked.values()) and not marked.get(path, True)


def _has_same_values(a: Tensor, b: Tensor) -> bool:
    return is_unchanged(a, b) or a.shape == b.shape and torch.equal(a, b.to(a))


def _bits(x: Tensor) -> Array:
    return plain(as_reals(x.detach()))


def _some(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more"


def _cuda_flags() -> str:
    """They decide how accurate the reference is, and so how accurate a kernel has to be."""
    backends, matmul = torch.backends, torch.backends.cuda.matmul
    if hasattr(backends, "fp32_precision"):  # Once these are set, the older flags raise.
        matmuls, convolutions = matmul.fp32_precision, backends.cudnn.conv.fp32_precision
        tf32 = matmuls == "tf32", convolutions == "tf32"
    else:
        tf32 = matmul.allow_tf32, backends.cudnn.allow_tf32
    return (
        f"on CUDA: tf32 in matmuls {tf32[0]}, in cuDNN {tf32[1]}; reduced precision reduction in "
        f"f16 {matmul.allow_fp16_reduced_precision_reduction}, "
        f"in bf16 {matmul.allow_bf16_reduced_precision_reduction}"
    )
