"""The planners of all that is composed from a pyramid's steps, whichever code takes those."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .._runtime.backend import Dim, Fill
from . import band_sums, chains, mixing
from .steps import Steps


def as_fill(write: Callable[..., None], *options: Any, **named_options: Any) -> Fill:
    def fill(*tensors: Any) -> None:
        with torch.no_grad():
            write(*options, *tensors, **named_options)

    return fill


@dataclass(frozen=True)
class Composed:
    steps: Steps

    def plan_pyr_up_adjoint(self, out: Tensor, grad: Tensor, dim: Dim) -> Fill:
        return as_fill(self.steps.up_adjoint, dim)

    def plan_pyr_down_adjoint(self, out: Tensor, grad: Tensor, dim: Dim) -> Fill:
        return as_fill(self.steps.down_adjoint, dim)

    def plan_pyr_up_subtract(self, out: Tensor, input: Tensor, base: Tensor, dim: Dim) -> Fill:
        return as_fill(self.steps.subtract, dim)

    def plan_gaussian_pyramid(self, levels: Sequence[Tensor], input: Tensor, dim: Dim) -> Fill:
        return as_fill(chains.gaussian, self.steps, dim)

    def plan_laplacian_pyramid(self, levels: Sequence[Tensor], input: Tensor, dim: Dim) -> Fill:
        return as_fill(chains.laplacian, self.steps, dim)

    def plan_collapse_pyramid(
        self, out: Tensor, pyramid: Sequence[Tensor], dim: Dim, dtype: torch.dtype
    ) -> Fill:
        return as_fill(chains.collapse, self.steps, dim, dtype)

    def plan_laplacian_loss(
        self,
        results: Sequence[Tensor],
        a: Tensor,
        b: Tensor,
        mask: Tensor | None,
        levels: int,
        dim: Dim,
        penalty: str,
    ) -> Fill:
        return as_fill(band_sums.loss_and_slope, self.steps, dim, penalty)

    def plan_laplacian_loss_gradient(
        self,
        out: Tensor,
        grad: Tensor,
        derivatives: Tensor,
        slope: Tensor,
        reciprocal: Tensor | None,
        mask: Tensor | None,
        dim: Dim,
    ) -> Fill:
        return as_fill(band_sums.loss_gradient, self.steps, dim)

    def plan_blend(
        self,
        out: Tensor,
        input: Tensor,
        other: Tensor,
        mask: Tensor,
        levels: int,
        dim: Dim,
        dtype: torch.dtype,
    ) -> Fill:
        return as_fill(mixing.blend, self.steps, dim, levels, dtype)

    def plan_blend_stack(
        self,
        out: Tensor,
        images: Tensor,
        weights: Tensor,
        levels: int,
        dim: Dim,
        dtype: torch.dtype,
    ) -> Fill:
        return as_fill(mixing.blend_stack, self.steps, dim, levels, dtype)
