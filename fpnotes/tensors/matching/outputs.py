"""Pairing what the kernel gave and changed with what the reference did.

An output is a result, a gradient, or anything that the reference writes to. What needs no
allowance is judged here: shapes, types, plain values, and writes that should not be.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from fpnotes.checking.calls.guarded import Outcome, is_same
from fpnotes.checking.calls.state import State
from fpnotes.checking.calls.walker import Arguments, form, is_array
from fpnotes.checking.report import Finding
from fpnotes.checking.spec import NothingJudged
from fpnotes.numbers.items import is_tensor, module_of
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


@dataclass
class Pairing:
    """Of the kernel's outcome `got`, and the reference's outcome `want`."""

    got: Outcome
    want: Outcome
    arguments: Arguments
    kernels: State
    references: State
    outputs: list[Output] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._paths: dict[str, str] = {}  # the kernel's path for each of the reference's
        self._kernels_paths = {id(x): path for path, x in self.kernels.live.items() if is_array(x)}
        _require_same_structure(self.got.results, self.want.results)
        for path, x in self.want.results.items():
            self._add((Role.RESULT, path), path, self.got.results[path], x)
        for path, x in self.want.written.items():
            self._add_write(path, x)
        self._add_gradients()
        self.findings += self._overwrites()

    def differing_weights(self) -> list[str]:
        """They are the commonest cause of a failure that is no fault of the kernel."""
        ours, theirs = self.references.before, self.kernels.before
        return [
            path
            for path, x in self.references.live.items()
            if getattr(x, "requires_grad", False)
            and is_tensor(theirs.get(path))
            and not _has_same_values(ours[path], theirs[path])
        ]

    def _add(self, key: Key, name: str, got: Any, want: Any, note: str = "") -> None:
        if (
            is_array(want)
            and is_array(got)
            or isinstance(want, float)
            and isinstance(got, int | float)
        ):
            self.outputs.append(Output(key, name, got, note))
        elif is_array(got) or is_array(want) or not is_same(got, want):
            meaning = note or "the value is wrong"
            self.findings.append(mismatch("value", name, meaning, form(got), form(want)))

    def _add_write(self, path: str, want: Any) -> None:
        theirs, name = self._in_kernel(path), f"{path}, after the call"
        if theirs is None:
            if is_array(self.want.before.get(path)):
                raise NothingJudged(
                    f"{path} cannot be judged: the reference writes to it, and the kernel holds "
                    "nothing of that name or with those values. Pass it as an argument."
                )
            return  # The reference has only made a note for itself, such as a table of angles.
        is_written = theirs in self.got.written
        got = self.got.written[theirs] if is_written else self.got.before.get(theirs)
        self._add((Role.WRITTEN, path), name, got, want, "" if is_written else NOT_WRITTEN)
        # A small update may lie within the allowance.
        if not is_written and is_array(got) and form(got) == form(want) and _most_differ(got, want):
            self.findings.append(mismatch("value", name, NOT_WRITTEN, "its old values", "new ones"))

    def _add_gradients(self) -> None:
        ours, theirs = self.want.gradients, self.got.gradients
        paths = {path: self._in_kernel(path) for path in ours}
        only_ours = [path for path, x in ours.items() if x is not None and not paths[path]]
        only_theirs = [p for p, x in theirs.items() if x is not None and p not in paths.values()]
        if only_ours or only_theirs:
            raise ValueError(
                "with backward=True, parameters are matched by name, and these have no match. "
                f"Only in the kernel: {', '.join(only_theirs) or 'none'}. "
                f"Only in the reference: {', '.join(only_ours) or 'none'}."
            )
        marks = {p: x.requires_grad for p, x in self.arguments.arrays().items() if is_tensor(x)}
        for path, in_kernel in paths.items():
            name, got, note = f"the gradient of {path}", theirs.get(in_kernel or ""), ""
            if not in_kernel:
                continue
            if got is None and any(marks.values()) and not marks.get(path, True):
                self.notes.append(f"not judged: {name}, which does not require one")
                continue
            if got is None:
                got, note = _zeros_like(self.want.before[path]), "the kernel gave no gradient"
            self.outputs.append(Output((Role.GRADIENT, path), name, got, note))

    def _overwrites(self) -> Iterator[Finding]:
        """Scratch space that only the kernel has is its own business."""
        got, want, given = self.got, self.want, self.arguments.values()
        held = {id(x) for x in self.references.live.values() if is_array(x)}
        for path, after in got.written.items():
            before, live = got.before.get(path), self.kernels.live.get(path)
            is_shared = is_array(want.before.get(path)) or id(live) in held
            is_given = path in given or _holder_of(path) in given and path not in self.kernels.live
            is_others = is_shared or is_given or getattr(live, "requires_grad", False)
            if is_others and path not in self._paths.values():
                yield overwritten(path, after, before)
        for name in got.spoiled.keys() - want.spoiled.keys():
            yield overwritten(name, *got.spoiled[name])
        for path in got.written_beside:
            if path not in want.written_beside:
                meaning = "the kernel writes past the end of this, or between its elements"
                yield mismatch("overwrite", path, meaning, "a write", "none")

    def _in_kernel(self, path: str) -> str | None:
        """The kernel's path for the same thing. The two may keep it under different names."""
        found = next(self._candidates(path), None)
        if found is not None and path in self.want.written:
            self._paths[path] = found
        return found

    def _candidates(self, path: str) -> Iterator[str]:
        theirs, before = self.got.before | self.got.written, self.want.before.get(path)
        if id(self.references.live.get(path)) in self._kernels_paths:
            yield self._kernels_paths[id(self.references.live[path])]
        # The kernel may have failed to add it to a list, or to give a tensor its `.grad`.
        if path in theirs or _holder_of(path) in theirs:
            yield path
        spare = [p for p in theirs if p not in self.want.before and p not in self._paths.values()]
        if _within_its_variable(path):
            yield from (p for p in spare if _within_its_variable(p) == _within_its_variable(path))
        # Of those with the same values, one that the kernel wrote to is the likeliest.
        for other in (
            sorted(spare, key=lambda p: p not in self.got.written) if is_array(before) else ()
        ):
            if is_same(self.got.before.get(other), before):
                yield other


def _holder_of(path: str) -> str | None:
    """The path of what this is an item of, or the `.grad` of."""
    match = re.fullmatch(r"(.+?)(\.grad|\[[^\[\]]*\])", path)
    return match[1] if match else None


def _within_its_variable(path: str) -> str:
    return re.sub(r"^\w*", "", path)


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
