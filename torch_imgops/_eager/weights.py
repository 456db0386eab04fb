"""The weights, borders and accumulators of pyr_up and pyr_down, which their definitions share."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from .conversions import saturate


class Filter(NamedTuple):
    """Output ``i`` is the sum of ``weight * x[border(step * i + offset, len(x))]``, in this order.

    All weights but the first are powers of two, so a fused multiply-add changes no rounding.
    For floats each weight is divided first, so that large values stay finite. For integers the sum
    is divided at the end.
    """

    weights: dict[int, int]  # by offset
    step: int
    border: Callable[[int, int], int]

    @property
    def reach(self) -> int:
        return max(self.weights)


def _mirrored_then_repeated(i: int, n: int) -> int:
    return min(abs(i), n - 1)


def _mirrored(i: int, n: int) -> int:
    return max(n - 1 - abs(n - 1 - abs(i)), 0)


UP_EVEN = Filter({0: 6, -1: 1, 1: 1}, 1, _mirrored_then_repeated)
UP_ODD = Filter({0: 4, 1: 4}, 1, _mirrored_then_repeated)
DOWN = Filter({0: 6, -2: 1, 2: 1, -1: 4, 1: 4}, 2, _mirrored)

# For size 2n+1, OpenCV repeats the last column, but the row before the last.
REPEATED_ROW, REPEATED_COLUMN = -2, -1


def repeat_extra_lines(out: Tensor, input: Tensor, dim: tuple[int, int]) -> None:
    """Where ``out`` has size 2n+1, fill in its last column and row."""
    for axis, repeated in ((dim[1], REPEATED_COLUMN), (dim[0], REPEATED_ROW)):
        if out.shape[axis] > 2 * input.shape[axis]:
            out.select(axis, -1).copy_(out.select(axis, repeated - 1))


def accumulator(dtype: torch.dtype) -> torch.dtype:
    """The narrowest exact dtype. pyr_down's sum of uint8 wraps in int16, but loses no bit."""
    if dtype.is_floating_point:
        return torch.promote_types(dtype, torch.float32)
    return {1: torch.int16, 2: torch.int32, 4: torch.int64}[dtype.itemsize]


def wide_accumulator(dtype: torch.dtype) -> torch.dtype:
    """An accumulator of at least 32 bits, since ONNX Runtime cannot clamp int16."""
    return torch.promote_types(accumulator(dtype), torch.int32)


def rounded(total: Tensor, shift: int, *, half_even: bool) -> Tensor:
    """Divide an integer sum by ``2**shift``, in place. Half of that was added to it before."""
    if half_even:
        total -= (total >> shift) & 1
    total >>= shift
    return total


def added(base: Tensor, up: Tensor, result: torch.dtype, *, subtract: bool) -> Tensor:
    base, up = (x.to(wide_accumulator(result)) for x in (base, up))
    return saturate(base - up if subtract else base + up, result)
