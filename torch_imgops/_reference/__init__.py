"""The back end in plain torch. Like ``triton_kernels``, it fills ``out`` from checked arguments."""

from collections.abc import Sequence

import torch
from torch import Tensor

from . import formulas, gradients
from .pyramid import upsampled, upsampling_adjoint

NAME = "plain-torch reference"


@torch.no_grad()
def pointwise(name: str, out: Tensor, a: Tensor, b: Tensor | float, compute: torch.dtype) -> None:
    out.copy_(getattr(formulas, name)(a, b, compute, out.dtype))


@torch.no_grad()
def pointwise_gradients(
    name: str, outputs: dict[int, Tensor], inputs: Sequence[Tensor | float], compute: torch.dtype
) -> None:
    grad, a, b = inputs
    grad = formulas.as_tensor(grad).to(compute)
    a, b = formulas.promote(a, compute), formulas.promote(b, compute)
    for wrt, out in outputs.items():
        out.copy_(getattr(gradients, name)(grad, a, b, wrt))


@torch.no_grad()
def pyr_up(out: Tensor, input: Tensor, dim: tuple[int, int], half_even: bool) -> None:
    out.copy_(upsampled(input, (out.shape[dim[0]], out.shape[dim[1]]), dim, half_even))


@torch.no_grad()
def pyr_up_adjoint(out: Tensor, grad: Tensor, dim: tuple[int, int]) -> None:
    out.copy_(upsampling_adjoint(grad, (out.shape[dim[0]], out.shape[dim[1]]), dim))
