"""The reduction kernel. It reads segments of rows, as the pointwise kernels do.

A row is the axis that is fastest in memory, and may be kept or reduced. Either way, a segment is
found by two indices, one over the kept axes and one over the reduced axes. A program takes a tile
of kept indices, and loops over the reduced ones, with a running total for each element of its
tile. It folds those at the end.

Where that would leave too few programs, several share the reduced indices by turns. Each stores a
partial result, and a second launch reduces these. No order depends on which program runs first.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from ..casts import saturate
from ..indexing import offset, unravel
from ..pointwise.loads import read_segments
from .terms import combine, fold
from .vectors import read_channels


class Axes(NamedTuple):
    """The kept axes or the reduced ones, counted in segments."""

    count: Any
    sizes: Any
    strides: Any  # for the result, and then for each input


class Tile(NamedTuple):
    kept: int  # indices
    reduced: int  # indices for each load
    length: int  # of a segment
    loads: int  # from each input, in one turn of the loop
    row_is_kept: bool
    row_axis: int  # among the axes of its kind
    whole: bool  # whether every segment lies wholly inside its row or wholly outside
    channels: int  # that interleave in a reduced row, and are kept apart
    is_split: bool


@triton.jit
def _store(pointers: tl.tensor, total: tl.tensor, mask: tl.tensor, divisor: tl.tensor) -> None:
    if divisor is not None:
        total = total.to(tl.float64) / divisor.to(tl.float64)
    tl.store(pointers, saturate(total, pointers.dtype.element_ty), mask)


@triton.jit
def _mask(left: tl.tensor, LENGTH: tl.constexpr, WHOLE: tl.constexpr) -> tl.tensor:
    element = tl.zeros((LENGTH,), tl.int32) if WHOLE else tl.arange(0, LENGTH)
    return element[None, :] < left[:, None]


@triton.jit(repr=lambda kernel: f"reduce_{kernel.constants['NAME']}")
def reduce(
    out: tl.tensor,
    inputs: tl.tuple,
    bound: tl.tuple,
    kept: Axes,
    reduced: Axes,
    row_length: tl.tensor,
    out_step: tl.tensor,
    steps: tl.tuple,
    last_offsets: tl.tuple,
    splits: tl.tensor,
    divisor: tl.tensor,
    NAME: tl.constexpr,
    TERM: tl.constexpr,
    HOW: tl.constexpr,
    IDENTITY: tl.constexpr,
    COMPUTE: tl.constexpr,
    RUNNING: tl.constexpr,
    FOLDED: tl.constexpr,
    NUMBERS: tl.constexpr,
    RUNS: tl.constexpr,
    TILE: tl.constexpr,
    INDEX: tl.constexpr,
) -> None:
    """Store a tile's results. ``steps``, ``last_offsets`` and NUMBERS are as in `pointwise_rows`.

    RUNS has for each input the count of aligned vectors that make a segment: 0 if it is unaligned,
    and more than 1 if channels that are reduced interleave in a kept row.

    ``out_step`` is the result's stride along a kept row, or between channels. The partial results
    of the ``splits`` programs that share a tile lie side by side. A mean has a ``divisor``.
    RUNNING is the dtype of the running totals, and FOLDED that in which they are folded.
    """
    KEPT: tl.constexpr = TILE.kept
    REDUCED: tl.constexpr = TILE.reduced
    LENGTH: tl.constexpr = TILE.length
    # Without splits the kernel is told so, which keeps its stores aligned.
    tiles, program = tl.cdiv(kept.count, KEPT), tl.program_id(0).to(INDEX)
    split = program // tiles if TILE.is_split else tl.zeros((), INDEX)
    first_kept = (program % tiles if TILE.is_split else program) * KEPT

    # Neighbouring threads take neighbours in memory.
    segment = tl.arange(0, KEPT * REDUCED)
    own_kept = first_kept + (segment % KEPT if TILE.row_is_kept else segment // REDUCED)
    own_reduced = segment // KEPT if TILE.row_is_kept else segment % REDUCED
    place = unravel(own_kept.to(INDEX), kept.sizes)

    totals = tl.full((KEPT * REDUCED, LENGTH), IDENTITY, RUNNING)
    stride = splits * REDUCED
    for first in range(split * REDUCED, reduced.count, stride * TILE.loads):
        positions: tl.tuple = ()
        lefts: tl.tuple = ()
        for j in tl.static_range(TILE.loads):
            index = (own_reduced + first + j * stride).to(INDEX)
            position = unravel(index, reduced.sizes)
            along = place[TILE.row_axis] if TILE.row_is_kept else position[TILE.row_axis]
            in_range = (own_kept < kept.count) & (index < reduced.count)
            positions = positions + (position,)
            lefts = lefts + (tl.where(in_range, row_length - along * LENGTH, -4),)

        # All the loads of a turn come first, so that they can be in flight together.
        operands: tl.tuple = ()
        for i in tl.static_range(len(inputs)):
            start = offset(place, kept.strides[i + 1])
            if RUNS[i] > 1:
                loaded = read_channels(inputs[i] + start, lefts[0] > 0, RUNS[i], LENGTH, COMPUTE)
            else:
                loaded = ()
                for j in tl.static_range(TILE.loads):
                    at, left = start + offset(positions[j], reduced.strides[i + 1]), lefts[j]
                    if RUNS[i] == 1:
                        values = read_channels(inputs[i] + at, left > 0, 1, LENGTH, COMPUTE)[0]
                    else:
                        values = read_segments(
                            inputs[i],
                            at,
                            steps[i],
                            last_offsets[i],
                            left,
                            left > 0,
                            _mask(left, LENGTH, TILE.whole),
                            NUMBERS[i],
                            COMPUTE,
                        )
                    loaded = loaded + (values,)
            operands = operands + (loaded,)
        for j in tl.static_range(TILE.loads):
            terms = TERM(operands[0][j], operands[len(inputs) - 1][j], bound, RUNNING)
            mask = _mask(lefts[j], LENGTH, TILE.whole)
            totals = tl.where(mask, combine(totals, terms, HOW), totals)
    totals = totals.to(FOLDED)

    own_kept = first_kept + tl.arange(0, KEPT)
    place = unravel(own_kept.to(INDEX), kept.sizes)
    target = out + (offset(place, kept.strides[0]) + split)
    if TILE.row_is_kept:
        if REDUCED > 1:
            totals = fold(tl.reshape(totals, (REDUCED, KEPT, LENGTH)), 0, HOW)
        left = tl.where(own_kept < kept.count, row_length - place[TILE.row_axis] * LENGTH, 0)
        pointers = target[:, None] + tl.arange(0, LENGTH)[None, :] * out_step
        _store(pointers, totals, _mask(left, LENGTH, TILE.whole), divisor)
    else:
        # The planner sees to it that an element of the tile meets one channel only.
        ahead = (own_reduced + split * REDUCED) % TILE.channels * LENGTH
        channel = (ahead[:, None] + tl.arange(0, LENGTH)[None, :]) % TILE.channels
        for c in tl.static_range(TILE.channels):
            others = tl.full((1, 1), IDENTITY, FOLDED)
            by_segment = fold(tl.where(channel == c, totals, others), 1, HOW)
            total = fold(tl.reshape(by_segment, (KEPT, REDUCED)), 1, HOW)
            _store(target + c * out_step, total, own_kept < kept.count, divisor)
