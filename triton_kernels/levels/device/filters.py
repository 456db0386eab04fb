"""Downsamples and upsamples a thread's runs, along x and then along y.

That is the order of the single filters' kernels, so floats get the same bits.
"""

import triton
import triton.language as tl

from ...stencil import taps
from ...stencil.registers import or_else, widen
from .borders import replaced, with_border, with_zero_border
from .records import Level, Work
from .rows import as_pieces


@triton.jit
def _as_stored(total: tl.tensor, SHIFT: tl.constexpr, LEVEL: tl.constexpr) -> tl.tensor:
    """Return a filter's sum, rounded as if it had been stored, so that fusing changes no bit."""
    if LEVEL.is_floating():
        total = widen(total.to(LEVEL))
    return taps.rounded(total, SHIFT, HALF_EVEN=False)


@triton.jit
def downsample_x(values: tl.tuple, row: tl.tensor, work: Work, CONFIG: tl.constexpr) -> tl.tuple:
    """Return the columns of a coarse run and its halo, from those of a fine row's `down_run`."""
    RUN: tl.constexpr = CONFIG.down_run
    TAPS: tl.constexpr = RUN.taps
    TAPS_Y: tl.constexpr = CONFIG.down_y
    ACCESS: tl.constexpr = CONFIG.access
    C: tl.constexpr = ACCESS.channels
    first, width = 2 * work.place.column, work.level.width
    is_inside = taps.has_pixel(row, work.level.height, TAPS_Y)
    if TAPS.zeros or TAPS.seam == "skips" or (CONFIG.zeroes_border and not TAPS.wraps):
        values = with_zero_border(values, first, width, RUN, ACCESS)
    elif ACCESS.whole_pixels and not (TAPS.adjoint or TAPS.wraps):
        values = with_border(values, first, width, RUN)
    filtered: tl.tuple = ()
    for i in tl.static_range((RUN.before + RUN.length + RUN.after - 3) // 2):
        column = work.place.column + (i + 1 - RUN.before // 2)
        for j in tl.static_range(2 * i * C, (2 * i + 1) * C):
            total = taps.downsample(values[j : j + 4 * C + 1 : C], column, width, TAPS)
            if TAPS_Y.zeros or TAPS_Y.seam == "skips" or CONFIG.zeroes_border:
                total = tl.where(is_inside, total, 0)
            filtered = filtered + (total,)
    return filtered


@triton.jit
def downsample_y(rows: tl.tuple, row: tl.tensor, level: Level, CONFIG: tl.constexpr) -> tl.tuple:
    """Return the columns of that coarse row, from five results of `downsample_x`."""
    TAPS: tl.constexpr = CONFIG.down_y
    values: tl.tuple = ()
    for i in tl.static_range(len(rows[0])):
        total = taps.downsample([x[i] for x in rows], row, level.height, TAPS)
        values = values + (_as_stored(total, taps.DOWN_SHIFT, CONFIG.level),)
    return values


@triton.jit
def upsample_x(values: tl.tuple, work: Work, CONFIG: tl.constexpr) -> tl.tuple:
    """Return the pieces of a fine run, from the columns of a coarse run and its halo."""
    TAPS: tl.constexpr = CONFIG.coarse_run.taps
    C: tl.constexpr = CONFIG.access.channels
    column = work.place.column
    if not (TAPS.adjoint or TAPS.wraps):
        for i in tl.static_range(CONFIG.pixels - CONFIG.coarse_run.overhang, CONFIG.pixels + 1):
            is_past = column + i >= work.level.coarse_width
            values = replaced(values, is_past, i + 1, i + 1 + TAPS.after[0], C)
        values = replaced(values, column == 0, 0, 1 + TAPS.before[0], C)
    filtered: tl.tuple = ()
    for i in tl.static_range(CONFIG.pixels):
        evens: tl.tuple = ()
        odds: tl.tuple = ()
        for j in tl.static_range(i * C, (i + 1) * C):
            near = values[j : j + (1 + CONFIG.coarse_run.after) * C + 1 : C]
            even, odd = taps.upsample(near, column + i, work.level.width, TAPS)
            evens, odds = evens + (even,), odds + (odd,)
        filtered = filtered + evens + odds
    return as_pieces(filtered, CONFIG.access.piece)


@triton.jit
def upsample_y(rows: tl.tuple, row: tl.tensor, level: Level, CONFIG: tl.constexpr) -> tl.tuple:
    """Return the pieces of a pair of fine rows, from the results of `upsample_x` around ``row``."""
    TAPS: tl.constexpr = CONFIG.up_y
    evens: tl.tuple = ()
    odds: tl.tuple = ()
    for i in tl.static_range(len(rows[0])):
        near: tl.tuple = ()
        for j in tl.static_range(len(rows)):
            near = near + (rows[j][i],)
        if not (TAPS.adjoint or TAPS.wraps):
            near = replaced(near, row + 1 >= level.coarse_height, 2, 2 + TAPS.after[0], 1)
            near = replaced(near, row <= 0, 0, 1 + TAPS.before[0], 1)
        even, odd = taps.upsample(near, row, level.height, TAPS)
        evens = evens + (_as_stored(even, taps.UP_SHIFT, CONFIG.level),)
        odds = odds + (_as_stored(odd, taps.UP_SHIFT, CONFIG.level),)
    return evens + odds


@triton.jit
def unless_coarsest(values: tl.tuple, level: Level, CONFIG: tl.constexpr) -> tl.tuple:
    """Return the values, or zeros at the coarsest level, which has nothing above it."""
    if CONFIG.has_coarsest:
        values = or_else(level.is_coarsest, (0,) * len(values), values)
    return values
