"""scale_bands, with an overload for a tensor of gains and one for numbers.

A band is a Gaussian level less the next one, expanded. So scaling the Gaussian levels by the steps
between the gains collapses to the same image, with no band made, and equal gains are exact.
"""

from typing import Any

import torch
from torch import Tensor

from .._checks.gains import check_scale_bands, check_scale_gradients
from .._core.calls import (
    FILTER_OPTIONS,
    CollapseCall,
    PyramidCall,
    ScaleCall,
    ScaleGradientCall,
    level_factors,
)
from .._core.images import Layout, dense_layout, image_size, resized
from .._core.memory_order import memory_order
from .._runtime.derivative import MaybeTensors, saveable
from .._runtime.op import CompositeOp, Op
from .fused import fused_op, gradient_op, in_order
from .kept_levels import ForBackward, Keeping, may_keep, new_levels
from .pyramid_gradients import collapse_backward, pyramid_backward
from .pyramids import COLLAPSE_PYRAMID, GAUSSIAN_PYRAMID, LAPLACIAN_PYRAMID


def _define(call: ScaleCall) -> Tensor:
    return _define_keeping(call)[0]


def _define_keeping(call: ScaleCall) -> list[Tensor]:
    """Return the result, and the image's Gaussian levels from 1 on."""
    dtype, factors, input = check_scale_bands(call), call.factors(), call.input
    levels = GAUSSIAN_PYRAMID(PyramidCall(input.to(call.compute), len(factors), **call.filtering))
    scaled = [level * factor for level, factor in zip(levels, factors, strict=True)]
    result = COLLAPSE_PYRAMID(CollapseCall(scaled, out_dtype=dtype, **call.filtering))
    return [in_order(result, memory_order(input.shape, input.stride())), *levels[1:]]


def _define_gradients(call: ScaleGradientCall) -> MaybeTensors:
    grads = collapse_backward(call.grad.to(call.compute), len(call.gains), call)
    of_input, of_gains = None, None
    if call.input is not None:
        image = PyramidCall(call.input.to(call.compute), len(grads), **call.filtering)
        # One axis at a time keeps the error of a CPU's sum small.
        sums = [
            (x * band).sum(call.dim[0], keepdim=True).sum(call.dim[1], keepdim=True)
            for x, band in zip(grads, LAPLACIAN_PYRAMID(image), strict=True)
        ]
        of_gains = torch.stack(sums).sum_to_size(_shape_of_gains(call))
    if call.input_grad:
        scaled = [*map(torch.mul, grads, level_factors(call.gains, call.compute))]
        of_input = pyramid_backward(scaled, call, of_bands=False)
    return of_input, of_gains


def _shape_of_gains(call: Any) -> tuple[int, ...]:
    """Return their shape, with an axis for each of the image's after the first."""
    levels, *rest = call.gains.shape
    return levels, *[1] * (call.grad.dim() - len(rest)), *rest


def _gradient_layouts(call: ScaleGradientCall) -> list[Layout | None]:
    order = memory_order(call.grad.shape, call.grad.stride())
    of_input = dense_layout(call.grad.shape, order, call.input_grad)
    if call.input is None:
        return [of_input, None]
    levels_last = [*[axis + 1 for axis in order], 0]
    return [of_input, dense_layout(_shape_of_gains(call), levels_last, call.compute)]


def _prepare(call: ScaleCall) -> Tensor:
    dtype, axes = check_scale_bands(call), call.axes
    return resized(call.input, axes, image_size(call.input, axes), dtype)


def _prepare_keeping(call: ScaleCall) -> list[Tensor]:
    out, order = _prepare(call), memory_order(call.input.shape, call.input.stride())
    return [out, *new_levels(call, len(call.gains), order, call.input)]


class ScaleBands(Keeping):
    definition = staticmethod(_define)

    @staticmethod
    def twin(ctx: Any, call: ScaleCall) -> Op[ScaleCall] | None:
        return _KEEPING if ctx.needs_input_grad[1] and may_keep(call.input) else None

    @staticmethod
    def save(ctx: Any, call: ScaleCall, *levels: Tensor) -> None:
        gains = call.gains if isinstance(call.gains, Tensor) else None
        input, kept = (call.input, levels) if ctx.needs_input_grad[1] else (None, ())
        ctx.save_for_backward(saveable(input), saveable(gains), *kept)
        ctx.compute = call.compute
        ctx.input_grad = call.input.dtype if ctx.needs_input_grad[0] else None
        ctx.call = call.replace(input=None, gains=call.gains if gains is None else None)

    @staticmethod
    def gradients(ctx: Any, grad: Tensor) -> MaybeTensors:
        (input, tensor, *kept), dtype = ctx.saved_tensors, ctx.input_grad
        options = {"compute": ctx.compute, "input_grad": dtype, "kept": kept, **ctx.call.filtering}
        gains, op = (ctx.call.gains, _OF_NUMBERS) if tensor is None else (tensor, _OF_TENSOR)
        of_input, of_gains = op(ScaleGradientCall(grad, input, gains, **options))
        return of_input if dtype else None, None if input is None else of_gains.reshape(gains.shape)


def _register(overload: str, gains: str, *numbers: str) -> CompositeOp[ScaleCall]:
    operands = f"{overload}(Tensor input, {gains} gains"
    fused = fused_op(
        f"_scale_bands_levels{operands}, int[] dim, ScalarType? out_dtype, "
        f"*, {FILTER_OPTIONS}) -> Tensor",
        ScaleCall,
        _prepare,
        lambda backend, out, call: backend.plan_scale_bands(out, call),
        ScaleBands,
        numbers,
    )
    options = f"*, int[] dim=[-2, -1], ScalarType? out_dtype=None, {FILTER_OPTIONS}"
    return CompositeOp(f"scale_bands{operands}, {options}) -> Tensor", ScaleCall, _define, fused)


def _register_gradients(overload: str, gains: str, *numbers: str) -> Op[ScaleGradientCall]:
    return gradient_op(
        f"_scale_bands_backward{overload}(Tensor grad, Tensor? input, {gains} gains, int[] dim, "
        "ScalarType compute, ScalarType? input_grad, Tensor[] kept, "
        f"*, {FILTER_OPTIONS}) -> Tensor[]",
        ScaleGradientCall,
        check_scale_gradients,
        _gradient_layouts,
        lambda backend, outs, call: backend.plan_scale_bands_gradients(outs, call),
        _define_gradients,
        numbers,
    )


OVERLOADS = ("", "Tensor"), (".floats", "float[]", "gains")
BY_TENSOR, BY_NUMBERS = (_register(*x) for x in OVERLOADS)
_OF_TENSOR, _OF_NUMBERS = (_register_gradients(*x) for x in OVERLOADS)
_KEEPING = ForBackward(
    "_scale_bands_levels_for_backward(Tensor input, Tensor gains, int[] dim, "
    f"ScalarType? out_dtype, *, {FILTER_OPTIONS}) -> Tensor[]",
    _prepare_keeping,
    lambda backend, outs, call: backend.plan_scale_bands_keeping(outs, call),
    _define_keeping,
).register(ScaleCall, ScaleBands)
