"""The derivatives of the pointwise ops, and the one op that computes all their gradients.

That op multiplies ``grad`` by a formula's derivative in each operand for which it is given a dtype.
The gradient of any other operand comes back empty.
"""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor

from ..._core.backend import Backend, Plan
from ..._core.calls import Operand, PointwiseCall, PointwiseGradientCall
from ..._core.pointwise_table import GRADIENTS, PointwiseOp
from ..._core.symbolic import is_certainly
from ..._runtime.derivative import Derivative, MaybeTensors, saveable
from ..._runtime.op import Op, Shardings
from . import rules


def _for_inductor(call: PointwiseGradientCall) -> tuple[Tensor, ...] | None:
    results, compute = _prepare(call), call.compute
    if not rules.is_fusible(results[0], compute, call.grad, call.input, call.other):
        return None
    other = rules.rounded_for_inductor(call.other, results[0], compute)
    for wrt, dtype in enumerate(call.wanted):
        if dtype:
            gradient = GRADIENTS[call.formula].evaluate(call.grad, call.input, other, wrt, compute)
            results[wrt].copy_(gradient)
    return results


def _prepare(call: PointwiseGradientCall) -> tuple[Tensor, ...]:
    """Return the empty gradients, in the result's shape. Autograd sums over broadcast axes."""
    # The operands go first, so that a gradient gets its operand's memory order.
    shape, strides, device = rules.result_geometry(call.formula, call.input, call.other, call.grad)
    return tuple(
        torch.empty_strided(shape, strides, dtype=dtype, device=device)
        if dtype
        else torch.empty(0, dtype=call.compute, device=device)
        for dtype in call.wanted
    )


def _plan(backend: Backend, outs: Sequence[Tensor], call: PointwiseGradientCall) -> Plan:
    def with_host_scalars(outs: Sequence[Tensor], call: PointwiseGradientCall) -> None:
        call = call.replace(**{name: getattr(call, name).item() for name in scalars})
        backend.plan_pointwise_gradients(outs, call)(outs, call)

    scalars = [name for name, x in vars(call).items() if rules.is_host_scalar(x, outs[0])]
    return with_host_scalars if scalars else backend.plan_pointwise_gradients(outs, call)


def save_operands(ctx: Any, input: Tensor, other: Operand) -> None:
    tensor, ctx.number = (other, None) if isinstance(other, Tensor) else (None, other)
    ctx.save_for_backward(saveable(input), saveable(tensor))


def saved_operands(ctx: Any) -> tuple[Tensor, Any]:
    input, other = ctx.saved_tensors
    return input, ctx.number if other is None else other


def operand_gradients(
    ctx: Any, grad: Tensor, count: int, input: Tensor, other: Operand
) -> MaybeTensors:
    """Return both gradients, by ``ctx.formula``. The operands broadcast to ``count`` elements."""
    # Autograd sums over broadcast axes, then casts. Where there is no sum, the kernel casts.
    pair: tuple[Any, Any] = input, other
    wanted = [
        (x.dtype if is_certainly(x.numel() == count) else ctx.compute) if is_needed else None
        for x, is_needed in zip(pair, ctx.needs_input_grad[:2], strict=True)
    ]
    grads = _BACKWARD(PointwiseGradientCall(grad, input, other, ctx.formula, ctx.compute, *wanted))
    return [g if dtype else None for g, dtype in zip(grads, wanted, strict=True)]


def weighted_sum(
    pair: MaybeTensors, input: Tensor, other: Operand, formula: str, compute: torch.dtype
) -> Tensor | None:
    """Return the sum over both operands of a factor in ``pair`` times that one's derivative."""
    total = None
    for wrt, factor in enumerate(pair):
        if factor is not None:
            wanted = (None, compute) if wrt else (compute, None)
            call = PointwiseGradientCall(factor, input, other, formula, compute, *wanted)
            term = _BACKWARD(call)[wrt]
            total = term if total is None else total + term
    return total


@functools.cache
def _torch_splits_fmax_ties() -> bool:
    """Return whether it does, as from 2.14 on. A pre-release may follow either rule."""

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
    def save(cls, ctx: Any, call: PointwiseCall) -> None:
        save_operands(ctx, call.input, call.other)
        ctx.formula = cls._formula()
        ctx.compute, _ = rules.dtypes_of(cls.op.name, call)

    @staticmethod
    def gradients(ctx: Any, grad: Tensor) -> MaybeTensors:
        return operand_gradients(ctx, grad, grad.numel(), *saved_operands(ctx))

    @classmethod
    def tangent(cls, call: PointwiseCall, tangents: dict[str, Tensor]) -> Any:
        compute, result = rules.dtypes_of(cls.op.name, call)
        pair = tangents.get("input"), tangents.get("other")
        total = weighted_sum(pair, call.input, call.other, cls._formula(), compute)
        return None if total is None else total.to(result)


class PointwiseGradient(Derivative):
    """The backward op is linear in ``grad``, and piecewise constant in the operands."""

    @staticmethod
    def save(ctx: Any, call: PointwiseGradientCall) -> None:
        save_operands(ctx, call.input, call.other)
        ctx.formula, ctx.compute, ctx.wanted = call.formula, call.compute, call.wanted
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
    def tangent(call: PointwiseGradientCall, tangents: dict[str, Tensor]) -> Any:
        return _BACKWARD(call.replace(grad=tangents["grad"])) if "grad" in tangents else None


def _vmap(op: Op[Any], call: PointwiseGradientCall, mapped: dict[str, int], length: int) -> Any:
    results = op.dispatch(call.replace(**rules.mapped_in_front(call, mapped)))
    return results, tuple(0 if dtype else None for dtype in call.wanted)


def _shard(call: PointwiseGradientCall) -> Shardings:
    return [
        ([axis if dtype else None for dtype in call.wanted], inputs)
        for axis, inputs in rules.shardings(call)
    ]


def _register(overload: str, other: str) -> Op[PointwiseGradientCall]:
    return Op(
        f"_pointwise_backward{overload}(Tensor grad, Tensor input, {other}, str formula, "
        "ScalarType compute, ScalarType? input_grad, ScalarType? other_grad) -> (Tensor, Tensor)",
        PointwiseGradientCall,
        _prepare,
        _plan,
        PointwiseGradient,
        vmap=_vmap,
        sharding=_shard,
        inductor=_for_inductor,
    )


_BACKWARD = rules.Overloads.of(_register)
