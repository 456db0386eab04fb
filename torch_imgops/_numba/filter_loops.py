"""pyr_down, and pyr_up with the level that a pyramid adds it to or takes it from.

A loop fills a range of the smaller image's rows, counted through the whole batch. ``total`` is the
dtype of the sums.
"""

from numba import int64, types

from .compiling import Loop, helper
from .lines import blurred, expand, rounded, shrink
from .pointers import Pointer, at, copy, load, locate, pointer, prefetch, store
from .tables import LANES, Images
from .vectors import DType, Vector, nearest, to


@helper
def read_table(address: int) -> tuple[Images, Pointer]:
    x = pointer(address, int64)
    sizes = Images(x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7], x[8], x[9], x[10], x[11], x[12])
    return sizes, at(x, 13)


@helper
def mirrored(i: int, n: int) -> int:
    return max(n - 1 - abs(n - 1 - abs(i)), 0)


@helper
def mirrored_then_repeated(i: int, n: int) -> int:
    return min(abs(i), n - 1)


def pyr_down(result: DType, source: DType, total: DType, pixel: int | None) -> Loop:
    is_float = total in types.real_domain
    unit = 1 / 16 if is_float else 1

    def downsample(start: int, stop: int, scratch: int, table: int, out: int, input: int) -> None:
        sizes, batch = read_table(table)
        channels = sizes.channels if pixel is None else pixel
        half_even = None if is_float else sizes.half_even
        line, length = at(pointer(scratch, total), sizes.margin), sizes.width * channels

        def row(image: Pointer, y: int) -> Pointer:
            return at(image, mirrored(y, sizes.height) * sizes.pitch)

        for index in range(start // sizes.out_height, (stop - 1) // sizes.out_height + 1):
            offsets, done = locate(batch, index), index * sizes.out_height
            image = at(pointer(input, source), offsets[1])
            for y in range(max(start - done, 0), min(stop - done, sizes.out_height)):
                a, b, c = row(image, 2 * y - 2), row(image, 2 * y - 1), row(image, 2 * y)
                d, e = row(image, 2 * y + 1), row(image, 2 * y + 2)
                blur_rows(line, (a, b, c, d, e), at(e, sizes.pitch), length, total, unit)
                for x in (-2, -1, sizes.width, sizes.width + 1):
                    inside = mirrored(x, sizes.width)
                    copy(at(line, x * channels), at(line, inside * channels), channels)
                target = at(pointer(out, result), offsets[0] + y * sizes.out_pitch)
                upcoming = at(e, 2 * sizes.pitch), at(target, sizes.out_pitch)
                shrink(target, line, sizes.out_width, channels, pixel, unit, half_even, upcoming)

    return downsample


@helper
def blur_rows(
    line: Pointer,
    rows: tuple[Pointer, ...],
    upcoming: Pointer,
    length: int,
    total: DType,
    unit: float,
) -> None:
    def tap(row: int, i: int) -> Vector:
        return to(load(rows[row], i, length, LANES), total)

    for first in range(0, length, LANES):
        i = max(min(first, length - LANES), 0)  # a whole vector is quicker to load
        prefetch(upcoming, i, LANES)  # each pass fetches one row, so that memory is never idle
        store(line, i, None, blurred(tap(0, i), tap(1, i), tap(2, i), tap(3, i), tap(4, i), unit))


def pyr_up(
    result: DType,
    source: DType,
    total: DType,
    pixel: int | None,
    wide: DType | None,
    limits: tuple[int, int] | None,
) -> Loop:
    """With ``wide``, a base is combined with each pixel in that dtype, and kept to ``limits``."""
    is_float = total in types.real_domain
    across, down = (1 / 16, 1 / 4) if is_float else (1, 1)
    has_base, saturates, (low, high) = wide is not None, limits is not None, limits or (0, 0)
    rounds = is_float and saturates

    def upsample(
        start: int, stop: int, scratch: int, table: int, out: int, input: int, base: int
    ) -> None:
        sizes, batch = read_table(table)
        channels = sizes.channels if pixel is None else pixel
        half_even = None if is_float else sizes.half_even
        line, length = at(pointer(scratch, total), sizes.margin), sizes.out_width * channels
        # The last three rows that were expanded.
        above, own, below = at(line, sizes.line), at(line, 2 * sizes.line), at(line, 3 * sizes.line)
        for index in range(start // sizes.height, (stop - 1) // sizes.height + 1):
            offsets, done = locate(batch, index), index * sizes.height
            image, top = at(pointer(input, source), offsets[1]), max(start - done, 0)
            for y in range(top - 2, min(stop - done, sizes.height)):
                above, own, below = own, below, above
                following = at(image, mirrored_then_repeated(y + 1, sizes.height) * sizes.pitch)
                expand_row(below, line, following, sizes, channels, pixel, across)
                if y < top:
                    continue
                # Size 2n+1 repeats the row before the last, so its extra row is an even one.
                for row in range(2 * y, sizes.out_height if y == sizes.height - 1 else 2 * y + 2):
                    target = at(pointer(out, result), offsets[0] + row * sizes.out_pitch)
                    beside = at(pointer(base, source), offsets[2] + row * sizes.base_pitch)
                    for i in range(0, length, LANES):
                        b, c = load(own, i, None, LANES), load(below, i, None, LANES)
                        if row % 2:
                            up = b * (4 * down) + c * (4 * down)
                        else:
                            up = b * (6 * down) + load(above, i, None, LANES) * down + c * down
                        value = rounded(up, 6, half_even)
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
def expand_row(
    out: Pointer,
    line: Pointer,
    row: Pointer,
    sizes: Images,
    channels: int,
    pixel: int | None,
    unit: float,
) -> None:
    """By way of ``line``, where the row gets its borders."""
    length = sizes.width * channels
    for first in range(0, length, LANES):
        i = max(min(first, length - LANES), 0)
        prefetch(row, sizes.pitch + i, LANES)
        store(line, i, None, load(row, i, length, LANES))
    copy(at(line, -channels), at(line, min(channels, length - channels)), channels)
    copy(at(line, length), at(line, length - channels), channels)
    expand(out, line, sizes.width, channels, pixel, unit)
    copy(at(out, 2 * length), at(out, 2 * length - channels), channels)  # for size 2n+1
