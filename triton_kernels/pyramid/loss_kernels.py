"""The kernels that only the Laplacian loss has. Weights come as the bits of a float64."""

import triton
import triton.language as tl

from . import taps
from .expanding import expand
from .geometry import Grid, View
from .lanes import load_rows, locate, row_mask, store_rows
from .registers import differences
from .shrinking import shrink


@triton.jit
def _as_float(bits: tl.tensor, DTYPE: tl.constexpr) -> tl.tensor:
    return bits.to(tl.int64).to(tl.float64, bitcast=True).to(DTYPE)


@triton.jit
def laplacian_loss_down(
    out: tl.tensor,
    input: tl.tensor,
    target: tl.tensor,
    out_view: View,
    input_view: View,
    target_view: View,
    grid: Grid,
    STRIP: tl.constexpr,
) -> None:
    """pyr_down of ``input - target``."""
    OUT: tl.constexpr = out.dtype.element_ty
    lanes = locate(grid, STRIP)
    tiles = shrink(
        input,
        input_view,
        out_view,
        lanes,
        OUT,
        taps.down,
        STRIP.rows,
        STRIP,
        MIRROR=True,
        target=target,
        target_view=target_view,
    )
    store_rows(out, out_view, lanes, tiles, STRIP)


@triton.jit
def laplacian_loss_band(
    out: tl.tensor,
    sums: tl.tensor,
    input: tl.tensor,
    fine: tl.tensor,
    target: tl.tensor,
    out_view: View,
    input_view: View,
    fine_view: View,
    target_view: View,
    grid: Grid,
    first_sum: tl.tensor,
    weight: tl.tensor,
    STRIP: tl.constexpr,
    TOP: tl.constexpr,
) -> None:
    """Store the signs of the band ``fine - target - pyr_up(input)``, and each program's share of
    the loss.

    ``target`` is None above level 0. The TOP level has no ``input``.
    """
    COMPUTE: tl.constexpr = input.dtype.element_ty
    lanes = locate(grid, STRIP)
    bands = [tile.to(COMPUTE) for tile in load_rows(fine, fine_view, lanes, STRIP)]
    if target is not None:
        targets = load_rows(target, target_view, lanes, STRIP)
        bands = differences(bands, [tile.to(COMPUTE) for tile in targets])
    if not TOP:
        bands = differences(bands, expand(input, input_view, out_view, lanes, taps.up, STRIP))

    signs = [(band > 0).to(tl.int8) - (band < 0).to(tl.int8) for band in bands]
    store_rows(out, out_view, lanes, signs, STRIP)
    total = tl.zeros(bands[0].shape, COMPUTE)
    for i in tl.static_range(len(bands)):
        total += tl.where(row_mask(out_view, lanes, i, len(bands)), tl.abs(bands[i]), 0.0)
    weighted = tl.sum(tl.sum(total, 1), 0) * _as_float(weight, COMPUTE)
    tl.store(sums + first_sum + tl.program_id(0), weighted)


@triton.jit
def laplacian_loss_gradient(
    out: tl.tensor,
    grad: tl.tensor,
    input: tl.tensor,
    signs: tl.tensor,
    finer: tl.tensor,
    out_view: View,
    input_view: View,
    signs_view: View,
    finer_view: View,
    grid: Grid,
    weight: tl.tensor,
    finer_weight: tl.tensor,
    STRIP: tl.constexpr,
    TOP: tl.constexpr,
) -> None:
    """The gradient of one Gaussian level, which is a sum over the three places that use it.

    Its own band contributes through ``signs``. Below the TOP, the next level contributes through
    its gradient, ``input``. Above level 0, the band before contributes through ``finer`` signs.
    """
    COMPUTE: tl.constexpr = input.dtype.element_ty
    lanes, scale = locate(grid, STRIP), tl.load(grad).to(COMPUTE)
    factor = scale * _as_float(weight, COMPUTE)
    tiles = [tile.to(COMPUTE) * factor for tile in load_rows(signs, signs_view, lanes, STRIP)]
    if finer is not None:
        factor = scale * _as_float(finer_weight, COMPUTE)
        ROWS: tl.constexpr = len(tiles)
        gathered = shrink(
            finer, finer_view, out_view, lanes, COMPUTE, taps.up_adjoint, ROWS, STRIP, MIRROR=False
        )
        tiles = differences(tiles, [tile * factor for tile in gathered])
    if not TOP:
        spread = expand(input, input_view, out_view, lanes, taps.down_adjoint, STRIP)
        tiles = differences(tiles, [-tile for tile in spread])
    store_rows(out, out_view, lanes, tiles, STRIP)


@triton.jit
def laplacian_loss_total(
    out: tl.tensor, sums: tl.tensor, count: tl.tensor, BLOCK: tl.constexpr
) -> None:
    """One program adds the sums in a fixed order, which atomics would not keep."""
    total, start = tl.zeros((), tl.float64), count * 0
    while start < count:
        index = start + tl.arange(0, BLOCK)
        total += tl.sum(tl.load(sums + index, index < count, 0.0), 0).to(tl.float64)
        start += BLOCK
    tl.store(out, total.to(out.dtype.element_ty))
