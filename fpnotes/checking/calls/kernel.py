"""How `check` calls a kernel: under guard, and sometimes again, to find state that it keeps."""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fpnotes.checking.calling import Inputs, Kernel
from fpnotes.checking.calls.guarded import Guarded, Outcome
from fpnotes.checking.calls.memory import bits, is_ordinary, memory_key, soil_free_memory
from fpnotes.checking.calls.walker import Arguments, results_in
from fpnotes.checking.places import where_they_lie
from fpnotes.numbers.items import plain
from fpnotes.numbers.types import Array

REPEATED = 1 << 17  # The first call of each shape is made twice, up to so many elements.
SHUFFLED = 6  # For so many shapes a third call follows, on other values.


@dataclass
class Watch:
    """An adapter makes a guarded call of its own, on tensors. It reports on that here."""

    notes: set[str]  # for the head of the report
    adapters: dict[Any, Any]  # what each keeps during one check
    calls: list[tuple[Inputs, Outcome]] = field(default_factory=list)  # with the arrays it got


watch = ContextVar[Watch | None]("watch", default=None)


class Caller:
    """It stands in for the kernel. Call `begin` before each batch, and read its fields after.

    With `repeats`, some calls are made again, to find state that a kernel keeps between calls.
    `shuffle` lets it reorder the first axis, which is safe when that axis counts separate inputs.
    """

    def __init__(self, kernel: Kernel, repeats: bool = False, shuffle: bool = False) -> None:
        self.guarded, self.repeats, self.shuffle = Guarded(kernel), repeats, shuffle
        self.notes: set[str] = set()
        self._adapters: dict[Any, Any] = {}
        self._shapes: set[Any] = set()
        self.begin()

    def without_repeats(self) -> "Caller":
        other = Caller(self.guarded.function)
        other._adapters = self._adapters
        return other

    @property
    def error(self) -> Exception | None:
        """What the kernel raised."""
        return self.guarded.error

    def begin(self) -> None:
        self.guarded.error = None
        self.overwrite: tuple[Inputs, str] | None = None  # the arguments, and what was changed
        self.other_result: Any = None  # the result of a repeated call, if its bits differed
        self.seconds = 0.0  # A repeated call counts once, which leaves out most compile time.
        self._is_first = True
        self._replay: Any = None

    def replay_other_result(self) -> None:
        """Make the next call return `other_result`, without running the kernel."""
        self._replay, self.other_result = self.other_result, None

    def __call__(self, *arguments: Array) -> Any:
        if self._replay is not None:
            result, self._replay = self._replay, None
            return result
        shape = tuple(x.shape for x in arguments)
        is_first, self._is_first = self._is_first, False
        outcome = last = self._once(arguments)
        is_cheap = not self._shapes or sum(x.size for x in arguments) <= REPEATED
        if self.repeats and is_first and is_cheap and shape not in self._shapes:
            self._shapes.add(shape)
            soil_free_memory(list(outcome.results.values()))
            last = self._once(arguments)
            if not last.has_same_bits(outcome):
                self.other_result = _as_returned(last)
            if self.shuffle and len(self._shapes) <= SHUFFLED:
                self._once([np.roll(x, 1, axis=0) for x in arguments])
        self.seconds += last.seconds
        return _as_returned(outcome)

    def _once(self, arguments: Sequence[Array]) -> Outcome:
        seen = Watch(self.notes, self._adapters)
        token = watch.set(seen)
        try:
            outcome = self.guarded(Arguments.numbered(arguments))
        finally:
            watch.reset(token)
        copies = outcome.given.named()
        self._note_writes(outcome, {name: name for name in copies}, arguments)
        for arrays, inner in seen.calls:
            names = {
                inner_name: name
                for inner_name, x in zip(inner.given.names, arrays)
                for name, own in copies.items()
                if isinstance(x, np.ndarray) and np.may_share_memory(x, own)
            }
            self._note_writes(inner, names, arguments)
        return outcome

    def _note_writes(self, outcome: Outcome, names: dict[str, str], arguments: Inputs) -> None:
        """`names` says which of the kernel's arguments each of this call's is."""
        for path, name in names.items():
            if path in outcome.written_beside:
                self.overwrite = arguments, f"the memory beside {name}"
            if path not in outcome.written:
                continue
            before, after = plain(outcome.before[path]), plain(outcome.written[path])
            returned = filter(is_ordinary, results_in(outcome.returned).values())
            if memory_key(outcome.given.named()[path]) in map(memory_key, returned):
                self.notes.add(f"works in place: it writes its result to {name}")
            elif after.shape == before.shape:  # Otherwise it only gave its own array another shape.
                changed = np.asarray(bits(after) != bits(before))
                self.overwrite = arguments, f"{name}: {where_they_lie(changed)}"
        if outcome.reused:
            self.overwrite = arguments, "the result of the call before: it returns one buffer"


def _as_returned(outcome: Outcome) -> Any:
    """The copies of the results, which no later call can change."""
    if isinstance(outcome.returned, tuple | list):
        items = enumerate(outcome.returned)
        return [outcome.results.get(f"result[{i}]", item) for i, item in items]
    return outcome.results.get("result", outcome.returned)
