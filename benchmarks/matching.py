"""What `assert_matches` and `diagnose` cost, as multiples of the reference's own run in float64."""

import argparse
import math
import multiprocessing
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.nn import functional as F

import fpnotes as fp
from benchmarks.rules import rms_norm


class Case(NamedTuple):
    kernel: Callable[..., Any]
    reference: Callable[..., Any]
    shapes: list[tuple[int, ...]]
    backward: bool = False

    def arguments(self, device: str) -> list[Any]:
        random = torch.Generator(device).manual_seed(0)
        options = {"generator": random, "dtype": torch.bfloat16, "device": device}
        return [torch.randn(shape, **options) for shape in self.shapes]

    def run(self, function: Callable[..., Any], args: list[Any]) -> Any:
        if not self.backward:
            return function(*args)
        leaves = [x.detach().requires_grad_() for x in args]
        result = function(*leaves)
        return result, torch.autograd.grad(result, leaves, result.detach())

    def check(self, args: list[Any], scale: float = 1) -> bool:
        kernel = self.kernel if scale == 1 else lambda *a: self.kernel(*a) * scale
        with suppress(AssertionError):
            return fp.assert_matches(kernel, self.reference, args, backward=self.backward).ok
        return False

    def assert_close(self, args: list[Any]) -> None:
        got, want = (self.run(function, args) for function in (self.kernel, self.reference))
        torch.testing.assert_close(got, want, rtol=1, atol=1e4)  # A failure would cost more.


def fused_norm(x: Any, w: Any) -> Any:
    return F.rms_norm(x, w.shape, w, 1e-6)


def attention_in_f32(*args: Any) -> Any:
    q, k, v = (x.to(torch.promote_types(x.dtype, torch.float32)) for x in args)
    return ((q @ k.mT / 8).softmax(-1) @ v).to(args[0].dtype)


def norm(rows: int, backward: bool = False) -> Case:
    return Case(fused_norm, rms_norm, [(rows, 4096), (4096,)], backward)


def matmul(m: int, k: int, n: int) -> Case:
    return Case(torch.mm, torch.mm, [(m, k), (k, n)])


def cases(device: str) -> dict[str, Case]:
    rows, sizes = (2048, (2048, 256, 2048)) if device == "cpu" else (8192, (4096, 4096, 4096))
    return {
        "RMS norm, 8 by 4,096": norm(8),
        f"RMS norm, {rows:,} by 4,096": norm(rows),
        "the same, with gradients": norm(rows, backward=True),
        "matmul, 64 cubed": matmul(64, 64, 64),
        "matmul, {:,} by {:,} by {:,}".format(*sizes): matmul(*sizes),
        "linear, 8 by 4,096 by 4,096": Case(F.linear, F.linear, [(8, 4096), (4096, 4096)]),
        "attention, 8 heads of 512 by 64": Case(
            F.scaled_dot_product_attention, attention_in_f32, [(1, 8, 512, 64)] * 3
        ),
    }


def best_seconds(call: Callable[[], Any], device: str) -> float:
    """Of at least two calls, and of as many as fit in a second."""
    times: list[float] = []
    while len(times) < 2 or sum(times) < 1 and len(times) < 100:
        start = time.perf_counter()
        call()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)


def timed(name: str, case: Case, device: str) -> str:
    args = case.arguments(device)
    wide = [x.double() for x in args]
    assert case.check(args) and not case.check(args, 1.05)
    exact = best_seconds(lambda: case.run(case.reference, wide), device)
    calls: list[Callable[[], Any]] = [
        lambda: case.assert_close(args),
        lambda: case.check(args),
        lambda: case.check(args, 1.05),
        lambda: fp.diagnose(case.reference, args, backward=case.backward),
    ]
    ratios = [best_seconds(call, device) / exact for call in calls]
    figures = [f"{x:,.{max(0, 1 - math.floor(math.log10(x)))}f}" for x in (1000 * exact, *ratios)]
    return f"| {name} | {' | '.join(figures)} |"


def added_memory(case: Case, device: str, scale: float | None) -> float:
    """The peak in MiB, of a check or else of the run in float64. It needs a process of its own."""

    def peak() -> float:
        if device == "cuda":
            return float(torch.cuda.max_memory_allocated() / 2**20)
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 2**10

    norm(8).check(norm(8).arguments(device))
    args = case.arguments(device)
    before = peak()
    if scale is None:
        case.run(case.reference, [x.double() for x in args])
    else:
        case.check(args, scale)
    return peak() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    torch.set_num_threads(parser.parse_args().threads)
    for device in ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]:
        print(f"| {device}, bf16 | float64 (ms) | assert_close | passing | failing | diagnose |")
        for name, case in cases(device).items():
            print(timed(name, case, device), flush=True)
        print("| added memory | float64 (MiB) | passing | failing |")
        growing = {f"RMS norm, {n:,} by 4,096": norm(n) for n in (512, 5120)}
        growing |= {f"matmul, {n:,} by 256 by 2,048": matmul(n, 256, 2048) for n in (2048, 20480)}
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            for name, case in growing.items():
                exact, *ours = (
                    pool.apply(added_memory, (case, device, x)) for x in (None, 1, 1.05)
                )
                print(f"| {name} | {exact:.0f} | {' | '.join(f'{x / exact:.1f}' for x in ours)} |")


if __name__ == "__main__":
    main()
