"""The Laplacian loss. There is one weight for each level.

The fused forward op also returns the signs of the bands, which are all that backward needs.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._checks import dtypes
from .._checks.images import check_same_device, from_front, halved, image_axes, with_size
from .._checks.memory_order import dense_strides, memory_order
from .._checks.symbolic import is_certainly
from .._runtime.backend import Backend, Band, Fill
from .._runtime.derivative import Derivative, MaybeTensors, needs_more_than_backward
from .._runtime.op import CompositeOp, Kernel, Op
from .filters import Size
from .pyramids import laplacian

Weights = Sequence[float]
_NAME = "laplacian_loss"
# Each level's signs are aligned, so that an odd size does not slow the levels after it.
_ALIGNMENT = 16

# Definition


def _define(input: Tensor, target: Tensor, weights: Weights, dim: Size) -> Tensor:
    dtype = _check(input, target, dim)
    bands = laplacian(input.to(dtype) - target.to(dtype), len(weights), dim, dtype)
    # torch 2.9 gets `mean` wrong for a DTensor of uneven shards, so this divides a sum. The sum
    # keeps one axis, since a 0-d tensor times a Python number gets a float64 tangent.
    pairs = zip(weights, bands, strict=True)
    first, *rest = (w * x.abs().sum()[None] / x.numel() for w, x in pairs)
    return sum(rest, first).sum()


def _fused(forward: Kernel, input: Tensor, target: Tensor, weights: Weights, dim: Size) -> Any:
    dtypes.check_layout(_NAME, "input", input)
    return forward(input, target, input.stride(), weights, dim)[0]


# Rules


def _check(input: Tensor, target: Tensor, dim: Size) -> torch.dtype:
    """Return the dtype that the loss is computed and returned in."""
    dtypes.check_tensor(_NAME, "input", input, dtypes.FLOATS)
    dtypes.check_tensor(_NAME, "target", target, dtypes.FLOATS)
    check_same_device(_NAME, "target", target, input)
    if input.shape != target.shape:
        raise ValueError(
            f"{_NAME}: target must have the shape of input, {tuple(input.shape)}, "
            f"got {tuple(target.shape)}"
        )
    image_axes(_NAME, input, dim)
    return torch.float64 if torch.float64 in (input.dtype, target.dtype) else torch.float32


def _bands(shape: Size, strides: Size, weights: Weights, dim: Size) -> tuple[list[Band], int]:
    """The levels, with their signs in the memory order of ``strides``, and the count of signs."""
    if not weights:
        raise ValueError(f"{_NAME}: weights must have a number for each level, got none")
    order, bands, start = memory_order(shape, strides), [], 0
    for weight in weights:
        bands.append(Band(weight, tuple(shape), dense_strides(shape, order), start))
        start = start + (math.prod(shape) + _ALIGNMENT - 1) // _ALIGNMENT * _ALIGNMENT
        shape = with_size(shape, dim, halved([shape[axis] for axis in dim]))
    return bands, start


def _prepare_forward(
    input: Tensor, target: Tensor, strides: Size, weights: Weights, dim: Size
) -> tuple[Tensor, Tensor]:
    dtype = _check(input, target, dim)
    _, length = _bands(input.shape, strides, weights, dim)
    return input.new_empty((), dtype=dtype), input.new_empty(length, dtype=torch.int8)


def _prepare_backward(grad: Tensor, signs: Tensor, *options: Any) -> Tensor:
    shape, strides, weights, dim, dtype = options
    dtypes.check_tensor(_NAME, "grad", grad, (torch.float32, torch.float64))
    dtypes.check_tensor(_NAME, "signs", signs, (torch.int8,))
    check_same_device(_NAME, "grad", grad, signs)
    dense = dense_strides(shape, memory_order(shape, strides))
    out = torch.empty_strided(shape, dense, dtype=dtype, device=grad.device)
    _, length = _bands(shape, strides, weights, image_axes(_NAME, out, dim))
    if grad.dim() or signs.stride() != (1,) or is_certainly(signs.shape[0] != length):
        raise ValueError(f"{_NAME}: backward takes a 0-d grad, and the signs that forward returned")
    return out


# Plans


def _plan_forward(backend: Backend, loss: Tensor, signs: Tensor, *args: Any) -> Fill:
    input, target, strides, weights, dim = args
    if not input.numel():
        return lambda loss, *_: loss.fill_(torch.nan)  # as for any mean of nothing
    bands, _ = _bands(input.shape, strides, weights, dim)
    return backend.plan_laplacian_loss(loss, signs, input, target, bands, from_front(dim, input))


def _plan_backward(backend: Backend, out: Tensor, *args: Any) -> Fill:
    grad, signs, shape, strides, weights, dim, _ = args
    bands, _ = _bands(shape, strides, weights, dim)
    return backend.plan_laplacian_loss_gradient(out, grad, signs, bands, from_front(dim, out))


# Derivatives


class FusedLoss(Derivative):
    """Saves only the signs of the bands.

    The node has a third result, which is empty. Under ``create_graph`` it ties the gradient to the
    inputs, so that a second derivative is zero, as for ``abs``, and not an error.
    """

    @classmethod
    def differentiate(cls, compute: Kernel, *args: Any, **options: Any) -> Any:
        if needs_more_than_backward(*(x for x in args if isinstance(x, Tensor))):
            raise RuntimeError(
                f"{_NAME}: a decomposed graph supports neither forward mode nor torch.func; "
                "call the function, or the exported program before run_decompositions()"
            )
        return super().differentiate(compute, *args, **options)

    @classmethod
    def record(cls, compute: Kernel, *args: Any, **options: Any) -> Any:
        loss, signs, _ = super().record(compute, *args, **options)
        return loss, signs

    @classmethod
    def forward(cls, ctx: Any, *inputs: Any) -> Any:
        input, target, *options, (compute, _) = inputs
        loss, signs = compute(input, target, *options)
        tie = loss.new_empty(0)
        ctx.save_for_backward(tie, signs)
        ctx.set_materialize_grads(value=False)
        ctx.options, ctx.dtypes = (input.shape, *options), (input.dtype, target.dtype)
        return loss, signs, tie

    @staticmethod
    def gradients(ctx: Any, grad: Tensor | None, *_: Any) -> MaybeTensors:
        (tie, signs), (input_dtype, target_dtype) = ctx.saved_tensors, ctx.dtypes
        if grad is None:
            grad = tie.new_zeros(())
        if torch.is_grad_enabled():
            grad = grad + tie.sum()
        needs_input, needs_target = ctx.needs_input_grad[:2]
        if not needs_input:
            return None, _BACKWARD(-grad, signs, *ctx.options, target_dtype)
        # Autograd casts each gradient to its input's dtype.
        dtype = torch.promote_types(input_dtype, target_dtype) if needs_target else input_dtype
        gradient = _BACKWARD(grad, signs, *ctx.options, dtype)
        return gradient, -gradient if needs_target else None


def _slope(dtype: torch.dtype, signs: Tensor, *options: Any) -> Any:
    """The loss's gradient for a ``grad`` of 1."""
    return _BACKWARD(torch.ones((), dtype=dtype, device=signs.device), signs, *options, dtype)


