"""blend_stack: at each level, the weighted mean of the layers' bands."""

from typing import Any

import torch
from torch import Tensor

from .._checks.blends import check_blend_stack, check_stack_gradients
from .._core.backend import Backend, Plan
from .._core.calls import FILTER_OPTIONS, CollapseCall, StackCall, StackGradientCall
from .._core.images import Layout, dense_layout, with_rank
from .._core.memory_order import dense_strides, memory_order
from .._runtime.derivative import MaybeTensors, saveable
from .._runtime.op import CompositeOp, Op
from .blends import FUSED_OPTIONS, OPTIONS, gaussian_levels, laplacian_levels
from .fused import fused_op, gradient_op, in_order
from .kept_levels import ForBackward, Keeping, may_keep, new_levels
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


def _define_keeping(call: StackCall) -> list[Tensor]:
    out, images = _define(call), call.images.to(call.compute)
    return [out, *[y for x in (images, call.weights) for y in gaussian_levels(x, images, call)[1:]]]


def _define_gradients(call: StackGradientCall) -> MaybeTensors:
    grads = collapse_backward(call.grad.to(call.compute), call.levels, call)
    shape, of_images, of_weights = call.weights.shape, None, None
    pairs = [_shares(x, shape[0]) for x in gaussian_levels(call.weights, grads[0], call)]
    if call.images is not None:
        bands, terms = laplacian_levels(call.images.to(call.compute), call), []
        for grad, band, (shares, total) in zip(grads, bands, pairs, strict=True):
            dots = (grad * band.nan_to_num(0, 0, 0)).sum_to_size(shares.shape)
            terms.append(_over(dots - (shares * dots).sum(0), total))
        of_weights = pyramid_backward(terms, call, of_bands=False)
        del bands, terms
    if call.images_grad:
        terms = [grad * shares for grad, (shares, _) in zip(grads, pairs, strict=True)]
        of_images = pyramid_backward(terms, call, of_bands=True)
    return of_images, of_weights


def _shares(weights: Tensor, layers: int) -> tuple[Tensor, Tensor]:
    """Return each layer's weight over the total, or 0 where that is, and the total."""
    total = weights.expand(layers, *weights.shape[1:]).sum(0)
    return _over(weights, total), total


def _over(x: Tensor, total: Tensor) -> Tensor:
    # Dividing by zero and then dropping the quotient would still give a NaN gradient.
    return x / total.where(total != 0, torch.inf)


def _order_of_layers(images: Tensor) -> list[int]:
    return memory_order(images.shape[1:], images.stride()[1:])


def _order_of_stack(images: Tensor) -> list[int]:
    return [*[axis + 1 for axis in _order_of_layers(images)], 0]


def _prepare(call: StackCall) -> Tensor:
    dtype, shape = check_blend_stack(call), call.images.shape[1:]
    strides = dense_strides(shape, _order_of_layers(call.images))
    return torch.empty_strided(shape, strides, dtype=dtype, device=call.images.device)


def _prepare_keeping(call: StackCall) -> list[Tensor]:
    out, order = _prepare(call), _order_of_stack(call.images)
    return [out, *new_levels(call, call.levels, order, call.images, call.weights)]


def _gradient_layouts(call: StackGradientCall) -> list[Layout | None]:
    grad, shape, order = call.grad, call.weights.shape, _order_of_stack(call.grad)
    return [
        dense_layout((shape[0], *grad.shape[1:]), order, call.images_grad),
        dense_layout(shape, order, None if call.images is None else call.compute),
    ]


def _plan(backend: Backend, out: Tensor, call: StackCall) -> Plan:
    if not len(call.images):  # no weights sum to zero
        return lambda out, call: out.zero_()
    return backend.plan_blend_stack(out, call)


class BlendStack(Keeping):
    definition = staticmethod(_define)

    @staticmethod
    def twin(ctx: Any, call: StackCall) -> Op[StackCall] | None:
        return _KEEPING if may_keep(call.images, call.weights) else None

    @staticmethod
    def save(ctx: Any, call: StackCall, *levels: Tensor) -> None:
        images = call.images if ctx.needs_input_grad[1] else None
        kept = levels[len(levels) // 2 :] if images is None else levels
        ctx.save_for_backward(saveable(images), saveable(call.weights), *kept)
        ctx.compute, ctx.layers = call.compute, call.images.shape[0]
        ctx.images_grad = call.images.dtype if ctx.needs_input_grad[0] else None
        ctx.call = call.replace(images=None, weights=None)

    @staticmethod
    def gradients(ctx: Any, grad: Tensor) -> MaybeTensors:
        images, weights, *kept = ctx.saved_tensors
        grad, dtype = grad.unsqueeze(0), ctx.images_grad
        for_each = with_rank(weights, grad.dim()).expand(ctx.layers, *[-1] * (grad.dim() - 1))
        options = {"compute": ctx.compute, "images_grad": dtype, "kept": kept, **ctx.call.filtering}
        call = StackGradientCall(grad, images, for_each, ctx.call.levels, **options)
        of_images, of_weights = _GRADIENTS(call)
        of_weights = None if images is None else of_weights.sum_to_size(weights.shape)
        return of_images if dtype else None, of_weights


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
_KEEPING = ForBackward(
    f"_blend_stack_levels_for_backward({_STACK}, {FUSED_OPTIONS}) -> Tensor[]",
    _prepare_keeping,
    lambda backend, outs, call: backend.plan_blend_stack_keeping(outs, call),
    _define_keeping,
).register(StackCall, BlendStack)
_GRADIENTS = gradient_op(
    "_blend_stack_backward(Tensor grad, Tensor? images, Tensor weights, int levels, int[] dim, "
    f"ScalarType compute, ScalarType? images_grad, Tensor[] kept, *, {FILTER_OPTIONS}) -> Tensor[]",
    StackGradientCall,
    check_stack_gradients,
    _gradient_layouts,
    lambda backend, outs, call: backend.plan_blend_stack_gradients(outs, call),
    _define_gradients,
)
