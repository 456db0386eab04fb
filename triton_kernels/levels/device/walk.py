"""The usual way to make a strip: each thread walks down its rows, and keeps what it needs again.

A thread owns a run of the coarse level's columns. Each step takes in two fine rows, and gives one
coarse row and two rows of the result:

    fine rows                    coarse rows                  result rows
    2y    k k k k k k k          y-1   k k k
    2y+1  k k k k k k k          y     k k k    upsample      2y     . # # .
    2y+2  k k k k k k k    ->    y+1   h # h       ->         2y+1   . # # .
    2y+3  h h h # # h h  downsample
    2y+4  h h h # # h h                         # the thread's own    h its halo
                                                k kept in registers from earlier steps

Each thread that needs the halo of a coarse row computes it again, so threads exchange nothing.
A walk starts a few steps above its strip, to fill the registers. The loop is not unrolled, since
compile time grows faster than a kernel's length.
"""

import triton
import triton.language as tl

from ...stencil.taps import source_index
from . import filters, lanes, rows
from .formulas import apply
from .records import Sizes, Work


@triton.jit
def _load_fine(
    work: Work, row: tl.tensor, INPUT: tl.constexpr, CONFIG: tl.constexpr, AS_COLUMNS: tl.constexpr
) -> tl.tuple:
    RUN: tl.constexpr = CONFIG.loaded_run
    TAPS: tl.constexpr = CONFIG.down_y
    source = source_index(row, work.level.height, TAPS)
    pieces = rows.load_run(work, source, 2 * work.place.column, RUN, INPUT)
    return rows.window(pieces, RUN, INPUT) if AS_COLUMNS else pieces


@triton.jit
def narrowed(work: Work, row: tl.tensor, fine: tl.tuple, CONFIG: tl.constexpr) -> tl.tuple:
    """Return the columns of a fine row's `loaded_run`, weighed and downsampled along x."""
    WEIGH: tl.constexpr = CONFIG.weigh
    RUN: tl.constexpr = CONFIG.down_run
    runs = [fine] + [_load_fine(work, row, x, CONFIG, AS_COLUMNS=True) for x in WEIGH.inputs]
    columns = apply(WEIGH, runs, work.per_plane)
    if CONFIG.exchanges:
        columns = lanes.with_halo(columns, RUN)
    return filters.downsample_x(columns, row, work, CONFIG)


