"""The derivatives of the pointwise ops, and the one op that computes all their gradients.

That op multiplies ``grad`` by the slope of a formula in each operand for which it is given a dtype.
The gradient of any other operand comes back empty.
"""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor

from ..._checks.symbolic import is_certainly
from ..._runtime.backend import Backend, Fill, Operand, Pair
from ..._runtime.derivative import Derivative, MaybeTensors
from ..._runtime.op import Op, Shardings
from ..._runtime.torch_private import Operator
from . import rules
from .table import GRADIENTS, PointwiseOp

Wanted = torch.dtype | None


def _for_inductor(
    grad: Tensor, input: Tensor, other: Operand, formula: str, compute: torch.dtype, *wanted: Wanted
) -> tuple[Tensor, ...] | None:
    results = _prepare(grad, input, other, formula, compute, *wanted)
    if not rules.is_fusible(results[0], compute, grad, input, other):
        return None
    other = rules.rounded_for_inductor(other, results[0], compute)
    for wrt, dtype in enumerate(wanted):
        if dtype:
            results[wrt].copy_(GRADIENTS[formula].evaluate(grad, input, other, wrt, compute))
    return results


def _prepare(
    grad: Tensor, input: Tensor, other: Operand, formula: str, compute: torch.dtype, *wanted: Wanted
) -> tuple[Tensor, ...]:
    """The gradients have the result's shape. Autograd sums them over broadcast axes."""
    # The operands go first, so that a gradient gets its operand's memory order.
    shape, strides, device = rules.result_geometry(formula, input, other, grad)
    return tuple(
        torch.empty_strided(shape, strides, dtype=dtype, device=device)
        if dtype
        else torch.empty(0, dtype=compute, device=device)
        for dtype in wanted
    )


def _plan(backend: Backend, a_grad: Tensor, b_grad: Tensor, *args: Any) -> Fill:
    *inputs, formula, compute, _, _ = args

    def plan_for(outs: Pair, inputs: Sequence[Operand]) -> Fill:
        return backend.plan_pointwise_gradients(GRADIENTS[formula], outs, inputs, compute)

    def fill_with_host_scalars(a_grad: Tensor, b_grad: Tensor, *inputs: Any) -> None:
        operands = [x.item() if rules.is_host_scalar(x, a_grad) else x for x in inputs]
        plan_for((a_grad, b_grad), operands)(a_grad, b_grad, *operands)

    if any(rules.is_host_scalar(x, a_grad) for x in inputs):
        return fill_with_host_scalars
    return plan_for((a_grad, b_grad), inputs)


def save_operands(ctx: Any, input: Tensor, other: Operand) -> None:
    is_tensor = isinstance(other, Tensor)
    ctx.save_for_backward(input, other if is_tensor else None)
    ctx.number = None if is_tensor else other


def saved_operands(ctx: Any) -> tuple[Tensor, Any]:
    input, other = ctx.saved_tensors
    return input, ctx.number if other is None else other


def operand_gradients(
    ctx: Any, grad: Tensor, count: int, input: Tensor, other: Operand
) -> MaybeTensors:
    """By ``ctx.formula`` in ``ctx.compute``. The operands broadcast to ``count`` elements."""
    # Autograd sums over broadcast axes, then casts. Where there is no sum, the kernel casts.
    pair: tuple[Any, Any] = input, other
    wanted = [
        (x.dtype if is_certainly(x.numel() == count) else ctx.compute) if is_needed else None
        for x, is_needed in zip(pair, ctx.needs_input_grad[:2], strict=True)
    ]
    grads = _BACKWARD.taking(other)(grad, input, other, ctx.formula, ctx.compute, *wanted)
    return [g if dtype else None for g, dtype in zip(grads, wanted, strict=True)]


def weighted_sum(
    pair: MaybeTensors, input: Tensor, other: Operand, formula: str, compute: torch.dtype
) -> Tensor | None:
    """The sum over both operands of a factor in ``pair`` times the slope in that operand."""
    total = None
    for wrt, factor in enumerate(pair):
        if factor is not None:
            wanted = (None, compute) if wrt else (compute, None)
            term = _BACKWARD.taking(other)(factor, input, other, formula, compute, *wanted)[wrt]
            total = term if total is None else total + term
    return total


