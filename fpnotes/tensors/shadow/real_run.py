"""Running a torch reference so that each of its ops passes by. Importing this imports torch."""

import sys
import traceback
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from types import FrameType
from typing import Any

import torch
from torch import Tensor

from fpnotes.checking.calls.walker import mapped
from fpnotes.tensors.shadow import private
from fpnotes.tensors.shadow.float64 import WIDE
from fpnotes.tensors.shadow.lines import Frames
from fpnotes.tensors.shadow.private import Op
from fpnotes.tensors.shadow.rules import CASTS
from fpnotes.tensors.shadow.views import tensors_in
from fpnotes.tensors.signatures import is_out_of_memory

Occurrence = tuple[Op, int]  # an op, and how often it had run before


class RealRun(private.DispatchMode):
    """The ops run as they would without us, with two exceptions.

    Given `wide`, the reference was handed float64 in place of those types. Then all arithmetic is
    in float64: a conversion to f32 keeps float64, and a narrower one rounds.
    `decisions` take the place of some ops' results, by the op's occurrence and the result's index.
    """

    def __init__(
        self,
        wide: Sequence[torch.dtype] | None = None,
        decisions: Mapping[tuple[Occurrence, int], Tensor] | None = None,
    ) -> None:
        super().__init__()
        self.wide, self.decisions = wide, decisions or {}
        self._counts = Counter[Op]()
        self._callers: set[FrameType] = set()
        self._out_of_memory: Exception | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._callers = {frame for frame, _ in traceback.walk_stack(sys._getframe())}
        try:
            with eagerly(), self:
                # A weight that autocast has already converted would look like a constant.
                torch.clear_autocast_cache()
                yield
            if self._out_of_memory:  # The function caught it, but we followed only half of an op.
                raise self._out_of_memory
        finally:
            self._callers, self._out_of_memory = set(), None

    def frames(self) -> Frames:
        """The stack of the running op, without what was already running when we began to watch."""
        stack = traceback.walk_stack(sys._getframe(1))
        return takewhile(lambda entry: entry[0] not in self._callers, stack)

    def dispatch(self, op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        # Under `inference_mode`, ops such as `linear` arrive whole.
        device = next((x.device.type for x in args if isinstance(x, Tensor)), "")
        parts = private.composite_form(op, device)
        if parts:
            with self:
                return parts(*args, **kwargs)
        if op is private.ZEROS_WITHOUT_STORAGE:
            op = torch.ops.aten.zeros.default
        if self.wide is not None:
            args, kwargs = self._in_float64(op, args, kwargs)
        occurrence = op, self._counts[op]
        self._counts[op] += 1
        try:
            result = self.run(op, args, kwargs, occurrence)
        except Exception as error:
            if is_out_of_memory(error):
                self._out_of_memory = error
            raise
        for index, x in enumerate(tensors_in(result) if self.decisions else ()):
            decision = self.decisions.get((occurrence, index))
            if decision is not None and decision.shape == x.shape:
                x.copy_(decision)
        return result

    def run(self, op: Op, args: Any, kwargs: dict[str, Any], occurrence: Occurrence) -> Any:
        result = op(*args, **kwargs)
        schema = private.schema_of(op)
        is_new = not schema.only_views and not schema.written
        if self.wide is not None and is_new and getattr(result, "dtype", None) == torch.float32:
            return result.double()
        return result

    def _in_float64(self, op: Op, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        schema = private.schema_of(op)
        if op is torch.ops.aten.view.dtype and args[0].dtype == torch.float64:
            own = {t for t in (torch.float32, *(self.wide or ())) if t.itemsize == args[1].itemsize}
            if len(own) == 1:  # These are meant to be the bits of that type.
                return [self._converted(args[0], own.pop()), args[1]], kwargs
        if schema.only_views or not schema.is_torchs:
            return args, kwargs

        def wide(x: Any) -> Any:
            if isinstance(x, Tensor) and x.dtype in WIDE and schema.name not in CASTS:
                return self._converted(x, WIDE[x.dtype])
            return torch.float64 if x is torch.float32 else x

        def unless_written(name: str, x: Any) -> Any:
            return x if name in schema.written else mapped(wide, x)

        args = [unless_written(name, x) for name, x in zip(schema.arguments, args)]
        return args, {name: unless_written(name, x) for name, x in kwargs.items()}

    def _converted(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        wide, self.wide = self.wide, None
        try:
            return self.dispatch(torch.ops.aten._to_copy.default, [x], {"dtype": dtype})
        finally:
            self.wide = wide


@contextmanager
def eagerly() -> Iterator[None]:
    """Compiled functions run as they were written, and keep their compiled code for later."""
    with ExitStack() as stack:
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield
