"""The loss's ops of release 769ec5d, which its exported programs still call.

Their forward returns the signs of all bands in one buffer, and only their backward reads it.
"""

import math
from typing import Any

import torch
from torch import Tensor

from .._checks.images import halved, with_size
from .._checks.memory_order import dense_strides, memory_order
from .._runtime.op import define_retired
from .filters import Size
from .loss import LAPLACIAN_LOSS
from .loss_definition import Weights
from .pyramids import LAPLACIAN_PYRAMID, gradient_of_image

_ALIGNMENT = 16  # each level's signs are padded to a multiple of this


def _padded(count: int) -> int:
    return (count + _ALIGNMENT - 1) // _ALIGNMENT * _ALIGNMENT


def _loss(input: Tensor, target: Tensor, weights: Weights, dim: Size) -> Any:
    return LAPLACIAN_LOSS(input, target, len(weights), weights=weights, dim=dim)


def _forward(
    input: Tensor, target: Tensor, strides: Size, weights: Weights, dim: Size
) -> tuple[Tensor, Tensor]:
    loss = _loss(input, target, weights, dim)
    difference = input.detach().to(loss.dtype) - target.detach()
    bands = LAPLACIAN_PYRAMID(difference, len(weights), dim=dim)
    signs = [band.sign().to(torch.int8).flatten() for band in bands]
    pad = torch.nn.functional.pad
    return loss, torch.cat([pad(x, (0, _padded(x.numel()) - x.numel())) for x in signs])


def _backward(grad: Tensor, signs: Tensor, *options: Any) -> Tensor:
    shape, strides, weights, dim, dtype = options
    dense = dense_strides(shape, memory_order(shape, strides))
    out = torch.empty_strided(shape, dense, dtype=dtype, device=grad.device)
    grads, start = [], 0
    for weight in weights:
        count = math.prod(shape)
        grads.append(signs[start : start + count].view(shape) * (grad * weight / count))
        start += _padded(count)
        shape = with_size(shape, dim, halved([shape[axis] for axis in dim]))
    size = [out.shape[axis] for axis in dim]
    return out.copy_(gradient_of_image(grads, size, dim, of_bands=True))


_OPTIONS = "float[] weights, int[] dim"
define_retired(f"_laplacian_loss(Tensor input, Tensor target, {_OPTIONS}) -> Tensor", _loss)
define_retired(
    f"_laplacian_loss_forward(Tensor input, Tensor target, SymInt[] strides, {_OPTIONS})"
    " -> (Tensor, Tensor)",
    _forward,
)
define_retired(
    "_laplacian_loss_backward(Tensor grad, Tensor signs, SymInt[] shape, SymInt[] strides, "
    f"{_OPTIONS}, ScalarType dtype) -> Tensor",
    _backward,
)
