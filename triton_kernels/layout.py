"""Describes tensors to the planners, and reduces their axes to as few as will do."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
import triton.language as tl

from .launch import VECTOR_BYTES, Index

# Leaves room for the masked lanes past the end, whose indices must not wrap either.
_INT32_LIMIT = 2**31 - 2**20


class Layout(NamedTuple):
    """All that a plan may know about a tensor."""

    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    alignment: int  # of the first element, in bytes, up to VECTOR_BYTES
    start: int | None = None  # for a part of a buffer, the elements before it

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "Layout":
        alignment = math.gcd(tensor.data_ptr(), VECTOR_BYTES)
        return cls(tensor.dtype, tensor.shape, tensor.stride(), alignment)

    @property
    def span(self) -> int:
        """The number of elements from the first to the last, gaps included."""
        return 1 + sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))

    def broadcast_strides(self, rank: int) -> tuple[int, ...]:
        own = (0 if n == 1 else step for n, step in zip(self.shape, self.strides, strict=True))
        return (*[0] * (rank - len(self.shape)), *own)

    def vector_length(self, *steps: int) -> int:
        """The most elements one access can take at any sum of multiples of ``steps``."""
        return math.gcd(self.alignment // self.dtype.itemsize, *steps)


class Axis(NamedTuple):
    size: int
    strides: tuple[int, ...]  # one per tensor, the output's first


def merge_axes(axes: Iterable[Axis]) -> list[Axis]:
    """Order axes as the output lies in memory, fastest first, and join contiguous ones."""
    merged: list[Axis] = []
    for axis in sorted((a for a in axes if a.size > 1), key=lambda a: a.strides[0]):
        if merged and axis.strides == tuple(merged[-1].size * s for s in merged[-1].strides):
            merged[-1] = Axis(merged[-1].size * axis.size, merged[-1].strides)
        else:
            merged.append(axis)
    return merged


def index_type(layouts: Sequence[Layout]) -> tl.dtype:
    """32-bit indices where they suffice, since 64-bit arithmetic costs several times as much."""
    # A stride can pass the span where its axis has one element, and a size where its stride is 0.
    largest = max(max((x.span, x.start or 0, *x.strides, *x.shape)) for x in layouts)
    return tl.int32 if largest < _INT32_LIMIT else tl.int64


class Divisor(NamedTuple):
    size: Any
    multiplier: Any
    shift: Any


class ConstantDivisor(NamedTuple):
    size: int


def divisor(size: int, index: tl.dtype) -> Divisor:
    """Division by a multiplication and a shift, after Granlund and Montgomery (1994)."""
    bits, shift = index.primitive_bitwidth, (size - 1).bit_length()
    multiplier = (((1 << shift) - size) << bits) // size + 1
    as_signed = multiplier - (multiplier >> (bits - 1) << bits)
    return Divisor(Index(size), Index(as_signed), Index(shift))
