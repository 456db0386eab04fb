"""The Laplacian loss. There is one weight for each level.

When a gradient is wanted, the fused op returns all that backward needs after the loss:

- the derivatives of the penalty at the first band, times the mask. For L1 they are int8 signs,
  which are zero where the mask is, and backward applies any mask that is not bool;
- the slope, which is the loss's gradient by Gaussian level 1, and is empty if there is none;
- with a mask, the reciprocal of its sum for each loss, or 0 where that sum is 0.

The back ends know only the sampled form of a mask. The valid form runs its definition.
"""

from functools import partial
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
from .._checks.loss import NAME, check_form, check_images, check_mask, check_samples
from .._checks.symbolic import is_certainly
from .._eager.composed import as_fill
from .._eager.penalties import derivative_dtype, is_left_for_backward
from .._runtime.allocation import allocate_beside
from .._runtime.backend import Backend, Dim, Fill
from .._runtime.derivative import (
    Derivative,
    MaybeTensors,
    has_tangent,
    needs_graph,
    needs_more_than_backward,
)
from .._runtime.op import CompositeOp, Kernel, Op
from .._runtime.torch_private import is_in_forward_mode
from .filters import Size
from .loss_definition import Weights, loss_of_difference

_LEVELS, _LAST_AXES, _EPS, _MASK_MODE = 5, (-2, -1), 1e-3, "valid"

# Definition


def _defined(
    input: Tensor,
    target: Tensor,
    mask: Tensor | None,
    *options: Any,
    for_backward: bool = False,
    mask_mode: str = _MASK_MODE,
) -> list[Tensor]:
    """Stands in for the fused op."""
    weights, eps, dim, penalty, reduction = options
    _, dtype = _check(input, target, mask, dim, penalty, reduction, mask_mode)
    difference = input.to(dtype) - target.to(dtype)
    return [loss_of_difference(difference, mask, weights, eps, dim, penalty, reduction, mask_mode)]


def _is_fused(mask: Tensor | None, *, for_backward: bool, mask_mode: str = _MASK_MODE) -> bool:
    """A stored trace that holds its own backward pass can only go on in the sampled form."""
    return mask is None or mask_mode == "sampled" or for_backward


def _loss_by(
    fused: Kernel,
    input: Tensor,
    target: Tensor,
    levels: int = _LEVELS,
    *,
    weights: Weights | None = None,
    dim: Size = _LAST_AXES,
    mask: Tensor | None = None,
    penalty: str = "l1",
    eps: float = _EPS,
    reduction: str = "mean",
    mask_mode: str = _MASK_MODE,
) -> Any:
    """These checks are made on every call, since no plan depends on what they look at."""
    if weights is None or len(weights) != levels:
        weights = arguments.weights(NAME, weights, arguments.levels(NAME, levels))
    check_form(NAME, penalty, eps, reduction, mask_mode)
    if mask is not None:
        _refuse_gradient(mask)
    options = weights, eps, dim, penalty, reduction
    return fused(input, target, mask, *options, for_backward=False, mask_mode=mask_mode)[0]


# Rules


def _refuse_gradient(mask: Tensor) -> None:
    if needs_graph([mask]) or (is_in_forward_mode() and has_tangent(mask)):
        raise ValueError(
            f"{NAME}: mask gets no gradient, but this one needs it; pass mask.detach()"
        )


def _check(
    input: Tensor,
    target: Tensor,
    mask: Tensor | None,
    dim: Size,
    penalty: str,
    reduction: str,
    mask_mode: str,
) -> tuple[Dim, torch.dtype]:
    """Return the image axes, and the dtype that the loss is computed and returned in."""
    dtype, axes = check_images(input, target), image_axes(NAME, input, dim)
    check_form(NAME, penalty, _EPS, reduction, mask_mode)
    if mask is not None:
        check_mask(mask, input, axes)
    if reduction == "none":
        check_samples(NAME, axes)
    return axes, dtype


def _prepare_forward(
    input: Tensor,
    target: Tensor,
    mask: Tensor | None,
    *options: Any,
    for_backward: bool,
    mask_mode: str = _MASK_MODE,
) -> list[Tensor]:
    weights, _, dim, penalty, reduction = options
    levels = arguments.levels(NAME, len(weights))
    axes, dtype = _check(input, target, mask, dim, penalty, reduction, mask_mode)
    loss = ((input.shape[0],), (1,), dtype) if reduction == "none" else ((), (), dtype)
    if not for_backward:
        return allocate_beside(input, [loss])
    band, slope, *_ = *level_layouts(input, axes, range(min(levels, 2)), dtype), ((0,), (1,), dtype)
    derivatives = *band[:2], derivative_dtype(penalty, dtype)
    return allocate_beside(input, [loss, derivatives, slope, *[loss] * (mask is not None)])


