"""Puts a border into the halo of a run's columns, where the loads have not. RUN is a `Run`."""

import triton
import triton.language as tl

from ...stencil.registers import or_else
from ...stencil.taps import has_pixel


@triton.jit
def replaced(
    row: tl.tuple, where: tl.tensor, PIXEL: tl.constexpr, BY: tl.constexpr, C: tl.constexpr
) -> tl.tuple:
    """Return the columns, with the C channels of pixel BY in place of PIXEL's where that holds."""
    pixel = or_else(where, row[BY * C : (BY + 1) * C], row[PIXEL * C : (PIXEL + 1) * C])
    return row[0 : PIXEL * C] + pixel + row[(PIXEL + 1) * C : len(row)]


@triton.jit
def with_border(row: tl.tuple, first: tl.tensor, width: tl.tensor, RUN: tl.constexpr) -> tl.tuple:
    """Return the columns with as much border as the coarse pixels within the image depend on."""
    END: tl.constexpr = RUN.before + RUN.length
    C: tl.constexpr = len(row) // (END + RUN.after)
    for gap in tl.static_range(-RUN.overhang, RUN.after if RUN.overhang else 1):
        ends_there = first + (RUN.length + gap) == width
        for i in tl.static_range(1 + (gap & 1)):  # an odd row's last coarse pixel reads two more
            row = replaced(row, ends_there, END + gap + i, END + gap + RUN.taps.after[i], C)
    for i in tl.static_range(2):
        row = replaced(row, first == 0, RUN.before - 1 - i, RUN.before + RUN.taps.before[i], C)
    return row


@triton.jit
def with_zero_border(
    row: tl.tuple, first: tl.tensor, width: tl.tensor, RUN: tl.constexpr, ACCESS: tl.constexpr
) -> tl.tuple:
    TAPS: tl.constexpr = RUN.taps
    C: tl.constexpr = ACCESS.channels
    found: tl.tuple = ()
    for i in tl.static_range(len(row)):
        value = row[i]
        if TAPS.wraps:
            value = tl.where(has_pixel(first + (i // C - RUN.before), width, TAPS), value, 0)
        elif i < RUN.before * C:
            value = tl.where(first >= RUN.before - i // C, value, 0)
        elif i >= (RUN.before + (RUN.length if ACCESS.whole_runs else 1)) * C:
            value = tl.where(first + (i // C - RUN.before) < width, value, 0)
        found = found + (value,)
    return found
