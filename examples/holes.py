"""Treats clear pixels as holes. Coarse bands reach under a mask, so a zero weight would not do."""

import torch
from torch import Tensor

import torch_imgops as ti

_DIM = 1, 2


def with_holes_filled(images: Tensor) -> Tensor:
    """Of aligned (N, H, W, 4) integer images. Alpha is filled in too.

    A hole takes what the other images show there, moved to its own image's exposure. So images that
    agree where they overlap become equal.
    """
    pixels = images.float()
    shown = pixels[..., 3:] > 0
    pixels *= shown
    count = shown.sum(0) - shown.int()
    others = (pixels.sum(0) - pixels) / count.clamp(min=1)
    offset = ti.fill_holes(pixels - others, shown & (count > 0), dim=_DIM)
    filled = ti.fill_holes(pixels.where(shown, others + offset), shown.any(0)[None], dim=_DIM)
    return filled.round_().clamp_(0, torch.iinfo(images.dtype).max).to(images.dtype)
