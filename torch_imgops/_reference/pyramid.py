"""pyr_up, pyr_down and their adjoints in torch arithmetic."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .formulas import saturate

# For size 2n+1, OpenCV repeats the last column, but the row before the last.
REPEATED_ROW, REPEATED_COLUMN = -2, -1


def even_and_odd(before: Tensor, x: Tensor, after: Tensor) -> list[Tensor]:
    """Integers come back times 8. Floats are scaled first, so that large values stay finite."""
    if x.is_floating_point():
        return [(before * 0.125 + after * 0.125) + x * 0.75, x * 0.5 + after * 0.5]
    return [before + after + x * 6, (x + after) * 4]


def rounded(total: Tensor, shift: int, half_even: bool) -> Tensor:
    """Divide an integer sum by ``2**shift``."""
    if total.is_floating_point():
        return total
    half = 1 << (shift - 1)
    return (total + (half - 1 + ((total >> shift) & 1) if half_even else half)) >> shift


def upsampled(
    input: Tensor, size: tuple[int, int], dim: tuple[int, int], half_even: bool
) -> Tensor:
    total = _upsample_axis(input.to(accumulator(input.dtype)), dim[1], size[1], REPEATED_COLUMN)
    total = _upsample_axis(total, dim[0], size[0], REPEATED_ROW)
    return rounded(total, 6, half_even).to(input.dtype)


def added(base: Tensor, up: Tensor, subtract: bool, result: torch.dtype) -> Tensor:
    base, up = (x.to(wide_accumulator(result)) for x in (base, up))
    return saturate(base - up if subtract else base + up, result)


def upsampling_adjoint(grad: Tensor, input_size: tuple[int, int], dim: tuple[int, int]) -> Tensor:
    total = grad.to(accumulator(grad.dtype))
    total = _adjoint_axis(total, dim[0], input_size[0], REPEATED_ROW)
    return _adjoint_axis(total, dim[1], input_size[1], REPEATED_COLUMN).to(grad.dtype)


def accumulator(dtype: torch.dtype) -> torch.dtype:
    if dtype.is_floating_point:
        return torch.promote_types(dtype, torch.float32)
    return {1: torch.int16, 2: torch.int32, 4: torch.int64}[dtype.itemsize]


def wide_accumulator(dtype: torch.dtype) -> torch.dtype:
    """Never int16, which pyr_down's sum can pass, and in which ONNX Runtime cannot clamp."""
    return torch.promote_types(accumulator(dtype), torch.int32)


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


def five_taps(taps: Sequence[Tensor]) -> Tensor:
    """Integers come back times 16."""
    if taps[2].is_floating_point():
        outer, inner = taps[0] * 0.0625 + taps[4] * 0.0625, taps[1] * 0.25 + taps[3] * 0.25
        return (outer + inner) + taps[2] * 0.375
    return (taps[0] + taps[4]) + (taps[1] + taps[3]) * 4 + taps[2] * 6


def downsampled(input: Tensor, dim: tuple[int, int], half_even: bool) -> Tensor:
    total = input.to(wide_accumulator(input.dtype))
    total = _downsample_axis(_downsample_axis(total, dim[1]), dim[0])
    return rounded(total, 8, half_even).to(input.dtype)


def downsampling_adjoint(grad: Tensor, input_size: tuple[int, int], dim: tuple[int, int]) -> Tensor:
    total = _spread_axis(grad.to(accumulator(grad.dtype)), dim[0], input_size[0])
    return _spread_axis(total, dim[1], input_size[1]).to(grad.dtype)


def _padding(n: int) -> dict[int, int]:
    """For the two positions beyond each end, the sample that is mirrored there."""
    return {i: max(n - 1 - abs(n - 1 - abs(i)), 0) for i in (-2, -1, n, n + 1)}


def _downsample_axis(x: Tensor, axis: int) -> Tensor:
    n = x.shape[axis]
    edges = [x.narrow(axis, i, 1) for i in _padding(n).values()]
    padded = torch.cat([*edges[:2], x, *edges[2:]], axis).movedim(axis, 0)
    return five_taps([padded[i : i + n : 2] for i in range(5)]).movedim(0, axis)


def _spread_axis(grad: Tensor, axis: int, n: int) -> Tensor:
    """The steps of `_downsample_axis` backwards."""
    grad = grad.movedim(axis, 0)
    padded = grad.new_zeros(n + 4, *grad.shape[1:])
    for i, weight in enumerate((1, 4, 6, 4, 1)):
        padded[i : i + n : 2] += grad * (weight / 16)
    for outside, mirrored in _padding(n).items():
        padded[mirrored + 2] += padded[outside + 2]
    return padded[2:-2].movedim(0, axis)
