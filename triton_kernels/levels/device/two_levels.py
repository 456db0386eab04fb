"""Strips that take levels 0 and 1 at once, so that level 1 need not cross memory.

A launch has a part for each level, with that level's operands and constants: the lower and the
upper. Each step makes one row of level 1, and every other step meets a row of level 2:

    descent    2 rows of level 0  ->  1 row of level 1  ->  1/2 row of level 2

    ascent     2 rows of level 0  ->  1 row of level 1       (by a third part, or else loaded)
                                             |
               2 rows of result   <-  1 row of result   <-  1/2 row of result on level 2

The filters and formulas are those of single levels, in the same order, so no bit differs.
"""

import triton
import triton.language as tl

from ...stencil.registers import widen
from . import filters, lanes, rows
from .borders import with_border
from .formulas import apply
from .records import Work
from .walk import narrowed, prefetch, take_in


@triton.jit
def _coarse_row(work: Work, row: tl.tensor, five: tl.tuple, CONFIG: tl.constexpr) -> tl.tuple:
    """Return the columns of a descent's coarse row, from five rows that are narrowed."""
    COARSE: tl.constexpr = CONFIG.coarse
    shared = [rows.load_coarse(work, row, x, CONFIG) for x in COARSE.early]
    down = filters.downsample_y(five, row, work.level, CONFIG)
    return apply(COARSE, [down] + shared, work.per_plane)


@triton.jit
def _five_rows(work: Work, row: tl.tensor, three: tl.tuple, CONFIG: tl.constexpr) -> tl.tuple:
    """Return the narrowed rows under that coarse one, given the first three."""
    odd, _ = take_in(work, 2 * row + 1, CONFIG)
    even, _ = take_in(work, 2 * row + 2, CONFIG)
    return three + (odd, even)


@triton.jit
def descend(lower: Work, upper: Work, LOWER: tl.constexpr, UPPER: tl.constexpr) -> None:
    """Make a strip of level 2, and one of level 1 unless nothing will read that."""
    N: tl.constexpr = UPPER.pixels * UPPER.access.channels
    WINDOW: tl.constexpr = UPPER.down_window
    three, four = (rows.zeros(2 * N, 1, LOWER),) * 3, rows.zeros(4 * N, 1, UPPER)
    place = lower.place
    for step in range(-4, place.rows + 1):
        row = place.row + step
        if LOWER.prefetches:
            prefetch(lower, step + 1, 0, LOWER)
        five = _five_rows(lower, row, three, LOWER)
        three, level_1 = five[2:5], _coarse_row(lower, row, five, LOWER)
        if LOWER.stores_coarse:
            rows.store_coarse(lower, row, (step >= 0) & (step < place.rows), level_1, LOWER)
        window = four + narrowed(upper, row, level_1, UPPER)
        four = window[N : 5 * N]
        if (step > 0) & (step & 1 == 0):
            if not WINDOW.taps.adjoint:
                window = with_border(window, row - 2, upper.level.height, WINDOW)
            above = (row >> 1) - 1
            every = [window[k * N : (k + 1) * N] for k in (0, 1, 2, 3, 4)]
            level_2 = _coarse_row(upper, above, every, UPPER)
            rows.store_coarse(upper, above, above >= 0, level_2, UPPER)


@triton.jit
def _widened(columns: tl.tuple, work: Work, CONFIG: tl.constexpr) -> tl.tuple:
    """Return a row of each coarse input, upsampled along x and joined, from their columns."""
    joined: tl.tuple = ()
    for i in tl.static_range(len(columns)):
        joined = joined + filters.upsample_x(columns[i], work, CONFIG)
    return joined


@triton.jit
def _carried(
    fine: tl.tuple, results: tl.tuple, SOURCE: tl.constexpr, LOWER: tl.constexpr
) -> tl.tuple:
    """Return the columns of a row of level 1 and their halo, as if it were stored and loaded."""
    RUN: tl.constexpr = LOWER.coarse_run
    if SOURCE < 0:
        pieces = fine
    else:
        pieces = results if LOWER.results == 1 else [x[SOURCE] for x in results]
        pieces = [widen(x.to(LOWER.level)) for x in pieces]
    return lanes.with_halo(rows.as_columns(pieces), RUN)


