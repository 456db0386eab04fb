"""The adjoints of pyr_up and pyr_down in torch arithmetic: what a filter copied, they sum."""

import torch
from torch import Tensor

from .._jobs import Dim
from .taps import DOWN, REPEATED_COLUMN, REPEATED_ROW, accumulator


def upsampling_adjoint(grad: Tensor, input_size: tuple[int, int], dim: Dim) -> Tensor:
    total = grad.to(accumulator(grad.dtype))
    total = _gather_axis(total, dim[0], input_size[0], REPEATED_ROW)
    return _gather_axis(total, dim[1], input_size[1], REPEATED_COLUMN).to(grad.dtype)


def _gather_axis(grad: Tensor, axis: int, n: int, repeated: int) -> Tensor:
    grad = grad.movedim(axis, 0)
    doubled = grad
    if len(grad) < 2 * n:
        doubled = torch.cat([grad, torch.zeros_like(grad[:1])])
    elif len(grad) > 2 * n:
        doubled = grad[:-1].clone()
        doubled[repeated] += grad[-1]
    even, half_odd = doubled[0::2], doubled[1::2] * 0.5
    to_before = even * 0.125
    to_after = to_before + half_odd
    total = even * 0.75 + half_odd
    total[:-1] += to_before[1:]
    total[min(1, n - 1)] += to_before[0]
    total[1:] += to_after[:-1]
    total[-1] += to_after[-1]
    return total.movedim(0, axis)


def downsampling_adjoint(grad: Tensor, input_size: tuple[int, int], dim: Dim) -> Tensor:
    total = _spread_axis(grad.to(accumulator(grad.dtype)), dim[0], input_size[0])
    return _spread_axis(total, dim[1], input_size[1]).to(grad.dtype)


def _spread_axis(grad: Tensor, axis: int, n: int) -> Tensor:
    grad = grad.movedim(axis, 0)
    padded = grad.new_zeros(n + 4, *grad.shape[1:])
    for i, weight in enumerate((1, 4, 6, 4, 1)):
        padded[i : i + n : 2] += grad * (weight / 16)
    for outside in (-2, -1, n, n + 1):
        padded[DOWN.border(outside, n) + 2] += padded[outside + 2]
    return padded[2:-2].movedim(0, axis)
