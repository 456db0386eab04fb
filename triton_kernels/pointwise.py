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

from .._jobs import Fill
from . import formulas, gradients
from .launch import (
    THREADS_PER_WARP,
    VECTOR_BYTES,
    Index,
    Launch,
    Pointer,
    Word,
    float_bits,
    triton_dtype,
)
from .layout import Axis, Layout, divisor, index_type, merge_axes
from .pointwise_kernels import pointwise_flat, pointwise_rows

# In shorter rows, a segment would be mostly masked.
_MIN_RAGGED_ROW = 96
_BYTES = (torch.uint8, torch.int8)


class Tile(NamedTuple):
    segments: int
    length: int
    warps: int


# These three come from sweeps on an H100. `vector` is the elements in 16 bytes.
def flat_tile(vector: int) -> Tile:
    return Tile(1, 4 * THREADS_PER_WARP * vector, 4)


def vector_tile(vector: int) -> Tile:
    return Tile(4 * THREADS_PER_WARP, vector, 4)


def ragged_tile(vector: int, row_length: int) -> Tile:
    if vector == VECTOR_BYTES:  # bytes come four to a load, so a warp takes more of them
        return Tile(4, 256, 1) if row_length < 1024 else Tile(2, 512, 1)
    segments = 4 if vector >= 8 else 2
    return Tile(segments, 128, 1) if row_length < 1024 else Tile(segments, 512, 4)


def plan_pointwise(
    name: str, out: Tensor, inputs: Sequence[Tensor | float], compute: torch.dtype
) -> Fill:
    """The op called ``name``, of ``(a, b)``, which broadcast to the shape of ``out``."""
    return _fill_for(name, (None,), (out,), inputs, compute)


def plan_pointwise_gradients(
    name: str,
    wrt: tuple[int, ...],
    outputs: Sequence[Tensor],
    inputs: Sequence[Tensor | float],
    compute: torch.dtype,
) -> Fill:
    """From ``(grad, a, b)``, the gradient of ``a`` (0 in ``wrt``), ``b`` (1) or both."""
    return _fill_for(name, wrt, outputs, inputs, compute)


def _fill_for(
    name: str,
    wrt: tuple[int | None, ...],
    outputs: Sequence[Tensor],
    inputs: Sequence[Tensor | float],
    compute: torch.dtype,
) -> Fill:
    layouts = tuple(map(Layout.of, outputs))
    launch = _launch(name, wrt, layouts, tuple(map(_describe, inputs)), compute)
    if all(isinstance(x, Tensor) for x in inputs):
        return lambda outputs, inputs: launch(outputs[0], tuple(outputs), tuple(inputs))
    return lambda outputs, inputs: launch(outputs[0], tuple(outputs), tuple(map(_pack, inputs)))


def _describe(operand: Tensor | float) -> Layout | torch.dtype:
    if isinstance(operand, Tensor):
        return Layout.of(operand)
    if isinstance(operand, float):
        return torch.float64
    return torch.int64 if operand < 2**63 else torch.uint64


def _pack(operand: Tensor | float) -> Tensor | int:
    if isinstance(operand, Tensor):
        return operand
    if isinstance(operand, float):
        return float_bits(operand)
    return int(operand) if operand < 2**63 else operand - 2**64


class _Job(NamedTuple):
    name: str
    wrt: tuple[int | None, ...]
    inputs: tuple[Layout | torch.dtype, ...]  # a number is known by its dtype
    compute: torch.dtype
    tensors: list[Layout]  # the outputs, then the inputs that are tensors
    axes: list[Axis]
    vector: int
    index: tl.dtype

    def per_operand(self, per_tensor: Iterable[Any], for_number: Any = None) -> tuple[Any, ...]:
        values = iter(per_tensor)
        outputs = [next(values) for _ in self.wrt]
        return *outputs, *(next(values) if type(x) is Layout else for_number for x in self.inputs)

    def arguments(self, in_vectors: Iterable[bool]) -> dict[str, Any]:
        """What both kernels take."""
        pointers = (
            Pointer(tensor.dtype, tensor.dtype.itemsize * (self.vector if whole else 1))
            for tensor, whole in zip(self.tensors, in_vectors, strict=True)
        )
        data = self.per_operand(pointers, Word())
        return {
            "outputs": data[: len(self.wrt)],
            "inputs": data[len(self.wrt) :],
            "FORMULA": getattr(formulas if self.wrt == (None,) else gradients, self.name),
            "WRT": self.wrt,
            "NUMBERS": tuple(
                None if isinstance(x, Layout) else triton_dtype(x) for x in self.inputs
            ),
            "COMPUTE": triton_dtype(self.compute),
            "INDEX": self.index,
        }


