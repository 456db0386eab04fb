"""Plans the pointwise ops and the reductions, which go through dense runs of elements.

Without a loop, a plan is None.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._core.axes import Axis, broadcast_strides, merge_axes
from .._core.backend import Extent, Plan
from .._core.calls import PointwiseCall, ReductionCall
from .._core.dtypes import INTEGER_RANGES, has_dtype
from .._core.reduction_table import Reduction
from .._eager.reducing import FOLD
from .loading import find_loop
from .tables import DTYPES, LANES, MOST_CHANNELS, ROUND, SEGMENT, Runs, of_axes
from .threads import ParallelLoop

_HOW = {"absdiff": "distance", "maximum": "max", "fmax": "max", "minimum": "min", "fmin": "min"}
_INTEGERS = {x for x in DTYPES if not x.is_floating_point}
_UNSIGNED = {torch.int8: torch.uint8, torch.int16: torch.uint16, torch.int32: torch.uint32}
# Splits follow from the shape alone, so that a float sum is the same with any number of threads.
_ENOUGH_TASKS, _LEAST_SPLIT = 64, 2**20
_MOST_TERMS = 2**23  # int32 holds the sum of so many bytes
_TOTALS_BYTES = 2**15  # those of a kept run stay in the core's first cache


def plan_pointwise(name: str, out: Tensor, call: PointwiseCall) -> Plan | None:
    a, b = call.input, call.other
    dtype, how, of_number = out.dtype, _HOW.get(name), not isinstance(b, Tensor)
    if not (how and dtype in DTYPES and has_dtype(a, dtype) and has_dtype(b, dtype)):
        return None
    if dtype != torch.uint16 and (how != "distance" or (of_number and dtype.is_floating_point)):
        return None  # torch's own ops are as quick
    tensors = [x for x in (out, a, b) if isinstance(x, Tensor)]
    strides = zip(*[broadcast_strides(x, out.shape) for x in tensors], strict=True)
    axes = merge_axes(zip(strides, out.shape, strict=True))
    if not axes or {*axes[0].strides} != {1} or (axes[0].size < LANES and axes[1:]):
        return None
    high = INTEGER_RANGES[dtype][1] if dtype in _UNSIGNED else 0
    variant = how, dtype, _UNSIGNED.get(dtype, dtype), high, of_number
    loop = find_loop(".pointwise_loops", "pointwise", *variant)
    length, axes = axes[0].size, [_segments(axes[0], SEGMENT), *axes[1:]]
    table = [length, axes[0].size, *of_axes(axes)]
    run = ParallelLoop(loop, table, _count(axes), 0, len(tensors) * out.nbytes)
    return lambda out, call: run(out, call.input, call.other)


def plan_reduction(op: Reduction, out: Tensor, call: ReductionCall, extent: Extent) -> Plan | None:
    operands, source = call.operands, call.input.dtype
    if source not in DTYPES or not all(getattr(x, "dtype", None) == source for x in operands):
        return None
    if op.combine != "sum" and out.dtype != source and not {out.dtype, source} <= _INTEGERS:
        return None
    if not (found := _dense_run(extent.axes)):
        return None
    run, period, depth, others = found
    if not op.compares and source != torch.uint16 and max(period, depth) == 1:
        return None  # torch's own amax and amin are as quick, except with interleaved channels
    total, loop = _find_reduction(op, out.dtype, source, depth)
    kept, reduced = ([x for x in others if bool(x.strides[0]) == is_kept] for is_kept in (1, 0))
    segment = SEGMENT if period else _TOTALS_BYTES // total.itemsize
    (reduced if period else kept).insert(0, segments := _segments(run, segment))
    tasks, steps, elements = _count(kept), _count(reduced), out.numel() * extent.terms
    wanted = max(min(_ENOUGH_TASKS, elements // _LEAST_SPLIT) // tasks, 1)
    terms_of_step = min(run.size, segment) if period else depth
    split = min(math.ceil(steps / wanted), _MOST_TERMS // terms_of_step)
    splits, results = math.ceil(steps / split), out.numel()
    cuts = (1, segments.size) if period else (segments.size, 1)
    runs = Runs(
        run.size, segment, *cuts, period, tasks, steps, split, results * (splits > 1), extent.terms
    )
    table, moved = [*runs, *of_axes(kept), *of_axes(reduced)], elements * source.itemsize
    scratch = (min(run.size, ROUND if period else segment) + LANES) * total.itemsize
    fold = ParallelLoop(loop, table, splits * tasks, scratch, moved * len(operands))
    unused = (0,) * (2 - op.compares - op.counts)
    if splits == 1:
        return lambda out, call: fold(out, 0, *call.operands, *extent.bound(call), *unused)

    def in_splits(out: Tensor, call: ReductionCall) -> None:
        dtype = torch.float64 if source.is_floating_point else torch.int64
        partials = out.new_empty((splits, results), dtype=dtype)
        fold(0, partials, *call.operands, *extent.bound(call), *unused)
        folded = FOLD[op.combine](partials, 0)
        out.as_strided((results,), (1,)).copy_(
            folded.double() / extent.terms if op.averages else folded
        )

    return in_splits


def _dense_run(axes: Sequence[Axis]) -> tuple[Axis, int, int, Sequence[Axis]] | None:
    """Return the run, its period and depth, and the other axes. Channels join the next axis."""
    first, *others = axes
    if {*first.strides[1:]} != {1}:
        return None
    is_kept = bool(first.strides[0])
    if first.size >= LANES or not others:
        return first, int(not is_kept), 1, others
    second, *others = others
    if first.size > MOST_CHANNELS or {*second.strides[1:]} != {first.size}:
        return None
    if not is_kept:
        return second, 0, first.size, others
    return Axis(first.size * second.size, (0, *first.strides[1:])), first.size, 1, others


def _find_reduction(
    op: Reduction, result: torch.dtype, source: torch.dtype, depth: int
) -> tuple[torch.dtype, Any]:
    """Return the dtype of the totals, and the loop."""
    total = unsigned = _UNSIGNED.get(source, source) if op.compares else source
    identity, high = 0.0, 0
    if op.combine != "sum":
        low, top = INTEGER_RANGES.get(total, (-math.inf, math.inf))
        identity = low if op.combine == "max" else top
        if not source.is_floating_point and top > INTEGER_RANGES[result][1]:
            high = INTEGER_RANGES[result][1]
    elif source.itemsize == 1 or (op.counts and source != torch.int32):
        total = torch.int32
    else:
        total = torch.float64 if source.is_floating_point else torch.int64
    how, dtypes = (op.combine, 1 + op.compares + op.counts), (result, source, unsigned, total)
    variant = *how, *dtypes, identity, high, op.averages, depth
    return total, find_loop(".reduction_loops", "reduction", *variant)


def _segments(run: Axis, length: int) -> Axis:
    return Axis(math.ceil(run.size / length), tuple([length * x for x in run.strides]))


def _count(axes: Sequence[Axis]) -> int:
    return math.prod([x.size for x in axes])
