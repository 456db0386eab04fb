"""Blends of two images in six levels, and merges of five in eight, timed by the clock."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

import torch_imgops as ti

from . import gathers, peers
from .workload import OURS, Cases, Contenders, Random, Workload, channels_last

Filter = Callable[[Tensor], Tensor]
BLEND_LEVELS, STACK_LEVELS, LAYERS = 6, 8, 5


class Pyramids(NamedTuple):
    """What a user composes a blend from."""

    gaussian: Callable[[Tensor, int], list[Tensor]]
    laplacian: Callable[[Tensor, int], list[Tensor]]
    collapse: Callable[[list[Tensor], torch.dtype], Tensor]
    filters: tuple[Filter, Filter]  # down and up


def _rounded(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x if x.dtype == dtype else x.round_().clamp_(0, 255).to(dtype)


def from_filters(down: Filter, down_mask: Filter, up: Filter) -> Pyramids:
    return Pyramids(
        lambda x, levels: [x, *[x := down_mask(x) for _ in range(levels - 1)]],
        lambda x, levels: peers.bands(x, levels - 1, down, up),
        lambda levels, dtype: _rounded(peers.collapse(levels, up), dtype),
        (down, up),
    )


OUR_PYRAMIDS = Pyramids(
    ti.gaussian_pyramid,
    ti.laplacian_pyramid,
    lambda levels, dtype: ti.collapse_pyramid(levels, out_dtype=dtype),
    (ti.pyr_down, ti.pyr_up),
)
GATHERED = from_filters(gathers.down, gathers.down, gathers.pyr_up)


def by_lerp(ops: Pyramids, a: Tensor, b: Tensor, mask: Tensor) -> Tensor:
    bands = (ops.laplacian(x.float(), BLEND_LEVELS) for x in (a, b))
    return ops.collapse([*map(Tensor.lerp_, *bands, ops.gaussian(mask, BLEND_LEVELS))], a.dtype)


def by_difference(ops: Pyramids, a: Tensor, b: Tensor, mask: Tensor) -> Tensor:
    base = a.float()
    finest, *bands = ops.laplacian(b - base, BLEND_LEVELS)
    upper = [x.mul_(m) for x, m in zip(bands, ops.gaussian(mask, BLEND_LEVELS)[1:], strict=True)]
    return ops.collapse([base.addcmul(finest, mask), *upper], a.dtype)


def merge(ops: Pyramids, images: Tensor, weights: Tensor) -> Tensor:
    """The weights must not sum to zero."""
    bands, masks = ops.laplacian(images.float(), STACK_LEVELS), ops.gaussian(weights, STACK_LEVELS)
    means = []
    for band, mask in zip(bands, masks, strict=True):
        shares = mask / mask.sum(0)
        means.append(band[:1] * shares[:1])
        for layer, share in zip(band[1:], shares[1:], strict=True):
            means[-1].addcmul_(layer, share)
    return ops.collapse(means, images.dtype)


def eager_pyramids(image: Tensor, mask: Tensor) -> dict[str, Pyramids]:
    like = image[:1, :, :1, :1].float()
    convolutions = peers.conv_pyr_down(like), peers.conv_pyr_down(mask), peers.shuffle_pyr_up(like)
    slices = peers.sliced_pyr_down, peers.sliced_pyr_down, peers.sliced_pyr_up
    return {"eager: slices": from_filters(*slices), "eager: conv": from_filters(*convolutions)}


def _workload(ours: Callable[..., Tensor], job: Callable[..., Tensor], *inputs: Tensor) -> Workload:
    contenders: Contenders = {
        OURS: ours,
        **{name: partial(job, ops) for name, ops in eager_pyramids(inputs[0], inputs[-1]).items()},
        "compiled": peers.compiled(partial(job, GATHERED), flat=True),
        "composed": partial(job, OUR_PYRAMIDS),
    }
    if job is by_difference:
        contenders["composed: lerp"] = partial(by_lerp, OUR_PYRAMIDS)
    # A value within rounding error of a half may go to either integer.
    return Workload(inputs, contenders, {}, relative_error=1e-3, calls_in_a_row=20)


def _mask_for(images: Tensor) -> Tensor:
    return torch.rand(len(images), 1, *images.shape[2:], device=images.device)


def _blend(shape: tuple[int, ...], layout: Filter, random: Random) -> Workload:
    a, b = layout(random(shape)), layout(random(shape))
    return _workload(partial(ti.blend, levels=BLEND_LEVELS), by_difference, a, b, _mask_for(a))


def _stack(shape: tuple[int, ...], layout: Filter, random: Random) -> Workload:
    images = layout(torch.cat([random(shape) for _ in range(LAYERS)]))
    return _workload(
        lambda x, w: ti.blend_stack(x, w, STACK_LEVELS)[None], merge, images, _mask_for(images)
    )


_4K, _FRAME, _ODD = (1, 3, 2160, 3840), (1, 3, 1080, 1920), (1, 3, 2159, 3837)
_PLANAR: tuple[Filter, torch.dtype] = Tensor.contiguous, torch.float32
_INTERLEAVED: tuple[Filter, torch.dtype] = channels_last, torch.uint8
_TABLE = {
    "blend, 4K": (_blend, _4K, *_PLANAR),
    "blend, 4K, channels_last": (_blend, _4K, *_INTERLEAVED),
    "blend, odd size, channels_last": (_blend, _ODD, *_INTERLEAVED),
    "blend, 1080p, channels_last": (_blend, _FRAME, *_INTERLEAVED),
    "blend, 16 of 512x512": (_blend, (16, 3, 512, 512), *_PLANAR),
    "blend_stack, 4K": (_stack, _4K, *_PLANAR),
    "blend_stack, 4K, channels_last": (_stack, _4K, *_INTERLEAVED),
    "blend_stack, odd size, channels_last": (_stack, _ODD, *_INTERLEAVED),
}
CASES: Cases = {case: partial(f, shape, layout) for case, (f, shape, layout, _) in _TABLE.items()}


def dtypes_of(case: str) -> tuple[torch.dtype, ...]:
    return (_TABLE[case][3],)
