"""Device helpers that find a program's bin, and a pixel in a tile's window or in an operand.

A block is flat, with a pixel in each lane. Channels are tuples of blocks.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import triton
import triton.language as tl

from ..stencil import taps
from .tables import Bins, Level

CANVAS, FLAGS, PIXELS, FACTOR, GRADIENT = map(tl.constexpr, range(5))  # the operands of `Views`
# A group's planes in scratch memory. These two come first, and then two sets of channels.
OWN, TRUST, FIRST_SET = map(tl.constexpr, range(3))


@dataclass(frozen=True)
class Config:
    channels: int
    down: Any
    up: Any
    compute: tl.dtype
    # Only the finest level has these.
    pixels: tl.dtype | None
    canvas: tl.dtype | None  # of the result, or of its gradient
    has_masks: bool
    has_flags: bool
    is_adjoint: bool


class Bin(NamedTuple):
    number: Any
    group: Any
    first: Any  # its members are those from here in the table
    stop: Any
    top: Any
    left: Any


class Spot(NamedTuple):
    """Where pixels of a level lie in a tile's window."""

    row: Any
    column: Any
    height: Any
    width: Any
    inside: Any
    offset: Any  # in a plane of scratch memory


@triton.jit
def own_bin(table: tl.tensor, bins: Bins, groups: tl.tensor) -> Bin:
    number, group = bins.first + tl.program_id(0) // groups, tl.program_id(0) % groups
    at = table + bins.start + 3 * number
    return Bin(number, group, tl.load(at), tl.load(at + 3), tl.load(at + 1), tl.load(at + 2))


@triton.jit
def block(top: tl.tensor, left: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> tl.tuple:
    """Return each lane's row and column."""
    lane = tl.arange(0, ROWS * COLUMNS)
    return top + lane // COLUMNS, left + lane % COLUMNS


@triton.jit
def is_inside(row: tl.tensor, column: tl.tensor, height: tl.tensor, width: tl.tensor) -> tl.tensor:
    return (row >= 0) & (row < height) & (column >= 0) & (column < width)


@triton.jit
def locate(table: tl.tensor, level: Level, tile: tl.tensor, y: tl.tensor, x: tl.tensor) -> Spot:
    at = table + level.start + 5 * tile
    row, column, height, width = (
        y - tl.load(at),
        x - tl.load(at + 1),
        tl.load(at + 2),
        tl.load(at + 3),
    )
    offset = tl.load(at + 4) + row * width + column
    return Spot(row, column, height, width, is_inside(row, column, height, width), offset)


@triton.jit
def group_start(
    scratch: tl.tensor, level: Level, group: tl.tensor, CONFIG: tl.constexpr
) -> tl.tensor:
    """Return the start of a group's planes."""
    return scratch + group.to(tl.int64) * (FIRST_SET + 2 * CONFIG.channels) * level.area


@triton.jit
def up_at(
    plane: tl.tensor, spot: Spot, y: tl.tensor, x: tl.tensor, mask: tl.tensor, CONFIG: tl.constexpr
) -> tl.tensor:
    """Return pyr_up of a plane at (y, x), given the spot of (y >> 1, x >> 1)."""
    TAPS: tl.constexpr = CONFIG.up
    is_even_row, is_even_column = (y & 1) == 0, (x & 1) == 0
    rows: tl.tuple = ()
    for i in tl.static_range(3):
        # An odd pixel has no tap before it, where the window may end.
        at, wanted = plane + spot.offset + (i - 1) * spot.width, mask & (is_even_row | (i > 0))
        before = tl.load(at - 1, wanted & is_even_column, 0.0)
        three = before, tl.load(at, wanted, 0.0), tl.load(at + 1, wanted, 0.0)
        even, odd = taps.upsample(three, x, x, TAPS)
        rows = rows + (tl.where(is_even_column, even, odd),)
    even, odd = taps.upsample(rows, y, y, TAPS)
    return tl.where(is_even_row, even, odd)


class View(NamedTuple):
    pointers: Any  # to the group's first channel
    row_stride: Any
    column_stride: Any
    channel_stride: Any
    exists: Any


@triton.jit
def position_of(group: tl.tensor, sizes: tl.tuple, CONFIG: tl.constexpr) -> tl.tuple:
    """Return a group's first plane, on each axis. The last channels are taken twice, to fill it."""
    count = (sizes[0] + CONFIG.channels - 1) // CONFIG.channels
    position: tl.tuple = (tl.minimum(group % count * CONFIG.channels, sizes[0] - CONFIG.channels),)
    group = group // count
    for axis in tl.static_range(1, len(sizes)):
        position, group = position + (group % sizes[axis],), group // sizes[axis]
    return position


@triton.jit
def view(
    views: tl.tensor,
    index: tl.tensor,
    position: tl.tuple,
    row: tl.tensor,
    column: tl.tensor,
    DTYPE: tl.constexpr,
) -> View:
    """Return pixels of the operand with that index in `Views`."""
    at = views + index * (3 + len(position))
    address, row_stride, column_stride = tl.load(at), tl.load(at + 1), tl.load(at + 2)
    first = address.to(tl.pointer_type(DTYPE))
    for axis in tl.static_range(len(position)):
        first += position[axis] * tl.load(at + 3 + axis)
    pointers = first + (row.to(tl.int64) * row_stride + column.to(tl.int64) * column_stride)
    return View(pointers, row_stride, column_stride, tl.load(at + 3), address != 0)
