"""The records that a level kernel takes, and those that its parts hand to each other."""

import hashlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import triton
import triton.language as tl

from ...launch import INTERPRETED
from ...stencil.weights import Taps


class Constants:
    """A record of compile-time values, which prints as a hash of them.

    Triton keys its cache by that text, and builds it anew for each call of a device function.
    A function's own text would not change with its source, so its cache key stands in for it.
    """

    def __init__(self, **fields: Any) -> None:
        keys = {k: x.cache_key for k, x in fields.items() if isinstance(x, triton.JITFunction)}
        text = repr(fields | keys)
        vars(self).update(fields)
        self._digest = hashlib.sha256(text.encode()).hexdigest()[:24]

    def __repr__(self) -> str:
        return self._digest

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constants) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)


def sequence(items: Iterable[Any]) -> Any:
    """Return the constants in the form that a comprehension in a device function can go through."""
    return tuple(items) if INTERPRETED else tl.tuple([tl.constexpr(x) for x in items])


class Run(Constants):
    """The pixels of a row that a thread loads: its own, and its halo on each side."""

    before: int
    length: int
    after: int
    overhang: int  # the most of its own pixels that may lie past the row's end
    taps: Taps  # of the filter along the row


class Access(Constants):
    """How an operand's rows are read and written. It also has the fields of its `Method`."""

    channels: int  # that a thread takes from each pixel
    piece: int  # the length of a fine run's pieces
    coarse_piece: int
    is_ragged: bool  # whether a row may end anywhere in its last run


class Formula(Constants):
    """A job's function, and where its arguments come from."""

    function: triton.JITFunction | None  # None gives its first argument back
    early: tuple["Input", ...]  # that it reads before the filters, which hide their latency
    inputs: tuple["Input", ...]  # all others that it reads
    reads_shared: bool
    sources: tuple[int, ...]  # each argument's index among the values at hand; -1 for None
    dtypes: Constants | None  # its last argument, if it takes DTYPES


class Input(Constants):
    index: int  # in `Operands.inputs`
    access: Access
    read: Formula
    is_coarse: bool
    is_shared: bool
    finest_only: bool
    is_downsampled: bool
    is_fetched: bool  # false if another part of the launch has just made it or read it
    repeats: int  # the thread's channels that each of its elements serves
    shared_by_layers: bool
    strides: int  # its index in `Sizes.strides`, or in `Sizes.shared_strides`


class Config(Constants):
    """All that a kernel knows when it is compiled, besides the `Job`'s formulas by their names."""

    name: str
    inputs: tuple[Input, ...]
    per_plane: tuple[Formula, ...]
    layer_sums: tuple[Formula, ...]
    layer_sum_count: int
    outputs: tuple[int, ...]  # the place of each fine output among the results of `emit`
    sums: tuple[int, ...]  # the place of each sum's term
    results: int  # how many `emit` returns
    sums_per: str | None
    strip: triton.JITFunction
    downsamples: bool
    upsamples: bool
    ascends: bool
    multilevel: bool
    has_coarsest: bool
    level: tl.dtype  # of the coarse level
    access: Access  # of all operands that are not shared
    layers_take_turns: bool  # in the order of programs, to find their shared input in the cache
    shares_output: bool
    output_access: Access  # of the fine outputs
    pixels: int  # in a run of the coarse level
    keeps_rows: bool  # whether fine rows wait in registers for `emit`, or are read again
    prefetches: bool
    zeroes_border: bool  # an adjoint gives no weight past a border, but 0 times infinity is NaN
    threads: int  # in a program
    index: tl.dtype
    own_run: Run  # of the fine level, with no halo
    down_run: Run  # with the halo that downsampling needs
    coarse_run: Run
    down_y: Taps
    up_y: Taps
    exchanges: bool  # whether threads take their halos from each other
    halo_lanes: tuple[int, int]  # at a warp's start and end
    span: int  # the runs in a program of one level
    loaded_run: Run  # `own_run` if threads exchange, or else `down_run`
    keeps_halo: bool  # whether `coarse` takes a run with its halo
    # These serve ``two_levels.py``.
    down_window: Run  # five rows, as if they were a run
    stores_coarse: bool
    coarse_inputs: tuple[Input, ...]
    coarse_places: tuple[int, ...]  # their indices among themselves
    carried: tuple[int, ...]  # the place of each among the results of `emit`; -1 for input 0


