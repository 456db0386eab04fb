"""The back end in plain torch, for any device. Its planners are those of the `Backend` protocol."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .._runtime.backend import Dim, Extent, Fill, Operand, Pair
from . import adjoints, band_sums, chains, mixing, pieces, reducing, resampling, same_dtype

if TYPE_CHECKING:
    from .._ops.pointwise.table import Gradient, PointwiseOp
    from .._ops.reductions.table import Reduction

NAME = "plain-torch reference"


def _as_fill(write: Callable[..., None], *options: Any, **named_options: Any) -> Fill:
    def fill(*tensors: Any) -> None:
        with torch.no_grad():
            write(*tensors, *options, **named_options)

    return fill


def plan_pointwise(
    op: "PointwiseOp", out: Tensor, a: Tensor, b: Operand, compute: torch.dtype
) -> Fill:
    if op.in_one_dtype and same_dtype.suits(a, out.dtype) and same_dtype.suits(b, out.dtype):
        return _as_fill(op.in_one_dtype)

    def write(out: Tensor, *operands: Operand) -> None:
        for piece, a, b in pieces.elementwise(compute, out, *operands):
            piece.copy_(op.formula(a, b, compute, out.dtype))

    return _as_fill(write)


def plan_pointwise_gradients(
    gradient: "Gradient", outs: Pair, inputs: Sequence[Operand], compute: torch.dtype
) -> Fill:
    wrt = [i for i, out in enumerate(outs) if out.numel()]

    def write(a_grad: Tensor, b_grad: Tensor, *inputs: Operand) -> None:
        wanted = [(a_grad, b_grad)[i] for i in wrt]
        for *outs, grad, a, b in pieces.elementwise(compute, *wanted, *inputs):
            for i, out in zip(wrt, outs, strict=True):
                out.copy_(gradient.evaluate(grad, a, b, i, compute))

    return _as_fill(write)


def plan_reduction(
    op: "Reduction", out: Tensor, operands: Sequence[Operand], extent: Extent, compute: torch.dtype
) -> Fill:
    return _as_fill(reducing.plan(op, operands, extent, compute))


def plan_pyr_up(out: Tensor, input: Tensor, dim: Dim, *, half_even: bool) -> Fill:
    return _as_fill(resampling.upsample, dim, half_even=half_even)


def plan_pyr_down(out: Tensor, input: Tensor, dim: Dim, *, half_even: bool) -> Fill:
    return _as_fill(resampling.downsample, dim, half_even=half_even)


def plan_pyr_up_adjoint(out: Tensor, grad: Tensor, dim: Dim) -> Fill:
    return _as_fill(adjoints.upsampling_adjoint, dim)


def plan_pyr_down_adjoint(out: Tensor, grad: Tensor, dim: Dim) -> Fill:
    return _as_fill(adjoints.downsampling_adjoint, dim)


def plan_pyr_up_subtract(out: Tensor, input: Tensor, base: Tensor, dim: Dim) -> Fill:
    return _as_fill(chains.upsample_and_add, dim, subtract=True)


def plan_gaussian_pyramid(levels: Sequence[Tensor], input: Tensor, dim: Dim) -> Fill:
    return _as_fill(chains.gaussian, dim=dim)


def plan_laplacian_pyramid(levels: Sequence[Tensor], input: Tensor, dim: Dim) -> Fill:
    return _as_fill(chains.laplacian, dim=dim)


def plan_collapse_pyramid(
    out: Tensor, pyramid: Sequence[Tensor], dim: Dim, dtype: torch.dtype
) -> Fill:
    return _as_fill(chains.collapse, dim, dtype)


def plan_laplacian_loss(
    results: Sequence[Tensor],
    a: Tensor,
    b: Tensor,
    mask: Tensor | None,
    levels: int,
    dim: Dim,
    penalty: str,
) -> Fill:
    return _as_fill(band_sums.loss_and_slope, dim=dim, penalty=penalty)


def plan_laplacian_loss_gradient(
    out: Tensor,
    grad: Tensor,
    derivatives: Tensor,
    slope: Tensor,
    reciprocal: Tensor | None,
    mask: Tensor | None,
    dim: Dim,
) -> Fill:
    return _as_fill(band_sums.loss_gradient, dim)


def plan_blend(
    out: Tensor,
    input: Tensor,
    other: Tensor,
    mask: Tensor,
    levels: int,
    dim: Dim,
    dtype: torch.dtype,
) -> Fill:
    return _as_fill(mixing.blend, levels, dim, dtype)


def plan_blend_stack(
    out: Tensor, images: Tensor, weights: Tensor, levels: int, dim: Dim, dtype: torch.dtype
) -> Fill:
    return _as_fill(mixing.blend_stack, levels, dim, dtype)
