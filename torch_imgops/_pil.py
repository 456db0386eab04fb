"""Applies the transforms' functions of (C, H, W) tensors to PIL images of any mode."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import PIL.Image
import torch
from torch import Tensor

Function = Callable[[Tensor], Tensor]
# In these modes the values are indices or bits, which cannot be averaged.
LABEL_MODES = ("1", "P", "PA")
_SCALE = 256  # pyr_up and pyr_down of its multiples round nothing


def filtered(function: Function, image: PIL.Image.Image, *, half_even: bool) -> PIL.Image.Image:
    """Return the image after ``function``, which is linear but for how it rounds."""
    if image.mode == "HSV":  # hue is an angle, so reds on both sides of 0 would average to cyan
        return apply(function, image.convert("RGB")).convert("HSV")
    if image.mode in ("RGBA", "LA"):
        return apply(partial(_weighted_by_alpha, function, half_even), image)
    return apply(function, image)


def _weighted_by_alpha(function: Function, half_even: bool, planes: Tensor) -> Tensor:
    """Return the planes filtered with colour weighted by alpha, or plainly where that gives 0."""
    result, alpha = function(planes), planes[-1:].int() * _SCALE
    sums = function(torch.cat([planes[:-1] * alpha, alpha]))
    means = sums[:-1].double().div_(sums[-1])
    colours = (means.round_() if half_even else means.add_(0.5).floor_()).clamp_(0, 255)
    result[:-1] = colours.where(result[-1] > 0, result[:-1])
    return result


def _offset_chroma(values: Any, image: PIL.Image.Image) -> Any:
    """Return LAB's signed a and b with their top bit flipped, which orders them, or undoes that."""
    return values ^ np.array([0, 128, 128], np.uint8) if image.mode == "LAB" else values


def apply(function: Function, image: PIL.Image.Image) -> PIL.Image.Image:
    stored = np.atleast_3d(np.array(image))
    values = _offset_chroma(stored.astype(stored.dtype.newbyteorder("="), copy=False), image)
    planes = function(torch.from_numpy(values).permute(2, 0, 1))
    values = _offset_chroma(planes.permute(1, 2, 0).numpy(), image)
    # This gives an image of the new size with the same mode, palette and info.
    result = image.resize((planes.shape[2], planes.shape[1]), PIL.Image.Resampling.NEAREST)
    raw_mode = "1;8" if image.mode == "1" else image.mode
    result.frombytes(values.astype(stored.dtype, copy=False).tobytes(), "raw", raw_mode)
    return result
