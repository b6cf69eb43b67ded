"""The way in to `parsing`, which cannot be imported without xDSL."""

from fpnotes.extras import require
from fpnotes.ir.program import Program

SIZE_LIMIT = 500_000  # characters


def parse(text: str) -> Program:
    """The program in a scalar function, or in the body of an elementwise `linalg.generic`.

    `text` is one function, as `mlir-opt` 19 or 22 prints it, of at most 500,000 characters. An op
    or a flag that fpnotes does not model is a `ValueError` that names it; nothing is ignored.
    """
    if not isinstance(text, str):
        raise TypeError(
            f"parse needs MLIR as a str, not {type(text).__name__}: read the file first"
        )
    if len(text) > SIZE_LIMIT:
        raise ValueError(f"the text has {len(text):,} characters, and the limit is {SIZE_LIMIT:,}")
    if not text.strip():
        raise ValueError("expected one func.func, and the text is empty")
    require("xdsl", "xdsl")
    from fpnotes.ir.parsing import read_function

    return read_function(text)