class FusedLossGradient(Derivative):
    """The backward op is linear in ``grad``."""

    @staticmethod
    def save(ctx: Any, grad: Tensor, signs: Tensor, *options: Any) -> None:
        ctx.save_for_backward(signs)
        (*ctx.options, _), ctx.dtype = options, grad.dtype

    @staticmethod
    def gradients(ctx: Any, grad: Tensor) -> MaybeTensors:
        return [(grad * _slope(ctx.dtype, *ctx.saved_tensors, *ctx.options)).sum()]

    @staticmethod
    def tangent(tangents: MaybeTensors, grad: Tensor, *rest: Any) -> Any:
        return _BACKWARD(tangents[0], *rest)


def _backward_of_mapped_grad(grad: Tensor, signs: Tensor, *rest: Any) -> Any:
    """Only ``grad`` can be mapped, since a mapped loss takes the definition."""
    *options, dtype = rest
    return (grad * _slope(grad.dtype, signs, *options)).to(dtype)


# Schemas. ``strides`` is an argument so that both passes agree on the order of the signs, whatever
# a compiler does to the input.

_OPTIONS = "float[] weights, int[] dim"
_FORWARD = Op(
    f"_laplacian_loss_forward(Tensor input, Tensor target, SymInt[] strides, {_OPTIONS})"
    " -> (Tensor, Tensor)",
    operands=2,
    definition=None,
    prepare=_prepare_forward,
    plan=_plan_forward,
    derivative=FusedLoss,
    vmap=None,
    sharding=None,
    inductor=None,
)
_BACKWARD = Op(
    "_laplacian_loss_backward(Tensor grad, Tensor signs, SymInt[] shape, SymInt[] strides, "
    f"{_OPTIONS}, ScalarType dtype) -> Tensor",
    operands=2,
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
    f"_laplacian_loss(Tensor input, Tensor target, {_OPTIONS}) -> Tensor",
    definition=_define,
    fused_op=_FORWARD,
    fused=_fused,
)
