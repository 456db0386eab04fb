"""Device helpers that turn a flat index into memory offsets. Axes are listed fastest first."""

import triton
import triton.language as tl

from .layout import Divisor


@triton.jit
def block_indices(BLOCK: tl.constexpr, INDEX: tl.constexpr) -> tl.tensor:
    return tl.program_id(0).to(INDEX) * BLOCK + tl.arange(0, BLOCK)


@triton.jit
def _quotient_and_remainder(index: tl.tensor, divisor: Divisor) -> tl.tuple:
    """Return both in a few instructions, where ``//`` takes some twenty."""
    UNSIGNED: tl.constexpr = tl.uint32 if index.dtype.is_int32() else tl.uint64
    multiplier = (tl.zeros_like(index) + divisor.multiplier).to(UNSIGNED)
    scaled = tl.umulhi(index.to(UNSIGNED), multiplier) + index.to(UNSIGNED)
    quotient = (scaled >> (tl.zeros_like(index) + divisor.shift).to(UNSIGNED)).to(index.dtype)
    return quotient, index - quotient * divisor.size


@triton.jit
def unravel(index: tl.tensor, sizes: tl.tuple) -> tl.tuple:
    """Return the position of a flat index on each axis. ``sizes`` has a `Divisor` for each."""
    position: tl.tuple = ()
    for axis in tl.static_range(len(sizes) - 1):
        if len(sizes[axis]) == 1:  # a `ConstantDivisor`
            index, remainder = index // sizes[axis].size, index % sizes[axis].size
        else:
            index, remainder = _quotient_and_remainder(index, sizes[axis])
        position = position + (remainder,)
    return position + (index,)


@triton.jit
def offset(position: tl.tuple, strides: tl.tuple) -> tl.tensor:
    total = position[0] * strides[0]
    for axis in tl.static_range(1, len(strides)):
        total += position[axis] * strides[axis]
    return total
