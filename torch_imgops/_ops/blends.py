"""blend and blend_stack. A stack that needs a gradient takes its definition."""

from typing import Any

import torch
from torch import Tensor

from .._checks.blends import check_blend, check_blend_gradients, check_blend_stack
from .._core.allocation import allocate_beside
from .._core.backend import Backend, Plan
from .._core.calls import (
    FILTER_OPTIONS,
    BlendCall,
    BlendGradientCall,
    CollapseCall,
    PyramidCall,
    StackCall,
)
from .._core.conversions import convert
from .._core.images import image_size, level_layouts, resized, with_rank
from .._core.memory_order import dense_strides, memory_order
from .._runtime.derivative import MaybeTensors, save_arguments
from .._runtime.op import CompositeOp
from .fused import FusedDerivative, by_definition, fused_op, in_order
from .pyramid_gradients import of_image, of_levels
from .pyramids import COLLAPSE_PYRAMID, GAUSSIAN_PYRAMID, LAPLACIAN_PYRAMID

_AnyCall = BlendCall | BlendGradientCall | StackCall

# Definitions


def _define_blend(call: BlendCall) -> Tensor:
    """Blending is linear, so two images need only the pyramid of their difference."""
    dtype, base = check_blend(call), call.input.to(call.compute)
    pairs = _bands_and_weights(base - call.other.to(base.dtype), call.mask, call)
    bands = [band * weight for band, weight in pairs]
    change = COLLAPSE_PYRAMID(CollapseCall(bands, out_dtype=None, **call.filtering))
    order = memory_order(call.input.shape, call.input.stride())
    return in_order(convert(base - change, dtype), order)


def _define_stack(call: StackCall) -> Tensor:
    dtype = check_blend_stack(call)
    pairs = _bands_and_weights(call.images.to(call.compute), call.weights, call)
    means = [_weighted_mean(band, weight) for band, weight in pairs]
    collapse = CollapseCall(means, out_dtype=dtype, **call.filtering)
    collapse.dim = [axis - 1 for axis in call.axes]
    return in_order(COLLAPSE_PYRAMID(collapse), _order_of_layers(call.images))


def _define_gradients(call: BlendGradientCall) -> list[Tensor]:
    grad = call.grad.to(call.compute)
    grads, found = of_levels(grad, call.levels, call), [grad.new_empty(0)] * 3
    if call.mask is not None:
        pairs = zip(grads, _weights(call.mask, grad, call), strict=True)
        found[1] = of_image([x * weight for x, weight in pairs], call, of_bands=True)
        found[0] = grad - found[1]
    if call.input is not None and call.other is not None:
        difference = call.other.to(grad.dtype) - call.input.to(grad.dtype)
        pairs = zip(grads, _bands(difference, call), strict=True)
        found[2] = of_image([x * band for x, band in pairs], call, of_bands=False)
    return [x.to(to) if to else grad.new_empty(0) for x, to in zip(found, call.wanted, strict=True)]


def _bands(image: Tensor, call: _AnyCall) -> Any:
    return LAPLACIAN_PYRAMID(PyramidCall(image, call.levels, **call.filtering))


def _weights(mask: Tensor, image: Tensor, call: _AnyCall) -> Any:
    """The mask is filtered before it broadcasts, which comes to the same."""
    mask = with_rank(mask.to(image.dtype), image.dim())
    return GAUSSIAN_PYRAMID(PyramidCall(mask, call.levels, **call.filtering))


def _bands_and_weights(image: Tensor, mask: Tensor, call: _AnyCall) -> Any:
    return zip(_bands(image, call), _weights(mask, image, call), strict=True)


def _weighted_mean(bands: Tensor, weights: Tensor) -> Tensor:
    total = weights.expand(bands.shape[0], *weights.shape[1:]).sum(0)
    # Dividing by zero and then dropping the quotient would still give a NaN gradient.
    return ((bands * weights).sum(0) / total.where(total != 0, 1)).where(total != 0, 0)


# Rules


def _order_of_layers(images: Tensor) -> list[int]:
    return memory_order(images.shape[1:], images.stride()[1:])


