"""Walks each thread down its strip of one level, as drawn in ``geometry.py``.

The loop over rows is not unrolled, since compile time grows faster than a kernel's length.
"""

import triton
import triton.language as tl

from ..stencil.registers import differences, quotients, unless_zero
from . import steps, words
from .geometry import Work
from .rows import as_pieces, store_run


@triton.jit
def walk(work: Work, options: tl.tuple, EPILOGUE: tl.constexpr, CONFIG: tl.constexpr) -> tl.tuple:
    """Make a strip of one level. Return each thread's sum of the epilogue's terms, and of its mask.

    A descent stores the coarse level, which is the fine one shrunk. An ascent loads it, and if it
    shrinks too, subtracts that, times ``options.weight`` if levels have weights. A job of means
    divides either result by the coarse mask. Nothing is expanded onto a pixel that is not usable.

    EPILOGUE takes a piece of the fine level, of the expanded coarse level and of any mask that the
    fine level was not scaled by, and then ``options`` and CONFIG. It returns what to store, and a
    term.
    """
    C: tl.constexpr = CONFIG.channels
    HALO: tl.constexpr = 1 if CONFIG.expands else 0
    LEAD: tl.constexpr = HALO * CONFIG.expanding.reach  # of the coarse row over the result
    PIECE: tl.constexpr = CONFIG.piece
    PIECES: tl.constexpr = 2 * CONFIG.pixels * C // PIECE
    WEIGHS: tl.constexpr = work.mask is not None and CONFIG.expands and not CONFIG.scales_by_mask
    # Rows from earlier steps: fine ones shrunk along, coarse ones expanded along, and fine ones.
    columns = steps.zeros((CONFIG.pixels + HALO * (1 + CONFIG.coarse_run.after)) * C, 1, CONFIG)
    pieces = steps.zeros(PIECES, PIECE, CONFIG)
    shrunk = columns, columns, columns
    expanded = steps.copies(pieces, 1 + CONFIG.expanding.reach)
    kept = steps.copies(pieces, 1 + 2 * CONFIG.expanding.reach)
    total, mask_total, place = pieces[0], pieces[0], work.place
    if work.usable is not None:
        usable = words.with_tail(work.usable, CONFIG)

    start = -HALO - LEAD - (2 if CONFIG.shrinks else 0)
    if CONFIG.has_coarsest:  # that level has no filter to fill
        start = tl.where(work.is_coarsest, -1 - LEAD if CONFIG.keeps_rows else 0, start)
    for step in range(start, place.rows):
        row = place.row + step
        ahead, own_row = row + LEAD, tl.maximum(row, place.row)
        if CONFIG.prefetches:
            steps.prefetch_step(work, step + 1, CONFIG)
        if WEIGHS:  # these are loaded first, so that the filters hide their latency
            pixels = steps.load_mask_pair(work.mask, own_row, place, CONFIG, work.scale)
            masks = steps.for_each_channel(pixels, CONFIG)
        if work.usable is not None:
            flags = steps.load_pair(usable, own_row, place, CONFIG)
        if CONFIG.means:
            divisors = steps.load_divisors(work, ahead, CONFIG)
        if CONFIG.shrinks:
            odd, odd_run = steps.shrink_along(work, 2 * ahead + 1, CONFIG)
            even, even_run = steps.shrink_along(work, 2 * ahead + 2, CONFIG)
            five = shrunk + (odd, even)
            shrunk, values = five[2:5], steps.shrink_across(five, ahead, work.level, CONFIG)
            if CONFIG.keeps_rows:
                own, kept = kept[0] + kept[1], kept[2 : len(kept)] + (odd_run, even_run)
        else:  # these rows come from memory, so they must not wait for the coarse one
            own = steps.load_fine_pair(work, own_row, CONFIG)

        if not CONFIG.ascends:
            if CONFIG.means:
                values = quotients(values, divisors)
            exists = place.active & (step >= -HALO) & (step < place.rows - HALO)
            exists &= ahead < work.coarse.height
            if CONFIG.has_coarsest:
                exists &= ~work.is_coarsest
            run = as_pieces(values[HALO * C : (HALO + CONFIG.pixels) * C], CONFIG.pixels, CONFIG)
            run = [x.to(CONFIG.level) for x in run]
            store_run(work.coarse, ahead, place.column, exists, run, CONFIG)
        elif CONFIG.shrinks:
            loaded = steps.load_coarse(work.coarse, ahead, place, CONFIG)
            if work.weight is not None:
                values = [x * options.weight for x in values]
            values = differences(loaded, values)
            if CONFIG.means:
                values = quotients(values, divisors)
        else:
            values = steps.load_coarse(work.coarse, ahead, place, CONFIG)

        if CONFIG.expands:
            values = steps.unless_coarsest(values, work)
            near = expanded + (steps.expand_along(values, place, work.level, CONFIG),)
            expanded = near[1 : len(near)]
            if step >= 0:
                if CONFIG.shrinks and not CONFIG.keeps_rows:
                    own = steps.load_fine_pair(work, row, CONFIG)
                up = steps.expand_across(near, row, work.level, CONFIG)
                if work.usable is not None:
                    up = unless_zero(up, flags)
                results: tl.tuple = ()
                for i in tl.static_range(2 * PIECES):
                    mask = masks[i] if WEIGHS else None
                    result, term = EPILOGUE(own[i], up[i], mask, options, CONFIG)
                    results = results + (result,)
                    if CONFIG.sums_by is not None:
                        counts = steps.piece_counts(work, row, i, CONFIG)
                        total += tl.where(counts, term, 0)
                        if WEIGHS:
                            mask_total += tl.where(counts, mask, 0)
                if work.out is not None:
                    steps.store_pair(work.out, row, place, results, CONFIG)
                if work.rest is not None:
                    rest = differences(steps.load_pair(work.fine, row, place, CONFIG), results)
                    steps.store_pair(work.rest, row, place, rest, CONFIG)
    return tl.sum(total, 1, keep_dims=True), tl.sum(mask_total, 1, keep_dims=True)
