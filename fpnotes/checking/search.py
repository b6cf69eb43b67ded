"""The loop of a check: each batch goes to the kernel, and its verdict to the tally."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

from fpnotes.checking.calling import Batch, CannotCheck, Kernel
from fpnotes.checking.calls.kernel import Caller
from fpnotes.checking.incidents import Raised, settle_raises
from fpnotes.checking.inputs.elementwise import QUICK_LIMIT
from fpnotes.checking.inputs.sizes import ORDINARY
from fpnotes.checking.judge import Kind
from fpnotes.checking.pacing import Pace
from fpnotes.checking.remedy import MILD
from fpnotes.checking.spec import Spec, Trial, ValueSpec
from fpnotes.checking.specs.elementwise import Elementwise
from fpnotes.checking.sweep.tasks import sweep
from fpnotes.checking.tally import Tally, present
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.progress import progress


@dataclass
class Search:
    kernel: Kernel
    spec: Spec
    waived: Kind = Kind(0)

    def __post_init__(self) -> None:
        self.tally = Tally(self.waived)
        self.caller = Caller(self.kernel, repeats=True, shuffle=isinstance(self.spec, ValueSpec))
        self._raised: list[Raised] = []
        self._failures = 0.0

    def run(
        self, seed: int, effort: float, examples: Sequence[Batch] = (), enough: float | None = None
    ) -> Tally:
        """It stops after `enough` batches have failed. By default the spec says how many."""
        with ieee_arithmetic():
            parts = examples, self.spec.batches(seed, effort)
        pace = Pace()
        with progress(sum(map(len, parts))) as show:
            for done, planned in enumerate(batch for part in parts for batch in part):
                show(done)
                sizes = self.spec.dimensions(planned)
                is_paced = done >= len(examples) and not isinstance(self.spec, Elementwise)
                batch = pace.fitted(planned, sizes) if is_paced else planned
                if batch and self._try(batch):
                    pace.note(batch, sizes, self.caller.seconds)
                if self._failures >= (enough or self.spec.enough_failures):
                    self.tally.stopped = True
                    break
        settle_raises(self._raised, self.tally)
        self.tally.notes += [*sorted(self.caller.notes), *pace.lines()]
        return self.tally

    def sweep(self, executor: Executor | None) -> None:
        if isinstance(self.spec, Elementwise) and self.spec.size() > QUICK_LIMIT:
            longest = ORDINARY if self._raised else None
            sweep(self.kernel, self.spec, self.tally, executor, longest)

    def _try(self, batch: Batch) -> bool:
        """Did the kernel give a result?"""
        caller, sizes = self.caller, self.spec.dimensions(batch)
        caller.begin()
        try:
            self._add(batch, self.spec.trial(caller, batch))
            if caller.other_result is not None:
                caller.notes.add("not repeatable: two equal calls gave other bits")
                caller.replay_other_result()
                self._add(batch, self.spec.trial(caller, batch))
        except Exception as error:
            if caller.error is None or isinstance(caller.error, CannotCheck):
                raise
            self._raised.append(Raised(error, caller.error, batch, sizes))
            if (
                isinstance(self.spec, Elementwise)
                and sizes.get("length", 0) > ORDINARY
                and not batch.period
            ):
                self._try(batch._replace(per_call=ORDINARY, shape=()))  # These inputs still count.
            return False
        if caller.overwrite:
            self.tally.add_overwrite(*caller.overwrite)
        return True

    def _add(self, batch: Batch, trial: Trial) -> None:
        self.tally.add(batch, trial, self.spec.dimensions(batch))
        if present(trial.verdict.kinds) & ~(self.waived | MILD | Kind.free):
            # A call that only just fails makes a poor example, so the search goes on for longer.
            self._failures += 1 / 4 if trial.is_marginal else 1
