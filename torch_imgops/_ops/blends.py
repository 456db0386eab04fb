"""blend. ``_core/blends.py`` has its equations."""

from typing import Any

import torch
from torch import Tensor

from .._checks.blends import check_blend, check_blend_gradients
from .._core.backend import of_one_result
from .._core.blends import is_usable
from .._core.calls import (
    FILTER_OPTIONS,
    BlendCall,
    BlendGradientCall,
    PyramidCall,
    StackCall,
    StackGradientCall,
)
from .._core.conversions import convert
from .._core.images import Layout, dense_layout, image_size, resized, with_rank
from .._core.memory_order import memory_order
from .._runtime.derivative import MaybeTensors, saveable
from .._runtime.op import CompositeOp, Op
from .filters import up
from .fused import fused_op, gradient_op, in_order
from .kept_levels import ForBackward, Keeping, may_keep, new_levels
from .pyramid_gradients import collapse_backward, pyramid_backward
from .pyramids import GAUSSIAN_PYRAMID, LAPLACIAN_PYRAMID

_AnyCall = BlendCall | BlendGradientCall | StackCall | StackGradientCall

# Definitions


def _define(call: BlendCall) -> Tensor:
    return _define_keeping(call)[0]


def _define_keeping(call: BlendCall) -> list[Tensor]:
    """Return the blend, where the images' difference is usable, and the two pyramids' levels."""
    dtype = check_blend(call)
    input, other = call.input.to(call.compute), call.other.to(call.compute)
    usable = is_usable(difference := input - other)
    levels = gaussian_levels(difference.where(usable, 0), input, call)
    masks, correction = gaussian_levels(call.mask, input, call), None
    for i in reversed(range(1, call.levels)):
        mixed = masks[i] * levels[i] if correction is None else masks[i] * levels[i] + correction
        size = image_size(levels[i - 1], call.dim)
        correction = up(mixed, size, call) - masks[i - 1] * up(levels[i], size, call)
    result = _lerp(input, other, difference, usable, masks[0])
    result = convert(result if correction is None else result - correction, dtype)
    order = memory_order(call.input.shape, call.input.stride())
    outs = [in_order(x, order) for x in (result, usable.to(torch.uint8))]
    return [*outs, *levels[1:], *masks[1:]]


def _lerp(input: Tensor, other: Tensor, difference: Tensor, usable: Tensor, mask: Tensor) -> Tensor:
    """Return a lerp that is exact at 0 and 1. Selecting there would lose the mask's gradient."""
    is_other = mask == 1
    share = mask - is_other.to(mask.dtype)
    change = share.where(usable, share.detach()) * difference.where(usable | (share != 0), 0)
    return other.where(is_other, input) - change


def _define_gradients(call: BlendGradientCall) -> MaybeTensors:
    grad = call.grad.to(call.compute)
    grads = collapse_backward(grad, call.levels, call)
    of_input = of_other = of_mask = None
    if call.input is not None and call.other is not None:
        difference = call.other.to(grad.dtype) - call.input.to(grad.dtype)
        bands = laplacian_levels(difference.where(is_usable(difference), 0), call)
        of_mask = pyramid_backward([*map(torch.mul, grads, bands)], call, of_bands=False)
        of_mask = of_mask.sum_to_size(call.mask_shape)
    if call.mask is not None:
        masks = gaussian_levels(call.mask, grad, call)
        of_other = pyramid_backward([*map(torch.mul, grads, masks)], call, of_bands=True)
        if call.usable is not None:
            of_other = of_other.where(call.usable != 0, grad * masks[0].detach())
        of_input = grad - of_other if call.input_grad else None
    return of_input, of_other, of_mask


def laplacian_levels(image: Tensor, call: _AnyCall) -> Any:
    return LAPLACIAN_PYRAMID(PyramidCall(image, call.levels, **call.filtering))


def gaussian_levels(x: Tensor, image: Tensor, call: _AnyCall) -> Any:
    """Return the pyramid of ``x``, with the image's dtype and rank. It is not broadcast further."""
    x = with_rank(x.to(image.dtype), image.dim())
    return GAUSSIAN_PYRAMID(PyramidCall(x, call.levels, **call.filtering))


# Rules and plans


def _prepare(call: BlendCall) -> Tensor:
    dtype, axes = check_blend(call), call.axes
    return resized(call.input, axes, image_size(call.input, axes), dtype)


def _prepare_flagging(call: BlendCall) -> list[Tensor]:
    out = _prepare(call)
    return [out, out.new_empty_strided(out.shape, out.stride(), dtype=torch.uint8)]


