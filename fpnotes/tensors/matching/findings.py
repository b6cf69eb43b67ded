"""How `assert_matches` words each kind of fault."""

import math
from typing import Any

import numpy as np

from fpnotes.checking.calls.memory import bits
from fpnotes.checking.calls.walker import form, is_array
from fpnotes.checking.judge import Kind
from fpnotes.checking.places import where_they_lie
from fpnotes.checking.report import Finding
from fpnotes.numbers.items import plain
from fpnotes.numbers.text import decimal
from fpnotes.tensors.allowance.allowance import Band
from fpnotes.tensors.allowance.judged import Judged


def mismatch(kind: str, name: str, meaning: str, got: Any, want: Any) -> Finding:
    """A fault of a whole result."""
    lines = f"in     {name}", f"got    {got}", f"want   {want}"
    return Finding(kind, 1, (), got, want, _lines=lines, _noun="result", _meaning=meaning)


def overwritten(name: str, after: Any, before: Any) -> Finding:
    meaning = "the kernel changed this, and the reference did not"
    if not is_array(after) or form(after) != form(before) or "complex" in form(after):
        return mismatch("overwrite", name, meaning, form(after), form(before))
    after, before = plain(after), plain(before)
    changed = np.asarray(bits(after) != bits(before))
    place = np.unravel_index(changed.argmax(), changed.shape)
    got, want = after[place], before[place]
    lines = [
        f"in     {name}: {where_they_lie(changed)}",
        f"first  at index {list(map(int, place))}",
        f"got    {decimal(got)}",
        f"was    {decimal(want)}",
    ]
    return _of_elements("overwrite", np.count_nonzero(changed), got, want, lines, meaning)


def wrong_elements(name: str, kind: Kind, judged: Judged, overall: str, note: str) -> Finding:
    """`overall` says how far off the whole result is."""
    worst, where = judged.worst(kind), f"in     {name}, {form(judged.got)}"
    at, meaning = f"worst  at index {list(worst.place)}", ""
    if kind in judged.counts:
        count, lines = judged.counts[kind], [f"{where}: {where_they_lie(judged.where(kind))}"]
        if math.isfinite(worst.score) and isinstance(judged.allowance, Band):
            at += f", off by {_times(worst.score)} times what is allowed"
    else:
        assert judged.excess
        meaning, line, _, part = judged.excess
        count, lines = judged.allowance.size, [f"{where}: {part}".removesuffix(": "), line]
    lines += [at, *worst.lines(), *([f"whole  {overall}"] if overall else [])]
    return _of_elements(kind.name or "", count, worst.got, worst.want, lines, meaning, note)


def _of_elements(
    kind: str, count: Any, got: Any, want: Any, lines: list[str], meaning: str, note: str = ""
) -> Finding:
    return Finding(
        kind,
        int(count),
        (),
        got,
        want,
        note,
        _lines=tuple(lines),
        _noun="element",
        _meaning=meaning,
    )


def _times(ratio: float) -> str:
    return f"{ratio:,.0f}" if 100 <= ratio < 1e6 else f"{ratio:.3g}"
