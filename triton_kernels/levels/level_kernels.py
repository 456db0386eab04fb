"""The kernels of the pyramids and the loss. Each says only what it does with a finished piece."""

import triton
import triton.language as tl

from ..casts import convert, saturate
from .geometry import Sizes
from .passes import walk_levels

_SUMS_AT_ONCE = tl.constexpr(2048)


@triton.jit
def gaussian_levels(
    fines: tl.tuple,
    coarses: tl.tuple,
    sizes: Sizes,
    batch: tl.tuple,
    views: tl.tuple,
    WALK: tl.constexpr,
) -> None:
    walk_levels(fines, coarses, fines, sizes, batch, views, None, WALK)


@triton.jit
def _band(
    fine: tl.tensor,
    up: tl.tensor,
    weight: tl.tensor,
    options: tl.tuple,
    LEVEL: tl.constexpr,
    OUT: tl.constexpr,
) -> tl.tuple:
    return (fine - up).to(OUT), 0  # the bands' dtype holds any difference


@triton.jit
def laplacian_levels(
    fines: tl.tuple,
    coarses: tl.tuple,
    outs: tl.tuple,
    sizes: Sizes,
    batch: tl.tuple,
    views: tl.tuple,
    WALK: tl.constexpr,
) -> None:
    walk_levels(fines, coarses, outs, sizes, batch, views, _band, WALK)


@triton.jit
def subtract_level(
    fines: tl.tuple,
    coarses: tl.tuple,
    outs: tl.tuple,
    sizes: Sizes,
    batch: tl.tuple,
    views: tl.tuple,
    WALK: tl.constexpr,
) -> None:
    walk_levels(fines, coarses, outs, sizes, batch, views, _band, WALK)


@triton.jit
def _sum(
    band: tl.tensor,
    up: tl.tensor,
    weight: tl.tensor,
    options: tl.tuple,
    LEVEL: tl.constexpr,
    OUT: tl.constexpr,
) -> tl.tuple:
    image = saturate(band + up, LEVEL)
    return image if OUT == LEVEL else convert(image, OUT), 0


@triton.jit
def collapse_levels(
    fines: tl.tuple,
    coarses: tl.tuple,
    outs: tl.tuple,
    sizes: Sizes,
    batch: tl.tuple,
    views: tl.tuple,
    WALK: tl.constexpr,
) -> None:
    walk_levels(fines, coarses, outs, sizes, batch, views, _sum, WALK)


@triton.jit
def _sign_and_size(
    fine: tl.tensor,
    up: tl.tensor,
    weight: tl.tensor,
    options: tl.tuple,
    LEVEL: tl.constexpr,
    OUT: tl.constexpr,
) -> tl.tuple:
    band = fine - up
    return tl.where(band > 0, 1, tl.where(band < 0, -1, 0)).to(OUT), tl.abs(band)


@triton.jit
def laplacian_loss_levels(
    fines: tl.tuple,
    coarses: tl.tuple,
    outs: tl.tuple,
    weights: tl.tuple,
    sums: tl.tensor,
    target: tl.tensor,
    sizes: Sizes,
    batch: tl.tuple,
    views: tl.tuple,
    WALK: tl.constexpr,
) -> None:
    """Store the signs of the bands, and each program's share of the loss."""
    terms = walk_levels(
        fines, coarses, outs, sizes, batch, views, _sign_and_size, WALK, target, weights
    )
    tl.store(sums + tl.program_id(0), tl.sum(tl.sum(terms, 1), 0))


@triton.jit
def laplacian_loss_total(loss: tl.tensor, sums: tl.tensor, count: tl.tensor) -> None:
    """One program adds the sums in a fixed order, which atomics would not keep."""
    total = tl.zeros((_SUMS_AT_ONCE,), tl.float64)
    for start in range(0, count, _SUMS_AT_ONCE):
        index = start + tl.arange(0, _SUMS_AT_ONCE)
        total += tl.load(sums + index, index < count, 0.0).to(tl.float64)
    tl.store(loss, tl.sum(total, 0).to(loss.dtype.element_ty))


@triton.jit
def _gradient(
    signs: tl.tensor,
    spread: tl.tensor,
    weight: tl.tensor,
    options: tl.tuple,
    LEVEL: tl.constexpr,
    OUT: tl.constexpr,
) -> tl.tuple:
    gradient = tl.fma(signs, weight, spread)  # the product is exact
    if options is not None:
        gradient *= options[0]
    return gradient.to(OUT), 0


@triton.jit
def laplacian_loss_gradient(
    fines: tl.tuple,
    coarses: tl.tuple,
    outs: tl.tuple,
    weights: tl.tuple,
    scale: tl.tensor,
    loss: tl.tensor,
    sums: tl.tensor,
    count: tl.tensor,
    sizes: Sizes,
    batch: tl.tuple,
    views: tl.tuple,
    WALK: tl.constexpr,
) -> None:
    """The gradient of a Gaussian level, from its band's signs and the next level's gradient.

    Backward gives a ``scale``. Forward has one launch add up the loss too, which saves another.
    """
    if scale is None:  # noqa: SIM102, since only this test is made when compiling
        if (tl.program_id(0) == 0) & (count > 0):
            laplacian_loss_total(loss, sums, count)
    weights = [tl.full((), x, tl.float64) / 2 for x in weights]  # signs are loaded doubled
    options = None if scale is None else (tl.load(scale),)
    walk_levels(fines, coarses, outs, sizes, batch, views, _gradient, WALK, None, weights, options)
