"""How a level of a pyramid is made in one pass, and the records that describe the pass.

A lane is one thread. It owns a run of the coarse level's columns, and walks down a strip of its
rows. Each step takes in two fine rows, and gives one coarse row and two rows of the result:

    fine rows                 coarse rows                result rows
    2y    k k k k k k k       y-1   k k k
    2y+1  k k k k k k k       y     k k k    expand      2y     . # # .
    2y+2  k k k k k k k  ->   y+1   h # h      ->        2y+1   . # # .
    2y+3  h h h # # h h  shrink
    2y+4  h h h # # h h                      # the lane's own    h its halo
                                             k kept in registers from earlier steps

The halo of a coarse row is computed again by each lane that needs it, so lanes exchange nothing.
A walk starts a few steps above its strip, to fill the registers.

Lanes are numbered by interleaved channel, then run, then strip, then image. A large level takes a
launch of its own. Small levels share one: each program then owns whole images, and goes from level
to level with a barrier between them. In an ascent, few images are cut into slabs of rows as well.
Each program then makes the few coarser rows that its slab needs, and so waits for no other.

All values are ``[lanes, n]`` tiles. A row is a tuple of them: pieces as loaded, or single columns.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import triton.language as tl


@dataclass(frozen=True)
class Walk:
    """What a kernel knows of a lane's work when it is compiled. Each field is a constexpr."""

    shrinks: bool  # whether it filters the fine level down
    expands: bool  # whether it filters the coarse level up
    ascends: bool  # whether it goes from coarse to fine, and so loads the coarse level
    adjoint: bool  # whether each filter is the adjoint of the other's usual one
    shared: bool  # whether several levels share the launch
    tops: bool  # whether a level may be the top, which has no coarse level
    aligned: bool  # whether rows are whole runs, which can be accessed as vectors
    pixels: int  # in a run of the coarse level
    channels: int  # that a lane takes from each pixel
    keeps_rows: bool  # whether fine rows stay in registers until their band, or are read again
    prefetches: bool  # NVIDIA only
    lanes: int  # in a program
    index: tl.dtype
    mask: Any = None  # the `Walk` by which a mask's rows are loaded

    @classmethod
    def of(cls, mask: "Walk | None" = None, **fields: Any) -> "Walk":
        return cls(**{name: tl.constexpr(value) for name, value in fields.items()}, mask=mask)


class Sizes(NamedTuple):
    """A launch's sizes. A dense level lies in memory as (outer, row, middle, column, inner)."""

    height: Any  # of its finest level
    width: Any
    inner: Any
    middle: Any
    interleave: Any  # how many channels go to adjacent lanes
    images: Any  # sets of that many channels
    rows: Any  # in a strip, or if levels share the launch in a slab; counted in the coarse level
    images_per_program: Any  # if levels share the launch
    levels: Any
    top: Any  # the level, counted from the launch's finest, that has no coarse level
    strided: Any  # whether the finest level lies as its view says; all others are dense


class Level(NamedTuple):
    """A program's part of one level."""

    number: Any  # counted from the launch's finest
    height: Any
    width: Any
    coarse_height: Any
    coarse_width: Any
    runs: Any  # in a row
    strips: Any  # from the first row to the stop row, which are the coarse level's
    first_row: Any
    stop_row: Any
    rows: Any  # in a strip
    start: Any  # the program's lanes, among all of the level's
    stop: Any


class Place(NamedTuple):
    """Where each lane works in one level."""

    lane: Any  # among all of the level's
    plane: Any  # its index among all channels of all images, in a dense level's order
    column: Any  # the first of its run, in the coarse level
    row: Any  # the first of its strip, in the coarse level
    rows: Any
    stop_row: Any  # the fine row at which the program's work ends
    active: Any


class Plane(NamedTuple):
    """The channel of an image that each lane starts at. Strides count elements."""

    origin: Any
    height: Any
    width: Any
    row_stride: Any
    pixel_stride: Any
