"""The Laplacian loss. When a gradient is wanted, the fused op returns all of `LossResults`."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._checks import arguments
from .._checks.dtypes import check_layout
from .._checks.loss import NAME, check_form, check_loss, check_loss_gradient
from .._core.allocation import allocate_beside
from .._core.backend import Backend, Plan
from .._core.calls import FILTER_OPTIONS, FusedLossCall, LossCall, LossGradientCall, LossResults
from .._core.images import Size, image_size, level_layouts, ordered_levels, resized, with_rank
from .._core.memory_order import memory_order
from .._core.penalties import WIDE_MASKS, derivative_dtype
from .._runtime.derivative import (
    Derivative,
    MaybeTensors,
    has_tangent,
    needs_graph,
    needs_more_than_backward,
    saveable,
)
from .._runtime.op import CompositeOp, Implementation, Op
from .._runtime.torch_private import is_in_forward_mode
from .loss_definition import loss_of_difference, peak_of

# Definition


def _define(call: FusedLossCall) -> list[Tensor]:
    """Return what the fused op does, made from other ops."""
    _, dtype = check_loss(call)
    if call.for_backward:
        raise NotImplementedError(f"{NAME}: only the kernels keep a trace's results for backward")
    return [loss_of_difference(call.input.to(dtype) - call.target.to(dtype), call)]


def _loss_by(fused: Implementation, call: LossCall) -> Any:
    """Return the ``fused`` loss, after the checks that no plan depends on, and so none caches."""
    weights, mask = call.weights, call.mask
    if weights is None or len(weights) != call.levels:
        weights = arguments.weights(NAME, weights, arguments.levels(NAME, call.levels))
    check_form(NAME, call.penalty, call.eps, call.reduction, call.mask_mode)
    if mask is not None and (needs_graph([mask]) or (is_in_forward_mode() and has_tangent(mask))):
        raise ValueError(
            f"{NAME}: mask gets no gradient, but this one needs it; pass mask.detach()"
        )
    fields: dict[str, Any] = dict(vars(call), weights=weights, mask_peak=None, for_backward=False)
    del fields["levels"]
    return fused(FusedLossCall(**fields))[0]


def _mask_peak(call: FusedLossCall) -> Tensor | None:
    """Return what the mask is rescaled by. A trace with its own backward pass has settled that."""
    mask = call.mask
    if mask is None or mask.dtype not in WIDE_MASKS or call.for_backward:
        return call.mask_peak
    check_layout(NAME, "mask", mask)
    return peak_of(with_rank(mask, call.input.dim()), call.reduction)


# Rules


def _prepare_forward(call: FusedLossCall) -> list[Tensor]:
    input, levels = call.input, arguments.levels(NAME, len(call.weights))
    axes, dtype = check_loss(call)
    loss = ((input.shape[0],), (1,), dtype) if call.reduction == "none" else ((), (), dtype)
    if not call.for_backward:
        return allocate_beside(input, [loss])
    band, coarse = level_layouts(input, axes, range(2), dtype)
    coarse = coarse if levels > 1 else ((0,), (1,), dtype)
    derivatives = *band[:2], derivative_dtype(call.penalty, dtype)
    layouts: Any = [loss, derivatives, coarse, *[loss] * (call.mask is not None)]
    if call.mask is not None and call.takes_means and levels > 1:
        shape, order = (
            with_rank(call.mask, input.dim()).shape,
            memory_order(input.shape, input.stride()),
        )
        layouts += ordered_levels(shape, order, axes, range(1, 2), dtype)
    return allocate_beside(input, layouts)


def _prepare_backward(call: LossGradientCall) -> Tensor:
    axes = check_loss_gradient(call)
    return resized(call.derivatives, axes, image_size(call.derivatives, axes), call.dtype)


# Plans


def _plan_forward(backend: Backend, results: list[Tensor], call: FusedLossCall) -> Plan:
    if not call.input.numel():
        # Any mean of nothing is NaN, but a mask that sums to zero adds 0.
        value = torch.nan if call.mask is None else 0
        return lambda results, call: [x.fill_(value) for x in results if x.numel()]
    if call.for_backward or (peak := _mask_peak(call)) is None:
        return backend.plan_laplacian_loss(results, call)
    plan = backend.plan_laplacian_loss(results, call.replace(mask_peak=peak))
    return lambda results, call: plan(results, call.replace(mask_peak=_mask_peak(call)))


# Derivatives


class FusedLoss(Derivative):
    @classmethod
    def differentiate(cls, compute: Implementation, call: Any) -> Any:
        if needs_more_than_backward(call.input, call.target):
            raise RuntimeError(
                f"{NAME}: a decomposed graph supports neither forward mode nor torch.func; "
                "call the function, or the exported program before run_decompositions()"
            )
        if call.mask is not None and call.mask.requires_grad:
            call.mask = call.mask.detach()  # run_decompositions() drops the caller's own detach
        return cls.record(compute, call) if needs_graph(call.tensors()) else compute(call)

    @classmethod
    def forward(cls, ctx: Any, *inputs: Any) -> Any:
        compute, call = inputs[-1]
        ctx.call = call.replace(mask_peak=(peak := _mask_peak(call)), for_backward=True)
        results = tuple(compute(ctx.call))
        ctx.call.input = ctx.call.target = ctx.call.mask = ctx.call.mask_peak = None
        ctx.leaves_mask = leaves_mask = call.leaves_mask
        loss, *kept = *LossResults(*results), peak if leaves_mask else None
        if call.penalty == "l1":
            mask = saveable(call.mask) if leaves_mask else None
            ctx.save_for_backward(*kept, mask, None, None)
        else:  # a second derivative needs the arguments
            ctx.save_for_backward(*kept, *map(saveable, (call.mask, call.input, call.target)))
        ctx.set_materialize_grads(value=False)
        ctx.dtypes, ctx.shape = (call.input.dtype, call.target.dtype), loss.shape
        return results

    @staticmethod
    def gradients(ctx: Any, grad: Tensor | None, *_: Any) -> MaybeTensors:
        derivatives, coarse_grad, reciprocal, coarse_mask, peak, mask, input, target = (
            ctx.saved_tensors
        )
        call, (needs_input, needs_target) = ctx.call, ctx.needs_input_grad[:2]
        if grad is None:
            grad = coarse_grad.new_zeros(ctx.shape)
        if torch.is_grad_enabled():
            if input is not None:  # by way of the difference, since one may depend on the other
                difference = input.to(grad.dtype) - target.to(grad.dtype)
                loss = loss_of_difference(difference, call.replace(mask=mask))
                (gradient,) = torch.autograd.grad(loss, difference, grad, create_graph=True)
                return gradient, -gradient
            # This ties the gradient to the inputs, so that a second derivative is zero, as for
            # `abs`, and not an error.
            grad, coarse_grad = grad + coarse_grad[:0].sum(), coarse_grad.detach()
            reciprocal = None if reciprocal is None else reciprocal.detach()
            coarse_mask = None if coarse_mask is None else coarse_mask.detach()
        # Autograd casts each gradient to its input's dtype.
        both = needs_input and needs_target
        dtype = torch.promote_types(*ctx.dtypes) if both else ctx.dtypes[0 if needs_input else 1]
        kept = derivatives, coarse_grad, reciprocal, mask if ctx.leaves_mask else None
        gradient = _LOSS_GRADIENT(
            LossGradientCall(
                grad if needs_input else -grad,
                *kept,
                call.weights[0],
                dtype=dtype,
                coarse_mask=coarse_mask,
                mask_peak=peak,
                **call.filtering,
            )
        )
        return (gradient, -gradient if both else None) if needs_input else (None, gradient)


def _unit_gradient(call: LossGradientCall, shape: Size, dtype: torch.dtype) -> Any:
    """Return the loss's gradient for a ``grad`` of ones."""
    ones = torch.ones(shape, dtype=dtype, device=call.derivatives.device)
    return _LOSS_GRADIENT(call.replace(grad=ones, dtype=dtype))


