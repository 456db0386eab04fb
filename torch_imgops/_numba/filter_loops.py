"""pyr_down, and pyr_up with the level that a pyramid adds it to or takes it from.

A loop makes a range of the smaller image's rows, counted through the whole batch. ``total`` is the
dtype of the sums.
"""

from collections.abc import Sequence

from numba import int64, types

from .._core.filter import SCALE, UP_DIVISORS, UP_SHIFT, Border, Filters, is_zero, source_index
from .compiling import Loop, helper
from .lines import (
    Weights,
    blurred,
    downsample_line,
    even_phase,
    odd_phase,
    pad,
    rounded,
    upsample_line,
    weights_of,
)
from .pointers import Pointer, at, clear, copy, load, locate, pointer, prefetch, store
from .tables import LANES, Images
from .vectors import DType, Vector, nearest, to


@helper
def read_table(address: int) -> tuple[Images, Pointer]:
    x = pointer(address, int64)
    sizes = Images(x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7], x[8], x[9], x[10], x[11], x[12])
    return sizes, at(x, 13)


@helper
def _row_of_zeros(scratch: int, sizes: Images, border: Border, source: DType) -> Pointer:
    """Return the input's row past a border of zeros. It takes the first line of scratch memory."""
    row = pointer(scratch, source)
    clear(row, sizes.width * sizes.channels * border.zeros)
    return row


@helper
def _row(image: Pointer, y: int, sizes: Images, border: Border, zeros: Pointer) -> Pointer:
    if is_zero(y, sizes.height, border):
        return zeros
    return at(image, source_index(y, sizes.height, border) * sizes.pitch)


