"""The Laplacian loss and its gradient in torch arithmetic."""

from collections.abc import Sequence

from torch import Tensor

from .._rules.pyramid import image_size
from .pyramid import downsampled, downsampling_adjoint, upsampled, upsampling_adjoint


def loss_and_signs(
    loss: Tensor,
    signs: Sequence[Tensor],
    input: Tensor,
    target: Tensor,
    weights: Sequence[float],
    dim: tuple[int, int],
) -> None:
    level = input.to(loss.dtype) - target.to(loss.dtype)
    loss.zero_()
    for i, weight in enumerate(weights):
        band = level
        if i + 1 < len(weights):
            level = downsampled(band, dim, False)
            band -= upsampled(level, image_size(band, dim), dim, False)
        signs[i].copy_(band.sign())
        loss += weight * band.abs_().mean()


def loss_gradient(
    grad: Tensor, signs: Sequence[Tensor], weights: Sequence[float], dim: tuple[int, int]
) -> Tensor:
    """Of ``input - target``, in the dtype of ``grad``."""

    def of_band(i: int) -> Tensor:
        return signs[i].to(grad.dtype) * (grad * (weights[i] / signs[i].numel()))

    total = of_band(-1)
    for i in reversed(range(len(signs) - 1)):
        band = of_band(i)
        total -= upsampling_adjoint(band, image_size(total, dim), dim)
        total = band.add_(downsampling_adjoint(total, image_size(band, dim), dim))
    return total
