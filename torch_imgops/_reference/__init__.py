"""The back end in plain torch. It has the planners of ``triton_kernels``, but ignores layouts."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._jobs import Fill
from . import formulas, gradients
from .pyramid import upsampled, upsampling_adjoint

NAME = "plain-torch reference"

Operands = Sequence[Tensor | float]


def plan_pointwise(name: str, out: Tensor, inputs: Operands, compute: torch.dtype) -> Fill:
    @torch.no_grad()
    def fill(outputs: Sequence[Tensor], args: Sequence[Any]) -> None:
        outputs[0].copy_(getattr(formulas, name)(*args, compute, outputs[0].dtype))

    return fill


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
        grad = formulas.as_tensor(grad).to(compute)
        a, b = formulas.promote(a, compute), formulas.promote(b, compute)
        for operand, out in zip(wrt, outputs, strict=True):
            out.copy_(getattr(gradients, name)(grad, a, b, operand))

    return fill


def plan_pyr_up(out: Tensor, input: Tensor, dim: tuple[int, int], half_even: bool) -> Fill:
    size = out.shape[dim[0]], out.shape[dim[1]]

    @torch.no_grad()
    def fill(outputs: Sequence[Tensor], args: Sequence[Any]) -> None:
        outputs[0].copy_(upsampled(args[0], size, dim, half_even))

    return fill


def plan_pyr_up_adjoint(out: Tensor, grad: Tensor, dim: tuple[int, int]) -> Fill:
    size = out.shape[dim[0]], out.shape[dim[1]]

    @torch.no_grad()
    def fill(outputs: Sequence[Tensor], args: Sequence[Any]) -> None:
        outputs[0].copy_(upsampling_adjoint(args[0], size, dim))

    return fill
