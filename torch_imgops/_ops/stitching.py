"""Joins tiles one at a time, each within its own part of the canvas.

A pixel goes to the tile that it lies deepest in. Their difference is known where both are, and is
filled in from there. Each side of the seam then moves towards the other by its share of that,
band by band. So tiles that agree get no correction at all.
"""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .._core import dtypes
from .._core.calls import BlendCall, FillCall, ScaleCall, StitchCall
from .._core.filter import opencv_options
from .._core.images import Size, with_rank
from .._core.memory_order import dense_strides, memory_order
from .._runtime.derivative import needs_graph, needs_more_than_backward
from .band_gains import BY_NUMBERS
from .blends import BLEND
from .fused import in_order
from .holes import FILL_HOLES

_Box = tuple[Any, slice, slice]
_DIM = -2, -1
# With these, the depths find the middle of an overlap of some hundred pixels.
_LEAST_DEPTH_LEVELS, _LEAST_PADDING = 8, 128


class _Seam(NamedTuple):
    """Between a tile and those before it."""

    is_new: Tensor  # where a pixel goes to the tile
    overlap: Tensor
    levels: int


def stitch(call: StitchCall) -> Tensor:
    axes, dtype = call.axes, call.tiles[0].dtype
    tiles = [tile.movedim(axes, _DIM) for tile in call.tiles]
    masks = [
        x if x is None else with_rank(x, tiles[0].dim()).movedim(axes, _DIM) for x in call.valid
    ]
    canvas = _Canvas(tiles, call.size)
    planes = torch.broadcast_shapes((), *[x.shape[:-2] for x in masks if x is not None])
    planes = *[1] * (tiles[0].dim() - 2 - len(planes)), *planes
    deepest = torch.zeros(*planes, *call.size, dtype=torch.float32, device=tiles[0].device)
    reach = [0, 0]
    for i, (tile, mask, offset) in enumerate(zip(tiles, masks, call.offsets, strict=True)):
        size = tile.shape[-2:]
        levels = _levels_for(size, call.levels)
        margin = 2 << levels  # as far as the coarsest level reaches
        if not i or mask is not None or masks[i - 1] is not None or size != tiles[i - 1].shape[-2:]:
            depths = _depths(tile, mask, margin, levels)
        box, of_tile = _on_the_canvas(offset, size, call.size)
        tile, corner = tile[of_tile], [x - margin for x in offset]
        # No tile has reached past this, so the margin there would only cost time.
        reach = [max(x, cut.stop) for x, cut in zip(reach, box[1:], strict=True)]
        if i and tile.numel():
            limits = min(reach[0], call.size[0]), min(reach[1], call.size[1])
            around, of_depths = _on_the_canvas(corner, depths.shape[-2:], limits)
            before, depth = deepest[around], depths[of_depths]
            seam = _Seam(depth > before, torch.minimum(before, depth) >= 1, levels)
            if dtype.is_floating_point:
                canvas.put(around, _joined(canvas.take(around), tile, _within(box, around), seam))
            else:
                _join_integers(canvas.pixels[around], tile, _within(box, around), seam)
        else:
            canvas.put(box, tile)
        around, of_depths = _on_the_canvas(corner, depths.shape[-2:], call.size)
        deepest[around].clamp_(min=depths[of_depths])
    pixels = canvas.pixels.masked_fill_(deepest < 1, 0)
    if not dtype.is_floating_point:  # this rounds and saturates in one pass
        pixels = BY_NUMBERS(ScaleCall(pixels, [1.0], _DIM, dtype, *opencv_options()))
    # Once compiled, the steps in place may have changed the order.
    return in_order(pixels.to(dtype), canvas.order).movedim(_DIM, axes)


def _levels_for(size: Size, most: int) -> int:
    """Return a tile's levels. With a far wider fade, a small tile would cost as the canvas."""
    levels = 1
    while levels < most and 1 << levels <= 2 * max(size):
        levels += 1
    return levels


def _depths(tile: Tensor, mask: Tensor | None, margin: int, levels: int) -> Any:
    """Return depths that grow towards the tile's inside, and are 1 or more where it is known.

    Outside they fall off slowly, so that a pixel of no tile takes the side of the nearest one.
    """
    known = torch.ones((), dtype=torch.uint8, device=tile.device) if mask is None else mask.bool()
    known = known.to(torch.uint8).expand(*known.shape[:-2], *tile.shape[-2:])
    # This adds up the mask's Gaussian levels, each with half the weight of the one before.
    gains = [2 - 0.5**level for level in range(max(levels, _LEAST_DEPTH_LEVELS))]
    padding = max(margin, min(_LEAST_PADDING, max(tile.shape[-2:])))
    depths = BY_NUMBERS(
        ScaleCall(F.pad(known, [padding] * 4), gains, _DIM, torch.float32, *opencv_options())
    )
    inner = slice(padding - margin, margin - padding or None)
    return depths[..., inner, inner]


