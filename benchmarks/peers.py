"""What a skilled user would write in torch. Images are (N, C, H, W), in either memory format."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor


def compiled(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Specialised to one shape, as is fastest. Compiles on its first call."""
    return torch.compile(function, dynamic=False, fullgraph=True)


def _memory_format(x: Tensor) -> torch.memory_format:
    return torch.contiguous_format if x.is_contiguous() else torch.channels_last


def conv_pyr_up(like: Tensor) -> Callable[[Tensor], Tensor]:
    """The usual recipe: insert zeros, pad by reflection, convolve each channel."""
    dtype = like.dtype if like.is_floating_point() else torch.float32
    taps = torch.tensor([1, 4, 6, 4, 1], dtype=dtype, device=like.device) / 8
    weight = torch.outer(taps, taps).repeat(like.shape[1], 1, 1, 1)

    def pyr_up(x: Tensor) -> Tensor:
        n, c, h, w = x.shape
        spread = torch.empty(
            (n, c, 2 * h, 2 * w), dtype=dtype, device=x.device, memory_format=_memory_format(x)
        ).zero_()
        spread[..., ::2, ::2] = x
        y = F.conv2d(F.pad(spread, (2, 2, 2, 2), mode="reflect"), weight, groups=c)
        return y if x.is_floating_point() else y.add_(0.5).to(x.dtype)

    return pyr_up


def _separable(x: Tensor, upsample: Callable[[Tensor, int], Tensor]) -> Tensor:
    interleaved = not x.is_contiguous()
    y, rows = (x.permute(0, 2, 3, 1), 1) if interleaved else (x, 2)
    y = upsample(upsample(y.float() if y.is_floating_point() else y.short(), rows + 1), rows)
    y = (y / 64 if y.is_floating_point() else (y + 32) >> 6).to(x.dtype)
    return y.permute(0, 3, 1, 2) if interleaved else y


def sliced_pyr_up(x: Tensor) -> Tensor:
    """Even and odd outputs from shifted slices, then interleaved. Its backward needs no atomics."""

    def upsample(y: Tensor, axis: int) -> Tensor:
        n = y.shape[axis]
        padded = torch.cat([y.narrow(axis, 1, 1), y, y.narrow(axis, n - 1, 1)], axis)
        before, after = padded.narrow(axis, 0, n), padded.narrow(axis, 2, n)
        halves = [(before + after).add_(y, alpha=6), (y + after).mul_(4)]
        return torch.stack(halves, axis + 1).flatten(axis, axis + 1)

    return _separable(x, upsample)


def gather_pyr_up(x: Tensor) -> Tensor:
    """Each output gathers its own taps, which compiles to the fastest forward pass."""

    def upsample(y: Tensor, axis: int) -> Tensor:
        index = torch.arange(2 * y.shape[axis], device=y.device)
        taps = ((index // 2 + shift).abs().clamp(max=y.shape[axis] - 1) for shift in (-1, 0, 1))
        before, centre, after = (y.index_select(axis, tap) for tap in taps)
        is_even = (index % 2 == 0).view(-1, *[1] * (y.dim() - 1 - axis))
        return torch.where(is_even, before + after + 6 * centre, 4 * (centre + after))

    return _separable(x, upsample)


def absdiff(a: Tensor, b: Tensor) -> Tensor:
    if a.is_floating_point():
        return (a - b).abs()
    return torch.maximum(a, b).sub_(torch.minimum(a, b))


def maximum(a: Tensor, b: Tensor) -> Tensor:
    return torch.maximum(a, b)
