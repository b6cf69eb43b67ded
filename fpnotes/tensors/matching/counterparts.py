"""Which of the kernel's things is which of the reference's. They may go by different names."""

import re
from collections.abc import Callable, Iterator

from fpnotes.checking.calls.guarded import Outcome, is_same
from fpnotes.checking.calls.walker import form, is_array


def counterparts(got: Outcome, want: Outcome) -> dict[str, str]:
    """The kernel's path for each thing that the reference writes to or gives a gradient for.

    No path is given twice. A thing that the kernel does not have is left out.
    """
    in_kernel = got.before | got.written
    by_identity = {id(x): path for path, x in got.held.items() if is_array(x)}
    found: dict[str, str] = {}
    for path in want.written | want.gradients:
        if id(want.held.get(path)) in by_identity:
            found[path] = by_identity[id(want.held[path])]
        elif path in in_kernel:
            found[path] = path

    def has_its_values(path: str, other: str) -> bool:
        is_telling = is_array(want.before.get(path)) or other in got.written
        return (
            is_telling and path in want.before and is_same(got.before.get(other), want.before[path])
        )

    def has_its_place(path: str, other: str) -> bool:
        return _within_its_variable(path) == _within_its_variable(other) != ""

    def is_as_new(path: str, other: str) -> bool:
        is_new = not is_array(want.before.get(path)) and not is_array(got.before.get(other))
        x = want.written.get(path)
        return is_new and is_array(x) and form(x) == form(got.written.get(other))

    tests: list[Callable[[str, str], bool]] = [
        lambda path, other: has_its_place(path, other) and has_its_values(path, other),
        lambda path, other: other in got.written and has_its_values(path, other),
        has_its_values,
        has_its_place,
        is_as_new,
    ]
    spare = [path for path in in_kernel if path not in want.before and path not in found.values()]
    for test in tests:
        for path in want.written | want.gradients:
            other = None if path in found else next((p for p in spare if test(path, p)), None)
            if other is not None:
                found[path] = other
                spare.remove(other)
    # The kernel may have failed to add it to a list or a dict, or to give a tensor its `.grad`.
    missing = [path for path in want.written if any(p in in_kernel for p in holders_of(path))]
    return {path: path for path in missing} | found


def holders_of(path: str) -> Iterator[str]:
    """The paths of what this is an item or the `.grad` of, from the inside out."""
    while match := re.fullmatch(r"(.+?)(\.grad|\[[^\[\]]*\])", path):
        path = match[1]
        yield path


def _within_its_variable(path: str) -> str:
    return re.sub(r"^\w*", "", path)
