"""The Laplacian loss and its gradient in torch arithmetic, a few whole images at a time."""

import torch
from torch import Tensor

from .._checks.images import image_size, resized
from .._runtime.backend import Band, Dim
from .adjoints import downsampling_adjoint, upsampling_adjoint
from .pieces import whole_images
from .resampling import downsample, upsample


def loss_and_signs(
    loss: Tensor, all_signs: Tensor, a: Tensor, b: Tensor, bands: list[Band], dim: Dim
) -> None:
    signs, terms = [band.view(all_signs) for band in bands], []
    for images in whole_images(a, dim):
        level = a[images].to(loss.dtype) - b[images]
        term = torch.zeros_like(loss)
        for i, weight in enumerate(x.weight for x in bands):
            band = level
            if i + 1 < len(bands):
                level = resized(band, dim, image_size(signs[i + 1], dim))
                downsample(level, band, dim, half_even=False)
                upsample(up := torch.empty_like(band), level, dim, half_even=False)
                band -= up
            signs[i][images] = band.sign()
            term += weight * band.numel() / signs[i].numel() * band.abs_().mean()
        terms.append(term)
    loss.copy_(torch.stack(terms).sum())  # torch's sum rounds less than a running total


def loss_gradient(
    out: Tensor, grad: Tensor, all_signs: Tensor, bands: list[Band], dim: Dim
) -> None:
    signs = [band.view(all_signs) for band in bands]
    slopes = [grad * (band.weight / x.numel()) for band, x in zip(bands, signs, strict=True)]
    for images in whole_images(out, dim):
        total = signs[-1][images].to(grad.dtype).mul_(slopes[-1])
        for i in reversed(range(len(signs) - 1)):
            band = signs[i][images].to(grad.dtype).mul_(slopes[i])
            upsampling_adjoint(gathered := torch.empty_like(total), band, dim)
            downsampling_adjoint(spread := torch.empty_like(band), total.sub_(gathered), dim)
            total = band.add_(spread)
        out[images] = total