def _prepare_backward(
    grad: Tensor,
    derivatives: Tensor,
    slope: Tensor,
    reciprocal: Tensor | None,
    mask: Tensor | None,
    weight: float,
    dim: Size,
    dtype: torch.dtype,
) -> Tensor:
    dtypes.check_tensor(NAME, "grad", grad, (torch.float32, torch.float64))
    dtypes.check_tensor(NAME, "derivatives", derivatives, (torch.int8, grad.dtype))
    dtypes.check(NAME, "dtype", dtype, dtypes.FLOATS)
    axes = image_axes(NAME, derivatives, dim)
    if grad.dim():
        check_samples(NAME, axes)
    for name, x in {"grad": grad, "reciprocal": reciprocal}.items():
        if x is not None:
            dtypes.check_tensor(NAME, name, x, (grad.dtype,))
            check_same_device(NAME, name, x, derivatives)
            if x.shape != derivatives.shape[: min(grad.dim(), 1)]:
                raise ValueError(f"{NAME}: {name} must have the loss's shape, got {tuple(x.shape)}")
    if not (slope.dim() == 1 and is_certainly(slope.shape[0] == 0)):
        check_next_level(NAME, "slope", slope, derivatives, axes)
    if mask is not None:
        check_mask(mask, derivatives, axes)
    return resized(derivatives, axes, image_size(derivatives, axes), dtype)


# Plans


def _fill_all(count: int, value: float, *tensors: Tensor) -> None:
    for result in tensors[:count]:
        if result.numel():
            result.fill_(value)


def _plan_forward(backend: Backend, *args: Any, **form: Any) -> Fill:
    *results, input, target, mask, weights, _, dim, penalty, reduction = args
    if not input.numel():
        # Any mean of nothing is NaN, but a mask that sums to zero adds 0.
        return partial(_fill_all, len(results), torch.nan if mask is None else 0)
    axes = from_front(dim, input)
    if not _is_fused(mask, **form):
        return as_fill(
            lambda loss, *operands: loss.copy_(_defined(*operands, axes, penalty, reduction)[0])
        )
    return backend.plan_laplacian_loss(results, input, target, mask, len(weights), axes, penalty)


def _plan_backward(backend: Backend, out: Tensor, *args: Any) -> Fill:
    grad, derivatives, slope, reciprocal, mask, _, dim, _ = args
    axes = from_front(dim, out)
    return backend.plan_laplacian_loss_gradient(
        out, grad, derivatives, slope, reciprocal, mask, axes
    )


# Derivatives


class FusedLoss(Derivative):
    @classmethod
    def differentiate(cls, compute: Kernel, *args: Any, **options: Any) -> Any:
        if needs_more_than_backward(*args[:2]):
            raise RuntimeError(
                f"{NAME}: a decomposed graph supports neither forward mode nor torch.func; "
                "call the function, or the exported program before run_decompositions()"
            )
        input, target, mask, *rest = args
        if mask is not None and mask.requires_grad:
            mask = mask.detach()  # run_decompositions() drops the caller's own detach
        return list(super().differentiate(compute, input, target, mask, *rest, **options))

    @classmethod
    def record(cls, compute: Kernel, *args: Any, **options: Any) -> Any:
        if _is_fused(args[2], **options):
            return super().record(compute, *args)
        return _defined(*args)

    @classmethod
    def forward(cls, ctx: Any, *inputs: Any) -> Any:
        input, target, mask, *options, (compute, _) = inputs
        results = tuple(
            compute(input, target, mask, *options, for_backward=True, mask_mode="sampled")
        )
        reciprocal, penalty = None if mask is None else results[3], options[3]
        if penalty == "l1":
            factor = mask if is_left_for_backward(mask, penalty) else None
            ctx.save_for_backward(*results[1:3], reciprocal, factor)
        else:  # a second derivative needs the arguments
            ctx.save_for_backward(*results[1:3], reciprocal, None, input, target, mask)
        ctx.set_materialize_grads(value=False)
        ctx.options, ctx.dtypes, ctx.shape = options, (input.dtype, target.dtype), results[0].shape
        return results

    @staticmethod
    def gradients(ctx: Any, grad: Tensor | None, *_: Any) -> MaybeTensors:
        derivatives, slope, reciprocal, mask, *arguments = ctx.saved_tensors
        (weights, _, dim, *_), (input_dtype, target_dtype) = ctx.options, ctx.dtypes
        needs_input, needs_target = ctx.needs_input_grad[:2]
        if grad is None:
            grad = slope.new_zeros(ctx.shape)
        if torch.is_grad_enabled():
            if arguments:
                return _differentiable_gradients(grad, *arguments, *ctx.options)
            # This ties the gradient to the inputs, so that a second derivative is zero, as for
            # `abs`, and not an error.
            grad, slope = grad + slope[:0].sum(), slope.detach()
            reciprocal = None if reciprocal is None else reciprocal.detach()
        kept = derivatives, slope, reciprocal, mask, weights[0], dim
        if not needs_input:
            return None, _BACKWARD(-grad, *kept, target_dtype)
        # Autograd casts each gradient to its input's dtype.
        dtype = torch.promote_types(input_dtype, target_dtype) if needs_target else input_dtype
        gradient = _BACKWARD(grad, *kept, dtype)
        return gradient, -gradient if needs_target else None


