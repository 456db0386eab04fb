"""Builds the kernel for a launch's facts. The constants come from sweeps on an H100."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import triton
from triton import knobs

from ..launch import THREADS_PER_WARP, VECTOR_BYTES, Index, Kernel, Pointer
from ..layout import index_type
from .geometry import Sizes, Walk

SLOTS = 6  # the most levels that share a launch
_MAX_RUN_CHANNELS = 4


@dataclass(frozen=True, eq=False)
class Job:
    """A kernel of the engine, and the fields of its `Walk` that never change."""

    function: triton.JITFunction
    shrinks: bool
    expands: bool
    ascends: bool
    adjoint: bool
    longest_strip: int  # a long one spends less on its halo
    # Declares the kernel's further arguments, from the coarse dtype and the count of slots.
    declare: Callable[[torch.dtype, int], dict[str, Any]] = lambda dtype, slots: {}
    mixes: bool = False  # whether it is a blend, whose mask has a pyramid of its own
    merges: bool = False  # whether a lane goes through all the layers of a stack


class Dtypes(NamedTuple):
    """Of a launch's arguments. None is for one that it lacks."""

    fine: torch.dtype
    coarse: torch.dtype
    out: torch.dtype
    target: torch.dtype | None = None
    mask: torch.dtype | None = None


class LevelKernel(NamedTuple):
    kernel: Kernel
    run: int  # counted in fine pixels
    lanes: int  # in a program
    longest_strip: int


@functools.cache
def aligned_run(dtypes: Dtypes, channels: int) -> int:
    """The fine pixels in a run of the aligned kernel, or 0 if there is no such kernel.

    A run is one vector for each channel. It must be as long as its halo, and fit in registers.
    """
    widest = max(x.itemsize for x in (dtypes.fine, dtypes.out, dtypes.target) if x)
    mask = min(dtypes.mask.itemsize, 4) if dtypes.mask else 0  # a wider one is read by the element
    widest = max(widest, dtypes.coarse.itemsize // 2, mask)
    count = min(VECTOR_BYTES // widest, 8 if channels == 1 else 4)
    return count if count >= 4 and channels <= _MAX_RUN_CHANNELS else 0


@functools.cache
def level_kernel(
    job: Job,
    dtypes: Dtypes,
    shared: bool,
    aligned_channels: int,
    aligned_mask: bool,
    tops: bool,
    batch_axes: int,
    wide: bool,
) -> LevelKernel:
    """``aligned_channels`` is 0 for the generic kernel, which takes any layout."""
    aligned, channels, fine = aligned_channels > 0, aligned_channels or 1, dtypes.fine
    run = aligned_run(dtypes, channels) if aligned else 2 if shared else 4
    vector, slots, warps = run if aligned else 1, SLOTS if shared else 1, 16 if shared else 4
    # Keeping rows takes registers. Reading them again costs more only where memory is the limit.
    if fine.is_floating_point:
        keeps_rows = channels == 1 or fine.itemsize > 2
    else:
        keeps_rows = job.adjoint and not aligned
    # A light kernel with wide loads already fills the memory's queues, and prefetching slows it.
    is_light = not (job.shrinks and job.expands)
    waits = not is_light or run * channels * fine.itemsize < VECTOR_BYTES
    index = index_type(wide=wide)
    walk = functools.partial(
        Walk.of,
        shrinks=job.shrinks,
        expands=job.expands,
        ascends=job.ascends,
        adjoint=job.adjoint,
        shared=shared,
        tops=tops,
        aligned=aligned,
        pixels=run // 2,
        channels=channels,
        keeps_rows=keeps_rows and not is_light,
        prefetches=waits and not shared and not torch.version.hip and not knobs.runtime.interpret,
        lanes=warps * THREADS_PER_WARP,
        index=index,
    )
    mask_walk = walk(aligned=aligned_mask, channels=1, adjoint=False) if dtypes.mask else None
    mask_vector, masks = run if aligned_mask else 1, slots if job.mixes else bool(dtypes.mask)
    lengths = [vector, *[vector] * bool(dtypes.target), *[mask_vector] * masks]

    def pointer(dtype: torch.dtype | None, length: int = vector) -> Pointer | None:
        return Pointer(dtype, length * dtype.itemsize) if dtype else None

    kernel = Kernel(
        job.function,
        warps,
        index,
        fines=(pointer(fine),) * slots,
        coarses=(pointer(dtypes.coarse, max(vector // 2, 1)),) * slots,
        outs=(pointer(dtypes.out),) * slots,
        target=pointer(dtypes.target),
        mask=pointer(dtypes.mask, mask_vector),
        masks=(pointer(dtypes.mask, mask_vector),) * slots,
        sizes=Sizes(*[Index()] * len(Sizes._fields)),
        batch=(Index(),) * batch_axes,
        views=tuple((Index(length),) * (2 + batch_axes) for length in lengths),
        WALK=walk(mask=mask_walk),
        **job.declare(dtypes.coarse, slots),
    )
    longest_strip = job.longest_strip
    if job.mixes:
        # Where a step reads much, the rows that the next one reads again would leave the L1 cache.
        if aligned and (job.merges or channels * fine.itemsize > 4):
            longest_strip = 1
    elif is_light and aligned_channels == 1 and fine.itemsize == 4 and not dtypes.target:
        # It has instructions to spare, and memory is quicker when programs work side by side.
        longest_strip = 2 if job.ascends else 3
    return LevelKernel(kernel, run, warps * THREADS_PER_WARP, longest_strip)