def pyr_down(
    filters: Filters, pixel: int | None, result: DType, source: DType, total: DType
) -> Loop:
    is_float = total in types.real_domain
    w = weights_of(filters, SCALE if is_float else None)
    border, sides = (x.down_border for x in filters)
    # Integer sums take fewer lanes, and a float holds their quotient exactly.
    rounds = result not in types.real_domain
    kind, unit = (total, 1) if is_float or rounds else (result, SCALE**-2)

    def downsample(start: int, stop: int, scratch: int, table: int, out: int, input: int) -> None:
        sizes, batch = read_table(table)
        channels = sizes.channels if pixel is None else pixel
        half_even = sizes.half_even if rounds else None
        zeros, length = _row_of_zeros(scratch, sizes, border, source), sizes.width * channels
        line = at(pointer(scratch, total), sizes.line + sizes.margin)
        for index in range(start // sizes.out_height, (stop - 1) // sizes.out_height + 1):
            offsets, done = locate(batch, index), index * sizes.out_height
            image = at(pointer(input, source), offsets[1])
            for y in range(max(start - done, 0), min(stop - done, sizes.out_height)):
                a = _row(image, 2 * y - 2, sizes, border, zeros)
                b = _row(image, 2 * y - 1, sizes, border, zeros)
                d = _row(image, 2 * y + 1, sizes, border, zeros)
                e = _row(image, 2 * y + 2, sizes, border, zeros)
                rows = a, b, at(image, 2 * y * sizes.pitch), d, e
                blur_rows(line, rows, at(e, sizes.pitch), length, total, w)
                pad(line, sizes.width, channels, 2, sides)
                target = at(pointer(out, result), offsets[0] + y * sizes.out_pitch)
                upcoming = at(e, 2 * sizes.pitch), at(target, sizes.out_pitch)
                downsample_line(
                    target,
                    line,
                    sizes.out_width,
                    channels,
                    pixel,
                    w,
                    half_even,
                    kind,
                    unit,
                    upcoming,
                )

    return downsample


@helper
def blur_rows(
    line: Pointer, rows: Sequence[Pointer], upcoming: Pointer, length: int, total: DType, w: Weights
) -> None:
    def tap(row: int, i: int) -> Vector:
        return to(load(rows[row], i, length, LANES), total)

    for first in range(0, length, LANES):
        i = max(min(first, length - LANES), 0)  # a whole vector is quicker to load
        prefetch(upcoming, i, LANES)  # each pass fetches one row, so that memory is never idle
        store(line, i, None, blurred(tap(0, i), tap(1, i), tap(2, i), tap(3, i), tap(4, i), w))


def pyr_up(
    filters: Filters,
    pixel: int | None,
    result: DType,
    source: DType,
    total: DType,
    wide: DType | None,
    limits: tuple[int, int] | None,
) -> Loop:
    """Return the loop. With ``wide``, it joins a base in that dtype, and clamps to ``limits``."""
    is_float = total in types.real_domain
    down, across = (weights_of(filters, x if is_float else None) for x in UP_DIVISORS)
    border, sides = (x.up_border for x in filters)
    has_base, saturates, (low, high) = wide is not None, limits is not None, limits or (0, 0)
    rounds = is_float and saturates

    def upsample(
        start: int, stop: int, scratch: int, table: int, out: int, input: int, base: int
    ) -> None:
        sizes, batch = read_table(table)
        channels = sizes.channels if pixel is None else pixel
        half_even = None if is_float else sizes.half_even
        zeros, length = _row_of_zeros(scratch, sizes, border, source), sizes.out_width * channels
        line = at(pointer(scratch, total), sizes.line + sizes.margin)
        # The last three rows that were upsampled.
        above, own, below = at(line, sizes.line), at(line, 2 * sizes.line), at(line, 3 * sizes.line)
        for index in range(start // sizes.height, (stop - 1) // sizes.height + 1):
            offsets, done = locate(batch, index), index * sizes.height
            image, top = at(pointer(input, source), offsets[1]), max(start - done, 0)
            for y in range(top - 2, min(stop - done, sizes.height)):
                above, own, below = own, below, above
                following = _row(image, y + 1, sizes, border, zeros)
                upsample_row(below, line, following, sizes, channels, pixel, across, sides)
                end = at(below, 2 * sizes.width * channels)
                copy(end, at(end, -channels), channels)  # for size 2n+1
                if y < top:
                    continue
                # Size 2n+1 repeats the row before the last, so its extra row is an even one.
                for row in range(2 * y, sizes.out_height if y == sizes.height - 1 else 2 * y + 2):
                    target = at(pointer(out, result), offsets[0] + row * sizes.out_pitch)
                    beside = at(pointer(base, source), offsets[2] + row * sizes.base_pitch)
                    for i in range(0, length, LANES):
                        up = across_rows(above, own, below, i, row, down)
                        value = rounded(up, UP_SHIFT, half_even)
                        prefetch(target, sizes.out_pitch + i, LANES)
                        if not has_base:
                            store(target, i, length, value)
                            continue
                        prefetch(beside, sizes.base_pitch + i, LANES)
                        fine = to(load(beside, i, length, LANES), wide)
                        combined = fine - value if sizes.subtracts else fine + value
                        if rounds:
                            combined = nearest(combined)
                        if saturates:
                            combined = min(max(combined, low), high)
                        store(target, i, length, combined)

    return upsample


@helper
def across_rows(
    above: Pointer, own: Pointer, below: Pointer, i: int, row: int, w: Weights
) -> Vector:
    """Return a vector of a row of pyr_up, from the three upsampled rows around it."""
    b, c = load(own, i, None, LANES), load(below, i, None, LANES)
    return odd_phase(b, c, w) if row % 2 else even_phase(load(above, i, None, LANES), b, c, w)


@helper
def upsample_row(
    out: Pointer,
    line: Pointer,
    row: Pointer,
    sizes: Images,
    channels: int,
    pixel: int | None,
    w: Weights,
    border: Border,
) -> None:
    """Write pyr_up along a row, by way of a ``line`` that has room for its border."""
    length = sizes.width * channels
    for first in range(0, length, LANES):
        i = max(min(first, length - LANES), 0)
        prefetch(row, sizes.pitch + i, LANES)
        store(line, i, None, load(row, i, length, LANES))
    pad(line, sizes.width, channels, 1, border)
    upsample_line(out, line, sizes.width, channels, pixel, w)