@functools.cache
def _torch_splits_fmax_ties() -> bool:
    """torch splits them from 2.14 on. It is asked, since a pre-release may follow either rule."""

    def ask_torch() -> bool:
        one = torch.ones((), device="cpu", requires_grad=True)
        # The node is called directly: starting autograd's engine would break later forks.
        node: Any = torch.fmax(one, one).grad_fn
        return bool(node(one.detach())[1])

    # A new thread is free of the caller's modes, transforms and tracers.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(ask_torch).result()


def derivative_of(op: PointwiseOp) -> type[Derivative]:
    return type(op.name.capitalize(), (_ForwardDerivative,), {"op": op})


class _ForwardDerivative(Derivative):
    op: PointwiseOp

    @classmethod
    def _formula(cls) -> str:
        older = cls.op.gradient_before_2_14
        return (older if older and not _torch_splits_fmax_ties() else cls.op.gradient).name

    @classmethod
    def save(cls, ctx: Any, input: Tensor, other: Operand, **options: Any) -> None:
        save_operands(ctx, input, other)
        ctx.formula = cls._formula()
        ctx.compute, _ = rules.dtypes_of(cls.op.name, input, other, **options)

    @staticmethod
    def gradients(ctx: Any, grad: Tensor) -> MaybeTensors:
        return operand_gradients(ctx, grad, grad.numel(), *saved_operands(ctx))

    @classmethod
    def tangent(cls, tangents: MaybeTensors, input: Tensor, other: Operand, **options: Any) -> Any:
        compute, result = rules.dtypes_of(cls.op.name, input, other, **options)
        total = weighted_sum(tangents, input, other, cls._formula(), compute)
        return None if total is None else total.to(result)


class PointwiseGradient(Derivative):
    """The backward op is linear in ``grad``, and piecewise constant in the operands."""

    @staticmethod
    def save(ctx: Any, grad: Tensor, input: Tensor, other: Operand, *options: Any) -> None:
        save_operands(ctx, input, other)
        ctx.formula, ctx.compute, *ctx.wanted = options
        ctx.set_materialize_grads(value=False)

    @staticmethod
    def gradients(ctx: Any, *grads: Tensor | None) -> MaybeTensors:
        operands = saved_operands(ctx)
        pair = [g if dtype else None for g, dtype in zip(grads, ctx.wanted, strict=True)]
        needs_grad, *needs = ctx.needs_input_grad[:3]
        total = weighted_sum(pair, *operands, ctx.formula, ctx.compute) if needs_grad else None
        # With None in place of zeros, asking autograd for a second derivative would be an error.
        zeros = [torch.zeros_like(x) if n else None for x, n in zip(operands, needs, strict=True)]
        return total, *zeros

    @staticmethod
    def tangent(tangents: MaybeTensors, grad: Tensor, input: Tensor, other: Any, *rest: Any) -> Any:
        backward = _BACKWARD.taking(other)
        return None if tangents[0] is None else backward(tangents[0], input, other, *rest)


def _vmap(op: Operator, info: Any, in_dims: Sequence[Any], *args: Any) -> tuple[Any, Any]:
    *inputs, formula, compute, input_grad, other_grad = args
    results = op(*rules.mapped_in_front(inputs, in_dims), formula, compute, input_grad, other_grad)
    return results, (0 if input_grad else None, 0 if other_grad else None)


def _sharding(*args: Any) -> Shardings:
    *_, input_grad, other_grad = args
    return [
        ([axis if input_grad else None, axis if other_grad else None], inputs)
        for axis, inputs in rules.shardings(args)
    ]


def _register(overload: str, other: str) -> Op:
    return Op(
        f"_pointwise_backward{overload}(Tensor grad, Tensor input, {other}, str formula, "
        "ScalarType compute, ScalarType? input_grad, ScalarType? other_grad) -> (Tensor, Tensor)",
        operands=3,
        definition=None,
        prepare=_prepare,
        plan=_plan,
        derivative=PointwiseGradient,
        vmap=_vmap,
        sharding=_sharding,
        inductor=_for_inductor,
    )


_BACKWARD = rules.Overloads.of(_register)
