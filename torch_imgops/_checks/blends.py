"""Checks the arguments of the blends."""

import torch
from torch import Tensor

from .._core import dtypes
from .._core.calls import BlendCall, BlendGradientCall, StackCall, StackGradientCall
from .._core.images import Dim
from .._core.symbolic import is_certainly
from . import arguments
from .dtypes import check_dtype, check_tensor
from .images import broadcasts, check_broadcasts, check_gradient_call, check_same_shape, image_axes

_MASKS = (torch.bool, *dtypes.FLOATS)


def check_blend(call: BlendCall) -> torch.dtype:
    """Return the dtype of the result, here and for a stack."""
    op, input, other = "blend", call.input, call.other
    check_tensor(op, "input", input, dtypes.PYRAMID)
    check_tensor(op, "other", other, dtypes.PYRAMID)
    axes = image_axes(op, input, call)
    check_same_shape(op, "other", other, input)
    _check_mask(op, "mask", call.mask, "input", input, axes)
    return _check_options(op, call) or dtypes.of_sum([input.dtype, other.dtype])


def check_blend_stack(call: StackCall) -> torch.dtype:
    op, images = "blend_stack", call.images
    check_tensor(op, "images", images, dtypes.PYRAMID)
    if 0 in (axes := image_axes(op, images, call, "images")):
        raise ValueError(
            f"{op}: the first axis of images is merged, so dim must name two others; "
            f"got dim={tuple(call.dim)} for shape {tuple(images.shape)}"
        )
    _check_mask(op, "weights", call.weights, "images", images, axes)
    return _check_options(op, call) or images.dtype


def check_blend_gradients(call: BlendGradientCall) -> None:
    op, grad = "blend's backward", call.grad
    axes = check_gradient_call(op, call, call.input_grad, call.other_grad)
    arguments.levels(op, call.levels)
    if call.input is not None or call.other is not None:
        for name, image in (("input", call.input), ("other", call.other)):
            arguments.tensor(op, name, image)
            check_tensor(op, name, image, dtypes.PYRAMID)  # type: ignore[arg-type]
            check_same_shape(op, name, image, grad)  # type: ignore[arg-type]
    if call.input_grad or call.other_grad:
        arguments.tensor(op, "mask", call.mask)
    if call.mask is not None:
        _check_mask(op, "mask", call.mask, "grad", grad, axes)
    if call.usable is not None:
        check_tensor(op, "usable", call.usable, (torch.uint8,))
        check_same_shape(op, "usable", call.usable, grad)
    if len(call.mask_shape) != grad.dim() or not broadcasts(call.mask_shape, grad.shape):
        raise ValueError(f"{op}: mask_shape must be {tuple(grad.shape)}, with 1 on any axes")


def check_stack_gradients(call: StackGradientCall) -> None:
    op, grad, weights = "blend_stack's backward", call.grad, call.weights
    axes = check_gradient_call(op, call, call.images_grad)
    arguments.levels(op, call.levels)
    if 0 in axes or is_certainly(grad.shape[0] != 1) or weights.dim() != grad.dim():
        raise ValueError(f"{op}: grad must have a first axis of 1 for the layers of the weights")
    for_each = grad.expand(weights.shape[0], *grad.shape[1:])
    _check_mask(op, "weights", weights, "grad", for_each, axes)
    if call.images is not None:
        check_tensor(op, "images", call.images, dtypes.PYRAMID)
        check_same_shape(op, "images", call.images, for_each)


def _check_mask(
    op: str, name: str, mask: Tensor, image_name: str, image: Tensor, axes: Dim
) -> None:
    if mask.dtype not in _MASKS and mask.dtype in dtypes.NUMBERS:
        raise TypeError(
            f"{op}: {name} must be bool or float, got {mask.dtype}; pass {name}.bool() if it holds "
            f"0 and 1 or labels, and {name} / 255 only if it holds shades from 0 to 255"
        )
    check_tensor(op, name, mask, _MASKS)
    check_broadcasts(op, name, mask, image_name, image, axes)


def _check_options(op: str, call: BlendCall | StackCall) -> torch.dtype | None:
    """Return ``out_dtype``."""
    arguments.levels(op, call.levels)
    if call.out_dtype is not None:
        check_dtype(op, "out_dtype", call.out_dtype, dtypes.NUMBERS)
    return call.out_dtype
