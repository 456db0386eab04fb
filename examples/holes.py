"""Keeps the colour that clear pixels hide out of a blend."""

import torch
from torch import Tensor


def without_hidden_colour(images: Tensor) -> Tensor:
    """Of (N, H, W, C) integer images. Coarse bands reach under a mask, so a zero weight won't do.

    A clear pixel takes the mean of the other images there, or if none shows, that of its own image.
    """
    if images.shape[3] < 4:
        return images
    alpha = images[..., 3:].float()
    shown = images[..., :3] * alpha
    own = shown.sum((1, 2), keepdim=True) / alpha.sum((1, 2), keepdim=True).clamp(min=1)
    total = alpha.sum(0)
    filling = torch.where(total > 0, shown.sum(0) / total, own).round_()
    colours = torch.where(alpha > 0, images[..., :3].float(), filling)
    return torch.cat([colours, alpha], 3).to(images.dtype)
