"""The line of a user's source that an op or an exception came from. This imports no torch."""

import os
from collections.abc import Iterable
from types import FrameType
from typing import NamedTuple

Frames = Iterable[tuple[FrameType, int]]  # each with its line's number, the innermost first

_NOT_THE_USERS = ("fpnotes", "numpy", "torch", "contextlib")
_OF_CELLS = ("ipykernel_", "<ipython-input-", "ipython-input-")  # Jupyter, IPython and Colab


class Line(NamedTuple):
    path: str
    number: int

    def __str__(self) -> str:
        folder, file = os.path.split(self.path)
        # A notebook's cell has a file name that means nothing to its reader.
        is_cell = any(name.startswith(_OF_CELLS) for name in (os.path.basename(folder), file))
        return f"{'cell' if is_cell else file}:{self.number}"


def module_name(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def users_line(frames: Frames) -> Line | None:
    """The innermost line that is not ours, NumPy's or torch's. The book's kernels are a user's."""
    for frame, number in frames:
        name = module_name(frame)
        if name.startswith("fpnotes.kernels.") or name.partition(".")[0] not in _NOT_THE_USERS:
            return Line(frame.f_code.co_filename, number)
    return None
