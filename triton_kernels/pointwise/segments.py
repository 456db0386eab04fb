"""Cuts rows into segments, which a kernel locates once each."""

from collections.abc import Sequence
from typing import NamedTuple

from ..._core.axes import Axis
from ..launch import THREADS_PER_WARP, VECTOR_BYTES

# In shorter rows, a segment would be mostly masked.
MIN_RAGGED_ROW = 96


class SegmentTile(NamedTuple):
    """A program's part of the work. A segment is ``length`` consecutive elements of a row."""

    segments: int
    length: int
    warps: int


# These three tiles come from sweeps on an H100. `vector` is the count of elements in 16 bytes.
def flat_tile(vector: int) -> SegmentTile:
    return SegmentTile(1, 4 * THREADS_PER_WARP * vector, 4)


def vector_tile(vector: int) -> SegmentTile:
    return SegmentTile(4 * THREADS_PER_WARP, vector, 4)


def ragged_tile(vector: int, row_length: int) -> SegmentTile:
    if vector == VECTOR_BYTES:  # bytes come four to a load, so a warp takes more of them
        return SegmentTile(4, 256, 1) if row_length < 1024 else SegmentTile(2, 512, 1)
    segments = 4 if vector >= 8 else 2
    return SegmentTile(segments, 128, 1) if row_length < 1024 else SegmentTile(segments, 512, 4)


def segment_axes(
    row: Axis, outer: Sequence[Axis], segments: int, length: int
) -> tuple[list[Axis], int]:
    """Return the axes over which segments lie, and which of them runs along the row."""
    # With one segment the advance is set to 0, since it could overflow the index type.
    advance = length if segments > 1 else 0
    along_row = Axis(segments, tuple([advance * step for step in row.strides]))
    # Where an input is transposed, its own fast axes go first, so a program uses what it fetches.
    first = [
        a for a in outer if any(0 < s < r for s, r in zip(a.strides, row.strides, strict=True))
    ]
    return [*first, along_row, *[axis for axis in outer if axis not in first]], len(first)
