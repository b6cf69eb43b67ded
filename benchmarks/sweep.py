"""Time a check of every float32 against a C loop, the kernel alone, mpmath and MPFR."""

import argparse
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import gmpy2
import mpmath
import numpy as np

import fpnotes as fp
from benchmarks.libm import LibmKernel
from fpnotes.checking.sweep import BLOCK, thread_count
from fpnotes.numbers.text import hexadecimal
from fpnotes.references.table import FUNCTIONS

HEADLINE = ["exp", "log", "tanh"]
SAMPLE = 20_000
COLUMNS = (
    "function",
    "ours (s)",
    "C loop (baseline)",
    "speed-up",
    "kernel alone (baseline)",
    "ours / kernel",
    "mpmath (h, sampled)",
    "MPFR (h, sampled)",
    "worst error (ULP)",
    "at",
)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def kernel_alone(kernel: LibmKernel, every: int = 1) -> None:
    """Make every input and run the kernel, on as many threads as the check has."""
    counting = np.arange(BLOCK, dtype=np.uint32)

    def run(task: int) -> None:
        for start in range(task << 24, (task + 1) << 24, BLOCK * every):
            kernel((counting + start).view(np.float32))

    with ThreadPoolExecutor(thread_count()) as pool:
        list(pool.map(run, range(256)))


def hours_for_all(exact: Callable[[float], Any] | None, kernel: LibmKernel) -> str:
    """A one-thread Python loop, timed on random bit patterns and scaled up."""
    if exact is None:
        return "-"
    x = np.random.default_rng(0).integers(0, 2**32, SAMPLE, np.uint32).view(np.float32)
    x = x[np.isfinite(x)]
    pairs = list(zip(x.tolist(), kernel(x).tolist()))
    seconds, _ = timed(lambda: [abs(exact(x) - got) for x, got in pairs])
    return f"{seconds / len(pairs) * 2**32 / 3600:.1f}"


def row(name: str, every: int) -> list[str]:
    kernel, spec = LibmKernel(name), fp.specs.function(name, "f32", ulp=4)
    ours, report = timed(lambda: fp.check(kernel, spec, exhaustive=True))
    loop, worst = timed(lambda: kernel.worst_error_by_c_loop(every))
    alone, _ = timed(lambda: kernel_alone(kernel, every))
    loop, alone = loop * every, alone * every
    assert report.ok and report.tested == 2**32, report
    assert every > 1 or abs(report.max_ulp - worst) < 1e-4, f"the C loop found {worst}"
    figures = [ours, loop, loop / ours, alone, ours / alone]
    definition = FUNCTIONS[name].definition
    return [
        name,
        *(f"{figure:.1f}" for figure in figures),
        hours_for_all(lambda x: mpmath.re(definition(mpmath.mpf(x))), kernel),
        hours_for_all(getattr(gmpy2, name, None), kernel),
        f"{report.max_ulp:.6f}",
        hexadecimal(report.worst_input[0], spec.axes[0].type),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="functions of one argument, or: others")
    parser.add_argument("--sampled", action="store_true", help="time 1/32 of the two baselines")
    options = parser.parse_args()
    names = options.names or HEADLINE
    if names == ["others"]:
        names = [name for name, f in FUNCTIONS.items() if f.arity == 1 and name not in HEADLINE]
    mark = "(s, sampled)" if options.sampled else "(s)"
    header = [column.replace("(baseline)", mark) for column in COLUMNS]
    print("|", " | ".join(header), "|\n|" + " --- |" * len(header))
    for name in names:
        print("|", " | ".join(row(name, 32 if options.sampled else 1)), "|", flush=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    mebibytes = peak >> (20 if sys.platform == "darwin" else 10)
    print(f"\n{thread_count()} threads; peak memory {mebibytes} MiB")


if __name__ == "__main__":
    main()
