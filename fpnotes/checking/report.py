"""What a check found."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from fpnotes.checking.verdict import KINDS
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.text import written
from fpnotes.numbers.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class Finding:
    """One kind of fault: on how many inputs it was seen, and its simplest example.

    `inputs` has one value (or row) for each argument. `got` is `np.ma.masked` for poison.
    """

    kind: str
    count: int
    inputs: tuple[Any, ...]
    got: Any
    want: Any
    _note: str = ""

    @ieee_arithmetic()
    def __repr__(self) -> str:
        lines = [f"{self.kind}, on {counted(self.count, 'input')}: {KINDS[self.kind]}"]
        lines += [f"  input  {', '.join(map(written, self.inputs))}"] * bool(self.inputs)
        lines += [
            f"  got    {written(self.got, payload=False)}",
            f"  want   {written(self.want, payload=False)}",
        ]
        return "\n".join(lines + [f"  ({self._note})"] * bool(self._note))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Finding) and repr(self) == repr(other)


@dataclass(frozen=True, repr=False)
class Report:
    """The result of `check`. It is true if the kernel passed, and prints as what was found.

    `tested` counts distinct inputs, and `exhaustive` says whether those were all. `max_ulp` is the
    largest error of a finite result where a finite one is due, and `worst_input` has its arguments
    (None if there was no such result). `findings` has one entry for each kind that was not waived.
    """

    tested: int
    exhaustive: bool
    max_ulp: float
    worst_input: tuple[Any, ...] | None = field(compare=False)
    findings: list[Finding]
    _title: str
    _summary: tuple[str, ...] = ()
    _curve: tuple[Array, Array, Array] | None = field(default=None, compare=False)

    @property
    def ok(self) -> bool:
        return not self.findings

    def __bool__(self) -> bool:
        return self.ok

    def require(self) -> None:
        """Raise `AssertionError`, with this report as its text, unless the kernel passed."""
        __tracebackhide__ = True
        if not self.ok:
            raise AssertionError(repr(self))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Error against input for a float function of one argument; else, the faults by kind."""
        from fpnotes.display.report_plot import plot_curve, plot_kinds

        if self._curve is not None:
            return plot_curve(self._title, *self._curve, ax)
        return plot_kinds(self._title, self.tested, {f.kind: f.count for f in self.findings}, ax)

    def __repr__(self) -> str:
        extent = "exhaustive" if self.exhaustive else "aimed and sampled, not exhaustive"
        head = [
            f"{'PASSED' if self.ok else 'FAILED'}: {self._title}",
            f"tested {counted(self.tested, 'input')}: {extent}",
            *self._summary,
        ]
        return "\n\n".join(["\n".join(head), *map(repr, self.findings)])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
