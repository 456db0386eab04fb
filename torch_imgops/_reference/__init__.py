"""The back end in plain torch. It has the planners of ``triton_kernels``, but ignores layouts."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._jobs import Dim, Fill
from .._rules.loss import split_signs
from .._rules.pyramid import image_size
from . import formulas, gradients, loss, pyramid

NAME = "plain-torch reference"

Operands = Sequence[Tensor | float]


def plan_pointwise(name: str, out: Tensor, inputs: Operands, compute: torch.dtype) -> Fill:
    result = out.dtype
    return _storing(lambda a, b: getattr(formulas, name)(a, b, compute, result))


def plan_pointwise_gradients(
    name: str,
    wrt: tuple[int, ...],
    outputs: Sequence[Tensor],
    inputs: Operands,
    compute: torch.dtype,
) -> Fill:
    @torch.no_grad()
    def fill(outputs: Sequence[Tensor], args: Sequence[Any]) -> None:
        grad, a, b = args
        for operand, out in zip(wrt, outputs, strict=True):
            out.copy_(gradients.evaluate(operand, grad, a, b, name, compute))

    return fill


def _storing(formula: Callable[..., Tensor]) -> Fill:
    """``formula`` takes the op's positional arguments."""

    @torch.no_grad()
    def fill(outputs: Sequence[Tensor], args: Sequence[Any]) -> None:
        outputs[0].copy_(formula(*args))

    return fill


def plan_pyr_up(out: Tensor, input: Tensor, dim: Dim, half_even: bool) -> Fill:
    size = image_size(out, dim)
    return _storing(lambda input, *_: pyramid.upsampled(input, size, dim, half_even))


def plan_pyr_down(out: Tensor, input: Tensor, dim: Dim, half_even: bool) -> Fill:
    return _storing(lambda input: pyramid.downsampled(input, dim, half_even))


def plan_pyr_up_adjoint(out: Tensor, grad: Tensor, dim: Dim) -> Fill:
    size = image_size(out, dim)
    return _storing(lambda grad, *_: pyramid.upsampling_adjoint(grad, size, dim))


def plan_pyr_down_adjoint(out: Tensor, grad: Tensor, dim: Dim) -> Fill:
    size = image_size(out, dim)
    return _storing(lambda grad, *_: pyramid.downsampling_adjoint(grad, size, dim))


def plan_pyr_up_add(out: Tensor, input: Tensor, base: Tensor, dim: Dim, subtract: bool) -> Fill:
    size, dtype = image_size(out, dim), out.dtype

    def formula(input: Tensor, base: Tensor, *_: Any) -> Tensor:
        return pyramid.added(base, pyramid.upsampled(input, size, dim, False), subtract, dtype)

    return _storing(formula)


def plan_laplacian_loss(
    total: Tensor,
    signs: Sequence[Tensor],
    input: Tensor,
    target: Tensor,
    weights: Sequence[float],
    dim: Dim,
) -> Fill:
    @torch.no_grad()
    def fill(outputs: Sequence[Tensor], args: Sequence[Any]) -> None:
        input, target, strides, *_ = args
        signs = split_signs(outputs[1], input.shape, strides, len(weights), dim)
        loss.loss_and_signs(outputs[0], signs, input, target, weights, dim)

    return fill


def plan_laplacian_loss_gradient(
    out: Tensor, grad: Tensor, signs: Sequence[Tensor], weights: Sequence[float], dim: Dim
) -> Fill:
    def formula(grad: Tensor, signs: Tensor, shape: Any, strides: Any, *_: Any) -> Tensor:
        levels = split_signs(signs, shape, strides, len(weights), dim)
        return loss.loss_gradient(grad, levels, weights, dim)

    return _storing(formula)
