"""How a level of a pyramid is made in one pass, and the records that describe the pass.

A thread owns a run of the coarse level's columns, and walks down a strip of its
rows. Each step takes in two fine rows, and gives one coarse row and two rows of the result:

    fine rows                 coarse rows                result rows
    2y    k k k k k k k       y-1   k k k
    2y+1  k k k k k k k       y     k k k    expand      2y     . # # .
    2y+2  k k k k k k k  ->   y+1   h # h      ->        2y+1   . # # .
    2y+3  h h h # # h h  shrink
    2y+4  h h h # # h h                      # the thread's own    h its halo
                                             k kept in registers from earlier steps

Each thread that needs the halo of a coarse row computes it again, so threads exchange nothing.
A walk starts a few steps above its strip, to fill the registers.

In an unaligned row of packed pixels, the last run moves back so far that it is whole.

Threads are numbered by interleaved channel, then run, then strip, then image. A large level takes a
launch of its own. Small levels go in one multilevel launch: each program then owns whole images,
and goes from level to level with a barrier between them. In an ascent, few images are cut into
blocks of rows as well. Each program then makes the few coarser rows that its block needs, and so
waits for no other.

All values are ``[threads, n]`` tiles. A row is a tuple of them: pieces as loaded, or columns.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import triton.language as tl


@dataclass(frozen=True)
class Run:
    """The pixels of a row that a thread loads: its own, and its halo on each side."""

    before: int
    length: int
    after: int
    taps: Any  # those that filter it along the row


@dataclass(frozen=True)
class Config:
    """What a kernel knows when it is compiled. `Job` and `Form` explain the first ten fields."""

    name: str
    shrinks: bool
    expands: bool
    ascends: bool
    scales_by_mask: bool
    means: bool
    checks_difference: bool
    sums_by: str | None
    multilevel: bool
    has_coarsest: bool
    level: tl.dtype  # of the coarse level, to which the fine one is converted
    out: tl.dtype | None
    packed: bool  # whether a thread takes whole pixels, which lie side by side
    aligned: bool  # whether such rows are whole runs, which can be accessed as vectors
    pixels: int  # in a run of the coarse level
    channels: int  # that a thread takes from each pixel
    piece: int  # the elements that one access to a fine run moves
    signs: bool  # whether the fine level holds signs, which are loaded doubled
    keeps_rows: bool  # whether fine rows stay in registers until their band, or are read again
    in_ptx: bool  # whether accesses are inline assembly, as ``words.py`` explains
    prefetches: bool
    threads: int  # in a program
    index: tl.dtype
    own_run: Run  # of the fine level, with no halo
    shrunk_run: Run  # with the halo that shrinking needs
    coarse_run: Run
    shrinking: Any  # the `Taps` of each direction, from row to row
    expanding: Any
    mask: Any  # the `Config` by which a mask's rows are loaded


class Operands(NamedTuple):
    """A launch's data, or None. A plural has an entry for each level, finest first."""

    fines: Any
    coarses: Any
    outs: Any = None
    other: Any = None  # is subtracted from the fine level as that is loaded
    rest: Any = None  # is given the fine level as it lies in memory, less the result
    usable: Any = None  # dense bytes, 0 where a blend's images count as equal
    mask: Any = None  # of the finest level; the others read it decimated
    masks: Any = None  # in place of that, a mask's own pyramid
    coarse_masks: Any = None  # for a job of means, that pyramid from one level up
    peaks: Any = None  # a mask's greatest value for each loss, by which it is rescaled
    peak_samples: Any = None  # if there are several: the planes between them, and their count
    weights: Any = None  # a number for each level
    sums: Any = None  # where the sums of the epilogue's terms go
    mask_sums: Any = None
    extras: Any = None  # an array for each level that only the job knows
    options: Any = None  # a record that only the job knows


# The operands that have no entry for each level.
ONCE = "other", "rest", "usable", "mask", "peaks", "peak_samples", "options"


class Sizes(NamedTuple):
    """A launch's sizes. A dense level lies in memory as (outer, row, middle, column, inner)."""

    height: Any  # of its finest level
    width: Any
    inner: Any
    middle: Any
    interleave: Any  # how many channels go to adjacent threads
    images: Any  # sets of that many channels
    rows: Any  # in a strip, or in a multilevel launch in a block; counted in the coarse level
    images_per_program: Any  # in a multilevel launch
    levels: Any
    coarsest: Any  # the level, counted from the launch's finest, that has no coarse level
    strided: Any  # whether the finest level has `strides`; all others are dense
    batch: Any  # the length of each axis but the rows and columns
    strides: Any  # of a row, a pixel, and each axis of the batch
    other_strides: Any
    mask_strides: Any  # for the one mask, or for each level of its pyramid that the launch reads
    images_per_mask: Any  # that many take turns strip by strip, to find their mask in the cache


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
    start: Any  # the program's threads, among all of the level's
    stop: Any


class Place(NamedTuple):
    """Where each thread works in one level."""

    thread: Any  # among all of the level's
    plane: Any  # its index among all channels of all images, in a dense level's order
    column: Any  # the first of its run, in the coarse level
    row: Any  # the first of its strip, in the coarse level
    rows: Any
    stop_row: Any  # the fine row at which the program's work ends
    active: Any


class Plane(NamedTuple):
    """The channel of an image that each thread starts at. Strides count elements."""

    origin: Any
    height: Any
    width: Any
    row_stride: Any
    pixel_stride: Any
    tail: Any  # where rows are read by words, the last one


class Work(NamedTuple):
    """All that a job is given to make one strip for each thread."""

    fine: Any  # these eight are a `Plane` or None
    coarse: Any
    out: Any
    other: Any
    rest: Any
    usable: Any
    mask: Any
    coarse_mask: Any
    scale: Any  # None, or a factor for the mask, or for the fine level in a job that has no mask
    weight: Any  # float64
    extras: Any
    is_coarsest: Any  # the coarse level then counts as zeros; None where no level can be that
    place: Place
    level: Level
    sizes: Sizes
