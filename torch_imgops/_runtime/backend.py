"""What a back end is: a module of planners. There are ``_eager``, ``_numba`` and the kernels."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import torch
from torch import Tensor

from .._checks.axes import Axis

if TYPE_CHECKING:
    from .._ops.pointwise.table import Gradient, PointwiseOp
    from .._ops.reductions.table import Reduction

Dim = tuple[int, int]  # the row and column axes, counted from the front
Operand = Tensor | float
Pair = tuple[Tensor, Tensor]
# Takes a call's results and then its operands, and writes the results. The plan cache keeps it for
# later calls, so it must hold no tensor.
Fill = Callable[..., None]


class Extent(NamedTuple):
    """What a reduction runs over."""

    # From the fastest in memory to the slowest, and never none. Their strides are the result's,
    # which is 0 on an axis that is reduced, and then each operand's.
    axes: list[Axis]
    terms: int  # for each element of the result
    # Of an integer sum or count, the most that one element can add. Otherwise None.
    largest_term: int | None


class BackendChangedError(Exception):
    """A fill's back end proved unusable and was replaced. The call's operands are unchanged."""


class Backend(Protocol):
    """A planner takes the checked, non-empty tensors of one call, results first.

    It reads none of their data. Its fill takes the same tensors and numbers, or any others that
    have their dtypes, shapes, strides and alignment.
    """

    NAME: str

    def plan_pointwise(
        self, op: "PointwiseOp", out: Tensor, a: Tensor, b: Operand, compute: torch.dtype
    ) -> Fill:
        """``a`` and ``b`` broadcast to the shape of ``out``, and either may be ``out``."""

    def plan_pointwise_gradients(
        self, gradient: "Gradient", outs: Pair, inputs: Sequence[Operand], compute: torch.dtype
    ) -> Fill:
        """The gradients of ``a`` and ``b`` from ``(grad, a, b)``. One of the two may be empty."""

    def plan_reduction(
        self,
        op: "Reduction",
        out: Tensor,
        operands: Sequence[Operand],
        extent: Extent,
        compute: torch.dtype,
    ) -> Fill:
        """The fill takes the operands one by one. That of a count then takes a bound, which is the
        threshold rounded down to a value that the distances' dtype holds, or to -1.
        """

    def plan_pyr_up(self, out: Tensor, input: Tensor, dim: Dim, *, half_even: bool) -> Fill: ...

    def plan_pyr_down(self, out: Tensor, input: Tensor, dim: Dim, *, half_even: bool) -> Fill: ...

    def plan_pyr_up_adjoint(self, out: Tensor, grad: Tensor, dim: Dim) -> Fill: ...

    def plan_pyr_down_adjoint(self, out: Tensor, grad: Tensor, dim: Dim) -> Fill: ...

    def plan_pyr_up_subtract(self, out: Tensor, input: Tensor, base: Tensor, dim: Dim) -> Fill:
        """``base - pyr_up(input)``, which the dtype of ``out`` holds."""

    def plan_gaussian_pyramid(self, levels: Sequence[Tensor], input: Tensor, dim: Dim) -> Fill:
        """``levels`` are those from 1 on. The fill takes them one by one, as does the next."""

    def plan_laplacian_pyramid(self, levels: Sequence[Tensor], input: Tensor, dim: Dim) -> Fill: ...

    def plan_collapse_pyramid(
        self, out: Tensor, pyramid: Sequence[Tensor], dim: Dim, dtype: torch.dtype
    ) -> Fill:
        """There are two levels or more. They are promoted to ``dtype``."""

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
        """``results`` are those of the fused op in ``_ops/loss.py``. A 1-d loss is per sample.

        The fill takes them one by one, and the weights and eps after ``mask``.
        """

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
        """The gradient of ``a - b``. The fill takes the weight of band 0 after ``mask``."""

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
        """``dtype`` is the float type of the pyramids, here and in the next."""

    def plan_blend_stack(
        self,
        out: Tensor,
        images: Tensor,
        weights: Tensor,
        levels: int,
        dim: Dim,
        dtype: torch.dtype,
    ) -> Fill:
        """``dim`` counts the first axis of ``images``, which ``out`` lacks."""
