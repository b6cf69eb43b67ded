"""Graders for chapter 14, on finding the op that broke a model."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from fpnotes.book.grading import Exercise
from fpnotes.numbers.encoding import all_values

_NO_RETURN = "Your function returned None. Is a `return` missing?"
_READY_MADE = "softplus", "logaddexp", "log_sigmoid", "logsumexp", "logcumsumexp"
inf, nan = math.inf, math.nan


def _mismatch(given: Any, got: Any, want: Any) -> str:
    return f"  input  {given}\n  got    {got}\n  want   {want}"


def _no_return(answer: Any) -> Iterator[str]:
    cases: list[tuple[list[float], int | None]] = [
        ([0.001, 0.002, 0.5, 0.6], 2),
        ([0.001, inf, inf, 0.001, 0.002, inf, 1, 1], 5),
        ([0.001, 0.001, 0.002], None),
        ([0.001, inf, 0.001], None),
        ([0.2, 0.3, 0.4], 0),
        ([0.5, 0.001, 0.06], 2),
        ([0.5, 0.05, 0.5], 2),
        ([0.001, 0.3, 0.04, 0.2, inf, 0.1], 3),
        ([0.001, nan, nan], 1),
        ([0.001, nan, 0.001, 0.5, nan, 1], 3),
    ]
    for errors, want in cases:
        got = answer(list(errors))
        if np.ndim(got) != 0:
            yield f"Return one index, or None. For the input {errors}, this gives {got}."
        elif got != want:
            hint = f"\n\n{_NO_RETURN}" if got is None and want == 2 else ""
            if any(map(math.isnan, errors)):
                hint = "\n\nEvery ordered comparison with NaN is false."
            yield _mismatch(errors, got, want) + hint


def _distance(answer: Any) -> Iterator[str]:
    cases: list[tuple[list[float], list[float], float]] = [
        ([3, 5], [3, 4], 0.2),
        ([3, 4], [3, 4], 0),
        ([0, 0], [3, -4], 1),
        ([3, -inf, 5], [3, -inf, 4], 0.2),
        ([inf, 3, 5], [inf, 3, 4], 0.2),
        ([3, -inf], [3, -70_000], inf),
        ([3, inf], [3, -inf], inf),
        ([3, 4], [3, -inf], inf),
        ([3, nan], [3, 4], inf),
        ([3, 4], [3, nan], inf),
        ([3, nan], [3, nan], inf),
        ([30_000, 49_984], [30_000, 40_000], 0.19968),
        ([1, 0], [1, 1e-9], 1e-9),
    ]
    for real, exact, want in cases:
        got = answer(torch.tensor(real).half(), torch.tensor(exact, dtype=torch.float64))
        if got is None:
            yield _NO_RETURN
            return
        got = got.item() if getattr(got, "shape", None) in ((), (1,)) else got
        if not isinstance(got, Real) or not math.isclose(got, want, rel_tol=1e-3):
            yield _mismatch(f"real = {real}, exact = {exact}", got, want)


class _Rules(TorchDispatchMode):
    """Notes each op that widens, or that does the whole task."""

    def __init__(self) -> None:
        super().__init__()
        self.broken: list[str] = []

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = op(*args, **(kwargs or {})), op.overloadpacket.__name__
        if name.startswith(_READY_MADE):
            self.broken.append(f"It calls {name}, which is ready-made. Use exp and log.")
        # A lone constant, such as torch.tensor(0.0), widens nothing.
        is_wide = getattr(result, "dtype", None) in (torch.float32, torch.float64)
        if is_wide and result.numel() > 1:
            self.broken.append(f"Its {name} gives a wider float. Stay in f16.")
        return result


def _softplus(answer: Any) -> Iterator[str]:
    values = all_values("f16")
    values = np.sort(values[np.isfinite(values)])
    x = torch.tensor(values)
    with _Rules() as rules:
        result = answer(x)
    if result is None:
        yield _NO_RETURN
    elif not isinstance(result, torch.Tensor) or (result.dtype, result.shape) != (x.dtype, x.shape):
        yield "Return an f16 tensor that has the shape of the input."
    elif rules.broken:
        yield rules.broken[0]
    else:
        got, want = result.detach().double().numpy(), np.logaddexp(0, values.astype(float))
        wrong = np.flatnonzero(~np.isclose(got, want, rtol=0.002, atol=0.002))
        if wrong.size:
            i = wrong[np.argmin(abs(values[wrong]))]
            yield _mismatch(f"{values[i]:g}", f"{got[i]:g}", f"{want[i]:g}")


EXERCISES = {
    "14.1": Exercise("Return the index from which the error stays above 0.05.", _no_return),
    "14.2": Exercise("Return the relative error, and leave out infinities that agree.", _distance),
    "14.3": Exercise("Compute log(1 + exp(x)) in f16, for every finite f16.", _softplus),
}
