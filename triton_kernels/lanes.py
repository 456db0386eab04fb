"""Device helpers that find a lane's place, and move its rows of an output-sized image.

A ``grid`` is the number of lanes, the sizes of their axes, and the length of an output row. The
axes are the channel vector, the run or column, the strip, and then the batch.

A ``view`` is an image's height, width, strides on the lanes' axes, and row, pixel and channel
strides, and its distance from the pointer. The channel stride is None where a lane's elements lie
side by side. The height leaves out the extra row of size 2n+1. Views are indexed, never assigned:
that would turn their constants into tensors.
"""

import triton
import triton.language as tl

from .indexing import block_indices, offset, unravel


@triton.jit
def locate(grid: tl.tuple, STRIP: tl.constexpr) -> tl.tuple:
    """The lanes' position on each axis, and which of their ``[lanes, slots]`` are in the output."""
    count, row_length = grid[0], grid[2]
    lane = block_indices(STRIP.lanes, STRIP.index)
    # Spare lanes repeat the last one's place, so their loads need no mask.
    position = unravel(tl.minimum(lane, count - 1), grid[1])
    inside = (lane < count)[:, None]
    if STRIP.runs:
        RUN: tl.constexpr = STRIP.out_pixels * STRIP.channels
        slot = tl.arange(0, STRIP.slots)[None, :]
        inside = inside & (slot < RUN) & ((position[1] * RUN)[:, None] + slot < row_length)
    return position, inside


@triton.jit
def origin(image: tl.tensor, view: tl.tuple, lanes: tl.tuple) -> tl.tensor:
    """Each lane's first channel in row 0, column 0."""
    return image + view[6] + offset(lanes[0], view[2])


@triton.jit
def slots(
    image: tl.tensor, view: tl.tuple, lanes: tl.tuple, COUNT: tl.constexpr, STRIP: tl.constexpr
) -> tl.tensor:
    """The addresses of each lane's slots in the first of its COUNT rows."""
    slot = tl.arange(0, STRIP.slots)[None, :]
    if view[5] is not None:
        slot = slot.to(STRIP.index)
        slot = slot // STRIP.channels * view[4] + slot % STRIP.channels * view[5]
    first = (lanes[0][2] * COUNT * view[3] + lanes[0][1] * STRIP.out_pixels * view[4])[:, None]
    return origin(image, view, lanes)[:, None] + (first + slot)


@triton.jit
def strip_row(view: tl.tuple, lanes: tl.tuple, i: tl.constexpr, COUNT: tl.constexpr) -> tl.tuple:
    """Row ``i`` of each lane's COUNT, and which of its slots exist."""
    first = lanes[0][2][:, None] * COUNT
    return first + i, lanes[1] & (i < view[0] - first)


@triton.jit
def load_rows(image: tl.tensor, view: tl.tuple, lanes: tl.tuple, STRIP: tl.constexpr) -> tl.tuple:
    """The tiles that line up with those of `expand`. Slots outside the image hold anything."""
    first = slots(image, view, lanes, 2 * STRIP.rows, STRIP)
    tiles: tl.tuple = ()
    for i in tl.static_range(2 * STRIP.rows):
        exists = strip_row(view, lanes, i, 2 * STRIP.rows)[1]
        tiles = tiles + (tl.load(first + i * view[3], exists),)
    return tiles


@triton.jit
def store_rows(
    out: tl.tensor, view: tl.tuple, lanes: tl.tuple, tiles: tl.tuple, STRIP: tl.constexpr
) -> None:
    first = slots(out, view, lanes, len(tiles), STRIP)
    for i in tl.static_range(len(tiles)):
        exists = strip_row(view, lanes, i, len(tiles))[1]
        tl.store(first + i * view[3], tiles[i].to(out.dtype.element_ty), exists)
