"""The kernels of the pyramids. Each says only what it does with a finished piece."""

import triton
import triton.language as tl

from ..casts import convert, saturate
from .geometry import Sizes
from .passes import walk_levels


@triton.jit
def gaussian_levels(
    fines: tl.tuple,
    coarses: tl.tuple,
    target: tl.tensor,
    sizes: Sizes,
    batch: tl.tuple,
    views: tl.tuple,
    WALK: tl.constexpr,
) -> None:
    walk_levels(fines, coarses, fines, sizes, batch, views, None, WALK, target)


@triton.jit
def gaussian_level_pairs(
    first: tl.tuple,
    second: tl.tuple,
    split: tl.tensor,
    first_sizes: tl.tuple,
    second_sizes: tl.tuple,
    FIRST: tl.constexpr,
    SECOND: tl.constexpr,
) -> None:
    """Two launches of `gaussian_levels` in one. The programs from ``split`` on run the second."""
    if tl.program_id(0) < split:
        walk_levels(first[0], first[1], first[0], *first_sizes, None, FIRST)
    else:
        walk_levels(second[0], second[1], second[0], *second_sizes, None, SECOND, None, split)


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
