"""Chooses the pointwise kernel and its tile for a layout."""

import functools
import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..._ops.pointwise.table import Gradient, PointwiseOp
from ..._runtime.backend import Fill, Operand, Pair
from ..casts import triton_dtype
from ..launch import THREADS_PER_WARP, VECTOR_BYTES, Index, Launch, Pointer, Word, float_bits
from ..layout import Axis, ConstantDivisor, Layout, divisor, index_type, merge_axes
from . import formulas
from .pointwise_kernels import PerOperand, pointwise_flat, pointwise_rows

# In shorter rows, a segment would be mostly masked.
_MIN_RAGGED_ROW = 96
_BYTES = (torch.uint8, torch.int8)


class SegmentTile(NamedTuple):
    """A program's share of the work. A segment is ``length`` consecutive elements of a row."""

    segments: int
    length: int
    warps: int


# These three tiles come from sweeps on an H100. `vector` is the count of elements in 16 bytes.
def flat_tile(vector: int) -> SegmentTile:
    return SegmentTile(1, 4 * THREADS_PER_WARP * vector, 4)


def vector_tile(vector: int) -> SegmentTile:
    return SegmentTile(4 * THREADS_PER_WARP, vector, 4)


def ragged_tile(vector: int, row_length: int) -> SegmentTile:
    if vector == VECTOR_BYTES:  # bytes come four to a load, so a warp takes more of them
        return SegmentTile(4, 256, 1) if row_length < 1024 else SegmentTile(2, 512, 1)
    segments = 4 if vector >= 8 else 2
    return SegmentTile(segments, 128, 1) if row_length < 1024 else SegmentTile(segments, 512, 4)


def plan_pointwise(
    op: PointwiseOp, out: Tensor, a: Tensor, b: Operand, compute: torch.dtype
) -> Fill:
    inputs = _describe(a), _describe(b)
    launch = _launch(formulas.VALUES[op.name], (None,), (Layout.of(out),), inputs, compute)
    if isinstance(b, Tensor):
        return lambda out, a, b: launch(out, (out,), (a, b))
    return lambda out, a, b: launch(out, (out,), (a, _pack(b)))


def plan_pointwise_gradients(
    gradient: Gradient, outs: Pair, inputs: Sequence[Operand], compute: torch.dtype
) -> Fill:
    wrt = tuple(i for i, out in enumerate(outs) if out.numel())
    layouts, formula = tuple(Layout.of(outs[i]) for i in wrt), formulas.GRADIENTS[gradient.name]
    launch = _launch(formula, wrt, layouts, tuple(map(_describe, inputs)), compute)
    wanted = slice(wrt[0], wrt[-1] + 1)
    return lambda a_grad, b_grad, *inputs: launch(
        a_grad, (a_grad, b_grad)[wanted], tuple(map(_pack, inputs))
    )


def _describe(operand: Operand) -> Layout | torch.dtype:
    if isinstance(operand, Tensor):
        return Layout.of(operand)
    if isinstance(operand, float):
        return torch.float64
    return torch.int64 if operand < 2**63 else torch.uint64


def _pack(operand: Operand) -> Tensor | int:
    if isinstance(operand, Tensor):
        return operand
    if isinstance(operand, float):
        return float_bits(operand)
    return int(operand) if operand < 2**63 else operand - 2**64


class _Task(NamedTuple):
    """What a launch must compute, and on which layouts."""

    formula: triton.JITFunction
    wrt: tuple[int | None, ...]
    inputs: tuple[Layout | torch.dtype, ...]  # a number is known by its dtype
    compute: torch.dtype
    tensors: list[Layout]  # the outputs, then the inputs that are tensors
    axes: list[Axis]
    vector: int
    index: tl.dtype

    def per_operand(self, per_tensor: Iterable[Any], for_number: Any = None) -> PerOperand:
        values = iter(per_tensor)
        outputs = tuple(next(values) for _ in self.wrt)
        inputs = tuple(next(values) if type(x) is Layout else for_number for x in self.inputs)
        return PerOperand(outputs, inputs)

    def arguments(self, in_vectors: Iterable[bool]) -> dict[str, Any]:
        """The arguments that both kernels take. ``in_vectors`` tells which tensors are aligned."""
        pointers = (
            Pointer(tensor.dtype, tensor.dtype.itemsize * (self.vector if whole else 1))
            for tensor, whole in zip(self.tensors, in_vectors, strict=True)
        )
        data = self.per_operand(pointers, Word())
        return {
            "outputs": data.outputs,
            "inputs": data.inputs,
            "FORMULA": self.formula,
            "WRT": self.wrt,
            "NUMBERS": tuple(
                None if isinstance(x, Layout) else triton_dtype(x) for x in self.inputs
            ),
            "COMPUTE": triton_dtype(self.compute),
            "INDEX": self.index,
        }


