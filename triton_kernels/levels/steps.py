"""The parts of one step of a walk: loading rows, and filtering along and across them.

Rows are filtered along their length first, as in the single filters, so floats get the same bits.
"""

import torch
import triton
import triton.language as tl

from ..._core.blends import USABLE_BELOW
from ..stencil import taps
from ..stencil.registers import differences, products, unless_zero, widen
from .geometry import Level, Place, Plane, Work
from .rows import (
    as_columns,
    as_pieces,
    load_run,
    piece_exists,
    prefetch,
    replaced,
    store_run,
    window,
    with_border,
    with_zero_border,
)

_USABLE_32, _USABLE_64 = (tl.constexpr(USABLE_BELOW[x]) for x in (torch.float32, torch.float64))


@triton.jit
def copies(item: tl.tuple, COUNT: tl.constexpr) -> tl.tuple:
    found: tl.tuple = ()
    for _ in tl.static_range(COUNT):
        found = found + (item,)
    return found


@triton.jit
def zeros(COUNT: tl.constexpr, WIDTH: tl.constexpr, CONFIG: tl.constexpr) -> tl.tuple:
    return copies(widen(tl.zeros((CONFIG.threads, WIDTH), CONFIG.level)), COUNT)


@triton.jit
def _repeated(pixels: tl.tuple, CONFIG: tl.constexpr) -> tl.tuple:
    columns: tl.tuple = ()
    for i in tl.static_range(len(pixels)):
        for _ in tl.static_range(CONFIG.channels):
            columns = columns + (pixels[i],)
    return columns


@triton.jit
def for_each_channel(pixels: tl.tuple, CONFIG: tl.constexpr) -> tl.tuple:
    """From the pixels of whole runs of a mask, the pieces that match an image's."""
    return as_pieces(_repeated(pixels, CONFIG), 2 * CONFIG.pixels, CONFIG)


@triton.jit
def load_pair(
    plane: Plane, row: tl.tensor, place: Place, CONFIG: tl.constexpr, scale: tl.tensor = None
) -> tl.tuple:
    """The pieces of a thread's run of fine row ``2 * row``, and then those of the next row."""
    RUN: tl.constexpr = CONFIG.own_run
    pieces: tl.tuple = ()
    for i in tl.static_range(2):
        y = tl.minimum(2 * row + i, plane.height - 1)
        pieces = pieces + load_run(plane, y, 2 * place.column, RUN, CONFIG, scale)
    return pieces


@triton.jit
def load_mask_pair(
    mask: Plane, row: tl.tensor, place: Place, CONFIG: tl.constexpr, scale: tl.tensor = None
) -> tl.tuple:
    """Likewise, as single pixels. A thread's channels share one plane of the mask."""
    OF_MASK: tl.constexpr = CONFIG.mask
    return as_columns(load_pair(mask, row, place, OF_MASK, scale))


@triton.jit
def is_usable(difference: tl.tensor) -> tl.tensor:
    """Return where the difference of a blend's images may enter its pyramid."""
    LIMIT: tl.constexpr = _USABLE_64 if difference.dtype.is_fp64() else _USABLE_32
    return tl.abs(difference) < tl.full((), LIMIT, difference.dtype)


@triton.jit
def _less_other(pieces: tl.tuple, others: tl.tuple, CONFIG: tl.constexpr) -> tl.tuple:
    pieces = differences(pieces, others)
    if CONFIG.checks_difference:
        pieces = unless_zero(pieces, [is_usable(x) for x in pieces])
    return pieces


@triton.jit
def load_fine_pair(work: Work, row: tl.tensor, CONFIG: tl.constexpr) -> tl.tuple:
    pieces = load_pair(work.fine, row, work.place, CONFIG)
    if work.other is not None:
        pieces = _less_other(pieces, load_pair(work.other, row, work.place, CONFIG), CONFIG)
    if CONFIG.scales_by_mask:
        factors = load_mask_pair(work.mask, row, work.place, CONFIG, work.scale)
        pieces = products(pieces, for_each_channel(factors, CONFIG))
    return pieces


@triton.jit
def store_pair(
    out: Plane, row: tl.tensor, place: Place, pieces: tl.tuple, CONFIG: tl.constexpr
) -> None:
    COUNT: tl.constexpr = len(pieces) // 2
    pieces = [x.to(out.origin.dtype.element_ty) for x in pieces]
    for i in tl.static_range(2):
        inside = place.active & (2 * row + i < place.stop_row)
        run = pieces[i * COUNT : (i + 1) * COUNT]
        store_run(out, 2 * row + i, 2 * place.column, inside, run, CONFIG)


