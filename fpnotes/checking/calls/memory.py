"""Copies of arrays that lie in memory as the originals do, in NumPy and in torch.

NaN lies on both sides of a copy, so that a read past its ends shows in a result.
"""

import sys
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from fpnotes.numbers.items import is_tensor, module_of
from fpnotes.numbers.types import Array

GUARD = 256  # bytes on each side; a multiple of any alignment that a kernel may count on
FILL = 0xFF  # bytes of this are NaN in every IEEE type, and -1 in an integer


class Copier:
    """Arrays that share memory get copies that share memory."""

    def __init__(self) -> None:
        self._blocks: dict[Any, tuple[Any, Any]] = {}  # the original bytes, and ours with guards
        self._originals: list[Any] = []

    def __call__(self, x: Any) -> Any:
        if not is_ordinary(x):
            return frozen(x)
        memory, key = memory_of(x), memory_key(x)
        if key not in self._blocks:
            own = module_of(x).empty(len(memory) + 2 * GUARD, dtype=memory.dtype, device=x.device)
            own[:GUARD] = own[-GUARD:] = FILL
            own[GUARD:-GUARD] = memory
            self._blocks[key] = memory, own
        self._originals.append(x)
        return laid_like(x, self._blocks[key][1][GUARD:-GUARD])

    def was_written_beside(self, x: Any) -> bool:
        """Has the memory around the copy of `x` changed, where no element of any copy lies?"""
        if not is_ordinary(x) or memory_key(x) not in self._blocks:
            return False
        memory, own = self._blocks[memory_key(x)]
        if (own[:GUARD] != FILL).any() or (own[-GUARD:] != FILL).any():
            return True
        if x.nbytes == len(memory) or has_same_bits(own[GUARD:-GUARD], memory):
            return False
        undone = frozen(own[GUARD:-GUARD])
        for original in self._originals:
            if memory_key(original) == memory_key(x):
                stored(laid_like(original, undone))[...] = stored(original)
        return not has_same_bits(undone, memory)


def is_ordinary(x: Any) -> bool:
    """Is it an array with some elements, which lie in memory by strides and are all that it has?"""
    if not is_tensor(x):
        return type(x) is np.ndarray and x.size > 0
    torch = sys.modules["torch"]
    has_own_ops = type(x).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return (
        not has_own_ops and not torch.nn.parameter.is_lazy(x) and has_storage(x) and x.numel() > 0
    )


def has_storage(x: Any) -> bool:
    """Do this tensor's elements lie in a storage by strides?"""
    is_special = x.is_nested or x.is_quantized or x.is_meta or x._is_zerotensor()
    return x.layout == sys.modules["torch"].strided and not is_special


def memory_of(x: Any) -> Any:
    """All the bytes of the block of memory in which an ordinary array lies."""
    if is_tensor(x):
        return whole_storage(x, sys.modules["torch"].uint8)
    owner = _owner(x)
    if owner.flags.forc:
        return owner.ravel("K").view(np.uint8)
    start, end = byte_bounds(owner)
    lowest = owner[tuple(slice(1) if step >= 0 else slice(-1, None) for step in owner.strides)]
    return np.lib.stride_tricks.as_strided(lowest.reshape(1).view(np.uint8), [end - start], [1])


def memory_key(x: Any) -> Any:
    """It is the same for all ordinary arrays in one block of memory, while they live."""
    return (x.device, x.untyped_storage().data_ptr()) if is_tensor(x) else id(_owner(x))


def laid_like(x: Any, memory: Any) -> Any:
    """An array that lies in these bytes as `x` lies in its own. They may be another library's."""
    if is_tensor(x):
        dtype, offset, strides = x.dtype, x.storage_offset(), x.stride()
    else:
        start = x.ctypes.data - byte_bounds(_owner(x))[0]
        if not is_tensor(memory):
            return np.ndarray(x.shape, x.dtype, memory, start, x.strides)
        dtype = getattr(sys.modules["torch"], x.dtype.name)
        offset, strides = start // x.itemsize, [step // x.itemsize for step in x.strides]
    storage = memory.untyped_storage()[memory.storage_offset() :][: len(memory)]
    own = _on_storage(storage, dtype).as_strided(x.shape, strides, offset)
    return (with_sign_bits(own, x.is_conj(), x.is_neg()) if is_tensor(x) else own).detach()


def whole_storage(x: Any, dtype: Any = None) -> Any:
    """All that a tensor's storage holds, as one row."""
    return _on_storage(x.untyped_storage(), dtype or x.dtype)


def with_sign_bits(x: Any, conjugated: bool, negated: bool) -> Any:
    """A view of a tensor that reads as conjugated or negated."""
    x = x.conj() if conjugated else x
    return sys.modules["torch"]._neg_view(x) if negated else x


def stored(x: Any) -> Any:
    """A view with each element once. An expanded array has one along some axes, and repeats it."""
    steps = x.stride() if is_tensor(x) else x.strides
    x = x.detach() if is_tensor(x) else x
    return x[(*(slice(None) if step else slice(1) for step in steps), ...)]


def frozen(x: Any) -> Any:
    """A copy that no later write changes. A JAX function may use up the array that it is given."""
    if is_tensor(x):
        return x.detach().clone()
    if isinstance(x, np.ndarray):
        return x.copy("K")
    return x.copy() if hasattr(x, "dtype") and hasattr(x, "copy") else x


def dense(x: Any) -> Any:
    """An ordinary tensor, in place of a sparse or a nested one."""
    if not is_tensor(x) or has_storage(x):
        return x
    if x.is_quantized:
        return x.dequantize()
    return x.to_padded_tensor(0) if x.is_nested else x.to_dense()


def has_same_bits(a: Any, b: Any) -> bool:
    a, b = dense(a), dense(b)
    if is_tensor(a) != is_tensor(b) or (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    if not is_tensor(a):
        pairs = (np.asarray(a), np.asarray(b)), (np.ma.getmask(a), np.ma.getmask(b))
        return all(x.tobytes() == y.tobytes() for x, y in pairs)
    if a.is_meta or not a.numel() or a.device != b.device:
        return bool(a.device == b.device)
    if not (is_ordinary(a) and is_ordinary(b)):
        return bool(((a == b) | (a != a) & (b != b)).all())
    torch = sys.modules["torch"]
    a, b = (x.detach().resolve_conj().resolve_neg().contiguous() for x in (a, b))
    a, b = (x.as_strided([x.numel()], [1]).view(torch.uint8) for x in (a, b))
    if not (len(a) % 8 or a.storage_offset() % 8 or b.storage_offset() % 8):
        a, b = a.view(torch.int64), b.view(torch.int64)  # That is eight times as fast.
    return bool(torch.equal(a, b))


def bits(x: Array) -> Array:
    return x.view(f"u{x.itemsize}")


def soil_free_memory(results: list[Any]) -> None:
    """`np.empty` tends to get the block that was freed last, which might hold the right answer."""
    for x in results:
        if isinstance(x, np.ndarray):
            blocks = [np.full(x.nbytes, FILL, np.uint8) for _ in range(8)]
            del blocks


def _owner(x: Array) -> Array:
    return _owner(x.base) if type(x.base) is np.ndarray else x


def _on_storage(storage: Any, dtype: Any) -> Any:
    return sys.modules["torch"].empty(0, dtype=dtype, device=storage.device).set_(storage)
