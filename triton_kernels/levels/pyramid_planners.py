"""The planners of whole pyramids. Levels that are not results share one temporary buffer."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._checks.images import image_size, resized
from ..._runtime.allocation import buffers
from ..._runtime.backend import Dim, Fill
from ..launch import VECTOR_BYTES, addresses, parts
from ..pyramid.filter_planners import pyr_down_launch
from . import level_kernels as kernels
from . import schedule as limits
from .choices import Dtypes, Job
from .schedule import Schedule

_DOWN: dict[str, Any] = {"shrinks": True, "ascends": False, "adjoint": False}
_UP: dict[str, Any] = {"shrinks": False, "expands": True, "ascends": True, "adjoint": False}
GAUSSIAN = Job(kernels.gaussian_levels, **_DOWN, expands=False, longest_strip=32)
_LAPLACIAN = Job(kernels.laplacian_levels, **_DOWN, expands=True, longest_strip=32)
_COLLAPSE = Job(kernels.collapse_levels, **_UP, longest_strip=16)
_SUBTRACT = Job(kernels.subtract_level, **_UP, longest_strip=16)


def plan_gaussian_pyramid(levels: Sequence[Tensor], input: Tensor, dim: Dim) -> Fill:
    dtypes, count = Dtypes(input.dtype, input.dtype, input.dtype), len(levels)
    schedule, images, filters = Schedule(input, dim, count), (input, *levels), []
    # With no band to share the read, pyr_down's own kernels are quicker than the generic one.
    for fine, coarse, (_, width) in zip(images, levels, schedule.sizes, strict=False):
        if fine.numel() < limits.LARGE_IMAGE or schedule.aligned_views(width, dtypes, (fine,)):
            break
        filters.append(pyr_down_launch(coarse, fine, dim))
    stages = schedule.stages(GAUSSIAN, len(filters), count, dtypes, [(dtypes, (input,))])
    if schedule.load_new_kernels(*filters):
        return plan_gaussian_pyramid(levels, input, dim)

    def fill(*tensors: Tensor) -> None:
        input, coarses = tensors[-1], addresses(tensors)
        fines = coarses[-1:] + coarses
        for level, launch in enumerate(filters):
            launch(input, coarses[level], fines[level])
        for launch, pick in stages:
            launch(input, pick(fines), pick(coarses), None)

    return fill


def plan_laplacian_pyramid(levels: Sequence[Tensor], input: Tensor, dim: Dim) -> Fill:
    dtype, count = input.dtype, len(levels)
    dtypes, schedule = Dtypes(dtype, dtype, levels[0].dtype), Schedule(input, dim, count)
    # The last Gaussian level is the last result, unless it must be converted or is the input.
    has_top = dtypes.out != dtype or count == 1
    stop = count if has_top else count - 1
    stages = schedule.stages(_LAPLACIAN, 0, stop, dtypes, [(dtypes, (input,))], has_top=has_top)
    if schedule.load_new_kernels():
        return plan_laplacian_pyramid(levels, input, dim)
    *starts, length = schedule.starts(1, stop, dtype.itemsize)
    allocate = buffers(input.device, length)

    def fill(*tensors: Tensor) -> None:
        input, outs, buffer = tensors[-1], addresses(tensors), allocate()
        # The top's coarse level is never touched, so any address of the dtype will do.
        coarses = (*parts(buffer, starts, dtype), outs[-1 if has_top else -2])
        fines = outs[-1:] + coarses
        for launch, pick in stages:
            launch(input, pick(fines), pick(coarses), pick(outs))

    return fill


def plan_collapse_pyramid(
    out: Tensor, pyramid: Sequence[Tensor], dim: Dim, dtype: torch.dtype
) -> Fill:
    return _plan_ascent(_COLLAPSE, out, pyramid, dim, dtype)


def plan_pyr_up_subtract(out: Tensor, input: Tensor, base: Tensor, dim: Dim) -> Fill:
    fill = _plan_ascent(_SUBTRACT, out, [base, input], dim, input.dtype)
    return lambda out, input, base: fill(out, [base, input])


def _plan_ascent(
    job: Job, out: Tensor, pyramid: Sequence[Tensor], dim: Dim, dtype: torch.dtype
) -> Fill:
    *bands, top = pyramid
    schedule, usual = Schedule(bands[0], dim, len(bands), *bands[1:]), Dtypes(dtype, dtype, dtype)
    given = [(usual if x.dtype is dtype else Dtypes(x.dtype, dtype, dtype), (x,)) for x in bands]
    if out.dtype is not dtype:
        given[0] = Dtypes(bands[0].dtype, dtype, out.dtype), (bands[0],)
    stages = schedule.stages(job, 0, len(bands), usual, given)
    if schedule.load_new_kernels():
        return _plan_ascent(job, out, pyramid, dim, dtype)
    *starts, length = schedule.starts(1, len(bands), dtype.itemsize)
    allocate, is_ready = buffers(out.device, length), is_coarse_level(top, schedule, dtype)

    def fill(out: Tensor, pyramid: Sequence[Tensor]) -> None:
        top = pyramid[-1] if is_ready else as_coarse_level(pyramid[-1], pyramid[0], dim, dtype)
        fines, buffer = addresses([*pyramid, out, top]), allocate()
        coarses = (*parts(buffer, starts, dtype), fines[-1])
        outs = fines[-2:-1] + coarses
        for launch, pick in stages:
            launch(out, pick(fines), pick(coarses), pick(outs))

    return fill


def is_coarse_level(level: Tensor, schedule: Schedule, dtype: torch.dtype) -> bool:
    """Whether an ascent can start from ``level`` as it lies."""
    return level.dtype is dtype and not level.data_ptr() % VECTOR_BYTES and schedule.is_dense(level)


def as_coarse_level(level: Tensor, finest: Tensor, dim: Dim, dtype: torch.dtype) -> Tensor:
    return resized(finest, dim, image_size(level, dim), dtype).copy_(level.detach())
