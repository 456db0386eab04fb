"""Chooses the pointwise kernel and its tile for a layout."""

import functools
import itertools
import math
import operator
import struct
from typing import Any, NamedTuple

import torch
import triton

from . import formulas
from .launch import (
    PLAN_CACHE_SIZE,
    THREADS_PER_WARP,
    VECTOR_BYTES,
    Index,
    Launch,
    Pointer,
    Word,
    triton_dtype,
)
from .layout import Axis, Layout, index_type, merge_axes
from .pointwise_kernels import pointwise_flat, pointwise_rows

# In shorter rows, a segment would be mostly masked.
_MIN_RAGGED_ROW = 96


def pointwise(
    name: str, out: torch.Tensor, a: torch.Tensor, b: torch.Tensor | float, compute: torch.dtype
) -> None:
    """Write the formula called ``name`` into ``out``, to whose shape ``a`` and ``b`` broadcast."""
    if isinstance(b, torch.Tensor):
        plan(name, compute, (Layout.of(out), Layout.of(a), Layout.of(b)))(out, a, b)
    else:
        number, bits = _number_bits(b)
        plan(name, compute, (Layout.of(out), Layout.of(a)), number)(out, a, bits)


def _number_bits(number: float) -> tuple[torch.dtype, int]:
    """Triton would round a Python float to float32, so numbers travel as 64 raw bits."""
    if isinstance(number, float):
        return torch.float64, struct.unpack("q", struct.pack("d", number))[0]
    return (torch.int64, int(number)) if number < 2**63 else (torch.uint64, number - 2**64)


@functools.lru_cache(PLAN_CACHE_SIZE)
def plan(
    name: str, compute: torch.dtype, tensors: tuple[Layout, ...], number: torch.dtype | None = None
) -> Launch:
    """``tensors`` are the output, ``a``, and ``b`` unless that is a number of dtype ``number``."""
    shape = tensors[0].shape
    strides = zip(*(tensor.broadcast_strides(len(shape)) for tensor in tensors), strict=True)
    axes = merge_axes(map(Axis, shape, strides)) or [Axis(1, (1,) * len(tensors))]
    common = {
        "FORMULA": getattr(formulas, name),
        "COMPUTE": triton_dtype(compute),
        "NUMBER": None if number is None else triton_dtype(number),
        "INDEX": index_type(tensors),
    }
    row = axes[0]
    vector = VECTOR_BYTES // max(tensor.dtype.itemsize for tensor in tensors)
    in_vectors = [
        row.strides[i] == 1
        and tensor.vector_length(row.size, *(axis.strides[i] for axis in axes[1:])) >= vector
        for i, tensor in enumerate(tensors)
    ]
    if len(axes) == 1 and set(row.strides) == {1}:
        return _plan_flat(tensors, axes, common)
    if all(whole or step == 0 for whole, step in zip(in_vectors, row.strides, strict=True)):
        return _plan_rows(tensors, axes, in_vectors, vector, vector_tile(vector), common)
    if row.size >= _MIN_RAGGED_ROW:
        return _plan_rows(tensors, axes, in_vectors, vector, ragged_tile(vector, row.size), common)
    return _plan_flat(tensors, axes, common)


class Tile(NamedTuple):
    segments: int
    length: int
    warps: int


# These three come from sweeps on an H100.
def flat_tile(vector: int) -> Tile:
    return Tile(1, 4 * THREADS_PER_WARP * vector, 4)


def vector_tile(vector: int) -> Tile:
    return Tile(4 * THREADS_PER_WARP, vector, 4)


def ragged_tile(vector: int, row_length: int) -> Tile:
    segments = 4 if vector >= 8 else 2
    return Tile(segments, 128, 1) if row_length < 1024 else Tile(segments, 512, 4)


def _data(pointers: list[Pointer]) -> dict[str, Pointer | Word]:
    return {"out": pointers[0], "a": pointers[1], "b": pointers[2] if pointers[2:] else Word()}


def _plan_flat(tensors: tuple[Layout, ...], axes: list[Axis], common: dict[str, Any]) -> Launch:
    sizes = [axis.size for axis in axes]
    *dense_strides, count = itertools.accumulate(sizes, operator.mul, initial=1)
    strides = [[axis.strides[i] for axis in axes] for i in range(len(tensors))]
    pointers = [
        Pointer(t.dtype, VECTOR_BYTES if t.alignment == VECTOR_BYTES else t.dtype.itemsize)
        for t in tensors
    ]
    vector = VECTOR_BYTES // max(tensor.dtype.itemsize for tensor in tensors)
    tile = flat_tile(vector)
    return Launch(
        pointwise_flat,
        triton.cdiv(count, tile.length),
        tile.warps,
        **_data(pointers),
        count=Index(count),
        # Dividing by a constant is a multiplication, and channel counts are few.
        sizes=tuple(n if i == 0 and n <= 4 < count else Index(n) for i, n in enumerate(sizes)),
        strides=tuple(None if s == dense_strides else tuple(map(Index, s)) for s in strides),
        BLOCK=tile.length,
        **common,
    )


def _plan_rows(
    tensors: tuple[Layout, ...],
    axes: list[Axis],
    in_vectors: list[bool],
    vector: int,
    tile: Tile,
    common: dict[str, Any],
) -> Launch:
    row, *outer = axes
    along_row = Axis(
        triton.cdiv(row.size, tile.length), tuple(tile.length * step for step in row.strides)
    )
    # Where an input is transposed, its own fast axes go first, so a program uses what it fetches.
    first = [
        a for a in outer if any(0 < s < r for s, r in zip(a.strides, row.strides, strict=True))
    ]
    axes = [*first, along_row, *(axis for axis in outer if axis not in first)]
    count = math.prod(axis.size for axis in axes)
    vectors = [vector if whole else 1 for whole in in_vectors]
    return Launch(
        pointwise_rows,
        triton.cdiv(count, tile.segments),
        tile.warps,
        **_data(
            [Pointer(t.dtype, n * t.dtype.itemsize) for t, n in zip(tensors, vectors, strict=True)]
        ),
        count=Index(count),
        sizes=tuple(Index(axis.size) for axis in axes),
        strides=tuple(
            tuple(Index(axis.strides[i], n) for axis in axes) for i, n in enumerate(vectors)
        ),
        row_length=Index(row.size, max(vectors)),
        steps=tuple({0: None, 1: 1}.get(step, Index(step)) for step in row.strides),
        ROW_AXIS=len(first),
        SEGMENTS=tile.segments,
        LENGTH=tile.length,
        **common,
    )
