"""Finds the plane that each lane works on, in a level of a pyramid or in a caller's tensor."""

import triton
import triton.language as tl

from ..pyramid.registers import pick
from .geometry import Level, Place, Plane, Sizes


@triton.jit
def dense(
    image: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    sizes: Sizes,
    place: Place,
    WALK: tl.constexpr,
) -> Plane:
    inner = WALK.channels if WALK.aligned else sizes.inner
    rest, row_length = place.plane // inner, width * inner
    start = (rest + rest // sizes.middle * (height - 1) * sizes.middle) * row_length
    if not WALK.aligned:
        start += place.plane - rest * inner
    return Plane(image + start, height, width, sizes.middle * row_length, sizes.inner)


@triton.jit
def strided(
    image: tl.tensor, view: tl.tuple, batch: tl.tuple, size: tl.tuple, place: Place
) -> Plane:
    """``view`` has the strides of a row, a pixel, and each axis of the ``batch``.

    ``size`` is the `Sizes` of a launch, for its finest level, or else a `Level`.
    """
    rest = place.plane
    for axis in tl.static_range(len(batch) - 1):
        image += rest % batch[axis] * view[2 + axis]
        rest //= batch[axis]
    return Plane(image + rest * view[len(view) - 1], size.height, size.width, view[0], view[1])


@triton.jit
def decimated(finest: Plane, level: Level) -> Plane:
    strides = finest.row_stride << level.number, finest.pixel_stride << level.number
    return Plane(finest.origin, level.height, level.width, strides[0], strides[1])


@triton.jit
def _either(condition: tl.tensor, a: Plane, b: Plane) -> Plane:
    return Plane(
        tl.where(condition, a.origin, b.origin),
        b.height,
        b.width,
        tl.where(condition, a.row_stride, b.row_stride),
        tl.where(condition, a.pixel_stride, b.pixel_stride),
    )


@triton.jit
def is_strided(level: Level, sizes: Sizes) -> tl.tensor:
    return (level.number == 0) & (sizes.strided != 0)


@triton.jit
def fine(
    fines: tl.tuple,
    view: tl.tuple,
    batch: tl.tuple,
    sizes: Sizes,
    level: Level,
    place: Place,
    WALK: tl.constexpr,
) -> Plane:
    plane: Plane = _either(
        is_strided(level, sizes),
        strided(fines[0], view, batch, sizes, place),
        dense(pick(fines, level.number), level.height, level.width, sizes, place, WALK),
    )
    return plane


@triton.jit
def coarse(
    coarses: tl.tuple, sizes: Sizes, level: Level, place: Place, WALK: tl.constexpr
) -> Plane:
    image = pick(coarses, level.number)
    plane: Plane = dense(image, level.coarse_height, level.coarse_width, sizes, place, WALK)
    if WALK.tops and WALK.ascends:  # any element stands in for a level that is not there
        plane = _either(level.number == sizes.top, Plane(coarses[0], 1, 1, 0, 0), plane)
    return plane