class FusedLossGradient(Derivative):
    """The backward op is linear in ``grad``."""

    KEPT = "derivatives", "coarse_grad", "reciprocal", "mask", "coarse_mask", "mask_peak"

    @classmethod
    def save(cls, ctx: Any, call: LossGradientCall) -> None:
        ctx.save_for_backward(*[getattr(call, name) for name in cls.KEPT])
        ctx.call = call.replace(grad=None, **dict.fromkeys(cls.KEPT))
        ctx.shape, ctx.dtype = call.grad.shape, call.grad.dtype

    @staticmethod
    def gradients(ctx: Any, grad: Tensor) -> MaybeTensors:
        kept = dict(zip(FusedLossGradient.KEPT, ctx.saved_tensors, strict=True))
        products = grad * _unit_gradient(ctx.call.replace(**kept), ctx.shape, ctx.dtype)
        return [products.sum(list(range(len(ctx.shape), grad.dim())))]

    @staticmethod
    def tangent(call: LossGradientCall, tangents: dict[str, Tensor]) -> Any:
        return _LOSS_GRADIENT(call.replace(grad=tangents["grad"]))


def _backward_of_mapped_grad(call: LossGradientCall) -> Any:
    """Return the gradient for a mapped ``grad``. A mapped loss takes the definition instead."""
    grad = call.grad
    unit = _unit_gradient(call, grad.shape, grad.dtype)
    return (grad.reshape(*grad.shape, *[1] * (unit.dim() - grad.dim())) * unit).to(call.dtype)


# Schemas

_FUSED_LOSS = Op(
    "_laplacian_loss_bands(Tensor input, Tensor target, Tensor? mask, float[] weights, float eps, "
    "int[] dim, str penalty, str reduction, str mask_mode, Tensor? mask_peak=None, "
    f"*, bool for_backward, {FILTER_OPTIONS}) -> Tensor[]",
    FusedLossCall,
    _prepare_forward,
    _plan_forward,
    FusedLoss,
    numbers=("weights", "eps"),
    definition=_define,
)
# Stored programs know `coarse_grad` as `slope`.
_LOSS_GRADIENT = Op(
    "_laplacian_loss_gradient(Tensor grad, Tensor derivatives, Tensor slope, Tensor? reciprocal, "
    "Tensor? mask, float weight, int[] dim, ScalarType dtype, Tensor? coarse_mask=None, "
    f"Tensor? mask_peak=None, *, {FILTER_OPTIONS}) -> Tensor",
    LossGradientCall,
    _prepare_backward,
    lambda backend, out, call: backend.plan_laplacian_loss_gradient(out, call),
    FusedLossGradient,
    numbers=("weight",),
)
# The second key serves `is_grads_batched`.
_LOSS_GRADIENT.implement(_backward_of_mapped_grad, "FuncTorchBatched", "Batched")
LAPLACIAN_LOSS = CompositeOp(
    "laplacian_loss(Tensor input, Tensor target, int levels=5, *, float[]? weights=None, "
    'int[] dim=[-2, -1], Tensor? mask=None, str penalty="l1", float eps=0.001, '
    f'str reduction="mean", str mask_mode="valid", {FILTER_OPTIONS}) -> Tensor',
    LossCall,
    partial(_loss_by, _define),
    _FUSED_LOSS,
    _loss_by,
)
