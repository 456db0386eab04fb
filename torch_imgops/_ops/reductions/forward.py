"""The reductions' results, plans, vmap and sharding rules, and schemas."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..._core import dtypes
from ..._core.axes import Axis, broadcast_strides, merge_axes
from ..._core.backend import Backend, Extent, Plan
from ..._core.calls import (
    ConvertingCall,
    CountCall,
    ExtremeCall,
    LargestDistanceCall,
    ReductionCall,
)
from ..._core.memory_order import dense_strides
from ..._core.pointwise_table import ABSDIFF
from ..._core.reduction_table import REDUCTIONS, Reduction
from ..._runtime.op import Op, Shardings
from ..pointwise import forward as pointwise
from ..pointwise import rules as operand_rules
from . import definitions, rules
from .derivatives import derivative_of


def _define(op: Reduction, call: ReductionCall) -> Tensor:
    _prepare(op, call)
    return definitions.define(op, call)


def _prepare(op: Reduction, call: ReductionCall) -> Tensor:
    if isinstance(call, CountCall) and isinstance(call.threshold, complex):
        raise TypeError(f"{op.name}: threshold must be a real number, got complex")
    dtype = rules.promoted(op, operands := call.operands)
    shape, order, device, axes = rules.geometry(op, call)
    rules.check_reducible(op, operands, dtype, rules.count_of(shape, axes), shape)
    sizes = [1 if axis in axes else size for axis, size in enumerate(shape)]
    strides = dense_strides(sizes, order)
    kept = [axis for axis in range(len(shape)) if call.keepdim or axis not in axes]
    return torch.empty_strided(
        [sizes[axis] for axis in kept],
        [strides[axis] for axis in kept],
        dtype=rules.result_dtype(op, call, dtype),
        device=device,
    )


def _plan(op: Reduction, backend: Backend, out: Tensor, call: ReductionCall) -> Plan:
    dtype, (shape, order, _, axes) = rules.promoted(op, call.operands), rules.geometry(op, call)
    if not (terms := rules.count_of(shape, axes)):
        return lambda out, call: out.fill_(torch.nan if op.averages else 0)
    out_strides = list(out.stride())
    for axis in axes:
        out_strides[axis : axis + call.keepdim] = [0]

    def planner(out: Tensor, call: ReductionCall) -> Plan:
        compute, operands, largest = rules.compute_dtype(op, call, dtype), call.operands, None
        if op.combine == "max" and compute == torch.uint64 and out.is_floating_point():
            return _largest_in_floats
        if op.combine == "sum" and (op.counts or not dtype.is_floating_point):
            largest = 1 if op.counts else dtypes.largest_distance(*operands)
        bound_of = rules.bounding(compute, *operands) if op.counts else None
        merged = _merged_axes(shape, order, out_strides, operands)
        return backend.plan_reduction(
            op, out, call, Extent(merged, terms, largest, compute, bound_of)
        )

    return operand_rules.plan_pair(planner, out, call) if op.compares else planner(out, call)


def _largest_in_floats(out: Tensor, call: Any) -> None:
    """Write the largest distance by way of floats. No running maximum holds one of 65 bits."""
    distances = pointwise.OPS[ABSDIFF.name](ConvertingCall(call.input, call.other, out.dtype))
    out.copy_(OF_ONE["amax"](ExtremeCall(distances, call.dim, call.keepdim)))


def _merged_axes(
    shape: tuple[int, ...], order: Sequence[int], out_strides: list[int], operands: Sequence[Any]
) -> list[Axis]:
    strides = [
        broadcast_strides(x, shape) if isinstance(x, Tensor) else [0] * len(shape) for x in operands
    ]
    # The dense strides only put the axes in order.
    columns = zip(dense_strides(shape, order), out_strides, *strides, strict=True)
    merged = [Axis(x.size, x.strides[1:]) for x in merge_axes(zip(columns, shape, strict=True))]
    return merged or [Axis(1, (0,) * (1 + len(operands)))]


def _vmap(
    op: Reduction, registered: Op[Any], call: ReductionCall, mapped: dict[str, int], length: int
) -> tuple[Tensor, int]:
    """Return the result of one call with the mapped axis in front and kept, and that axis."""
    sample = operand_rules.one_sample(call, mapped)
    ranks = [x.dim() for x in sample.tensors()]
    batched = operand_rules.mapped_in_front(call, mapped)
    axes = [axis + 1 for axis in rules.reduced_axes(op.name, max(ranks), call.dim)]
    if len(ranks) == 2 and 0 in ranks:
        # A 0-d sample yields to the other operand's dtype, but a batch of them would not.
        dtype = rules.promoted(op, sample.operands)
        result = rules.result_dtype(op, sample, dtype)
        if dtype.is_floating_point:
            compute = rules.compute_dtype(op, sample, dtype)
            batched = {name: x.to(compute) for name, x in batched.items()}
        if op.combine == "max":
            distances = pointwise.OPS[ABSDIFF.name](ConvertingCall(**batched, out_dtype=result))
            registered, batched = OF_ONE["amax"], {"input": distances}
            call = ExtremeCall(distances, call.dim, call.keepdim)
    if not axes:  # an empty `dim` would reduce the mapped axis too
        batched, axes = {name: x[..., None] for name, x in batched.items()}, [1]
        call = call.replace(keepdim=False)
    return registered.dispatch(call.replace(**batched, dim=axes)), 0


def _shard(op: Reduction, call: ReductionCall) -> Shardings:
    """Return the shardings. A kept axis gives shards of the result, and a reduced one partials."""
    specs = [x for x in call.operands if hasattr(x, "placements")]
    shape = torch.broadcast_shapes(*[x.shape for x in specs])
    axes, found = rules.reduced_axes(op.name, len(shape), call.dim), Shardings()
    for axis, inputs in operand_rules.shardings(call):
        if axis is None:
            found.append(([None], inputs))
        elif axis not in axes:
            found.append(([axis if call.keepdim else axis - sum(x < axis for x in axes)], inputs))
        elif _has_partial(op, shape[axis], specs[0].device_mesh.size()):
            found.append((["avg" if op.averages else op.combine], inputs))
    return found


def _has_partial(op: Reduction, size: int, processes: int) -> bool:
    if size % processes == 0:
        return True
    if op.combine == "sum":
        return not op.averages  # the means of unequal shards do not average
    return size >= processes**2  # below that a shard may be empty, and have no extreme


def _register(op: Reduction, overload: str = "", other: str = "") -> Op[Any]:
    operands = ", ".join(["Tensor input", other, "Scalar threshold"][: 1 + op.compares + op.counts])
    options = ", *, ScalarType? out_dtype=None" * (op.call is LargestDistanceCall)
    return Op(
        f"{op.name}{overload}({operands}, int[1]? dim=None, bool keepdim=False{options}) -> Tensor",
        op.call,
        partial(_prepare, op),
        partial(_plan, op),
        derivative_of(op),
        definition=partial(_define, op),
        vmap=partial(_vmap, op),
        sharding=partial(_shard, op),
    )


OF_ONE = {op.name: _register(op) for op in REDUCTIONS if not op.compares}
OF_TWO = {
    op.name: operand_rules.Overloads.of(partial(_register, op)) for op in REDUCTIONS if op.compares
}
