"""Finds the plane of each operand that a thread works on, and the job's values for that plane."""

import triton
import triton.language as tl

from ...stencil.registers import or_else, pick
from .formulas import call
from .records import Level, Operands, Place, Plane, Sizes, Work


@triton.jit
def _dense(
    start: tl.tensor, size: tl.tuple, sizes: Sizes, place: Place, CONFIG: tl.constexpr
) -> Plane:
    height, width = size
    inner = CONFIG.access.channels if CONFIG.access.whole_pixels else sizes.inner
    rest, row_length = place.plane // inner, width * inner
    offset = (rest + rest // sizes.middle * (height - 1) * sizes.middle) * row_length
    if not CONFIG.access.whole_pixels:
        offset += place.plane - rest * inner
    return Plane(start + offset, height, width, sizes.middle * row_length, sizes.inner, 0)


@triton.jit
def origin_of(plane: tl.tensor, start: tl.tensor, strides: tl.tuple, batch: tl.tuple) -> tl.tensor:
    """Return the address of that plane's first element, in a tensor with these strides."""
    for axis in tl.static_range(len(batch) - 1):
        start += plane % batch[axis] * strides[2 + axis]
        plane //= batch[axis]
    return start + plane * strides[len(strides) - 1]


@triton.jit
def _strided(
    start: tl.tensor, strides: tl.tuple, size: tl.tuple, sizes: Sizes, place: Place
) -> Plane:
    origin = origin_of(place.plane, start, strides, sizes.batch)
    return Plane(origin, size[0], size[1], strides[0], strides[1], 0)


@triton.jit
def _either(condition: tl.tensor, a: Plane, b: Plane) -> Plane:
    origin, strides = tl.where(condition, a.origin, b.origin), or_else(condition, a[3:5], b[3:5])
    return Plane(origin, b.height, b.width, strides[0], strides[1], 0)


@triton.jit
def strides_at(every: tl.tuple, number: tl.tensor) -> tl.tuple:
    """Return a shared input's strides at that level."""
    strides: tl.tuple = ()
    for i in tl.static_range(len(every[0])):
        strides = strides + (pick([x[i] for x in every], number),)
    return strides


@triton.jit
def prepared(plane: Plane, INPUT: tl.constexpr) -> Plane:
    """Return a plane of that input, ready for its access to load from."""
    ACCESS: tl.constexpr = INPUT.access
    return plane if ACCESS.prepare is None else ACCESS.prepare(plane, ACCESS)


@triton.jit
def _input_plane(
    every: tl.tuple,
    sizes: Sizes,
    level: Level,
    place: Place,
    INPUT: tl.constexpr,
    CONFIG: tl.constexpr,
) -> Plane:
    starts = every[INPUT.index]
    start, size = pick(starts, level.number), (level.height, level.width)
    if INPUT.is_coarse:
        size = level.coarse_height, level.coarse_width
    if INPUT.is_shared:
        strides = strides_at(sizes.shared_strides[INPUT.strides], level.number)
        plane = _strided(start, strides, size, sizes, place)
    elif INPUT.is_coarse:
        plane = _dense(start, size, sizes, place, CONFIG)
        if CONFIG.has_coarsest:  # any element stands in for a level that is not there
            plane = _either(level.is_coarsest, Plane(starts[0], 1, 1, 0, 0, 0), plane)
    else:
        plane = _strided(starts[0], sizes.strides[INPUT.strides], size, sizes, place)
        if not INPUT.finest_only:
            plane = _either(level.is_given, plane, _dense(start, size, sizes, place, CONFIG))
    return prepared(plane, INPUT)  # type: ignore[no-any-return]


@triton.jit
def parameters_at(operands: Operands, number: tl.tensor) -> tl.tuple:
    """Return the job's parameters at that level."""
    numbers = [pick([tl.full((), x, tl.float64) for x in xs], number) for xs in operands.numbers]
    return numbers + [pick(xs, number) for xs in operands.parameters]


@triton.jit
def find_work(
    operands: Operands, sizes: Sizes, level: Level, place: Place, CONFIG: tl.constexpr
) -> Work:
    n, fine = level.number, (level.height, level.width)
    inputs = [_input_plane(operands.inputs, sizes, level, place, x, CONFIG) for x in CONFIG.inputs]
    outputs = [_dense(pick(x, n), fine, sizes, place, CONFIG) for x in operands.outputs]
    size = level.coarse_height, level.coarse_width
    coarse = [_dense(pick(x, n), size, sizes, place, CONFIG) for x in operands.coarse_outputs]
    where, parameters = (place.plane, sizes.batch, level.is_given), parameters_at(operands, n)
    per_plane = [call(x, where, parameters) for x in CONFIG.per_plane]
    return Work(inputs, outputs, coarse, per_plane, place, level)
