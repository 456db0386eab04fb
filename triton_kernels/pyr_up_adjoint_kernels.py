"""The adjoint of pyr_up, in the two strategies of ``strips.py``.

It gathers, so it needs no atomics: sample i of n is gradients 2i-2 to 2i+2 under the taps
1 4 6 4 1, with zeros outside. What pyr_up read across a border comes back as a heavier tap.
"""

import triton
import triton.language as tl

from .lanes import locate_runs, locate_vectors
from .registers import stack, unstack, widen


@triton.jit
def _gather(taps: tl.tuple, i: tl.tensor, n: tl.tensor) -> tl.tensor:
    last = i == n - 1
    mirrored = tl.where(i == 1, 0.25, 0.125)
    centre = tl.where(n == 1, 1.0, tl.where(last, 0.875, 0.75))
    # For the last sample, gradient 2i+2 is that of the extra column, which repeats 2i+1.
    odd, even = tl.where(last, 1.0, 0.5), tl.where(last, 1.0, 0.125)
    return (
        (taps[0] * mirrored + taps[4] * even) + (taps[1] * 0.5 + taps[3] * odd) + taps[2] * centre
    )


@triton.jit
def _locate_row(
    source: tl.tensor,
    first_row: tl.tensor,
    rows: tl.tuple,
    out_height: tl.tensor,
    SHIFT: tl.constexpr,
    ROWS: tl.constexpr,
) -> tl.tuple:
    """A strip's gradient row, and whether it exists. Past them comes the extra row of size 2n+1."""
    height, row_stride = rows
    if SHIFT <= 2 * ROWS:
        row = 2 * first_row + SHIFT
        start, exists = (
            source + row * row_stride,
            (row >= 0) & (row < tl.minimum(height, 2 * out_height)),
        )
    else:
        start, exists = source + (height - 1) * row_stride, first_row + ROWS >= out_height - 1
    return start, exists


@triton.jit
def _store_strip(
    target: tl.tensor,
    mask: tl.tensor,
    filtered: tl.tuple,
    first_row: tl.tensor,
    out_rows: tl.tuple,
    ROWS: tl.constexpr,
) -> None:
    """Gather down the rows, which are already filtered along their length."""
    out_height, out_row_stride = out_rows
    for i in tl.static_range(ROWS):
        row = first_row + i
        total = _gather(filtered[2 * i : 2 * i + 5], row, out_height)
        if len(filtered) > 2 * ROWS + 3:
            # The extra row repeats row 2n-2, so it shares that row's taps.
            weight = tl.where(row < out_height - 1, 0.125, tl.where(out_height == 1, 1.0, 0.875))
            total = tl.where(row >= out_height - 2, total + filtered[2 * ROWS + 3] * weight, total)
        total = total.to(target.dtype.element_ty)
        tl.store(target + row * out_row_stride, total, mask & (row < out_height))


@triton.jit
def _filter_run(
    source: tl.tensor,
    exists: tl.tensor,
    first: tl.tensor,
    columns: tl.tuple,
    out_width: tl.tensor,
    PIXELS: tl.constexpr,
    CHANNELS: tl.constexpr,
    TILE: tl.constexpr,
    VECTOR_LOADS: tl.constexpr,
) -> tl.tensor:
    """Gather PIXELS samples from ``first`` on along a row, into a ``[lanes, TILE]`` tile."""
    width, pixel_stride, channel_stride = columns
    values: tl.tuple = ()
    if VECTOR_LOADS:
        # The neighbours come as whole vectors too: fewer loads than one for each channel.
        VECTOR: tl.constexpr = 2 * PIXELS
        BEFORE: tl.constexpr = (2 * CHANNELS + VECTOR - 1) // VECTOR
        for vector in tl.static_range(-BEFORE, CHANNELS + (CHANNELS + VECTOR - 1) // VECTOR):
            element = 2 * first * CHANNELS + vector * VECTOR
            inside = exists & (element >= 0) & (element < width * CHANNELS)
            pointers = (source + element)[:, None] + tl.arange(0, VECTOR)[None, :]
            values = values + unstack(widen(tl.load(pointers, inside[:, None], 0.0)))
        values = values[BEFORE * VECTOR - 2 * CHANNELS :]
    else:
        for shift in tl.static_range(-2, 2 * PIXELS + 1):
            pixel = 2 * first + shift
            start, inside = source + pixel * pixel_stride, exists & (pixel >= 0) & (pixel < width)
            for channel in tl.static_range(CHANNELS):
                values = values + (widen(tl.load(start + channel * channel_stride, inside, 0.0)),)

    gathered: tl.tuple = ()
    for i in tl.static_range(PIXELS):
        for j in tl.static_range(2 * i * CHANNELS, (2 * i + 1) * CHANNELS):
            taps = values[j : j + 4 * CHANNELS + 1 : CHANNELS]
            gathered = gathered + (_gather(taps, first + i, out_width),)
    return stack(gathered, TILE)


@triton.jit
def pyr_up_adjoint_pixel_runs(
    out: tl.tensor,
    input: tl.tensor,
    grid: tl.tuple,
    out_rows: tl.tuple,
    rows: tl.tuple,
    columns: tl.tuple,
    out_width: tl.tensor,
    out_row_length: tl.tensor,
    PIXELS: tl.constexpr,
    CHANNELS: tl.constexpr,
    TILE: tl.constexpr,
    VECTOR_LOADS: tl.constexpr,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
    EXTRA_ROW: tl.constexpr,
    INDEX: tl.constexpr,
) -> None:
    source, target, mask, run, strip = locate_runs(
        out, input, grid, out_row_length, PIXELS * CHANNELS, TILE, LANES, INDEX
    )
    first, first_row = run * PIXELS, strip * ROWS

    filtered: tl.tuple = ()
    for i in tl.static_range(-2, 2 * ROWS + 1 + EXTRA_ROW):
        start, exists = _locate_row(source, first_row, rows, out_rows[0], i, ROWS)
        tile = _filter_run(
            start, exists, first, columns, out_width, PIXELS, CHANNELS, TILE, VECTOR_LOADS
        )
        filtered = filtered + (tile,)
    _store_strip(target, mask, filtered, first_row[:, None], out_rows, ROWS)


@triton.jit
def pyr_up_adjoint_channel_vectors(
    out: tl.tensor,
    input: tl.tensor,
    grid: tl.tuple,
    out_rows: tl.tuple,
    rows: tl.tuple,
    width: tl.tensor,
    pixel_stride: tl.tensor,
    out_width: tl.tensor,
    VECTOR: tl.constexpr,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
    EXTRA_ROW: tl.constexpr,
    INDEX: tl.constexpr,
) -> None:
    source, target, mask, column, strip = locate_vectors(out, input, grid, VECTOR, LANES, INDEX)
    first_row = strip * ROWS

    filtered: tl.tuple = ()
    for i in tl.static_range(-2, 2 * ROWS + 1 + EXTRA_ROW):
        start, exists = _locate_row(source, first_row, rows, out_rows[0], i, ROWS)
        taps: tl.tuple = ()
        for shift in tl.static_range(-2, 3):
            pixel = 2 * column + shift
            inside = exists & (pixel >= 0) & (pixel < width)
            taps = taps + (widen(tl.load(start + pixel * pixel_stride, inside, 0.0)),)
        filtered = filtered + (_gather(taps, column, out_width),)
    _store_strip(target, mask, filtered, first_row, out_rows, ROWS)
