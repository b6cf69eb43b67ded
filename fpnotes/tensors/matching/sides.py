"""Calling the reference and the kernel once, and leaving no trace.

`Sides` has the steps. Its two subclasses say how a reference is evaluated in NumPy and in torch.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from fpnotes.checking.calling import CannotCheck
from fpnotes.checking.calls.guarded import Guarded, Outcome, is_same, with_arrays
from fpnotes.checking.calls.memory import (
    frozen,
    is_ordinary,
    memory_key,
    soil_free_memory,
)
from fpnotes.checking.calls.state import State
from fpnotes.checking.calls.walker import Arguments, is_array, results_in
from fpnotes.checking.judge import Kind
from fpnotes.checking.report import Finding
from fpnotes.numbers.arrays import type_of
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.items import plain
from fpnotes.tensors.allowance.allowance import is_too_narrow
from fpnotes.tensors.allowance.arrays import cast
from fpnotes.tensors.allowance.evaluation import Evaluation, Result
from fpnotes.tensors.inputs.layouts import Layout
from fpnotes.tensors.matching.findings import mismatch
from fpnotes.tensors.matching.outputs import Key, Pairing, Role, due_from, is_in_an_argument
from fpnotes.tensors.signatures import blamed, ends_the_context, is_out_of_memory
from fpnotes.tensors.tracked.reference import NumpyEvaluation, as_reference_gets


class Raised(Exception):
    """One side raised. It holds the exception to show."""

    def __init__(self, role: str, error: Exception, arguments: Arguments) -> None:
        self.role, self.shown = role, blamed(error, role, str(arguments))


class Settings(NamedTuple):
    compute: str | None
    atol: float
    waived: Kind
    seed: int  # of the incoming gradients
    gradient: Layout  # how those lie in memory


class Wanted(NamedTuple):
    outcome: Outcome  # the reference's
    due: dict[Key, Any]  # in the order of the evaluation's results
    evaluation: Evaluation


class Sides:
    backward = False

    def __init__(self, kernel: Guarded, reference: Guarded) -> None:
        self.kernel, self.reference = kernel, reference

    def evaluate(self, arguments: Arguments, settings: Settings) -> Wanted:
        """Call the reference."""
        raise NotImplementedError

    def accepts(self, arguments: Arguments) -> bool:
        """Does the reference run on these?"""
        try:
            self._call_reference(arguments)
        except Exception as error:
            if self.reference.error is None or ends_the_context(error):
                raise
            return False
        return True

    def wrong_type(self, got: Any, real: Any, result: Result, arguments: Arguments) -> Any:
        """What to say of the type that is due, if `got` has another."""
        raise NotImplementedError

    def notes(self) -> list[str]:
        return []

    def pairings(self, arguments: Arguments, want: Outcome, twice: bool) -> list[Pairing]:
        """Call the kernel. With `twice`, a second call counts too if its bits differ.

        That call sees whatever the first left behind, unless the reference keeps state too.
        """
        keeps_state = _keeps_state(want)
        reused: list[str] = []
        try:
            outcomes = [self._call_kernel(arguments)]
            if twice:
                outcomes, reused = self._repeated(arguments, outcomes[0], keeps_state)
        finally:
            self.kernel.forget()
            self.kernel.state.restore(logs_too=keeps_state)
        found = [Pairing(got, want, self._memos(arguments, want)) for got in outcomes]
        found[0].findings += map(_reuses_a_buffer, reused)
        return found

    def _memos(self, arguments: Arguments, want: Outcome) -> Callable[[str], bool]:
        """A reference may keep a table of angles or a flag for itself, and a kernel need not.

        Such a thing is new, and is the same whatever the arguments are. Otherwise it is a cache.
        """

        @cache
        def on_other_arguments() -> list[dict[str, Any]]:
            return [self._call_reference(x).written for x in (arguments, _scaled(arguments))]

        @cache
        def is_a_memo(path: str) -> bool:
            if is_in_an_argument(path, want) or is_array(want.before.get(path)):
                return False
            if not is_array(want.written[path]):
                # Beside a cache, a counter may be the position in it.
                arrays = [p for p, x in want.written.items() if is_array(x)]
                is_alone = all(is_in_an_argument(p, want) or is_a_memo(p) for p in arrays)
                return is_alone and path not in self.kernel.state.live
            if not arguments.arrays():
                return False
            first, second = on_other_arguments()
            return is_same(first.get(path), second.get(path))

        return is_a_memo

    def _repeated(
        self, arguments: Arguments, first: Outcome, keeps_state: bool
    ) -> tuple[list[Outcome], list[str]]:
        """The outcomes that differ, and the results that a later call changes."""
        if keeps_state:
            self.kernel.forget()
            self.kernel.state.restore(logs_too=True)
        soil_free_memory(list(first.results.values()))
        second = self._call_kernel(arguments)
        outcomes = [first] if second.has_same_bits(first) else [first, second]
        if keeps_state or not _memories(first) & _memories(second):
            return outcomes, []
        # A constant may be returned twice. A buffer shows itself when other arguments change it.
        return outcomes, self._call_kernel(_scaled(arguments)).reused

    def _call_kernel(self, arguments: Arguments) -> Outcome:
        self.kernel.state.rewind_generators()
        with _blaming("kernel", self.kernel, arguments):
            return self._guarded_kernel(arguments)

    def _guarded_kernel(self, arguments: Arguments) -> Outcome:
        return self.kernel(arguments)

    def _call_reference(self, arguments: Arguments, watching: Any = None) -> Outcome:
        keeps_state = False
        try:
            outcome = self.reference(arguments, watching)
            keeps_state = _keeps_state(outcome)
            return outcome
        finally:
            self.reference.forget()
            self.reference.state.restore(logs_too=keeps_state)


class NumpySides(Sides):
    """The reference gets float64, as a formula does, and is called again for each run."""

    def __init__(self, kernel: Any, reference: Any, arguments: Arguments) -> None:
        super().__init__(*(_WithNumbers(f, State(f, arguments)) for f in (kernel, reference)))

    def evaluate(self, arguments: Arguments, settings: Settings) -> Wanted:
        arrays = {id(x): x for x in arguments.arrays().values()}
        for path, x in arguments.arrays().items():
            if np.ma.is_masked(x):
                raise TypeError(f"{path} has a mask, which a reference cannot take: pass it apart")
        first: list[Outcome] = []

        def call(wide: list[Any]) -> list[Any]:
            outcome = self._call_reference(with_arrays(arguments, dict(zip(arrays, wide))))
            first[:] = first or [outcome]
            found = due_from(outcome)
            now = [found.get(key, outcome.before.get(key[1])) for key in due_from(first[0])]
            # What it holds keeps its own type, so only results can be too narrow by mistake.
            is_result = [role is Role.RESULT for role, _ in due_from(first[0])]
            return [x if kept else _widened(x) for x, kept in zip(now, is_result)]

        with _blaming("reference", self.reference, arguments), ieee_arithmetic():
            evaluation = NumpyEvaluation(call, [*map(plain, arrays.values())], settings.compute)
        return Wanted(first[0], due_from(first[0]), evaluation)

    def wrong_type(self, got: Any, real: Any, result: Result, arguments: Arguments) -> Any:
        types = [type_of(plain(x)) for x in arguments.arrays().values()]
        return "the arguments' type" if is_too_narrow(type_of(plain(got)), result, types) else None


class _WithNumbers(Guarded):
    """Among NumPy's results, a Python number counts as an array."""

    def _after_the_call(self, outcome: Outcome) -> None:
        for path, x in outcome.results.items():
            outcome.results[path] = np.asarray(x) if isinstance(x, int | float) else x


@contextmanager
def _blaming(role: str, side: Guarded, arguments: Arguments) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if side.error is None or isinstance(error, CannotCheck) or is_out_of_memory(error):
            raise
        raise Raised(role, error, arguments) from error


def _keeps_state(want: Outcome) -> bool:
    """Has the reference changed anything but its own copies of the arguments?"""
    return not all(is_in_an_argument(path, want) for path in want.written)


def _widened(x: Any) -> Any:
    return x if getattr(x, "dtype", None) == np.float64 else as_reference_gets(plain(x))


def _memories(outcome: Outcome) -> set[Any]:
    return {memory_key(x) for x in results_in(outcome.returned).values() if is_ordinary(x)}


def _scaled(arguments: Arguments) -> Arguments:
    """With smaller numbers, so that indices stay valid."""
    copies = {id(x): frozen(x) for x in arguments.arrays().values() if is_ordinary(x)}
    for x in copies.values():
        x[...] = cast(x, "float64") * 0.75
    return with_arrays(arguments, copies)


def _reuses_a_buffer(path: str) -> Finding:
    meaning = "the next call changes this, since the kernel returns one buffer every time"
    return mismatch("overwrite", path, meaning, "the same buffer", "a new one")
