"""The back end in plain torch. It has the planners of ``triton_kernels``."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._jobs import Dim, Fill
from .._rules.loss import split_signs
from . import adjoints, formulas, gradients, loss, pieces, pyramid, same_dtype, taps

NAME = "plain-torch reference"

Operands = Sequence[Tensor | float]


def _as_fill(write: Callable[..., None]) -> Fill:
    """``write`` takes the outputs, and then the op's positional arguments."""

    def fill(outputs: Sequence[Tensor], args: Sequence[Any]) -> None:
        with torch.no_grad():
            write(*outputs, *args)

    return fill


def plan_pointwise(name: str, out: Tensor, inputs: Operands, compute: torch.dtype) -> Fill:
    if all(same_dtype.suits(x, out.dtype) for x in inputs):
        return _as_fill(partial(same_dtype.evaluate, name))

    def write(out: Tensor, *operands: Any) -> None:
        for piece, a, b in pieces.elementwise(compute, out, *operands):
            piece.copy_(getattr(formulas, name)(a, b, compute, out.dtype))

    return _as_fill(write)


def plan_pointwise_gradients(
    name: str,
    wrt: tuple[int, ...],
    outputs: Sequence[Tensor],
    inputs: Operands,
    compute: torch.dtype,
) -> Fill:
    def write(*tensors: Any) -> None:
        for *outs, grad, a, b in pieces.elementwise(compute, *tensors):
            for operand, out in zip(wrt, outs, strict=True):
                out.copy_(gradients.evaluate(operand, grad, a, b, name, compute))

    return _as_fill(write)


def plan_pyr_up(out: Tensor, input: Tensor, dim: Dim, half_even: bool) -> Fill:
    return _as_fill(lambda out, input, *_: pyramid.upsample(out, input, dim, half_even))


def plan_pyr_down(out: Tensor, input: Tensor, dim: Dim, half_even: bool) -> Fill:
    return _as_fill(lambda out, input: pyramid.downsample(out, input, dim, half_even))


def plan_pyr_up_adjoint(out: Tensor, grad: Tensor, dim: Dim) -> Fill:
    return _as_fill(lambda out, grad, *_: adjoints.upsampling_adjoint(out, grad, dim))


def plan_pyr_down_adjoint(out: Tensor, grad: Tensor, dim: Dim) -> Fill:
    return _as_fill(lambda out, grad, *_: adjoints.downsampling_adjoint(out, grad, dim))


def plan_pyr_up_add(out: Tensor, input: Tensor, base: Tensor, dim: Dim, subtract: bool) -> Fill:
    def write(out: Tensor, input: Tensor, base: Tensor, *_: Any) -> None:
        pyramid.upsample(out, input, dim, False)
        for up, fine in pieces.elementwise(taps.wide_accumulator(out.dtype), out, base):
            up.copy_(taps.added(fine, up, subtract, out.dtype))

    return _as_fill(write)


def plan_laplacian_loss(
    total: Tensor,
    signs: Sequence[Tensor],
    input: Tensor,
    target: Tensor,
    weights: Sequence[float],
    dim: Dim,
) -> Fill:
    def write(
        total: Tensor, signs: Tensor, input: Tensor, target: Tensor, strides: Any, *_: Any
    ) -> None:
        levels = split_signs(signs, input.shape, strides, len(weights), dim)
        loss.loss_and_signs(total, levels, input, target, weights, dim)

    return _as_fill(write)


def plan_laplacian_loss_gradient(
    out: Tensor, grad: Tensor, signs: Sequence[Tensor], weights: Sequence[float], dim: Dim
) -> Fill:
    def write(out: Tensor, grad: Tensor, signs: Tensor, shape: Any, strides: Any, *_: Any) -> None:
        levels = split_signs(signs, shape, strides, len(weights), dim)
        loss.loss_gradient(out, grad, levels, weights, dim)

    return _as_fill(write)
