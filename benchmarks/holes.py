"""Images with holes, and tiles, timed by the clock. The masked loss is among the jobs."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial

import torch
import torch.nn.functional as F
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
    rows: int, columns: int, side: int, overlap: int, image_of: Random
) -> tuple[Tensor, Offsets]:
    """They agree, so that every way to join them gives the same pixels."""
    step = side - overlap
    image = image_of((3, rows * step + overlap, columns * step + overlap))
    offsets = [(step * i, step * j) for i, j in itertools.product(range(rows), range(columns))]
    return torch.stack([image[:, y : y + side, x : x + side] for y, x in offsets]), offsets


def _by_a_loop(tiles: Tensor, weight: Tensor, offsets: Offsets, size: Shape) -> Tensor:
    total, side = weight.new_zeros(tiles.shape[1], *size), len(weight)
    for tile, (y, x) in zip(tiles, offsets, strict=True):
        total[:, y : y + side, x : x + side].addcmul_(tile, weight)
    return total


def _by_fold(tiles: Tensor, weight: Tensor, offsets: Offsets, size: Shape) -> Tensor:
    return F.fold((tiles * weight).flatten(1).T, size, len(weight), stride=offsets[1][1])


def _feathered(
    add: Callable[..., Tensor], offsets: Offsets, like: Tensor
) -> Callable[[Tensor], Tensor]:
    """The usual weighted mean. It doubles misaligned detail, and fades only within the overlap."""
    side = like.shape[-1]
    ramp = torch.arange(1.0, side + 1, device=like.device)
    ramp = ramp.minimum(ramp.flip(0)).clamp_(max=side - offsets[1][1])
    place = partial(add, weight=ramp.outer(ramp), offsets=offsets)
    size = tuple(x + side for x in offsets[-1])
    weights = place(torch.ones_like(like[:, :1]), size=size)  # a program would keep these

    def join(tiles: Tensor) -> Tensor:
        mean = place(tiles, size=size) / weights
        return mean if tiles.is_floating_point() else mean.round_().to(tiles.dtype)

    return join


def _step(join: Callable[[Tensor], Tensor], tiles: Tensor) -> list[Tensor]:
    """The methods share a gradient out differently, but the tiles' shares have one sum."""
    result = join(leaf := tiles.detach().requires_grad_())
    return [result.detach(), torch.autograd.grad(result, leaf, result.detach())[0].sum()]


def _stitch(grid: tuple[int, int, int, int], random: Random, *, step: bool = False) -> Workload:
    tiles, offsets = grid_of_tiles(*grid, random)
    ours = partial(ti.stitch, offsets=torch.tensor(offsets), levels=STITCH_LEVELS)
    contenders: Contenders = {OURS: ours, "feathered: fold": _feathered(_by_fold, offsets, tiles)}
    if step:
        contenders = {name: partial(_step, join) for name, join in contenders.items()}
        yardsticks: Contenders = {"forward": ours}
    else:
        contenders["feathered: loop"] = _feathered(_by_a_loop, offsets, tiles)
        mask = torch.rand(tiles.shape[-2:], device=tiles.device) < 0.5
        yardsticks = {
            "a list": lambda x: ti.stitch(x.unbind(), offsets, STITCH_LEVELS),
            "masked": partial(ours, valid=mask.cummax(1).values),
            "a blend for each": lambda x: [ti.blend(y, x[0], mask, STITCH_LEVELS) for y in x],
        }
    also = (ONE_THREAD,) * step
    return Workload(
        (tiles,), contenders, yardsticks, 0, also, relative_error=1e-3, calls_in_a_row=5
    )


_PLANAR: Filter = Tensor.contiguous
_U8, _F32 = torch.uint8, torch.float32
_TABLE: dict[str, tuple[Callable[[Random], Workload], torch.dtype]] = {
    "fill_holes": (partial(_fill_holes, (16, 3, 1024, 1024), _PLANAR), _F32),
    "fill_holes, 4K, channels_last": (partial(_fill_holes, (1, 3, 2160, 3840), channels_last), _U8),
    "fill_holes, 32 of 375x1242": (partial(_fill_holes, (32, 1, 375, 1242), _PLANAR), _F32),
    "stitch, 16 tiles": (partial(_stitch, (4, 4, TILE, OVERLAP)), _U8),
    "stitch, 160 tiles": (partial(_stitch, (10, 16, TILE, OVERLAP)), _U8),
    "stitch, 1024 tiny tiles": (partial(_stitch, (32, 32, TILE // 8, OVERLAP // 8)), _U8),
    "stitch step, 16 tiles": (partial(_stitch, (4, 4, TILE, OVERLAP), step=True), _F32),
    "stitch step, 16 small tiles": (partial(_stitch, (4, 4, 320, OVERLAP), step=True), _F32),
    "stitch step, 160 small tiles": (partial(_stitch, (10, 16, 320, OVERLAP), step=True), _F32),
}
CASES: Cases = {case: build for case, (build, _) in _TABLE.items()}


def dtypes_of(case: str) -> tuple[torch.dtype, ...]:
    return (_TABLE[case][1],)
