"""Device helpers that find a lane's place, and store its rows."""

import triton
import triton.language as tl

from ..indexing import block_indices, offset, unravel
from .geometry import Grid, Lanes, Sizes


@triton.jit
def locate(grid: Grid, STRIP: tl.constexpr) -> Lanes:
    lane = block_indices(STRIP.lanes, STRIP.index)
    # Spare lanes repeat the last one's place, so their loads need no mask.
    position = unravel(tl.minimum(lane, grid.lane_count - 1), grid.sizes)
    _, column, strip = position[:3]
    inside = (lane < grid.lane_count)[:, None]
    if STRIP.runs:
        RUN: tl.constexpr = STRIP.out_pixels * STRIP.channels
        slot = tl.arange(0, STRIP.slots)[None, :]
        inside = inside & (slot < RUN) & ((column * RUN)[:, None] + slot < grid.row_length)
    return Lanes(position, column, strip, inside)


@triton.jit
def origin(image: tl.tensor, sizes: Sizes, lanes: Lanes) -> tl.tensor:
    """The address of row 0 and column 0, in each lane's own image and first channel."""
    return image + offset(lanes.position, sizes.lane_strides)


@triton.jit
def slots(
    image: tl.tensor, sizes: Sizes, lanes: Lanes, COUNT: tl.constexpr, STRIP: tl.constexpr
) -> tl.tensor:
    """The addresses of each lane's slots in the first of its COUNT rows."""
    slot = tl.arange(0, STRIP.slots)[None, :]
    if sizes.channel_stride is not None:
        slot = slot.to(STRIP.index)
        slot = (
            slot // STRIP.channels * sizes.pixel_stride
            + slot % STRIP.channels * sizes.channel_stride
        )
    row_offset = lanes.strip * COUNT * sizes.row_stride
    first = (row_offset + lanes.column * STRIP.out_pixels * sizes.pixel_stride)[:, None]
    return origin(image, sizes, lanes)[:, None] + (first + slot)


@triton.jit
def row_index(lanes: Lanes, i: tl.constexpr, COUNT: tl.constexpr) -> tl.tensor:
    """The image row that is row ``i`` of each lane's COUNT."""
    return lanes.strip[:, None] * COUNT + i


@triton.jit
def row_mask(sizes: Sizes, lanes: Lanes, i: tl.constexpr, COUNT: tl.constexpr) -> tl.tensor:
    """Which slots of that row lie within the image."""
    return lanes.inside & (i < sizes.height - lanes.strip[:, None] * COUNT)


@triton.jit
def store_rows(
    out: tl.tensor, sizes: Sizes, lanes: Lanes, tiles: tl.tuple, STRIP: tl.constexpr
) -> None:
    first = slots(out, sizes, lanes, len(tiles), STRIP)
    for i in tl.static_range(len(tiles)):
        exists = row_mask(sizes, lanes, i, len(tiles))
        tl.store(first + i * sizes.row_stride, tiles[i].to(out.dtype.element_ty), exists)
