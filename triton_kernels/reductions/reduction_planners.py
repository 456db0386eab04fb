"""Plans a reduction's launches: one, or two where programs share the reduced axes."""

import functools
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._core import reduction_table as table
from ..._core.allocation import allocator
from ..._core.axes import Axis
from ..._core.backend import Extent, Plan
from ..._core.calls import ReductionCall
from ..._core.dtypes import INTEGER_RANGES
from ..._core.images import Layout
from ..casts import triton_dtype
from ..launch import VECTOR_BYTES, Index, Kernel, Launch, Pointer, Scalar, address, float_bits
from ..layout import ANY_DIVISOR, divisor, index_type, needs_wide_indices, vector_length
from ..pointwise.operands import last_offset, number_dtype, pack
from .reduction_kernels import Axes, Tile, reduce
from .terms import TERMS
from .tiles import FEW, Tiling, choose_tiling, count_of, total_tiling

# Indices run past the end by up to one turn of every program.
_WIDE_COUNT = 2**30
_FLOAT32_TERMS = 1024  # a longer running sum is kept in float64, which bounds its error


class _Problem(NamedTuple):
    """What one launch computes, and from which dtypes."""

    name: str
    term: str
    how: str
    compute: torch.dtype
    inputs: tuple[torch.dtype, ...]  # of those that are tensors, which come first
    numbers: tuple[torch.dtype | None, ...]  # for each input; None if it is a tensor
    vector: int
    wide: bool


def plan_reduction(op: table.Reduction, out: Tensor, call: ReductionCall, extent: Extent) -> Plan:
    operands, compute = call.operands, extent.compute
    tensors = [x for x in operands if isinstance(x, Tensor)]
    problem = _Problem(
        op.name,
        op.term.__name__,
        op.combine,
        compute,
        tuple([x.dtype for x in tensors]),
        tuple(map(number_dtype, operands)),
        VECTOR_BYTES // max([x.itemsize for x in tensors]),
        out.numel() * extent.terms >= _WIDE_COUNT or needs_wide_indices(*tensors),
    )
    alignments = [
        VECTOR_BYTES,
        *[vector_length(x) if isinstance(x, Tensor) else 1 for x in operands],
    ]
    has_bytes = all(x.dtype in (torch.uint8, torch.int8) for x in tensors)
    tiling = choose_tiling(extent.axes, alignments, problem.vector, has_bytes=has_bytes)
    # Words give a thread four neighbours, which a wider operand's single loads would not match.
    widest = 2 if all(x.itemsize <= 2 for x in tensors) else 1
    last_offsets = tuple(
        last_offset(x, step, whole, widest)
        if isinstance(x, Tensor) and not tiling.tile.whole
        else None
        for x, step, whole in zip(
            operands, tiling.row.strides[1:], tiling.in_vectors[1:], strict=True
        )
    )
    dtypes = _total_dtypes(problem, tiling, extent.largest_term)
    mean_of = extent.terms if op.averages else None
    device, partial, splits = out.get_device(), dtypes[1], tiling.splits
    if splits == 1:
        run = _launch(problem, tiling, dtypes, out.dtype, last_offsets, mean_of).bind(device)
        return lambda out, call: run(address(out), *_packed(call, extent))

    first = _launch(problem, tiling, dtypes, partial, last_offsets, None).bind(device)
    second = _total_launch(problem, out, partial, splits, mean_of).bind(device)
    allocate = allocator(out.device)
    layouts: list[Layout] = [((out.numel() * splits,), (1,), partial)]

    def in_two_launches(out: Tensor, call: ReductionCall) -> None:
        (partials,) = allocate(layouts)
        first(address(partials), *_packed(call, extent))
        second(address(out), address(partials))

    return in_two_launches


def _packed(call: ReductionCall, extent: Extent) -> list[Any]:
    """Return the operands, and the low and high 64 bits of any bound."""
    data = [*map(pack, call.operands)]
    for x in extent.bound(call):
        data += (float_bits(x), 0) if isinstance(x, float) else (pack(x % 2**64), x >> 64)
    return data


def _total_dtypes(
    problem: _Problem, tiling: Tiling, largest: int | None
) -> tuple[torch.dtype, torch.dtype]:
    """Return the dtype of a thread's running totals, and that in which they are folded."""
    compute, terms = problem.compute, tiling.terms_for_each_total
    if largest is not None:
        fits = largest * terms <= INTEGER_RANGES[torch.int32][1]
        return torch.int32 if fits else torch.int64, torch.int64
    if compute.is_floating_point:
        is_long = problem.how == "sum" and terms > _FLOAT32_TERMS
        dtype = torch.float64 if is_long else torch.promote_types(compute, torch.float32)
    elif compute.itemsize < 4:
        dtype = torch.int32
    else:
        dtype = torch.int64 if compute == torch.uint32 else compute
    return dtype, dtype


