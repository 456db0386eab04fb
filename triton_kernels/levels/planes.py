"""Finds the plane that each thread works on, in a level of a pyramid or in a caller's tensor."""

import triton
import triton.language as tl

from ..stencil.registers import or_else, pick, widen
from .geometry import Level, Operands, Place, Plane, Sizes, Work
from .words import with_tail


@triton.jit
def _dense(
    image: tl.tensor, size: tl.tuple, sizes: Sizes, place: Place, CONFIG: tl.constexpr
) -> Plane:
    height, width = size
    inner = CONFIG.channels if CONFIG.packed else sizes.inner
    rest, row_length = place.plane // inner, width * inner
    start = (rest + rest // sizes.middle * (height - 1) * sizes.middle) * row_length
    if not CONFIG.packed:
        start += place.plane - rest * inner
    return Plane(image + start, height, width, sizes.middle * row_length, sizes.inner, 0)


@triton.jit
def strided_plane(
    image: tl.tensor, strides: tl.tuple, batch: tl.tuple, level: Level, place: Place
) -> Plane:
    rest = place.plane
    for axis in tl.static_range(len(batch) - 1):
        image += rest % batch[axis] * strides[2 + axis]
        rest //= batch[axis]
    origin = image + rest * strides[len(strides) - 1]
    return Plane(origin, level.height, level.width, strides[0], strides[1], 0)


@triton.jit
def _either(condition: tl.tensor, a: Plane, b: Plane) -> Plane:
    origin, strides = tl.where(condition, a.origin, b.origin), or_else(condition, a[3:5], b[3:5])
    return Plane(origin, b.height, b.width, strides[0], strides[1], 0)


@triton.jit
def is_strided(level: Level, sizes: Sizes) -> tl.tensor:
    return (level.number == 0) & (sizes.strided != 0)


@triton.jit
def mask_strides(sizes: Sizes, number: tl.tensor) -> tl.tuple:
    """That level's, of a mask that has a pyramid."""
    strides: tl.tuple = ()
    for i in tl.static_range(len(sizes.strides)):
        strides = strides + (pick([x[i] for x in sizes.mask_strides], number),)
    return strides


@triton.jit
def coarse_plane(
    coarses: tl.tuple, sizes: Sizes, level: Level, place: Place, CONFIG: tl.constexpr
) -> Plane:
    size = level.coarse_height, level.coarse_width
    plane: Plane = _dense(pick(coarses, level.number), size, sizes, place, CONFIG)
    # Any element stands in for a level that is not there.
    if CONFIG.has_coarsest and CONFIG.ascends:
        plane = _either(level.number == sizes.coarsest, Plane(coarses[0], 1, 1, 0, 0, 0), plane)
    return with_tail(plane, CONFIG) if CONFIG.ascends else plane


@triton.jit
def weight_of(operands: Operands, level: Level) -> tl.tensor:
    return pick([tl.full((), x, tl.float64) for x in operands.weights], level.number)


@triton.jit
def sample_of(place: Place, samples: tl.tuple) -> tl.tensor:
    """Return each thread's index on the first axis, given its step in planes and length, or 0."""
    return tl.zeros((), tl.int32) if samples is None else place.plane // samples[0] % samples[1]


@triton.jit
def _scale(peak: tl.tensor) -> tl.tensor:
    """Return the power of two that brings a mask's peak near to 1, as `rescaled` does."""
    BITS: tl.constexpr = tl.int64 if peak.dtype.is_fp64() else tl.int32
    MANTISSA: tl.constexpr = peak.dtype.fp_mantissa_width
    BIAS: tl.constexpr = peak.dtype.exponent_bias
    exponent = tl.abs(peak).to(BITS, bitcast=True) >> MANTISSA
    exponent = tl.minimum(tl.maximum(exponent, 1), 2 * BIAS - 1)
    return (2 * BIAS - exponent << MANTISSA).to(peak.dtype, bitcast=True)


@triton.jit
def make_strip(
    operands: Operands,
    sizes: Sizes,
    level: Level,
    place: Place,
    CONFIG: tl.constexpr,
    STRIP: tl.constexpr,
    EPILOGUE: tl.constexpr,
) -> tl.tuple:
    """Give each thread's planes to STRIP. Triton could not return a record that has a None."""
    n, size = level.number, (level.height, level.width)
    fine = _either(
        is_strided(level, sizes),
        strided_plane(operands.fines[0], sizes.strides, sizes.batch, level, place),
        _dense(pick(operands.fines, n), size, sizes, place, CONFIG),
    )
    fine = with_tail(fine, CONFIG)
    coarse = coarse_plane(operands.coarses, sizes, level, place, CONFIG)
    out, other, rest, usable = None, None, None, None
    mask, coarse_mask, scale, weight = None, None, None, None
    if operands.outs is not None:
        out = _dense(pick(operands.outs, n), size, sizes, place, CONFIG)
    if operands.other is not None:
        other = strided_plane(operands.other, sizes.other_strides, sizes.batch, level, place)
        other = with_tail(other, CONFIG)
    if operands.rest is not None:
        rest = _dense(operands.rest, size, sizes, place, CONFIG)
    if operands.usable is not None:
        usable = _dense(operands.usable, size, sizes, place, CONFIG)
    if operands.mask is not None:
        finest = sizes.mask_strides[0]
        strides = (finest[0] << n, finest[1] << n) + finest[2 : len(finest)]
        mask = strided_plane(operands.mask, strides, sizes.batch, level, place)
    if operands.masks is not None:
        strides = mask_strides(sizes, n)
        mask = strided_plane(pick(operands.masks, n), strides, sizes.batch, level, place)
    if operands.coarse_masks is not None:
        strides = mask_strides(sizes, n + 1)
        start = strided_plane(pick(operands.coarse_masks, n), strides, sizes.batch, level, place)
        coarse_mask = Plane(start.origin, level.coarse_height, level.coarse_width, *start[3:6])
    if operands.peaks is not None:
        scale = _scale(widen(tl.load(operands.peaks + sample_of(place, operands.peak_samples))))
        if operands.mask is None:  # the upper levels of a pyramid were made from the rescaled mask
            scale = tl.where(is_strided(level, sizes), scale, 1.0)
    if operands.weights is not None:
        weight = weight_of(operands, level)
    is_coarsest = n == sizes.coarsest if CONFIG.has_coarsest else None
    planes = fine, coarse, out, other, rest, usable, mask, coarse_mask
    work = Work(*planes, scale, weight, operands.extras, is_coarsest, place, level, sizes)
    return STRIP(work, operands.options, EPILOGUE, CONFIG)
