"""Describes tensors to the planners, and reduces their axes to as few as will do.

All of this runs for each new shape, so it keeps to plain arithmetic.
"""

import functools
import math
from operator import mul
from typing import Any, NamedTuple

import triton.language as tl
from torch import Tensor

from .launch import VECTOR_BYTES, Index

# Leaves room for the masked threads past the end, whose indices must not wrap either.
_INT32_LIMIT = 2**31 - 2**20


def cdiv(count: int, size: int) -> int:
    """Return the quotient, rounded up. Triton's own takes microseconds."""
    return -(-count // size)


def span(x: Tensor) -> int:
    """Return the number of elements from the first to the last, gaps included."""
    strides = x.stride()
    return 1 + sum(map(mul, x.shape, strides)) - sum(strides)


def vector_length(x: Tensor, *steps: int) -> int:
    """Return the most elements one access can take at any sum of multiples of ``steps``."""
    return math.gcd(math.gcd(x.data_ptr(), VECTOR_BYTES) // x.itemsize, *steps)


def needs_wide_indices(*tensors: Tensor) -> bool:
    """Return whether 32 bits are too few. 64-bit arithmetic costs several times as much."""
    for x in tensors:
        # A stride can pass the span where its axis has one element, and the count of elements can
        # where a stride is 0.
        if max(x.numel(), 0, *x.stride()) >= _INT32_LIMIT:
            return True
        if not x.is_contiguous() and span(x) >= _INT32_LIMIT:
            return True
    return False


def index_type(*, wide: bool) -> tl.dtype:
    return tl.int64 if wide else tl.int32


class Divisor(NamedTuple):
    size: Any
    multiplier: Any
    shift: Any


class ConstantDivisor(NamedTuple):
    size: int


ANY_DIVISOR = Divisor(Index(), Index(), Index())


@functools.lru_cache(4096)
def divisor(size: int, wide: bool) -> tuple[int, int, int]:
    """Return a `Divisor`'s multiplier and shift, after Granlund and Montgomery (1994)."""
    bits, shift = 64 if wide else 32, (size - 1).bit_length()
    multiplier = (((1 << shift) - size) << bits) // size + 1
    return size, multiplier - (multiplier >> (bits - 1) << bits), shift