def _differentiable_gradients(
    grad: Tensor, input: Tensor, target: Tensor, *rest: Any
) -> MaybeTensors:
    """By way of the difference, since one argument may depend on the other."""
    mask, weights, eps, dim, penalty, reduction = rest
    difference = input.to(grad.dtype) - target.to(grad.dtype)
    loss = loss_of_difference(difference, mask, weights, eps, dim, penalty, reduction, "sampled")
    (gradient,) = torch.autograd.grad(loss, difference, grad, create_graph=True)
    return gradient, -gradient


def _unit_gradient(shape: Size, dtype: torch.dtype, derivatives: Tensor, *rest: Any) -> Any:
    """The loss's gradient for a ``grad`` of ones."""
    ones = torch.ones(shape, dtype=dtype, device=derivatives.device)
    return _BACKWARD(ones, derivatives, *rest, dtype)


class FusedLossGradient(Derivative):
    """The backward op is linear in ``grad``."""

    @staticmethod
    def save(ctx: Any, grad: Tensor, *rest: Any) -> None:
        ctx.save_for_backward(*rest[:4])
        ctx.options, ctx.shape, ctx.dtype = rest[4:6], grad.shape, grad.dtype

    @staticmethod
    def gradients(ctx: Any, grad: Tensor) -> MaybeTensors:
        products = grad * _unit_gradient(ctx.shape, ctx.dtype, *ctx.saved_tensors, *ctx.options)
        return [products.sum(list(range(len(ctx.shape), grad.dim())))]

    @staticmethod
    def tangent(tangents: MaybeTensors, grad: Tensor, *rest: Any) -> Any:
        return _BACKWARD(tangents[0], *rest)


def _backward_of_mapped_grad(grad: Tensor, *rest: Any) -> Any:
    """Only ``grad`` can be mapped, since a mapped loss takes the definition."""
    *others, dtype = rest
    unit = _unit_gradient(grad.shape, grad.dtype, *others)
    return (grad.reshape(*grad.shape, *[1] * (unit.dim() - grad.dim())) * unit).to(dtype)


# Schemas

_FORWARD = Op(
    "_laplacian_loss_levels(Tensor input, Tensor target, Tensor? mask, float[] weights, float eps, "
    "int[] dim, str penalty, str reduction, *, bool for_backward, "
    f'str mask_mode="{_MASK_MODE}") -> Tensor[]',
    operands=5,
    definition=None,
    prepare=_prepare_forward,
    plan=_plan_forward,
    derivative=FusedLoss,
    vmap=None,
    sharding=None,
    inductor=None,
)
_BACKWARD = Op(
    "_laplacian_loss_gradient(Tensor grad, Tensor derivatives, Tensor slope, Tensor? reciprocal, "
    "Tensor? mask, float weight, int[] dim, ScalarType dtype) -> Tensor",
    operands=6,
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
    f'int[] dim=[-2, -1], Tensor? mask=None, str penalty="l1", float eps={_EPS}, '
    f'str reduction="mean", str mask_mode="{_MASK_MODE}") -> Tensor',
    definition=partial(_loss_by, _defined),
    fused_op=_FORWARD,
    fused=_loss_by,
)