def _prepare_blend(call: BlendCall) -> Tensor:
    dtype, axes = check_blend(call), call.axes
    return resized(call.input, axes, image_size(call.input, axes), dtype)


def _prepare_gradients(call: BlendGradientCall) -> list[Tensor]:
    ((*dense, _),) = level_layouts(call.grad, check_blend_gradients(call), range(1), call.compute)
    layouts: Any = [(*dense, x) if x else ((0,), (1,), call.compute) for x in call.wanted]
    return allocate_beside(call.grad, layouts)


def _prepare_stack(call: StackCall) -> Tensor:
    dtype, shape = check_blend_stack(call), call.images.shape[1:]
    strides = dense_strides(shape, _order_of_layers(call.images))
    return torch.empty_strided(shape, strides, dtype=dtype, device=call.images.device)


# Plans


def _plan_stack(backend: Backend, out: Tensor, call: StackCall) -> Plan:
    if not len(call.images):  # no weights sum to zero
        return lambda out, call: out.zero_()
    return backend.plan_blend_stack(out, call)


# Derivatives


class Blend(FusedDerivative):
    definition = staticmethod(_define_blend)

    @staticmethod
    def save(ctx: Any, call: BlendCall) -> None:
        """The images' gradients need only the mask, and the mask's only the images."""
        images, is_needed = (call.input, call.other), ctx.needs_input_grad
        mask = call.mask if is_needed[0] or is_needed[1] else None
        save_arguments(ctx, *(images if is_needed[2] else (None, None)), mask)
        ctx.dtypes = [x.dtype if is_needed[i] else None for i, x in enumerate(images)]
        ctx.compute, ctx.mask_shape = call.compute, call.mask.shape
        ctx.call = call.replace(input=None, other=None, mask=None)

    @staticmethod
    def gradients(ctx: Any, grad: Tensor) -> MaybeTensors:
        (input, other, mask), (input_grad, other_grad) = ctx.saved_tensors, ctx.dtypes
        options = {"compute": ctx.compute, "input_grad": input_grad, "other_grad": other_grad}
        call = BlendGradientCall(
            grad, input, other, mask, ctx.call.levels, **ctx.call.filtering, **options
        )
        of_input, of_other, of_mask = _BLEND_GRADIENTS(call)
        of_mask = None if input is None else of_mask.sum_to_size(ctx.mask_shape)
        return of_input if input_grad else None, of_other if other_grad else None, of_mask


# Schemas

_PAIR, _STACK = "Tensor input, Tensor other, Tensor mask", "Tensor images, Tensor weights"
_OPTIONS = f"int levels, *, int[] dim=[-2, -1], ScalarType? out_dtype=None, {FILTER_OPTIONS}"
_FUSED_OPTIONS = f"int levels, int[] dim, ScalarType? out_dtype, *, {FILTER_OPTIONS}"
BLEND = CompositeOp(
    f"blend({_PAIR}, {_OPTIONS}) -> Tensor",
    BlendCall,
    _define_blend,
    fused_op(
        f"_blend_levels({_PAIR}, {_FUSED_OPTIONS}) -> Tensor",
        BlendCall,
        _prepare_blend,
        lambda backend, out, call: backend.plan_blend(out, call),
        Blend,
    ),
)
_BLEND_GRADIENTS = fused_op(
    "_blend_backward(Tensor grad, Tensor? input, Tensor? other, Tensor? mask, int levels, "
    "int[] dim, ScalarType compute, ScalarType? input_grad, ScalarType? other_grad, "
    f"*, {FILTER_OPTIONS}) -> Tensor[]",
    BlendGradientCall,
    _prepare_gradients,
    lambda backend, outs, call: backend.plan_blend_gradients(outs, call),
    by_definition(_define_gradients),
)
BLEND_STACK = CompositeOp(
    f"blend_stack({_STACK}, {_OPTIONS}) -> Tensor",
    StackCall,
    _define_stack,
    fused_op(
        f"_blend_stack_levels({_STACK}, {_FUSED_OPTIONS}) -> Tensor",
        StackCall,
        _prepare_stack,
        _plan_stack,
        by_definition(_define_stack),
    ),
)
