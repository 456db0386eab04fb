"""The pyramid of the valid pixels' means by steps, and `fill_holes`."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._core.calls import FillCall
from .._core.holes import filled, levels_to_one_pixel
from .._core.images import image_size, unbroadcast
from .chains import divided, float_levels
from .chunks import broadcasting_part, whole_images
from .steps import Steps, convert_into


def mean_levels(steps: Steps, image: Tensor, masks: Sequence[Tensor]) -> list[Tensor]:
    """``masks`` is the mask's pyramid. The float image becomes level 0, with zeros in its holes."""
    mask = masks[0]
    image.masked_fill_(mask.logical_not(), 0)
    weighted = image if mask.dtype == torch.bool else image * mask
    sums = float_levels(steps, weighted, len(masks), image.dtype)
    return [image, *map(divided, sums[1:], masks[1:])]


def fill_holes(steps: Steps, out: Tensor, call: FillCall) -> None:
    levels, dtype = levels_to_one_pixel(image_size(out, steps.dim)), call.compute
    every_mask = float_levels(steps, unbroadcast(call.valid, out.dim()), levels, dtype)
    for part in whole_images(out, steps.dim, steps.chunks_at_once):
        masks = [broadcasting_part(mask, part) for mask in every_mask]
        *means, total = mean_levels(steps, call.input[part].to(dtype, copy=True), masks)
        for level in reversed(range(len(means))):
            mean, mask = means[level], masks[level]
            steps.up(up := torch.empty_like(mean), total)
            total = filled(mean, up, mask) if level else torch.where(mask, mean, up, out=up)
        convert_into(out[part], total)
