"""The tables that tell the kernels where tiles lie: on the canvas, and in memory."""

from array import array
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._core.calls import StitchCall, listed
from ..._core.mosaic import Box, Mosaic

# The rows and columns of a bin. One of level 1 is what a block of the finest level filters down to.
FINEST_BIN, SEAM_BLOCK, SEAM_BIN, LEVEL_BIN = (4, 64), (32, 32), (14, 14), (4, 32)
_MOST_CHANNELS = 4


class Bins(NamedTuple):
    """Each has its first member's index, its top and its left. Its members are tiles."""

    start: Any  # in the table
    number: Any
    first: Any = 0  # that a launch takes


class Level(NamedTuple):
    """Each tile has a window: a `Box`, and where its pixels start in a plane of scratch memory."""

    start: Any  # in the table
    area: Any  # of all windows


class Geometry(NamedTuple):
    table: Tensor  # int32
    levels: list[Level]
    bins: list[Bins]  # for each level
    seam_bins: Bins | None
    interior: int  # how many of those come first, since their block lies within their one tile
    covers_canvas: bool


# A plan does not hold this, since it grows with the canvas, and offsets may be new in each call.
@lru_cache(maxsize=8)
def geometry_of(mosaic: Mosaic, *, pinned: bool) -> Geometry:
    pieces: list[Tensor] = []
    levels, bins, seam_bins, interior, boxes = [], [], None, 0, list(mosaic.boxes)

    def add_bins(counts: Tensor, corners: Tensor, members: Tensor) -> Bins:
        ends = counts.cumsum(0) + (start := _length(pieces)) + 3 * len(corners) + 1
        pieces.extend([torch.cat([(ends - counts)[:, None], corners], 1), ends[-1:], members])
        return Bins(start, len(corners))

    for level in range(mosaic.levels):
        *starts, area = accumulate([x.height * x.width if level else 0 for x in boxes], initial=0)
        levels.append(Level(_length(pieces), area))
        pieces.append(windows := _tensor([(*x, y) for x, y in zip(boxes, starts, strict=True)]))
        bins.append(add_bins(*_binned(windows, LEVEL_BIN if level else FINEST_BIN)))
        if level == 1:
            interior, ordered = _interior_first(pieces[0], *_binned(windows, SEAM_BIN))
            seam_bins = add_bins(*ordered)
        boxes = [x.coarser() for x in boxes]
    table = torch.cat([x.flatten() for x in pieces]).int()
    table, covers = (
        table.pin_memory() if pinned else table,
        _covers(pieces[1][:, 1:], mosaic.canvas),
    )
    return Geometry(table, levels, bins, seam_bins, interior, covers)


def _tensor(values: Sequence[Any]) -> Tensor:
    return torch.tensor(values, dtype=torch.int64, device="cpu")


def _length(pieces: list[Tensor]) -> int:
    return sum(map(Tensor.numel, pieces))


def _spans(boxes: Tensor, shape: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """Return the row and column of each box's first bin, and how many it meets along each."""
    first = boxes[:, :2] // (sides := _tensor(shape))
    return first, (boxes[:, :2] + boxes[:, 2:4] - 1) // sides - first + 1


def _binned(boxes: Tensor, shape: tuple[int, int]) -> tuple[Tensor, Tensor, Tensor]:
    """Return each bin's count of members and its corner, and then all the members."""
    first, spans = _spans(boxes, shape)
    counts = spans.prod(1)
    tiles = torch.repeat_interleave(counts)
    within = torch.arange(len(tiles), device="cpu") - (counts.cumsum(0) - counts)[tiles]
    cells = first[tiles] + torch.stack([within // spans[tiles, 1], within % spans[tiles, 1]], 1)
    keys, order = (cells[:, 0] * 2**32 + cells[:, 1]).sort(stable=True)
    counts = keys.unique_consecutive(return_counts=True)[1]
    return counts, cells[order[counts.cumsum(0) - 1]] * _tensor(shape), tiles[order]


def _interior_first(
    boxes: Tensor, counts: Tensor, corners: Tensor, members: Tensor
) -> tuple[int, list[Tensor]]:
    """Return how many seam bins have their block within one tile, and all bins, those first."""
    box = boxes[members[counts.cumsum(0) - 1]]
    start = 2 * corners - 2 - box[:, :2]
    within = (counts == 1) & ((start >= 0) & (start + _tensor(SEAM_BLOCK) <= box[:, 2:4])).all(1)
    parts = (counts, within), (corners, within), (members, within.repeat_interleave(counts))
    return int(within.sum()), [torch.cat([x[first], x[~first]]) for x, first in parts]


def _covers(corners: Tensor, canvas: Box) -> bool:
    """Return whether the finest bins, with those corners, leave out no part of the canvas."""
    first, spans = _spans(_tensor([canvas]), FINEST_BIN)
    cells = corners // _tensor(FINEST_BIN) - first
    return bool(((cells >= 0) & (cells < spans)).all(1).sum() == spans.prod())


class Planes(NamedTuple):
    """A program takes a group of channels, which share their masks."""

    axes: list[int | None]  # the channels' first; None fills up
    sizes: tuple[int, ...]
    channels: int


def planes_of(call: StitchCall) -> Planes:
    first = call.first
    axes = [x for x in range(call.is_batch - first.dim(), 0) if x not in call.axes]
    axes = sorted([x for x in axes if first.shape[x] > 1], key=first.stride)
    shared = [x for x in axes if all(mask.shape[x] == 1 for mask in call.masks)]
    channel = shared[0] if shared else None
    ordered = [channel, *([x for x in axes if x != channel] or [None])]  # type: ignore[list-item]
    sizes = tuple(1 if x is None else first.shape[x] for x in ordered)
    return Planes(ordered, sizes, min(sizes[0], _MOST_CHANNELS))


class Views:
    """Has a row for each operand: its address, and its strides for rows, columns and `Planes`.

    The operands are the canvas and its flags, and then each tile's pixels, factor and gradient.
    One that is None has the address 0.
    """

    def __init__(
        self, operands: Sequence[Any], call: StitchCall, mosaic: Mosaic, planes: Planes
    ) -> None:
        axes, rows, sources = [*call.axes, *planes.axes], array("q"), array("q")
        groups = [*map(listed, operands)]
        starts = [*accumulate(map(len, groups), initial=0)]
        for kind, tile in [(0, 0), (1, 0), *[(k, i) for i in mosaic.order for k in (2, 3, 4)]]:
            x = groups[kind][index := tile % len(groups[kind])]
            is_batch = call.is_batch and x is not None
            rows.append(tile * _stride(x, 0) * x.itemsize if is_batch else 0)
            rows.extend([_stride(x, axis) for axis in axes])
            sources.append(starts[kind] + index)
        self._rows, self._sources, self._width = rows, sources, 1 + len(axes)

    def of(self, operands: Sequence[Any]) -> Tensor:
        """Return the table for operands that lie in memory as the first ones did."""
        rows, sources = (
            torch.frombuffer(x, dtype=torch.int64) for x in (self._rows, self._sources)
        )
        table = rows.view(-1, self._width).clone()
        table[:, 0] += _tensor(addresses([x for group in operands for x in listed(group)]))[sources]
        return table


def _stride(x: Tensor | None, axis: int | None) -> int:
    return 0 if x is None or axis is None or x.shape[axis] == 1 else x.stride(axis)


def addresses(tensors: Sequence[Tensor | None]) -> list[int]:
    return [0 if x is None else x.data_ptr() for x in tensors]
