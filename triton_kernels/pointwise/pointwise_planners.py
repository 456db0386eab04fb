"""Chooses the pointwise kernel and its tile for a layout."""

import functools
import math
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import torch
import triton
from torch import Tensor

from ..._core.axes import Axis, broadcast_strides, merge_axes
from ..._core.backend import Plan
from ..._core.calls import Operand, PointwiseCall, PointwiseGradientCall
from ..._core.pointwise_table import PointwiseOp
from ..casts import triton_dtype
from ..launch import THREADS_PER_WARP, VECTOR_BYTES, Index, Kernel, Launch, Pointer, Scalar, address
from ..layout import (
    ANY_DIVISOR,
    ConstantDivisor,
    cdiv,
    divisor,
    index_type,
    needs_wide_indices,
    vector_length,
)
from . import formulas
from .operands import last_offset, number_dtype, pack
from .pointwise_kernels import PerOperand, pointwise_flat, pointwise_rows
from .segments import MIN_RAGGED_ROW, SegmentTile, flat_tile, ragged_tile, segment_axes, vector_tile


def plan_pointwise(op: PointwiseOp, out: Tensor, call: PointwiseCall, compute: torch.dtype) -> Plan:
    run = _launch(op.name, (None,), (out,), (call.input, call.other), compute).bind(
        out.get_device()
    )
    other = address if isinstance(call.other, Tensor) else pack
    return lambda out, call: run(address(out), address(call.input), other(call.other))


def plan_pointwise_gradients(outs: Sequence[Tensor], call: PointwiseGradientCall) -> Plan:
    wrt = tuple(i for i, out in enumerate(outs) if out.numel())
    wanted, inputs = slice(wrt[0], wrt[-1] + 1), attrgetter("grad", "input", "other")
    launch = _launch(call.formula, wrt, outs[wanted], inputs(call), call.compute)
    run = launch.bind(outs[0].get_device())
    return lambda outs, call: run(*map(address, outs[wanted]), *map(pack, inputs(call)))


class _Problem(NamedTuple):
    """What a kernel must compute, and from which dtypes."""

    name: str
    wrt: tuple[int | None, ...]
    dtypes: tuple[torch.dtype, ...]  # of the outputs, then of the inputs that are tensors
    numbers: tuple[torch.dtype | None, ...]  # for each input; None if it is a tensor
    compute: torch.dtype
    vector: int
    wide: bool

    def per_operand(self, per_tensor: Iterable[Any], for_number: Any = None) -> tuple[Any, Any]:
        values = list(per_tensor)
        for i, number in enumerate(self.numbers, len(self.wrt)):
            if number:
                values.insert(i, for_number)
        return tuple(values[: len(self.wrt)]), tuple(values[len(self.wrt) :])

    def kernel(
        self, function: triton.JITFunction, warps: int, in_vectors: Iterable[bool], **rest: Any
    ) -> Kernel:
        """Add the arguments that both kernels take. ``in_vectors`` tells which are aligned."""
        pointers = (
            Pointer(dtype, dtype.itemsize * (self.vector if whole else 1))
            for dtype, whole in zip(self.dtypes, in_vectors, strict=True)
        )
        outputs, inputs = self.per_operand(pointers, Scalar(torch.int64))
        index = index_type(wide=self.wide)
        return Kernel(
            function,
            warps,
            index,
            outputs=outputs,
            inputs=inputs,
            count=Index(),
            FORMULA=(formulas.VALUES if None in self.wrt else formulas.GRADIENTS)[self.name],
            WRT=self.wrt,
            NUMBERS=tuple(dtype and triton_dtype(dtype) for dtype in self.numbers),
            COMPUTE=triton_dtype(self.compute),
            INDEX=index,
            **rest,
        )


def _launch(
    name: str,
    wrt: tuple[int | None, ...],
    outputs: Sequence[Tensor],
    inputs: Sequence[Operand],
    compute: torch.dtype,
) -> Launch:
    tensors = [*outputs, *[x for x in inputs if isinstance(x, Tensor)]]
    dtypes, numbers = tuple([x.dtype for x in tensors]), tuple(map(number_dtype, inputs))
    vector = VECTOR_BYTES // max([dtype.itemsize for dtype in dtypes])
    problem = _Problem(name, wrt, dtypes, numbers, compute, vector, needs_wide_indices(*tensors))

    shape, ones = outputs[0].shape, (1,) * len(tensors)
    if all(x.is_contiguous() and x.shape == shape for x in tensors):  # a quicker test
        return _plan_flat(problem, tensors, [Axis(shape.numel(), ones)])
    strides = zip(*[broadcast_strides(x, shape) for x in tensors], strict=True)
    axes = merge_axes(zip(strides, shape, strict=True)) or [Axis(1, ones)]
    row, *outer = axes
    if not outer and set(row.strides) == {1}:
        return _plan_flat(problem, tensors, axes)
    in_vectors = [
        row.strides[i] == 1
        and vector_length(x, row.size, *[axis.strides[i] for axis in outer]) >= vector
        for i, x in enumerate(tensors)
    ]
    if all(whole or step == 0 for whole, step in zip(in_vectors, row.strides, strict=True)):
        return _plan_rows(problem, tensors, axes, in_vectors, vector_tile(vector))
    if row.size >= MIN_RAGGED_ROW:
        return _plan_rows(problem, tensors, axes, in_vectors, ragged_tile(vector, row.size))
    return _plan_flat(problem, tensors, axes)


