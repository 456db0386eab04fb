"""The parts of one step of a walk: loading rows, and filtering along and across them.

Rows are filtered along their length first, as in the single filters, so floats get the same bits.
"""

import triton
import triton.language as tl

from ..pyramid import taps
from ..pyramid.registers import differences, products, widen
from .geometry import Place, Plane
from .rows import as_pieces, load_run, mirrored, prefetch, replaced, window


@triton.jit
def zeros(
    COUNT: tl.constexpr, WIDTH: tl.constexpr, LEVEL: tl.constexpr, WALK: tl.constexpr
) -> tl.tuple:
    zero = widen(tl.zeros((WALK.lanes, WIDTH), LEVEL))
    found: tl.tuple = ()
    for _ in tl.static_range(COUNT):
        found = found + (zero,)
    return found


@triton.jit
def _load_fine(
    fine: Plane,
    target: Plane,
    row: tl.tensor,
    first: tl.tensor,
    BEFORE: tl.constexpr,
    AFTER: tl.constexpr,
    LEVEL: tl.constexpr,
    WALK: tl.constexpr,
) -> tl.tuple:
    COUNT: tl.constexpr = 2 * WALK.pixels
    pieces = load_run(fine, row, first, BEFORE, COUNT, AFTER, LEVEL, WALK)
    if target is not None:
        others = load_run(target, row, first, BEFORE, COUNT, AFTER, LEVEL, WALK)
        pieces = differences(pieces, others)
    return pieces


@triton.jit
def _load_mask(
    mask: Plane,
    row: tl.tensor,
    first: tl.tensor,
    BEFORE: tl.constexpr,
    AFTER: tl.constexpr,
    LEVEL: tl.constexpr,
    WALK: tl.constexpr,
) -> tl.tuple:
    """The pixels of a run and its halo. A lane's channels share one plane of the mask."""
    COUNT: tl.constexpr = 2 * WALK.pixels
    MASK_WALK: tl.constexpr = WALK.mask
    pieces = load_run(mask, row, first, BEFORE, COUNT, AFTER, LEVEL, MASK_WALK)
    return window(pieces, BEFORE, COUNT, AFTER, MASK_WALK)


@triton.jit
def _repeated(pixels: tl.tuple, WALK: tl.constexpr) -> tl.tuple:
    columns: tl.tuple = ()
    for i in tl.static_range(len(pixels)):
        for _ in tl.static_range(WALK.channels):
            columns = columns + (pixels[i],)
    return columns


@triton.jit
def for_each_channel(pixels: tl.tuple, WALK: tl.constexpr) -> tl.tuple:
    """From the pixels of whole runs of a mask, the pieces that match an image's."""
    return as_pieces(_repeated(pixels, WALK), 2 * WALK.pixels, WALK)


@triton.jit
def load_mask_pixels(
    mask: Plane, row: tl.tensor, first: tl.tensor, LEVEL: tl.constexpr, WALK: tl.constexpr
) -> tl.tuple:
    """A lane's run of row ``2 * row``, and then that of row ``2 * row + 1``."""
    pixels: tl.tuple = ()
    for i in tl.static_range(2):
        y = tl.minimum(2 * row + i, mask.height - 1)
        pixels = pixels + _load_mask(mask, y, first, 0, 0, LEVEL, WALK)
    return pixels


