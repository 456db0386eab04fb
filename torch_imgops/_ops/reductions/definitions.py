"""The reductions in operators that ONNX has, for any size."""

from typing import Any

import torch
from torch import Tensor

from ..._core.calls import ConvertingCall, CountCall, Operand
from ..._core.conversions import TOP_BIT, as_tensor
from ..._core.pointwise_table import ABSDIFF, widened_for_onnx
from ..._core.reduction_table import Reduction, exceeds
from ..pointwise import forward as pointwise
from . import rules


def define(op: Reduction, call: Any) -> Tensor:
    shape, _, _, axes = rules.geometry(op, call)
    dtype = rules.promoted(op, call.operands)
    if op.combine != "sum":
        values = call.input
        if op.compares:
            values = pointwise.define(ABSDIFF, ConvertingCall(values, call.other, call.out_dtype))
        return _extreme(op, values, axes, call.keepdim)
    compute = rules.compute_dtype(op, call, dtype)
    if op.counts:
        return _exceeding(compute, call).sum(axes, call.keepdim)
    distances = _distances(compute, *call.operands)
    # ONNX Runtime adds one term after another, which loses 3% of a 4K frame in float32.
    total = (distances.double() if compute.is_floating_point else distances).sum(axes, call.keepdim)
    if op.averages:
        total = total.double() / rules.count_of(shape, axes)
    return total.to(rules.result_dtype(op, call, dtype))


def _distances(compute: torch.dtype, a: Tensor, b: Operand) -> Tensor:
    dtype = compute if compute.is_floating_point else torch.int64
    return pointwise.define(ABSDIFF, ConvertingCall(a, b, dtype))


def _exceeding(compute: torch.dtype, call: CountCall) -> Tensor:
    a, b = call.operands
    bound = rules.bounding(compute, a, b)(call)
    if compute == torch.uint64:
        return exceeds(compute, a, b, bound).long()
    distances = _distances(compute, a, b)
    # The exporter rounds a Python float to float32, but keeps a tensor as it is.
    return (distances > (as_tensor(bound) if compute == torch.float64 else bound)).long()


def _extreme(op: Reduction, x: Tensor, axes: rules.Axes, keepdim: bool) -> Tensor:
    reduce = torch.amax if op.combine == "max" else torch.amin
    if x.is_floating_point():
        # ONNX does not say what its reductions make of NaN.
        has_nan = x.isnan().int().amax(axes, keepdim) > 0
        wide = x.to(torch.promote_types(x.dtype, torch.float32))
        return torch.where(has_nan, torch.nan, reduce(wide, axes, keepdim)).to(x.dtype)
    if x.itemsize < 4 or x.dtype == torch.int32:
        return reduce(widened_for_onnx(x), axes, keepdim).to(x.dtype)
    flip = TOP_BIT if x.dtype == torch.uint64 else 0
    return (reduce(x.long() ^ flip, axes, keepdim) ^ flip).to(x.dtype)
