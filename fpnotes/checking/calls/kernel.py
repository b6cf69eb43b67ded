"""The one place where a check calls a kernel. It watches for what a result does not show."""

import sys
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from fpnotes.checking.calling import Inputs, Kernel
from fpnotes.checking.calls.memory import Watch, Write, bits, guarded, soil_free_memory, watch
from fpnotes.checking.places import where_they_lie
from fpnotes.numbers.items import is_tensor, plain
from fpnotes.numbers.types import Array

REPEATED = 1 << 17  # The first call of each shape is made twice, up to so many elements.
SHUFFLED = 6  # For so many shapes a third call follows, on other values.


class Caller:
    """It stands in for the kernel. Call `begin` before each batch, and read its fields after.

    With `repeats`, some calls are made again, to find state that a kernel keeps between calls.
    `shuffle` lets it reorder the first axis, which is safe when that axis counts separate inputs.
    """

    def __init__(self, kernel: Kernel, repeats: bool = False, shuffle: bool = False) -> None:
        self.kernel, self.repeats, self.shuffle = kernel, repeats, shuffle
        self.notes: set[str] = set()
        self._adapters: dict[Any, Any] = {}
        self._shapes: set[Any] = set()
        self._earlier: list[tuple[Array, Array]] = []  # the last results, and copies of them
        self.begin()

    def without_repeats(self) -> "Caller":
        other = Caller(self.kernel)
        other._adapters = self._adapters
        return other

    def begin(self) -> None:
        self.error: Exception | None = None  # what the kernel raised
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
        result, seconds = self._once(arguments)
        is_cheap = not self._shapes or sum(x.size for x in arguments) <= REPEATED
        if self.repeats and is_first and is_cheap and shape not in self._shapes:
            self._shapes.add(shape)
            result = _frozen(result)
            soil_free_memory(_arrays(result))
            again, seconds = self._once(arguments)
            if not _is_same(result, again):
                self.other_result = _frozen(again)
            if self.shuffle and len(self._shapes) <= SHUFFLED:
                self._once([np.roll(x, 1, axis=0) for x in arguments])
        self.seconds += seconds
        return result

    def _once(self, arguments: Sequence[Array]) -> tuple[Any, float]:
        scratch, seen = list(map(guarded, arguments)), Watch([], self.notes, self._adapters)
        memories: list[Any] = [x.base for x in scratch]
        before = [memory.copy() for memory in memories]
        token, start = watch.set(seen), time.perf_counter()
        try:
            result = self.kernel(*scratch)
        except Exception as error:
            self.error = error
            raise
        finally:
            watch.reset(token)
        seconds, results = time.perf_counter() - start, _arrays(result)
        for x, old, memory, copy in zip(scratch, arguments, memories, before):
            if not np.array_equal(bits(memory), bits(copy)):
                is_returned = any(np.may_share_memory(memory, y) for y in results)
                seen.writes.append(Write(x, old, x, is_returned))
        for write in seen.writes:
            self._note_write(write, arguments, memories)
        if any(not np.array_equal(bits(x), bits(copy)) for x, copy in self._earlier):
            self.overwrite = arguments, "the result of the call before: it returns one buffer"
        self._earlier = [(x, x.copy()) for x in results]
        return result, seconds

    def _note_write(self, write: Write, arguments: Inputs, memories: list[Array]) -> None:
        for position, memory in enumerate(memories):
            if not np.may_share_memory(write.argument, memory):
                continue
            if write.after.shape != write.before.shape:
                return  # It only gave its own array another shape.
            changed = np.asarray(bits(write.after) != bits(write.before))
            if not changed.any():
                self.overwrite = arguments, f"the memory beside argument {position}"
            elif write.is_returned:
                self.notes.add(f"works in place: it writes its result to argument {position}")
            else:
                self.overwrite = arguments, f"argument {position}: {where_they_lie(changed)}"


def _items(result: Any) -> Sequence[Any]:
    return result if isinstance(result, tuple | list) else [result]


def _arrays(result: Any) -> list[Array]:
    """The arrays in a result, which a later call could change. Other items are checked later."""
    found = [plain(x) if is_tensor(x) else x for x in _items(result)]
    return [np.asarray(x) for x in found if isinstance(x, np.ndarray) and _has_bits(x)]


def _has_bits(x: Array) -> bool:
    return x.itemsize in (1, 2, 4, 8) and not x.dtype.hasobject


def _frozen(result: Any) -> Any:
    if isinstance(result, tuple | list):
        return [_frozen(item) for item in result]
    if is_tensor(result):
        return sys.modules["torch"].clone(result.detach())
    return result.copy() if isinstance(result, np.ndarray) else result


def _is_same(first: Any, second: Any) -> bool:
    def contents(result: Any) -> list[Any]:
        numbers = [x for x in _items(result) if isinstance(x, int | float | np.generic)]
        return [x.tobytes() for x in (*_arrays(result), *map(np.asarray, numbers))]

    return contents(first) == contents(second)
