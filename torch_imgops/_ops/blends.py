"""blend and blend_stack. Their fused ops keep nothing, so a gradient takes the definition."""

from typing import Any

import torch
from torch import Tensor

from .._checks.blends import check_blend, check_blend_stack
from .._core.backend import Backend, Plan
from .._core.calls import BlendCall, CollapseCall, PyramidCall, StackCall
from .._core.conversions import convert
from .._core.images import image_size, resized
from .._core.memory_order import dense_strides, memory_order
from .._runtime.op import CompositeOp, Implementation
from .fused import FusedDerivative, fused_op
from .pyramids import COLLAPSE_PYRAMID, GAUSSIAN_PYRAMID, LAPLACIAN_PYRAMID

# Definitions


def _define_blend(call: BlendCall) -> Tensor:
    """Blending is linear, so two images need only the pyramid of their difference."""
    dtype, base = check_blend(call), call.input.to(call.compute)
    pairs = _bands_and_weights(base - call.other.to(base.dtype), call.mask, call)
    bands = [band * weight for band, weight in pairs]
    change = COLLAPSE_PYRAMID(CollapseCall(bands, out_dtype=None, **call.filtering))
    order = memory_order(call.input.shape, call.input.stride())
    return _in_order(convert(base - change, dtype), order)


def _define_stack(call: StackCall) -> Tensor:
    dtype = check_blend_stack(call)
    pairs = _bands_and_weights(call.images.to(call.compute), call.weights, call)
    means = [_weighted_mean(band, weight) for band, weight in pairs]
    collapse = CollapseCall(means, out_dtype=dtype, **call.filtering)
    collapse.dim = [axis - 1 for axis in call.axes]
    return _in_order(COLLAPSE_PYRAMID(collapse), _order_of_layers(call.images))


def _bands_and_weights(image: Tensor, mask: Tensor, call: BlendCall | StackCall) -> Any:
    """The mask is filtered before it broadcasts, which comes to the same."""
    mask = mask.to(image.dtype)
    for _ in range(image.dim() - mask.dim()):
        mask = mask.unsqueeze(0)
    of_image, of_mask = (PyramidCall(x, call.levels, **call.filtering) for x in (image, mask))
    return zip(LAPLACIAN_PYRAMID(of_image), GAUSSIAN_PYRAMID(of_mask), strict=True)


def _weighted_mean(bands: Tensor, weights: Tensor) -> Tensor:
    total = weights.expand(bands.shape[0], *weights.shape[1:]).sum(0)
    # Dividing by zero and then dropping the quotient would still give a NaN gradient.
    return ((bands * weights).sum(0) / total.where(total != 0, 1)).where(total != 0, 0)


def _in_order(x: Tensor, order: list[int]) -> Tensor:
    """torch's own arithmetic may take the mask's memory order, or none."""
    slowest_first = order[::-1]
    return x.permute(slowest_first).contiguous().movedim(list(range(x.dim())), slowest_first)


# Rules


def _order_of_layers(images: Tensor) -> list[int]:
    return memory_order(images.shape[1:], images.stride()[1:])


def _prepare_blend(call: BlendCall) -> Tensor:
    dtype, axes = check_blend(call), call.axes
    return resized(call.input, axes, image_size(call.input, axes), dtype)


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


class _ByDefinition(FusedDerivative):
    @classmethod
    def record(cls, compute: Implementation, call: Any) -> Any:
        return cls.definition(call)


class _Blend(_ByDefinition):
    definition = staticmethod(_define_blend)


class _BlendStack(_ByDefinition):
    definition = staticmethod(_define_stack)


# Schemas

_PAIR, _STACK = "Tensor input, Tensor other, Tensor mask", "Tensor images, Tensor weights"
_OPTIONS = "int levels, *, int[] dim=[-2, -1], ScalarType? out_dtype=None"
_FUSED_OPTIONS = "int levels, int[] dim, ScalarType? out_dtype"
BLEND = CompositeOp(
    f"blend({_PAIR}, {_OPTIONS}) -> Tensor",
    BlendCall,
    _define_blend,
    fused_op(
        f"_blend_levels({_PAIR}, {_FUSED_OPTIONS}) -> Tensor",
        BlendCall,
        _prepare_blend,
        lambda backend, out, call: backend.plan_blend(out, call),
        _Blend,
    ),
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
        _BlendStack,
    ),
)
