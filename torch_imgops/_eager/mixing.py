"""The blends in torch arithmetic, a few whole images at a time."""

import torch
from torch import Tensor

from .._core.calls import BlendCall, StackCall
from .._core.conversions import convert
from .._core.images import unbroadcast
from . import chunks
from .chains import bands_in_place, downsampled
from .steps import Steps, convert_into


def blend(steps: Steps, out: Tensor, call: BlendCall) -> None:
    input, other, levels, dtype = call.input, call.other, call.levels, call.compute
    masks = _gaussian_pyramid(steps, unbroadcast(call.mask, out.dim()), levels, dtype)
    for part in chunks.whole_images(out, steps.dim, steps.chunks_at_once):
        difference = torch.empty_like(out[part], dtype=dtype)
        for chunk, a, b in chunks.elementwise(dtype, difference, input[part], other[part]):
            chunk.copy_(a).sub_(b.to(dtype))
        pairs = zip(bands_in_place(steps, difference, levels), masks, strict=True)
        bands = [x.mul_(chunks.broadcasting_part(m, part)) for x, m in pairs]
        change = _collapsed(steps, bands)
        for chunk, a, b in chunks.elementwise(dtype, out[part], input[part], change):
            chunk.copy_(convert(torch.sub(a.to(dtype), b, out=b), out.dtype))


def blend_stack(steps: Steps, out: Tensor, call: StackCall) -> None:
    images, levels, dtype = call.images, call.levels, call.compute
    masks = _gaussian_pyramid(steps, unbroadcast(call.weights, images.dim()), levels, dtype)
    totals = [x.expand(len(images), *x.shape[1:]).sum(0, dtype=dtype)[None] for x in masks]
    for part in chunks.whole_images(out := out[None], steps.dim, steps.chunks_at_once):
        sums: list[Tensor] = []
        at_once = max(chunks.chunk_bytes(out.device) // (out[part].numel() * dtype.itemsize), 1)
        for first in range(0, len(images), at_once):
            layers = slice(first, first + at_once), *part[1:]
            bands = bands_in_place(steps, images[layers].to(dtype, copy=True), levels)
            for level, (band, mask) in enumerate(zip(bands, masks, strict=True)):
                band *= chunks.broadcasting_part(mask, layers)
                term = band.sum(0, keepdim=True) if len(band) > 1 else band
                sums[level : level + 1] = [sums[level].add_(term) if first else term]
        for band, total in zip(sums, totals, strict=True):
            own = chunks.broadcasting_part(total, part)
            band.div_(own).masked_fill_(own == 0, 0)
        convert_into(out[part], _collapsed(steps, sums))


def _gaussian_pyramid(steps: Steps, mask: Tensor, levels: int, dtype: torch.dtype) -> list[Tensor]:
    """Level 0 keeps its own dtype, which spares a copy."""
    found = [mask]
    for _ in range(levels - 1):
        found.append(downsampled(steps, found[-1], dtype))
    return found


def _collapsed(steps: Steps, bands: list[Tensor]) -> Tensor:
    """This overwrites the bands, and empties the list."""
    image = bands.pop()
    while bands:
        coarse, image = image, bands.pop()
        steps.add(image, coarse, image)
    return image
