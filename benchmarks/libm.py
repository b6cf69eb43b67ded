"""The C library's float functions as kernels, and a C loop that checks them."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from fpnotes.numbers.types import Array

# What libm lacks is computed in double and rounded. The rest go by their own names.
FORMULAS = {
    "rsqrt": "1 / sqrt(x)",
    "sigmoid": "1 / (1 + exp(-x))",
    "softplus": "fmax(x, 0) + log1p(exp(-fabs(x)))",
    "silu": "isinf(x) && x < 0 ? -0.0 : x / (1 + exp(-x))",
    "gelu": "isinf(x) && x < 0 ? -0.0 : x / 2 * erfc(-x * M_SQRT1_2)",
    "gelu_tanh": "isinf(x) && x < 0 ? -0.0 : x / (1 + exp(-sqrt(8 / M_PI) * (x + .044715*x*x*x)))",
    "relu": "x <= 0 ? 0 : x",
    "neg": "-x",
}


class LibmKernel:
    def __init__(self, name: str) -> None:
        exact = f"{name.replace('roundeven', 'rint')}(x)"
        kernel = exact.replace("(x)", "f(x)")
        if name in FORMULAS:
            exact, kernel = f"({FORMULAS[name]})", "(float)EXACT((double)x)"
        with tempfile.TemporaryDirectory() as folder:
            source, library = Path(__file__).with_name("loops.c"), f"{folder}/loops.so"
            macros = [f"-DKERNEL(x)={kernel}", f"-DEXACT(x)={exact}"]
            command = ["cc", "-O2", "-shared", "-fPIC", *macros, str(source), "-o", library, "-lm"]
            subprocess.run(command, check=True)
            self.library = ctypes.CDLL(library)
        self.library.kernel.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64]
        self.library.worst_error.restype = ctypes.c_double

    def __call__(self, x: Array) -> Array:
        x = np.ascontiguousarray(x, np.float32)
        y = np.empty_like(x)
        self.library.kernel(x.ctypes.data, y.ctypes.data, x.size)
        return y

    def worst_error_by_c_loop(self, every: int = 1) -> float:
        return self.library.worst_error(ctypes.c_int64(every))
