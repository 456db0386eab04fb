"""blend_stack. Its backward is composed from the pyramid ops."""

from typing import Any

import torch
from torch import Tensor

from .._checks.blends import check_blend_stack
from .._core.backend import Backend, Plan
from .._core.calls import CollapseCall, StackCall
from .._core.memory_order import dense_strides, memory_order
from .._runtime.derivative import MaybeTensors, saveable
from .._runtime.op import CompositeOp
from .blends import FUSED_OPTIONS, OPTIONS, gaussian_levels, laplacian_levels
from .fused import FusedDerivative, fused_op, in_order
from .pyramid_gradients import collapse_backward, pyramid_backward
from .pyramids import COLLAPSE_PYRAMID


def _define(call: StackCall) -> Tensor:
    dtype, images, means = check_blend_stack(call), call.images.to(call.compute), []
    pyramids = laplacian_levels(images, call), gaussian_levels(call.weights, images, call)
    for bands, weights in zip(*pyramids, strict=True):
        # A finite band stays where it has no weight, since that weight's gradient needs it.
        bands = bands.where((weights != 0) | (bands.abs() < torch.inf), 0)
        shares, total = _shares(weights, images.shape[0])
        means.append((bands * shares).sum(0).where(total != 0, 0))
    collapse = CollapseCall(means, out_dtype=dtype, **call.filtering)
    collapse.dim = [axis - 1 for axis in call.axes]
    return in_order(COLLAPSE_PYRAMID(collapse), _order_of_layers(call.images))


def _shares(weights: Tensor, layers: int) -> tuple[Tensor, Tensor]:
    """Return each layer's weight over the total, or 0 where that is, and the total."""
    total = weights.expand(layers, *weights.shape[1:]).sum(0)
    return _over(weights, total), total


def _over(x: Tensor, total: Tensor) -> Tensor:
    # Dividing by zero and then dropping the quotient would still give a NaN gradient.
    return x / total.where(total != 0, torch.inf)


def _order_of_layers(images: Tensor) -> list[int]:
    return memory_order(images.shape[1:], images.stride()[1:])


def _prepare(call: StackCall) -> Tensor:
    dtype, shape = check_blend_stack(call), call.images.shape[1:]
    strides = dense_strides(shape, _order_of_layers(call.images))
    return torch.empty_strided(shape, strides, dtype=dtype, device=call.images.device)


def _plan(backend: Backend, out: Tensor, call: StackCall) -> Plan:
    if not len(call.images):  # no weights sum to zero
        return lambda out, call: out.zero_()
    return backend.plan_blend_stack(out, call)


class BlendStack(FusedDerivative):
    definition = staticmethod(_define)

    @staticmethod
    def save(ctx: Any, call: StackCall) -> None:
        images = call.images if ctx.needs_input_grad[1] else None
        ctx.save_for_backward(saveable(images), saveable(call.weights))
        ctx.compute, ctx.shape = call.compute, call.images.shape
        ctx.call = call.replace(images=None, weights=None)

    @staticmethod
    def gradients(ctx: Any, grad: Tensor) -> MaybeTensors:
        (images, weights), call, layers = ctx.saved_tensors, ctx.call, ctx.shape[0]
        grads = collapse_backward(grad.to(ctx.compute).unsqueeze(0), call.levels, call)
        levels = gaussian_levels(weights, grads[0], call)
        pairs, of_images, of_weights = [_shares(x, layers) for x in levels], None, None
        if images is not None:
            bands, terms = laplacian_levels(images.to(ctx.compute), call), []
            for i, (shares, total) in enumerate(pairs):
                dots = grads[i] * bands[i].nan_to_num(0, 0, 0)
                dots = dots.sum_to_size(layers, *shares.shape[1:])
                term = _over(dots - (shares * dots).sum(0), total)
                terms.append(term.sum_to_size(shares.shape))
            of_weights = pyramid_backward(terms, call, of_bands=False).reshape(weights.shape)
            del bands, terms
        if ctx.needs_input_grad[0]:
            terms = [grads[i] * shares for i, (shares, _) in enumerate(pairs)]
            of_images = pyramid_backward(terms, call, of_bands=True).expand(ctx.shape)
        return of_images, of_weights


_STACK = "Tensor images, Tensor weights"
BLEND_STACK = CompositeOp(
    f"blend_stack({_STACK}, {OPTIONS}) -> Tensor",
    StackCall,
    _define,
    fused_op(
        f"_blend_stack_levels({_STACK}, {FUSED_OPTIONS}) -> Tensor",
        StackCall,
        _prepare,
        _plan,
        BlendStack,
    ),
)
