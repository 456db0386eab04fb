"""The planners of the blends.

Two descents make the Gaussian pyramids of the images and of the mask, in floats, from level 1 on.
Two images have one pyramid, of their difference. An ascent then makes each band again, weighs it,
and adds the level above, so no band reaches memory. The mask's pyramid is not broadcast.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..._core.backend import Plan
from ..._core.calls import BlendCall, StackCall
from ..._core.images import unbroadcast
from ..launch import VECTOR_BYTES, Index, Kernel, Launch, Pointer
from ..script import Script
from . import blend_kernels as kernels
from .geometry import Operands
from .job import Dtypes, Job
from .pyramids import GAUSSIAN
from .schedule import Limits, Stage
from .shapes import Pyramid
from .sweep import Sweep, fit, of_stage

_blending = partial(
    Job,
    ascends=True,
    mask_pyramid=True,
    longest_strip=2,
    declare=lambda dtype: {"extras": Pointer(dtype, VECTOR_BYTES)},
    strip=kernels.ascend,
    walks=False,
)
_BLEND = _blending("blend_levels", kernels.blended_level, checks_difference=True)
_STACK = _blending("blend_stack_levels", kernels.merged_level, merges=True)
_OF_DIFFERENCE = replace(GAUSSIAN, checks_difference=True)


def plan_blend(limits: Limits, outs: list[Tensor], call: BlendCall) -> Plan:
    mask = unbroadcast(call.mask, call.input.dim())
    script = _script(limits, _BLEND, outs, call, (mask, call.input, call.other))
    return lambda outs, call: script.run((call.mask, call.input, call.other, *outs))


def plan_blend_stack(limits: Limits, out: Tensor, call: StackCall) -> Plan:
    images, weights = call.images, unbroadcast(call.weights, call.images.dim())
    if images.dim() == 3:  # a batch is padded to two axes, and the layers must be its last
        images, weights = images[..., None], weights[..., None]
    script = _script(limits, _STACK, [out], call, (weights, images))
    return lambda out, call: script.run((call.weights, call.images, out))


def _first_descent(limits: Limits, pyramid: Pyramid, dtype: torch.dtype, *images: Tensor) -> Sweep:
    given = Dtypes(images[0].dtype, dtype, other=images[1].dtype if images[1:] else None), images
    job = _OF_DIFFERENCE if images[1:] else GAUSSIAN
    return Sweep(limits, job, pyramid, range(min(len(pyramid.sizes) - 1, 1)), None, [given])


@functools.cache
def _pair_kernel(image: Kernel, mask: Kernel) -> Kernel:
    first, first_sizes, config, *_ = image.arguments
    second, second_sizes, of_mask, *_ = mask.arguments
    arguments = first, second, Index(), first_sizes, second_sizes, config, of_mask
    function = kernels.gaussian_level_pairs
    named = dict(zip(function.arg_names, arguments, strict=True))
    return Kernel(function, image.variant.warps, image.index, **named)


def _upper_descents(
    limits: Limits, of_images: Pyramid, of_mask: Pyramid, dtype: torch.dtype
) -> list[tuple[Launch, Stage]]:
    """Most of these levels are over as soon as they start, so both pyramids go in each launch."""
    levels = range(1, len(of_images.sizes) - 1), Dtypes(dtype, dtype)
    leading = Sweep(limits, GAUSSIAN, of_images, *levels)
    apart = sum([not stage.split for stage in leading.stages])
    following = Sweep(limits, GAUSSIAN, of_mask, *levels, multilevel_from=1 + apart)
    leading.make_launches(None)
    following.make_launches(None)
    pairs = []
    for a, b, stage in zip(leading.launches, following.launches, leading.stages, strict=True):
        kernel, sizes = _pair_kernel(a.kernel, b.kernel), (a.programs, *a.sizes, *b.sizes)
        pairs.append((Launch(kernel, a.programs + b.programs, sizes), stage))
    return pairs


def _script(
    limits: Limits, job: Job, results: list[Tensor], call: Any, views: Sequence[Tensor]
) -> Script:
    """Return the launches, which take the ``views`` (the mask and the images) and the results."""
    out, usable = results[0], results[1].dtype if results[1:] else None
    (mask, image, *others), levels, dtype = views, call.levels, call.compute
    pyramid = Pyramid(image, call, levels, *others, is_stack=job.merges)
    pyramid.use_mask(mask, has_pyramid=True)
    of_mask = Pyramid(mask, call, levels)
    of_mask.wide = pyramid.wide  # a launch of both has one type of index
    descent = _first_descent(limits, pyramid, dtype, image, *others)
    mask_descent = _first_descent(limits, of_mask, dtype, mask)
    pairs = _upper_descents(limits, pyramid, of_mask, dtype)
    first = Dtypes(image.dtype, dtype, out.dtype, others[0].dtype if others else None, mask.dtype)
    given = [(first._replace(usable=usable), (image, *others))]
    usual = Dtypes(dtype, dtype, dtype, None, dtype)
    ascent = Sweep(limits, job, pyramid, range(levels), usual, given, has_coarsest=True)
    fit(descent, mask_descent, ascent, others=[launch.kernel for launch, _ in pairs])

    script, layers = Script(out, len(views) + len(results)), len(image) if job.merges else 1
    own_mask, own_image, other, *_ = *script.tensors[: len(views)], None
    result, own_usable, *_ = *script.tensors[len(views) :], None
    fines = own_image, *script.scratch(dtype, pyramid.scratch_counts(1, levels))
    masks = own_mask, *script.scratch(dtype, of_mask.scratch_counts(1, levels))
    outs = result, *script.scratch(dtype, pyramid.scratch_counts(1, levels, layers))
    both = Operands(fines, fines[1:], other=other), Operands(masks, masks[1:])
    mask_descent.add_to(script, both[1])
    descent.add_to(script, both[0])
    for launch, stage in pairs:
        script.add(launch, of_stage(launch.kernel, stage.levels, bool(stage.split), *both))
    rest = {"usable": own_usable, "masks": masks, "extras": outs[1:]}
    ascent.add_to(script, Operands(fines, fines[1:], outs, other, **rest))
    return script
