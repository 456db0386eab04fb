"""The finest level: which tile owns a pixel, and how the trusted ones differ from it."""

from collections.abc import Sequence
from functools import cache, reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._core.calls import StitchCall
from ..._core.mosaic import HEADROOM, LEAST_DEPTH, RIM, WAYS, Box, Mosaic
from .placed import Patch, Placed, total


class Part(NamedTuple):
    """A tile's share of a patch."""

    tile: int
    box: Box
    own: Any  # both are bools, or None where the tile is alone and has no mask
    trusted: Any


def rows_last(x: Tensor, call: StitchCall) -> Tensor:
    return x.movedim(call.axes, (-2, -1))


def zero_like(tensors: Sequence[Tensor], dtype: torch.dtype, device: torch.device) -> Tensor:
    """Return a 0 that is mapped if one of them is, so that vmap can write to its ``new_zeros``."""
    zeros = [x.new_zeros((), dtype=dtype) for x in tensors]
    return reduce(torch.add, zeros) if zeros else torch.zeros((), dtype=dtype, device=device)


class Tiles:
    """The tiles of a call whose masks are factors, in the mosaic's order."""

    def __init__(self, call: StitchCall, mosaic: Mosaic) -> None:
        self.compute, self.boxes, device = call.compute, mosaic.boxes, call.first.device
        self.images, masks = placed_tiles(call.tiles, call, mosaic), call.masks
        factors, count = call.valid, len(self.boxes)
        if not isinstance(factors, list):
            has_batch = call.is_batch and factors is not None
            factors = factors.expand(count, *factors.shape[1:]) if has_batch else [factors] * count
        self.factors = [
            None if (x := factors[i]) is None else _spread(rows_last(x, call), box)
            for i, box in zip(mosaic.order, self.boxes, strict=True)
        ]
        self.are_floats = call.first.is_floating_point()
        self.planes = self.images[0].pixels.shape[:-2]
        shapes = {x.pixels.shape[:-2] for x in self.factors if x}
        self.mask_planes = [max(n) for n in zip([1] * len(self.planes), *shapes, strict=True)]
        # New memory for what follows from the pixels, and from the masks alone.
        self.values = zero_like(call.tensors(), self.compute, device).new_zeros
        self.weights = zero_like(masks, self.compute, device).new_zeros
        self._ramp = cache(lambda length: _ramp(length, device))

    def parts(self, patch: Patch) -> list[Part]:
        box, boxes = patch
        if len(boxes) == 1 and not self.factors[tile := next(iter(boxes))]:
            return [Part(tile, box, None, None)]
        shape = *self.mask_planes, box.height, box.width
        deepest = Placed(self.weights(shape, dtype=torch.float32).fill_(LEAST_DEPTH), box)
        owner = Placed(self.weights(shape, dtype=torch.int32), box)  # counts from 1
        owners_ways = Placed(self.weights(shape, dtype=torch.uint8), box)
        measures = [(self._depth(*x), self._ways(*x)) for x in boxes.items()]
        for (tile, part), (depth, ways) in zip(boxes.items(), measures, strict=True):
            before, taken = deepest.at(part), owners_ways.at(part)
            owner.at(part).masked_fill_(wins := depth > before, tile + 1)
            taken.copy_(ways.where(wins, taken))
            before.copy_(before.maximum(depth))
        found = []
        for (tile, part), (depth, ways) in zip(boxes.items(), measures, strict=True):
            own, goes_on = owner.at(part) == tile + 1, (ways & ~owners_ways.at(part)).bool()
            found.append(Part(tile, part, own, ((RIM * depth >= deepest.at(part)) | goes_on) ^ own))
        return found

    def _ways(self, tile: int, part: Box) -> Tensor:
        """Return, at each known pixel, a bit for each of its four neighbours that is known."""
        frame = Box(part.top - 1, part.left - 1, part.height + 2, part.width + 2)
        known = Placed(self.weights((*self.mask_planes, *frame[2:]), dtype=torch.uint8), frame)
        inside, factor = frame.meet(self.boxes[tile]), self.factors[tile]
        known.at(inside).add_(factor.at(inside) > 0 if factor else 1)
        up, down, left, right = (
            known.at(part._replace(top=part.top + y, left=part.left + x)) for y, x in WAYS
        )
        return (up + 2 * down + 4 * left + 8 * right) * known.at(part)

    def _depth(self, tile: int, part: Box) -> Tensor:
        box, factor = self.boxes[tile], self.factors[tile]
        rows = self._ramp(box.height).narrow(0, part.top - box.top, part.height)
        depth = rows[:, None] * self._ramp(box.width).narrow(0, part.left - box.left, part.width)
        return depth * factor.at(part) if factor else depth

    def pixels(self, part: Part) -> Tensor:
        return self.images[part.tile].at(part.box)

    def floats(self, part: Part) -> Tensor:
        return self.pixels(part).to(self.compute, memory_format=torch.contiguous_format)

    def only(self, values: Tensor, flags: Tensor) -> Tensor:
        """Return the values where flagged, or else 0. A product is quicker, but keeps a NaN."""
        return values.where(flags, 0) if self.are_floats else values * flags.to(values.dtype)

    def owned(self, part: Part, values: Tensor) -> Placed:
        return Placed(values if part.own is None else self.only(values, part.own), part.box)

    def differences(self, box: Box, parts: Sequence[Part]) -> list[tuple[Tensor, Any]]:
        """Return each part's pixels less the owner's, and flags of where that counts."""
        floats = [*map(self.floats, parts)]
        cut = total([*map(self.owned, parts, floats)], box, self.values)
        found, most = [], HEADROOM * torch.finfo(self.compute).max
        for part, pixels in zip(parts, floats, strict=True):
            difference, counts = pixels - cut.at(part.box), part.trusted
            if self.are_floats:
                counts = (difference.abs() < most) & counts
            found.append((difference, counts))
        return found


def placed_tiles(tiles: Any, call: StitchCall, mosaic: Mosaic) -> list[Placed]:
    """Return views of a list or batch that is shaped as the call's tiles, in the mosaic's order."""
    pairs = zip(mosaic.order, mosaic.boxes, strict=True)
    return [Placed(rows_last(tiles[i], call), box) for i, box in pairs]


def _spread(factor: Tensor, box: Box) -> Placed:
    return Placed(factor.expand(*factor.shape[:-2], box.height, box.width), box)


def _ramp(length: int, device: torch.device) -> Tensor:
    odd = torch.arange(1, 2 * length, 2, device=device)
    return odd.minimum(2 * length - odd).float()
