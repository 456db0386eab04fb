"""Device helpers that find a thread's place, and store its rows."""

import triton
import triton.language as tl

from ..indexing import block_indices, offset, unravel
from .geometry import Grid, Image, Threads


@triton.jit
def locate(grid: Grid, STRIP: tl.constexpr) -> Threads:
    thread = block_indices(STRIP.threads, STRIP.index)
    # Spare threads repeat the last one's place, so their loads need no mask.
    position = unravel(tl.minimum(thread, grid.thread_count - 1), grid.sizes)
    _, column, strip = position[:3]
    inside = (thread < grid.thread_count)[:, None]
    if STRIP.runs:
        RUN: tl.constexpr = STRIP.out_pixels * STRIP.channels
        slot = tl.arange(0, STRIP.slots)[None, :]
        inside = inside & (slot < RUN) & ((column * RUN)[:, None] + slot < grid.row_length)
    return Threads(position, column, strip, inside)


@triton.jit
def origin(image: tl.tensor, sizes: Image, threads: Threads) -> tl.tensor:
    """Return the address of row 0 and column 0, in each thread's own image and first channel."""
    return image + offset(threads.position, sizes.thread_strides)


@triton.jit
def slots(
    image: tl.tensor, sizes: Image, threads: Threads, COUNT: tl.constexpr, STRIP: tl.constexpr
) -> tl.tensor:
    """Return the addresses of each thread's slots in the first of its COUNT rows."""
    slot = tl.arange(0, STRIP.slots)[None, :]
    if sizes.channel_stride is not None:
        slot = slot.to(STRIP.index)
        slot = (
            slot // STRIP.channels * sizes.pixel_stride
            + slot % STRIP.channels * sizes.channel_stride
        )
    row_offset = threads.strip * COUNT * sizes.row_stride
    first = (row_offset + threads.column * STRIP.out_pixels * sizes.pixel_stride)[:, None]
    return origin(image, sizes, threads)[:, None] + (first + slot)


@triton.jit
def row_index(threads: Threads, i: tl.constexpr, COUNT: tl.constexpr) -> tl.tensor:
    """Return the image row that is row ``i`` of each thread's COUNT."""
    return threads.strip[:, None] * COUNT + i


@triton.jit
def row_mask(sizes: Image, threads: Threads, i: tl.constexpr, COUNT: tl.constexpr) -> tl.tensor:
    """Return which slots of that row lie within the image."""
    return threads.inside & (i < sizes.height - threads.strip[:, None] * COUNT)


@triton.jit
def store_rows(
    out: tl.tensor, sizes: Image, threads: Threads, tiles: tl.tuple, STRIP: tl.constexpr
) -> None:
    first = slots(out, sizes, threads, len(tiles), STRIP)
    for i in tl.static_range(len(tiles)):
        exists = row_mask(sizes, threads, i, len(tiles))
        tl.store(first + i * sizes.row_stride, tiles[i].to(out.dtype.element_ty), exists)
