"""Images with holes, and tiles, timed by the clock. The masked loss is among the jobs."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

import torch_imgops as ti

from . import gathers, peers
from .blends import Filter
from .workload import ONE_THREAD, OURS, Cases, Contenders, Random, Workload, channels_last

Shape = tuple[int, ...]
Offsets = Sequence[tuple[int, int]]
STITCH_LEVELS, TILE, OVERLAP = 6, 1088, 64


def _filled(down: Filter, up: Filter, image: Tensor, valid: Tensor) -> Tensor:
    return filled_and_masks(down, up, image, valid)[0]


def filled_and_masks(
    down: Filter, up: Filter, image: Tensor, valid: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """The peers' filters need three rows and columns, so the last tiny levels are ours."""
    sums, masks = [image.float().where(valid, 0)], [valid.float()]
    while max(sums[-1].shape[-2:]) > 1:
        halve = down if min(sums[-1].shape[-2:]) > 2 else ti.pyr_down
        sums.append(halve(sums[-1]))
        masks.append(halve(masks[-1]))
    total = sums.pop() / masks[-1].clamp(min=1e-30)
    for own, mask in zip(sums[::-1], masks[-2::-1], strict=True):
        larger = (up if min(total.shape[-2:]) > 2 else ti.pyr_up)(total)
        larger = larger[..., : own.shape[-2], : own.shape[-1]]
        if own is sums[0]:
            total = own.where(valid, larger)
        else:
            total = (own / mask.clamp(min=1 / 8)).addcmul_(larger, (1 - 8 * mask).relu_())
    return (total if image.is_floating_point() else total.round_()).to(image.dtype), masks


def _fill_holes(shape: Shape, layout: Filter, random: Random) -> Workload:
    """Half of the pixels are known."""
    x = layout(random(shape))
    valid = torch.rand(len(x), 1, *x.shape[2:], device=x.device) < 0.5
    contenders: Contenders = {
        OURS: ti.fill_holes,
        "eager": partial(_filled, peers.sliced_pyr_down, peers.sliced_pyr_up),
        "compiled": peers.compiled(partial(_filled, gathers.down, gathers.pyr_up), flat=True),
        "composed": partial(_filled, ti.pyr_down, ti.pyr_up),
    }
    return Workload((x, valid), contenders, {}, relative_error=1e-3, calls_in_a_row=20)


def grid_of_tiles(
    rows: int, columns: int, side: int, image_of: Random
) -> tuple[list[Tensor], Offsets]:
    """They agree, so that every way to join them gives the same pixels."""
    step = side - OVERLAP
    image = image_of((1, 3, rows * step + OVERLAP, columns * step + OVERLAP))
    offsets = [(step * i, step * j) for i, j in itertools.product(range(rows), range(columns))]
    return [image[..., y : y + side, x : x + side].clone() for y, x in offsets], offsets


def _feathered(offsets: Offsets, *tiles: Tensor) -> Tensor:
    """The usual weighted mean. It doubles misaligned detail, and fades only within the overlap."""
    side, first = tiles[0].shape[-1], tiles[0]
    ramp = torch.arange(1.0, side + 1, device=first.device)
    ramp = ramp.minimum(ramp.flip(0)).clamp_(max=OVERLAP)
    weight, size = ramp.outer(ramp), [x + side for x in offsets[-1]]
    total, weights = weight.new_zeros(*first.shape[:-2], *size), weight.new_zeros(size)
    for tile, (y, x) in zip(tiles, offsets, strict=True):
        total[..., y : y + side, x : x + side].addcmul_(tile, weight)
        weights[y : y + side, x : x + side].add_(weight)
    total /= weights
    return total if first.is_floating_point() else total.round_().to(first.dtype)


def _step(join: Callable[..., Tensor], *tiles: Tensor) -> list[Tensor]:
    """The methods share a gradient out differently, but the tiles' shares have one sum."""
    result = join(*(leaves := [x.detach().requires_grad_() for x in tiles]))
    gradients = torch.autograd.grad(result, leaves, result.detach())
    return [result.detach(), torch.stack([x.sum() for x in gradients]).sum()]


def _stitch(rows: int, columns: int, side: int, random: Random, *, step: bool = False) -> Workload:
    tiles, offsets = grid_of_tiles(rows, columns, side, random)
    contenders: Contenders = {
        OURS: lambda *tiles: ti.stitch(tiles, offsets, STITCH_LEVELS),
        "feathered": partial(_feathered, offsets),
    }
    mask = torch.rand(side, side, device=tiles[0].device) < 0.5
    blends: Contenders = {
        "a blend for each": lambda *x: [ti.blend(y, x[0], mask, STITCH_LEVELS) for y in x]
    }
    if step:
        contenders, blends = {name: partial(_step, f) for name, f in contenders.items()}, {}
    also = (ONE_THREAD,) * step
    return Workload(
        tuple(tiles), contenders, blends, 0, also, relative_error=1e-3, calls_in_a_row=5
    )


_PLANAR: Filter = Tensor.contiguous
_U8, _F32 = torch.uint8, torch.float32
_TABLE: dict[str, tuple[Callable[[Random], Workload], torch.dtype]] = {
    "fill_holes": (partial(_fill_holes, (16, 3, 1024, 1024), _PLANAR), _F32),
    "fill_holes, 4K, channels_last": (partial(_fill_holes, (1, 3, 2160, 3840), channels_last), _U8),
    "fill_holes, 32 of 375x1242": (partial(_fill_holes, (32, 1, 375, 1242), _PLANAR), _F32),
    "stitch, 16 tiles": (partial(_stitch, 4, 4, TILE), _U8),
    "stitch, 160 tiles": (partial(_stitch, 10, 16, TILE), _U8),
    "stitch step, 16 small tiles": (partial(_stitch, 4, 4, 320, step=True), _F32),
    "stitch step, 160 small tiles": (partial(_stitch, 10, 16, 320, step=True), _F32),
}
CASES: Cases = {case: build for case, (build, _) in _TABLE.items()}


def dtypes_of(case: str) -> tuple[torch.dtype, ...]:
    return (_TABLE[case][1],)
