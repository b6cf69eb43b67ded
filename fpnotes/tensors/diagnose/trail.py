"""What a run keeps for its report. It does not grow with the number of ops."""

from collections import Counter
from collections.abc import Sequence

from fpnotes.tensors.diagnose.faults import Causes, Fault

MOST_POINTS = 2048

Place = tuple[Causes, str, str, int]  # a cause, an op, and its file and line


def place_of(fault: Fault) -> Place:
    return fault.cause, fault.site.op, fault.site.path, fault.site.line


class Trail:
    def __init__(self) -> None:
        self.count = 0  # of ops
        self.errors: list[float] = []  # the worst of each `stride` ops
        self.stride = 1
        self.faults: dict[Place, Fault] = {}  # the first at each place
        self.times = Counter[Place]()

    def add(self, error: float, faults: Sequence[Fault]) -> None:
        if self.count == MOST_POINTS * self.stride:
            self.errors = list(map(max, self.errors[::2], self.errors[1::2]))
            self.stride *= 2
        if self.count % self.stride:
            error = max(error, self.errors.pop())
        self.errors.append(error)
        self.count += 1
        for fault in faults:
            self.faults.setdefault(place_of(fault), fault)
            self.times[place_of(fault)] += 1
