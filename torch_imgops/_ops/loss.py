"""The Laplacian loss. There is one weight for each level.

When a gradient is wanted, the fused op also returns all that backward needs: the signs of the first
band, and the slope, which is the loss's gradient by Gaussian level 1.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._checks import arguments, dtypes
from .._checks.images import (
    check_next_level,
    check_same_device,
    from_front,
    image_axes,
    image_size,
    level_layouts,
    resized,
)
from .._checks.symbolic import is_certainly
from .._runtime.allocation import allocate_beside
from .._runtime.backend import Backend, Dim, Fill
from .._runtime.derivative import Derivative, MaybeTensors, needs_more_than_backward
from .._runtime.op import CompositeOp, Kernel, Op
from .filters import Size
from .pyramids import define_laplacian

Weights = Sequence[float]
_NAME = "laplacian_loss"
_LEVELS, _LAST_AXES = 5, (-2, -1)

# Definition


def _define(
    input: Tensor,
    target: Tensor,
    levels: int = _LEVELS,
    *,
    weights: Weights | None = None,
    dim: Size = _LAST_AXES,
) -> Tensor:
    weights = arguments.weights(_NAME, weights, arguments.levels(_NAME, levels))
    _, dtype = _check(input, target, dim)
    bands = define_laplacian(input.to(dtype) - target.to(dtype), levels, dim)
    # torch 2.9 gets `mean` wrong for a DTensor of uneven shards, so this divides a sum. The sum
    # keeps one axis, since a 0-d tensor times a Python number gets a float64 tangent.
    pairs = zip(weights, bands, strict=True)
    first, *rest = (w * x.abs().sum()[None] / x.numel() for w, x in pairs)
    return sum(rest, first).sum()


def _loss_by(
    fused: Kernel,
    input: Tensor,
    target: Tensor,
    levels: int = _LEVELS,
    *,
    weights: Weights | None = None,
    dim: Size = _LAST_AXES,
) -> Any:
    if weights is None or len(weights) != levels:
        weights = arguments.weights(_NAME, weights, arguments.levels(_NAME, levels))
    return fused(input, target, weights, dim, for_backward=False)[0]


# Rules


def _check(input: Tensor, target: Tensor, dim: Size) -> tuple[Dim, torch.dtype]:
    """Return the image axes, and the dtype that the loss is computed and returned in."""
    dtypes.check_tensor(_NAME, "input", input, dtypes.FLOATS)
    dtypes.check_tensor(_NAME, "target", target, dtypes.FLOATS)
    check_same_device(_NAME, "target", target, input)
    if input.shape != target.shape:
        raise ValueError(
            f"{_NAME}: target must have the shape of input, {tuple(input.shape)}, "
            f"got {tuple(target.shape)}"
        )
    dtype = torch.float64 if torch.float64 in (input.dtype, target.dtype) else torch.float32
    return image_axes(_NAME, input, dim), dtype


def _prepare_forward(
    input: Tensor, target: Tensor, weights: Weights, dim: Size, for_backward: bool
) -> tuple[Tensor, ...]:
    """What is not wanted is empty, as is the slope of a single level."""
    axes, dtype = _check(input, target, dim)
    has_slope = arguments.levels(_NAME, len(weights)) > 1 and for_backward
    kept = level_layouts(input, axes, range(for_backward + has_slope), dtype)
    signs, slope, *_ = kept + [((0,), (1,), dtype)] * 2
    return tuple(allocate_beside(input, [((), (), dtype), (*signs[:2], torch.int8), slope]))


def _prepare_backward(
    grad: Tensor, signs: Tensor, slope: Tensor, weight: float, dim: Size, dtype: torch.dtype
) -> Tensor:
    dtypes.check_tensor(_NAME, "grad", grad, (torch.float32, torch.float64))
    dtypes.check_tensor(_NAME, "signs", signs, (torch.int8,))
    dtypes.check(_NAME, "dtype", dtype, dtypes.FLOATS)
    check_same_device(_NAME, "grad", grad, signs)
    axes = image_axes(_NAME, signs, dim)
    if grad.dim():
        raise ValueError(f"{_NAME}: grad must be 0-d, got shape {tuple(grad.shape)}")
    if not (slope.dim() == 1 and is_certainly(slope.shape[0] == 0)):
        check_next_level(_NAME, "slope", slope, signs, axes)
    return resized(signs, axes, image_size(signs, axes), dtype)


# Plans


def _plan_forward(backend: Backend, *args: Any, for_backward: bool) -> Fill:
    loss, signs, slope, input, target, weights, dim = args
    if not input.numel():
        return lambda loss, *_: loss.fill_(torch.nan)  # as for any mean of nothing
    axes = from_front(dim, input)
    return backend.plan_laplacian_loss(loss, signs, slope, input, target, len(weights), axes)


def _plan_backward(backend: Backend, out: Tensor, *args: Any) -> Fill:
    grad, signs, slope, _, dim, _ = args
    return backend.plan_laplacian_loss_gradient(out, grad, signs, slope, from_front(dim, out))


# Derivatives


class FusedLoss(Derivative):
    @classmethod
    def differentiate(cls, compute: Kernel, *args: Any, **options: Any) -> Any:
        if needs_more_than_backward(*args[:2]):
            raise RuntimeError(
                f"{_NAME}: a decomposed graph supports neither forward mode nor torch.func; "
                "call the function, or the exported program before run_decompositions()"
            )
        return super().differentiate(compute, *args, **options)

    @classmethod
    def forward(cls, ctx: Any, *inputs: Any) -> Any:
        input, target, weights, dim, (compute, _) = inputs
        results = compute(input, target, weights, dim, for_backward=True)
        ctx.save_for_backward(*results[1:])
        ctx.set_materialize_grads(value=False)
        ctx.options = weights[0], dim, input.dtype, target.dtype
        return results

    @staticmethod
    def gradients(ctx: Any, grad: Tensor | None, *_: Any) -> MaybeTensors:
        (signs, slope), (weight, dim, input_dtype, target_dtype) = ctx.saved_tensors, ctx.options
        if grad is None:
            grad = slope.new_zeros(())
        if torch.is_grad_enabled():
            # This ties the gradient to the inputs, so that a second derivative is zero, as for
            # `abs`, and not an error.
            grad, slope = grad + slope[:0].sum(), slope.detach()
        needs_input, needs_target = ctx.needs_input_grad[:2]
        if not needs_input:
            return None, _BACKWARD(-grad, signs, slope, weight, dim, target_dtype)
        # Autograd casts each gradient to its input's dtype.
        dtype = torch.promote_types(input_dtype, target_dtype) if needs_target else input_dtype
        gradient = _BACKWARD(grad, signs, slope, weight, dim, dtype)
        return gradient, -gradient if needs_target else None


def _unit_gradient(dtype: torch.dtype, signs: Tensor, *rest: Any) -> Any:
    """The loss's gradient for a ``grad`` of 1."""
    return _BACKWARD(torch.ones((), dtype=dtype, device=signs.device), signs, *rest, dtype)


