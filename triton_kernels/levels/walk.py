"""Walks each lane down its strip of one level, as drawn in ``geometry.py``.

The loop over rows is not unrolled, since compile time grows faster than a kernel's length. Rows are
filtered along their length first, as the single filters do, so floats get the same bits.
"""

import triton
import triton.language as tl

from ..pyramid import taps
from ..pyramid.registers import differences, widen
from .geometry import Place, Plane
from .rows import as_pieces, load_run, mirrored, piece_exists, replaced, store_run, window


@triton.jit
def _load_fine(
    fine: Plane,
    target: Plane,
    row: tl.tensor,
    first: tl.tensor,
    exists: tl.tensor,
    BEFORE: tl.constexpr,
    AFTER: tl.constexpr,
    LEVEL: tl.constexpr,
    WALK: tl.constexpr,
) -> tl.tuple:
    COUNT: tl.constexpr = 2 * WALK.pixels
    pieces = load_run(fine, row, first, exists, BEFORE, COUNT, AFTER, LEVEL, WALK)
    if target is not None:
        others = load_run(target, row, first, exists, BEFORE, COUNT, AFTER, LEVEL, WALK)
        pieces = differences(pieces, others)
    return pieces


@triton.jit
def _shrink_along(
    fine: Plane, target: Plane, coarse: Plane, row: tl.tensor, place: Place, WALK: tl.constexpr
) -> tl.tuple:
    """Load a fine row, and filter it into the columns of the coarse run and its halo."""
    HALO: tl.constexpr = 1 if WALK.expands else 0
    BEFORE: tl.constexpr = 2 + 2 * HALO
    AFTER: tl.constexpr = 1 + 2 * HALO
    LEVEL: tl.constexpr = coarse.origin.dtype.element_ty
    C: tl.constexpr = WALK.channels
    first = 2 * place.column
    row, exists = taps.border(row, fine.height, MIRROR=not WALK.adjoint)
    pieces = _load_fine(
        fine, target, row, first, exists if WALK.adjoint else None, BEFORE, AFTER, LEVEL, WALK
    )
    values = window(pieces, BEFORE, 2 * WALK.pixels, AFTER, WALK)
    if WALK.aligned and not WALK.adjoint:
        values = mirrored(values, first, fine.width, BEFORE, 2 * WALK.pixels, WALK)
    filtered: tl.tuple = ()
    for i in tl.static_range(WALK.pixels + 2 * HALO):
        column = place.column + (i - HALO)
        for j in tl.static_range(2 * i * C, (2 * i + 1) * C):
            five = values[j : j + 4 * C + 1 : C]
            filtered = filtered + (_shrink(five, column, coarse.width, WALK),)
    return filtered


@triton.jit
def _shrink(five: tl.tuple, i: tl.tensor, n: tl.tensor, WALK: tl.constexpr) -> tl.tensor:
    return taps.up_adjoint(five, i, n) if WALK.adjoint else taps.down(five, i, n)


@triton.jit
def _expand(three: tl.tuple, i: tl.tensor, n: tl.tensor, WALK: tl.constexpr) -> tl.tuple:
    return taps.down_adjoint(*three, i, n) if WALK.adjoint else taps.up(*three, i, n)


@triton.jit
def _as_stored(total: tl.tensor, SHIFT: tl.constexpr, LEVEL: tl.constexpr) -> tl.tensor:
    """A filter's sum is rounded as if it had been stored, so that fusing changes no bit."""
    if LEVEL.is_floating():
        total = widen(total.to(LEVEL))
    return taps.rounded(total, SHIFT, HALF_EVEN=False)


@triton.jit
def _shrink_across(rows: tl.tuple, row: tl.tensor, coarse: Plane, WALK: tl.constexpr) -> tl.tuple:
    values: tl.tuple = ()
    for i in tl.static_range(len(rows[0])):
        five = rows[0][i], rows[1][i], rows[2][i], rows[3][i], rows[4][i]
        total = _shrink(five, row, coarse.height, WALK)
        values = values + (_as_stored(total, 8, coarse.origin.dtype.element_ty),)
    return values


