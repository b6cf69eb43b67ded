"""Error against the exact value, input by input."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from fpnotes.checking.calling import call, require_kernel
from fpnotes.display.error_curves import ErrorCurves
from fpnotes.numbers.arrays import type_of, widen, with_poison
from fpnotes.numbers.domain import domain_ends
from fpnotes.numbers.encoding import all_values, from_rank, to_rank
from fpnotes.numbers.environment import ieee_arithmetic
from fpnotes.numbers.rounding import narrow, to_float64
from fpnotes.numbers.types import F64, Array, FloatType, TypeLike, float_type
from fpnotes.numbers.ulps import ulp_error
from fpnotes.references.table import function_for

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SAMPLES = 1 << 18  # when float64 can screen; mpmath alone gets a hundredth of them


def plot_error(
    kernels: Callable[..., Any] | Mapping[str, Callable[..., Any]],
    function: str | Callable[[Any], Any],
    type: TypeLike,
    domain: tuple[float, float] | None = None,
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot the error in ULPs of one kernel, or of a dict of them, against mpmath.

    Poison, and a NaN or an infinity that should not be there or is missing, are marked above the
    curves. A curve is the worst error in each narrow column of inputs, so no measured spike is
    lost. A type of 16 bits or fewer is tried on every input, and a wider one is sampled; the title
    says which. `function` is a name such as "exp", or a function of one `mpf`.
    """
    type, reference = float_type(type), function_for(function)
    if reference.arity != 1:
        raise ValueError(f"plot_error needs a function of one argument, not {reference.name}")
    named = kernels if isinstance(kernels, Mapping) else {_name(kernels): kernels}
    if not named:
        raise ValueError("plot_error needs a kernel, and the dict is empty")
    screened = reference.screen is not None and type != F64
    x, complete = _inputs(type, domain, SAMPLES if screened else SAMPLES // 100)
    results = {name: _run(kernel, x) for name, kernel in named.items()}

    with ieee_arithmetic():
        wide = widen(x)
        exact: Any = reference.estimate(wide)[1] if screened else reference.exact(wide)
        if not screened and type != F64:  # close enough to draw, and much quicker to measure with
            exact = np.array([to_float64(value, odd=True) for value in exact])
        plot = ErrorCurves(ax, wide, type)
        for name, got in results.items():
            error = ulp_error(got, exact)
            worst = np.argsort(-np.where(np.isfinite(error), error, -1), kind="stable")[:32]
            error[worst] = ulp_error(got[worst], reference.exact(wide[worst]))
            plot.add(str(name), got, error)
    count = f"all {x.size:,}" if complete else f"{x.size:,} sampled"
    return plot.finish(f"{reference.name} in {type}, on {count} finite inputs")


def _name(kernel: object) -> str:
    return getattr(kernel, "__name__", "kernel").replace("<lambda>", "kernel")


@ieee_arithmetic()
def _inputs(type: FloatType, domain: Any, count: int) -> tuple[Array, bool]:
    """Sorted finite inputs, and whether they are all that the domain holds."""
    ends = (type.min, type.max) if domain is None else domain_ends(domain, type)
    low, high = np.clip(ends, type.min, type.max)
    first, last = map(int, to_rank(narrow(np.array([low, high]), type), type))
    if type.width <= 16 or last - first < count:
        return from_rank(np.arange(first, last + 1), type), True
    # Half are spread evenly over the type's values, and half over the real line.
    random = np.random.default_rng(0)
    share = random.random(count // 2)
    spread = to_rank(narrow(low * (1 - share) + high * share, type), type)
    coarse = to_rank(narrow(widen(all_values("bf16")[:: SAMPLES // count]), type), type)
    ranks = np.concatenate(
        [random.integers(first, last, count // 2), spread, coarse, [first, last]]
    )
    return from_rank(np.unique(ranks[(first <= ranks) & (ranks <= last)]), type), False


def _run(kernel: Callable[..., Any], x: Array) -> Array:
    require_kernel(kernel)
    data, poison = call(kernel, [x])
    if data.shape != x.shape:
        raise ValueError(f"the kernel gave shape {data.shape} for an input of shape {x.shape}")
    if data.dtype != x.dtype:
        raise TypeError(f"the kernel gave {type_of(data)} for an input of {type_of(x)}")
    return with_poison(data, poison)