def _plan_flat(problem: _Problem, tensors: list[Tensor], axes: list[Axis]) -> Launch:
    dense, count = [], 1
    for axis in axes:
        dense.append(count)
        count *= axis.size
    strides = list(zip(*[axis.strides for axis in axes], strict=True))
    # There are few such channel counts, so each may have a kernel that divides by a constant.
    few = axes[0].size if len(axes) > 1 and axes[0].size <= 4 else None
    aligned = tuple([vector_length(x) >= problem.vector for x in tensors])
    is_dense = tuple([[*steps] == dense for steps in strides])
    kernel, block, tail_block = _flat_kernel(problem, aligned, is_dense, len(axes), few)
    sizes: list[Any] = [divisor(axis.size, problem.wide) for axis in axes]
    if few:
        sizes[0] = (few,)
    given = [None if whole else steps for whole, steps in zip(is_dense, strides, strict=True)]
    programs = count // block + cdiv(count % block, tail_block)
    return kernel.launch(programs, count, sizes, problem.per_operand(given))


@functools.cache
def _flat_kernel(
    problem: _Problem,
    aligned: tuple[bool, ...],
    is_dense: tuple[bool, ...],
    rank: int,
    few: int | None,
) -> tuple[Kernel, int, int]:
    """Return the kernel, and the lengths of its full blocks and of its tail's."""
    tile = flat_tile(problem.vector)
    tail_block = tile.warps * THREADS_PER_WARP
    kernel = problem.kernel(
        pointwise_flat,
        tile.warps,
        aligned,
        sizes=(ConstantDivisor(few) if few else ANY_DIVISOR, *[ANY_DIVISOR] * (rank - 1)),
        strides=PerOperand(
            *problem.per_operand(None if x else (Index(),) * rank for x in is_dense)
        ),
        BLOCK=tile.length,
        TAIL_BLOCK=tail_block,
    )
    return kernel, tile.length, tail_block


def _plan_rows(
    problem: _Problem,
    tensors: list[Tensor],
    axes: list[Axis],
    in_vectors: list[bool],
    tile: SegmentTile,
) -> Launch:
    row, *outer = axes
    axes, row_axis = segment_axes(row, outer, cdiv(row.size, tile.length), tile.length)
    count = math.prod([axis.size for axis in axes])
    last_offsets = list(map(last_offset, tensors, row.strides, in_vectors))
    steps = tuple([min(step, 2) for step in row.strides])
    in_words = tuple([last is not None for last in last_offsets])
    kernel = _rows_kernel(problem, tile, tuple(in_vectors), in_words, steps, len(axes), row_axis)
    sizes = (
        count,
        tuple([divisor(axis.size, problem.wide) for axis in axes]),
        problem.per_operand(zip(*[axis.strides for axis in axes], strict=True)),
        row.size,
        problem.per_operand(row.strides),
        problem.per_operand(last_offsets),
    )
    return kernel.launch(cdiv(count, tile.segments), *sizes)


@functools.cache
def _rows_kernel(
    problem: _Problem,
    tile: SegmentTile,
    in_vectors: tuple[bool, ...],
    in_words: tuple[bool, ...],
    steps: tuple[int, ...],
    rank: int,
    row_axis: int,
) -> Kernel:
    """Return the kernel. A step of 2 stands for any above 1."""
    vectors = [problem.vector if whole else 1 for whole in in_vectors]
    return problem.kernel(
        pointwise_rows,
        tile.warps,
        in_vectors,
        sizes=(ANY_DIVISOR,) * rank,
        strides=PerOperand(*problem.per_operand((Index(n),) * rank for n in vectors)),
        row_length=Index(max(vectors)),
        steps=PerOperand(*problem.per_operand((None, 1, Index())[step] for step in steps)),
        last_offsets=PerOperand(*problem.per_operand(Index() if x else None for x in in_words)),
        ROW_AXIS=row_axis,
        SEGMENTS=tile.segments,
        LENGTH=tile.length,
    )
