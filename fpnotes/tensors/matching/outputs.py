"""Pairing what the kernel gave and changed with what the reference did.

An output is a result, a gradient, or anything that the reference writes to. What needs no
allowance is judged here: shapes, types, plain values, and writes that should not be.
"""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

from fpnotes.checking.calls.guarded import Outcome, is_same
from fpnotes.checking.calls.walker import form, is_array
from fpnotes.checking.report import Finding
from fpnotes.checking.spec import NothingJudged
from fpnotes.numbers.items import is_tensor, module_of
from fpnotes.tensors.matching.counterparts import counterparts, holders_of
from fpnotes.tensors.matching.findings import mismatch, overwritten

NOT_WRITTEN = "the reference writes to this, and the kernel does not"


class Role(Enum):
    RESULT = auto()
    WRITTEN = auto()
    GRADIENT = auto()


Key = tuple[Role, str]  # with the reference's path


class Output(NamedTuple):
    key: Key
    name: str
    got: Any
    note: str = ""  # for a report of its failure


def due_from(outcome: Outcome) -> dict[Key, Any]:
    """The arrays and the floats that a kernel has to match."""
    found = {(Role.RESULT, path): x for path, x in outcome.results.items()}
    found |= {(Role.WRITTEN, path): x for path, x in outcome.written.items()}
    for path, x in outcome.gradients.items():
        found[Role.GRADIENT, path] = _zeros_like(outcome.before[path]) if x is None else x
    return {key: x for key, x in found.items() if is_array(x) or isinstance(x, float)}


class Pairing:
    """Of the kernel's outcome `got`, and the reference's outcome `want`.

    `is_a_memo` says whether the reference would keep the same at a path, on other arguments.
    """

    def __init__(self, got: Outcome, want: Outcome, is_a_memo: Callable[[str], bool]) -> None:
        self.got, self.want, self.is_a_memo = got, want, is_a_memo
        self.outputs: list[Output] = []
        self.findings: list[Finding] = []
        self.notes: list[str] = []
        self._in_kernel = counterparts(got, want)
        _require_same_structure(got.results, want.results)
        for path, x in want.results.items():
            self._add((Role.RESULT, path), path, got.results[path], x)
        for path, x in want.written.items():
            self._add_write(path, x)
        self._add_gradients()
        self.findings += self._overwrites()

    def differing_weights(self) -> list[str]:
        """They are the commonest cause of a failure that is no fault of the kernel."""
        return [
            path
            for path, x in self.want.held.items()
            if getattr(x, "requires_grad", False)
            and is_tensor(self.got.before.get(path))
            and not _has_same_values(self.want.before[path], self.got.before[path])
        ]

    def _add(self, key: Key, name: str, got: Any, want: Any, note: str = "") -> None:
        are_floats = isinstance(want, float) and isinstance(got, int | float)
        if are_floats or is_array(want) and is_array(got):
            self.outputs.append(Output(key, name, got, note))
        elif not is_same(got, want):
            meaning = note or "the value is wrong"
            self.findings.append(mismatch("value", name, meaning, form(got), form(want)))

    def _add_write(self, path: str, want: Any) -> None:
        other, name = self._in_kernel.get(path), f"{path}, after the call"
        is_written = other in self.got.written
        if not is_written and self.is_a_memo(path):
            return
        if other is None:
            raise NothingJudged(
                f"{path} cannot be judged: the reference writes to it, and the kernel holds "
                "nothing of that name or with those values. Pass it as an argument."
            )
        got = self.got.written[other] if is_written else self.got.before.get(other)
        self._add((Role.WRITTEN, path), name, got, want, "" if is_written else NOT_WRITTEN)
        # A small update may lie within the allowance.
        if not is_written and is_array(got) and form(got) == form(want) and _most_differ(got, want):
            self.findings.append(mismatch("value", name, NOT_WRITTEN, "its old values", "new ones"))

    def _add_gradients(self) -> None:
        got, want = self.got.gradients, self.want.gradients
        matched = {path: self._in_kernel[path] for path in want if path in self._in_kernel}
        in_reference = [p for p, x in want.items() if x is not None and p not in matched]
        in_kernel = [p for p, x in got.items() if x is not None and p not in matched.values()]
        if in_reference or in_kernel:
            raise ValueError(
                "with backward=True, parameters are matched by name, and these have no match. "
                f"Only in the kernel: {', '.join(in_kernel) or 'none'}. "
                f"Only in the reference: {', '.join(in_reference) or 'none'}."
            )
        arguments = {
            path: self.want.before[path]
            for path in self.want.before.keys() & self.want.given.arrays()
        }
        marks = {path: x.requires_grad for path, x in arguments.items() if is_tensor(x)}
        for path, other in matched.items():
            name, gradient, note = f"the gradient of {path}", got.get(other), ""
            if gradient is None and any(marks.values()) and not marks.get(path, True):
                self.notes.append(f"not judged: {name}, which does not require one")
                continue
            if gradient is None:
                gradient, note = _zeros_like(self.want.before[path]), "the kernel gave no gradient"
            self.outputs.append(Output((Role.GRADIENT, path), name, gradient, note))

    def _overwrites(self) -> Iterator[Finding]:
        """Scratch space that only the kernel has is its own business."""
        got, want = self.got, self.want
        shared = {id(x) for x in want.held.values() if is_array(x)}
        due = {self._in_kernel.get(path) for path in want.written}
        for path, after in got.written.items():
            held = got.held.get(path)
            is_the_references = is_array(want.before.get(path)) or id(held) in shared
            is_a_weight = getattr(held, "requires_grad", False)
            if path not in due and (
                is_in_an_argument(path, got) or is_the_references or is_a_weight
            ):
                yield overwritten(path, after, got.before.get(path))
        for name in got.spoiled.keys() - want.spoiled.keys():
            yield overwritten(name, *got.spoiled[name])
        for path in got.written_beside:
            if path not in want.written_beside:
                meaning = "the kernel writes past the end of this, or between its elements"
                yield mismatch("overwrite", path, meaning, "a write", "none")


def is_in_an_argument(path: str, outcome: Outcome) -> bool:
    """Otherwise it is in the function's state. A module that is an argument counts as state."""
    root = [path, *holders_of(path)][-1]
    return path not in outcome.held and root in outcome.given.named()


def _require_same_structure(got: dict[str, Any], want: dict[str, Any]) -> None:
    def differs(how: str) -> ValueError:
        sides = [
            f"  {side:9}  {', '.join(f'{path}: {form(x)}' for path, x in list(found.items())[:8])}"
            for side, found in (("kernel", got), ("reference", want))
        ]
        return ValueError("\n".join([f"the results differ in structure: {how}", *sides]))

    for path in [*want, *got]:
        if path not in got:
            raise differs(f"the reference gives {path}, and the kernel does not")
        if path not in want:
            raise differs(f"the kernel gives {path}, and the reference does not")
        if is_array(got[path]) != is_array(want[path]):
            both = f"{form(got[path])} from the kernel, and {form(want[path])} from the reference"
            raise differs(f"{path} is {both}")


def _zeros_like(x: Any) -> Any:
    return module_of(x).zeros(x.shape, dtype=x.dtype, device=x.device)


def _most_differ(a: Any, b: Any) -> bool:
    return is_tensor(a) and is_tensor(b) and bool((a.double() != b.double()).double().mean() > 0.5)


def _has_same_values(a: Any, b: Any) -> bool:
    return is_same(a, b) or a.shape == b.shape and bool((a == b.to(a)).all())
