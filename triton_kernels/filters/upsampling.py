"""Filters a strip of the smaller image into twice its rows and columns.

Each input row is filtered once along its length, and then serves three pairs of output rows.
"""

import triton
import triton.language as tl

from ..stencil import taps
from ..stencil.registers import stack, unstack, widen
from .geometry import Image, Threads
from .threads import origin


@triton.jit
def _load_run(
    start: tl.tensor,
    sizes: Image,
    row: tl.tensor,
    exists: tl.tensor,
    first: tl.tensor,
    STRIP: tl.constexpr,
) -> tl.tuple:
    """Load each channel of the run that starts at pixel ``first``, with its halo."""
    PIXELS: tl.constexpr = STRIP.out_pixels // 2
    TAPS: tl.constexpr = STRIP.along
    values: tl.tuple = ()
    for i in tl.static_range(-1, PIXELS + TAPS.reach):
        if sizes.channel_stride is not None or i == -1 or i >= PIXELS:
            column, inside = taps.read_at(first + i, sizes.width, TAPS)
            pixel = start + column * sizes.pixel_stride + row
            for channel in tl.static_range(STRIP.channels):
                step = channel if sizes.channel_stride is None else channel * sizes.channel_stride
                values = values + (tl.load(pixel + step, exists & inside, 0),)
        elif i == 0:
            run = (start + first * STRIP.channels + row)[:, None] + tl.arange(0, PIXELS)[None, :]
            for vector in tl.static_range(STRIP.channels):
                values = values + unstack(tl.load(run + vector * PIXELS, exists[:, None], 0))
    return values


@triton.jit
def _filter_row(
    start: tl.tensor,
    sizes: Image,
    row: tl.tensor,
    exists: tl.tensor,
    threads: Threads,
    n: tl.tensor,
    STRIP: tl.constexpr,
) -> tl.tensor:
    """Return the row at offset ``row``, upsampled along x to width ``n``."""
    C: tl.constexpr = STRIP.channels
    TAPS: tl.constexpr = STRIP.along
    filtered: tl.tuple = ()
    if STRIP.runs:
        first = threads.column * (STRIP.out_pixels // 2)
        values = [widen(value) for value in _load_run(start, sizes, row, exists, first, STRIP)]
        for i in tl.static_range(STRIP.out_pixels // 2):
            for parity in tl.static_range(2):
                for j in tl.static_range(i * C, (i + 1) * C):
                    window = values[j : j + (1 + TAPS.reach) * C + 1 : C]
                    pair = taps.upsample(window, first + i, n, TAPS)
                    filtered = filtered + (pair[parity],)
        tile = stack(filtered, STRIP.slots)
    else:
        channels = start[:, None] + tl.arange(0, STRIP.slots)[None, :]
        column = threads.column[:, None]
        for i in tl.static_range(-1, 1 + TAPS.reach):
            source, inside = taps.read_at((column >> 1) + i, sizes.width, TAPS)
            pixel = channels + source * sizes.pixel_stride + row[:, None]
            filtered = filtered + (widen(tl.load(pixel, exists[:, None] & inside, 0)),)
        even, odd = taps.upsample(filtered, column >> 1, n, TAPS)
        tile = tl.where((column & 1) == 0, even, odd)
    return tile


@triton.jit
def upsample(
    image: tl.tensor, sizes: Image, out_sizes: Image, threads: Threads, STRIP: tl.constexpr
) -> tl.tuple:
    """Return a ``[threads, slots]`` tile in the accumulator's type for each row of the strip."""
    TAPS: tl.constexpr = STRIP.across
    start, first_row = origin(image, sizes, threads), threads.strip * STRIP.rows
    filtered: tl.tuple = ()
    for i in tl.static_range(-1, STRIP.rows + TAPS.reach):
        y, exists = taps.read_at(first_row + i, sizes.height, TAPS)
        if i >= 0 and not TAPS.zeros:  # this spares the test for the start
            y = taps.from_end(first_row + i, sizes.height, TAPS)
        # The row's offset is added last, so that all rows share the columns' address arithmetic.
        tile = _filter_row(
            start, sizes, y * sizes.row_stride, exists, threads, out_sizes.width, STRIP
        )
        filtered = filtered + (tile,)
    tiles: tl.tuple = ()
    for i in tl.static_range(STRIP.rows):
        row = first_row[:, None] + i
        tiles = tiles + taps.upsample(filtered[i : i + 2 + TAPS.reach], row, out_sizes.height, TAPS)
    return tiles
