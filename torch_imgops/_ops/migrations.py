"""The ops that stored programs hold, in terms of today's."""

from typing import Any

import torch
from torch import Tensor

from .._core.calls import FILTER_OPTIONS
from .._core.images import Size
from .._runtime.op import define_migration

_OPS = torch.ops.torch_imgops


def _levels(*arguments: Any, for_backward: bool) -> Any:
    """Run format 2's op. A trace that holds its own backward can go on only with a sampled mask."""
    mask_mode = "sampled" if for_backward else "valid"
    return _OPS._laplacian_loss_bands(*arguments, mask_mode, for_backward=for_backward)


def _loss(input: Tensor, target: Tensor, weights: list[float], dim: Size) -> Any:
    return _OPS.laplacian_loss(input, target, len(weights), weights=weights, dim=dim)


def _forward(input: Tensor, target: Tensor, strides: Size, weights: list[float], dim: Size) -> Any:
    """Run format 1's op. Its second result goes only to its backward, so it is the gradient."""
    form = input.detach(), target.detach(), None, weights, 0.0, dim, "l1", "mean"
    loss, *kept = _levels(*form, for_backward=True)
    unit = torch.ones_like(loss), *kept, None, None, weights[0], dim, loss.dtype
    return _loss(input, target, weights, dim), _OPS._laplacian_loss_gradient(*unit)


def _blend_backward(grad: Tensor, *arguments: Any, **filter: Any) -> Any:
    """Run format 3's op, which left the sum of the mask's gradient to its caller."""
    return _OPS._blend_gradients(grad, *arguments, None, grad.shape, [], **filter)


define_migration(
    "_blend_backward(Tensor grad, Tensor? input, Tensor? other, Tensor? mask, int levels, "
    "int[] dim, ScalarType compute, ScalarType? input_grad, ScalarType? other_grad, "
    f"*, {FILTER_OPTIONS}) -> Tensor[]",
    _blend_backward,
)
define_migration(
    "_laplacian_loss_levels(Tensor input, Tensor target, Tensor? mask, float[] weights, float eps, "
    "int[] dim, str penalty, str reduction, *, bool for_backward) -> Tensor[]",
    _levels,
)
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
