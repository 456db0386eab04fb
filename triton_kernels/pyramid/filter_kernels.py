"""The kernels of pyr_up and pyr_down.

Every load comes before the first store, or the compiler could not overlap them.
"""

import triton
import triton.language as tl

from . import taps
from .expanding import expand
from .geometry import Grid, View
from .lanes import locate, row_index, row_mask, slots, store_rows
from .shrinking import filter_row, load_row, shrink


@triton.jit
def pyr_up(
    out: tl.tensor,
    input: tl.tensor,
    out_view: View,
    input_view: View,
    grid: Grid,
    STRIP: tl.constexpr,
    HALF_EVEN: tl.constexpr,
) -> None:
    lanes = locate(grid, STRIP)
    sums = expand(input, input_view, out_view, lanes, taps.up, STRIP)
    tiles = [taps.rounded(total, 6, HALF_EVEN=HALF_EVEN) for total in sums]
    store_rows(out, out_view, lanes, tiles, STRIP)
    if STRIP.extra_row:  # the extra row repeats row 2n-2
        first = slots(out, out_view, lanes, len(tiles), STRIP)
        for i in tl.static_range(0, len(tiles), 2):
            row, exists = row_index(lanes, i, len(tiles)), row_mask(out_view, lanes, i, len(tiles))
            is_last = exists & (row + 2 == out_view.height)
            tl.store(
                first + (i + 2) * out_view.row_stride, tiles[i].to(out.dtype.element_ty), is_last
            )


@triton.jit
def pyr_up_adjoint(
    out: tl.tensor,
    input: tl.tensor,
    out_view: View,
    input_view: View,
    grid: Grid,
    STRIP: tl.constexpr,
) -> None:
    OUT: tl.constexpr = out.dtype.element_ty
    lanes, height = locate(grid, STRIP), out_view.height
    tiles = shrink(
        input, input_view, out_view, lanes, OUT, taps.up_adjoint, STRIP.rows, STRIP, MIRROR=False
    )
    if STRIP.extra_row:  # the extra row repeats row 2n-2, so its gradient has that row's taps
        near = (lanes.strip + 1) * STRIP.rows >= height - 1
        pieces = load_row(input, input_view, lanes, 2 * height, near, OUT, STRIP, MIRROR=False)
        extra = filter_row(
            pieces, input_view, out_view, lanes, taps.up_adjoint, STRIP, MIRROR=False
        )
        without, tiles = tiles, ()
        for i in tl.static_range(STRIP.rows):
            row = row_index(lanes, i, STRIP.rows)
            weight = tl.where(row < height - 1, 0.125, tl.where(height == 1, 1.0, 0.875))
            tiles = tiles + (tl.where(row >= height - 2, without[i] + extra * weight, without[i]),)
    store_rows(out, out_view, lanes, tiles, STRIP)


@triton.jit
def pyr_down(
    out: tl.tensor,
    input: tl.tensor,
    out_view: View,
    input_view: View,
    grid: Grid,
    STRIP: tl.constexpr,
    HALF_EVEN: tl.constexpr,
) -> None:
    OUT: tl.constexpr = out.dtype.element_ty
    lanes = locate(grid, STRIP)
    sums = shrink(
        input, input_view, out_view, lanes, OUT, taps.down, STRIP.rows, STRIP, MIRROR=True
    )
    store_rows(
        out, out_view, lanes, [taps.rounded(total, 8, HALF_EVEN=HALF_EVEN) for total in sums], STRIP
    )


@triton.jit
def pyr_down_adjoint(
    out: tl.tensor,
    input: tl.tensor,
    out_view: View,
    input_view: View,
    grid: Grid,
    STRIP: tl.constexpr,
) -> None:
    lanes = locate(grid, STRIP)
    tiles = expand(input, input_view, out_view, lanes, taps.down_adjoint, STRIP)
    store_rows(out, out_view, lanes, tiles, STRIP)
