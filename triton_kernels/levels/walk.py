"""Walks each lane down its strip of one level, as drawn in ``geometry.py``.

The loop over rows is not unrolled, since compile time grows faster than a kernel's length.
"""

import triton
import triton.language as tl

from ..pyramid.registers import differences
from . import steps
from .geometry import Place, Plane
from .rows import as_pieces, piece_exists, store_run


@triton.jit
def walk(
    fine: Plane,
    target: Plane,
    mask: Plane,
    coarse: Plane,
    out: Plane,
    place: Place,
    is_top: tl.tensor,
    weight: tl.tensor,
    options: tl.tuple,
    FINISH: tl.constexpr,
    WALK: tl.constexpr,
) -> tl.tuple:
    """Make a strip of one level. Return each lane's sum of FINISH's terms, and that of its mask.

    A descent stores the coarse level, which is the fine one shrunk. An ascent loads it, and if it
    shrinks too, subtracts that times ``weight``. Where ``is_top``, the coarse level is all zeros.
    Given a ``target``, the fine level is ``fine - target``. An ascent multiplies it by ``mask``,
    and a descent gives FINISH the mask's piece in place of ``weight``.

    FINISH takes a piece of the fine level, that of the expanded coarse level, ``weight``,
    ``options``, and the dtypes LEVEL and OUT. It returns what to store in ``out``, and a term.
    """
    LEVEL: tl.constexpr = coarse.origin.dtype.element_ty
    OUT: tl.constexpr = out.origin.dtype.element_ty
    C: tl.constexpr = WALK.channels
    HALO: tl.constexpr = 1 if WALK.expands else 0
    PIECE: tl.constexpr = 2 * WALK.pixels if WALK.aligned else 1
    # Rows from earlier steps: fine ones shrunk along, coarse ones expanded along, and fine ones.
    columns = steps.zeros((WALK.pixels + 2 * HALO) * C, 1, LEVEL, WALK)
    pieces = steps.zeros(2 * WALK.pixels * C // PIECE, PIECE, LEVEL, WALK)
    shrunk, expanded, kept = (columns, columns, columns), (pieces, pieces), (pieces, pieces, pieces)
    total, mask_total, first = pieces[0], pieces[0], 2 * place.column
    factor = mask if WALK.ascends else None
    WEIGHS: tl.constexpr = mask is not None and not WALK.ascends

    start = -2 * HALO - (2 if WALK.shrinks else 0)
    if WALK.tops:  # the top has no filter to fill
        start = tl.where(is_top, -2 if WALK.keeps_rows else 0, start)
    for step in range(start, place.rows):
        row = place.row + step
        ahead = row + HALO
        if WALK.prefetches:
            steps.prefetch_step(fine, target, mask, coarse, step + 1, place, WALK)
        if WEIGHS:  # these are loaded first, so that the filters hide their latency
            masks = steps.load_own_mask(mask, tl.maximum(row, place.row), first, LEVEL, WALK)
        if WALK.shrinks:
            y = 2 * ahead
            odd, odd_run = steps.shrink_along(fine, target, factor, y + 1, place, LEVEL, WALK)
            even, even_run = steps.shrink_along(fine, target, factor, y + 2, place, LEVEL, WALK)
            five = shrunk + (odd, even)
            shrunk, values = five[2:5], steps.shrink_across(five, ahead, fine, LEVEL, WALK)
            if WALK.keeps_rows:
                own, kept = kept[0:2], (kept[2], odd_run, even_run)
        else:  # these rows come from memory, so they must not wait for the coarse one
            y = tl.maximum(row, place.row)
            own = steps.load_own(fine, target, factor, y, first, LEVEL, WALK)

        if not WALK.ascends:
            exists = place.active & (step >= -HALO) & (step < place.rows - HALO)
            exists &= ahead < coarse.height
            if WALK.tops:
                exists &= ~is_top
            run = as_pieces(values[HALO * C : (HALO + WALK.pixels) * C], WALK.pixels, WALK)
            store_run(coarse, ahead, place.column, exists, [x.to(LEVEL) for x in run], WALK)
        elif WALK.shrinks:
            loaded = steps.load_coarse(coarse, ahead, place, WALK)
            values = differences(loaded, [x * weight for x in values])
        else:
            values = steps.load_coarse(coarse, ahead, place, WALK)

        if WALK.expands:
            if WALK.tops:
                values = [tl.where(is_top, 0, x) for x in values]
            three = expanded + (steps.expand_along(values, fine, coarse, place, WALK),)
            expanded = three[1:3]
            if step >= 0:
                if WALK.shrinks and not WALK.keeps_rows:
                    own = steps.load_own(fine, target, factor, row, first, LEVEL, WALK)
                up = steps.expand_across(three, row, fine, coarse, WALK)
                for i in tl.static_range(2):
                    inside = place.active & (2 * row + i < place.stop_row)
                    finished: tl.tuple = ()
                    for j in tl.static_range(len(pieces)):
                        share = masks[i][j] if WEIGHS else weight
                        piece, term = FINISH(own[i][j], up[i][j], share, options, LEVEL, OUT)
                        finished = finished + (piece,)
                        counts = piece_exists(inside, first, j, fine.width, WALK)
                        total += tl.where(counts, term, 0)
                        if WEIGHS:
                            mask_total += tl.where(counts, share, 0)
                    store_run(out, 2 * row + i, first, inside, finished, WALK)
    return tl.sum(total, 1, keep_dims=True), tl.sum(mask_total, 1, keep_dims=True)
