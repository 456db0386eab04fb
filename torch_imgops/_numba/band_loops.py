"""pyr_up of a float level, joined with a finer level and a factor, as `Steps` has the formulas.

A loop makes a range of the coarse level's rows, counted through the whole batch.
"""

from numba import types

from .._core.filter import UP_DIVISORS, Filters, source_index
from .._core.holes import ENOUGH
from .compiling import Loop, helper
from .filter_loops import across_rows, read_table, upsample_row
from .lines import weights_of
from .pointers import Pointer, at, load, locate, pointer, prefetch, store
from .tables import LANES
from .vectors import DType, full, nearest, to, unless_zero, where_equal


def join(
    filters: Filters,
    pixel: int | None,
    step: str,
    limits: tuple[int, int] | None,
    result: DType,
    level: DType,
    of_fine: DType,
    of_factor: DType | None,
    of_base: DType | None,
) -> Loop:
    """Return the step's loop. A factor with no dtype is one number. ``limits`` clamp integers."""
    down, across = (weights_of(filters, x) for x in UP_DIVISORS)
    border, sides = (x.up_border for x in filters)
    (low, high), rounds = limits or (0, 0), limits is not None
    scales, divides, fills = (step == x for x in ("scale", "divide", "fill"))
    mixes = step == "mix"
    has_floats = of_fine in types.real_domain or of_base in types.real_domain
    is_number, has_base = of_factor is None, of_base is not None
    of_factor, of_base = of_factor or types.uint8, of_base or types.uint8

    def joined(
        start: int,
        stop: int,
        scratch: int,
        table: int,
        out: int,
        input: int,
        fine: int,
        factor: int,
        base: int,
        second: int,
        number: float,
    ) -> None:
        sizes, more = read_table(table)
        factor_pitch, pixel_step, channel_step, pitch_of_base = more[0], more[1], more[2], more[3]
        batch = at(more, 4)
        channels = sizes.channels if pixel is None else pixel
        line, length = at(pointer(scratch, level), sizes.margin), sizes.out_width * channels
        above, own, below = at(line, sizes.line), at(line, 2 * sizes.line), at(line, 3 * sizes.line)
        factors = at(line, 4 * sizes.line)
        # A blend upsamples a second coarse level beside the first.
        above2, own2 = at(line, 5 * sizes.line), at(line, 6 * sizes.line)
        below2 = at(line, 7 * sizes.line)
        for index in range(start // sizes.height, (stop - 1) // sizes.height + 1):
            offsets, others = locate(batch, index), locate(at(batch, 1 + 4 * batch[0]), index)
            done = index * sizes.height
            top = max(start - done, 0)
            for y in range(top - 2, min(stop - done, sizes.height)):
                above, own, below = own, below, above
                offset = offsets[1] + source_index(y + 1, sizes.height, border) * sizes.pitch
                following = at(pointer(input, level), offset)
                upsample_row(below, line, following, sizes, channels, pixel, across, sides)
                if mixes:
                    above2, own2, below2 = own2, below2, above2
                    following = at(pointer(second, level), offset)
                    upsample_row(below2, line, following, sizes, channels, pixel, across, sides)
                for row in range(2 * max(y, top), min(2 * y + 2, sizes.out_height)):
                    target = at(pointer(out, result), offsets[0] + row * sizes.out_pitch)
                    pixels = at(pointer(fine, of_fine), offsets[2] + row * sizes.base_pitch)
                    beside = at(pointer(base, of_base), others[0] + row * pitch_of_base)
                    if not is_number and (factor_pitch or row == 2 * top):
                        given = at(pointer(factor, of_factor), others[1] + row * factor_pitch)
                        _spread(factors, given, sizes.out_width, channels, pixel_step, channel_step)
                    for i in range(0, length, LANES):
                        up = across_rows(above, own, below, i, row, down)
                        prefetch(target, sizes.out_pitch + i, LANES)
                        prefetch(pixels, sizes.base_pitch + i, LANES)
                        x = to(load(pixels, i, length, LANES), level)
                        w = (
                            full(number, level, LANES)
                            if is_number
                            else load(factors, i, None, LANES)
                        )
                        if has_base:
                            prefetch(beside, pitch_of_base + i, LANES)
                            z = to(load(beside, i, length, LANES), level)
                        if scales:
                            value = x * w + up
                        elif divides:
                            value = unless_zero(x / w, w) + up
                        elif fills:
                            mean, rest = unless_zero(x / w, w), max(w * (-1 / ENOUGH) + 1, 0)
                            value = mean - unless_zero((mean - up) * rest, rest)
                        elif mixes:
                            correction = across_rows(above2, own2, below2, i, row, down) - up * w
                            if not has_base:
                                value = x * w + correction
                            elif has_floats:
                                value = where_equal(w, 1, z, x - (x - z) * w)
                                value = where_equal(w, 0, x, value) - correction
                            else:
                                value = x - (x - z) * w - correction
                        else:
                            value = unless_zero((x - up) * w, w)
                            if has_base:
                                value = z + value
                        if rounds:
                            value = min(max(nearest(value), low), high)
                        store(target, i, length, value)

    return joined


@helper
def _spread(
    line: Pointer, row: Pointer, width: int, channels: int, pixel_step: int, channel_step: int
) -> None:
    """Write out a row that may broadcast, so that vectors can be loaded from it."""
    if pixel_step == 1 and channel_step == 0:  # LLVM vectorises the usual mask
        for x in range(width):
            for channel in range(channels):
                line[x * channels + channel] = row[x]
    else:
        for x in range(width):
            for channel in range(channels):
                line[x * channels + channel] = row[x * pixel_step + channel * channel_step]
