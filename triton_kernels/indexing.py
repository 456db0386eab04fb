"""Device helpers that turn a flat index into memory offsets. Axes are listed fastest first."""

import triton
import triton.language as tl


@triton.jit
def block_indices(BLOCK: tl.constexpr, INDEX: tl.constexpr) -> tl.tensor:
    return tl.program_id(0).to(INDEX) * BLOCK + tl.arange(0, BLOCK)


@triton.jit
def _quotient_and_remainder(index: tl.tensor, divisor: tl.tuple) -> tl.tuple:
    """A few instructions, where ``//`` takes some twenty. `layout.divisor` makes the divisor."""
    UNSIGNED: tl.constexpr = tl.uint32 if index.dtype.is_int32() else tl.uint64
    multiplier = (tl.zeros_like(index) + divisor[1]).to(UNSIGNED)
    scaled = tl.umulhi(index.to(UNSIGNED), multiplier) + index.to(UNSIGNED)
    quotient = (scaled >> (tl.zeros_like(index) + divisor[2]).to(UNSIGNED)).to(index.dtype)
    return quotient, index - quotient * divisor[0]


@triton.jit
def unravel(index: tl.tensor, sizes: tl.tuple) -> tl.tuple:
    """``sizes`` are divisors, or tuples of one constant."""
    position: tl.tuple = ()
    for axis in tl.static_range(len(sizes) - 1):
        if len(sizes[axis]) == 1:
            index, remainder = index // sizes[axis][0], index % sizes[axis][0]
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
