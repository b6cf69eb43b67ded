"""Keeping a flush-to-zero mode away from our own arithmetic.

`torch.set_flush_denormal(True)`, or a library built with -ffast-math, makes the processor read and
write subnormals as zeros on that thread, for NumPy and Python too.
"""

import ctypes
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

(_SUBNORMAL,) = struct.unpack("<d", (1).to_bytes(8, "little"))


def is_flushing() -> bool:
    return _SUBNORMAL * 2 == 0


@contextmanager
def ieee_arithmetic() -> Iterator[None]:
    """Within this, subnormals work and NumPy does not warn. The caller's mode comes back after."""
    with np.errstate(all="ignore"):
        if not is_flushing():
            yield
            return
        if sys.platform == "win32":
            raise RuntimeError("subnormals are being flushed: turn that on inside the kernel only")
        libc, saved = ctypes.CDLL(None), ctypes.create_string_buffer(256)
        # C's FE_DFL_ENV: a symbol on macOS, and the address -1 in glibc and musl.
        default = libc._FE_DFL_ENV if sys.platform == "darwin" else ctypes.c_void_p(-1)
        libc.fegetenv(saved)
        libc.fesetenv(default)
        try:
            yield
        finally:
            libc.fesetenv(saved)
