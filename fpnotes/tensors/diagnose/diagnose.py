"""Which op broke the model?"""

from collections.abc import Callable, Mapping
from typing import Any

from fpnotes.checking.calls.walker import form
from fpnotes.checking.report import Report
from fpnotes.extras import require
from fpnotes.tensors.signatures import arguments_for


def diagnose(
    model: Callable[..., Any],
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    backward: bool = False,
) -> Report:
    """Run `model(*args, **kwargs)` once, beside a float64 shadow, and name the op that spoils it.

    `model` is a torch module or function. The report fails if an overflow, a NaN, an underflow, a
    cancellation or a narrow sum reaches a result. It gives the op, its module and its source line.
    One that does no harm is only mentioned. `backward=True` also follows the gradients.
    """
    if not callable(model):
        raise TypeError(f"the model has to be a function or a module, not {form(model)}")
    arguments = arguments_for(model, args, kwargs)
    require("torch", "torch")
    from fpnotes.tensors.diagnose.running import run_beside_shadow

    return run_beside_shadow(model, arguments, bool(backward))
