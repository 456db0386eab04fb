"""The planners of the blends.

Two descents make the Gaussian pyramids of the images and of the mask, in floats, from level 1 on.
Two images have one pyramid, of their difference. An ascent then makes each band again, weighs it,
and adds the level above, so no band reaches memory. The mask's pyramid is not broadcast.
"""

import dataclasses
import functools
from typing import Any

import torch
from torch import Tensor

from ..._checks.images import level_layouts, unbroadcast
from ..._runtime.allocation import buffers
from ..._runtime.backend import Dim, Fill
from ..launch import VECTOR_BYTES, Index, Kernel, Launch, Pointer, addresses, parts
from . import blend_kernels as kernels
from .choices import Dtypes, Job
from .level_kernels import gaussian_level_pairs
from .pyramid_planners import GAUSSIAN
from .schedule import Schedule, Stage


def _declare(dtype: torch.dtype, slots: int) -> dict[str, Any]:
    return {"mixes": (Pointer(dtype, VECTOR_BYTES),) * slots, "siblings": Index()}


_BLEND = Job(
    kernels.blend_levels,
    shrinks=False,
    expands=True,
    ascends=True,
    adjoint=False,
    longest_strip=2,
    declare=_declare,
    mixes=True,
)
_STACK = dataclasses.replace(_BLEND, function=kernels.blend_stack_levels, merges=True)


def plan_blend(
    out: Tensor,
    input: Tensor,
    other: Tensor,
    mask: Tensor,
    levels: int,
    dim: Dim,
    dtype: torch.dtype,
) -> Fill:
    return _plan(_BLEND, out, (input, other), unbroadcast(mask, input.dim()), levels, dim, dtype)


def plan_blend_stack(
    out: Tensor, images: Tensor, weights: Tensor, levels: int, dim: Dim, dtype: torch.dtype
) -> Fill:
    weights = unbroadcast(weights, images.dim())
    if images.dim() == 3:  # a batch is padded to two axes, and the layers must be its last
        images, weights = images[..., None], weights[..., None]
    return _plan(_STACK, out, (images,), weights, levels, dim, dtype)


def _first_descent(
    schedule: Schedule, images: tuple[Tensor, ...], dtype: torch.dtype
) -> list[Stage]:
    own, *target = [x.dtype for x in images]
    stop = min(len(schedule.sizes) - 1, 1)
    return schedule.stages(GAUSSIAN, 0, stop, None, [(Dtypes(own, dtype, own, *target), images)])


@functools.cache
def _pair_kernel(image: Kernel, mask: Kernel) -> Kernel:
    """From two kernels of `gaussian_levels` that have no target."""
    fines, coarses, _, *sizes, walk = image.arguments
    masks, coarse_masks, _, *mask_sizes, mask_walk = mask.arguments
    return Kernel(
        gaussian_level_pairs,
        image.variant.warps,
        walk.index.value,
        first=(fines, coarses),
        second=(masks, coarse_masks),
        split=Index(),
        first_sizes=tuple(sizes),
        second_sizes=tuple(mask_sizes),
        FIRST=walk,
        SECOND=mask_walk,
    )


def _upper_descents(of_images: Schedule, of_mask: Schedule, dtype: torch.dtype) -> list[Stage]:
    """Most of these levels are over as soon as they start, so both pyramids share each launch."""
    levels = GAUSSIAN, 1, len(of_images.sizes) - 1, Dtypes(dtype, dtype, dtype)
    leading = of_images.stages(*levels, is_fitted=False)
    apart = sum([not launch.kernel.last_arguments[0].shared for launch, _ in leading])
    following = of_mask.stages(*levels, shared_from=1 + apart, is_fitted=False)
    pairs = []
    for (a, pick), (b, _) in zip(leading, following, strict=True):
        kernel, sizes = _pair_kernel(a.kernel, b.kernel), (a.sizes[:3], b.sizes[:3])
        pairs.append((Launch(kernel, a.programs + b.programs, a.programs, *sizes), pick))
    return pairs


def _plan(
    job: Job,
    out: Tensor,
    images: tuple[Tensor, ...],
    mask: Tensor,
    levels: int,
    dim: Dim,
    dtype: torch.dtype,
) -> Fill:
    image, target = images[0], images[1].dtype if len(images) > 1 else None
    schedule = Schedule(image, dim, levels, *images[1:], is_stack=job.merges)
    upper_strides = [
        tuple([x if n > 1 else 0 for n, x in zip(shape, strides, strict=True)])
        for shape, strides, _ in level_layouts(mask, dim, range(1, levels), dtype)
    ]
    schedule.use_mask(mask.expand_as(image), upper_strides)
    of_mask = Schedule(mask, dim, levels)
    of_mask.wide = schedule.wide  # a launch that they share has one type of index
    descent = _first_descent(schedule, images, dtype)
    mask_descent = _first_descent(of_mask, (mask,), dtype)
    pairs = _upper_descents(schedule, of_mask, dtype)
    given = [(Dtypes(image.dtype, dtype, out.dtype, target, mask.dtype), images)]
    usual = Dtypes(dtype, dtype, dtype, None, dtype)
    ascent = schedule.stages(job, 0, levels, usual, given, has_top=True)
    others = [launch for launch, _ in mask_descent + pairs]
    if schedule.load_new_kernels(*others) | of_mask.load_new_kernels(*others):
        return _plan(job, out, images, mask, levels, dim, dtype)

    # The top's coarse levels are read but not used, so each list ends with any valid address.
    layers, siblings = len(image) if job.merges else 1, schedule.count_siblings(job)
    starts = schedule.starts(1, levels, dtype.itemsize)
    mask_starts = of_mask.starts(1, levels, dtype.itemsize, starts[-1])
    mix_starts = schedule.starts(1, levels, dtype.itemsize, mask_starts[-1], merged=layers)
    allocate = buffers(out.device, mix_starts[-1] + VECTOR_BYTES)

    def fill(out: Tensor, *operands: Tensor) -> None:
        (result, image, *other, mask), buffer = addresses((out, *operands)), allocate()
        fines = (image, *parts(buffer, starts, dtype))
        masks = (mask, *parts(buffer, mask_starts, dtype))
        outs = (result, *parts(buffer, mix_starts, dtype))
        coarses, mixes, target = fines[1:], outs[1:], other[0] if other else None
        for launch, _ in mask_descent:
            launch(out, masks[:1], masks[1:2], None)
        for launch, _ in descent:
            launch(out, fines[:1], coarses[:1], target)
        for launch, pick in pairs:
            launch(out, (pick(fines), pick(coarses)), (pick(masks), pick(masks[1:])))
        for launch, pick in ascent:
            planes = pick(fines), pick(coarses), pick(masks), pick(mixes), pick(outs)
            launch(out, *planes, target, siblings)

    return fill
