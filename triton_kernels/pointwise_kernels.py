"""The two pointwise kernels. They move the data; FORMULA does the arithmetic.

``b`` is a pointer or, when NUMBER names a dtype, the bits of a number of that dtype.
"""

import triton
import triton.language as tl

from .formulas import promote
from .indexing import block_indices, offset, unravel

_TAIL_STEP = tl.constexpr(256)


@triton.jit
def _number(bits: tl.tensor, NUMBER: tl.constexpr, COMPUTE: tl.constexpr) -> tl.tensor:
    return promote(bits.to(tl.int64).to(NUMBER, bitcast=True), COMPUTE, IS_NUMBER=True)


@triton.jit
def _load(pointers: tl.tensor, mask: tl.tensor, COMPUTE: tl.constexpr) -> tl.tensor:
    return promote(tl.load(pointers, mask), COMPUTE, IS_NUMBER=False)


@triton.jit
def _element_offsets(index: tl.tensor, sizes: tl.tuple, strides: tl.tuple) -> tl.tensor:
    return index if strides is None else offset(unravel(index, sizes), strides)


@triton.jit
def _apply_to_elements(
    data: tl.tuple,
    index: tl.tensor,
    mask: tl.tensor,
    sizes: tl.tuple,
    strides: tl.tuple,
    FORMULA: tl.constexpr,
    COMPUTE: tl.constexpr,
    NUMBER: tl.constexpr,
) -> None:
    out, a, b = data
    first = _load(a + _element_offsets(index, sizes, strides[1]), mask, COMPUTE)
    if NUMBER is None:
        second = _load(b + _element_offsets(index, sizes, strides[2]), mask, COMPUTE)
    else:
        second = _number(b, NUMBER, COMPUTE)
    first, second = tl.broadcast(first, second)
    result = FORMULA(first, second, out.dtype.element_ty)
    tl.store(out + _element_offsets(index, sizes, strides[0]), result, mask)


@triton.jit
def pointwise_flat(
    out: tl.tensor,
    a: tl.tensor,
    b: tl.tensor,
    count: tl.tensor,
    sizes: tl.tuple,
    strides: tl.tuple,
    FORMULA: tl.constexpr,
    COMPUTE: tl.constexpr,
    NUMBER: tl.constexpr,
    BLOCK: tl.constexpr,
    INDEX: tl.constexpr,
) -> None:
    """A program takes BLOCK consecutive elements. A tensor whose strides are None is dense."""
    data = (out, a, b)
    # A mask of unknown length would split 16-byte accesses into single elements.
    if tl.program_id(0) < count // BLOCK:
        index = block_indices(BLOCK, INDEX)
        _apply_to_elements(data, index, None, sizes, strides, FORMULA, COMPUTE, NUMBER)
    else:
        # Taken at once, the tail would double the registers that every program is given.
        start = tl.program_id(0).to(INDEX) * BLOCK
        while start < count:
            rest = start + tl.arange(0, _TAIL_STEP)
            _apply_to_elements(data, rest, rest < count, sizes, strides, FORMULA, COMPUTE, NUMBER)
            start += _TAIL_STEP


@triton.jit
def _load_segments(
    start: tl.tensor,
    step: tl.tensor,
    in_range: tl.tensor,
    mask: tl.tensor,
    COMPUTE: tl.constexpr,
) -> tl.tensor:
    if step is None:
        values = _load(start[:, None], in_range, COMPUTE)
    else:
        values = _load(start[:, None] + tl.arange(0, mask.shape[1])[None, :] * step, mask, COMPUTE)
    return values


@triton.jit
def pointwise_rows(
    out: tl.tensor,
    a: tl.tensor,
    b: tl.tensor,
    count: tl.tensor,
    sizes: tl.tuple,
    strides: tl.tuple,
    row_length: tl.tensor,
    steps: tl.tuple,
    FORMULA: tl.constexpr,
    COMPUTE: tl.constexpr,
    NUMBER: tl.constexpr,
    ROW_AXIS: tl.constexpr,
    SEGMENTS: tl.constexpr,
    LENGTH: tl.constexpr,
    INDEX: tl.constexpr,
) -> None:
    """A program takes SEGMENTS pieces of rows, LENGTH elements each, and locates each piece once.

    ``sizes`` and ``strides`` count segments; ROW_AXIS is the axis that runs along a row. ``steps``
    are the strides within a segment, None for a tensor that is constant along the row.
    """
    segment = block_indices(SEGMENTS, INDEX)
    position = unravel(segment, sizes)
    element = tl.arange(0, LENGTH)[None, :]
    in_range = (segment < count)[:, None]
    mask = in_range & (position[ROW_AXIS][:, None] * LENGTH + element < row_length)

    first = _load_segments(a + offset(position, strides[1]), steps[1], in_range, mask, COMPUTE)
    if NUMBER is None:
        second = _load_segments(b + offset(position, strides[2]), steps[2], in_range, mask, COMPUTE)
    else:
        second = _number(b, NUMBER, COMPUTE)
    first, second = tl.broadcast(first, second)
    target = (out + offset(position, strides[0]))[:, None] + element * steps[0]
    tl.store(target, FORMULA(first, second, out.dtype.element_ty), mask)