@triton.jit
def piece_counts(work: Work, row: tl.tensor, i: tl.constexpr, CONFIG: tl.constexpr) -> tl.tensor:
    """Which threads have piece ``i`` of their pair of rows within the image."""
    PIECES: tl.constexpr = 2 * CONFIG.pixels * CONFIG.channels // CONFIG.piece
    OWN: tl.constexpr = i - i // PIECES * PIECES
    place = work.place
    counts = place.active & (2 * row + i // PIECES < place.stop_row)
    return piece_exists(counts, 2 * place.column, OWN, work.fine.width, CONFIG)


@triton.jit
def shrink_along(work: Work, row: tl.tensor, CONFIG: tl.constexpr) -> tl.tuple:
    """Load a fine row. Return the columns of the coarse run and its halo, and the run as loaded."""
    RUN: tl.constexpr = CONFIG.shrunk_run
    TAPS: tl.constexpr = RUN.taps
    ACROSS: tl.constexpr = CONFIG.shrinking
    C: tl.constexpr = CONFIG.channels
    is_inside = taps.has_gradient(row, work.fine.height, ACROSS)
    first, row = 2 * work.place.column, taps.source_index(row, work.fine.height, ACROSS)
    pieces = load_run(work.fine, row, first, RUN, CONFIG, work.scale if work.mask is None else None)
    if work.other is not None:
        pieces = _less_other(pieces, load_run(work.other, row, first, RUN, CONFIG), CONFIG)
    values = window(pieces, RUN, CONFIG)
    OWN: tl.constexpr = RUN.before * C // pieces[0].shape[1]
    own = pieces[OWN : OWN + RUN.length * C // CONFIG.piece]
    if CONFIG.scales_by_mask or CONFIG.means:
        OF_MASK: tl.constexpr = CONFIG.mask
        factors = window(load_run(work.mask, row, first, RUN, OF_MASK, work.scale), RUN, OF_MASK)
        factors = _repeated(factors, CONFIG)
        if CONFIG.means and not TAPS.adjoint:  # a gradient is zero in the holes already
            values = unless_zero(values, factors)
        if CONFIG.scales_by_mask or work.mask.origin.dtype.element_ty != tl.int1:
            values = products(values, factors)
    if CONFIG.scales_by_mask:
        own = as_pieces(values[RUN.before * C : (RUN.before + RUN.length) * C], RUN.length, CONFIG)
    # An adjoint gives no weight to what lies past a border, which would make an infinity a NaN.
    ZEROS: tl.constexpr = TAPS.adjoint and not CONFIG.signs
    if TAPS.seam == "skips" or (ZEROS and not TAPS.wraps):
        values = with_zero_border(values, first, work.fine.width, RUN, CONFIG)
    elif CONFIG.packed and not (TAPS.adjoint or TAPS.wraps):
        values = with_border(values, first, work.fine.width, RUN, CONFIG)
    filtered: tl.tuple = ()
    for i in tl.static_range((RUN.before + RUN.length + RUN.after - 3) // 2):
        column = work.place.column + (i + 1 - RUN.before // 2)
        for j in tl.static_range(2 * i * C, (2 * i + 1) * C):
            five = values[j : j + 4 * C + 1 : C]
            total = taps.shrink(five, column, work.fine.width, TAPS)
            if ZEROS or ACROSS.seam == "skips":
                total = tl.where(is_inside, total, 0.0)
            filtered = filtered + (total,)
    return filtered, own


@triton.jit
def _as_stored(total: tl.tensor, SHIFT: tl.constexpr, LEVEL: tl.constexpr) -> tl.tensor:
    """A filter's sum is rounded as if it had been stored, so that fusing changes no bit."""
    if LEVEL.is_floating():
        total = widen(total.to(LEVEL))
    return taps.rounded(total, SHIFT, HALF_EVEN=False)


@triton.jit
def shrink_across(rows: tl.tuple, row: tl.tensor, level: Level, CONFIG: tl.constexpr) -> tl.tuple:
    TAPS: tl.constexpr = CONFIG.shrinking
    values: tl.tuple = ()
    for i in tl.static_range(len(rows[0])):
        total = taps.shrink([x[i] for x in rows], row, level.height, TAPS)
        values = values + (_as_stored(total, taps.DOWN_SHIFT, CONFIG.level),)
    return values


@triton.jit
def load_coarse(coarse: Plane, row: tl.tensor, place: Place, CONFIG: tl.constexpr) -> tl.tuple:
    RUN: tl.constexpr = CONFIG.coarse_run
    TAPS: tl.constexpr = CONFIG.expanding
    if TAPS.wraps:
        row = taps.source_index(row, coarse.height, TAPS)
    else:
        row = tl.minimum(tl.maximum(row, 0), coarse.height - 1)
    return window(load_run(coarse, row, place.column, RUN, CONFIG), RUN, CONFIG)


@triton.jit
def load_divisors(work: Work, row: tl.tensor, CONFIG: tl.constexpr) -> tl.tuple:
    """The coarse mask, for each of the columns that `shrink_across` gives."""
    OF_MASK: tl.constexpr = CONFIG.mask
    pixels = load_coarse(work.coarse_mask, row, work.place, OF_MASK)
    return _repeated(pixels if CONFIG.expands else pixels[1 : CONFIG.pixels + 1], CONFIG)


@triton.jit
def unless_coarsest(values: tl.tuple, work: Work) -> tl.tuple:
    """The coarsest level has zeros above it."""
    found: tl.tuple = ()
    for i in tl.static_range(len(values)):
        value = values[i] if work.is_coarsest is None else tl.where(work.is_coarsest, 0, values[i])
        found = found + (value,)
    return found


@triton.jit
def expand_along(values: tl.tuple, place: Place, level: Level, CONFIG: tl.constexpr) -> tl.tuple:
    """Filter a coarse run and its halo into the pieces of a fine run."""
    RUN: tl.constexpr = CONFIG.coarse_run
    TAPS: tl.constexpr = RUN.taps
    C: tl.constexpr = CONFIG.channels
    if not (TAPS.adjoint or TAPS.wraps):
        for i in tl.static_range(CONFIG.pixels if CONFIG.packed else 1, CONFIG.pixels + 1):
            is_past = place.column + i >= level.coarse_width
            values = replaced(values, is_past, i + 1, i + 1 + TAPS.after[0], C)
        values = replaced(values, place.column == 0, 0, 1 + TAPS.before[0], C)
    filtered: tl.tuple = ()
    for i in tl.static_range(CONFIG.pixels):
        evens: tl.tuple = ()
        odds: tl.tuple = ()
        for j in tl.static_range(i * C, (i + 1) * C):
            near = values[j : j + (1 + RUN.after) * C + 1 : C]
            even, odd = taps.expand(near, place.column + i, level.width, TAPS)
            evens, odds = evens + (even,), odds + (odd,)
        filtered = filtered + evens + odds
    return as_pieces(filtered, 2 * CONFIG.pixels, CONFIG)


@triton.jit
def expand_across(rows: tl.tuple, row: tl.tensor, level: Level, CONFIG: tl.constexpr) -> tl.tuple:
    """The pieces of fine row ``2 * row``, and then those of the next row."""
    TAPS: tl.constexpr = CONFIG.expanding
    evens: tl.tuple = ()
    odds: tl.tuple = ()
    for i in tl.static_range(len(rows[0])):
        near: tl.tuple = ()
        for j in tl.static_range(len(rows)):
            near = near + (rows[j][i],)
        if not (TAPS.adjoint or TAPS.wraps):
            near = replaced(near, row + 1 >= level.coarse_height, 2, 2 + TAPS.after[0], 1)
            near = replaced(near, row <= 0, 0, 1 + TAPS.before[0], 1)
        even, odd = taps.expand(near, row, level.height, TAPS)
        evens = evens + (_as_stored(even, taps.UP_SHIFT, CONFIG.level),)
        odds = odds + (_as_stored(odd, taps.UP_SHIFT, CONFIG.level),)
    return evens + odds


@triton.jit
def prefetch_step(work: Work, step: tl.tensor, CONFIG: tl.constexpr) -> None:
    """Prefetch what that step will load. A longer lead is evicted before it is used."""
    OF_MASK: tl.constexpr = CONFIG.mask
    place = work.place
    row, first = place.row + tl.minimum(step, place.rows - 1), 2 * place.column
    ahead = row + (CONFIG.expanding.reach if CONFIG.expands else 0)
    own_row = 2 * tl.maximum(row, place.row)
    first_row = 2 * ahead + 1 if CONFIG.shrinks else own_row
    for i in tl.static_range(2):
        prefetch(work.fine, first_row + i, first, 2 * CONFIG.pixels, CONFIG)
        if work.other is not None:
            prefetch(work.other, first_row + i, first, 2 * CONFIG.pixels, CONFIG)
        if work.mask is not None:
            y = first_row if CONFIG.scales_by_mask or CONFIG.means else own_row
            prefetch(work.mask, y + i, first, 2 * CONFIG.pixels, OF_MASK)
        if work.usable is not None:
            prefetch(work.usable, own_row + i, first, 2 * CONFIG.pixels, CONFIG)
    if CONFIG.ascends:
        prefetch(work.coarse, ahead, place.column, CONFIG.pixels, CONFIG)
    if CONFIG.means:
        prefetch(work.coarse_mask, ahead, place.column, CONFIG.pixels, OF_MASK)