class FusedLossGradient(Derivative):
    """The backward op is linear in ``grad``."""

    @staticmethod
    def save(ctx: Any, grad: Tensor, signs: Tensor, slope: Tensor, *options: Any) -> None:
        ctx.save_for_backward(signs, slope)
        (*ctx.options, _), ctx.dtype = options, grad.dtype

    @staticmethod
    def gradients(ctx: Any, grad: Tensor) -> MaybeTensors:
        return [(grad * _unit_gradient(ctx.dtype, *ctx.saved_tensors, *ctx.options)).sum()]

    @staticmethod
    def tangent(tangents: MaybeTensors, grad: Tensor, *rest: Any) -> Any:
        return _BACKWARD(tangents[0], *rest)


def _backward_of_mapped_grad(grad: Tensor, *rest: Any) -> Any:
    """Only ``grad`` can be mapped, since a mapped loss takes the definition."""
    *others, dtype = rest
    return (grad * _unit_gradient(grad.dtype, *others)).to(dtype)


# Schemas

_FORWARD = Op(
    "_laplacian_loss_levels(Tensor input, Tensor target, float[] weights, int[] dim, *, "
    "bool for_backward) -> (Tensor, Tensor, Tensor)",
    operands=3,
    definition=None,
    prepare=_prepare_forward,
    plan=_plan_forward,
    derivative=FusedLoss,
    vmap=None,
    sharding=None,
    inductor=None,
)
_BACKWARD = Op(
    "_laplacian_loss_gradient(Tensor grad, Tensor signs, Tensor slope, float weight, int[] dim, "
    "ScalarType dtype) -> Tensor",
    operands=4,
    definition=None,
    prepare=_prepare_backward,
    plan=_plan_backward,
    derivative=FusedLossGradient,
    vmap=None,
    sharding=None,
    inductor=None,
)
for _key in ("FuncTorchBatched", "Batched"):  # the second serves `is_grads_batched`
    _BACKWARD.implement(_key, _backward_of_mapped_grad)
LAPLACIAN_LOSS = CompositeOp(
    f"laplacian_loss(Tensor input, Tensor target, int levels={_LEVELS}, *, float[]? weights=None, "
    "int[] dim=[-2, -1]) -> Tensor",
    definition=_define,
    fused_op=_FORWARD,
    fused=_loss_by,
)
