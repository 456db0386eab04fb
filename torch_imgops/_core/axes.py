"""Reduces the axes that several tensors share to as few as will do."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from torch import Tensor


class Axis(NamedTuple):
    size: int
    strides: tuple[int, ...]  # one per tensor, the output's first


def merge_axes(axes: Iterable[tuple[tuple[int, ...], int]]) -> list[Axis]:
    """Return the axes as the output lies in memory, fastest first, with contiguous ones joined.

    Each comes as its strides and its size.
    """
    merged: list[Axis] = []
    following = None
    for strides, size in sorted(axes):
        if size > 1:
            if strides == following:
                merged[-1] = Axis(merged[-1].size * size, merged[-1].strides)
            else:
                merged.append(Axis(size, strides))
            following = tuple([size * step for step in strides])
    return merged


def broadcast_strides(x: Tensor, shape: tuple[int, ...]) -> Sequence[int]:
    if x.shape == shape:
        return x.stride()
    own = [0 if n == 1 else step for n, step in zip(x.shape, x.stride(), strict=True)]
    return [0] * (len(shape) - len(own)) + own
