"""`assert_matches`.

One call goes through these steps, in `judge_call` of `call.py`:

1. `sides.py` calls the reference and then the kernel, each under guard. For torch, `in_torch.py`
   records the reference.
2. `outputs.py` pairs their results, writes and gradients.
3. `allowance/comparison.py` judges each pair.
4. `report.py` words the verdict.
"""

import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from fpnotes.checking.calls.walker import Arguments, form
from fpnotes.checking.judge import Kind, waived_kinds
from fpnotes.checking.report import Report
from fpnotes.checking.spec import NothingJudged, tolerance
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.items import is_tensor
from fpnotes.numbers.types import TypeLike
from fpnotes.progress import progress
from fpnotes.tensors.allowance.noise import RUNS
from fpnotes.tensors.allowance.operations import compute_name
from fpnotes.tensors.calls.adapter import TorchKernel
from fpnotes.tensors.inputs.example import Inputs
from fpnotes.tensors.inputs.layouts import Layout
from fpnotes.tensors.matching.call import JudgedCall, judge_call
from fpnotes.tensors.matching.exploring import Explorer, chosen_by
from fpnotes.tensors.matching.outputs import Role
from fpnotes.tensors.matching.report import report_of
from fpnotes.tensors.matching.sides import NumpySides, Raised, Settings, Sides
from fpnotes.tensors.signatures import arguments_for, is_out_of_memory, name_of

OTHER_GRADIENTS = 3  # incoming ones that are tried, if the first leaves a gradient all but zero
COARSER = {"f64": ["f32"], "f32": ["tf32", "bf16"], "f16": ["f16"], "bf16": ["bf16"]}


def assert_matches(
    kernel: Callable[..., Any],
    reference: Callable[..., Any],
    args: Any,
    kwargs: Mapping[str, Any] | None = None,
    *,
    backward: bool = False,
    explore: bool | Iterable[str] = False,
    compute: TypeLike = None,
    atol: float = 0,
    allow: str | Iterable[str] = (),
    seed: int = 0,
) -> Report:
    """Assert that `kernel(*args, **kwargs)` is about as accurate as `reference`, as that runs.

    Both are torch functions or modules, or functions of NumPy arrays. Each element is compared with
    the reference in float64, and may be off by as much as rounding moves it. Shapes, types and
    writes to arguments have to match too. Returns the report, or raises `AssertionError` with it.

    `backward=True` also judges the gradient of every float argument and parameter. `explore=True`
    also tries other layouts, sizes, integers, flags and hard values. With a list of names, only
    those arguments get other values. `seed` draws all these.

    `compute` holds every op to one precision, such as "f32", in place of its own. `atol` is added
    to the allowance, and `allow` waives kinds of fault, as in `check`.
    """
    __tracebackhide__ = True
    for role, function in ("kernel", kernel), ("reference", reference):
        if not callable(function):
            raise TypeError(f"the {role} has to be a function or a module, not {form(function)}")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise ValueError(f"seed has to be an integer of 0 or more, not {seed!r}")
    arguments, gradient = arguments_for(reference, args, kwargs), Layout.CONTIGUOUS
    if isinstance(args, Inputs):
        arguments = arguments._replace(kwargs=arguments.kwargs | args.kwargs)
        gradient = args.gradient
    may_change = chosen_by(explore, arguments)
    settings = Settings(
        compute_name(compute), tolerance("atol", atol), waived_kinds(allow), int(seed), gradient
    )
    title = f"{name_of(kernel, 'the kernel')} against {name_of(reference, 'the reference')}"
    title += f", computed in {settings.compute}" if settings.compute else ""
    title += f", atol {settings.atol:g}" if settings.atol else ""
    try:
        sides = _sides(kernel, reference, arguments, bool(backward))
        call = _on_given(sides, arguments, settings)
        report = report_of(call, title, _advice(call) if call.faults else [])
        is_asked = isinstance(explore, Iterable) or explore
        if is_asked and all(finding.kind == "overwrite" for finding in report.findings):
            explorer = Explorer(call, report, may_change)
            del call  # A large example's float64 results are no longer needed.
            report = explorer.run()
    except Raised as raised:
        # The user's own traceback is shown, and nothing of what we tried before.
        raise raised.shown from raised.__cause__
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise MemoryError(
            f"out of memory on {arguments}. A check needs a few times as much as the reference "
            "does in float64, so try smaller arguments."
        ) from error
    report.require()
    return report


def _sides(kernel: Any, reference: Any, arguments: Arguments, backward: bool) -> Sides:
    arrays = arguments.arrays().values()
    if any(map(is_tensor, arrays)) or not arrays and "torch" in sys.modules:
        from fpnotes.tensors.matching.in_torch import TorchSides

        kernel, reference = (f.fn if isinstance(f, TorchKernel) else f for f in (kernel, reference))
        return TorchSides(kernel, reference, arguments, backward)
    if backward:
        raise TypeError("backward=True needs torch tensors, and these arguments hold none")
    return NumpySides(kernel, reference, arguments)


def _on_given(sides: Sides, arguments: Arguments, settings: Settings) -> JudgedCall:
    """A pass means that every output was judged."""
    with progress(len(RUNS)) as show:
        call = judge_call(sides, arguments, settings, thorough=True, on_run=show)
    vague = _vague_outputs(call)
    # A small gradient may cancel by chance, with the incoming one that we drew.
    for seed in range(settings.seed + 1, settings.seed + 1 + OTHER_GRADIENTS):
        if vague and all(role is Role.GRADIENT for role, _ in vague):
            call = judge_call(sides, arguments, settings._replace(seed=seed), thorough=True)
            vague = {key: vague[key] for key in _vague_outputs(call) if key in vague}
    if vague:
        raise NothingJudged(next(iter(vague.values())))
    return call


@ieee_arithmetic()
def _vague_outputs(call: JudgedCall) -> dict[tuple[Role, str], str]:
    """The message for each output of a passing call that could be a quarter off."""
    return {
        output.key: f"{output.name} cannot be judged, since it could be a quarter off and still "
        f"pass: {reason}. Try other arguments, or a reference that is more accurate on these."
        for output, judged in (() if call.faults else call.judged)
        if (reason := judged.vagueness())
    }


def _advice(call: JudgedCall) -> list[str]:
    """For a kernel that only rounds more often than its reference: the precision that it fits."""
    failed = [judged for _, judged in call.judged if judged.faults & ~call.settings.waived]
    is_only_value = len(failed) == len(call.faults) and all(j.faults == Kind.value for j in failed)
    if not is_only_value or not all(judged.looks_like_rounding() for judged in failed):
        return []
    for compute in COARSER[str(failed[0].allowance.type)]:
        settings = call.settings._replace(compute=compute)
        if compute != call.settings.compute:
            again = judge_call(call.sides, call.arguments, settings, thorough=False)
            if not again.faults and not _vague_outputs(again):
                return [f'the errors look like more rounding: it passes with compute="{compute}"']
    return []
