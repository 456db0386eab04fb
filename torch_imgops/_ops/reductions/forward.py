"""The reductions' results, plans, vmap and sharding rules, and schemas."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..._checks import dtypes
from ..._checks.axes import Axis, broadcast_strides, merge_axes
from ..._checks.memory_order import dense_strides
from ..._runtime.backend import Backend, Extent, Fill
from ..._runtime.op import Op, Shardings
from ..._runtime.torch_private import Operator
from ..pointwise import forward as pointwise
from ..pointwise import rules as operand_rules
from ..pointwise.table import ABSDIFF
from . import definitions, rules
from .derivatives import derivative_of
from .table import ROWS, Reduction


def _define(op: Reduction, *args: Any) -> Tensor:
    _prepare(op, *args)
    return definitions.define(op, rules.Call.of(op, args))


def _prepare(op: Reduction, *args: Any) -> Tensor:
    operands, threshold, dim, keepdim = rules.Call.of(op, args)
    if threshold and isinstance(threshold[0], complex):
        raise TypeError(f"{op.name}: threshold must be a real number, got complex")
    dtype = rules.promoted(op, operands)
    shape, order, device, axes = rules.geometry(op, operands, dim)
    rules.check_reducible(op, operands, dtype, rules.count_of(shape, axes), shape)
    sizes = [1 if axis in axes else size for axis, size in enumerate(shape)]
    strides = dense_strides(sizes, order)
    kept = [axis for axis in range(len(shape)) if keepdim or axis not in axes]
    return torch.empty_strided(
        [sizes[axis] for axis in kept],
        [strides[axis] for axis in kept],
        dtype=rules.result_dtype(op, dtype),
        device=device,
    )


def _plan(op: Reduction, backend: Backend, out: Tensor, *args: Any) -> Fill:
    operands, _, dim, keepdim = rules.Call.of(op, args)
    dtype = rules.promoted(op, operands)
    shape, order, _, axes = rules.geometry(op, operands, dim)
    if not (terms := rules.count_of(shape, axes)):
        return lambda out, *_: out.fill_(torch.nan if op.averages else 0)
    out_strides = list(out.stride())
    for axis in axes:
        out_strides[axis : axis + keepdim] = [0]

    def plan_for(out: Tensor, *operands: Any) -> Fill:
        compute, largest = rules.compute_dtype(op, operands, dtype), None
        if op.combine == "sum" and (op.counts or not dtype.is_floating_point):
            largest = 1 if op.counts else dtypes.largest_distance(*operands)
        extent = Extent(_merged_axes(shape, order, out_strides, operands), terms, largest)
        fill = backend.plan_reduction(op, out, operands, extent, compute)
        if not op.counts:
            return fill
        bound_of = rules.bounding(compute, *operands)
        return lambda out, a, b, threshold: fill(out, a, b, bound_of(threshold))

    if op.operands == 1:
        return plan_for(out, *operands)
    return operand_rules.plan_pair(plan_for, out, *operands)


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


def _vmap(op: Reduction, run: Operator, info: Any, in_dims: Any, *args: Any) -> tuple[Tensor, int]:
    """The mapped axis goes in front as one more axis to keep, and the op is called once."""
    operands, threshold, dim, keepdim = rules.Call.of(op, args)
    samples = list(map(operand_rules.sample, operands, in_dims))
    ranks = [x.dim() for x in samples if isinstance(x, Tensor)]
    axes = [axis + 1 for axis in rules.reduced_axes(op.name, max(ranks), dim)]
    batched = operand_rules.mapped_in_front(operands, in_dims)
    if len(ranks) == 2 and 0 in ranks:
        # A 0-d sample yields to the other operand's dtype, but a batch of them would not.
        dtype = rules.promoted(op, samples)
        if dtype.is_floating_point:
            batched = [x.to(rules.compute_dtype(op, samples, dtype)) for x in batched]
        elif op.combine == "max":
            run = OF_ONE["amax"].overload
            batched = [pointwise.OPS[ABSDIFF.name].tensor(*batched, out_dtype=dtype)]
    if not axes:  # an empty `dim` would reduce the mapped axis too
        batched = [x[..., None] if isinstance(x, Tensor) else x for x in batched]
        axes, keepdim = [1], False
    return run(*batched, *threshold, axes, keepdim), 0


def _sharding(op: Reduction, *args: Any) -> Shardings:
    """A shard of a kept axis gives a shard of the result, and one of a reduced axis a partial."""
    operands, _, dim, keepdim = rules.Call.of(op, args)
    specs = [x for x in operands if hasattr(x, "placements")]
    shape = torch.broadcast_shapes(*[x.shape for x in specs])
    axes, found = rules.reduced_axes(op.name, len(shape), dim), Shardings()
    for axis, inputs in operand_rules.shardings(operands):
        if axis is None:
            found.append(([None], inputs))
        elif axis not in axes:
            found.append(([axis if keepdim else axis - sum(x < axis for x in axes)], inputs))
        elif _has_partial(op, shape[axis], specs[0].device_mesh.size()):
            found.append((["avg" if op.averages else op.combine], inputs))
    return found


def _has_partial(op: Reduction, size: int, processes: int) -> bool:
    if size % processes == 0:
        return True
    if op.combine == "sum":
        return not op.averages  # the means of unequal shards do not average
    return size >= processes**2  # below that a shard may be empty, and have no extreme


def _register(op: Reduction, overload: str = "", other: str = "") -> Op:
    operands = ", ".join(["Tensor input", other, "Scalar threshold"][: op.operands])
    return Op(
        f"{op.name}{overload}({operands}, int[1]? dim=None, bool keepdim=False) -> Tensor",
        operands=op.operands,
        definition=partial(_define, op),
        prepare=partial(_prepare, op),
        plan=partial(_plan, op),
        derivative=derivative_of(op),
        vmap=partial(_vmap, op),
        sharding=partial(_sharding, op),
        inductor=None,
    )


OF_ONE = {op.name: _register(op) for op in ROWS if op.operands == 1}
OF_TWO = {
    op.name: operand_rules.Overloads.of(partial(_register, op)) for op in ROWS if op.operands > 1
}
