"""Builds a job's kernel for one form. The constants come from sweeps on an H100."""

import functools
from functools import partial
from typing import Any, NamedTuple

import torch
import triton.language as tl
from triton import knobs

from ..._core.filter import Filter
from ..casts import triton_dtype
from ..launch import THREADS_PER_WARP, VECTOR_BYTES, Index, Kernel, Pointer, compile_time
from ..layout import index_type
from ..stencil import weights
from .geometry import ONCE, Config, Operands, Run, Sizes
from .job import Job
from .schedule import MOST_LEVELS, Access, Form


class LevelKernel(NamedTuple):
    kernel: Kernel
    run: int  # counted in fine pixels
    threads: int  # in a program
    longest_strip: int


@functools.cache
def build(job: Job, form: Form) -> LevelKernel:
    dtypes, run, index = form.dtypes, form.access.run, index_type(wide=form.wide)
    levels, warps = (MOST_LEVELS, 16) if form.multilevel else (1, 4)
    vector, mask_vector = run if form.access.aligned else 1, run if form.aligned_mask else 1

    def pointer(dtype: torch.dtype | None, length: int = vector) -> Pointer | None:
        return Pointer(dtype, length * dtype.itemsize) if dtype else None

    mask = pointer(dtypes.mask, mask_vector)
    sums = pointer(dtypes.coarse if job.sums_by else None, 1)
    declared = {
        "fines": pointer(dtypes.fine),
        "coarses": pointer(dtypes.coarse, max(vector // 2, 1)),
        "outs": pointer(dtypes.out),
        "other": pointer(dtypes.other),
        "rest": pointer(dtypes.rest),
        "usable": pointer(dtypes.usable),
        "masks" if job.mask_pyramid else "mask": mask,
        "coarse_masks": pointer(dtypes.coarse if job.means else None, max(mask_vector // 2, 1)),
        "sums": sums,
        "mask_sums": mask and sums,
    } | job.declare(dtypes.coarse)
    operands = {name: x if not x or name in ONCE else (x,) * levels for name, x in declared.items()}
    strides, of_mask, of_coarse_mask = (
        (Index(n),) * (2 + form.batch_axes) for n in (vector, mask_vector, max(mask_vector // 2, 1))
    )
    of_masks = (of_mask,) * (levels if job.mask_pyramid else 1) + (of_coarse_mask,) * job.means
    sizes = Sizes._make([Index()] * len(Sizes._fields))._replace(
        batch=(Index(),) * form.batch_axes,
        strides=strides,
        other_strides=dtypes.other and strides,
        mask_strides=mask and of_masks,
        images_per_mask=Index() if job.mask_pyramid and not form.multilevel else None,
    )
    config = _config(job, form, run, warps * THREADS_PER_WARP, index)
    constants = {"CONFIG": config, "STRIP": job.strip, "EPILOGUE": job.epilogue}
    arguments = {"operands": Operands(**operands), "sizes": sizes, **constants}
    kernel = Kernel(job.kernel, warps, index, _registers(job, form), **arguments)
    return LevelKernel(kernel, run, warps * THREADS_PER_WARP, _longest_strip(job, form))


def _taps(job: Job, filter: Filter, *, may_be_odd: bool) -> tuple[Any, Any]:
    """Those that shrink along one axis, and those that expand."""
    if not job.adjoint:
        return weights.down(filter, crosses_seam=may_be_odd and job.expands), weights.up(filter)
    shrinking = weights.up_adjoint(filter, zero_border=False, may_be_odd=may_be_odd)
    return shrinking, weights.down_adjoint(filter, may_be_odd=may_be_odd)


def _config(job: Job, form: Form, run: int, threads: int, index: tl.dtype) -> Config:
    fine, channels, halo = form.dtypes.fine, form.access.channels, 2 * job.expands
    # Keeping rows takes registers. Reading them again costs more only where memory is the limit.
    if fine.is_floating_point:
        keeps_rows = channels == 1 or fine.itemsize > 2
    else:
        keeps_rows = job.adjoint and not form.access.packed
    # A light kernel with wide loads already fills the memory's queues, and prefetching slows it.
    is_light = not (job.shrinks and job.expands)
    if is_light:
        waits = run * channels * fine.itemsize < VECTOR_BYTES
    else:  # by words or by pairs of channels, a pyramid is short of instructions instead
        is_loss, is_strided = job.sums_by or job.adjoint, channels == 1 and not form.access.packed
        waits = bool(form.access.aligned or is_strided or is_loss)
    has_floats = fine.is_floating_point or (form.dtypes.other or fine).is_floating_point
    has_ptx = not torch.version.hip and not knobs.runtime.interpret
    shrinking, expanding = _taps(job, form.filters[0], may_be_odd=True)
    of_fine, of_coarse = _taps(job, form.filters[1], may_be_odd=not form.access.aligned)
    reach = of_coarse.reach.value if job.expands else 1
    config = partial(
        compile_time,
        Config,
        **{x: getattr(job, x) for x in ("name", "shrinks", "expands", "ascends", "sums_by")},
        scales_by_mask=job.scales_by_mask and bool(form.dtypes.mask),
        means=job.means,
        checks_difference=job.checks_difference and has_floats,
        multilevel=form.multilevel,
        has_coarsest=form.has_coarsest,
        level=triton_dtype(form.dtypes.coarse),
        out=form.dtypes.out and triton_dtype(form.dtypes.out),
        pixels=run // 2,
        keeps_rows=keeps_rows and not is_light,
        in_ptx=has_ptx and form.access.packed and not form.access.aligned,
        prefetches=waits and not form.multilevel and has_ptx,
        threads=threads,
        index=index,
        own_run=compile_time(Run, before=0, length=run, after=0, taps=of_fine),
        shrunk_run=compile_time(
            Run, before=2 + halo, length=run, after=1 + halo * reach, taps=of_fine
        ),
        coarse_run=compile_time(Run, before=1, length=run // 2, after=reach, taps=of_coarse),
        shrinking=shrinking,
        expanding=expanding,
    )

    def accessed_by(access: Access, **rest: Any) -> Config:
        channels, _, packed, aligned = access
        piece = run if aligned else 1 if packed else channels
        return config(channels=channels, packed=packed, aligned=aligned, piece=piece, **rest)

    of_mask = Access(1, run, packed=form.aligned_mask, aligned=form.aligned_mask)
    mask = form.dtypes.mask and accessed_by(of_mask, signs=False, mask=None)
    return accessed_by(form.access, signs=job.adjoint and not fine.is_floating_point, mask=mask)


def _registers(job: Job, form: Form) -> int | None:
    """Given no budget, ptxas may save registers by putting loads off until they are needed."""
    dtypes, (channels, _, packed, aligned) = form.dtypes, form.access
    may_need_more = form.multilevel or form.wide or dtypes.mask or dtypes.coarse.itemsize > 4
    if torch.version.hip or may_need_more or not (job.shrinks and job.expands):
        return None
    if aligned:
        return 80 if channels == dtypes.coarse.itemsize == 1 else None
    if packed and not dtypes.fine.is_floating_point:
        return None
    return 168 if dtypes.other or job.adjoint else 128


def _longest_strip(job: Job, form: Form) -> int:
    channels = form.access.channels if form.access.packed else 0
    pixel_bytes = channels * form.dtypes.fine.itemsize
    if not job.walks:
        # Where a step reads much, the rows that the next one reads again would leave the L1 cache.
        return 1 if channels and (job.merges or pixel_bytes > 4) else job.longest_strip
    is_light = not (job.shrinks and job.expands) and not form.dtypes.other
    if is_light and form.access.aligned and channels == 1 and pixel_bytes == 4:
        # It has instructions to spare, and memory is quicker when programs work side by side.
        return 2 if job.ascends else 3
    return job.longest_strip
