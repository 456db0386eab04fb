"""The kernels that only the Laplacian loss has. Weights come as the bits of a float64."""

import triton
import triton.language as tl

from . import taps
from .expanding import expand
from .lanes import load_rows, locate, store_rows, strip_row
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
    out_view: tl.tuple,
    input_view: tl.tuple,
    target_view: tl.tuple,
    grid: tl.tuple,
    STRIP: tl.constexpr,
) -> None:
    """pyr_down of ``input - target``."""
    OUT: tl.constexpr = out.dtype.element_ty
    lanes = locate(grid, STRIP)
    tiles = shrink(
        (input, input_view, target, target_view), out_view, lanes, OUT, taps.down, True, STRIP
    )
    store_rows(out, out_view, lanes, tiles, STRIP)


@triton.jit
def laplacian_loss_band(
    out: tl.tensor,
    sums: tl.tensor,
    input: tl.tensor,
    fine: tl.tensor,
    target: tl.tensor,
    out_view: tl.tuple,
    input_view: tl.tuple,
    fine_view: tl.tuple,
    target_view: tl.tuple,
    grid: tl.tuple,
    first_sum: tl.tensor,
    weight: tl.tensor,
    STRIP: tl.constexpr,
) -> None:
    """Of the band ``fine - target - pyr_up(input)``, the signs, and each program's weighted sum.

    ``target`` is None above level 0.
    """
    COMPUTE: tl.constexpr = input.dtype.element_ty
    lanes = locate(grid, STRIP)
    levels = [tile.to(COMPUTE) for tile in load_rows(fine, fine_view, lanes, STRIP)]
    if target is not None:
        targets = load_rows(target, target_view, lanes, STRIP)
        levels = differences(levels, [tile.to(COMPUTE) for tile in targets])
    bands = differences(levels, expand(input, input_view, out_view, lanes, taps.up, STRIP))

    signs = [(band > 0).to(tl.int8) - (band < 0).to(tl.int8) for band in bands]
    store_rows(out, out_view, lanes, signs, STRIP)
    total = tl.zeros(bands[0].shape, COMPUTE)
    for i in tl.static_range(len(bands)):
        total += tl.where(strip_row(out_view, lanes, i, len(bands))[1], tl.abs(bands[i]), 0.0)
    weighted = tl.sum(tl.sum(total, 1), 0) * _as_float(weight, COMPUTE)
    tl.store(sums + first_sum + tl.program_id(0), weighted)


@triton.jit
def laplacian_loss_gradient(
    out: tl.tensor,
    grad: tl.tensor,
    input: tl.tensor,
    signs: tl.tensor,
    finer: tl.tensor,
    out_view: tl.tuple,
    input_view: tl.tuple,
    signs_view: tl.tuple,
    finer_view: tl.tuple,
    grid: tl.tuple,
    weight: tl.tensor,
    finer_weight: tl.tensor,
    STRIP: tl.constexpr,
) -> None:
    """The gradient of one Gaussian level, which three things depend on.

    They are the next level, whose gradient is ``input``; its own band, with ``signs``; and, above
    level 0, the band before. ``finer`` is the adjoint of pyr_up of that band's signs.
    """
    COMPUTE: tl.constexpr = input.dtype.element_ty
    lanes, scale = locate(grid, STRIP), tl.load(grad).to(COMPUTE)
    factor = -scale * _as_float(weight, COMPUTE)
    terms = [tile.to(COMPUTE) * factor for tile in load_rows(signs, signs_view, lanes, STRIP)]
    tiles = differences(expand(input, input_view, out_view, lanes, taps.down_adjoint, STRIP), terms)
    if finer is not None:
        factor = scale * _as_float(finer_weight, COMPUTE)
        terms = [tile * factor for tile in load_rows(finer, finer_view, lanes, STRIP)]
        tiles = differences(tiles, terms)
    store_rows(out, out_view, lanes, tiles, STRIP)
