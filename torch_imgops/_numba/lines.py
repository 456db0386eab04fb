"""The filters along one row of interleaved pixels, which lies in scratch memory.

Taps are added in the order of ``_eager.weights``, so floats get the reference's bits. ``unit`` is
the weight 1, which for floats is divided by the filter's sum, so that large values stay finite.
``pixel`` is the channel count as a constant, or None where a pixel takes vectors of its own.
"""

from .compiling import helper
from .pointers import Pointer, load, prefetch, store
from .tables import LANES
from .vectors import Vector, alternate_pixels, even_pixels

_TWO_VECTORS = 2 * LANES


@helper
def blurred(a: Vector, b: Vector, c: Vector, d: Vector, e: Vector, unit: float) -> Vector:
    return c * (6 * unit) + a * unit + e * unit + b * (4 * unit) + d * (4 * unit)


@helper
def rounded(total: Vector, shift: int, half_even: int | None) -> Vector:
    """An integer sum over ``2**shift``. ``half_even`` is 1 or 0, and None for floats."""
    if half_even is None:
        return total
    raised = total + (1 << shift - 1)
    return raised - (raised >> shift & half_even) >> shift


@helper
def shrink(
    out: Pointer,
    line: Pointer,
    width: int,
    channels: int,
    pixel: int | None,
    unit: float,
    half_even: int | None,
    upcoming: tuple[Pointer, Pointer],
) -> None:
    """``width`` pixels of pyr_down. An ``upcoming`` row of input and one of results are fetched."""

    def filtered(i: int, count: int) -> Vector:
        a, b = load(line, i - 2 * channels, None, count), load(line, i - channels, None, count)
        d, e = load(line, i + channels, None, count), load(line, i + 2 * channels, None, count)
        return rounded(blurred(a, b, load(line, i, None, count), d, e, unit), 8, half_even)

    stop = width * channels
    if pixel is None:
        for first in range(0, stop, channels):
            for i in range(first, first + channels, LANES):
                store(out, i, stop, filtered(first + i, LANES))
    else:
        for i in range(0, stop, LANES // pixel * pixel):
            prefetch(upcoming[0], 2 * i, _TWO_VECTORS)
            prefetch(upcoming[1], i, LANES)
            # Filtering the odd pixels too leaves one shuffle in place of five.
            store(out, i, stop, even_pixels(filtered(2 * i, _TWO_VECTORS), pixel))


@helper
def expand(
    out: Pointer, line: Pointer, width: int, channels: int, pixel: int | None, unit: float
) -> None:
    """``2 * width`` pixels of pyr_up, and junk after them."""

    def even(i: int) -> Vector:
        before, after = load(line, i - channels, None, LANES), load(line, i + channels, None, LANES)
        return load(line, i, None, LANES) * (6 * unit) + before * unit + after * unit

    def odd(i: int) -> Vector:
        own, after = load(line, i, None, LANES), load(line, i + channels, None, LANES)
        return own * (4 * unit) + after * (4 * unit)

    if pixel is None:
        for first in range(0, width * channels, channels):
            for i in range(first, first + channels, LANES):
                store(out, first + i, None, even(i))
            for i in range(first, first + channels, LANES):
                store(out, first + channels + i, None, odd(i))
    else:
        for i in range(0, width * pixel, LANES // pixel * pixel):
            store(out, 2 * i, None, alternate_pixels(even(i), odd(i), pixel))
