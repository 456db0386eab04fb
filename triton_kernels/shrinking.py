"""Filters a strip of the larger image into half its rows and columns.

A ``source`` is an image, its view, and then None, or an image to subtract and its view. With
MIRROR, the borders are those of OpenCV's pyrDown; without, there are zeros beyond them.
"""

import triton
import triton.language as tl

from .lanes import origin
from .registers import differences, stack, unstack, widen


@triton.jit
def _border(index: tl.tensor, size: tl.tensor, MIRROR: tl.constexpr) -> tl.tuple:
    """Where to read, and whether to."""
    if MIRROR:
        index = tl.maximum(size - 1 - tl.abs(size - 1 - tl.abs(index)), 0)
    return index, tl.full(index.shape, True, tl.int1) if MIRROR else (index >= 0) & (index < size)


@triton.jit
def _load_vectors(
    start: tl.tensor, exists: tl.tensor, FIRST: tl.constexpr, END: tl.constexpr, STEP: tl.constexpr
) -> tl.tuple:
    values: tl.tuple = ()
    for element in tl.static_range(FIRST, END, STEP):
        pointers = (start + element)[:, None] + tl.arange(0, STEP)[None, :]
        values = values + unstack(tl.load(pointers, exists[:, None], 0))
    return values


@triton.jit
def _load_aligned_run(
    source: tl.tensor,
    exists: tl.tensor,
    first: tl.tensor,
    width: tl.tensor,
    MIRROR: tl.constexpr,
    STRIP: tl.constexpr,
) -> tl.tuple:
    """As `_load_run`, where rows are whole runs, so a border can only lie at a run's end."""
    C: tl.constexpr = STRIP.channels
    VECTOR: tl.constexpr = 2 * STRIP.out_pixels
    RUN: tl.constexpr = VECTOR * C
    # The neighbours come as vectors too: fewer loads than one for each channel.
    SIDE: tl.constexpr = 4 if C == 3 else C
    STEP: tl.constexpr = min(2 * SIDE, VECTOR)
    BEFORE: tl.constexpr = (2 * C + STEP - 1) // STEP * STEP
    start, has_before, has_after = source + first * C, first > 0, first + VECTOR < width
    before = _load_vectors(start, exists & has_before, -BEFORE, 0, STEP)
    run = _load_vectors(start, exists, 0, RUN, VECTOR)
    after = _load_vectors(start, exists & has_after, RUN, RUN + SIDE, min(SIDE, VECTOR))
    before, after = before[BEFORE - 2 * C :], after[:C]
    if MIRROR:
        after = _or_else(has_after, after, run[RUN - 2 * C : RUN - C])
        before = _or_else(has_before, before, (run + after)[2 * C : 3 * C] + run[C : 2 * C])
    return before + run + after


@triton.jit
def _or_else(condition: tl.tensor, values: tl.tuple, others: tl.tuple) -> tl.tuple:
    chosen: tl.tuple = ()
    for i in tl.static_range(len(values)):
        chosen = chosen + (tl.where(condition, values[i], others[i]),)
    return chosen


@triton.jit
def _load_run(
    image: tl.tensor,
    view: tl.tuple,
    lanes: tl.tuple,
    row: tl.tensor,
    exists: tl.tensor,
    MIRROR: tl.constexpr,
    STRIP: tl.constexpr,
) -> tl.tuple:
    """The channels of the pixels that a lane's run halves, of two before it and of one after.

    For channel vectors, a ``[lanes, slots]`` tile for each of these five pixels.
    """
    source, first = origin(image, view, lanes) + row * view[3], lanes[0][1] * (2 * STRIP.out_pixels)
    values: tl.tuple = ()
    if STRIP.runs and view[5] is None:
        values = _load_aligned_run(source, exists, first, view[1], MIRROR, STRIP)
    else:
        for shift in tl.static_range(-2, 2 * STRIP.out_pixels + 1):
            pixel, inside = _border(first + shift, view[1], MIRROR)
            start, inside = source + pixel * view[4], inside & exists
            if STRIP.runs:
                for channel in tl.static_range(STRIP.channels):
                    values = values + (tl.load(start + channel * view[5], inside, 0),)
            else:
                channels = start[:, None] + tl.arange(0, STRIP.slots)[None, :]
                values = values + (tl.load(channels, inside[:, None], 0),)
    return values


@triton.jit
def filter_row(
    source: tl.tuple,
    row: tl.tensor,
    exists: tl.tensor,
    out: tl.tensor,
    out_view: tl.tuple,
    lanes: tl.tuple,
    TAPS: tl.constexpr,
    MIRROR: tl.constexpr,
    STRIP: tl.constexpr,
) -> tl.tensor:
    """One row, filtered along its length into a ``[lanes, slots]`` tile."""
    OUT: tl.constexpr = out.dtype.element_ty
    first = lanes[0][1] * STRIP.out_pixels
    run = _load_run(source[0], source[1], lanes, row, exists, MIRROR, STRIP)
    values = [widen(value.to(OUT)) for value in run]
    if source[2] is not None:
        others = _load_run(source[2], source[3], lanes, row, exists, MIRROR, STRIP)
        values = differences(values, [widen(value.to(OUT)) for value in others])
    if STRIP.runs:
        C: tl.constexpr = STRIP.channels
        filtered: tl.tuple = ()
        for i in tl.static_range(STRIP.out_pixels):
            for j in tl.static_range(2 * i * C, (2 * i + 1) * C):
                filtered = filtered + (TAPS(values[j : j + 4 * C + 1 : C], first + i, out_view[1]),)
        tile = stack(filtered, STRIP.slots)
    else:
        tile = TAPS(values, first[:, None], out_view[1])
    return tile


@triton.jit
def shrink(
    source: tl.tuple,
    out: tl.tensor,
    out_view: tl.tuple,
    lanes: tl.tuple,
    TAPS: tl.constexpr,
    MIRROR: tl.constexpr,
    STRIP: tl.constexpr,
) -> tl.tuple:
    """A tile for each of the strip's output rows, in the type that ``out`` accumulates in."""
    first_row = lanes[0][2] * STRIP.rows
    filtered: tl.tuple = ()
    for i in tl.static_range(-2, 2 * STRIP.rows + 1):
        row, exists = _border(2 * first_row + i, source[1][0], MIRROR)
        tile = filter_row(source, row, exists, out, out_view, lanes, TAPS, MIRROR, STRIP)
        filtered = filtered + (tile,)
    tiles: tl.tuple = ()
    for i in tl.static_range(STRIP.rows):
        tiles = tiles + (TAPS(filtered[2 * i : 2 * i + 5], first_row[:, None] + i, out_view[0]),)
    return tiles
