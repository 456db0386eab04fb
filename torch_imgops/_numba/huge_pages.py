"""Asks Linux for huge pages, as NumPy does for its arrays.

A large result gets fresh memory, and faulting that in 4 kB at a time takes longer than any loop.
"""

import ctypes
import mmap

from torch import Tensor

_LEAST_BYTES = 2**25  # below this, glibc reuses memory that is already mapped
_ADVICE = getattr(mmap, "MADV_HUGEPAGE", None)
if _ADVICE:
    _madvise = ctypes.CDLL(None).madvise
    _madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def ask_for(result: Tensor) -> None:
    """Ask for huge pages for a large result. That is only advice, so a refusal is ignored."""
    if _ADVICE and result.nbytes >= _LEAST_BYTES:
        skipped = -result.data_ptr() % mmap.PAGESIZE
        _madvise(result.data_ptr() + skipped, result.nbytes - skipped, _ADVICE)
