"""stitch and its gradient in terms of other ops, patch by patch. A CPU runs these.

Each takes a call whose masks are factors, and tensors of zeros for the results.
"""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from ..._core.calls import ExtremeCall, StitchCall, StitchGradientCall
from ..._core.conversions import convert
from ..._core.images import image_size
from ..._core.mosaic import ECHO, Box, Mosaic, mosaic_of
from ..._eager.chunks import FEW_CHANNELS
from ..reductions.forward import OF_ONE
from . import fades
from .placed import Placed, Zeros, patches, total
from .seams import Part, Tiles, placed_tiles, rows_last


def write(outs: Sequence[Tensor], call: StitchCall) -> None:
    """Write the result, and any flags of where it was clamped. Autograd needs the flags."""
    mosaic = mosaic_of(call, image_size(outs[0], call.axes))
    out, *clamped = (Placed(rows_last(x, call), mosaic.canvas) for x in outs)
    tiles, changes, dtype = Tiles(call, mosaic), None, outs[0].dtype
    if mosaic.levels > 1:
        weights, diffs, bounds = _measured(tiles)
        changes = fades.changes(tiles, weights, diffs, mosaic.levels - 1)
        del weights, diffs
    for patch in patches(mosaic.boxes):
        if not (box := patch.box.meet(mosaic.canvas)).height:
            continue
        pieces, flags = [], []
        for part in tiles.parts(patch):
            values = pixels = tiles.floats(part)
            if changes:
                values, (low, high) = changes[part.tile].up(part.box).add_(pixels), bounds
                if tiles.are_floats:  # an infinity stays one
                    low, high = low.minimum(pixels.detach()), high.maximum(pixels.detach())
                if clamped:
                    moved = (values < low) | (values > high)
                    flags.append(tiles.owned(part, moved.to(tiles.compute)))
                    values = values.detach().clamp(low, high).where(moved, values)
                else:
                    values = values.clamp_min_(low).clamp_max_(high)
            pieces.append(tiles.owned(part, values))
        joined = total(pieces, patch.box, tiles.values).at(box)
        fits = dtype == call.first.dtype and not dtype.is_floating_point  # the bounds see to that
        _store(out.at(box), joined.round_() if fits else convert(joined, dtype))
        if flags:
            clamped[0].at(box).copy_(total(flags, patch.box, tiles.values).at(box))


def _store(out: Tensor, planes: Tensor) -> None:
    """Copy them. Into a few interleaved channels, torch takes twice as long for all at once."""
    if out.dim() > 2 and out.stride(-3) == 1 and out.shape[-3] <= FEW_CHANNELS:
        for channel in range(out.shape[-3]):
            out.select(-3, channel).copy_(planes.select(-3, channel))
    else:
        out.copy_(planes)


def _on_level_1(tiles: Tiles, zeros: Zeros, *planes: int) -> list[Placed]:
    boxes = [x.coarser() for x in tiles.boxes]
    return [Placed(zeros((*planes, x.height, x.width)), x) for x in boxes]


def _weighing(tiles: Tiles, weights: list[Placed]) -> Iterator[tuple[Box, list[Part]]]:
    """Yield each patch's box and parts, and add their own and trust to ``weights``."""
    for patch in patches(tiles.boxes):
        parts = tiles.parts(patch)
        if parts[0].own is None:
            pixels, window = weights[parts[0].tile]
            ones = Placed(tiles.weights(patch.box[2:]).add_(1), patch.box)
            Placed(pixels[0], window).add(ones.down())
        else:
            trusts = [Placed(x.trusted.to(tiles.compute), x.box) for x in parts]
            echo = total(trusts, patch.box, tiles.weights)
            for part, (trust, box) in zip(parts, trusts, strict=True):
                own = part.own.to(tiles.compute)
                both = torch.stack([own, trust.addcmul(own, echo.at(box), value=ECHO)])
                weights[part.tile].add(Placed(both, box).down())
        yield patch.box, parts


