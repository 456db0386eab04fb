"""Lets the threads of a warp take their runs' halos from each other, in place of making them again.

A warp's threads have consecutive runs. Its outer ones repeat runs of the warps beside it, and store
nothing:

    warp 0    h # # # ... # # h                        # a thread that stores
    warp 1                h h # # # ... # # h          h one that only serves as a halo

What a thread gets from another row is past its own row's end, where the border replaces it.
"""

import triton
import triton.language as tl

from ...launch import THREADS_PER_WARP

_WARP = tl.constexpr(THREADS_PER_WARP)


@triton.jit
def numbered(CONFIG: tl.constexpr) -> tl.tuple:
    """Return the number of each thread's run within its program, and whether it is its own."""
    BEFORE: tl.constexpr = CONFIG.halo_lanes[0]
    OWN: tl.constexpr = _WARP - BEFORE - CONFIG.halo_lanes[1]
    thread = tl.arange(0, CONFIG.threads)[:, None]
    lane = thread % _WARP - BEFORE
    return thread // _WARP * OWN + lane, (lane >= 0) & (lane < OWN)


@triton.jit
def from_lane(column: tl.tensor, STEP: tl.constexpr) -> tl.tensor:
    """Return each thread's neighbour's value. On NVIDIA, this compiles to one shuffle."""
    warps = tl.reshape(column, (column.shape[0] // _WARP, _WARP))
    lanes = tl.broadcast_to((tl.arange(0, _WARP) + STEP & _WARP - 1)[None, :], warps.shape)
    return tl.reshape(tl.gather(warps, lanes, 1), column.shape)


@triton.jit
def with_halo(columns: tl.tuple, RUN: tl.constexpr) -> tl.tuple:
    """Return the columns of a `Run` and its halo, from each thread's own."""
    COUNT: tl.constexpr = len(columns)
    C: tl.constexpr = COUNT // RUN.length
    found: tl.tuple = ()
    for i in tl.static_range(-RUN.before * C, COUNT + RUN.after * C):
        if i < 0:
            found = found + (from_lane(columns[COUNT + i], -1),)
        else:
            found = found + (columns[i] if i < COUNT else from_lane(columns[i - COUNT], 1),)
    return found