class Operands(NamedTuple):
    """A launch's data. Each operand is a tuple with an entry for each level, or one for all."""

    inputs: tl.tuple
    outputs: tl.tuple  # at the fine level
    coarse_outputs: tl.tuple  # one in a descent, and none in an ascent
    sums: tl.tuple
    numbers: tl.tuple  # the parameters that are float64
    parameters: tl.tuple  # all others


class Layers(NamedTuple):
    """The planes that a thread goes through, to sum over them."""

    count: Any
    step: Any  # the planes from one to the next
    axis: Any  # of the batch, on which they lie
    entries: Any  # of that axis, from one to the next
    inner: Any  # as in `Sizes`, of a level that has one plane for all layers
    middle: Any


class Sizes(NamedTuple):
    """A launch's sizes. A dense level lies in memory as (outer, row, middle, column, inner)."""

    height: tl.tensor  # of its finest level
    width: tl.tensor
    inner: tl.tensor
    middle: tl.tensor
    interleave: tl.tensor  # how many channels go to adjacent threads
    images: tl.tensor  # sets of that many channels
    rows: tl.tensor  # in a strip, or in a multilevel launch in a block; counted in the coarse level
    images_per_program: tl.tensor  # in a multilevel launch
    levels: tl.tensor
    coarsest: tl.tensor  # the level, counted from the launch's finest, that has no coarse level
    is_given: tl.tensor  # whether the finest level is the caller's; all others are dense
    batch: tl.tuple  # the length of each axis but the rows and columns
    strides: tl.tuple  # for each fine input there: of a row, a pixel, and each axis of the batch
    shared_strides: tl.tuple  # for each shared input, at each level
    sharers: tl.tensor | None  # images that take turns, to find their shared plane in the cache
    layers: Layers  # None in a job that has none


class Level(NamedTuple):
    """A program's part of one level."""

    number: tl.tensor  # counted from the launch's finest
    is_given: tl.tensor
    is_coarsest: tl.tensor  # its coarse level then counts as zeros
    height: tl.tensor
    width: tl.tensor
    coarse_height: tl.tensor
    coarse_width: tl.tensor
    runs: tl.tensor  # in a row
    strips: tl.tensor  # from the first row to the stop row, which are the coarse level's
    first_row: tl.tensor
    stop_row: tl.tensor
    rows: tl.tensor  # in a strip
    start: tl.tensor  # the program's threads, among all of the level's
    stop: tl.tensor


class Place(NamedTuple):
    """Where each thread works in one level."""

    thread: tl.tensor  # among all of the level's
    plane: tl.tensor  # its index among all channels of all images, in a dense level's order
    column: tl.tensor  # the first of its run, in the coarse level
    overlap: tl.tensor  # the columns of its run that the one before has too
    row: tl.tensor  # the first of its strip, in the coarse level
    rows: tl.tensor
    stop_row: tl.tensor  # the fine row at which the program's work ends
    active: tl.tensor


class Plane(NamedTuple):
    """The channel of an operand that each thread starts at. Strides count elements."""

    origin: tl.tensor
    height: tl.tensor
    width: tl.tensor
    row_stride: tl.tensor
    pixel_stride: tl.tensor
    last_word: tl.tensor  # only for rows that are read by words


class Work(NamedTuple):
    """All that a thread needs to make one strip. The first three hold a `Plane` for each name."""

    inputs: tl.tuple
    outputs: tl.tuple
    coarse_outputs: tl.tuple
    per_plane: tl.tuple  # the results of the job's formulas of that name
    place: Place
    level: Level
