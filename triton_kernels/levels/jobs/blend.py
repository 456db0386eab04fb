"""`blend`. With D the Gaussian pyramid of ``input - other`` and m the mask's, from the top down:

    C[i] = pyr_up(R[i+1]) - m[i] * pyr_up(D[i+1])
    R[i] = m[i] * D[i] + C[i]
    result = lerp(input, other, m[0]) - C[0]

``_core/blends.py`` says why. No band reaches memory, and the mask's pyramid is not broadcast.
"""

from functools import partial
from typing import cast

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...._core.backend import Plan
from ...._core.blends import USABLE_BELOW
from ...._core.calls import BlendCall
from ...._core.images import unbroadcast, with_rank
from ...casts import convert
from ...script import Script
from ..device.gather import gather
from ..planning import (
    Coarse,
    Fine,
    Job,
    KeptLevels,
    Levels,
    Limits,
    Pyramid,
    Sweep,
    SweepPair,
    add_sweeps,
    finest,
    in_scratch,
)
from .masks import Mask, place_mask
from .pyramids import GAUSSIAN, descent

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
    inputs=_PAIR
    | {"mask": Fine(shared=True), "coarse": Coarse(of="image"), "above": Coarse(of="out")},
    outputs={"usable": Fine(), "out": Fine()},
    emit=_blended,
    strip=gather,
    longest_strip=2,
)


def plan_blend(limits: Limits, outs: list[Tensor], call: BlendCall) -> Plan:
    script, dtype = Script(outs[0], 3 + len(outs)), call.compute
    (input, own, other, out, *rest), kept = script.tensors, KeptLevels(script, outs[2:])
    given = mask_of(call.mask, call.input, is_kept=len(outs) > 2)
    pyramid = Pyramid(call.input, call, call.levels, call.other, given)
    totals = in_scratch(script, pyramid, dtype, outs[0], out)
    images = in_scratch(script, pyramid, dtype, call.input, input, *kept.take(pyramid, dtype))
    mask = place_mask(limits, script, pyramid, (given, own), dtype, kept)
    pair = {"image": images, "other": finest(other, call.other)}
    operands = pair | {"mask": mask.levels, "coarse": images, "above": totals, "out": totals}
    operands |= {"usable": finest(rest[0], outs[1])} if rest else {}
    up = Sweep(limits, _BLEND, pyramid, operands, has_coarsest=True)
    down = descents(limits, pyramid, pair, mask)
    up.skip_level_1(script, cast(Sweep, down[0]))
    add_sweeps(script, *down, up)
    return lambda outs, call: script.run((call.input, call.mask, call.other, *outs))


def mask_of(mask: Tensor, image: Tensor, *, is_kept: bool) -> Tensor:
    """Return the mask with the image's rank. Levels that are kept have its shape as it is."""
    return (with_rank if is_kept else unbroadcast)(mask, image.dim())


def descents(
    limits: Limits, pyramid: Pyramid, images: dict[str, Levels], mask: Mask | None
) -> list[Sweep | SweepPair]:
    """Return the sweeps that make the pyramids of the mask and of an "image" less any "other".

    Either may be left out. The first sweep starts on the image.
    """
    if not images:
        return [descent(limits, mask.pyramid, mask.levels)] if mask else []
    steps, job = len(pyramid.sizes) - 1, _DIFFERENCE if "other" in images else GAUSSIAN
    of_images = dict.fromkeys(("image", "coarse"), images["image"])
    # The finest level has kernels of its own, and so has level 1 if they take both.
    for count in range(min(steps, 1 + (pyramid.counts[0] >= limits.two_levels)), -1, -1):
        first = partial(Sweep, limits, levels=range(count), multilevel_from=count)
        alone = first(job, pyramid, of_images | images)
        if count < 2 or alone.takes_two_levels:
            break
    upper = partial(Sweep, limits, GAUSSIAN, levels=range(count, steps))
    leading = upper(pyramid, of_images)
    if not mask:
        return [alone, leading]
    of_masks = dict.fromkeys(("image", "coarse"), mask.levels)
    start = count + sum([not stage.split for stage in leading.stages])
    pair = SweepPair(leading, upper(mask.pyramid, of_masks, multilevel_from=start))
    return [alone, first(GAUSSIAN, mask.pyramid, of_masks), pair]
