"""The back end in plain torch, for any device.

Its plans run below autograd, or on tensors that need no gradient, so they record no graph. They
leave the grad mode alone: Ctrl-C at the edge of a ``no_grad`` block would keep gradients off.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._core.backend import Extent, Plan
from .._core.calls import Call, ImageCall, PointwiseCall, PointwiseGradientCall, ReductionCall
from .._core.dtypes import has_dtype
from .._core.pointwise_table import GRADIENTS, PointwiseOp
from .._core.reduction_table import Reduction
from . import band_sums, chains, chunks, means, mixing, reducing, same_dtype
from .steps import Steps


def _by_steps(write: Callable[[Steps, Any, Any], None]) -> Callable[..., Plan]:
    """Return the planner of an op that ``write`` composes from the back end's steps."""

    def planner(backend: "Reference", out: Any, call: ImageCall) -> Plan:
        return partial(write, backend.steps(call.axes, call.filters))

    return planner


def _by_definition(backend: "Reference", out: Any, call: Call) -> None:
    """Leave the call to its op's definition."""


class Reference:
    name = "plain-torch reference"
    steps = Steps
    takes_kept_levels = False

    def plan_pointwise(
        self, op: PointwiseOp, out: Tensor, call: PointwiseCall, compute: torch.dtype
    ) -> Plan:
        quicker = same_dtype.FORMULAS.get(op.name)
        if quicker and has_dtype(call.input, out.dtype) and has_dtype(call.other, out.dtype):
            return lambda out, call: quicker(out, call.input, call.other)

        def write(out: Tensor, call: PointwiseCall) -> None:
            for chunk, a, b in chunks.elementwise(compute, out, call.input, call.other):
                chunk.copy_(op.formula(a, b, compute, out.dtype))

        return write

    def plan_pointwise_gradients(self, outs: Sequence[Tensor], call: PointwiseGradientCall) -> Plan:
        wrt = [i for i, out in enumerate(outs) if out.numel()]

        def write(outs: Sequence[Tensor], call: PointwiseGradientCall) -> None:
            tensors: Any = [*[outs[i] for i in wrt], call.grad, call.input, call.other]
            for *parts, grad, a, b in chunks.elementwise(call.compute, *tensors):
                for i, part in zip(wrt, parts, strict=True):
                    part.copy_(GRADIENTS[call.formula].evaluate(grad, a, b, i, call.compute))

        return write

    def plan_reduction(
        self, op: Reduction, out: Tensor, call: ReductionCall, extent: Extent
    ) -> Plan:
        return reducing.plan(op, call, extent)

    plan_pyr_up = _by_steps(lambda steps, out, call: steps.up(out, call.input, call.rounding))
    plan_pyr_down = _by_steps(lambda steps, out, call: steps.down(out, call.input, call.rounding))
    plan_pyr_up_adjoint = _by_steps(lambda steps, out, call: steps.up_adjoint(out, call.grad))
    plan_pyr_down_adjoint = _by_steps(lambda steps, out, call: steps.down_adjoint(out, call.grad))
    plan_pyr_up_subtract = _by_steps(lambda steps, out, x: steps.subtract(out, x.input, x.base))
    plan_gaussian_pyramid = _by_steps(chains.gaussian)
    plan_laplacian_pyramid = _by_steps(chains.laplacian)
    plan_collapse_pyramid = _by_steps(chains.collapse)
    plan_pyramid_gradient = _by_steps(chains.pyramid_gradient)
    plan_collapse_gradient = _by_steps(chains.collapse_gradient)
    plan_scale_bands = _by_steps(mixing.scale_bands)
    plan_fill_holes = _by_steps(means.fill_holes)
    plan_laplacian_loss = _by_steps(band_sums.loss)
    plan_laplacian_loss_gradient = _by_steps(band_sums.loss_gradient)
    plan_blend = _by_steps(mixing.blend)
    plan_blend_gradients = _by_steps(mixing.blend_gradients)
    plan_blend_stack = _by_steps(mixing.blend_stack)
    plan_fill_holes_gradient = plan_scale_bands_gradients = _by_definition
    plan_scale_bands_in_range = _by_definition
    plan_blend_stack_gradients = plan_stitch = plan_stitch_gradients = _by_definition
    plan_scale_bands_keeping = plan_blend_keeping = plan_blend_stack_keeping = _by_definition


REFERENCE = Reference()
