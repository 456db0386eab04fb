"""blend and blend_stack. Their fused ops keep nothing, so a gradient takes the definition."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._checks.blends import check_blend, check_blend_stack
from .._checks.images import image_size, resized
from .._checks.memory_order import dense_strides, memory_order
from .._eager.conversions import convert
from .._runtime.backend import Backend, Fill
from .._runtime.op import CompositeOp, Kernel
from .filters import Size
from .fused import FusedDerivative, fused_op
from .pyramids import COLLAPSE_PYRAMID, GAUSSIAN_PYRAMID, LAPLACIAN_PYRAMID

_LAST_AXES = (-2, -1)

# Definitions


def _define_blend(
    input: Tensor, other: Tensor, mask: Tensor, levels: int, dim: Size, out_dtype: Any
) -> Tensor:
    """Blending is linear, so two images need only the pyramid of their difference."""
    axes, compute, result = check_blend(input, other, mask, levels, dim, out_dtype)
    base = input.to(compute)
    pairs = _bands_and_weights(base - other.to(compute), mask, levels, axes)
    change = COLLAPSE_PYRAMID([band * weight for band, weight in pairs], dim=axes)
    return _in_order(convert(base - change, result), memory_order(input.shape, input.stride()))


def _define_stack(
    images: Tensor, weights: Tensor, levels: int, dim: Size, out_dtype: Any
) -> Tensor:
    axes, compute, result = check_blend_stack(images, weights, levels, dim, out_dtype)
    pairs = _bands_and_weights(images.to(compute), weights, levels, axes)
    means = [_weighted_mean(band, weight) for band, weight in pairs]
    merged = COLLAPSE_PYRAMID(means, dim=(axes[0] - 1, axes[1] - 1), out_dtype=result)
    return _in_order(merged, _order_of_layers(images))


def _bands_and_weights(image: Tensor, mask: Tensor, levels: int, dim: Size) -> Any:
    """The mask is filtered before it broadcasts, which comes to the same."""
    mask = mask.to(image.dtype)
    for _ in range(image.dim() - mask.dim()):
        mask = mask.unsqueeze(0)
    bands = LAPLACIAN_PYRAMID(image, levels, dim=dim)
    return zip(bands, GAUSSIAN_PYRAMID(mask, levels, dim=dim), strict=True)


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


def _prepare_blend(input: Tensor, *rest: Any) -> Tensor:
    axes, _, result = check_blend(input, *rest)
    return resized(input, axes, image_size(input, axes), result)


def _prepare_stack(images: Tensor, *rest: Any) -> Tensor:
    result, shape = check_blend_stack(images, *rest).result, images.shape[1:]
    strides = dense_strides(shape, _order_of_layers(images))
    return torch.empty_strided(shape, strides, dtype=result, device=images.device)


# Plans


def _plan_blend(backend: Backend, out: Tensor, *args: Any) -> Fill:
    (input, other, mask, levels, *_), (axes, compute, _) = args, check_blend(*args)
    return backend.plan_blend(out, input, other, mask, levels, axes, compute)


def _plan_stack(backend: Backend, out: Tensor, *args: Any) -> Fill:
    (images, weights, levels, *_), (axes, compute, _) = args, check_blend_stack(*args)
    if not len(images):  # no weights sum to zero
        return lambda out, *_: out.zero_()
    return backend.plan_blend_stack(out, images, weights, levels, axes, compute)


# Derivatives


class _ByDefinition(FusedDerivative):
    @classmethod
    def record(cls, compute: Kernel, *args: Any, **options: Any) -> Any:
        return cls.definition(*args)


class _Blend(_ByDefinition):
    definition = staticmethod(_define_blend)


class _BlendStack(_ByDefinition):
    definition = staticmethod(_define_stack)


# Schemas


def _blend_by(kernel: Kernel, *args: Any, dim: Size = _LAST_AXES, out_dtype: Any = None) -> Any:
    return kernel(*args, dim, out_dtype)


def _blend_op(
    name: str, tensors: list[str], prepare: Kernel, plan: Kernel, derivative: type[_ByDefinition]
) -> CompositeOp:
    first = ", ".join([*(f"Tensor {tensor}" for tensor in tensors), "int levels"])
    fused = f"_{name}_levels({first}, int[] dim, ScalarType? out_dtype) -> Tensor"
    return CompositeOp(
        f"{name}({first}, *, int[] dim=[-2, -1], ScalarType? out_dtype=None) -> Tensor",
        definition=partial(_blend_by, derivative.definition),
        fused_op=fused_op(fused, prepare, plan, derivative, operands=len(tensors)),
        fused=_blend_by,
    )


BLEND = _blend_op("blend", ["input", "other", "mask"], _prepare_blend, _plan_blend, _Blend)
BLEND_STACK = _blend_op(
    "blend_stack", ["images", "weights"], _prepare_stack, _plan_stack, _BlendStack
)
