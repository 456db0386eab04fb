"""The reductions: the terms of each chunk are folded while they are in the cache."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from .._core.backend import Extent, Plan
from .._core.calls import ReductionCall
from .._core.conversions import saturate
from .._core.dtypes import INTEGER_RANGES
from .._core.reduction_table import Reduction
from . import chunks
from .same_dtype import SIGNED_TWINS

_ByName = dict[str, Callable[..., Tensor]]
FOLD: _ByName = {"sum": torch.sum, "max": torch.amax, "min": torch.amin}
_COMBINE: _ByName = {"sum": torch.add, "max": torch.maximum, "min": torch.minimum}
_SUM_DTYPES = (torch.uint8, torch.int16, torch.int32, torch.int64)
# torch's reductions are slow where the fastest axis is as short as an image's channels.
_FEW = 4
_EXACT_IN_FLOAT32 = 2**24
_ROWS = 128  # int16 holds a sum of this many bytes


def plan(op: Reduction, call: ReductionCall, extent: Extent) -> Plan:
    shape = [axis.size for axis in reversed(extent.axes)]
    out_strides, *strides = zip(*[axis.strides for axis in reversed(extent.axes)], strict=True)
    reduced = [axis for axis, stride in enumerate(out_strides) if not stride]
    out_shape = [1 if axis in reduced else size for axis, size in enumerate(shape)]

    def views(out: Tensor, call: ReductionCall) -> list[Any]:
        tensors = zip(call.operands, strides, strict=True)
        inputs = [x.as_strided(shape, steps) if torch.is_tensor(x) else x for x, steps in tensors]
        return [out.as_strided(out_shape, out_strides), *inputs, *extent.bound(call)]

    def in_one_call(out: Tensor, call: ReductionCall) -> None:
        out, input = views(out, call)
        FOLD[op.combine](input, reduced, keepdim=True, out=out)

    first, compute = call.input, extent.compute
    if not op.compares and compute not in SIGNED_TWINS and reduced and shape[-1] > _FEW:
        return in_one_call

    # Larger than a filter's chunks, since there is less work to set against the Python of each.
    room, order = 2 * chunks.chunk_bytes(first.device), range(len(shape))
    term_bytes = 1 if (first.dtype, compute) == (torch.uint8, torch.int16) else compute.itemsize
    steps = chunks.box(shape, order, min(room // term_bytes, _EXACT_IN_FLOAT32), {})
    totals = [1 if axis in reduced else step for axis, step in enumerate(steps)]
    if op.combine == "sum":  # a total can take eight bytes
        totals = chunks.box(totals, order, room // 8, {})
    kept_cuts = [(axis, step) for axis, step in enumerate(totals) if step < out_shape[axis]]
    reduced_cuts = [(axis, steps[axis]) for axis in reduced if steps[axis] < shape[axis]]

    def in_chunks(out: Tensor, call: ReductionCall) -> None:
        for target, *parts in _split(views(out, call), kept_cuts):
            terms = (op.term(compute, *chunk) for chunk in _split(parts, reduced_cuts))
            _write(target, terms, op, reduced, extent)

    return in_chunks


def _split(values: Sequence[Any], cuts: Sequence[tuple[int, int]]) -> Iterator[Sequence[Any]]:
    """Yield matching chunks of tensors, cut on each axis into steps. Numbers are repeated."""
    if not cuts:
        yield values
        return
    (axis, step), *rest = cuts
    count = math.ceil(values[0].shape[axis] / step)
    columns = [x.split(step, axis) if isinstance(x, Tensor) else [x] * count for x in values]
    for row in zip(*columns, strict=True):
        yield from _split(row, rest)


def _write(
    out: Tensor, terms: Iterator[Tensor], op: Reduction, axes: Sequence[int], extent: Extent
) -> None:
    twin, is_sum = None, op.combine == "sum"

    def combined(first: Tensor, second: Tensor) -> Tensor:
        if is_sum and extent.largest_term is not None:
            dtype = _sum_dtype(extent.largest_term, extent.terms)
            first, second = first.to(dtype), second.to(dtype)
        return _COMBINE[op.combine](first, second)

    # Float sums are added in pairs, as the digits of a binary counter carry. A running total would
    # need float64 to be as accurate, and some devices have none.
    parts: list[Tensor] = []
    for count, chunk in enumerate(terms, 1):
        twin = SIGNED_TWINS.get(chunk.dtype)
        part = chunk.view(twin) ^ INTEGER_RANGES[twin][0] if twin else chunk
        part = _fold(part, axes, op.combine, extent.largest_term)
        while parts and (count % 2 == 0 or not (is_sum and part.is_floating_point())):
            part, count = combined(parts.pop(), part), count // 2
        parts.append(part)
    total = functools.reduce(combined, reversed(parts))
    if twin:
        total = (total ^ INTEGER_RANGES[twin][0]).view(chunk.dtype)
    if op.averages:
        total = _mean(total, extent)
    out.copy_(total if is_sum else saturate(total, out.dtype))


def _mean(total: Tensor, extent: Extent) -> Tensor:
    """Return the mean. That of integers is the exact quotient rounded once, without float64."""
    if extent.largest_term is None or extent.largest_term * extent.terms <= _EXACT_IN_FLOAT32:
        total = total if total.is_floating_point() else total.float()
        return total / total.new_full((), extent.terms)  # a GPU would multiply by 1 / a number
    shift = (60 - total.float().log2()).clamp(0, 60).long()
    scaled = total.long() << shift
    # The quotient has bits to spare, so its last can tell a tie from what lies just above it.
    quotient = (scaled // extent.terms) | (scaled % extent.terms != 0)
    return quotient.float() / (torch.ones_like(shift) << shift).float()


def _sum_dtype(largest_term: int | None, count: int) -> torch.dtype:
    """Return the narrowest dtype that holds the sum, since torch first converts all terms."""
    assert largest_term is not None
    return next(x for x in _SUM_DTYPES if largest_term * count <= INTEGER_RANGES[x][1])


def _fold(terms: Tensor, axes: Sequence[int], how: str, largest_term: int | None) -> Tensor:
    """Return the terms reduced over the axes in turn, from the slowest."""
    widens, count = how == "sum" and not terms.is_floating_point(), 1

    def along(terms: Tensor, axis: int, length: int) -> Tensor:
        if widens:
            terms = terms.to(_sum_dtype(largest_term, count * length))
        if terms.shape[axis] > _FEW:
            options = {"dtype": terms.dtype} if widens else {}
            return FOLD[how](terms, axis, keepdim=True, **options)
        if axis < terms.dim() - 1 or not terms.is_contiguous():
            return functools.reduce(_COMBINE[how], torch.split(terms, 1, axis))
        # Combining at every offset is more work, but in vectors, and so quicker than with strides.
        windows = terms.view(-1).unfold(0, terms.shape[axis], 1)
        combined = functools.reduce(_COMBINE[how], windows.unbind(1))
        return combined[:: terms.shape[axis]].view(*terms.shape[:-1], 1)

    for axis in axes:
        length, inner = terms.shape[axis], math.prod(terms.shape[axis + 1 :])
        if length >= _ROWS * _FEW and (widens or 1 < inner < _ROWS):
            # Laid out as long rows, the terms are added in vectors, and in a narrow dtype.
            body, tail = terms.split([length - length % _ROWS, length % _ROWS], axis)
            terms = along(body.unflatten(axis, (_ROWS, -1)), axis, _ROWS).squeeze(axis)
            if tail.numel():
                terms = torch.cat([terms, tail.to(terms.dtype)], axis)
        if length > 1:
            terms, count = along(terms, axis, length), count * length
    return terms
