"""The pyramid of the valid pixels' means by steps, and `fill_holes`."""

from collections.abc import Sequence

from torch import Tensor

from .._core.calls import FillCall
from .._core.holes import levels_to_one_pixel
from .._core.images import image_size, unbroadcast
from .chains import float_levels
from .chunks import broadcasting_part, whole_images
from .steps import Steps, divided, in_floats


def mean_levels(steps: Steps, image: Tensor, masks: Sequence[Tensor]) -> list[Tensor]:
    """Return the valid pixels' means at each level. The image, with holes zeroed, is level 0."""
    image.masked_fill_(masks[0] == 0, 0)
    sums = float_levels(steps, image * masks[0], len(masks), image.dtype)
    return [image, *map(divided, sums[1:], masks[1:])]


def fill_holes(steps: Steps, out: Tensor, call: FillCall) -> None:
    """Write the filled image. Each step divides a level's sums by its mask as it goes."""
    levels, dtype = levels_to_one_pixel(image_size(out, steps.dim)), call.compute
    every_mask = float_levels(steps, unbroadcast(call.valid, out.dim()), levels, dtype)
    for part in whole_images(out, steps.dim, steps.chunks_at_once):
        masks, result = [broadcasting_part(mask, part) for mask in every_mask], out[part]
        known = in_floats(result, dtype, call.input[part]).masked_fill_(~masks[0], 0)
        *sums, total = float_levels(steps, known, levels, dtype)
        total = divided(total, masks[-1])
        for level in reversed(range(len(sums))):
            coarse, total = total, sums[level] if level else result
            steps.fill(total, coarse, sums[level], masks[level])
