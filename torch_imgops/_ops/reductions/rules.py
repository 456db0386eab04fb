"""What a reduction takes, what it computes in, and what it returns."""

import math
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._checks.dtypes import check_out_dtype, check_tensor, promoted_dtype
from ..._core import dtypes
from ..._core.calls import Operand, ReductionCall
from ..._core.reduction_table import Reduction
from ..._core.symbolic import are_plain, is_certainly
from ..pointwise import rules as pointwise

Axes = tuple[int, ...]
_FLOAT32_MAX = torch.finfo(torch.float32).max
_INT64_MAX = torch.iinfo(torch.int64).max


class Geometry(NamedTuple):
    shape: tuple[int, ...]  # to which the operands broadcast
    order: Sequence[int]  # its axes, from the fastest in memory to the slowest
    device: torch.device
    axes: Axes  # those that are reduced


def geometry(op: Reduction, call: ReductionCall) -> Geometry:
    shape, order, device = pointwise.broadcast(op.name, *call.operands)
    return Geometry(shape, order, device, reduced_axes(op.name, len(shape), call.dim))


def reduced_axes(op: str, rank: int, dim: Sequence[int] | None) -> Axes:
    """Return the axes in order, counted from the front. As in torch, an empty ``dim`` is all."""
    if not dim:
        return tuple(range(rank))
    bound = max(rank, 1)  # torch lets 0 and -1 name the axis that a 0-d tensor lacks
    if not all(-bound <= axis < bound for axis in dim):
        raise ValueError(
            f"{op}: dim must be from {-bound} to {bound - 1} for {rank} axes, got {tuple(dim)}"
        )
    axes = sorted({axis % bound for axis in dim})
    if len(axes) != len(dim):
        raise ValueError(f"{op}: dim must not name an axis twice, got {tuple(dim)}")
    return tuple(axes[:rank])


def count_of(shape: Sequence[int], axes: Sequence[int]) -> int:
    """Return how many elements make each value of the result."""
    return math.prod([shape[axis] for axis in axes])


def promoted(op: Reduction, operands: Sequence[Any]) -> torch.dtype:
    if not op.compares:
        check_tensor(op.name, "input", operands[0], dtypes.POINTWISE)
        return operands[0].dtype  # type: ignore[no-any-return]
    pointwise.check_operands(op.name, *operands)
    return promoted_dtype(op.name, *operands)


def result_dtype(op: Reduction, call: ReductionCall, dtype: torch.dtype) -> torch.dtype:
    """Return the dtype of the result, for operands that promote to ``dtype``."""
    if op.combine != "sum":
        check_out_dtype(op.name, "out_dtype", result := call.result_dtype or dtype, dtype)
        return result
    if op.counts or not (dtype.is_floating_point or op.averages):
        return torch.int64
    return torch.float64 if dtype == torch.float64 else torch.float32


def compute_dtype(op: Reduction, call: ReductionCall, dtype: torch.dtype) -> torch.dtype:
    if not op.compares:
        return dtype
    (a, b), result = call.operands, call.result_dtype or dtype
    return dtypes.compute_dtype(a, b, dtype, torch.float32 if op.combine == "sum" else result)


def check_reducible(
    op: Reduction, operands: Sequence[Any], dtype: torch.dtype, count: int, shape: Sequence[int]
) -> None:
    if op.combine != "sum":
        if is_certainly(count == 0):
            raise ValueError(
                f"{op.name}: dim must name no empty axis, since there is no extreme of nothing; "
                f"got shape {tuple(shape)}"
            )
    elif not (op.counts or dtype.is_floating_point):
        _check_sum_fits(op.name, count, *operands)


def _check_sum_fits(op: str, count: int, input: Tensor, other: Operand) -> None:
    for name, x in (("input", input), ("other", other)):
        if isinstance(x, Tensor) and x.itemsize == 8:
            raise TypeError(
                f"{op}: {name} must have at most 32 bits, or the sum could overflow int64; got "
                f"{x.dtype}. Convert it with .int() or .double()"
            )
    # A symbolic size or number is checked when the call runs, which spares the graph a guard.
    if are_plain(count) and not isinstance(other, torch.SymInt):
        largest = dtypes.largest_distance(input, other)
        if count * largest > _INT64_MAX:
            raise TypeError(
                f"{op}: input and other can differ by {largest}, so a sum of {count} elements "
                f"could overflow int64; reduce at most {_INT64_MAX // largest}, or use .double()"
            )


def bounding(compute: torch.dtype, a: Tensor, b: Operand) -> Callable[[Any], float]:
    """Return what gives a count's bound: -1, or a value in the distances' own dtype.

    A distance is above the bound just when it is above the threshold.
    """
    if compute.is_floating_point:
        return lambda call: _float_bound(compute, call.threshold)
    largest = dtypes.largest_distance(a, b)
    # NaN goes last.
    return lambda call: math.floor(max(call.threshold, -1)) if call.threshold < largest else largest


def _float_bound(dtype: torch.dtype, threshold: float) -> float:
    if threshold < 0:
        return -1.0
    if not threshold < math.inf:
        return math.inf
    number, bits = ("d", "q") if dtype == torch.float64 else ("f", "i")
    packed = struct.pack(number, threshold if number == "d" else min(threshold, _FLOAT32_MAX))
    (nearest,), (pattern,) = struct.unpack(number, packed), struct.unpack(bits, packed)
    if nearest > threshold:
        (nearest,) = struct.unpack(number, struct.pack(bits, pattern - 1))
    return float(nearest)