# The plan cache tells integer operands apart by value. Most values can share a launch.
@functools.lru_cache(1024)
def _launch(
    formula: triton.JITFunction,
    wrt: tuple[int | None, ...],
    outputs: tuple[Layout, ...],
    inputs: tuple[Layout | torch.dtype, ...],
    compute: torch.dtype,
) -> Launch:
    tensors = [*outputs, *(x for x in inputs if isinstance(x, Layout))]
    shape = outputs[0].shape
    strides = zip(*(tensor.broadcast_strides(len(shape)) for tensor in tensors), strict=True)
    axes = merge_axes(map(Axis, shape, strides)) or [Axis(1, (1,) * len(tensors))]
    vector = VECTOR_BYTES // max(tensor.dtype.itemsize for tensor in tensors)
    task = _Task(formula, wrt, inputs, compute, tensors, axes, vector, index_type(tensors))

    row, *outer = axes
    if not outer and set(row.strides) == {1}:
        return _plan_flat(task)
    in_vectors = [
        row.strides[i] == 1
        and tensor.vector_length(row.size, *(axis.strides[i] for axis in outer)) >= vector
        for i, tensor in enumerate(tensors)
    ]
    if all(whole or step == 0 for whole, step in zip(in_vectors, row.strides, strict=True)):
        return _plan_rows(task, in_vectors, vector_tile(vector))
    if row.size >= _MIN_RAGGED_ROW:
        return _plan_rows(task, in_vectors, ragged_tile(vector, row.size))
    return _plan_flat(task)


def _plan_flat(task: _Task) -> Launch:
    sizes = [axis.size for axis in task.axes]
    *dense, count = itertools.accumulate(sizes, operator.mul, initial=1)
    strides = zip(*(axis.strides for axis in task.axes), strict=True)
    tile = flat_tile(task.vector)
    tail_block = tile.warps * THREADS_PER_WARP
    # There are few such channel counts, so each may have a kernel that divides by a constant.
    is_few = len(sizes) > 1 and sizes[0] <= 4
    inner = ConstantDivisor(sizes[0]) if is_few else divisor(sizes[0], task.index)
    return Launch(
        pointwise_flat,
        count // tile.length + triton.cdiv(count % tile.length, tail_block),
        tile.warps,
        task.index,
        count=Index(count),
        sizes=(inner, *(divisor(size, task.index) for size in sizes[1:])),
        strides=task.per_operand(None if [*s] == dense else tuple(map(Index, s)) for s in strides),
        BLOCK=tile.length,
        TAIL_BLOCK=tail_block,
        **task.arguments(tensor.vector_length() >= task.vector for tensor in task.tensors),
    )


def _plan_rows(task: _Task, in_vectors: list[bool], tile: SegmentTile) -> Launch:
    row, *outer = task.axes
    segments = triton.cdiv(row.size, tile.length)
    # With one segment the advance is set to 0, since it could overflow the index type.
    advance = tile.length if segments > 1 else 0
    along_row = Axis(segments, tuple(advance * step for step in row.strides))
    # Where an input is transposed, its own fast axes go first, so a program uses what it fetches.
    first = [
        a for a in outer if any(0 < s < r for s, r in zip(a.strides, row.strides, strict=True))
    ]
    axes = [*first, along_row, *(axis for axis in outer if axis not in first)]
    count = math.prod(axis.size for axis in axes)
    vectors = [task.vector if whole else 1 for whole in in_vectors]
    last_bytes = (
        Index(x.span - 1) if x.dtype in _BYTES and step == 1 and not whole else None
        for x, step, whole in zip(task.tensors, row.strides, in_vectors, strict=True)
    )
    return Launch(
        pointwise_rows,
        triton.cdiv(count, tile.segments),
        tile.warps,
        task.index,
        count=Index(count),
        sizes=tuple(divisor(axis.size, task.index) for axis in axes),
        strides=task.per_operand(
            tuple(Index(axis.strides[i], n) for axis in axes) for i, n in enumerate(vectors)
        ),
        row_length=Index(row.size, max(vectors)),
        steps=task.per_operand({0: None, 1: 1}.get(step, Index(step)) for step in row.strides),
        last_bytes=task.per_operand(last_bytes),
        ROW_AXIS=len(first),
        SEGMENTS=tile.segments,
        LENGTH=tile.length,
        **task.arguments(in_vectors),
    )
