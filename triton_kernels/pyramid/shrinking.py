"""Filters a strip of the larger image into half its rows and columns.

A lane loads each row as a few ``[lanes, n]`` pieces and filters it along its length at once, which
halves what it must keep. Runs of uint8 are filtered down the rows first instead, while two values
still share a register.

With MIRROR, the borders are those of OpenCV's pyrDown. Without it, there are zeros beyond them.
"""

import triton
import triton.language as tl

from .geometry import Lanes, View
from .lanes import origin
from .registers import stack, unstack, widen
from .taps import border


@triton.jit
def _load_piece(
    start: tl.tensor, exists: tl.tensor, LENGTH: tl.constexpr, OUT: tl.constexpr
) -> tl.tensor:
    """Two uint8 values share a register, which halves the instructions. Their sums fit 16 bits."""
    if OUT.is_uint8() and LENGTH >= 4:
        words = start.to(tl.pointer_type(tl.uint32))[:, None] + tl.arange(0, LENGTH // 4)[None, :]
        quads = tl.load(words, exists[:, None], 0)
        piece = tl.interleave(quads & 0x00FF00FF, (quads >> 8) & 0x00FF00FF)
    else:
        values = tl.load(start[:, None] + tl.arange(0, LENGTH)[None, :], exists[:, None], 0)
        piece = widen(values.to(OUT))
    return piece


@triton.jit
def _unpacked(piece: tl.tensor) -> tl.tensor:
    """Give each value of a piece its own register again, in memory order."""
    if piece.dtype.is_uint32():
        LANES: tl.constexpr = piece.shape[0]
        WORDS: tl.constexpr = piece.shape[1] // 2
        even, odd = tl.split(tl.reshape(piece, (LANES, WORDS, 2)))
        even, odd = tl.interleave(even & 0xFFFF, even >> 16), tl.interleave(odd & 0xFFFF, odd >> 16)
        piece = tl.interleave(even, odd).to(tl.int32)
    return piece


@triton.jit
def _load_aligned_run(
    start: tl.tensor,
    exists: tl.tensor,
    has_before: tl.tensor,
    has_after: tl.tensor,
    OUT: tl.constexpr,
    STRIP: tl.constexpr,
) -> tl.tuple:
    """Load a run and its halo as vectors, which takes fewer loads than a channel at a time."""
    VECTOR: tl.constexpr = 2 * STRIP.out_pixels
    RUN: tl.constexpr = VECTOR * STRIP.channels
    PIXEL: tl.constexpr = 4 if STRIP.channels == 3 else STRIP.channels
    # Triton 3.5 would make a tensor of `min`, and these must stay constants.
    BEFORE: tl.constexpr = 2 * PIXEL if 2 * PIXEL < VECTOR else VECTOR
    AFTER: tl.constexpr = PIXEL if PIXEL < VECTOR else VECTOR
    pieces: tl.tuple = ()
    for i in tl.static_range(-((2 * STRIP.channels + BEFORE - 1) // BEFORE), 0):
        pieces = pieces + (_load_piece(start + i * BEFORE, exists & has_before, BEFORE, OUT),)
    for i in tl.static_range(0, RUN, VECTOR):
        pieces = pieces + (_load_piece(start + i, exists, VECTOR, OUT),)
    for i in tl.static_range(RUN, RUN + PIXEL, AFTER):
        pieces = pieces + (_load_piece(start + i, exists & has_after, AFTER, OUT),)
    return pieces


@triton.jit
def _run_ends(view: View, lanes: Lanes, STRIP: tl.constexpr) -> tl.tuple:
    """The first pixel that a lane halves, and whether its row goes on before and after them."""
    first = lanes.column * (2 * STRIP.out_pixels)
    return first, first > 0, first + 2 * STRIP.out_pixels < view.width


@triton.jit
def load_row(
    image: tl.tensor,
    view: View,
    lanes: Lanes,
    row: tl.tensor,
    exists: tl.tensor,
    OUT: tl.constexpr,
    STRIP: tl.constexpr,
    MIRROR: tl.constexpr,
) -> tl.tuple:
    """Load the pixels that a lane halves, with a halo of two before them and one after."""
    source = origin(image, view, lanes) + row * view.row_stride
    first, has_before, has_after = _run_ends(view, lanes, STRIP)
    pieces: tl.tuple = ()
    if STRIP.runs and view.channel_stride is None:
        start = source + first * STRIP.channels
        pieces = _load_aligned_run(start, exists, has_before, has_after, OUT, STRIP)
    else:
        for shift in tl.static_range(-2, 2 * STRIP.out_pixels + 1):
            pixel, inside = border(first + shift, view.width, MIRROR=MIRROR)
            start, inside = source + pixel * view.pixel_stride, inside & exists
            if STRIP.runs:
                for channel in tl.static_range(STRIP.channels):
                    pieces = pieces + (
                        _load_piece(start + channel * view.channel_stride, inside, 1, OUT),
                    )
            else:
                pieces = pieces + (_load_piece(start, inside, STRIP.slots, OUT),)
    return pieces


@triton.jit
def _or_else(condition: tl.tensor, values: tl.tuple, others: tl.tuple) -> tl.tuple:
    chosen: tl.tuple = ()
    for i in tl.static_range(len(values)):
        chosen = chosen + (tl.where(condition, values[i], others[i]),)
    return chosen


@triton.jit
def _aligned_values(
    values: tl.tuple, view: View, lanes: Lanes, STRIP: tl.constexpr, MIRROR: tl.constexpr
) -> tl.tuple:
    """Drop the values that only filled up a vector, and mirror the halo at a border.

    Aligned rows consist of whole runs, so a border can lie only at a run's end.
    """
    C: tl.constexpr = STRIP.channels
    END: tl.constexpr = len(values) - (4 if C == 3 else C)
    START: tl.constexpr = END - 2 * STRIP.out_pixels * C
    before, run, after = values[START - 2 * C : START], values[START:END], values[END : END + C]
    if MIRROR:
        _, has_before, has_after = _run_ends(view, lanes, STRIP)
        after = _or_else(has_after, after, values[END - 2 * C : END - C])
        before = _or_else(has_before, before, (run + after)[2 * C : 3 * C] + run[C : 2 * C])
    return before + run + after


@triton.jit
def filter_row(
    pieces: tl.tuple,
    view: View,
    out_view: View,
    lanes: Lanes,
    TAPS: tl.constexpr,
    STRIP: tl.constexpr,
    MIRROR: tl.constexpr,
) -> tl.tensor:
    """Filter a row's pieces along its length, into a ``[lanes, slots]`` tile."""
    first = lanes.column * STRIP.out_pixels
    if STRIP.runs:
        C: tl.constexpr = STRIP.channels
        values: tl.tuple = ()
        for i in tl.static_range(len(pieces)):
            values = values + unstack(_unpacked(pieces[i]))
        if view.channel_stride is None:
            values = _aligned_values(values, view, lanes, STRIP, MIRROR=MIRROR)
        filtered: tl.tuple = ()
        for i in tl.static_range(STRIP.out_pixels):
            for j in tl.static_range(2 * i * C, (2 * i + 1) * C):
                filtered = filtered + (
                    TAPS(values[j : j + 4 * C + 1 : C], first + i, out_view.width),
                )
        tile = stack(filtered, STRIP.slots)
    else:
        tile = TAPS(pieces, first[:, None], out_view.width)
    return tile


@triton.jit
def shrink(
    image: tl.tensor,
    view: View,
    out_view: View,
    lanes: Lanes,
    OUT: tl.constexpr,
    TAPS: tl.constexpr,
    ROWS: tl.constexpr,
    STRIP: tl.constexpr,
    MIRROR: tl.constexpr,
) -> tl.tuple:
    """A tile for each of the strip's ROWS output rows, in the type that OUT accumulates in."""
    DOWN_FIRST: tl.constexpr = OUT.is_uint8() and STRIP.runs and view.channel_stride is None
    first_row = lanes.strip * ROWS
    rows: tl.tuple = ()
    for i in tl.static_range(-2, 2 * ROWS + 1):
        row, exists = border(2 * first_row + i, view.height, MIRROR=MIRROR)
        pieces = load_row(image, view, lanes, row, exists, OUT, STRIP, MIRROR=MIRROR)
        if not DOWN_FIRST:
            pieces = (filter_row(pieces, view, out_view, lanes, TAPS, STRIP, MIRROR=MIRROR),)
        rows = rows + (pieces,)
    tiles: tl.tuple = ()
    for i in tl.static_range(ROWS):
        pieces = ()
        for j in tl.static_range(len(rows[0])):
            taps = [loaded[j] for loaded in rows[2 * i : 2 * i + 5]]
            pieces = pieces + (TAPS(taps, first_row[:, None] + i, out_view.height),)
        if DOWN_FIRST:
            pieces = (filter_row(pieces, view, out_view, lanes, TAPS, STRIP, MIRROR=MIRROR),)
        tiles = tiles + (_unpacked(pieces[0]),)
    return tiles
