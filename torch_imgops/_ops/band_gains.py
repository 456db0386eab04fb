"""scale_bands, with an overload for a tensor of gains and one for numbers.

A band is a Gaussian level less the next one, expanded. So scaling the Gaussian levels by the steps
between the gains collapses to the same image, with no band made, and equal gains are exact.
"""

from typing import Any

import torch
from torch import Tensor

from .._checks.gains import check_scale_bands
from .._core.calls import FILTER_OPTIONS, CollapseCall, PyramidCall, ScaleCall, level_factors
from .._core.images import image_size, resized
from .._core.memory_order import memory_order
from .._runtime.derivative import MaybeTensors, saveable
from .._runtime.op import CompositeOp
from .fused import FusedDerivative, fused_op, in_order
from .pyramid_gradients import collapse_backward, pyramid_backward
from .pyramids import COLLAPSE_PYRAMID, GAUSSIAN_PYRAMID, LAPLACIAN_PYRAMID


def _define(call: ScaleCall) -> Tensor:
    dtype, factors, input = check_scale_bands(call), call.factors(), call.input
    levels = GAUSSIAN_PYRAMID(PyramidCall(input.to(call.compute), len(factors), **call.filtering))
    scaled = [level * factor for level, factor in zip(levels, factors, strict=True)]
    result = COLLAPSE_PYRAMID(CollapseCall(scaled, out_dtype=dtype, **call.filtering))
    return in_order(result, memory_order(input.shape, input.stride()))


def _prepare(call: ScaleCall) -> Tensor:
    dtype, axes = check_scale_bands(call), call.axes
    return resized(call.input, axes, image_size(call.input, axes), dtype)


class ScaleBands(FusedDerivative):
    definition = staticmethod(_define)

    @staticmethod
    def save(ctx: Any, call: ScaleCall) -> None:
        gains = call.gains if isinstance(call.gains, Tensor) else None
        input = call.input if ctx.needs_input_grad[1] else None
        ctx.save_for_backward(saveable(input), saveable(gains))
        ctx.compute = call.compute
        ctx.call = call.replace(input=None, gains=call.gains if gains is None else None)

    @staticmethod
    def gradients(ctx: Any, grad: Tensor) -> MaybeTensors:
        (input, gains), grad, call = ctx.saved_tensors, grad.to(ctx.compute), ctx.call
        gains = call.gains if gains is None else gains
        grads, of_input, of_gains = collapse_backward(grad, len(gains), call), None, None
        if ctx.needs_input_grad[0]:
            factors = level_factors(gains, ctx.compute)
            scaled = [x * factor for x, factor in zip(grads, factors, strict=True)]
            of_input = pyramid_backward(scaled, call, of_bands=False)
        if input is not None:
            image = PyramidCall(input.to(grad.dtype), len(grads), **call.filtering)
            # One axis at a time keeps the error of a CPU's sum small.
            sums = [
                (x * band).sum(call.dim[0], keepdim=True).sum(call.dim[1], keepdim=True)
                for x, band in zip(grads, LAPLACIAN_PYRAMID(image), strict=True)
            ]
            of_gains = torch.stack([x.sum_to_size(gains.shape[1:]) for x in sums])
        return of_input, of_gains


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


BY_TENSOR, BY_NUMBERS = _register("", "Tensor"), _register(".floats", "float[]", "gains")
