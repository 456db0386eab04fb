"""The loss's ops that programs of format 1 hold, in terms of today's.

What their forward returns beside the loss goes only to their backward, so it can be the gradient.
"""

from typing import Any

import torch
from torch import Tensor

from .._core.images import Size
from .._runtime.op import define_migration

_OPS = torch.ops.torch_imgops


def _loss(input: Tensor, target: Tensor, weights: list[float], dim: Size) -> Any:
    return _OPS.laplacian_loss(input, target, len(weights), weights=weights, dim=dim)


def _forward(input: Tensor, target: Tensor, strides: Size, weights: list[float], dim: Size) -> Any:
    form = input.detach(), target.detach(), None, weights, 0.0, dim, "l1", "mean"
    loss, *kept = _OPS._laplacian_loss_levels(*form, for_backward=True)
    unit = torch.ones_like(loss), *kept, None, None, weights[0], dim, loss.dtype
    return _loss(input, target, weights, dim), _OPS._laplacian_loss_gradient(*unit)


_OPTIONS = "float[] weights, int[] dim"
define_migration(f"_laplacian_loss(Tensor input, Tensor target, {_OPTIONS}) -> Tensor", _loss)
define_migration(
    f"_laplacian_loss_forward(Tensor input, Tensor target, SymInt[] strides, {_OPTIONS})"
    " -> (Tensor, Tensor)",
    _forward,
)
define_migration(
    "_laplacian_loss_backward(Tensor grad, Tensor signs, SymInt[] shape, SymInt[] strides, "
    f"{_OPTIONS}, ScalarType dtype) -> Tensor",
    lambda grad, gradient, shape, strides, weights, dim, dtype: (grad * gradient).to(dtype),
)
