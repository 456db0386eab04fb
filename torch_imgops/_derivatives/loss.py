"""Of the fused Laplacian loss."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._interception import call
from .._torch_private import GraphNode
from .pointwise import MaybeTensors

ops = torch.ops.torch_imgops


class LaplacianLoss(GraphNode):
    """Saves only the signs of the bands, which the op returns after the loss.

    Its second result is empty. Under ``create_graph`` it ties the gradient to the inputs, so that a
    second derivative is zero, as for ``abs``, and not an error.
    """

    @staticmethod
    def forward(ctx: Any, compute: Any, input: Tensor, target: Tensor, *options: Any) -> Any:
        loss, signs = compute[0]()
        tie = loss.new_empty(0)
        ctx.save_for_backward(tie, signs)
        ctx.set_materialize_grads(False)
        ctx.options, ctx.dtypes = (input.shape, *options), (input.dtype, target.dtype)
        return loss, tie

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, _: Any) -> MaybeTensors:
        tie, signs = ctx.saved_tensors
        if grad is None:
            grad = tie.new_zeros(())
        if torch.is_grad_enabled():
            grad = grad + tie.sum()
        backward = partial(call, ops._laplacian_loss_backward.default)
        needs_input, needs_target = ctx.needs_input_grad[1:3]
        if not needs_input:
            return None, None, backward(-grad, signs, *ctx.options, ctx.dtypes[1]), *[None] * 3
        # Autograd casts each gradient to its input's dtype.
        dtype = torch.promote_types(*ctx.dtypes) if needs_target else ctx.dtypes[0]
        gradient = backward(grad, signs, *ctx.options, dtype)
        return None, gradient, -gradient if needs_target else None, *[None] * 3


def _loss_slope(dtype: torch.dtype, signs: Tensor, *options: Any) -> Tensor:
    one = torch.ones((), dtype=dtype, device=signs.device)
    slope: Tensor = call(ops._laplacian_loss_backward.default, one, signs, *options, dtype)
    return slope


class LaplacianLossGradient(GraphNode):
    """Linear in ``grad``."""

    @staticmethod
    def save(ctx: Any, grad: Tensor, signs: Tensor, *options: Any) -> None:
        ctx.save_for_backward(signs)
        ctx.options, ctx.dtype = options[:-1], grad.dtype

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> MaybeTensors:
        slope = _loss_slope(ctx.dtype, *ctx.saved_tensors, *ctx.options)
        return None, (grad * slope).sum(), *[None] * 6

    @staticmethod
    def by_slope(grad: Tensor, signs: Tensor, *options: Any) -> Tensor:
        """The op itself, for a ``grad`` that it cannot take."""
        return (grad * _loss_slope(grad.dtype, signs, *options[:-1])).to(options[-1])

    @staticmethod
    def tangent(tangents: MaybeTensors, grad: Tensor, *rest: Any) -> Any:
        return call(ops._laplacian_loss_backward.default, tangents[0], *rest)
