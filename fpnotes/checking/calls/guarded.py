"""The one guarded call. `check`, `assert_matches` and `diagnose` all call a user's code here."""

import copy
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fpnotes.checking.calls.memory import Copier, dense, frozen, has_same_bits, is_ordinary
from fpnotes.checking.calls.state import State
from fpnotes.checking.calls.walker import (
    Arguments,
    is_array,
    is_generator,
    is_plain_value,
    results_in,
)
from fpnotes.numbers.items import is_tensor


@dataclass
class Outcome:
    """What one call gave and did. Each thing goes by its path, such as `result[0]` or `x.grad`."""

    returned: Any  # as the function gave it
    results: dict[str, Any]  # copies of the arrays and the plain values in that
    given: Arguments  # the copies that the function got
    seconds: float
    before: dict[str, Any] = field(default_factory=dict)  # the arguments and the state
    held: dict[str, Any] = field(default_factory=dict)  # the state itself, and no copy of it
    written: dict[str, Any] = field(default_factory=dict)  # what of those changed, as it is now
    written_beside: list[str] = field(default_factory=list)  # arguments whose guards changed
    reused: list[str] = field(default_factory=list)  # results of the call before, which changed
    gradients: dict[str, Any] = field(default_factory=dict)
    incoming: dict[str, Any] = field(default_factory=dict)  # for each result that has a gradient
    # The incoming gradients that the backward pass wrote to, afterwards and before.
    spoiled: dict[str, tuple[Any, Any]] = field(default_factory=dict)

    def has_same_bits(self, other: "Outcome") -> bool:
        ours, theirs = ((x.results | x.gradients | x.written) for x in (self, other))
        return ours.keys() == theirs.keys() and all(is_same(ours[p], theirs[p]) for p in ours)


class Guarded:
    """Calls a function on copies of its arguments, and sees what it returns and what it changes.

    It changes nothing of the caller's but the `state`, which the caller has to put back.
    """

    def __init__(self, function: Any, state: State | None = None) -> None:
        self.function, self.state = function, state or State()
        self.error: Exception | None = None  # what the function raised in the last call
        self._earlier: dict[str, tuple[Any, Any]] = {}  # the last results, and copies of them

    def __call__(
        self, arguments: Arguments, watching: AbstractContextManager[Any] | None = None
    ) -> Outcome:
        """The function runs inside `watching`."""
        copier, self.error = Copier(), None
        own = self._copied(arguments, copier)
        with self._surroundings(arguments), watching or nullcontext():
            outcome = self._run(own)
            self._after_the_call(outcome)
            with self._unobserved():
                before = self.state.before | self._without_state(arguments)
                given = self._without_state(own)
                now = self.state.now() | given
                changed = [path for path in before | now if self._differs(path, now, before)]
                # Beside no cache, a counter that a function closes over is only a log.
                if not any(is_array(now.get(p)) for p in changed if p not in given):
                    changed = [path for path in changed if path not in self.state.logs]
            outcome.before, outcome.held = outcome.before | before, self.state.live
            outcome.written |= {path: self._kept(now.get(path)) for path in changed}
        outcome.written_beside = [
            path
            for path, x in arguments.arrays().items()
            if id(x) not in self.state.in_modules and copier.was_written_beside(x)
        ]
        outcome.reused = [p for p, pair in self._earlier.items() if not has_same_bits(*pair)]
        # A backward pass may have used a result as scratch space since it was copied.
        self._earlier = {
            path: (x, frozen(x) if outcome.incoming else outcome.results[path])
            for path, x in results_in(outcome.returned).items()
            if is_array(x)
        }
        return outcome

    def forget(self) -> None:
        """Lets go of the last results."""
        self._earlier = {}

    def _run(self, own: Arguments) -> Outcome:
        start = time.perf_counter()
        with self._blamed(), np.errstate(all="ignore"):
            returned = self.function(*own.args, **own.kwargs)
        seconds = time.perf_counter() - start
        results = {path: self._kept(x) for path, x in results_in(returned).items()}
        return Outcome(returned, results, own, seconds)

    def _after_the_call(self, outcome: Outcome) -> None:
        """A subclass may add to the outcome."""

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        """An exception in here is the function's, and not ours."""
        try:
            yield
        except Exception as error:
            self.error = error
            raise

    def _copied(self, arguments: Arguments, copier: Copier) -> Arguments:
        """What a module holds stays itself, so that an optimizer still steps that module."""
        copies: dict[int, Any] = {}
        for path, x in arguments.arrays().items():
            if id(x) not in copies and id(x) not in self.state.in_modules:
                copies[id(x)] = self._copy(path, x, copier)
        return with_arrays(arguments, copies)

    def _without_state(self, arguments: Arguments) -> dict[str, Any]:
        values = arguments.values().items()
        return {p: x for p, x in values if not (is_array(x) and id(x) in self.state.in_modules)}

    def _copy(self, path: str, x: Any, copier: Copier) -> Any:
        return copier(x)

    def _kept(self, x: Any) -> Any:
        return frozen(dense(x))

    def _differs(self, path: str, now: dict[str, Any], before: dict[str, Any]) -> bool:
        new, old = now.get(path), before.get(path)
        if getattr(new, "is_deleted", lambda: False)():
            return False  # A JAX function has used up its own copy.
        if is_array(new) or is_array(old):
            return not is_same(new, old)
        return is_plain_value(new) and is_plain_value(old) and not is_same(new, old)

    def _surroundings(self, arguments: Arguments) -> AbstractContextManager[Any]:
        return nullcontext()

    def _unobserved(self) -> AbstractContextManager[Any]:
        """Hides our own work from what is watching."""
        return nullcontext()


def with_arrays(arguments: Arguments, arrays: dict[int, Any]) -> Arguments:
    """A copy, with these arrays in place of those whose `id` is their key. The others stay."""
    values = arguments.values().values()
    memo = {id(x): x for x in values if is_array(x) or callable(x) or is_generator(x)} | arrays
    try:
        for x in filter(is_tensor, values):
            own = memo[id(x)]
            if own is not x and is_ordinary(x):
                vars(own).update(copy.deepcopy(vars(x), memo))
                if x.is_leaf and x.grad is not None:
                    own.grad = memo[id(x.grad)]
        return copy.deepcopy(arguments, memo)
    except (TypeError, RuntimeError) as error:
        raise TypeError(f"each side needs a copy of the arguments, but: {error}") from error


def is_same(a: Any, b: Any) -> bool:
    """Of two arrays or plain values."""
    if is_array(a) and is_array(b):
        return a is b or has_same_bits(a, b)
    return not is_array(a) and not is_array(b) and bool(a == b or a != a and b != b)
