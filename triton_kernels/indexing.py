"""Device helpers that turn a flat index into memory offsets. Axes are listed fastest first."""

import triton
import triton.language as tl


@triton.jit
def block_indices(BLOCK: tl.constexpr, INDEX: tl.constexpr) -> tl.tensor:
    return tl.program_id(0).to(INDEX) * BLOCK + tl.arange(0, BLOCK)


@triton.jit
def unravel(index: tl.tensor, sizes: tl.tuple) -> tl.tuple:
    position: tl.tuple = ()
    for axis in tl.static_range(len(sizes) - 1):
        quotient = index // sizes[axis]
        position = position + (index - quotient * sizes[axis],)
        index = quotient
    return position + (index,)


@triton.jit
def offset(position: tl.tuple, strides: tl.tuple) -> tl.tensor:
    total = position[0] * strides[0]
    for axis in tl.static_range(1, len(strides)):
        total += position[axis] * strides[axis]
    return total