# Calls that differ only in a number's value are planned apart, and meet here.
@functools.lru_cache(1024)
def _launch(
    name: str,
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
    job = _Job(name, wrt, inputs, compute, tensors, axes, vector, index_type(tensors))

    row, *outer = axes
    if not outer and set(row.strides) == {1}:
        return _plan_flat(job)
    in_vectors = [
        row.strides[i] == 1
        and tensor.vector_length(row.size, *(axis.strides[i] for axis in outer)) >= vector
        for i, tensor in enumerate(tensors)
    ]
    if all(whole or step == 0 for whole, step in zip(in_vectors, row.strides, strict=True)):
        return _plan_rows(job, in_vectors, vector_tile(vector))
    if row.size >= _MIN_RAGGED_ROW:
        return _plan_rows(job, in_vectors, ragged_tile(vector, row.size))
    return _plan_flat(job)


def _plan_flat(job: _Job) -> Launch:
    sizes = [axis.size for axis in job.axes]
    *dense, count = itertools.accumulate(sizes, operator.mul, initial=1)
    strides = zip(*(axis.strides for axis in job.axes), strict=True)
    tile = flat_tile(job.vector)
    tail_block = tile.warps * THREADS_PER_WARP
    # Channel counts are few, so the compiler may know them.
    inner = (sizes[0],) if len(sizes) > 1 and sizes[0] <= 4 else divisor(sizes[0], job.index)
    return Launch(
        pointwise_flat,
        count // tile.length + triton.cdiv(count % tile.length, tail_block),
        tile.warps,
        job.index,
        count=Index(count),
        sizes=(inner, *(divisor(size, job.index) for size in sizes[1:])),
        strides=job.per_operand(None if [*s] == dense else tuple(map(Index, s)) for s in strides),
        BLOCK=tile.length,
        TAIL_BLOCK=tail_block,
        **job.arguments(tensor.vector_length() >= job.vector for tensor in job.tensors),
    )


def _plan_rows(job: _Job, in_vectors: list[bool], tile: Tile) -> Launch:
    row, *outer = job.axes
    segments = triton.cdiv(row.size, tile.length)
    # A stride that is never taken could pass the span, and so the index type.
    advance = tile.length if segments > 1 else 0
    along_row = Axis(segments, tuple(advance * step for step in row.strides))
    # Where an input is transposed, its own fast axes go first, so a program uses what it fetches.
    first = [
        a for a in outer if any(0 < s < r for s, r in zip(a.strides, row.strides, strict=True))
    ]
    axes = [*first, along_row, *(axis for axis in outer if axis not in first)]
    count = math.prod(axis.size for axis in axes)
    vectors = [job.vector if whole else 1 for whole in in_vectors]
    lasts = (
        Index(x.span - 1) if x.dtype in _BYTES and step == 1 and not whole else None
        for x, step, whole in zip(job.tensors, row.strides, in_vectors, strict=True)
    )
    return Launch(
        pointwise_rows,
        triton.cdiv(count, tile.segments),
        tile.warps,
        job.index,
        count=Index(count),
        sizes=tuple(divisor(axis.size, job.index) for axis in axes),
        strides=job.per_operand(
            tuple(Index(axis.strides[i], n) for axis in axes) for i, n in enumerate(vectors)
        ),
        row_length=Index(row.size, max(vectors)),
        steps=job.per_operand({0: None, 1: 1}.get(step, Index(step)) for step in row.strides),
        lasts=job.per_operand(lasts),
        ROW_AXIS=len(first),
        SEGMENTS=tile.segments,
        LENGTH=tile.length,
        **job.arguments(in_vectors),
    )