@triton.jit
def ascend(
    lower: Work,
    upper: Work,
    descent: Work,
    LOWER: tl.constexpr,
    UPPER: tl.constexpr,
    DESCENT: tl.constexpr,
) -> None:
    """Make a strip of level 0. With a DESCENT, that makes the first input's level 1 again."""
    EMIT_0: tl.constexpr = LOWER.emit
    EMIT_1: tl.constexpr = UPPER.emit
    C: tl.constexpr = LOWER.access.channels
    # The pieces in a row of one input, and of all coarse ones, on levels 0 and 1.
    N_0: tl.constexpr = 2 * LOWER.pixels * C // LOWER.access.piece
    N_1: tl.constexpr = 2 * UPPER.pixels * C // UPPER.access.piece
    ALL_0: tl.constexpr = N_0 * len(LOWER.coarse_places)
    ALL_1: tl.constexpr = N_1 * len(LOWER.coarse_places)
    # Rows from earlier steps: narrowed, widened on both levels, and an upsampled odd one.
    three = (rows.zeros(LOWER.pixels * C, 1, LOWER),) * 3
    wide_0 = (rows.zeros(ALL_0, LOWER.access.piece, LOWER),) * 2
    odds = rows.zeros(ALL_1, UPPER.access.piece, UPPER)
    wide_1, place = (odds,) * 2, lower.place
    for step in range(-5, place.rows):
        row = place.row + step
        ahead = row + 1
        if LOWER.prefetches:
            prefetch(lower, step + 1, 1, LOWER)
            prefetch(upper, (step >> 1) + 2, 1, UPPER)
            if DESCENT is not None:
                prefetch(descent, step + 1, 1, DESCENT)
        level_2 = [rows.load_coarse(upper, (ahead >> 1) + 1, x, UPPER) for x in UPPER.coarse_inputs]
        of_emit_1 = [rows.load_row(upper, tl.maximum(ahead, 0), x, UPPER) for x in EMIT_1.early]
        own_row = tl.maximum(row, place.row)
        of_emit_0 = [rows.load_pair(lower, own_row, x, LOWER) for x in EMIT_0.early]
        if DESCENT is None:
            fine = rows.load_row(upper, tl.maximum(ahead, 0), UPPER.inputs[0], UPPER)
        else:
            five = _five_rows(descent, ahead, three, DESCENT)
            three, fine = five[2:5], _coarse_row(descent, ahead, five, DESCENT)
            fine = rows.as_pieces(fine, UPPER.access.piece)

        ups = odds
        if step & 1 == 1:
            near = wide_1 + (_widened(level_2, upper, UPPER),)
            pair = filters.upsample_y(near, ahead >> 1, upper.level, UPPER)
            wide_1, ups, odds = near[1:3], pair[0:ALL_1], pair[ALL_1 : 2 * ALL_1]
        runs = [fine] + [ups[k * N_1 : (k + 1) * N_1] for k in LOWER.coarse_places] + of_emit_1
        results = apply(EMIT_1, runs, upper.per_plane)
        level_1 = [_carried(fine, results, x, LOWER) for x in LOWER.carried]
        three_0 = wide_0 + (_widened(level_1, lower, LOWER),)
        wide_0 = three_0[1:3]
        if step >= 0:
            pair_0 = filters.upsample_y(three_0, row, lower.level, LOWER)
            evens, later = pair_0[0:ALL_0], pair_0[ALL_0 : 2 * ALL_0]
            runs_0 = [
                evens[k * N_0 : (k + 1) * N_0] + later[k * N_0 : (k + 1) * N_0]
                for k in LOWER.coarse_places
            ]
            runs_0 = runs_0 + of_emit_0
            runs_0 = runs_0 + [rows.load_pair(lower, row, x, LOWER) for x in EMIT_0.inputs]
            rows.store_results(lower, row, apply(EMIT_0, runs_0, lower.per_plane), LOWER)