def _filled(difference: Tensor, seam: _Seam) -> Any:
    return FILL_HOLES(FillCall(difference, seam.overlap, _DIM, *opencv_options()))


def _share(difference: Tensor, side: Tensor, seam: _Seam) -> Any:
    zeros = torch.zeros_like(difference)
    return BLEND(BlendCall(zeros, difference, side, seam.levels, _DIM, None, *opencv_options()))


def _joined(old: Tensor, tile: Tensor, box: _Box, seam: _Seam) -> Tensor:
    """Return the canvas with the tile. Each side gets its own share, to keep errors by the seam."""
    new = torch.zeros_like(old)
    new[box] = tile
    difference = _filled((new - old).nan_to_num(0, 0, 0), seam)  # an infinity would spread
    of_old, of_new = (_share(difference, side, seam) for side in (seam.is_new, ~seam.is_new))
    return torch.where(seam.is_new, new - of_new, old + of_old)


def _join_integers(old: Tensor, tile: Tensor, box: _Box, seam: _Seam) -> None:
    """Write `_joined` in place, in fewer passes. All is finite, and is rounded in the end."""
    difference, covered = -old, old[box]
    difference[box].add_(tile)
    difference = _filled(difference, seam)
    covered.copy_(torch.where(seam.is_new[box], tile - difference[box], covered))
    old.add_(_share(difference, seam.is_new, seam))


def _on_the_canvas(offset: Size, size: Size, canvas: Size) -> tuple[_Box, _Box]:
    """Return the part of an image that is not cut off: within the canvas, and within the image."""
    outer, inner = [], []
    for first, length, limit in zip(offset, size, canvas, strict=True):
        start = max(first, 0)
        stop = max(min(first + length, limit), start)
        outer.append(slice(start, stop))
        inner.append(slice(start - first, stop - first))
    return (..., outer[0], outer[1]), (..., inner[0], inner[1])


def _within(box: _Box, around: _Box) -> _Box:
    pairs = zip(box[1:], around[1:], strict=True)
    rows, columns = [slice(x.start - origin.start, x.stop - origin.start) for x, origin in pairs]
    return ..., rows, columns


class _Canvas:
    """Floats in the memory order of the first tile. Each patch that is taken must be put back."""

    def __init__(self, tiles: list[Tensor], size: Size) -> None:
        first = tiles[0]
        shape, dtype = (*first.shape[:-2], *size), dtypes.of_bands(first.dtype)
        self.order = memory_order(first.shape, first.stride())
        strides = dense_strides(shape, self.order)
        self.pixels = first.new_empty_strided(shape, strides, dtype=dtype).zero_()
        is_recorded = needs_graph(tiles) and not torch.compiler.is_compiling()
        self._swaps = is_recorded and not needs_more_than_backward(*tiles)

    def take(self, box: _Box) -> Tensor:
        patch = self.pixels[box]
        return _swap(self.pixels, torch.zeros_like(patch), box)[1] if self._swaps else patch

    def put(self, box: _Box, patch: Tensor) -> None:
        if self._swaps:
            _swap(self.pixels, patch, box)
        else:
            self.pixels[box] = patch


class _Swap(torch.autograd.Function):
    """Exchanges a patch with the canvas, in place. Its adjoint does so with the gradients.

    Autograd's own rules for slices would copy the whole canvas for each tile.
    """

    @staticmethod
    def forward(ctx: Any, canvas: Tensor, patch: Tensor, box: _Box) -> tuple[Tensor, Tensor]:
        part, ctx.box = canvas, box
        for axis, cut in zip(_DIM, box[1:], strict=True):  # `is_grads_batched` cannot index it all
            part = part.narrow(axis, min(cut.start, canvas.shape[axis]), cut.stop - cut.start)
        old = part.clone()
        part.copy_(patch)
        ctx.mark_dirty(canvas)
        return canvas, old

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        return *_swap(*grads, ctx.box), None


_swap: Any = _Swap.apply
