"""Chooses how the reduction kernel covers a layout: its rows, its tile and its programs."""

import math
from typing import NamedTuple

from ..._core.axes import Axis
from ..launch import THREADS_PER_WARP
from ..layout import cdiv
from ..pointwise.segments import MIN_RAGGED_ROW, SegmentTile, segment_axes, vector_tile
from .reduction_kernels import Tile

FEW = 4  # as many as an image has channels
# These counts and the tiles suit an H100. They are fixed, so a sum has one order on every GPU.
_MOST_WARPS = 32768  # several times what a large GPU holds, so that the last to end matter little
_ENOUGH_WARPS = 4096  # to keep the memory busy
_MOST_SPLITS = 16384  # since one program combines a result's partial results
_TURNS_FOR_A_LAUNCH = 8  # a second launch costs about as much as this many turns of the loop
_LEAST_TURNS = 4
_LEAST_TERMS = 128  # for each partial result, so that these stay small beside the input
_LOADS_IN_FLIGHT = 4  # for each thread


class Tiling(NamedTuple):
    """Strides are the result's, and then each input's."""

    tile: Tile
    warps: int
    row: Axis
    kept: list[Axis]
    reduced: list[Axis]
    in_vectors: tuple[bool, ...]
    splits: int

    @property
    def programs(self) -> int:
        return cdiv(count_of(self.kept), self.tile.kept) * self.splits

    @property
    def terms_for_each_total(self) -> int:
        return cdiv(count_of(self.reduced), self.tile.reduced * self.splits)


def count_of(axes: list[Axis]) -> int:
    return math.prod([axis.size for axis in axes])


