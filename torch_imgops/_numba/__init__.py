"""The CPU back end of the `numba` extra. Its planners are those of the `Backend` protocol.

The reference does whatever has no loop. It also composes the pyramids, the loss and the blends,
here from steps that are loops.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from .. import _eager
from .._eager import steps
from .._eager.composed import Composed
from .._runtime.backend import Dim, Extent, Fill, Operand
from . import filter_planners, run_planners
from .filter_planners import Step

if TYPE_CHECKING:
    from .._ops.pointwise.table import PointwiseOp
    from .._ops.reductions.table import Reduction

NAME = "Numba loops"


def _step(name: Step) -> Callable[..., None]:
    reference = getattr(steps.IN_TORCH, name)

    def run(dim: Dim, *tensors: Tensor) -> None:
        if fill := filter_planners.plan(name, dim, *tensors):
            fill(*tensors)
        else:
            reference(dim, *tensors)

    return run


_STEPS = steps.Steps(
    down=_step("down"),
    add=_step("add"),
    subtract=_step("subtract"),
    down_adjoint=_step("down_adjoint"),
    up_adjoint=_step("up_adjoint"),
    pieces=4,
)
_composed = Composed(_STEPS)
plan_pyr_up_adjoint = _composed.plan_pyr_up_adjoint
plan_pyr_down_adjoint = _composed.plan_pyr_down_adjoint
plan_pyr_up_subtract = _composed.plan_pyr_up_subtract
plan_gaussian_pyramid = _composed.plan_gaussian_pyramid
plan_laplacian_pyramid = _composed.plan_laplacian_pyramid
plan_collapse_pyramid = _composed.plan_collapse_pyramid
plan_laplacian_loss = _composed.plan_laplacian_loss
plan_laplacian_loss_gradient = _composed.plan_laplacian_loss_gradient
plan_blend = _composed.plan_blend
plan_blend_stack = _composed.plan_blend_stack
plan_pointwise_gradients = _eager.plan_pointwise_gradients


def plan_pointwise(
    op: "PointwiseOp", out: Tensor, a: Tensor, b: Operand, compute: torch.dtype
) -> Fill:
    fill = run_planners.plan_pointwise(op.name, out, a, b)
    return fill or _eager.plan_pointwise(op, out, a, b, compute)


def plan_reduction(
    op: "Reduction", out: Tensor, operands: Sequence[Operand], extent: Extent, compute: torch.dtype
) -> Fill:
    fill = run_planners.plan_reduction(op, out, operands, extent)
    return fill or _eager.plan_reduction(op, out, operands, extent, compute)


def plan_pyr_up(out: Tensor, input: Tensor, dim: Dim, *, half_even: bool) -> Fill:
    fill = filter_planners.plan("up", dim, out, input, half_even=half_even)
    return fill or _eager.plan_pyr_up(out, input, dim, half_even=half_even)


def plan_pyr_down(out: Tensor, input: Tensor, dim: Dim, *, half_even: bool) -> Fill:
    fill = filter_planners.plan("down", dim, out, input, half_even=half_even)
    return fill or _eager.plan_pyr_down(out, input, dim, half_even=half_even)