@triton.jit
def _load_coarse(
    coarse: Plane, row: tl.tensor, place: Place, is_top: tl.tensor, WALK: tl.constexpr
) -> tl.tuple:
    row = tl.minimum(tl.maximum(row, 0), coarse.height - 1)
    LEVEL: tl.constexpr = coarse.origin.dtype.element_ty
    pieces = load_run(
        coarse,
        row,
        place.column,
        None if is_top is None else ~is_top,
        1,
        WALK.pixels,
        1,
        LEVEL,
        WALK,
    )
    return window(pieces, 1, WALK.pixels, 1, WALK)


@triton.jit
def _expand_along(
    values: tl.tuple, fine: Plane, coarse: Plane, place: Place, WALK: tl.constexpr
) -> tl.tuple:
    """Filter a coarse run and its halo into the pieces of a fine run."""
    C: tl.constexpr = WALK.channels
    if not WALK.adjoint:  # pyrUp repeats the last column, and mirrors the first
        for i in tl.static_range(WALK.pixels if WALK.aligned else 1, WALK.pixels + 1):
            values = replaced(values, place.column + i >= coarse.width, i + 1, i, WALK)
        values = replaced(values, place.column == 0, 0, 2, WALK)
    filtered: tl.tuple = ()
    for i in tl.static_range(WALK.pixels):
        evens: tl.tuple = ()
        odds: tl.tuple = ()
        for j in tl.static_range(i * C, (i + 1) * C):
            even, odd = _expand(values[j : j + 2 * C + 1 : C], place.column + i, fine.width, WALK)
            evens, odds = evens + (even,), odds + (odd,)
        filtered = filtered + evens + odds
    return as_pieces(filtered, 2 * WALK.pixels, WALK)


@triton.jit
def _expand_across(
    rows: tl.tuple, row: tl.tensor, fine: Plane, coarse: Plane, WALK: tl.constexpr
) -> tl.tuple:
    """The pieces of fine rows ``2 * row`` and ``2 * row + 1``."""
    LEVEL: tl.constexpr = coarse.origin.dtype.element_ty
    evens: tl.tuple = ()
    odds: tl.tuple = ()
    for i in tl.static_range(len(rows[0])):
        before, centre, after = rows[0][i], rows[1][i], rows[2][i]
        if not WALK.adjoint:
            after = tl.where(row + 1 < coarse.height, after, centre)
            before = tl.where(row > 0, before, after)
        even, odd = _expand((before, centre, after), row, fine.height, WALK)
        evens, odds = evens + (_as_stored(even, 6, LEVEL),), odds + (_as_stored(odd, 6, LEVEL),)
    return evens, odds


@triton.jit
def _zeros(
    COUNT: tl.constexpr, WIDTH: tl.constexpr, LEVEL: tl.constexpr, WALK: tl.constexpr
) -> tl.tuple:
    zero = widen(tl.zeros((WALK.lanes, WIDTH), LEVEL))
    zeros: tl.tuple = ()
    for _ in tl.static_range(COUNT):
        zeros = zeros + (zero,)
    return zeros


