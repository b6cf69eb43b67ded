"""How many functions of LLVM 19's own tests `validate` judges, each under the pass that it tests.

python -m benchmarks.llvm_tests path/to/llvm-project
"""

import argparse
import statistics
import time
from collections import Counter
from pathlib import Path

from fpnotes.mlir.tools.passes import flags
from fpnotes.mlir.tools.toolchain import find_mlir_opt
from fpnotes.mlir.validation.files import validate_file
from fpnotes.mlir.validation.functions import Judged
from fpnotes.mlir.validation.tolerances import Tolerances

RELEASE = 19
PASSES = {
    "Dialect/Arith/canonicalize": "canonicalize",
    "Dialect/Arith/expand-ops": "--arith-expand=include-bf16=true",
    "Dialect/Arith/emulate-unsupported-floats": (
        "--arith-emulate-unsupported-floats=source-types=bf16,f8E4M3FNUZ target-type=f32"
    ),
    "Dialect/Arith/int-range-opts": "int-range-optimizations",
    "Dialect/Arith/unsigned-when-equivalent": "arith-unsigned-when-equivalent",
    "Dialect/Math/canonicalize": "canonicalize",
    "Dialect/Math/algebraic-simplification": "test-math-algebraic-simplification",
    "Dialect/Math/expand-math": "test-expand-math",
    "Dialect/Math/polynomial-approximation": "test-math-polynomial-approximation",
    "Dialect/Math/legalize-to-f32": "math-legalize-to-f32",
    "Dialect/Tosa/canonicalize": "canonicalize",
    "Conversion/TosaToLinalg/tosa-to-linalg": "func.func(tosa-to-linalg)",
    "Conversion/TosaToArith/tosa-to-arith": (
        "--tosa-to-arith=include-apply-rescale=true use-32-bit=true"
    ),
    "Conversion/ComplexToStandard/convert-to-standard": "convert-complex-to-standard",
    "Conversion/VectorToLLVM/vector-reduction-to-llvm": "convert-vector-to-llvm",
}


def outcome(judged: Judged) -> tuple[str, str]:
    """The verdict, and the method or the reason."""
    if judged.report is None:
        return "lost" if judged.lost else "skipped", judged.reason
    return "passed" if judged.report else "failed", judged.report.method


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help=f"of llvm-project, at release {RELEASE}")
    checkout, tool = parser.parse_args().checkout, find_mlir_opt(RELEASE)
    counts, seconds = Counter[str](), []
    for name, passes in PASSES.items():
        text, start = (checkout / f"mlir/test/{name}.mlir").read_text(), time.monotonic()
        for judged in validate_file(text, flags(passes), Tolerances(), tool):
            word, why = outcome(judged)
            print(f"{word:8}{name} @{judged.name}: {why}", flush=True)
            counts[word] += 1
            seconds.append(time.monotonic() - start)
            start = time.monotonic()
    print(f"judged {counts['passed'] + counts['failed']} of {counts.total()}: {dict(counts)}")
    print(f"median {statistics.median(seconds):.1f} s, slowest {max(seconds):.1f} s")


if __name__ == "__main__":
    main()
