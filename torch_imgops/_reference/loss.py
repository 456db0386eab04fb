"""The Laplacian loss and its gradient in torch arithmetic, a few whole images at a time."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._jobs import Dim
from .._rules.pyramid import image_size, resized
from .adjoints import downsampling_adjoint, upsampling_adjoint
from .pieces import whole_images
from .pyramid import downsample, upsample


def loss_and_signs(
    loss: Tensor,
    signs: Sequence[Tensor],
    input: Tensor,
    target: Tensor,
    weights: Sequence[float],
    dim: Dim,
) -> None:
    terms = []
    for images in whole_images(input, dim):
        level = input[images].to(loss.dtype) - target[images]
        term = torch.zeros_like(loss)
        for i, weight in enumerate(weights):
            band = level
            if i + 1 < len(weights):
                level = resized(band, dim, image_size(signs[i + 1], dim))
                downsample(level, band, dim, False)
                upsample(up := torch.empty_like(band), level, dim, False)
                band -= up
            signs[i][images] = band.sign()
            term += weight * band.numel() / signs[i].numel() * band.abs_().mean()
        terms.append(term)
    loss.copy_(torch.stack(terms).sum())  # torch's sum loses less than a running one


def loss_gradient(
    out: Tensor, grad: Tensor, signs: Sequence[Tensor], weights: Sequence[float], dim: Dim
) -> None:
    """Of ``input - target``, computed in the dtype of ``grad``."""
    slopes = [grad * (weight / x.numel()) for weight, x in zip(weights, signs, strict=True)]
    for images in whole_images(out, dim):
        total = signs[-1][images].to(grad.dtype).mul_(slopes[-1])
        for i in reversed(range(len(signs) - 1)):
            band = signs[i][images].to(grad.dtype).mul_(slopes[i])
            upsampling_adjoint(gathered := torch.empty_like(total), band, dim)
            downsampling_adjoint(spread := torch.empty_like(band), total.sub_(gathered), dim)
            total = band.add_(spread)
        out[images] = total
