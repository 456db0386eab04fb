"""Filters a strip of the larger image into half its rows and columns.

A thread loads each row as a few ``[threads, n]`` pieces and filters it along its length at once,
which halves what it must keep. Runs of uint8 are filtered down the rows first instead, while two
values still share a register.
"""

import triton
import triton.language as tl

from ..stencil import taps
from ..stencil.registers import or_else, stack, unstack, widen
from .geometry import Image, Threads
from .threads import origin


@triton.jit
def _load_piece(start: tl.tensor, exists: tl.tensor, LENGTH: tl.constexpr) -> tl.tensor:
    """Return a piece. Two uint8 values share a register, since their sums fit 16 bits."""
    if start.dtype.element_ty.is_uint8() and LENGTH >= 4:
        words = start.to(tl.pointer_type(tl.uint32))[:, None] + tl.arange(0, LENGTH // 4)[None, :]
        quads = tl.load(words, exists[:, None], 0)
        piece = tl.interleave(quads & 0x00FF00FF, (quads >> 8) & 0x00FF00FF)
    else:
        values = tl.load(start[:, None] + tl.arange(0, LENGTH)[None, :], exists[:, None], 0)
        piece = widen(values)
    return piece


@triton.jit
def _unpacked(piece: tl.tensor) -> tl.tensor:
    """Give each value of a piece its own register again, in memory order."""
    if piece.dtype.is_uint32():
        THREADS: tl.constexpr = piece.shape[0]
        WORDS: tl.constexpr = piece.shape[1] // 2
        even, odd = tl.split(tl.reshape(piece, (THREADS, WORDS, 2)))
        even, odd = tl.interleave(even & 0xFFFF, even >> 16), tl.interleave(odd & 0xFFFF, odd >> 16)
        piece = tl.interleave(even, odd).to(tl.int32)
    return piece


@triton.jit
def _load_aligned_run(
    start: tl.tensor, exists: tl.tensor, sizes: Image, threads: Threads, STRIP: tl.constexpr
) -> tl.tuple:
    """Load a run and its halo as vectors, which takes fewer loads than a channel at a time."""
    VECTOR: tl.constexpr = 2 * STRIP.out_pixels
    RUN: tl.constexpr = VECTOR * STRIP.channels
    PIXEL: tl.constexpr = 4 if STRIP.channels == 3 else STRIP.channels
    # Triton 3.5 would make a tensor of `min`, and these must stay constants.
    BEFORE: tl.constexpr = 2 * PIXEL if 2 * PIXEL < VECTOR else VECTOR
    AFTER: tl.constexpr = PIXEL if PIXEL < VECTOR else VECTOR
    first, has_before, has_after = _run_ends(sizes, threads, STRIP)
    start += first * STRIP.channels
    left, right, length = start, start, sizes.width * STRIP.channels
    if STRIP.along.wraps:
        left += tl.multiple_of(tl.where(has_before, 0, length), VECTOR)
        right -= tl.multiple_of(tl.where(has_after, 0, length), VECTOR)
        has_before, has_after = exists, exists
    pieces: tl.tuple = ()
    for i in tl.static_range(-((2 * STRIP.channels + BEFORE - 1) // BEFORE), 0):
        pieces = pieces + (_load_piece(left + i * BEFORE, exists & has_before, BEFORE),)
    for i in tl.static_range(0, RUN, VECTOR):
        pieces = pieces + (_load_piece(start + i, exists, VECTOR),)
    for i in tl.static_range(RUN, RUN + PIXEL, AFTER):
        pieces = pieces + (_load_piece(right + i, exists & has_after, AFTER),)
    return pieces


@triton.jit
def _run_ends(sizes: Image, threads: Threads, STRIP: tl.constexpr) -> tl.tuple:
    """Return a thread's first input pixel, and whether its row goes on before and after its run."""
    first = threads.column * (2 * STRIP.out_pixels)
    return first, first > 0, first + 2 * STRIP.out_pixels < sizes.width


@triton.jit
def load_row(
    row: tl.tensor, exists: tl.tensor, sizes: Image, threads: Threads, STRIP: tl.constexpr
) -> tl.tuple:
    """Return a thread's input pixels of the row at that address, with two before and one after."""
    TAPS: tl.constexpr = STRIP.along
    pieces: tl.tuple = ()
    if STRIP.runs and sizes.channel_stride is None:
        pieces = _load_aligned_run(row, exists, sizes, threads, STRIP)
    else:
        for i in tl.static_range(-2, 2 * STRIP.out_pixels + 1):
            pixel, inside = taps.read_at(
                threads.column * (2 * STRIP.out_pixels) + i, sizes.width, TAPS
            )
            start, inside = row + pixel * sizes.pixel_stride, inside & exists
            if STRIP.runs:
                for channel in tl.static_range(STRIP.channels):
                    address = start + channel * sizes.channel_stride
                    pieces = pieces + (_load_piece(address, inside, 1),)
            else:
                pieces = pieces + (_load_piece(start, inside, STRIP.slots),)
    return pieces


@triton.jit
def _aligned_values(
    values: tl.tuple, sizes: Image, threads: Threads, STRIP: tl.constexpr
) -> tl.tuple:
    """Return the values without those that only filled a vector, and with the border in the halo.

    Aligned rows consist of whole runs, so a border can lie only at a run's end.
    """
    C: tl.constexpr = STRIP.channels
    END: tl.constexpr = len(values) - (4 if C == 3 else C)
    START: tl.constexpr = END - 2 * STRIP.out_pixels * C
    before, run, after = values[START - 2 * C : START], values[START:END], values[END : END + C]
    if not STRIP.along.zeros and not STRIP.along.wraps:
        LAST: tl.constexpr = END + STRIP.along.after[0] * C
        NEAR: tl.constexpr = STRIP.along.before[0] * C
        FAR: tl.constexpr = STRIP.along.before[1] * C
        _, has_before, has_after = _run_ends(sizes, threads, STRIP)
        after = or_else(has_after, after, values[LAST : LAST + C])
        before = or_else(has_before, before, (run + after)[FAR : FAR + C] + run[NEAR : NEAR + C])
    return before + run + after


@triton.jit
def filter_row(
    pieces: tl.tuple, sizes: Image, out_sizes: Image, threads: Threads, STRIP: tl.constexpr
) -> tl.tensor:
    """Return a row's pieces, downsampled along x into a ``[threads, slots]`` tile."""
    TAPS: tl.constexpr = STRIP.along
    first, n = threads.column * STRIP.out_pixels, 2 * out_sizes.width
    if STRIP.runs:
        C: tl.constexpr = STRIP.channels
        values: tl.tuple = ()
        for i in tl.static_range(len(pieces)):
            values = values + unstack(_unpacked(pieces[i]))
        if sizes.channel_stride is None:
            values = _aligned_values(values, sizes, threads, STRIP)
        filtered: tl.tuple = ()
        for i in tl.static_range(STRIP.out_pixels):
            for j in tl.static_range(2 * i * C, (2 * i + 1) * C):
                five = values[j : j + 4 * C + 1 : C]
                filtered = filtered + (taps.downsample(five, first + i, n, TAPS),)
        tile = stack(filtered, STRIP.slots)
    else:
        tile = taps.downsample(pieces, first[:, None], n, TAPS)
    return tile


@triton.jit
def downsample(
    image: tl.tensor, sizes: Image, out_sizes: Image, threads: Threads, STRIP: tl.constexpr
) -> tl.tuple:
    """Return a tile for each of the strip's output rows, in the accumulator's type."""
    TAPS: tl.constexpr = STRIP.across
    IS_BYTES: tl.constexpr = image.dtype.element_ty.is_uint8()
    DOWN_FIRST: tl.constexpr = IS_BYTES and STRIP.runs and sizes.channel_stride is None
    start, first_row = origin(image, sizes, threads), threads.strip * STRIP.rows
    rows: tl.tuple = ()
    for i in tl.static_range(-2, 2 * STRIP.rows + 1):
        row, exists = taps.read_at(2 * first_row + i, sizes.height, TAPS)
        pieces = load_row(start + row * sizes.row_stride, exists, sizes, threads, STRIP)
        if not DOWN_FIRST:
            pieces = (filter_row(pieces, sizes, out_sizes, threads, STRIP),)
        rows = rows + (pieces,)
    tiles: tl.tuple = ()
    for i in tl.static_range(STRIP.rows):
        pieces = ()
        for j in tl.static_range(len(rows[0])):
            five = [loaded[j] for loaded in rows[2 * i : 2 * i + 5]]
            pieces = pieces + (
                taps.downsample(five, first_row[:, None] + i, 2 * out_sizes.height, TAPS),
            )
        if DOWN_FIRST:
            pieces = (filter_row(pieces, sizes, out_sizes, threads, STRIP),)
        tiles = tiles + (_unpacked(pieces[0]),)
    return tiles
