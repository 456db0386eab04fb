"""absdiff, maximum and minimum of operands that have the result's dtype."""

from numba import int64

from .compiling import Loop
from .pointers import at, load, locate, pointer, store
from .tables import SEGMENT
from .vectors import DType, distance, full, to

_VECTOR_BITS = 1024


def pointwise(how: str, dtype: DType, unsigned: DType, high: int, of_number: bool) -> Loop:
    """Return the loop. A distance fits ``unsigned``, and saturates at ``high``, unless 0."""
    is_max, is_min, saturates = how == "max", how == "min", high > 0
    lanes = _VECTOR_BITS // dtype.bitwidth

    def combine(start: int, stop: int, _: int, table: int, out: int, a: int, b: int) -> None:
        """Write those segments. ``b`` is the number itself, if the operand is one."""
        sizes = pointer(table, int64)
        length, segments, axes = sizes[0], sizes[1], at(sizes, 2)
        for index in range(start, stop):
            offsets, count = locate(axes, index), min(length - index % segments * SEGMENT, SEGMENT)
            target = at(pointer(out, dtype), offsets[0])
            first, second = at(pointer(a, dtype), offsets[1]), at(pointer(b, dtype), offsets[2])
            for i in range(0, count, lanes):
                x = load(first, i, count, lanes)
                y = full(b, dtype, lanes) if of_number else load(second, i, count, lanes)
                if is_max:
                    store(target, i, count, max(x, y))
                elif is_min:
                    store(target, i, count, min(x, y))
                elif saturates:
                    store(target, i, count, min(to(distance(x, y), unsigned), high))
                else:
                    store(target, i, count, distance(x, y))

    return combine
