"""Finds the plane of each operand that a thread works on, and the job's values for that plane."""

import triton
import triton.language as tl

from ...stencil.registers import or_else, pick
from .formulas import call
from .records import Layers, Level, Operands, Place, Plane, Sizes, Work


@triton.jit
def _dense(
    start: tl.tensor, size: tl.tuple, plane: tl.tensor, layout: Sizes | Layers, ACCESS: tl.constexpr
) -> Plane:
    height, width = size
    inner = ACCESS.channels if ACCESS.whole_pixels else layout.inner
    rest, row_length = plane // inner, width * inner
    offset = (rest + rest // layout.middle * (height - 1) * layout.middle) * row_length
    if not ACCESS.whole_pixels:
        offset += plane - rest * inner
    return Plane(start + offset, height, width, layout.middle * row_length, layout.inner, 0)


@triton.jit
def origin_of(plane: tl.tensor, start: tl.tensor, strides: tl.tuple, batch: tl.tuple) -> tl.tensor:
    """Return the address of that plane's first element, in a tensor with these strides."""
    for axis in tl.static_range(len(batch) - 1):
        start += plane % batch[axis] * strides[2 + axis]
        plane //= batch[axis]
    return start + plane * strides[len(strides) - 1]


@triton.jit
def _strided(
    start: tl.tensor, strides: tl.tuple, size: tl.tuple, sizes: Sizes, index: tl.tensor
) -> Plane:
    origin = origin_of(index, start, strides, sizes.batch)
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
def _planes_in_a_layer(batch: tl.tuple) -> tl.tensor:
    count = tl.full((), 1, batch[0].dtype)
    for axis in tl.static_range(len(batch) - 1):
        count *= batch[axis]
    return count


@triton.jit
def _input_plane(
    every: tl.tuple,
    sizes: Sizes,
    level: Level,
    index: tl.tensor,
    INPUT: tl.constexpr,
    CONFIG: tl.constexpr,
) -> Plane:
    ACCESS: tl.constexpr = INPUT.access
    starts = every[INPUT.index]
    start, size = pick(starts, level.number), (level.height, level.width)
    if INPUT.is_coarse:
        size = level.coarse_height, level.coarse_width
    if INPUT.is_shared:
        strides = strides_at(sizes.shared_strides[INPUT.strides], level.number)
        plane = _strided(start, strides, size, sizes, index)
    elif INPUT.is_coarse:
        plane = _dense(start, size, index, sizes, ACCESS)
        if CONFIG.has_coarsest:  # any element stands in for a level that is not there
            plane = _either(level.is_coarsest, Plane(starts[0], 1, 1, 0, 0, 0), plane)
    else:
        plane = _strided(starts[0], sizes.strides[INPUT.strides], size, sizes, index)
        if INPUT.shared_by_layers:
            index %= _planes_in_a_layer(sizes.batch)
        if not INPUT.finest_only:
            plane = _either(level.is_given, plane, _dense(start, size, index, sizes, ACCESS))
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
    ACCESS: tl.constexpr = CONFIG.access
    OUTPUT: tl.constexpr = CONFIG.output_access
    n, size, index = level.number, (level.height, level.width), place.plane
    if CONFIG.shares_output:  # the threads are then numbered by the output's planes
        layers, own = sizes.layers, index // ACCESS.channels
        outputs = [_dense(pick(x, n), size, own, layers, OUTPUT) for x in operands.outputs]
        index += index // layers.step * layers.step * (layers.count - 1)
    else:
        outputs = [_dense(pick(x, n), size, index, sizes, OUTPUT) for x in operands.outputs]
    inputs = [_input_plane(operands.inputs, sizes, level, index, x, CONFIG) for x in CONFIG.inputs]
    size = level.coarse_height, level.coarse_width
    coarse = [_dense(pick(x, n), size, index, sizes, ACCESS) for x in operands.coarse_outputs]
    where, parameters = (index, sizes.batch, level.is_given), parameters_at(operands, n)
    per_plane = [call(x, where, parameters) for x in CONFIG.per_plane]
    return Work(inputs, outputs, coarse, per_plane, place, level)
