"""pyr_up, in the two strategies of ``strips.py``.

A lane filters each input row once along its length, keeps the last three in registers, and writes
two output rows for each.
"""

import triton
import triton.language as tl

from .lanes import locate_runs, locate_vectors
from .registers import stack, unstack, widen


@triton.jit
def _even_taps(before: tl.tensor, centre: tl.tensor, after: tl.tensor) -> tl.tensor:
    # Floats are scaled before they are added, so that large values stay finite.
    if centre.dtype.is_floating():
        total = (before * 0.125 + after * 0.125) + centre * 0.75
    else:
        total = before + after + centre * 6
    return total


@triton.jit
def _odd_taps(centre: tl.tensor, after: tl.tensor) -> tl.tensor:
    return centre * 0.5 + after * 0.5 if centre.dtype.is_floating() else (centre + after) * 4


@triton.jit
def _narrow(total: tl.tensor, DTYPE: tl.constexpr, HALF_EVEN: tl.constexpr) -> tl.tensor:
    if not total.dtype.is_floating():
        total = (total + (31 + ((total >> 6) & 1) if HALF_EVEN else 32)) >> 6
    return total.to(DTYPE)


@triton.jit
def _reflect(index: tl.tensor, size: tl.tensor) -> tl.tensor:
    """OpenCV's border for pyrUp: mirrored at the start, repeated at the end."""
    return tl.minimum(tl.abs(index), size - 1)


@triton.jit
def _store_rows(
    target: tl.tensor,
    mask: tl.tensor,
    filtered: tl.tuple,
    row: tl.tensor,
    height: tl.tensor,
    out_rows: tl.tuple,
    HALF_EVEN: tl.constexpr,
    EXTRA_ROW: tl.constexpr,
) -> None:
    """Write the output rows of input row ``row`` from it and its neighbours, all filtered."""
    above, centre, below = filtered
    out_height, out_row_stride = out_rows
    DTYPE: tl.constexpr = target.dtype.element_ty
    even = _narrow(_even_taps(above, centre, below), DTYPE, HALF_EVEN)
    odd = _narrow(_odd_taps(centre, below), DTYPE, HALF_EVEN)
    tl.store(target + 2 * row * out_row_stride, even, mask & (row < height))
    tl.store(target + (2 * row + 1) * out_row_stride, odd, mask & (row < out_height // 2))
    if EXTRA_ROW:
        tl.store(target + (2 * row + 2) * out_row_stride, even, mask & (row == height - 1))


@triton.jit
def _load_run(
    source: tl.tensor,
    first: tl.tensor,
    columns: tl.tuple,
    PIXELS: tl.constexpr,
    CHANNELS: tl.constexpr,
    VECTOR_LOADS: tl.constexpr,
) -> tl.tuple:
    """The channels of PIXELS pixels from ``first`` on, and of one more pixel on each side."""
    width, pixel_stride, channel_stride = columns
    values: tl.tuple = ()
    for pixel in tl.static_range(-1, PIXELS + 1):
        if not VECTOR_LOADS or pixel == -1 or pixel == PIXELS:
            start = source + _reflect(first + pixel, width) * pixel_stride
            for channel in tl.static_range(CHANNELS):
                values = values + (tl.load(start + channel * channel_stride),)
        elif pixel == 0:
            run = (source + first * CHANNELS)[:, None] + tl.arange(0, PIXELS)[None, :]
            for vector in tl.static_range(CHANNELS):
                values = values + unstack(tl.load(run + vector * PIXELS))
    return values


@triton.jit
def _filter_run(run: tl.tuple, CHANNELS: tl.constexpr, TILE: tl.constexpr) -> tl.tensor:
    """Upsample a loaded run along the row, into a ``[lanes, TILE]`` tile in memory order."""
    values = [widen(value) for value in run]
    upsampled: tl.tuple = ()
    for pixel in tl.static_range(CHANNELS, len(run) - CHANNELS, CHANNELS):
        for i in tl.static_range(pixel, pixel + CHANNELS):
            even = _even_taps(values[i - CHANNELS], values[i], values[i + CHANNELS])
            upsampled = upsampled + (even,)
        for i in tl.static_range(pixel, pixel + CHANNELS):
            upsampled = upsampled + (_odd_taps(values[i], values[i + CHANNELS]),)
    return stack(upsampled, TILE)


@triton.jit
def pyr_up_pixel_runs(
    out: tl.tensor,
    input: tl.tensor,
    grid: tl.tuple,
    out_rows: tl.tuple,
    rows: tl.tuple,
    columns: tl.tuple,
    out_row_length: tl.tensor,
    PIXELS: tl.constexpr,
    CHANNELS: tl.constexpr,
    TILE: tl.constexpr,
    VECTOR_LOADS: tl.constexpr,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
    HALF_EVEN: tl.constexpr,
    EXTRA_ROW: tl.constexpr,
    INDEX: tl.constexpr,
) -> None:
    source, target, mask, run, strip = locate_runs(
        out, input, grid, out_row_length, 2 * PIXELS * CHANNELS, TILE, LANES, INDEX
    )
    first_pixel, first_row = run * PIXELS, strip * ROWS
    height, row_stride = rows

    # Every load comes before the first store, or the compiler could not overlap them.
    runs: tl.tuple = ()
    for i in tl.static_range(-1, ROWS + 1):
        start = source + _reflect(first_row + i, height) * row_stride
        runs = runs + (_load_run(start, first_pixel, columns, PIXELS, CHANNELS, VECTOR_LOADS),)
    above, centre = _filter_run(runs[0], CHANNELS, TILE), _filter_run(runs[1], CHANNELS, TILE)
    for i in tl.static_range(ROWS):
        below = _filter_run(runs[i + 2], CHANNELS, TILE)
        row = first_row[:, None] + i
        _store_rows(
            target, mask, (above, centre, below), row, height, out_rows, HALF_EVEN, EXTRA_ROW
        )
        above, centre = centre, below


@triton.jit
def pyr_up_channel_vectors(
    out: tl.tensor,
    input: tl.tensor,
    grid: tl.tuple,
    out_rows: tl.tuple,
    rows: tl.tuple,
    width: tl.tensor,
    pixel_stride: tl.tensor,
    VECTOR: tl.constexpr,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
    HALF_EVEN: tl.constexpr,
    EXTRA_ROW: tl.constexpr,
    INDEX: tl.constexpr,
) -> None:
    source, target, mask, out_column, strip = locate_vectors(out, input, grid, VECTOR, LANES, INDEX)
    pixel, first_row = out_column >> 1, strip * ROWS
    height, row_stride = rows

    filtered: tl.tuple = ()
    for i in tl.static_range(-1, ROWS + 1):
        start = source + _reflect(first_row + i, height) * row_stride
        before = widen(tl.load(start + _reflect(pixel - 1, width) * pixel_stride))
        centre = widen(tl.load(start + _reflect(pixel, width) * pixel_stride))
        after = widen(tl.load(start + _reflect(pixel + 1, width) * pixel_stride))
        even, odd = _even_taps(before, centre, after), _odd_taps(centre, after)
        filtered = filtered + (tl.where((out_column & 1) == 0, even, odd),)
    for i in tl.static_range(ROWS):
        _store_rows(
            target, mask, filtered[i : i + 3], first_row + i, height, out_rows, HALF_EVEN, EXTRA_ROW
        )