@triton.jit
def load_own_mask(
    mask: Plane, row: tl.tensor, first: tl.tensor, LEVEL: tl.constexpr, WALK: tl.constexpr
) -> tl.tuple:
    """The pieces that match those of `load_own`."""
    pieces = for_each_channel(load_mask_pixels(mask, row, first, LEVEL, WALK), WALK)
    return pieces[0 : len(pieces) // 2], pieces[len(pieces) // 2 : len(pieces)]


@triton.jit
def load_own(
    fine: Plane,
    target: Plane,
    mask: Plane,
    row: tl.tensor,
    first: tl.tensor,
    LEVEL: tl.constexpr,
    WALK: tl.constexpr,
) -> tl.tuple:
    """A lane's run of fine rows ``2 * row`` and ``2 * row + 1``."""
    rows: tl.tuple = ()
    for i in tl.static_range(2):
        y = tl.minimum(2 * row + i, fine.height - 1)
        rows = rows + (_load_fine(fine, target, y, first, 0, 0, LEVEL, WALK),)
    if mask is not None:
        masks = load_own_mask(mask, row, first, LEVEL, WALK)
        rows = products(rows[0], masks[0]), products(rows[1], masks[1])
    return rows


@triton.jit
def shrink_along(
    fine: Plane,
    target: Plane,
    mask: Plane,
    row: tl.tensor,
    place: Place,
    LEVEL: tl.constexpr,
    WALK: tl.constexpr,
) -> tl.tuple:
    """Load a fine row. Return the columns of the coarse run and its halo, and the run as loaded."""
    HALO: tl.constexpr = 1 if WALK.expands else 0
    BEFORE: tl.constexpr = 2 + 2 * HALO
    COUNT: tl.constexpr = 2 * WALK.pixels
    AFTER: tl.constexpr = 1 + 2 * HALO
    C: tl.constexpr = WALK.channels
    first = 2 * place.column
    row, _ = taps.border(row, fine.height, MIRROR=True)
    pieces = _load_fine(fine, target, row, first, BEFORE, AFTER, LEVEL, WALK)
    values = window(pieces, BEFORE, COUNT, AFTER, WALK)
    OWN: tl.constexpr = BEFORE * C // pieces[0].shape[1]
    own = pieces[OWN : OWN + (C if WALK.aligned else COUNT)]
    if mask is not None:
        factors = _load_mask(mask, row, first, BEFORE, AFTER, LEVEL, WALK)
        values = products(values, _repeated(factors, WALK))
        own = as_pieces(values[BEFORE * C : (BEFORE + COUNT) * C], COUNT, WALK)
    # An adjoint gives no weight to what lies past a border, but a NaN from afar would still spread.
    if WALK.aligned and not (WALK.adjoint and fine.origin.dtype.element_ty.is_int()):
        values = mirrored(values, first, fine.width, BEFORE, COUNT, WALK)
    filtered: tl.tuple = ()
    for i in tl.static_range(WALK.pixels + 2 * HALO):
        column = place.column + (i - HALO)
        for j in tl.static_range(2 * i * C, (2 * i + 1) * C):
            five = values[j : j + 4 * C + 1 : C]
            filtered = filtered + (_shrink(five, column, fine.width, WALK),)
    return filtered, own


@triton.jit
def _shrink(five: tl.tuple, i: tl.tensor, n: tl.tensor, WALK: tl.constexpr) -> tl.tensor:
    return taps.mirrored_up_adjoint(five, i, n) if WALK.adjoint else taps.down(five, i, n)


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
def shrink_across(
    rows: tl.tuple, row: tl.tensor, fine: Plane, LEVEL: tl.constexpr, WALK: tl.constexpr
) -> tl.tuple:
    values: tl.tuple = ()
    for i in tl.static_range(len(rows[0])):
        five = rows[0][i], rows[1][i], rows[2][i], rows[3][i], rows[4][i]
        values = values + (_as_stored(_shrink(five, row, fine.height, WALK), 8, LEVEL),)
    return values


@triton.jit
def load_coarse(coarse: Plane, row: tl.tensor, place: Place, WALK: tl.constexpr) -> tl.tuple:
    LEVEL: tl.constexpr = coarse.origin.dtype.element_ty
    row = tl.minimum(tl.maximum(row, 0), coarse.height - 1)
    pieces = load_run(coarse, row, place.column, 1, WALK.pixels, 1, LEVEL, WALK)
    return window(pieces, 1, WALK.pixels, 1, WALK)


@triton.jit
def expand_along(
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
def expand_across(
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
def prefetch_step(
    fine: Plane,
    target: Plane,
    mask: Plane,
    coarse: Plane,
    step: tl.tensor,
    place: Place,
    WALK: tl.constexpr,
) -> None:
    """Prefetch what that step will load. A longer lead is evicted before it is used."""
    row = place.row + tl.minimum(step, place.rows - 1)
    ahead = row + (1 if WALK.expands else 0)
    MASK_WALK: tl.constexpr = WALK.mask
    first_row = 2 * ahead + 1 if WALK.shrinks else 2 * tl.maximum(row, place.row)
    for i in tl.static_range(2):
        prefetch(fine, first_row + i, 2 * place.column, 2 * WALK.pixels, WALK)
        if target is not None:
            prefetch(target, first_row + i, 2 * place.column, 2 * WALK.pixels, WALK)
        if mask is not None:
            y = first_row if WALK.ascends else 2 * tl.maximum(row, place.row)
            prefetch(mask, y + i, 2 * place.column, 2 * WALK.pixels, MASK_WALK)
    if WALK.ascends:
        prefetch(coarse, ahead, place.column, WALK.pixels, WALK)
