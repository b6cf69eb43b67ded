"""Kernels that were recorded on an H100, under each rule for testing them."""

import argparse
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

import fpnotes as fp
from benchmarks.rules import REFERENCES, passes
from fpnotes.checking.calls.walker import mapped
from tests.tensors.h100.kernels import cases

# Each is a part of the first result, and a factor for it.
FAULTS = {"3% too large": (..., 1.03), "the last column 15%": ((..., -1), 1.15)}
_NARROW = torch.float32, torch.float16, torch.bfloat16


def spoiled(kernel: Callable[..., Any], part: Any, factor: float) -> Callable[..., Any]:
    def call(*args: Any) -> Any:
        results = kernel(*args)
        first = _listed(results)[0]
        first[part if first.ndim else ...] *= factor
        return results

    return call


class _InFloat64(TorchFunctionMode):
    """A reference's own conversions keep float64."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is torch.Tensor.float:
            return args[0].double()
        args, kwargs = mapped(_widened, [args, kwargs or {}])
        return function(*args, **kwargs)


def _widened(x: Any) -> Any:
    return torch.float64 if isinstance(x, torch.dtype) and x in _NARROW else x


def by_assert_close(kernel: Any, reference: Any, args: list[Any]) -> None:
    torch.testing.assert_close(kernel(*args), reference(*args))


def by_twice_its_error(kernel: Any, reference: Any, args: list[Any]) -> None:
    with _InFloat64():
        exact = reference(*(x.double() if x.is_floating_point() else x for x in args))
    for got, real, right in zip(*map(_listed, (kernel(*args), reference(*args), exact))):
        assert (got - right).abs().max() <= 2 * (real - right).abs().max()


RULES: dict[str, Callable[..., Any]] = {
    "assert_close": by_assert_close,
    "twice its error": by_twice_its_error,
    "assert_matches": fp.assert_matches,
}


def verdicts() -> None:
    counts, passed = Counter[str](), Counter[tuple[str, str]]()
    for name, is_sound, kernel, reference, args in cases():
        kernels = {name.split()[0]: kernel}
        kernels |= {fault: spoiled(kernel, *how) for fault, how in FAULTS.items() if is_sound}
        for row, candidate in kernels.items():
            counts[row] += 1
            for rule_name, rule in RULES.items():
                passed[row, rule_name] += passes(rule, candidate, reference, args)
    print(f"| passes | of | {' | '.join(RULES)} |")
    for row in sorted(counts, key=FAULTS.__contains__):
        print(f"| {row} | {counts[row]} | {' | '.join(str(passed[row, rule]) for rule in RULES)} |")


def scale_errors() -> None:
    """For each rule, the largest error of scale that passes, found by bisection."""
    print(f"| largest error of scale that passes | {' | '.join(RULES)} |")
    for dtype in torch.float32, torch.bfloat16:
        for name in "linear", "conv2d", "rms_norm", "softmax", "fused_attention":
            reference, shapes = REFERENCES[name]
            random = torch.Generator().manual_seed(0)
            args = [torch.randn(shape, generator=random).to(dtype) for shape in shapes]
            found = [f"{_largest_passing(rule, reference, args):.1e}" for rule in RULES.values()]
            print(f"| {name}, {dtype} | {' | '.join(found)} |")


def _largest_passing(rule: Callable[..., Any], reference: Any, args: list[Any]) -> float:
    with _InFloat64():
        exact = reference(*(x.double() for x in args))
    low, high = 1e-9, 1.0
    while high > 1.03 * low:
        middle = (low * high) ** 0.5
        result = (exact * (1 + middle)).to(args[0].dtype)
        if passes(rule, lambda *_, result=result: result, reference, args):
            low = middle
        else:
            high = middle
    return low if low > 1e-9 else 0


def _listed(results: Any) -> list[Any]:
    return list(results) if isinstance(results, tuple) else [results]


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    verdicts()
    scale_errors()
