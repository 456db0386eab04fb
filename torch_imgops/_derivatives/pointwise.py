"""Of the pointwise ops."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor

from .._interception import call
from .._rules import dtypes
from .._rules.symbolic import is_certainly
from .._torch_private import GraphNode

ops = torch.ops.torch_imgops
MaybeTensors = Sequence[Tensor | None]


def _save_operands(ctx: Any, input: Tensor, other: Tensor | float) -> None:
    is_tensor = isinstance(other, Tensor)
    ctx.save_for_backward(input, other if is_tensor else None)
    ctx.number = None if is_tensor else other


def _saved_operands(ctx: Any) -> tuple[Tensor, Any]:
    input, other = ctx.saved_tensors
    return input, ctx.number if other is None else other


def _weigh(grad: Tensor, input: Tensor, other: Tensor | float, *options: Any) -> Any:
    """``grad`` times the op's slope in each operand for which a dtype is given."""
    op = ops._pointwise_backward
    return call(
        op.default if isinstance(other, Tensor) else op.Scalar, grad, input, other, *options
    )


def _weighted_sum(
    pair: MaybeTensors, input: Tensor, other: Tensor | float, formula: str, compute: torch.dtype
) -> Tensor | None:
    total = None
    for wrt, factor in enumerate(pair):
        if factor is not None:
            wanted = (None, compute) if wrt else (compute, None)
            term = _weigh(factor, input, other, formula, compute, *wanted)[wrt]
            total = term if total is None else total + term
    return total


@functools.cache
def _torch_splits_fmax_ties() -> bool:
    """It has since some time before 2.14, so a pre-release's version number does not tell."""

    def ask_torch() -> bool:
        one = torch.ones((), device="cpu", requires_grad=True)
        # The node is called directly: starting autograd's engine would break later forks.
        node: Any = torch.fmax(one, one).grad_fn
        return bool(node(one.detach())[1])

    # A new thread is free of the caller's modes, transforms and tracers.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(ask_torch).result()


class Pointwise(GraphNode):
    """Each op has a subclass, whose name users see in ``grad_fn`` and in profiles."""

    op: str

    @classmethod
    def of(cls, op: str) -> type:
        return type(op.capitalize(), (cls,), {"op": op})

    @classmethod
    def _formula(cls) -> str:
        ties_to_a = cls.op in ("fmax", "fmin") and not _torch_splits_fmax_ties()
        return f"{cls.op}_ties_to_a" if ties_to_a else cls.op

    @classmethod
    def _dtypes(
        cls, input: Tensor, other: Tensor | float, out_dtype: torch.dtype | None = None
    ) -> tuple[torch.dtype, torch.dtype]:
        operands = dtypes.promoted(cls.op, input, other)
        result = out_dtype or operands
        return dtypes.compute_dtype(input, other, operands, result), result

    @classmethod
    def save(cls, ctx: Any, input: Tensor, other: Tensor | float, **options: Any) -> None:
        _save_operands(ctx, input, other)
        ctx.formula, (ctx.compute, _) = cls._formula(), cls._dtypes(input, other, **options)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> MaybeTensors:
        # Autograd sums over broadcast axes, then casts. Where there is no sum, the kernel casts.
        operands = _saved_operands(ctx)
        wanted = [
            (x.dtype if is_certainly(x.numel() == grad.numel()) else ctx.compute)
            if needed
            else None
            for x, needed in zip(operands, ctx.needs_input_grad[1:], strict=True)
        ]
        grads = _weigh(grad, *operands, ctx.formula, ctx.compute, *wanted)
        return None, *(g if dtype else None for g, dtype in zip(grads, wanted, strict=True))

    @classmethod
    def tangent(cls, tangents: MaybeTensors, input: Tensor, other: Tensor, **options: Any) -> Any:
        compute, result = cls._dtypes(input, other, **options)
        total = _weighted_sum(tangents, input, other, cls._formula(), compute)
        return None if total is None else total.to(result)


class PointwiseGradient(GraphNode):
    """Linear in ``grad``, and piecewise constant in the operands."""

    @staticmethod
    def save(ctx: Any, grad: Tensor, input: Tensor, other: Tensor | float, *options: Any) -> None:
        _save_operands(ctx, input, other)
        ctx.formula, ctx.compute, *ctx.wanted = options
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> MaybeTensors:
        operands = _saved_operands(ctx)
        pair = [g if dtype else None for g, dtype in zip(grads, ctx.wanted, strict=True)]
        _, needs_grad, *needs = ctx.needs_input_grad[:4]
        total = _weighted_sum(pair, *operands, ctx.formula, ctx.compute) if needs_grad else None
        # Zeros, not None, or asking autograd for a second derivative would be an error.
        zeros = [
            torch.zeros_like(x) if need else None for x, need in zip(operands, needs, strict=True)
        ]
        return None, total, *zeros, None, None, None, None

    @staticmethod
    def tangent(tangents: MaybeTensors, grad: Tensor, *rest: Any) -> Any:
        return None if tangents[0] is None else _weigh(tangents[0], *rest)
