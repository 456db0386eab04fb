"""What a skilled user would write in torch. Images are (N, C, H, W), in either memory format."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor


def compiled(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Specialised to one shape, as is fastest. Compiles on its first call."""
    return torch.compile(function, dynamic=False, fullgraph=True)


def memory_format(x: Tensor) -> torch.memory_format:
    return torch.contiguous_format if x.is_contiguous() else torch.channels_last


def _gaussian(like: Tensor) -> Tensor:
    dtype = like.dtype if like.is_floating_point() else torch.float32
    taps = torch.tensor([1, 4, 6, 4, 1], dtype=dtype, device=like.device) / 16
    return torch.outer(taps, taps).repeat(like.shape[1], 1, 1, 1)


def _blur(x: Tensor, weight: Tensor, stride: int = 1) -> Tensor:
    padded = F.pad(x, (2, 2, 2, 2), mode="reflect")
    return F.conv2d(padded, weight, stride=stride, groups=x.shape[1])


def conv_pyr_up(like: Tensor) -> Callable[[Tensor], Tensor]:
    """The usual recipe: insert zeros, pad by reflection, convolve each channel."""
    weight = 4 * _gaussian(like)
    dtype = weight.dtype

    def pyr_up(x: Tensor) -> Tensor:
        n, c, h, w = x.shape
        spread = torch.empty(
            (n, c, 2 * h, 2 * w), dtype=dtype, device=x.device, memory_format=memory_format(x)
        ).zero_()
        spread[..., ::2, ::2] = x
        y = _blur(spread, weight)
        return y if x.is_floating_point() else y.add_(0.5).to(x.dtype)

    return pyr_up


def conv_pyr_down(like: Tensor) -> Callable[[Tensor], Tensor]:
    weight = _gaussian(like)

    def pyr_down(x: Tensor) -> Tensor:
        y = _blur(x.to(weight.dtype), weight, stride=2)
        return y if x.is_floating_point() else y.add_(0.5).to(x.dtype)

    return pyr_down


def _separable(x: Tensor, along: Callable[[Tensor, int], Tensor], shift: int = 6) -> Tensor:
    interleaved = not x.is_contiguous()
    y, rows = (x.permute(0, 2, 3, 1), 1) if interleaved else (x, 2)
    integer = torch.int16 if shift == 6 else torch.int32
    y = along(along(y.float() if y.is_floating_point() else y.to(integer), rows + 1), rows)
    y = y / (1 << shift) if y.is_floating_point() else (y + (1 << shift - 1)) >> shift
    y = y.to(x.dtype)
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


def sliced_pyr_down(x: Tensor) -> Tensor:
    def halve(y: Tensor, axis: int) -> Tensor:
        n = y.shape[axis]
        ends = [y.narrow(axis, i, 1) for i in (2, 1, n - 2, n - 3)]
        padded = torch.cat([*ends[:2], y, *ends[2:]], axis)
        a, b, c, d, e = (padded[(*[slice(None)] * axis, slice(i, i + n, 2))] for i in range(5))
        return (a + e).add_(b + d, alpha=4).add_(c, alpha=6)

    return _separable(x, halve, shift=8)


def bands(
    x: Tensor, count: int, down: Callable[[Tensor], Tensor], up: Callable[[Tensor], Tensor]
) -> list[Tensor]:
    """That many Laplacian bands, and the low-pass. Sides must stay even."""
    levels = []
    for _ in range(count):
        coarse = down(x)
        levels.append(x - up(coarse))
        x = coarse
    return [*levels, x]


def conv_loss(like: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    """The usual five-band loss: a pyramid of each image, blurred in full and then subsampled."""
    weight, up = _gaussian(like), conv_pyr_up(like)

    def loss(a: Tensor, b: Tensor) -> Tensor:
        both = (bands(x, 5, lambda y: _blur(y, weight)[..., ::2, ::2], up)[:5] for x in (a, b))
        return torch.stack([F.l1_loss(*pair) for pair in zip(*both, strict=True)]).sum()

    return loss


def sliced_loss(a: Tensor, b: Tensor) -> Tensor:
    """The same from one pyramid, of the difference."""
    levels = bands(a - b, 5, sliced_pyr_down, sliced_pyr_up)
    return torch.stack([band.abs().mean() for band in levels[:5]]).sum()


def absdiff(a: Tensor, b: Tensor) -> Tensor:
    if a.is_floating_point():
        return (a - b).abs()
    return torch.maximum(a, b).sub_(torch.minimum(a, b))


def maximum(a: Tensor, b: Tensor) -> Tensor:
    return torch.maximum(a, b)


def inference_absdiff(a: Tensor, b: Tensor) -> Tensor:
    """The quickest exact form for each dtype, where no gradient is needed."""
    if a.is_floating_point():
        return (a - b).abs_()
    if a.dtype == torch.uint8:
        return absdiff(a, b)
    return a.int().sub_(b.int()).abs_().clamp_(max=torch.iinfo(a.dtype).max).to(a.dtype)


def inference_maximum(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype == torch.uint16:
        return a.int().clamp_(min=b.int()).to(a.dtype)
    return maximum(a, b)
