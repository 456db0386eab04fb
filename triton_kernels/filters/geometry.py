"""How the threads of a filter divide an image, and the records that tell them so.

Here is pyr_up of RGB pixels, with runs of 2 pixels and strips of 2 rows:

    the smaller image                       the larger image, as thread 4 writes it

           run 0    run 1    run 2           slot  0 1 2  3 4 5  6 7 8  9 . .  12 to 15
         +--------+--------+--------+             +------+------+------+------+
  strip  |thread 0|thread 1|thread 2|      tile 0 |R G B |R G B |R G B |R G B | masked
    0    |      h | h    h | h      |      tile 1 |R G B |R G B |R G B |R G B | masked
         +--------+--------+--------+      tile 2 |R G B |R G B |R G B |R G B | masked
  strip  |      h |thread 4| h      |      tile 3 |R G B |R G B |R G B |R G B | masked
    1    |      h |        | h      |             +------+------+------+------+
         +--------+--------+--------+
         |      h | h    h | h      |      h: the halo, which thread 4 reads too

A thread takes a run of adjacent pixels from each row of a strip. Threads are numbered along the
row, then by strip, then by batch, so no image size leaves any idle. The elements that a thread
writes to one row are its slots, whose count is rounded up to a power of two. A tile is a
``[threads, slots]`` tensor, which holds one output row for each thread of a program.

That strategy is called pixel runs. It suits up to four channels, since a pixel's neighbours are
then in the thread's own registers. In the other strategy, channel vectors, a thread's slots are
adjacent channels of a single output pixel. With vectors of one channel, any layout works.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import triton.language as tl


@dataclass(frozen=True)
class Strip:
    """What a kernel knows of a thread's work when it is compiled. Each field is a constexpr."""

    runs: bool  # whether the strategy is pixel runs
    out_pixels: int  # the pixels that a thread writes to a row
    channels: int  # the channels that it takes from each pixel
    slots: int
    rows: int  # counted in the smaller image
    extra_row: bool  # whether the larger image has 2n+1 rows
    threads: int  # in a program
    index: tl.dtype
    half_even: bool
    across: Any  # the `Taps` from row to row
    along: Any  # and those within a row


class Image(NamedTuple):
    """How an image lies in memory, counted in elements.

    A kernel must not assign this to a variable, which would turn its constants into tensors.
    """

    height: Any  # without the extra row of size 2n+1
    width: Any
    thread_strides: Any  # one for each axis of the grid; 0 for the column and the strip
    row_stride: Any
    pixel_stride: Any
    channel_stride: Any  # None where a thread's elements lie side by side


class Grid(NamedTuple):
    """The threads of a launch. Their axes are channel vector, column, strip, and then the batch."""

    thread_count: Any
    sizes: Any  # a `Divisor` for each axis
    row_length: Any  # the elements in an output row; None with channel vectors


class Threads(NamedTuple):
    """Where each thread of a program works."""

    position: Any  # its index on every axis of the grid
    column: Any  # its run, or with channel vectors its output pixel
    strip: Any
    inside: Any  # which of the ``[threads, slots]`` lie within an output row