@triton.jit
def take_in(work: Work, row: tl.tensor, CONFIG: tl.constexpr) -> tl.tuple:
    """Load a fine row. Return it `narrowed`, and the pieces of the thread's own run."""
    LOAD: tl.constexpr = CONFIG.load
    RUN: tl.constexpr = CONFIG.loaded_run
    C: tl.constexpr = CONFIG.access.channels
    PIECE: tl.constexpr = CONFIG.access.piece
    # Only columns can line a shared input up with the others, but pieces compile more quickly.
    runs = [_load_fine(work, row, x, CONFIG, LOAD.reads_shared) for x in LOAD.inputs]
    fine = apply(LOAD, runs, work.per_plane)
    if LOAD.reads_shared:
        own = rows.as_pieces(fine[RUN.before * C : (RUN.before + RUN.length) * C], PIECE)
    else:
        IMAGE: tl.constexpr = LOAD.inputs[0]
        OWN: tl.constexpr = RUN.before * C // fine[0].shape[1]
        own, fine = fine[OWN : OWN + RUN.length * C // PIECE], rows.window(fine, RUN, IMAGE)
    return narrowed(work, row, fine, CONFIG), own


@triton.jit
def _load_own(work: Work, row: tl.tensor, CONFIG: tl.constexpr) -> tl.tuple:
    """Return the fine level's pieces in a pair of rows, with no halo."""
    LOAD: tl.constexpr = CONFIG.load
    return apply(LOAD, [rows.load_pair(work, row, x, CONFIG) for x in LOAD.inputs], work.per_plane)


@triton.jit
def prefetch(work: Work, step: tl.tensor, LEAD: tl.constexpr, CONFIG: tl.constexpr) -> None:
    """Prefetch what that step will load. What is fetched sooner is evicted before it is used."""
    row = work.place.row + tl.minimum(step, work.place.rows - 1)
    ahead, own_row = row + LEAD, 2 * tl.maximum(row, work.place.row)
    for i in tl.static_range(2):
        for k in tl.static_range(len(work.inputs)):
            if not CONFIG.inputs[k].is_fetched:
                pass
            elif not CONFIG.inputs[k].is_coarse:
                first = 2 * ahead + 1 if CONFIG.inputs[k].is_downsampled else own_row
                rows.prefetch(work, first + i, CONFIG.inputs[k], CONFIG)
            elif i == 1:
                rows.prefetch(work, ahead, CONFIG.inputs[k], CONFIG)


@triton.jit
def _plus_terms(
    totals: tl.tuple, results: tl.tuple, row: tl.tensor, work: Work, CONFIG: tl.constexpr
) -> tl.tuple:
    """Return the running sums, with the terms of a pair of rows added where they are pixels."""
    COUNT: tl.constexpr = len(results) // 2
    EACH: tl.constexpr = COUNT // (2 * CONFIG.pixels)  # the pieces in a pixel, if the run is ragged
    place = work.place
    for y in tl.static_range(2):
        for i in tl.static_range(COUNT):
            exists = place.active & (2 * row + y < place.stop_row)
            if not CONFIG.access.whole_runs:
                if i >= EACH:
                    exists &= 2 * place.column + i // EACH < work.level.width
                if CONFIG.access.whole_pixels:
                    exists &= i // EACH >= 2 * place.overlap
            added: tl.tuple = ()
            for k in tl.static_range(len(totals)):
                term = results[y * COUNT + i][CONFIG.sums[k]]
                added = added + (totals[k] + tl.where(exists, term, 0),)
            totals = added
    return totals


@triton.jit
def walk(work: Work, sizes: Sizes, CONFIG: tl.constexpr) -> tl.tuple:
    """Make a strip of one level by the job's formulas. Return each thread's part of its sums."""
    COARSE: tl.constexpr = CONFIG.coarse
    EMIT: tl.constexpr = CONFIG.emit
    COARSE_RUN: tl.constexpr = CONFIG.coarse_run
    C: tl.constexpr = CONFIG.access.channels
    PIECE: tl.constexpr = CONFIG.access.piece
    SIDE: tl.constexpr = 1 if CONFIG.keeps_halo else 0
    HALO: tl.constexpr = 1 if CONFIG.upsamples else 0
    LEAD: tl.constexpr = HALO * CONFIG.up_y.reach  # of the coarse row over the result
    # Rows from earlier steps: downsampled along x, upsampled along x, and fine ones as loaded.
    columns = rows.zeros((CONFIG.pixels + SIDE * (1 + COARSE_RUN.after)) * C, 1, CONFIG)
    pieces = rows.zeros(2 * CONFIG.pixels * C // PIECE, PIECE, CONFIG)
    narrow, wide = (columns,) * 3, (pieces,) * int(1 + CONFIG.up_y.reach)
    kept = (pieces,) * int(1 + 2 * CONFIG.up_y.reach)
    totals, place = rows.zeros(len(CONFIG.sums), PIECE, CONFIG), work.place

    start = -HALO - LEAD - (2 if CONFIG.downsamples else 0)
    if CONFIG.has_coarsest:  # that level has no filter to fill
        start = tl.where(work.level.is_coarsest, -1 - LEAD if CONFIG.keeps_rows else 0, start)
    for step in range(start, place.rows):
        row = place.row + step
        ahead, own_row = row + LEAD, tl.maximum(row, place.row)
        if CONFIG.prefetches:
            prefetch(work, step + 1, LEAD, CONFIG)
        of_emit = [rows.load_pair(work, own_row, x, CONFIG) for x in EMIT.early]
        of_coarse = [rows.load_coarse(work, ahead, x, CONFIG) for x in COARSE.early]
        if CONFIG.downsamples:
            odd, odd_run = take_in(work, 2 * ahead + 1, CONFIG)
            even, even_run = take_in(work, 2 * ahead + 2, CONFIG)
            five = narrow + (odd, even)
            narrow = five[2:5]
            of_coarse = [filters.downsample_y(five, ahead, work.level, CONFIG)] + of_coarse
            if CONFIG.keeps_rows:
                fine, kept = kept[0] + kept[1], kept[2 : len(kept)] + (odd_run, even_run)
        else:  # these rows come from memory, so they must not wait for the coarse one
            fine = _load_own(work, own_row, CONFIG)
        of_coarse = of_coarse + [rows.load_coarse(work, ahead, x, CONFIG) for x in COARSE.inputs]
        coarse = apply(COARSE, of_coarse, work.per_plane)

        if not CONFIG.ascends:
            is_own = (step >= -HALO) & (step < place.rows - HALO)
            if CONFIG.has_coarsest:
                is_own &= ~work.level.is_coarsest
            run = coarse[SIDE * C : (SIDE + CONFIG.pixels) * C]
            rows.store_coarse(work, ahead, is_own, run, CONFIG)

        if CONFIG.upsamples:
            coarse = filters.unless_coarsest(coarse, work.level, CONFIG)
            if not CONFIG.keeps_halo:
                coarse = lanes.with_halo(coarse, COARSE_RUN)
            near = wide + (filters.upsample_x(coarse, work, CONFIG),)
            wide = near[1 : len(near)]
            if step >= 0:
                if CONFIG.downsamples and not CONFIG.keeps_rows:
                    fine = _load_own(work, row, CONFIG)
                runs = [fine, filters.upsample_y(near, row, work.level, CONFIG)] + of_emit
                runs = runs + [rows.load_pair(work, row, x, CONFIG) for x in EMIT.inputs]
                results = apply(EMIT, runs, work.per_plane)
                if CONFIG.sums_per is not None:
                    totals = _plus_terms(totals, results, row, work, CONFIG)
                rows.store_results(work, row, results, CONFIG)
    return [tl.sum(x, 1, keep_dims=True) for x in totals]
