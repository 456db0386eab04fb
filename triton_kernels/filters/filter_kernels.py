"""The kernels of pyr_up and pyr_down.

Every load comes before the first store, or the compiler could not overlap them.
"""

import triton
import triton.language as tl

from ..stencil import taps
from .downsampling import downsample, filter_row, load_row
from .geometry import Grid, Image
from .threads import locate, origin, row_index, row_mask, slots, store_rows
from .upsampling import upsample


@triton.jit
def pyr_up(
    out: tl.tensor,
    input: tl.tensor,
    out_sizes: Image,
    sizes: Image,
    grid: Grid,
    STRIP: tl.constexpr,
) -> None:
    threads = locate(grid, STRIP)
    sums = upsample(input, sizes, out_sizes, threads, STRIP)
    tiles = [taps.rounded(total, taps.UP_SHIFT, STRIP.half_even) for total in sums]
    store_rows(out, out_sizes, threads, tiles, STRIP)
    if STRIP.extra_row:  # the extra row repeats row 2n-2
        first = slots(out, out_sizes, threads, len(tiles), STRIP)
        for i in tl.static_range(0, len(tiles), 2):
            row = row_index(threads, i, len(tiles))
            exists = row_mask(out_sizes, threads, i, len(tiles))
            tile, is_last = tiles[i].to(out.dtype.element_ty), row + 2 == out_sizes.height
            tl.store(first + (i + 2) * out_sizes.row_stride, tile, exists & is_last)


@triton.jit
def pyr_up_adjoint(
    out: tl.tensor,
    input: tl.tensor,
    out_sizes: Image,
    sizes: Image,
    grid: Grid,
    STRIP: tl.constexpr,
) -> None:
    TAPS: tl.constexpr = STRIP.across
    threads, height = locate(grid, STRIP), out_sizes.height
    tiles = downsample(input, sizes, out_sizes, threads, STRIP)
    if STRIP.extra_row:  # the extra row repeats row 2n-2, so its gradient has that row's taps
        start = origin(input, sizes, threads) + 2 * height * sizes.row_stride
        pieces = load_row(
            start, (threads.strip + 1) * STRIP.rows >= height - 1, sizes, threads, STRIP
        )
        extra = filter_row(pieces, sizes, out_sizes, threads, STRIP)
        without, tiles = tiles, ()
        for i in tl.static_range(STRIP.rows):
            row = row_index(threads, i, STRIP.rows)
            weights = taps.weights_at(row, 2 * height, extra.dtype, TAPS)
            weight = tl.where(row < height - 1, weights[4], weights[2])
            tiles = tiles + (tl.where(row >= height - 2, without[i] + extra * weight, without[i]),)
    store_rows(out, out_sizes, threads, tiles, STRIP)


@triton.jit
def pyr_down(
    out: tl.tensor,
    input: tl.tensor,
    out_sizes: Image,
    sizes: Image,
    grid: Grid,
    STRIP: tl.constexpr,
) -> None:
    threads = locate(grid, STRIP)
    sums = downsample(input, sizes, out_sizes, threads, STRIP)
    tiles = [taps.rounded(total, taps.DOWN_SHIFT, STRIP.half_even) for total in sums]
    store_rows(out, out_sizes, threads, tiles, STRIP)


@triton.jit
def pyr_down_adjoint(
    out: tl.tensor,
    input: tl.tensor,
    out_sizes: Image,
    sizes: Image,
    grid: Grid,
    STRIP: tl.constexpr,
) -> None:
    threads = locate(grid, STRIP)
    store_rows(out, out_sizes, threads, upsample(input, sizes, out_sizes, threads, STRIP), STRIP)
