"""The adjoints of pyr_up and pyr_down. Away from the borders, each is the other filter."""

from .._eager.weights import REPEATED_COLUMN, REPEATED_ROW
from .compiling import Loop, helper
from .filter_loops import mirrored, mirrored_then_repeated, read_table
from .lines import expand, shrink
from .pointers import at, copy, load, locate, pointer, store
from .tables import LANES
from .vectors import DType, full

_REACH = 7  # the most gradients that one pixel sums along an axis
_BORDER = 3  # the pixels at each end of a row whose weights differ from the others'


@helper
def share(of_up: bool, i: int, n: int, j: int, repeated: int) -> float:
    """The weight of input ``i`` of ``n`` in output ``j``."""
    if not of_up:
        outer = (mirrored(2 * j - 2, n) == i) + (mirrored(2 * j + 2, n) == i)
        inner = (mirrored(2 * j - 1, n) == i) + (mirrored(2 * j + 1, n) == i)
        return (outer + 4 * inner + 6 * (2 * j == i)) / 16
    centre, is_odd = divmod(j if j < 2 * n else j + repeated, 2)
    own, after = centre == i, mirrored_then_repeated(centre + 1, n) == i
    if is_odd:
        return (own + after) / 2
    return ((mirrored_then_repeated(centre - 1, n) == i) + 6 * own + after) / 8


@helper
def sources(of_up: bool, i: int, count: int) -> range:
    """Of ``count`` outputs, those in which input ``i`` may have a share."""
    first, stop = (2 * i - 2, 2 * i + 5) if of_up else (i // 2 - 1, i // 2 + 2)
    return range(max(first, 0), min(stop, count))


def adjoint(dtype: DType, pixel: int | None) -> Loop:
    """The loop fills a range of the result's rows, counted through the whole batch."""

    def sum_back(start: int, stop: int, scratch: int, table: int, out: int, grad: int) -> None:
        sizes, batch = read_table(table)
        channels, width = sizes.channels if pixel is None else pixel, sizes.out_width
        line, length = at(pointer(scratch, dtype), sizes.margin), sizes.width * channels
        of_up = sizes.of_up != 0
        expanded, shares = at(line, sizes.line), at(line, 2 * sizes.line)

        def border_column(k: int) -> int:
            return min(k, width - 1) if k < _BORDER else max(width + k - 2 * _BORDER, 0)

        for k in range(2 * _BORDER):
            x = border_column(k)
            for tap, j in enumerate(sources(of_up, x, sizes.width)):
                shares[k * _REACH + tap] = share(of_up, x, width, j, REPEATED_COLUMN)

        for index in range(start, stop):
            image, y = divmod(index, sizes.out_height)
            offsets = locate(batch, image)
            for i in range(0, length, LANES):
                store(line, i, None, full(0, dtype, LANES))
            for j in sources(of_up, y, sizes.height):
                row = at(pointer(grad, dtype), offsets[1] + j * sizes.pitch)
                weight = share(of_up, y, sizes.out_height, j, REPEATED_ROW)
                for i in range(0, length if weight else 0, LANES):  # 0 * inf would be NaN
                    term = load(row, i, length, LANES) * weight
                    store(line, i, None, load(line, i, None, LANES) + term)

            target = at(pointer(out, dtype), offsets[0] + y * sizes.out_pitch)
            if of_up:
                upcoming = at(row, sizes.pitch), at(target, sizes.out_pitch)
                shrink(target, line, width, channels, pixel, 1 / 8, None, upcoming)
            else:
                expand(expanded, line, sizes.width, channels, pixel, 1 / 16)
                copy(target, expanded, width * channels)
            for k in range(2 * _BORDER):
                x = border_column(k)
                for channel in range(channels):
                    total = 0.0
                    for tap, j in enumerate(sources(of_up, x, sizes.width)):
                        if shares[k * _REACH + tap]:
                            total += shares[k * _REACH + tap] * line[j * channels + channel]
                    target[x * channels + channel] = total

    return sum_back
