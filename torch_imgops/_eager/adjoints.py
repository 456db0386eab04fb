"""The adjoints of pyr_up and pyr_down in torch arithmetic: what a filter repeats, they sum."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._core.dtypes import accumulator
from .._core.filter import REPEATED_COLUMN, REPEATED_ROW, SCALE, Phases, Stencil, source_index
from .._core.images import Dim
from . import chunks

_HALO = 2  # pixels of the smaller image, beyond which a border changes nothing


def by_tiles(out: Tensor, grad: Tensor, dim: Dim, phases: Phases) -> None:
    """Write a filter's adjoint by tiles. Each, with a halo, counts as an image of its own."""
    smaller, dtype = min(out, grad, key=Tensor.numel), accumulator(grad.dtype)

    def part(x: Tensor, tile: chunks.Region, halo: int) -> chunks.Region:
        cuts, scale = list(tile), 1 if x is smaller else 2
        for axis in dim:
            start, stop = max(tile[axis].start - halo, 0), tile[axis].stop + halo
            cuts[axis] = slice(scale * start, scale * stop if stop < smaller.shape[axis] else None)
        return tuple(cuts)

    for tile in chunks.tiles(smaller, dim, chunks.slowest_first(out), dtype, phases):
        inner, outer = part(out, tile, 0), part(out, tile, _HALO)
        total, target = grad[part(grad, tile, _HALO)].to(dtype), out[inner]
        for axis, own, repeated in zip(dim, phases, (REPEATED_ROW, REPEATED_COLUMN), strict=True):
            total = _along(total, axis, out[outer].shape[axis], own, repeated)
            total = total.narrow(axis, inner[axis].start - outer[axis].start, target.shape[axis])
        target.copy_(total)


def _along(grad: Tensor, axis: int, n: int, phases: Sequence[Stencil], repeated: int) -> Tensor:
    """Return the adjoint along one axis. What falls past a border goes to the pixel read there."""
    grad, reach, step = grad.movedim(axis, 0), phases[0].reach, phases[0].step
    if len(grad) > 2 * n:
        extra, grad = grad[-1], grad[:-1].clone()
        grad[repeated] += extra
    padded = torch.empty_permuted(
        (n + 2 * reach, *grad.shape[1:]),
        chunks.slowest_first(grad),
        dtype=grad.dtype,
        device=grad.device,
    ).zero_()
    for parity, phase in enumerate(phases):
        own = grad[parity :: len(phases)]
        for offset, weight in phase.weights.items():
            taps = padded[reach + offset :: step][: len(own)]
            taps.add_(own, alpha=weight * len(phases) / SCALE)
    if not (border := phases[0].border).zeros:
        for outside in (*range(-reach, 0), *range(n, n + reach)):
            padded[reach + source_index(outside, n, border)] += padded[reach + outside]
    return padded[reach:-reach].movedim(0, axis)
