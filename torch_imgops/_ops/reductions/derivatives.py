"""The derivatives of the reductions, which are those of the torch expressions that they replace."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._core.calls import ConvertingCall, ReductionCall
from ..._core.pointwise_table import ABSDIFF
from ..._core.reduction_table import Reduction
from ..._runtime.derivative import Derivative, MaybeTensors
from ..pointwise import backward
from ..pointwise import forward as pointwise
from . import rules

_OPS = torch.ops.torch_imgops


def derivative_of(op: Reduction) -> type[Derivative]:
    return type(op.name.title().replace("_", ""), (_ReductionDerivative,), {"op": op})


def _chosen(
    op: Reduction, operands: Sequence[Any], axes: rules.Axes, out_dtype: torch.dtype | None
) -> tuple[Tensor, Tensor]:
    """Return which elements are extremes, and how many of them share each result."""
    values, *other = (x.detach() if isinstance(x, Tensor) else x for x in operands)
    if other:
        values = pointwise.OPS[ABSDIFF.name](ConvertingCall(values, other[0], out_dtype))
    extreme = _OPS.amax if op.combine == "max" else _OPS.amin
    chosen = values == extreme(values, axes, keepdim=True)
    # On a CPU, `chosen.sum` would first make an int64 copy.
    ties = _OPS.absdiff_count(chosen, 0, 0, axes, keepdim=True)
    # torch 2.11 would divide by each part of a partial sum. Any of our ops completes it first.
    return chosen, _OPS.maximum(ties, 0) if type(ties) is not Tensor else ties


class _ReductionDerivative(Derivative):
    op: Reduction

    @classmethod
    def _describe(cls, call: ReductionCall) -> tuple[Sequence[int], rules.Axes, torch.dtype]:
        """Return the operands' shape, the reduced axes, and the dtype that the call computes in."""
        shape, _, _, axes = rules.geometry(cls.op, call)
        compute = rules.compute_dtype(cls.op, call, rules.promoted(cls.op, call.operands))
        return shape, axes, compute

    @classmethod
    def save(cls, ctx: Any, call: ReductionCall) -> None:
        if cls.op.counts:  # it has no gradient
            return
        input, other, *_ = *call.operands, 0
        backward.save_operands(ctx, input, other)
        ctx.op, ctx.formula, ctx.keepdim = cls.op, ABSDIFF.gradient.name, call.keepdim
        ctx.shape, ctx.axes, ctx.compute = cls._describe(call)
        ctx.out_dtype = call.result_dtype

    @staticmethod
    def gradients(ctx: Any, grad: Tensor) -> MaybeTensors:
        op, shape, axes = ctx.op, ctx.shape, ctx.axes
        operands = backward.saved_operands(ctx)[: 1 + op.compares]
        if grad.dim() and not ctx.keepdim:
            for axis in axes:
                grad = grad.unsqueeze(axis)
        if op.combine != "sum":
            chosen, ties = _chosen(op, operands, axes, ctx.out_dtype)
            grad = grad / ties * chosen
        elif op.averages:
            grad = grad / rules.count_of(shape, axes)
        if not op.compares:
            return [grad]
        return backward.operand_gradients(ctx, grad, math.prod(shape), *operands)

    @classmethod
    def tangent(cls, call: Any, tangents: dict[str, Tensor]) -> Any:
        if (op := cls.op).counts:
            return None
        (_, axes, compute), terms = cls._describe(call), tangents.get("input")
        if op.compares:
            pair, formula = (terms, tangents.get("other")), ABSDIFF.gradient.name
            terms = backward.weighted_sum(pair, call.input, call.other, formula, compute)
        assert terms is not None
        if op.combine == "sum":
            return (terms.mean if op.averages else terms.sum)(axes, call.keepdim)
        chosen, ties = _chosen(op, call.operands, axes, call.result_dtype)
        total = (terms * chosen).sum(axes, call.keepdim)
        return (total / ties.reshape(total.shape)).to(call.result_dtype or total.dtype)