def _prepare_keeping(call: BlendCall) -> list[Tensor]:
    outs, order = _prepare_flagging(call), memory_order(call.input.shape, call.input.stride())
    return outs + new_levels(call, call.levels, order, call.input, call.mask)


def _gradient_layouts(call: BlendGradientCall) -> list[Layout | None]:
    order = memory_order(shape := call.grad.shape, call.grad.stride())
    of_images = [dense_layout(shape, order, x) for x in (call.input_grad, call.other_grad)]
    dtype = None if call.input is None else call.compute
    return [*of_images, dense_layout(call.mask_shape, order, dtype)]


_plan = of_one_result(lambda backend, outs, call: backend.plan_blend(outs, call))


# Derivatives


class Blend(Keeping):
    """The images' gradients need the mask and where their difference is usable, but no pixel."""

    definition = staticmethod(_define)

    @staticmethod
    def twin(ctx: Any, call: BlendCall) -> Op[BlendCall] | None:
        if may_keep(call.input, call.mask):
            return _KEEPING
        return _FLAGGING if any(ctx.needs_input_grad[:2]) else None

    @staticmethod
    def save(ctx: Any, call: BlendCall, usable: Tensor | None = None, *levels: Tensor) -> None:
        images, is_needed, half = (call.input, call.other), ctx.needs_input_grad, len(levels) // 2
        of_images, of_mask = is_needed[0] or is_needed[1], is_needed[2]
        pair = map(saveable, images) if of_mask else (None, None)
        weights = (saveable(call.mask), usable) if of_images else (None, None)
        kept = (levels[:half] if of_mask else ()) + (levels[half:] if of_images else ())
        ctx.save_for_backward(*pair, *weights, *kept)
        ctx.dtypes = [x.dtype if is_needed[i] else None for i, x in enumerate(images)]
        ctx.compute, ctx.mask_shape = call.compute, call.mask.shape
        ctx.call = call.replace(input=None, other=None, mask=None)

    @staticmethod
    def gradients(ctx: Any, grad: Tensor) -> MaybeTensors:
        input, other, mask, usable, *kept = ctx.saved_tensors
        input_grad, other_grad = ctx.dtypes
        options = {"compute": ctx.compute, "input_grad": input_grad, "other_grad": other_grad}
        options["mask_shape"] = (*[1] * (grad.dim() - len(ctx.mask_shape)), *ctx.mask_shape)
        options |= {"usable": usable, "kept": kept, **ctx.call.filtering}
        call = BlendGradientCall(grad, input, other, mask, ctx.call.levels, **options)
        of_input, of_other, of_mask = _GRADIENTS(call)
        of_mask = None if input is None else of_mask.reshape(ctx.mask_shape)
        return of_input if input_grad else None, of_other if other_grad else None, of_mask


# Schemas

_PAIR = "Tensor input, Tensor other, Tensor mask"
OPTIONS = f"int levels, *, int[] dim=[-2, -1], ScalarType? out_dtype=None, {FILTER_OPTIONS}"
FUSED_OPTIONS = f"int levels, int[] dim, ScalarType? out_dtype, *, {FILTER_OPTIONS}"
BLEND = CompositeOp(
    f"blend({_PAIR}, {OPTIONS}) -> Tensor",
    BlendCall,
    _define,
    fused_op(
        f"_blend_levels({_PAIR}, {FUSED_OPTIONS}) -> Tensor", BlendCall, _prepare, _plan, Blend
    ),
)
_FLAGGING = ForBackward(
    f"_blend_levels_for_backward({_PAIR}, {FUSED_OPTIONS}) -> Tensor[]",
    _prepare_flagging,
    lambda backend, outs, call: backend.plan_blend(outs, call),
    lambda call: _define_keeping(call)[:2],
).register(BlendCall, Blend)
_KEEPING = ForBackward(
    f"_blend_levels_for_backward.kept({_PAIR}, {FUSED_OPTIONS}) -> Tensor[]",
    _prepare_keeping,
    lambda backend, outs, call: backend.plan_blend_keeping(outs, call),
    _define_keeping,
).register(BlendCall, Blend)
_GRADIENTS = gradient_op(
    "_blend_gradients(Tensor grad, Tensor? input, Tensor? other, Tensor? mask, int levels, "
    "int[] dim, ScalarType compute, ScalarType? input_grad, ScalarType? other_grad, "
    f"Tensor? usable, SymInt[] mask_shape, Tensor[] kept, *, {FILTER_OPTIONS}) -> Tensor[]",
    BlendGradientCall,
    check_blend_gradients,
    _gradient_layouts,
    lambda backend, outs, call: backend.plan_blend_gradients(outs, call),
    _define_gradients,
)
