"""A kernel and a reference of NumPy arrays. The reference gets float64, as a formula does."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fpnotes.checking.calling import Kernel
from fpnotes.checking.calls.memory import guarded, soil_free_memory
from fpnotes.checking.calls.walker import Arguments, is_array, leaves, require_same_structure
from fpnotes.numbers.arrays import split_poison, type_of
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.types import F64, Array, FloatType
from fpnotes.tensors.allowance.allowance import is_too_narrow
from fpnotes.tensors.allowance.operations import PRECISIONS
from fpnotes.tensors.matching import pairing
from fpnotes.tensors.matching.pairing import (
    Comparison,
    KernelRaised,
    Output,
    ReferenceRaised,
    Role,
    reuses_a_buffer,
)
from fpnotes.tensors.signatures import blamed
from fpnotes.tensors.tracked.reference import NumpyEvaluation, as_reference_gets


@dataclass
class NumpyPair(pairing.Pair):
    kernel: Kernel
    reference: Kernel
    compute: str | None

    def compare(self, arguments: Arguments, twice: bool) -> Comparison:
        arrays = _arrays(arguments)
        want, written, evaluation = self._evaluate(arguments, arrays)

        def judged(got: dict[str, Any], own: Arguments) -> Comparison:
            require_same_structure(got, want)
            return _compared(evaluation, copy.deepcopy(got), want, written, arrays, _arrays(own))

        got, own = self._call(arguments)
        comparison = judged(got, own)
        if not twice:
            return comparison
        first = _contents(got)
        soil_free_memory(list(filter(is_array, got.values())))
        second, own = self._call(arguments)
        if _contents(second) != first:
            comparison.add_second_call(judged(second, own))
        shared = [p for p, x in got.items() if is_array(x) and np.may_share_memory(x, second[p])]
        if shared:
            # A constant may be returned twice. A buffer changes when the arguments do.
            before, scaled = _contents(got), {p: arrays[p] * 0.75 for p in self.floats(arguments)}
            self._call(self.with_values(arguments, {p: x.reshape for p, x in scaled.items()}))
            after = _contents(got)
            comparison.findings += [reuses_a_buffer(p) for p in shared if after[p] != before[p]]
        return comparison

    def _call(self, arguments: Arguments) -> tuple[dict[str, Any], Arguments]:
        own = _copied(arguments)
        try:
            with np.errstate(all="ignore"):
                return _results(self.kernel(*own.args, **own.kwargs)), own
        except Exception as error:
            raise KernelRaised(blamed(error, "kernel", str(arguments))) from error

    def floats(self, arguments: Arguments) -> dict[str, FloatType]:
        types = {path: type_of(x) for path, x in _arrays(arguments).items() if x.ndim}
        return {path: type for path, type in types.items() if isinstance(type, FloatType)}

    def with_values(
        self, arguments: Arguments, draws: dict[str, Callable[[tuple[int, ...]], Array]]
    ) -> Arguments:
        changed = _copied(arguments)
        for path, x in _arrays(changed).items():
            if path in draws:
                x[...] = draws[path](x.shape)
        return changed

    def _evaluate(
        self, arguments: Arguments, arrays: dict[str, Array]
    ) -> tuple[dict[str, Any], list[str], NumpyEvaluation]:
        """The reference's results, the arguments that it writes to, and its evaluation."""
        results: dict[str, Any] = {}
        written: list[str] = []
        originals = {id(x): x for x in arrays.values()}

        def call(wide: list[Any]) -> list[Any]:
            is_first = not results
            own = copy.deepcopy(arguments, dict(zip(originals, wide)))
            found = _results(self.reference(*own.args, **own.kwargs))
            after = _arrays(own)
            if is_first:
                results.update(found)
                for path, x in arrays.items():
                    if np.asarray(after[path]).tobytes() != as_reference_gets(x).tobytes():
                        written.append(path)
            return [*filter(is_array, found.values()), *(after[path] for path in written)]

        has_f64 = any(type_of(x) == F64 for x in originals.values())
        precision = PRECISIONS[self.compute or ("f64" if has_f64 else "f32")]
        try:
            with ieee_arithmetic():
                inputs = [np.asarray(x) for x in originals.values()]
                return results, written, NumpyEvaluation(call, inputs, precision)
        except Exception as error:
            raise ReferenceRaised(blamed(error, "reference", str(arguments))) from error


def _compared(
    evaluation: NumpyEvaluation,
    got: dict[str, Any],
    want: dict[str, Any],
    written: list[str],
    arrays: dict[str, Array],
    after: dict[str, Array],
) -> Comparison:
    comparison = Comparison(evaluation)
    outputs = [(path, Role.RESULT, got[path]) for path in want if is_array(want[path])]
    outputs += [(f"{path}, after the call", Role.WRITTEN, after[path]) for path in written]
    for i, (name, role, x) in enumerate(outputs):
        shape = evaluation.results[i].value.shape
        type, types = type_of(x), map(type_of, arrays.values())
        if is_too_narrow(type, evaluation.results[i], types):
            meaning = "the type is narrower than the arguments', and the reference is not"
            comparison.findings.append(pairing.mismatch("dtype", name, meaning, type, "more"))
        elif x.shape == shape:
            comparison.outputs.append(Output(name, role, i, *split_poison(x)))
        else:
            comparison.findings.append(
                pairing.mismatch("shape", name, "the shape is wrong", x.shape, shape)
            )
    for path, before in arrays.items():
        if path not in written and after[path].tobytes() != before.tobytes():
            comparison.findings.append(pairing.overwritten(path, after[path], before))
    return comparison


def _contents(results: dict[str, Any]) -> dict[str, bytes]:
    return {path: x.tobytes() for path, x in results.items() if is_array(x)}


def _arrays(arguments: Arguments) -> dict[str, Any]:
    return {path: x for path, x in arguments.leaves().items() if is_array(x)}


def _results(result: Any) -> dict[str, Any]:
    """A Python number counts as an array."""
    found = leaves(result, "result").items()
    return {path: np.asarray(x) if isinstance(x, int | float) else x for path, x in found}


def _copied(arguments: Arguments) -> Arguments:
    """Views stay views, with the same strides, of a copy of what they view."""
    memo: dict[int, Any] = {}
    bases: dict[int, Array] = {}
    for x in _arrays(arguments).values():
        base = x.base if type(x) is np.ndarray else None
        if isinstance(base, np.ndarray) and base.flags.forc and x.size:
            memory = bases.setdefault(id(base), base.copy("K")).ravel("K").view(np.uint8)
            offset = x.ctypes.data - base.ctypes.data
            memo[id(x)] = np.ndarray(x.shape, x.dtype, memory, offset, x.strides)
    for x in _arrays(arguments).values():
        is_alone = type(x) is np.ndarray and x.base is None and id(x) not in bases
        if is_alone and x.flags.c_contiguous:
            memo[id(x)] = guarded(x)
    return copy.deepcopy(arguments, bases | memo)