@triton.jit
def walk(
    fine: Plane,
    target: Plane,
    coarse: Plane,
    out: Plane,
    place: Place,
    is_top: tl.tensor,
    weight: tl.tensor,
    options: tl.tuple,
    FINISH: tl.constexpr,
    WALK: tl.constexpr,
) -> tl.tensor:
    """Make a strip of one level, and return each lane's sum of the terms that FINISH gave.

    A descent stores the coarse level, which is the fine one shrunk. An ascent loads it, and if it
    shrinks too, subtracts that times ``weight``. Where ``is_top``, the coarse level is all zeros.
    Given a ``target``, the fine level is ``fine - target``.

    FINISH takes a piece of the fine level, that of the expanded coarse level, ``weight``,
    ``options``, and the dtypes LEVEL and OUT. It returns what to store in ``out``, and a term.
    """
    LEVEL: tl.constexpr = coarse.origin.dtype.element_ty
    C: tl.constexpr = WALK.channels
    HALO: tl.constexpr = 1 if WALK.expands else 0
    PIECE: tl.constexpr = 2 * WALK.pixels if WALK.aligned else 1
    PIECES: tl.constexpr = 2 * WALK.pixels * C // PIECE
    WARM_UP: tl.constexpr = 2 * HALO + (2 if WALK.shrinks else 0)
    narrowed = _zeros((WALK.pixels + 2 * HALO) * C, 1, LEVEL, WALK)
    widened = _zeros(PIECES, PIECE, LEVEL, WALK)
    fine_rows, coarse_rows, total = (narrowed, narrowed, narrowed), (widened, widened), widened[0]
    first = 2 * place.column

    for step in range(-WARM_UP, place.rows):
        row = place.row + step
        ahead = row + HALO
        # Every load comes before the first store, or the compiler could not overlap them.
        if WALK.expands:
            own: tl.tuple = ()
            for i in tl.static_range(2):
                y = tl.minimum(2 * tl.maximum(row, place.row) + i, fine.height - 1)
                own = own + (_load_fine(fine, target, y, first, None, 0, 0, LEVEL, WALK),)
        if WALK.shrinks:
            five = fine_rows
            for i in tl.static_range(1, 3):
                five = five + (_shrink_along(fine, target, coarse, 2 * ahead + i, place, WALK),)
            fine_rows, values = five[2:5], _shrink_across(five, ahead, coarse, WALK)

        if not WALK.ascends:
            exists = place.active & (step >= -HALO) & (step < place.rows - HALO)
            exists &= ahead < coarse.height
            if is_top is not None:
                exists &= ~is_top
            run = as_pieces(values[HALO * C : (HALO + WALK.pixels) * C], WALK.pixels, WALK)
            store_run(coarse, ahead, place.column, exists, [x.to(LEVEL) for x in run], WALK)
        elif WALK.shrinks:
            loaded = _load_coarse(coarse, ahead, place, is_top, WALK)
            values = differences(loaded, [x * weight for x in values])
        else:
            values = _load_coarse(coarse, ahead, place, is_top, WALK)

        if WALK.expands:
            if is_top is not None:
                values = [tl.where(is_top, 0, x) for x in values]
            three = coarse_rows + (_expand_along(values, fine, coarse, place, WALK),)
            coarse_rows = three[1:3]
            if step >= 0:
                expanded = _expand_across(three, row, fine, coarse, WALK)
                for i in tl.static_range(2):
                    inside = place.active & (2 * row + i < fine.height)
                    total = _finish_row(
                        own[i],
                        expanded[i],
                        total,
                        out,
                        2 * row + i,
                        first,
                        inside,
                        weight,
                        options,
                        FINISH,
                        LEVEL,
                        WALK,
                    )
    return tl.sum(total, 1, keep_dims=True)


@triton.jit
def _finish_row(
    own: tl.tuple,
    expanded: tl.tuple,
    total: tl.tensor,
    out: Plane,
    row: tl.tensor,
    first: tl.tensor,
    exists: tl.tensor,
    weight: tl.tensor,
    options: tl.tuple,
    FINISH: tl.constexpr,
    LEVEL: tl.constexpr,
    WALK: tl.constexpr,
) -> tl.tensor:
    pieces: tl.tuple = ()
    for i in tl.static_range(len(own)):
        piece, term = FINISH(
            own[i], expanded[i], weight, options, LEVEL, out.origin.dtype.element_ty
        )
        pieces = pieces + (piece,)
        total += tl.where(piece_exists(exists, first, i, out.width, WALK), term, 0)
    store_run(out, row, first, exists, pieces, WALK)
    return total
