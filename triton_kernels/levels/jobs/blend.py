"""`blend`. With D the Gaussian pyramid of ``input - other`` and m the mask's, from the top down:

    C[i] = pyr_up(R[i+1]) - m[i] * pyr_up(D[i+1])
    R[i] = m[i] * D[i] + C[i]
    result = lerp(input, other, m[0]) - C[0]

``_core/blends.py`` says why. No band reaches memory, and the mask's pyramid is not broadcast.
"""

from functools import partial

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...._core.backend import Plan
from ...._core.blends import USABLE_BELOW
from ...._core.calls import BlendCall, StackCall
from ...._core.images import unbroadcast
from ...casts import convert
from ...script import Script
from ..device.gather import gather
from ..planning import (
    Coarse,
    Fine,
    Job,
    Levels,
    Limits,
    Pyramid,
    Sweep,
    SweepPair,
    finest,
    fit,
    in_scratch,
)
from .pyramids import GAUSSIAN

_USABLE_32, _USABLE_64 = (tl.constexpr(USABLE_BELOW[x]) for x in (torch.float32, torch.float64))


@triton.jit
def _is_usable(difference: tl.tensor) -> tl.tensor:
    LIMIT: tl.constexpr = _USABLE_64 if difference.dtype.is_fp64() else _USABLE_32
    return tl.abs(difference) < tl.full((), LIMIT, difference.dtype)


@triton.jit
def usable_difference(image: tl.tensor, other: tl.tensor, DTYPES: tl.constexpr) -> tl.tensor:
    """Return D: ``image - other``, or 0 where that is not usable. Upper levels have no other."""
    if other is not None:
        image -= other
        if DTYPES.image.is_floating() or DTYPES.other.is_floating():
            image = tl.where(_is_usable(image), image, 0.0)
    return image


@triton.jit
def _lerp(a: tl.tensor, b: tl.tensor, mask: tl.tensor, DTYPES: tl.constexpr) -> tl.tensor:
    """Return the mix of two images. Where the mask is 0 or 1, it is exactly that image."""
    if DTYPES.mask == tl.int1:
        mixed = tl.where(mask != 0, b, a)
    else:
        mixed = a - (a - b) * mask
        if DTYPES.image.is_floating() or DTYPES.other.is_floating():  # else it is exact already
            mixed = tl.where(mask == 0, a, tl.where(mask == 1, b, mixed))
    return mixed


@triton.jit
def _blended(
    image: tl.tensor,
    other: tl.tensor,
    mask: tl.tensor,
    coarse: tl.tensor,
    above: tl.tensor,
    DTYPES: tl.constexpr,
) -> tl.tuple:
    """Return where the difference is usable, for backward, and R, or at level 0 the result."""
    correction = above - coarse * mask
    if other is None:
        difference, result = image, image * mask + correction
    else:
        difference, result = image - other, _lerp(image, other, mask, DTYPES) - correction
    return _is_usable(difference), convert(result, DTYPES.out)


_PAIR = {"image": Fine(), "other": Fine(finest_only=True)}
_DIFFERENCE = Job("gaussian_levels", _PAIR, {"coarse": Coarse()}, load=usable_difference)
_BLEND = Job(
    "blend_levels",
    inputs=_PAIR | {"mask": Fine(shared=True), "coarse": Coarse(), "above": Coarse()},
    outputs={"usable": Fine(), "out": Fine()},
    emit=_blended,
    strip=gather,
    longest_strip=2,
)


def plan_blend(limits: Limits, outs: list[Tensor], call: BlendCall) -> Plan:
    mask, script = unbroadcast(call.mask, call.input.dim()), Script(outs[0], 3 + len(outs))
    pyramid = Pyramid(call.input, call, call.levels, call.other, mask)
    totals = in_scratch(script, pyramid, call.compute, outs[0], script.tensors[3])
    operands = {"other": finest(script.tensors[2], call.other), "above": totals, "out": totals}
    operands["usable"] = finest(script.tensors[-1], outs[1] if outs[1:] else None)
    add_blend(limits, script, _BLEND, pyramid, call, (call.input, mask), operands)
    return lambda outs, call: script.run((call.input, call.mask, call.other, *outs))


def add_blend(
    limits: Limits,
    script: Script,
    job: Job,
    pyramid: Pyramid,
    call: BlendCall | StackCall,
    image_and_mask: tuple[Tensor, Tensor],
    operands: dict[str, Levels],
) -> None:
    """Add the descents of the image and the mask, which have the first two slots, and the job."""
    (image, mask), dtype = image_and_mask, call.compute
    mask_pyramid = Pyramid(mask, call, call.levels)
    mask_pyramid.wide = pyramid.wide  # a launch of both has one type of index
    images = in_scratch(script, pyramid, dtype, image, script.tensors[0])
    masks = in_scratch(script, mask_pyramid, dtype, mask, script.tensors[1])
    of_images, of_masks = {"image": images, "coarse": images}, {"image": masks, "coarse": masks}
    first, upper = range(min(call.levels - 1, 1)), range(1, call.levels - 1)
    other = {"other": operands["other"]} if job is _BLEND else {}
    alone = partial(Sweep, limits, levels=first, multilevel_from=1)
    image_job = _DIFFERENCE if other else GAUSSIAN
    finest_two = (
        alone(GAUSSIAN, mask_pyramid, of_masks),
        alone(image_job, pyramid, of_images | other),
    )
    leading = Sweep(limits, GAUSSIAN, pyramid, of_images, upper)
    start = 1 + sum([not stage.split for stage in leading.stages])
    pair = SweepPair(
        leading, Sweep(limits, GAUSSIAN, mask_pyramid, of_masks, upper, multilevel_from=start)
    )
    operands = operands | of_images | {"mask": masks.shared_by(pyramid)}
    up = Sweep(limits, job, pyramid, operands, has_coarsest=True)
    fit(*finest_two, up, others=pair.kernels)
    for sweep in (*finest_two, pair, up):
        sweep.add_to(script)
