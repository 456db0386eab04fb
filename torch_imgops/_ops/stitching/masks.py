"""Turns masks into factors of the tiles' depths, so that a seam keeps away from a hole."""

import torch
from torch import Tensor

from ..._core.calls import ScaleCall, StitchCallT
from ..._core.images import Dim, with_rank
from ..._core.mosaic import FILTER
from ..band_gains import BY_NUMBERS

# These give the mean of Gaussian levels 1 to 7, which senses a hole from some 100 pixels away.
_GAINS = [level / 7 for level in range(8)]


def with_factors(call: StitchCallT) -> StitchCallT:
    """Return the call with float32 factors of the tiles' rank for masks, which are 0 in a hole."""
    rank, axes = call.first.dim(), call.axes
    if isinstance(call.valid, Tensor):
        return call.replace(valid=_factors(with_rank(call.valid, rank), axes))
    alike: dict[object, dict[int, Tensor]] = {}
    for mask in call.masks:
        alike.setdefault((tuple(mask.shape), mask.dtype), {})[id(mask)] = mask
    found: dict[int, Tensor] = {}
    for masks in alike.values():
        stack = torch.stack([with_rank(x, rank) for x in masks.values()]).contiguous()
        found.update(zip(masks, _factors(stack, axes).unbind(), strict=True))
    return call.replace(valid=[found.get(id(x)) for x in call.valid] if found else None)


def _factors(mask: Tensor, axes: Dim) -> Tensor:
    """Return what gives a tile the depths of its known pixels' box, and lowers them near a hole."""
    holes = (known := mask.bool()).logical_not()
    rows, columns = (_to_own_box(known.any(x, keepdim=True), y) for y, x in (axes, axes[::-1]))
    inner = (holes & (rows > 0) & (columns > 0)).to(torch.uint8)
    near: Tensor = BY_NUMBERS(ScaleCall(inner, _GAINS, axes, torch.float32, *FILTER))
    return near.sub_(1).pow_(2).pow_(2).pow_(2).mul_(rows).mul_(columns).masked_fill_(holes, 0)


def _to_own_box(known: Tensor, axis: int) -> Tensor:
    """Return the depths within the first and the last known line, over those within all lines."""
    length = known.shape[axis]
    lines = torch.arange(length, device=known.device).view(-1, *[1] * (-1 - axis))
    first = lines.where(known, length).amin(axis, keepdim=True)
    last = lines.where(known, -1).amax(axis, keepdim=True)
    own, whole = (lines - first).minimum(last - lines), lines.minimum(length - 1 - lines)
    return (2 * own + 1).float() / (2 * whole + 1).float()
