"""The method of `stitch`, with each tile on a whole canvas in float64, and with convolutions."""

import math

import torch
import torch.nn.functional as F

from torch_imgops import scale_bands

_TAPS = torch.tensor([1.0, 4, 6, 4, 1], dtype=torch.float64) / 16
_KERNEL = _TAPS.outer(_TAPS)[None, None]
ECHO, TINY = 2.0**-10, 2.0**-40


def _down(x):
    y = F.conv2d(x.flatten(0, -3)[:, None], _KERNEL, stride=2, padding=2)
    return y.view(*x.shape[:-2], *y.shape[-2:])


def _up(x, like):
    y = F.conv_transpose2d(x.flatten(0, -3)[:, None], 4 * _KERNEL, None, 2, 2, output_padding=1)
    return y[..., : like.shape[-2], : like.shape[-1]].reshape(like.shape)


def _depth(shape, mask):
    """A mask crops the tile to its known pixels, and lowers the depth near the holes within."""
    rows, columns = (2 * torch.arange(n).minimum(torch.arange(n).flip(0)) + 1.0 for n in shape[-2:])
    depth = rows.outer(columns).expand(shape)
    if mask is None:
        return depth
    known, factor = (mask != 0).expand(shape), torch.zeros(shape)
    for plane, out in zip(
        known.reshape(-1, *shape[-2:]), factor.view(-1, *shape[-2:]), strict=True
    ):
        ys, xs = plane.nonzero().T
        box, holes = (
            (slice(ys.min(), ys.max() + 1), slice(xs.min(), xs.max() + 1)),
            torch.zeros_like(out),
        )
        holes[box] = (~plane[box]).float()
        soft = 1 - scale_bands(holes, [i / 7 for i in range(8)], border="replicate")
        out[box] = soft[box] ** 8 * plane[box] * _depth(plane[box].shape, None)
    return factor


def dense_stitch(tiles, offsets, levels, *, valid=None, size=None):
    """Of CPU tiles whose rows and columns are last. Autograd gives its gradients."""
    boxes = [(*at, *x.shape[-2:]) for at, x in zip(offsets, tiles, strict=True)]
    order = sorted(range(len(boxes)), key=boxes.__getitem__)
    first = [min(x[i] for x in boxes) for i in (0, 1)]
    last = [max(x[i] + x[i + 2] for x in boxes) for i in (0, 1)]
    margin = 2 ** (levels + 1)

    def placed(x, box):
        (top, bottom), (left, right) = (
            (box[i] - first[i] + margin, last[i] - box[i] - box[i + 2] + margin) for i in (0, 1)
        )
        return F.pad(x, (left, right, top, bottom))

    masks = valid or [None] * len(tiles)
    depths = torch.stack([placed(_depth(tiles[i].shape, masks[i]), boxes[i]) for i in order])
    pixels = torch.stack([placed(tiles[i].double(), boxes[i]) for i in order])
    known = depths > 0
    own = known & (depths == depths.amax(0))
    own &= own.cumsum(0) == 1
    trusted = 3 * depths >= depths.amax(0)
    for axis, step in (-1, 1), (-1, -1), (-2, 1), (-2, -1):
        beside = known.roll(step, axis)
        trusted |= beside & ~(beside & own).any(0)
    trusted &= known & ~own
    cut = pixels.where(own, 0).sum(0)
    diff = (pixels - cut).where(trusted & (pixels - cut).isfinite(), 0)
    pyramid = [
        (own.double(), trusted + own * ECHO * trusted.sum(0), diff - own * diff.sum(0) * ECHO)
    ]
    for _ in range(1, levels):
        pyramid.append([_down(x.double()) for x in pyramid[-1]])
    mean = change = _down(torch.zeros_like(pyramid[-1][2]))
    for owned, trust, diff in pyramid[:0:-1]:
        share = (owned / owned.sum(0)).nan_to_num(0)
        mean = (diff + TINY * _up(mean, diff)) / (trust + TINY)
        lead = (1 - share) * mean
        change = (share * (lead + _up(change, diff))).sum(0) - lead
    result = cut + _up(change, pixels).where(own, 0).sum(0)
    counted, axes = (own | trusted) & pixels.isfinite(), (0, -2, -1)
    low = pixels.detach().where(counted, math.inf).amin(axes)[..., None, None]
    high = pixels.detach().where(counted, -math.inf).amax(axes)[..., None, None]
    moves = own.any(0) & cut.isfinite() & ((result < low) | (result > high))
    result = result.detach().clamp(low, high).where(moves, result)
    size, pads = size or last, []
    for i in (1, 0):
        pads += [first[i] - margin, size[i] - last[i] - margin]
    return F.pad(F.pad(result, [max(x, 0) for x in pads]), [min(x, 0) for x in pads])
