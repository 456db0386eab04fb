"""The back end in plain torch, for any device. Its planners are those of the `Backend` protocol."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from .._runtime.backend import Dim, Extent, Fill, Operand, Pair
from . import pieces, reducing, resampling, same_dtype, steps
from .composed import Composed, as_fill

if TYPE_CHECKING:
    from .._ops.pointwise.table import Gradient, PointwiseOp
    from .._ops.reductions.table import Reduction

NAME = "plain-torch reference"


_composed = Composed(steps.IN_TORCH)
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


def plan_pointwise(
    op: "PointwiseOp", out: Tensor, a: Tensor, b: Operand, compute: torch.dtype
) -> Fill:
    if op.in_one_dtype and same_dtype.suits(a, out.dtype) and same_dtype.suits(b, out.dtype):
        return as_fill(op.in_one_dtype)

    def write(out: Tensor, *operands: Operand) -> None:
        for piece, a, b in pieces.elementwise(compute, out, *operands):
            piece.copy_(op.formula(a, b, compute, out.dtype))

    return as_fill(write)


def plan_pointwise_gradients(
    gradient: "Gradient", outs: Pair, inputs: Sequence[Operand], compute: torch.dtype
) -> Fill:
    wrt = [i for i, out in enumerate(outs) if out.numel()]

    def write(a_grad: Tensor, b_grad: Tensor, *inputs: Operand) -> None:
        wanted = [(a_grad, b_grad)[i] for i in wrt]
        for *outs, grad, a, b in pieces.elementwise(compute, *wanted, *inputs):
            for i, out in zip(wrt, outs, strict=True):
                out.copy_(gradient.evaluate(grad, a, b, i, compute))

    return as_fill(write)


def plan_reduction(
    op: "Reduction", out: Tensor, operands: Sequence[Operand], extent: Extent, compute: torch.dtype
) -> Fill:
    return as_fill(reducing.plan(op, operands, extent, compute))


def plan_pyr_up(out: Tensor, input: Tensor, dim: Dim, *, half_even: bool) -> Fill:
    return as_fill(resampling.upsample, dim=dim, half_even=half_even)


def plan_pyr_down(out: Tensor, input: Tensor, dim: Dim, *, half_even: bool) -> Fill:
    return as_fill(resampling.downsample, dim=dim, half_even=half_even)
