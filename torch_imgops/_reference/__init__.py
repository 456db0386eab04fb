"""The back end in plain torch. Like ``triton_kernels``, it fills ``out`` from checked arguments."""

import torch
from torch import Tensor

from . import formulas
from .pyramid import upsampled

NAME = "plain-torch reference"


@torch.no_grad()
def pointwise(name: str, out: Tensor, a: Tensor, b: Tensor | float, compute: torch.dtype) -> None:
    out.copy_(getattr(formulas, name)(a, b, compute, out.dtype))


@torch.no_grad()
def pyr_up(out: Tensor, input: Tensor, dim: tuple[int, int], half_even: bool) -> None:
    out.copy_(upsampled(input, (out.shape[dim[0]], out.shape[dim[1]]), dim, half_even))
