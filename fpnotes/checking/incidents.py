"""Calls in which a kernel raised: a misuse, a limit of the kernel, or a fault."""

from typing import NamedTuple

from fpnotes.checking.calling import Batch, take
from fpnotes.checking.inputs.sizes import ORDINARY
from fpnotes.checking.judge import Kind
from fpnotes.checking.patterns import Sizes, by_sizes
from fpnotes.checking.tally import Incident, Tally


class Raised(NamedTuple):
    shown: Exception  # with whatever the spec added to it
    own: Exception
    batch: Batch
    sizes: Sizes


def settle_raises(raised: list[Raised], tally: Tally) -> None:
    """A kernel that never gave a result was misused. One may refuse long sizes, and only those."""
    __tracebackhide__ = True
    if not raised:
        return
    taken = [seen.sizes for seen in tally.seen]
    if not taken:
        raise raised[0].shown
    is_a_limit = all(_is_too_long(call.sizes, taken) for call in raised)
    faults, limits = ([], raised) if is_a_limit else (raised, [])
    for name in dict.fromkeys(_longest(call.sizes) for call in limits):
        refused = [call for call in limits if _longest(call.sizes) == name]
        first = min(refused, key=lambda call: call.sizes[name])
        tally.notes.append(
            f"limit: it refuses {name} = {first.sizes[name]:,}, so no more was judged there "
            f"({_words(first.own)})"
        )
    if faults:
        first = min(faults, key=lambda call: sum(x.size for x in call.batch.inputs))
        lines = [f"raised {_words(first.own)}"]
        lines.append(f"at     {', '.join(f'{name} = {n:,}' for name, n in first.sizes.items())}")
        rules = by_sizes([call.sizes for call in faults], taken)
        if rules:
            lines.append(f"fails  only where {' and '.join(rules)}")
        inputs = first.batch.inputs
        is_one_call = len(inputs[0]) == 1 and inputs[0].ndim > 1
        arguments = take(inputs, 0) if is_one_call else inputs
        tally.incidents[Kind.raises] = Incident(len(faults), arguments, lines)


def _is_too_long(sizes: Sizes, taken: list[Sizes]) -> bool:
    """It is long, and the kernel took nothing that is as long in every way."""
    if max(sizes.values(), default=0) <= ORDINARY:
        return False
    return not any(all(other.get(name, 0) >= n for name, n in sizes.items()) for other in taken)


def _longest(sizes: Sizes) -> str:
    return max(sizes, key=sizes.__getitem__)


def _words(error: Exception) -> str:
    first_line = next(iter(str(error).strip().splitlines()), "")
    return f"{type(error).__name__}: {first_line[:200]}".removesuffix(": ")