def _measured(tiles: Tiles) -> tuple[list[Placed], list[Placed], tuple[Tensor, Tensor]]:
    """Return the weights and the diffs on level 1, and each plane's bounds."""
    weights = _on_level_1(tiles, tiles.weights, 2, *tiles.mask_planes)
    diffs, extremes = _on_level_1(tiles, tiles.values, *tiles.planes), []
    for box, parts in _weighing(tiles, weights):
        extremes += [_extremes(tiles, part) for part in parts]
        if len(parts) > 1:
            found = [tiles.only(*x) for x in tiles.differences(box, parts)]
            pieces = [Placed(x * -ECHO, part.box) for x, part in zip(found, parts, strict=True)]
            echo = total(pieces, box, tiles.values)
            for part, diff in zip(parts, found, strict=True):
                diff.add_(echo.at(part.box) * part.own.to(tiles.compute))
                diffs[part.tile].add(Placed(diff, part.box).down())
    lows, highs = (torch.stack(x) for x in zip(*extremes, strict=True))
    # A plane with no known pixel has infinities, which a product with 0 would not remove.
    return weights, diffs, (lows.amin(0).nan_to_num(), highs.amax(0).nan_to_num())


def _extremes(tiles: Tiles, part: Part) -> list[Tensor]:
    """Return the least and the greatest finite pixel of each plane that is owned or trusted."""
    pixels, found = (tiles.pixels if part.own is None else tiles.floats)(part).detach(), []
    for name, none in ("amin", math.inf), ("amax", -math.inf):
        x = pixels.nan_to_num(none, none, none) if tiles.are_floats else pixels
        if part.own is not None:  # a sum is quicker than a choice for each channel
            x = x + tiles.weights(part.own.shape).masked_fill_(~(part.own | part.trusted), none)
        found.append(OF_ONE[name](ExtremeCall(x, (-2, -1), keepdim=True)).to(tiles.compute))
    return found


def write_gradients(outs: Sequence[Tensor], call: StitchGradientCall) -> None:
    mosaic = mosaic_of(call, image_size(call.grad, call.axes))
    tiles, of_diffs = Tiles(call, mosaic), None
    results = placed_tiles(outs[0] if call.is_batch else outs, call, mosaic)
    if mosaic.levels > 1:
        weights = _on_level_1(tiles, tiles.weights, 2, *tiles.mask_planes)
        grads = _on_level_1(tiles, tiles.values, *tiles.planes)
        for box, parts in _weighing(tiles, weights):
            grad = _passing(call, mosaic, tiles, box)
            for part in parts:
                grads[part.tile].add(tiles.owned(part, grad.at(part.box)).down())
        of_diffs = fades.diff_gradients(tiles, weights, grads, mosaic.levels - 1)
        del weights
    for patch in patches(mosaic.boxes):
        box, parts, trusted = patch.box, tiles.parts(patch), []
        of_cut = _passing(call, mosaic, tiles, box)
        if of_diffs and len(parts) > 1:
            ups = [of_diffs[x.tile].up(x.box) for x in parts]
            echo = total([*map(tiles.owned, parts, ups)], box, tiles.values)
            counts = [flags for _, flags in tiles.differences(box, parts)]
            for part, up, flags in zip(parts, ups, counts, strict=True):
                trusted.append(up.sub(echo.at(part.box), alpha=ECHO).where(flags, 0))
                of_cut.at(part.box).sub_(trusted[-1])
        for i, part in enumerate(parts):
            own = tiles.owned(part, of_cut.at(part.box)).pixels
            results[part.tile].at(part.box).copy_(own + trusted[i] if trusted else own)


def _passing(call: StitchGradientCall, mosaic: Mosaic, tiles: Tiles, box: Box) -> Placed:
    """Return a copy of the gradient in a box, with 0 off the canvas and where it was clamped."""
    found = Placed(tiles.values((*tiles.planes, box.height, box.width)), box)
    if (seen := box.meet(mosaic.canvas)).height:
        grad, clamped = (
            Placed(rows_last(x, call), mosaic.canvas).at(seen) for x in (call.grad, call.clamped)
        )
        found.at(seen).copy_(grad).masked_fill_(clamped.bool(), 0)
    return found
