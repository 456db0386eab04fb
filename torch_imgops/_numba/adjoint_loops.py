"""The adjoints of pyr_up and pyr_down. Away from the borders, each is the other filter."""

from .._core.filter import (
    REPEATED_COLUMN,
    REPEATED_ROW,
    SCALE,
    Filter,
    Filters,
    down_weight,
    source_index,
    up_weight,
)
from .compiling import Loop, helper
from .filter_loops import read_table
from .lines import downsample_line, upsample_line, weights_of
from .pointers import at, copy, load, locate, pointer, store
from .tables import LANES
from .vectors import DType, full

_REACH = 8  # the most gradients that one pixel sums along an axis
_BORDER = 3  # the pixels at each end of a row whose weights differ from the others'


@helper
def weight_of(filter: Filter, of_up: bool, j: int, i: int, n: int, repeated: int) -> float:
    return up_weight(filter, j, i, n, repeated) if of_up else down_weight(filter, j, i, n)


@helper
def sources(filter: Filter, of_up: bool, i: int, count: int) -> range:
    """Return which of ``count`` outputs may give input ``i`` a weight, before `wrapped`."""
    first, stop = (2 * i - 2, 2 * i + 5) if of_up else (i // 2 - 1, i // 2 + 2)
    if filter.down_border.wraps:
        return range(first, min(stop + 1, first + count))
    return range(max(first, 0), min(stop, count))


@helper
def wrapped(filter: Filter, j: int, count: int) -> int:
    return source_index(j, count, filter.down_border) if filter.down_border.wraps else j


def adjoint(filters: Filters, pixel: int | None, dtype: DType) -> Loop:
    """Return a loop that makes a range of the result's rows, counted through the whole batch."""
    of_phase, of_filter = weights_of(filters, SCALE // 2), weights_of(filters, SCALE)
    down, across = filters

    def sum_back(start: int, stop: int, scratch: int, table: int, out: int, grad: int) -> None:
        sizes, batch = read_table(table)
        channels, width = sizes.channels if pixel is None else pixel, sizes.out_width
        line, length = at(pointer(scratch, dtype), sizes.margin), sizes.width * channels
        of_up = sizes.of_up != 0
        upsampled, weights = at(line, sizes.line), at(line, 2 * sizes.line)

        def border_column(k: int) -> int:
            return min(k, width - 1) if k < _BORDER else max(width + k - 2 * _BORDER, 0)

        for k in range(2 * _BORDER):
            x = border_column(k)
            for tap, place in enumerate(sources(across, of_up, x, sizes.width)):
                j = wrapped(across, place, sizes.width)
                weights[k * _REACH + tap] = weight_of(across, of_up, j, x, width, REPEATED_COLUMN)

        for index in range(start, stop):
            image, y = divmod(index, sizes.out_height)
            offsets = locate(batch, image)
            for i in range(0, length, LANES):
                store(line, i, None, full(0, dtype, LANES))
            for place in sources(down, of_up, y, sizes.height):
                j = wrapped(down, place, sizes.height)
                row = at(pointer(grad, dtype), offsets[1] + j * sizes.pitch)
                weight = weight_of(down, of_up, j, y, sizes.out_height, REPEATED_ROW)
                for i in range(0, length if weight else 0, LANES):  # 0 * inf would be NaN
                    term = load(row, i, length, LANES) * weight
                    store(line, i, None, load(line, i, None, LANES) + term)

            target = at(pointer(out, dtype), offsets[0] + y * sizes.out_pitch)
            if of_up:
                upcoming = at(row, sizes.pitch), at(target, sizes.out_pitch)
                downsample_line(
                    target, line, width, channels, pixel, of_phase, None, dtype, 1, upcoming
                )
            else:
                upsample_line(upsampled, line, sizes.width, channels, pixel, of_filter)
                copy(target, upsampled, width * channels)
            for k in range(2 * _BORDER):
                x = border_column(k)
                for channel in range(channels):
                    total = 0.0
                    for tap, place in enumerate(sources(across, of_up, x, sizes.width)):
                        if weights[k * _REACH + tap]:
                            j = wrapped(across, place, sizes.width)
                            total += weights[k * _REACH + tap] * line[j * channels + channel]
                    target[x * channels + channel] = total

    return sum_back
