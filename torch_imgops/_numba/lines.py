"""The filters along one row of interleaved pixels, which lies in scratch memory.

Taps are added in the order of a `Stencil`, so floats get the reference's bits. The weights ``w``
are a filter's taps, which for floats are divided first, so that large values stay finite. The
tent's outer ones are 0, and are left out.
``pixel`` is the channel count as a constant, or None where a pixel takes vectors of its own.
"""

from .._core.filter import DOWN_SHIFT, Border, Filters, source_index
from .compiling import helper
from .pointers import Pointer, at, clear, copy, load, prefetch, store
from .tables import LANES
from .vectors import DType, Vector, alternate_pixels, even_pixels, to

Weights = tuple[float, ...]
_TWO_VECTORS = 2 * LANES


def weights_of(filters: Filters, divisor: int | None) -> Weights:
    """Return the taps over the divisor. Both axes have the same ones."""
    return tuple(tap / divisor if divisor else tap for tap in filters[0].taps)


@helper
def pad(line: Pointer, width: int, channels: int, reach: int, border: Border) -> None:
    for distance in range(reach):
        for x in (-1 - distance, width + distance):
            outside, inside = at(line, x * channels), source_index(x, width, border)
            if border.zeros:
                clear(outside, channels)
            else:
                copy(outside, at(line, inside * channels), channels)


@helper
def blurred(a: Vector, b: Vector, c: Vector, d: Vector, e: Vector, w: Weights) -> Vector:
    total = c * w[2] + a * w[0] + e * w[4] if w[0] else c * w[2]
    return total + b * w[1] + d * w[3]


@helper
def even_phase(before: Vector, own: Vector, after: Vector, w: Weights) -> Vector:
    return own * w[2] + before * w[0] + after * w[4] if w[0] else own * w[2]


@helper
def odd_phase(own: Vector, after: Vector, w: Weights) -> Vector:
    return own * w[1] + after * w[3]


@helper
def rounded(total: Vector, shift: int, half_even: int | None) -> Vector:
    """Return an integer sum over ``2**shift``. ``half_even`` is 1 or 0, and None for floats."""
    if half_even is None:
        return total
    raised = total + (1 << shift - 1)
    return raised - (raised >> shift & half_even) >> shift


@helper
def downsample_line(
    out: Pointer,
    line: Pointer,
    width: int,
    channels: int,
    pixel: int | None,
    w: Weights,
    half_even: int | None,
    kind: DType,
    unit: float,
    upcoming: tuple[Pointer, Pointer],
) -> None:
    """Write ``width`` pixels of pyr_down, converted to ``kind`` and multiplied by ``unit``.

    An ``upcoming`` row of input and one of results are fetched.
    """

    def filtered(i: int, count: int) -> Vector:
        a, b = load(line, i - 2 * channels, None, count), load(line, i - channels, None, count)
        d, e = load(line, i + channels, None, count), load(line, i + 2 * channels, None, count)
        return rounded(blurred(a, b, load(line, i, None, count), d, e, w), DOWN_SHIFT, half_even)

    stop = width * channels
    if pixel is None:
        for first in range(0, stop, channels):
            for i in range(first, first + channels, LANES):
                store(out, i, stop, to(filtered(first + i, LANES), kind) * unit)
    else:
        for i in range(0, stop, LANES // pixel * pixel):
            prefetch(upcoming[0], 2 * i, _TWO_VECTORS)
            prefetch(upcoming[1], i, LANES)
            # Filtering the odd pixels too leaves one shuffle in place of five.
            store(out, i, stop, to(even_pixels(filtered(2 * i, _TWO_VECTORS), pixel), kind) * unit)


@helper
def upsample_line(
    out: Pointer, line: Pointer, width: int, channels: int, pixel: int | None, w: Weights
) -> None:
    """Write ``2 * width`` pixels of pyr_up, and junk after them."""

    def even(i: int) -> Vector:
        before, after = load(line, i - channels, None, LANES), load(line, i + channels, None, LANES)
        return even_phase(before, load(line, i, None, LANES), after, w)

    def odd(i: int) -> Vector:
        return odd_phase(load(line, i, None, LANES), load(line, i + channels, None, LANES), w)

    if pixel is None:
        for first in range(0, width * channels, channels):
            for i in range(first, first + channels, LANES):
                store(out, first + i, None, even(i))
            for i in range(first, first + channels, LANES):
                store(out, first + channels + i, None, odd(i))
    else:
        for i in range(0, width * pixel, LANES // pixel * pixel):
            store(out, 2 * i, None, alternate_pixels(even(i), odd(i), pixel))
