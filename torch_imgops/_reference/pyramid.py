"""pyr_up and its adjoint in torch arithmetic."""

import torch
from torch import Tensor

# For size 2n+1, OpenCV repeats the last column, but the row before the last.
REPEATED_ROW, REPEATED_COLUMN = -2, -1


def even_and_odd(before: Tensor, x: Tensor, after: Tensor) -> list[Tensor]:
    """Integers come back times 8. Floats are scaled first, so that large values stay finite."""
    if x.is_floating_point():
        return [(before * 0.125 + after * 0.125) + x * 0.75, x * 0.5 + after * 0.5]
    return [before + after + x * 6, (x + after) * 4]


def rounded(total: Tensor, half_even: bool) -> Tensor:
    if total.is_floating_point():
        return total
    return (total + (31 + ((total >> 6) & 1) if half_even else 32)) >> 6


def upsampled(
    input: Tensor, size: tuple[int, int], dim: tuple[int, int], half_even: bool
) -> Tensor:
    total = _upsample_axis(input.to(accumulator(input.dtype)), dim[1], size[1], REPEATED_COLUMN)
    total = _upsample_axis(total, dim[0], size[0], REPEATED_ROW)
    return rounded(total, half_even).to(input.dtype)


def upsampling_adjoint(grad: Tensor, input_size: tuple[int, int], dim: tuple[int, int]) -> Tensor:
    total = grad.to(accumulator(grad.dtype))
    total = _adjoint_axis(total, dim[0], input_size[0], REPEATED_ROW)
    return _adjoint_axis(total, dim[1], input_size[1], REPEATED_COLUMN).to(grad.dtype)


def accumulator(dtype: torch.dtype) -> torch.dtype:
    if dtype.is_floating_point:
        return torch.promote_types(dtype, torch.float32)
    return {1: torch.int16, 2: torch.int32, 4: torch.int64}[dtype.itemsize]


def _upsample_axis(x: Tensor, axis: int, size: int, repeated: int) -> Tensor:
    n = x.shape[axis]
    padded = torch.cat([x.narrow(axis, min(1, n - 1), 1), x, x.narrow(axis, n - 1, 1)], axis)
    halves = even_and_odd(padded.narrow(axis, 0, n), x, padded.narrow(axis, 2, n))
    doubled = torch.stack(halves, axis + 1).flatten(axis, axis + 1)
    if size > 2 * n:
        return torch.cat([doubled, doubled.narrow(axis, repeated, 1)], axis)
    return doubled.narrow(axis, 0, size)


def _adjoint_axis(grad: Tensor, axis: int, n: int, repeated: int) -> Tensor:
    """The steps of `_upsample_axis` backwards: what it copied is summed."""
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
