"""fill_holes, and the pyramid of the valid pixels' means, which the masked loss takes too."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._checks.holes import check_fill_holes
from .._core.backend import Backend, Plan
from .._core.calls import FILTER_OPTIONS, FillCall, PyramidCall
from .._core.conversions import convert
from .._core.holes import ENOUGH, filled, levels_to_one_pixel
from .._core.images import halved, image_size, resized, with_rank
from .._core.memory_order import memory_order
from .._runtime.derivative import MaybeTensors, saveable
from .._runtime.op import CompositeOp
from .filters import up, up_adjoint
from .fused import FusedDerivative, by_definition, fused_op, in_order
from .pyramid_gradients import pyramid_backward
from .pyramids import GAUSSIAN_PYRAMID

_Planner = Callable[[Backend, Tensor, FillCall], Plan]

# Definitions


def valid_means(call: PyramidCall, mask: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """Return (means, masks) by normalized convolution. The mask has the input's dtype and rank."""
    valid = call.input.where(mask != 0, 0)
    sums, masks = (GAUSSIAN_PYRAMID(call.replace(input=x)) for x in (valid * mask, mask))
    upper = [x / m.where(m != 0, 1) for x, m in zip(sums[1:], masks[1:], strict=True)]
    return [valid, *upper], masks


def _in_floats(call: FillCall) -> tuple[PyramidCall, Tensor]:
    """Return the call for the image's pyramid, and the mask as zeros and ones."""
    check_fill_holes(call)
    image, levels = (
        call.input.to(call.compute),
        levels_to_one_pixel(image_size(call.input, call.dim)),
    )
    mask = with_rank(call.valid.bool().to(image.dtype), image.dim())
    return PyramidCall(image, levels, **call.filtering), mask


def _define(call: FillCall) -> Tensor:
    (*means, total), masks = valid_means(*_in_floats(call))
    for mean, mask in zip(means[::-1], masks[-2::-1], strict=True):
        total = filled(mean, up(total, image_size(mean, call.dim), call), mask)
    input = call.input
    return in_order(convert(total, input.dtype), memory_order(input.shape, input.stride()))


def _define_gradient(call: FillCall) -> Tensor:
    """Return the image's gradient. The call's input is the result's gradient."""
    pyramid, mask = _in_floats(call)
    valid, masks = mask != 0, GAUSSIAN_PYRAMID(pyramid.replace(input=mask))[1:]
    of_sums, rest = [pyramid.input], pyramid.input.where(~valid, 0)
    for mask in masks:
        grad = up_adjoint(rest, halved(image_size(rest, call.dim)), call)
        is_last = len(of_sums) == len(masks)
        of_sums.append(grad / (mask.where(mask != 0, 1) if is_last else mask.clamp(min=ENOUGH)))
        rest = (grad * (1 - mask / ENOUGH)).where(mask < ENOUGH, 0)
    total: Tensor = pyramid_backward(of_sums, call, of_bands=False)
    return total.where(valid, 0).to(call.input.dtype)


# Rules and plans


def _prepare(call: FillCall) -> Tensor:
    axes = check_fill_holes(call)
    return resized(call.input, axes, image_size(call.input, axes))


def _for_any_mask(planner: _Planner) -> _Planner:
    """Return a planner that gives that one, and its plans, the mask as bools."""

    def plan(backend: Backend, out: Tensor, call: FillCall) -> Plan:
        if call.valid.dtype == torch.bool:
            return planner(backend, out, call)
        write = planner(backend, out, call.replace(valid=call.valid.bool()))
        return lambda out, call: write(out, call.replace(valid=call.valid.bool()))

    return plan


@_for_any_mask
def _plan(backend: Backend, out: Tensor, call: FillCall) -> Plan:
    return backend.plan_fill_holes(out, call)


@_for_any_mask
def _plan_gradient(backend: Backend, out: Tensor, call: FillCall) -> Plan:
    fused = backend.plan_fill_holes_gradient(out, call)
    return fused or (lambda out, call: out.copy_(_define_gradient(call)))


# Derivatives


class FillHoles(FusedDerivative):
    definition = staticmethod(_define)

    @staticmethod
    def save(ctx: Any, call: FillCall) -> None:
        ctx.save_for_backward(saveable(call.valid))
        ctx.call = call.replace(input=None, valid=None)

    @staticmethod
    def gradients(ctx: Any, grad: Tensor) -> MaybeTensors:
        return [_GRADIENT(FillCall(grad, *ctx.saved_tensors, **ctx.call.filtering))]


# Schemas

# The gradient is one op, so that a compiled graph need not know its count of levels.
_GRADIENT = fused_op(
    f"_fill_holes_backward(Tensor grad, Tensor valid, int[] dim, *, {FILTER_OPTIONS}) -> Tensor",
    FillCall,
    _prepare,
    _plan_gradient,
    by_definition(_define_gradient),
)
FILL_HOLES = CompositeOp(
    f"fill_holes(Tensor input, Tensor valid, *, int[] dim=[-2, -1], {FILTER_OPTIONS}) -> Tensor",
    FillCall,
    _define,
    fused_op(
        f"_fill_holes_levels(Tensor input, Tensor valid, int[] dim, *, {FILTER_OPTIONS}) -> Tensor",
        FillCall,
        _prepare,
        _plan,
        FillHoles,
    ),
)
