"""The adjoints of pyr_up and pyr_down in torch arithmetic: what a filter repeats, they sum."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from .._checks.images import image_size
from .._runtime.backend import Dim
from . import pieces
from .weights import DOWN, REPEATED_COLUMN, REPEATED_ROW, accumulator

_HALO = 2  # pixels of the smaller image, beyond which a border changes nothing


def _by_tiles(
    adjoint: Callable[[Tensor, tuple[int, int], Dim], Tensor], out: Tensor, grad: Tensor, dim: Dim
) -> None:
    """Each tile, with a halo, counts as an image of its own. The halo is then dropped."""
    smaller, dtype = min(out, grad, key=Tensor.numel), accumulator(grad.dtype)

    def part(x: Tensor, tile: pieces.Region, halo: int) -> pieces.Region:
        cuts, scale = list(tile), 1 if x is smaller else 2
        for axis in dim:
            start, stop = max(tile[axis].start - halo, 0), tile[axis].stop + halo
            cuts[axis] = slice(scale * start, scale * stop if stop < smaller.shape[axis] else None)
        return tuple(cuts)

    for tile in pieces.tiles(smaller, dim, pieces.slowest_first(out), dtype):
        inner, outer = part(out, tile, 0), part(out, tile, _HALO)
        total = adjoint(grad[part(grad, tile, _HALO)].to(dtype), image_size(out[outer], dim), dim)
        target = out[inner]
        for axis in dim:
            total = total.narrow(axis, inner[axis].start - outer[axis].start, target.shape[axis])
        target.copy_(total)


def _gather(grad: Tensor, size: tuple[int, int], dim: Dim) -> Tensor:
    total = _gather_axis(grad, dim[0], size[0], REPEATED_ROW)
    return _gather_axis(total, dim[1], size[1], REPEATED_COLUMN)


def _gather_axis(grad: Tensor, axis: int, n: int, repeated: int) -> Tensor:
    grad = grad.movedim(axis, 0)
    doubled = grad
    if len(grad) < 2 * n:
        doubled = torch.cat([grad, torch.zeros_like(grad[:1])])
    elif len(grad) > 2 * n:
        doubled = grad[:-1].clone()
        doubled[repeated] += grad[-1]
    even, half_odd = doubled[0::2], doubled[1::2] * 0.5
    to_before = even * 0.125
    to_after = to_before + half_odd
    total = even * 0.75 + half_odd
    total[:-1] += to_before[1:]
    total[min(1, n - 1)] += to_before[0]
    total[1:] += to_after[:-1]
    total[-1] += to_after[-1]
    return total.movedim(0, axis)


def _spread(grad: Tensor, size: tuple[int, int], dim: Dim) -> Tensor:
    return _spread_axis(_spread_axis(grad, dim[0], size[0]), dim[1], size[1])


def _spread_axis(grad: Tensor, axis: int, n: int) -> Tensor:
    grad = grad.movedim(axis, 0)
    padded = grad.new_zeros(n + 4, *grad.shape[1:])
    for i, weight in enumerate((1, 4, 6, 4, 1)):
        padded[i : i + n : 2] += grad * (weight / 16)
    for outside in (-2, -1, n, n + 1):
        padded[DOWN.border(outside, n) + 2] += padded[outside + 2]
    return padded[2:-2].movedim(0, axis)


upsampling_adjoint = partial(_by_tiles, _gather)
downsampling_adjoint = partial(_by_tiles, _spread)
