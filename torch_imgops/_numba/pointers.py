"""Reads and writes memory from compiled code.

A loop takes addresses, since wrapping a tensor in an array takes longer than a small image does.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .compiling import helper
from .vectors import VectorType, convert

Pointer = Any
_CACHE_LINE = 64


@intrinsic
def pointer(_: Any, address: Any, dtype: Any) -> Any:
    result = types.CPointer(dtype.instance_type)

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(result))

    return result(types.int64, dtype), build


@intrinsic
def at(_: Any, start: Any, index: Any) -> Any:
    """Return the pointer to ``start[index]``."""
    return start(start, types.int64), lambda _, builder, __, x: builder.gep(x[0], [x[1]])


@intrinsic
def copy(_: Any, target: Any, source: Any, count: Any) -> Any:
    def build(_: Any, builder: Any, __: Any, values: Any) -> None:
        cgutils.raw_memcpy(builder, *values, target.dtype.bitwidth // 8)

    return types.void(target, target, types.int64), build


@helper
def clear(start: Pointer, count: int) -> None:
    for i in range(count):
        start[i] = 0


@intrinsic(prefer_literal=True)
def prefetch(_: Any, start: Any, index: Any, count: Any) -> Any:
    """Fetch ``count`` elements from ``index`` into the core's cache. Any address will do."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> None:
        first = builder.bitcast(builder.gep(values[0], [values[1]]), cgutils.voidptr_t)
        options = [cgutils.int32_t(x) for x in (0, 2, 1)]  # to read, into level 2, as data
        prototype = ir.FunctionType(ir.VoidType(), [x.type for x in (first, *options)])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        for offset in range(0, count.literal_value * start.dtype.bitwidth // 8, _CACHE_LINE):
            builder.call(function, [builder.gep(first, [cgutils.int32_t(offset)]), *options])

    return types.void(start, types.int64, count), build


def _access(builder: Any, values: Any, vector: VectorType, whole: Any, part: Any) -> None:
    """Call ``whole(address)`` if the vector ends by ``stop``, or else ``part(address, count)``."""
    start, index, stop, *_ = values
    address = builder.gep(start, [index])
    if not isinstance(stop.type, ir.IntType):
        whole(address)
        return
    count = builder.sub(stop, index)
    fits = builder.icmp_signed(">=", count, count.type(vector.count))
    with builder.if_else(fits, likely=True) as (then, otherwise):
        with then:
            whole(address)
        with otherwise:
            part(address, count)


@intrinsic(prefer_literal=True)
def load(_: Any, start: Any, index: Any, stop: Any, count: Any) -> Any:
    """Return ``count`` elements from ``index``, with zeros from ``stop`` on, if one is given."""
    vector, size = VectorType(start.dtype, count.literal_value), start.dtype.bitwidth // 8

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        kind = context.get_value_type(vector)
        result, padded = (cgutils.alloca_once(builder, kind) for _ in range(2))

        def whole(address: Any) -> None:
            builder.store(
                builder.load(builder.bitcast(address, kind.as_pointer()), align=1), result
            )

        def part(address: Any, count: Any) -> None:
            builder.store(kind(None), padded)
            cgutils.raw_memcpy(builder, padded, address, count, size)
            whole(padded)

        _access(builder, values, vector, whole, part)
        return builder.load(result)

    return vector(start, types.int64, types.unliteral(stop), count), build


@intrinsic
def store(_: Any, start: Any, index: Any, stop: Any, vector: Any) -> Any:
    """Convert, and write from ``index`` on. Nothing is written from ``stop``, unless it is None."""
    stored, size = VectorType(start.dtype, vector.count), start.dtype.bitwidth // 8

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        value = convert(context, builder, values[3], vector, stored)
        padded = cgutils.alloca_once(builder, value.type)

        def whole(address: Any) -> None:
            builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)

        def part(address: Any, count: Any) -> None:
            whole(padded)
            cgutils.raw_memcpy(builder, address, padded, count, size)

        _access(builder, values, stored, whole, part)

    return types.void(start, types.int64, types.unliteral(stop), vector), build


@helper
def locate(axes: Pointer, index: int) -> tuple[int, int, int]:
    """Return the offsets of an entry in three tensors. ``axes`` is laid out by `tables.of_axes`."""
    first = second = third = 0
    for axis in range(axes[0]):
        row = at(axes, 1 + 4 * axis)
        index, own = divmod(index, row[0])
        first, second, third = first + own * row[1], second + own * row[2], third + own * row[3]
    return first, second, third
