"""The Laplacian loss and its gradient in torch arithmetic, a few whole images at a time."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._checks.images import halved, image_size, resized
from .._runtime.backend import Dim
from .adjoints import downsampling_adjoint, upsampling_adjoint
from .pieces import whole_images
from .resampling import downsample, upsample


def loss_and_slope(
    loss: Tensor,
    signs: Tensor,
    slope: Tensor,
    a: Tensor,
    b: Tensor,
    weights: Sequence[float],
    dim: Dim,
) -> None:
    terms, planes = [], a.numel() // _area(a, dim)
    for images in whole_images(a, dim):
        level, term, kept = a[images].to(loss.dtype) - b[images], torch.zeros_like(loss), []
        for i, weight in enumerate(weights):
            band = level
            if i + 1 < len(weights):
                level = resized(band, dim, halved(image_size(band, dim)))
                downsample(level, band, dim, half_even=False)
                upsample(up := torch.empty_like(band), level, dim, half_even=False)
                band -= up
            share = weight / (planes * _area(band, dim))
            if signs.numel() and i:
                kept.append(band.sign().mul_(share))
            elif signs.numel():
                signs[images] = band.sign()
            term += share * band.numel() * band.abs_().mean()
        terms.append(term)
        if kept:
            gradient = kept.pop()
            while kept:
                gradient = _level_gradient(kept.pop(), gradient, dim)
            slope[images] = gradient
    loss.copy_(torch.stack(terms).sum())  # torch's sum rounds less than a running total


def loss_gradient(
    out: Tensor, grad: Tensor, signs: Tensor, slope: Tensor, weight: float, dim: Dim
) -> None:
    for images in whole_images(out, dim):
        gradient = signs[images].to(grad.dtype).mul_(weight / signs.numel())
        if slope.numel():
            gradient = _level_gradient(gradient, slope[images], dim)
        out[images] = gradient.mul_(grad)


def _level_gradient(of_band: Tensor, of_next_level: Tensor, dim: Dim) -> Tensor:
    """The gradient of a Gaussian level. It overwrites that of the level's band."""
    upsampling_adjoint(gathered := torch.empty_like(of_next_level), of_band, dim)
    downsampling_adjoint(spread := torch.empty_like(of_band), of_next_level - gathered, dim)
    return of_band.add_(spread)


def _area(image: Tensor, dim: Dim) -> int:
    return image.shape[dim[0]] * image.shape[dim[1]]
