"""What a check found."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from fpnotes.checking.judge import FAULTS, GRAVITY, Kind
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.items import as_tensor, is_tensor
from fpnotes.numbers.text import written
from fpnotes.numbers.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class Finding:
    """One kind of fault: on how many inputs it was seen, and its simplest example.

    `inputs` has one value, row or tensor for each argument. `got` is `np.ma.masked` for poison.
    """

    kind: str
    count: int
    inputs: tuple[Any, ...]
    got: Any
    want: Any
    _note: str = ""
    _examples: str = ""
    _lines: tuple[str, ...] = ()  # in place of the input, got and want
    _noun: str = "input"
    _meaning: str = ""  # in place of the kind's own
    _diagnosis: tuple[str, ...] = ()

    def as_torch(self, device: Any = "cpu") -> tuple[Any, ...]:
        """The inputs as tensors, bit for bit. torch does not take NumPy's bf16 and fp8 itself."""

        def tensor(x: Any) -> Any:
            return x if is_tensor(x) or not hasattr(x, "dtype") else as_tensor(x, device)

        return tuple(map(tensor, self.inputs))

    @ieee_arithmetic()
    def __repr__(self) -> str:
        meaning = self._meaning or FAULTS[Kind[self.kind]]
        lines = [f"{self.kind}, on {counted(self.count, self._noun)}: {meaning}"]
        lines += [f"  {line}" for line in self._lines or self._example()]
        if self._note:
            lines.append(f"  ({self._note})")
        lines += [f"  {line}" for line in self._diagnosis]
        if self._examples:
            lines.append(f"  retry  {self._examples}")
        return "\n".join(lines)

    def _example(self) -> list[str]:
        lines = [f"input  {', '.join(map(written, self.inputs))}"] if self.inputs else []
        lines.append(f"got    {written(self.got, payload=False)}")
        lines.append(f"want   {written(self.want, payload=False)}")
        return lines

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Finding) and repr(self) == repr(other)


@dataclass(frozen=True)
class Remedy:
    """The harmless change with which a failing kernel would pass. It is empty if there is none."""

    change: dict[str, Any] = field(default_factory=dict)  # of the spec's arguments
    allow: tuple[str, ...] = ()
    is_for_one_call: bool = False  # all are arguments of one function, as those of `validate` are

    HEADING = "The smallest change to the check that makes it pass on what was tried:"

    def __str__(self) -> str:
        if not self.change and not self.allow:
            return "No harmless change to the check would make it pass."
        settings = {}
        if self.change:
            pairs = [f"{name}={_python(value)}" for name, value in self.change.items()]
            settings["in the spec"] = ", ".join(pairs)
        if self.allow:
            names = list(self.allow) if len(self.allow) > 1 else self.allow[0]
            settings["in check"] = f"allow={_python(names)}"
        if self.is_for_one_call:
            return f"{self.HEADING}\n  {', '.join(settings.values())}"
        return "\n".join([self.HEADING, *(f"  {at:11}  {text}" for at, text in settings.items())])


class ErrorMap(NamedTuple):
    """Each element's error over its allowance. A cell holds the worst of a block of elements."""

    name: str
    shape: tuple[int, ...]  # of the result; the map runs all its axes but the last together
    cells: Any  # an array or a tensor


class ErrorTrail(NamedTuple):
    """The relative error along a model. In a long one, a point is the worst of several ops."""

    ops: list[int]
    errors: list[float]  # infinite where a NaN or an infinity should not be there
    marks: list[tuple[int, str, bool]]  # an op, what went wrong there, and whether that did harm


class Picture(NamedTuple):
    """What `Report.plot` draws. A float function of one argument has the arrays too."""

    counts: dict[Kind, int]
    waived: Kind
    limit: float
    x: Array | None = None
    error: Any = None
    kinds: Any = None
    map: ErrorMap | None = None
    trail: ErrorTrail | None = None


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
    _picture: Picture | None = field(default=None, compare=False)
    _remedy: Remedy | None = None
    _noun: str = "input"
    _proved: bool = False
    _extent: str = "aimed and sampled, not exhaustive"

    @property
    def method(self) -> str:
        """How far the verdict reaches: "proved", "exhaustive" or "sampled"."""
        if self._proved:
            return "proved"
        return "exhaustive" if self.exhaustive else "sampled"

    @property
    def ok(self) -> bool:
        return not self.findings

    def __bool__(self) -> bool:
        return self.ok

    def require(self) -> None:
        """Raise `AssertionError` unless the kernel passed. Its text and `.report` are this."""
        __tracebackhide__ = True
        if not self.ok:
            error = AssertionError(repr(self))
            error.report = self  # type: ignore[attr-defined]
            raise error

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The verdict and every kind of fault.

        For a function of one float it draws error against input, and after `assert_matches` a map
        of the result's errors over their allowances. After `diagnose` it draws the error op by op.
        """
        from fpnotes.display.report_plot import plot_report

        return plot_report(self._headline, self.tested, self._picture, ax)

    def _plain(self) -> "Report":
        """Without what is there to be pasted into a call of `check`."""
        findings = [replace(finding, _examples="") for finding in self.findings]
        return replace(self, findings=findings, _remedy=None)

    @property
    def _headline(self) -> str:
        return f"{'PASSED' if self.ok else 'FAILED'}: {self._title}"

    def __repr__(self) -> str:
        extent = "exhaustive" if self.exhaustive else self._extent
        tested = f"tested {counted(self.tested, self._noun)}: {extent}"
        head = [
            self._headline,
            "proved for every input" if self._proved else tested,
            *self._summary,
        ]
        findings = sorted(self.findings, key=_gravity)
        parts = ["\n".join(head), *map(repr, findings), str(self._remedy or "")]
        return "\n\n".join(filter(None, parts))


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _gravity(finding: Finding) -> int:
    """Where a finding stands in the report. A wrong shape or type comes first."""
    return GRAVITY.index(finding.kind) if finding.kind in GRAVITY else -1


def _python(value: Any) -> str:
    return repr(value).replace("'", '"')