def _total_launch(
    first: _Problem, out: Tensor, dtype: torch.dtype, splits: int, mean_of: int | None
) -> Launch:
    """Return the launch that reduces partial results. It reads one by one, so few kernels serve."""
    name, term = f"{first.name}_total", table.itself.__name__
    problem = _Problem(name, term, first.how, dtype, (dtype,), (None,), 1, first.wide)
    tiling = total_tiling(out.numel(), splits)
    return _launch(problem, tiling, (dtype, dtype), out.dtype, (None,), mean_of)


def _launch(
    problem: _Problem,
    tiling: Tiling,
    dtypes: tuple[torch.dtype, torch.dtype],
    out: torch.dtype,
    last_offsets: tuple[int | None, ...],
    mean_of: int | None,
) -> Launch:
    def sizes(axes: list[Axis]) -> tuple[Any, ...]:
        out_strides, *strides = zip(*[axis.strides for axis in axes], strict=True)
        strides.insert(0, tuple([tiling.splits * step for step in out_strides]))
        return count_of(axes), tuple([divisor(x.size, problem.wide) for x in axes]), tuple(strides)

    tile, (out_step, *steps) = tiling.tile, tiling.row.strides
    out_step = tiling.splits * (out_step if tile.row_is_kept else 1)
    kernel = _kernel(
        problem,
        tile,
        tiling.warps,
        (*dtypes, out),
        (tiling.in_vectors[0] and out_step == 1, *tiling.in_vectors[1:]),
        tuple([last is not None for last in last_offsets]),
        tuple([min(step, FEW + 1) if tile.length > 1 else 1 for step in steps]),
        (len(tiling.kept), len(tiling.reduced)),
        averages=mean_of is not None,
    )
    rest = tiling.row.size, out_step, tuple(steps), last_offsets, tiling.splits, mean_of
    return kernel.launch(tiling.programs, sizes(tiling.kept), sizes(tiling.reduced), *rest)


@functools.cache
def _kernel(
    problem: _Problem,
    tile: Tile,
    warps: int,
    dtypes: tuple[torch.dtype, ...],
    in_vectors: tuple[bool, ...],
    in_words: tuple[bool, ...],
    steps: tuple[int, ...],
    ranks: tuple[int, int],
    *,
    averages: bool,
) -> Kernel:
    """Return the kernel. A step above `FEW` stands for any such; the others are constants."""
    running, folded, out = dtypes
    vectors = [problem.vector if whole else 1 for whole in in_vectors]
    target, *pointers = (
        Pointer(dtype, min(dtype.itemsize * vector, VECTOR_BYTES))
        for dtype, vector in zip((out, *problem.inputs), vectors, strict=False)
    )
    runs = [step if whole else 0 for step, whole in zip(steps, in_vectors[1:], strict=True)]
    across = [vectors[0], *[problem.vector if run == 1 else 1 for run in runs]]
    kept, reduced = (
        Axes(Index(), (ANY_DIVISOR,) * rank, tuple((Index(n),) * rank for n in multiples))
        for rank, multiples in zip(ranks, (vectors, across), strict=True)
    )
    index, bits = index_type(wide=problem.wide), Scalar(torch.int64)
    return Kernel(
        reduce,
        warps,
        index,
        out=target,
        inputs=(*pointers, *[bits for dtype in problem.numbers if dtype]),
        bound=(bits, bits) if problem.term == table.exceeds.__name__ else None,
        kept=kept,
        reduced=reduced,
        row_length=Index(max(vectors)),
        out_step=1 if in_vectors[0] else Index(),
        steps=tuple(Index() if step > FEW else step or None for step in steps),
        last_offsets=tuple(Index() if x else None for x in in_words),
        splits=Index(),
        divisor=bits if averages else None,
        NAME=problem.name,
        TERM=TERMS[problem.term],
        HOW=problem.how,
        IDENTITY=_identity(problem.how, running),
        COMPUTE=triton_dtype(running if problem.compute == torch.uint32 else problem.compute),
        RUNNING=triton_dtype(running),
        FOLDED=triton_dtype(folded),
        NUMBERS=tuple(dtype and triton_dtype(dtype) for dtype in problem.numbers),
        RUNS=tuple(runs),
        TILE=tile,
        INDEX=index,
    )


def _identity(how: str, dtype: torch.dtype) -> float:
    low, high = (-math.inf, math.inf) if dtype.is_floating_point else INTEGER_RANGES[dtype]
    return {"sum": 0, "max": low, "min": high}[how]
