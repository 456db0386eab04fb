"""A way to make a strip that sums over layers: a stack's images, or planes that share a mask.

Their count is known only at run time. A thread goes through all layers of its run in a fixed order,
so the sums are deterministic.
"""

import triton
import triton.language as tl

from ...stencil.registers import pick, sums
from . import rows
from .gather import evaluate
from .planes import prepared, strides_at
from .records import Plane, Sizes, Work


@triton.jit
def _dense_stride(height: tl.tensor, width: tl.tensor, sizes: Sizes) -> tl.tensor:
    """Return the elements between two layers of a dense level."""
    step = sizes.layers.step
    size = tl.where(step < sizes.inner * sizes.middle, width, width * height)
    return tl.where(step < sizes.inner, step, step * size)


@triton.jit
def _given_stride(strides: tl.tuple, sizes: Sizes) -> tl.tensor:
    return pick(strides[2 : len(strides)], sizes.layers.axis) * sizes.layers.entries


@triton.jit
def _input_in_layer(
    work: Work, sizes: Sizes, layer: tl.tensor, INPUT: tl.constexpr, CONFIG: tl.constexpr
) -> Plane:
    level, plane = work.level, work.inputs[INPUT.index]
    if INPUT.is_shared:
        stride = _given_stride(strides_at(sizes.shared_strides[INPUT.strides], level.number), sizes)
    elif INPUT.is_coarse:
        stride = _dense_stride(level.coarse_height, level.coarse_width, sizes)
        if CONFIG.has_coarsest:
            stride = tl.where(level.is_coarsest, 0, stride)
    else:
        stride = _given_stride(sizes.strides[INPUT.strides], sizes)
        if not INPUT.finest_only:
            dense = _dense_stride(level.height, level.width, sizes)
            stride = tl.where(level.is_given, stride, dense)
    return prepared(Plane(plane.origin + layer * stride, *plane[1:6]), INPUT)  # type: ignore[no-any-return]


@triton.jit
def in_layer(work: Work, sizes: Sizes, layer: tl.tensor, CONFIG: tl.constexpr) -> Work:
    """Return the same work in that layer of each operand."""
    inputs = [_input_in_layer(work, sizes, layer, x, CONFIG) for x in CONFIG.inputs]
    offset = layer * _dense_stride(work.level.height, work.level.width, sizes)
    outputs = [Plane(x.origin + offset, *x[1:6]) for x in work.outputs]
    return Work(inputs, outputs, (), work.per_plane, work.place, work.level)


@triton.jit
def _over_channels(pieces: tl.tuple, CONFIG: tl.constexpr) -> tl.tuple:
    """Return the pieces of one plane, which is the sum of the thread's channels."""
    C: tl.constexpr = CONFIG.access.channels
    columns = rows.as_columns(pieces)
    total = columns[0 : len(columns) : C]
    for i in tl.static_range(1, C):
        total = sums(total, columns[i : len(columns) : C])
    return rows.as_pieces(total, CONFIG.output_access.piece)


@triton.jit
def merge(work: Work, sizes: Sizes, CONFIG: tl.constexpr) -> None:
    """Make a strip from the job's sums over layers. A shared output gets the first of them.

    Any other gets the result of `emit` in each layer.
    """
    EMIT: tl.constexpr = CONFIG.emit
    PIECE: tl.constexpr = CONFIG.access.piece
    for step in range(work.place.rows):
        row = work.place.row + step
        totals: tl.tuple = ()
        for i in tl.static_range(CONFIG.layer_sum_count):
            total = rows.zeros(4 * CONFIG.pixels * CONFIG.access.channels // PIECE, PIECE, CONFIG)
            for layer in range(sizes.layers.count):
                own = in_layer(work, sizes, layer, CONFIG)
                total = sums(total, evaluate(own, row, totals, CONFIG.layer_sums[i], CONFIG))
            totals = totals + (total,)
        if CONFIG.shares_output:
            rows.store_results(work, row, _over_channels(totals[0], CONFIG), CONFIG)
        else:
            for layer in range(sizes.layers.count):
                own = in_layer(work, sizes, layer, CONFIG)
                rows.store_results(own, row, evaluate(own, row, totals, EMIT, CONFIG), CONFIG)
