"""Device helpers that find a lane's place in the two strategies of ``strips.py``.

``grid`` holds the number of lanes, the sizes of their axes, and those axes' strides in the output
and the input. The pointers returned are those of row 0.
"""

import triton
import triton.language as tl

from .indexing import block_indices, offset, unravel


@triton.jit
def _locate(
    out: tl.tensor, input: tl.tensor, grid: tl.tuple, LANES: tl.constexpr, INDEX: tl.constexpr
) -> tl.tuple:
    lanes, sizes, out_strides, strides = grid
    lane = block_indices(LANES, INDEX)
    # Spare lanes repeat the last one's loads, so only stores need a mask.
    position = unravel(tl.minimum(lane, lanes - 1), sizes)
    target, source = out + offset(position, out_strides), input + offset(position, strides)
    return source, target[:, None], (lane < lanes)[:, None], position


@triton.jit
def locate_runs(
    out: tl.tensor,
    input: tl.tensor,
    grid: tl.tuple,
    out_row_length: tl.tensor,
    RUN: tl.constexpr,
    TILE: tl.constexpr,
    LANES: tl.constexpr,
    INDEX: tl.constexpr,
) -> tl.tuple:
    """The input row, a tile of RUN output elements, its mask, and the run's and strip's numbers."""
    source, target, mask, position = _locate(out, input, grid, LANES, INDEX)
    slot = tl.arange(0, TILE)[None, :]
    column = (position[0] * RUN)[:, None] + slot
    mask = mask & (slot < RUN) & (column < out_row_length)
    return source, target + column, mask, position[0], position[1]


@triton.jit
def locate_vectors(
    out: tl.tensor,
    input: tl.tensor,
    grid: tl.tuple,
    VECTOR: tl.constexpr,
    LANES: tl.constexpr,
    INDEX: tl.constexpr,
) -> tl.tuple:
    """Tiles of channels in input pixel 0 and in the output, the mask, the column and the strip."""
    source, target, mask, position = _locate(out, input, grid, LANES, INDEX)
    channel = tl.arange(0, VECTOR)[None, :]
    column, strip = position[1][:, None], position[2][:, None]
    return source[:, None] + channel, target + channel, mask, column, strip