def choose_tiling(
    axes: list[Axis], alignments: list[int], vector: int, *, has_bytes: bool
) -> Tiling:
    """Return the tiling. ``alignments`` has the longest access to the result and to each input."""
    nowhere = Axis(1, (0,) * len(alignments))
    row, outer, channels = _choose_row(axes)
    row_is_kept = channels == 1 and row.strides[0] > 0
    kept = [axis for axis in outer if axis.strides[0]]
    reduced = [axis for axis in outer if not axis.strides[0]]
    # Reduced channels can be parted in registers, if they are all that is reduced.
    few = reduced if row_is_kept and len(reduced) == 1 and reduced[0].size <= FEW else []
    in_vectors = tuple(
        _is_in_vectors(i, row, outer, few, alignment, vector)
        for i, alignment in enumerate(alignments)
    )
    whole = any(in_vectors[1:]) and all(
        aligned or not step for aligned, step in zip(in_vectors[1:], row.strides[1:], strict=True)
    )
    is_plain = not row_is_kept and channels == 1
    shape, loads = _choose_segments(
        row, vector, whole=whole, has_bytes=has_bytes, few=bool(few), is_plain=is_plain
    )
    if not whole:
        in_vectors = (in_vectors[0] and shape.length > 1, *[False] * (len(alignments) - 1))

    # A step of this many segments, within a row or to the next, comes back to the same channel.
    period = channels // math.gcd(channels, shape.length)
    segments = cdiv(row.size, shape.length * period) * period
    if row_is_kept:
        kept, row_axis = segment_axes(row, kept, segments, shape.length)
    else:
        reduced, row_axis = segment_axes(row, reduced, segments, shape.length)
    kept, reduced = kept or [nowhere], reduced or [nowhere]
    kept_count, reduced_count = count_of(kept), count_of(reduced)

    if row_is_kept and reduced_count <= FEW:
        loads = reduced_count
    at_once = _reduced_at_once(
        shape, segments if row_is_kept else 0, kept_count, reduced_count // loads
    )
    splits = _count_splits(
        warps=cdiv(kept_count, shape.segments // at_once) * shape.warps,
        turns=cdiv(reduced_count, at_once * loads),
        terms=reduced_count * (1 if row_is_kept else shape.length // channels),
    )
    splits = max(splits // period, 1) * period
    tile = Tile(
        kept=shape.segments // at_once,
        reduced=at_once,
        length=shape.length,
        loads=loads,
        row_is_kept=row_is_kept,
        row_axis=row_axis,
        whole=whole or shape.length == 1,
        channels=channels,
        is_split=splits > 1,
    )
    return Tiling(tile, shape.warps, row, kept, reduced, in_vectors, splits)


def _reduced_at_once(shape: SegmentTile, in_kept_row: int, kept: int, reduced: int) -> int:
    """Return how many of a tile's segments go to reduced indices. All arguments count segments."""
    most = shape.segments
    if in_kept_row:
        # The tile first runs along the row, but gives each warp its own index if programs are few.
        most //= min(1 << (in_kept_row - 1).bit_length(), shape.segments)
        if kept * shape.warps < _ENOUGH_WARPS * shape.segments:
            most = max(most, min(shape.warps, shape.segments))
    # Only a few counts are used, since each needs a kernel of its own.
    return max(n for n in (shape.segments, THREADS_PER_WARP, 4, 1) if n <= min(most, reduced or 1))


def _count_splits(*, warps: int, turns: int, terms: int) -> int:
    """Return how many programs share a tile that would take ``warps`` and ``turns`` alone."""
    if turns <= _TURNS_FOR_A_LAUNCH or warps >= _ENOUGH_WARPS:
        return 1
    return min(_MOST_WARPS // warps, _MOST_SPLITS, turns // _LEAST_TURNS, terms // _LEAST_TERMS)


def total_tiling(results: int, splits: int) -> Tiling:
    """Return the tiling of partial results. Where results are many, a tile holds several."""
    segments, warps = 32 * THREADS_PER_WARP, 4
    at_once = segments if results * warps < _ENOUGH_WARPS else 8
    tile = Tile(
        kept=segments // at_once,
        reduced=at_once,
        length=1,
        loads=2,
        row_is_kept=False,
        row_axis=0,
        whole=True,
        channels=1,
        is_split=False,
    )
    row = Axis(splits, (0, 1))
    return Tiling(tile, warps, row, [Axis(results, (1, splits))], [row], (False, False), 1)


def _choose_row(axes: list[Axis]) -> tuple[Axis, list[Axis], int]:
    """Return the row, the other axes, and the count of kept channels that interleave in the row."""
    row, *outer = axes
    if row.size > FEW or not outer:
        return row, outer, 1
    pixels, *rest = outer
    if not row.strides[0] and count_of([x for x in axes if not x.strides[0]]) <= FEW:
        return pixels, [row, *rest], 1  # a thread reads all the channels of its own pixels
    is_dense = pixels.strides == (0, *[row.size * step for step in row.strides[1:]])
    length = row.size * pixels.size
    terms = pixels.size * count_of([axis for axis in rest if not axis.strides[0]])
    # Three channels always take three partial results each.
    is_long = length >= MIN_RAGGED_ROW and terms >= 3 * _LEAST_TERMS
    if row.strides[0] and is_dense and is_long and max(row.strides) == 1:
        return Axis(length, (0, *row.strides[1:])), rest, row.size
    return row, outer, 1


def _is_in_vectors(
    i: int, row: Axis, outer: list[Axis], few: list[Axis], alignment: int, vector: int
) -> bool:
    """Return whether the rows of tensor ``i`` are made of aligned vectors, channels and all."""
    if few and (few[0].strides[i], row.strides[i]) == (1, few[0].size):
        outer = [axis for axis in outer if axis is not few[0]]
    elif row.strides[i] != 1:
        return False
    return math.gcd(alignment, row.size, *[axis.strides[i] for axis in outer]) >= vector


def _choose_segments(
    row: Axis, vector: int, *, whole: bool, has_bytes: bool, few: bool, is_plain: bool
) -> tuple[SegmentTile, int]:
    """Return the tile of segments, and the loads from each input in one turn of the loop.

    A plain row is reduced, and has no channels to keep apart.
    """
    inputs = sum(step > 0 for step in row.strides[1:])
    if whole:
        return vector_tile(vector), _LOADS_IN_FLIGHT // inputs
    if row.size < MIN_RAGGED_ROW:
        return SegmentTile(16 * THREADS_PER_WARP, 1, 4), 1
    # A program is one warp. Several would drift apart, and each fetch the cache lines they share.
    is_adjacent = max(row.strides[1:]) == 1
    if has_bytes and is_adjacent:  # these come four to a load
        segments, length, loads = (4, 256, 1) if row.size < 1024 else (1, 512, 2)
        # One longer segment saves addresses, unless it idles many threads.
        if loads == 2 and is_plain and -row.size % 1024 <= row.size // 8:
            length, loads = 1024, 1
    else:
        segments, length, loads = 4 if is_adjacent and vector >= 8 else 2, 128, 1
    if few:  # a thread then holds every channel, which takes registers
        segments = cdiv(segments, 2)
    return SegmentTile(segments, length, 1), loads
