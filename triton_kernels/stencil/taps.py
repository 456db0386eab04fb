"""The filters along one axis, at pixel ``i`` of the smaller image. ``n`` is the larger's length.

Floats are scaled before they are added, so that large values stay finite. Integers are not divided
until `rounded`. Each output of an adjoint gathers its own taps, so no atomics are needed.
"""

import triton
import triton.language as tl

from ..._core import filter
from . import circular

DOWN_SHIFT, UP_SHIFT = tl.constexpr(filter.DOWN_SHIFT), tl.constexpr(filter.UP_SHIFT)


@triton.jit
def from_end(index: tl.tensor, size: tl.tensor, TAPS: tl.constexpr) -> tl.tensor:
    """Return `source_index` of an index that is not negative."""
    if TAPS.wraps:
        index = circular.source_index(index, size, TAPS)
    elif TAPS.mirrors_end:
        index = tl.maximum(size - 1 - tl.abs(size - 1 - index), 0)
    else:
        index = tl.minimum(index, size - 1)
    return index


@triton.jit
def source_index(index: tl.tensor, size: tl.tensor, TAPS: tl.constexpr) -> tl.tensor:
    if TAPS.doubles_edge:
        index += tl.where(index < 0, 1, tl.where(index < size, 0, -1))
    if not TAPS.wraps:
        index = tl.abs(index) if TAPS.mirrors_start else tl.maximum(index, 0)
    return from_end(index, size, TAPS)


@triton.jit
def has_pixel(index: tl.tensor, size: tl.tensor, TAPS: tl.constexpr) -> tl.tensor:
    """Return whether a line has that pixel, where the others count as 0."""
    return circular.exists(index, size) if TAPS.wraps else (index >= 0) & (index < size)


@triton.jit
def read_at(index: tl.tensor, size: tl.tensor, TAPS: tl.constexpr) -> tl.tuple:
    """Return the index to read in place of ``index``, and whether there is a pixel to read."""
    exists = tl.full(index.shape, 1, tl.int1)
    if TAPS.zeros:
        exists = has_pixel(index, size, TAPS)
    if TAPS.wraps or not TAPS.zeros:
        index = source_index(index, size, TAPS)
    return index, exists


@triton.jit
def weights_at(i: tl.tensor, n: tl.tensor, DTYPE: tl.constexpr, TAPS: tl.constexpr) -> tl.tuple:
    found: tl.tuple = ()
    for k in tl.static_range(5):
        weight = tl.full((), TAPS.floats[k], DTYPE)
        if TAPS.adjoint and not TAPS.wraps:
            place = n - 1 - 2 * i, i, n
            for e in tl.static_range(len(TAPS.exceptions[k])):
                is_there = place[TAPS.exceptions[k][e][0]] == TAPS.exceptions[k][e][1]
                weight = tl.where(is_there, tl.full((), TAPS.exceptions[k][e][2], DTYPE), weight)
        found = found + (weight,)
    return found


@triton.jit
def downsample(five: tl.tuple, i: tl.tensor, n: tl.tensor, TAPS: tl.constexpr) -> tl.tensor:
    """Return coarse pixel i, from 2i-2 to 2i+2. Of OpenCV's taps, only powers of two are fused."""
    if TAPS.seam == "turns":
        five = circular.turned(five, i, n)
    if five[2].dtype.is_floating():
        w = weights_at(i, n, five[2].dtype, TAPS)
        total = five[2] * w[2]
        if not TAPS.is_tent:
            total = tl.fma(five[4], w[4], tl.fma(five[0], w[0], total))
        total = tl.fma(five[3], w[3], tl.fma(five[1], w[1], total))
    else:
        total = (five[0] + five[4]) * TAPS.integers[0] + (five[1] + five[3]) * TAPS.integers[1]
        total += five[2] * TAPS.integers[2]
    return total


@triton.jit
def upsample(window: tl.tuple, i: tl.tensor, n: tl.tensor, TAPS: tl.constexpr) -> tl.tuple:
    """Return fine pixels 2i and 2i+1, from coarse pixels i-1 to ``i + TAPS.reach``."""
    before, centre, after = window[0], window[1], window[2]
    if TAPS.adjoint and not TAPS.wraps:
        before, after = tl.where(i == 0, 0.0, before), tl.where(n - 1 - 2 * i < 2, 0.0, after)
    if TAPS.seam == "spreads":
        even, odd = circular.spread(window, i, n, weights_at(i, n, centre.dtype, TAPS), TAPS)
    elif centre.dtype.is_floating():
        w = weights_at(i, n, centre.dtype, TAPS)
        even = centre * w[2]
        if not TAPS.is_tent:
            even = tl.fma(after, w[4], tl.fma(before, w[0], even))
        odd = tl.fma(after, w[3], centre * w[1])
    else:
        even = (before + after) * TAPS.integers[0] + centre * TAPS.integers[2]
        odd = (centre + after) * TAPS.integers[1]
    return even, odd


@triton.jit
def rounded(total: tl.tensor, SHIFT: tl.constexpr, HALF_EVEN: tl.constexpr) -> tl.tensor:
    """Return an integer sum over ``2**SHIFT``, rounded, or a float as it is."""
    if not total.dtype.is_floating():
        HALF: tl.constexpr = 2 ** (SHIFT - 1)
        total = (total + (HALF - 1 + ((total >> SHIFT) & 1) if HALF_EVEN else HALF)) >> SHIFT
    return total
