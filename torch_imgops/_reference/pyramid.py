"""pyr_up in torch arithmetic."""

import torch
from torch import Tensor


def upsampled(
    input: Tensor, size: tuple[int, int], dim: tuple[int, int], half_even: bool
) -> Tensor:
    total = input.to(_accumulator(input.dtype))
    # For size 2n+1, OpenCV repeats the last column, but the row before the last.
    total = _upsample_axis(total, dim[1], size[1], repeat_from_end=1)
    total = _upsample_axis(total, dim[0], size[0], repeat_from_end=2)
    if not total.is_floating_point():
        total = (total + (31 + ((total >> 6) & 1) if half_even else 32)) >> 6
    return total.to(input.dtype)


def _accumulator(dtype: torch.dtype) -> torch.dtype:
    if dtype.is_floating_point:
        return torch.promote_types(dtype, torch.float32)
    return {1: torch.int16, 2: torch.int32, 4: torch.int64}[dtype.itemsize]


def _upsample_axis(x: Tensor, axis: int, size: int, repeat_from_end: int) -> Tensor:
    """Integers come back times 8. Floats are scaled first, so that large values stay finite."""
    n = x.shape[axis]
    padded = torch.cat([x.narrow(axis, min(1, n - 1), 1), x, x.narrow(axis, n - 1, 1)], axis)
    before, after = padded.narrow(axis, 0, n), padded.narrow(axis, 2, n)
    if x.is_floating_point():
        even, odd = (before * 0.125 + after * 0.125) + x * 0.75, x * 0.5 + after * 0.5
    else:
        even, odd = before + after + x * 6, (x + after) * 4
    doubled = torch.stack([even, odd], axis + 1).flatten(axis, axis + 1)
    if size > 2 * n:
        return torch.cat([doubled, doubled.narrow(axis, 2 * n - repeat_from_end, 1)], axis)
    return doubled.narrow(axis, 0, size)
