"""Reads narrow, unaligned rows by words, and has adjacent threads write adjacent elements.

A warp spans many such rows. If each thread stored its own run, every store would touch all of them,
and a part of a sector costs as much as a whole one.
"""

from dataclasses import replace

import triton
import triton.language as tl

from ....stencil.registers import stack
from ..lanes import from_lane
from ..records import Plane
from .words import WORDS


@triton.jit
def _store(
    plane: Plane,
    row: tl.tensor,
    first: tl.tensor,
    exists: tl.tensor,
    columns: tl.tuple,
    ACCESS: tl.constexpr,
) -> None:
    """Store the runs as one tile, which the compiler deals out to the threads anew."""
    WIDTH: tl.constexpr = triton.next_power_of_2(len(columns))
    start = plane.origin + row * plane.row_stride + first * ACCESS.channels
    count = tl.where(exists, tl.minimum((plane.width - first) * ACCESS.channels, len(columns)), 0)
    # A shuffle hides where these came from. Else each thread would work them out for many runs.
    both = from_lane(start.to(tl.int64) << 5 | count, 0)
    start, count = (both >> 5).to(start.dtype), both.to(tl.int32) & 31
    elements = tl.arange(0, WIDTH)[None, :]
    tl.store(start + elements, stack(columns, WIDTH), elements < count)


NARROW = replace(WORDS, store=_store)
