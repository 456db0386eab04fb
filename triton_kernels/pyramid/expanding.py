"""Filters a strip of the smaller image into twice its rows and columns.

Each input row is filtered once along its length, and then serves three pairs of output rows.
"""

import triton
import triton.language as tl

from .geometry import Lanes, View
from .lanes import origin
from .registers import stack, unstack, widen


@triton.jit
def _reflect(index: tl.tensor, size: tl.tensor) -> tl.tensor:
    """OpenCV's border for pyrUp: mirrored at the start, repeated at the end."""
    return tl.minimum(tl.abs(index), size - 1)


@triton.jit
def _load_run(
    source: tl.tensor, view: View, row: tl.tensor, first: tl.tensor, STRIP: tl.constexpr
) -> tl.tuple:
    """Load each channel of the run that starts at pixel ``first``, with a halo of one pixel."""
    PIXELS: tl.constexpr = STRIP.out_pixels // 2
    values: tl.tuple = ()
    for pixel in tl.static_range(-1, PIXELS + 1):
        if view.channel_stride is not None or pixel == -1 or pixel == PIXELS:
            start = source + _reflect(first + pixel, view.width) * view.pixel_stride + row
            for channel in tl.static_range(STRIP.channels):
                step = channel if view.channel_stride is None else channel * view.channel_stride
                values = values + (tl.load(start + step),)
        elif pixel == 0:
            run = (source + first * STRIP.channels + row)[:, None] + tl.arange(0, PIXELS)[None, :]
            for vector in tl.static_range(STRIP.channels):
                values = values + unstack(tl.load(run + vector * PIXELS))
    return values


@triton.jit
def _filter_run(
    source: tl.tensor,
    view: View,
    row: tl.tensor,
    run: tl.tensor,
    out_width: tl.tensor,
    TAPS: tl.constexpr,
    STRIP: tl.constexpr,
) -> tl.tensor:
    CHANNELS: tl.constexpr = STRIP.channels
    first = run * (STRIP.out_pixels // 2)
    values = [widen(value) for value in _load_run(source, view, row, first, STRIP)]
    filtered: tl.tuple = ()
    for i in tl.static_range(STRIP.out_pixels // 2):
        for parity in tl.static_range(2):
            for j in tl.static_range(i * CHANNELS, (i + 1) * CHANNELS):
                taps = values[j : j + 2 * CHANNELS + 1 : CHANNELS]
                filtered = filtered + (TAPS(*taps, first + i, out_width)[parity],)
    return stack(filtered, STRIP.slots)


@triton.jit
def _filter_vector(
    source: tl.tensor,
    view: View,
    row: tl.tensor,
    column: tl.tensor,
    out_width: tl.tensor,
    TAPS: tl.constexpr,
    STRIP: tl.constexpr,
) -> tl.tensor:
    channels, pixel = source[:, None] + tl.arange(0, STRIP.slots)[None, :], column[:, None] >> 1
    taps: tl.tuple = ()
    for shift in tl.static_range(-1, 2):
        start = channels + _reflect(pixel + shift, view.width) * view.pixel_stride
        taps = taps + (widen(tl.load(start + row[:, None])),)
    even, odd = TAPS(*taps, pixel, out_width)
    return tl.where((column[:, None] & 1) == 0, even, odd)


@triton.jit
def expand(
    image: tl.tensor,
    view: View,
    out_view: View,
    lanes: Lanes,
    TAPS: tl.constexpr,
    STRIP: tl.constexpr,
) -> tl.tuple:
    """A ``[lanes, slots]`` tile for each of the strip's output rows, in the accumulator's type."""
    source, column, first_row = origin(image, view, lanes), lanes.column, lanes.strip * STRIP.rows
    filtered: tl.tuple = ()
    for i in tl.static_range(-1, STRIP.rows + 1):
        # The row's offset is added last, so that all rows share the columns' address arithmetic.
        y = (
            _reflect(first_row + i, view.height)
            if i < 0
            else tl.minimum(first_row + i, view.height - 1)
        )
        row = y * view.row_stride
        if STRIP.runs:
            tile = _filter_run(source, view, row, column, out_view.width, TAPS, STRIP)
        else:
            tile = _filter_vector(source, view, row, column, out_view.width, TAPS, STRIP)
        filtered = filtered + (tile,)
    tiles: tl.tuple = ()
    for i in tl.static_range(STRIP.rows):
        tiles = tiles + TAPS(*filtered[i : i + 3], first_row[:, None] + i, out_view.height)
    return tiles
