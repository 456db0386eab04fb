"""The blends in torch arithmetic, a few whole images at a time."""

import torch
from torch import Tensor

from .._checks.images import unbroadcast
from .._runtime.backend import Dim
from . import pieces
from .chains import bands_in_place, downsampled
from .conversions import convert
from .steps import Steps, convert_into


def blend(
    steps: Steps,
    dim: Dim,
    levels: int,
    dtype: torch.dtype,
    out: Tensor,
    input: Tensor,
    other: Tensor,
    mask: Tensor,
) -> None:
    masks = _gaussian_pyramid(steps, dim, unbroadcast(mask, out.dim()), levels, dtype)
    for part in pieces.whole_images(out, dim, steps.pieces):
        difference = torch.empty_like(out[part], dtype=dtype)
        for piece, a, b in pieces.elementwise(dtype, difference, input[part], other[part]):
            piece.copy_(a).sub_(b.to(dtype))
        pairs = zip(bands_in_place(steps, dim, difference, levels), masks, strict=True)
        bands = [x.mul_(pieces.broadcasting_part(m, part)) for x, m in pairs]
        change = _collapsed(steps, dim, bands)
        for piece, a, b in pieces.elementwise(dtype, out[part], input[part], change):
            piece.copy_(convert(torch.sub(a.to(dtype), b, out=b), out.dtype))


def blend_stack(
    steps: Steps,
    dim: Dim,
    levels: int,
    dtype: torch.dtype,
    out: Tensor,
    images: Tensor,
    weights: Tensor,
) -> None:
    masks = _gaussian_pyramid(steps, dim, unbroadcast(weights, images.dim()), levels, dtype)
    totals = [x.expand(len(images), *x.shape[1:]).sum(0, dtype=dtype)[None] for x in masks]
    for part in pieces.whole_images(out := out[None], dim, steps.pieces):
        sums: list[Tensor] = []
        at_once = max(pieces.piece_bytes(out.device) // (out[part].numel() * dtype.itemsize), 1)
        for first in range(0, len(images), at_once):
            layers = slice(first, first + at_once), *part[1:]
            bands = bands_in_place(steps, dim, images[layers].to(dtype, copy=True), levels)
            for level, (band, mask) in enumerate(zip(bands, masks, strict=True)):
                band *= pieces.broadcasting_part(mask, layers)
                term = band.sum(0, keepdim=True) if len(band) > 1 else band
                sums[level : level + 1] = [sums[level].add_(term) if first else term]
        for band, total in zip(sums, totals, strict=True):
            own = pieces.broadcasting_part(total, part)
            band.div_(own).masked_fill_(own == 0, 0)
        convert_into(out[part], _collapsed(steps, dim, sums))


def _gaussian_pyramid(
    steps: Steps, dim: Dim, mask: Tensor, levels: int, dtype: torch.dtype
) -> list[Tensor]:
    """Level 0 keeps its own dtype, which spares a copy."""
    found = [mask]
    for _ in range(levels - 1):
        found.append(downsampled(steps, dim, found[-1], dtype))
    return found


def _collapsed(steps: Steps, dim: Dim, bands: list[Tensor]) -> Tensor:
    """This overwrites the bands, and empties the list."""
    image = bands.pop()
    while bands:
        coarse, image = image, bands.pop()
        steps.add(dim, image, coarse, image)
    return image
