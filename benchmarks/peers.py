"""What a skilled user would write in torch. Images are (N, C, H, W), in either memory format."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

_peer_numbers = itertools.count()


def compiled(
    function: Callable[..., Any], *, flat: bool = False, search: bool = False, tuned: bool = True
) -> Any:
    """Specialised to one shape, as is fastest. Compiles on its first call.

    ``flat`` keeps Inductor from tiling in two dimensions, which can make a gather several times
    slower. ``search`` tunes each kernel's block size step by step, which is slow to compile. A
    whole network is not ``tuned`` at all, as is torch's default.
    """
    options: dict[str, Any] = {"max_autotune_pointwise": tuned, "coordinate_descent_tuning": search}
    if flat:
        options |= {"triton.max_tiles": 1, "triton.coalesce_tiling_analysis": False}

    # Dynamo counts recompiles for each code object, so every peer gets one of its own.
    def call(*args: Any) -> Any:
        return function(*args)

    call.__code__ = call.__code__.replace(co_name=f"peer_{next(_peer_numbers)}")
    return torch.compile(call, dynamic=False, fullgraph=True, options=options)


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


def shuffle_pyr_up(like: Tensor) -> Callable[[Tensor], Tensor]:
    """A 3x3 convolution for each of the four output phases, then a pixel shuffle."""
    dtype = _gaussian(like).dtype
    taps = torch.tensor([[1, 6, 1], [0, 4, 4]], dtype=dtype, device=like.device) / 8
    phases = taps[:, None, :, None] * taps[None, :, None, :]
    weight = phases.view(4, 1, 3, 3).repeat(like.shape[1], 1, 1, 1)

    def pyr_up(x: Tensor) -> Tensor:
        padded = F.pad(x.to(dtype), (1, 1, 1, 1), mode="reflect")
        padded[:, :, -1] = padded[:, :, -2]
        padded[..., -1] = padded[..., -2]
        y = F.conv2d(padded, weight, groups=x.shape[1])
        return F.pixel_shuffle(y if x.is_floating_point() else y.add_(0.5).to(x.dtype), 2)

    return pyr_up


def conv_pyr_down(like: Tensor) -> Callable[[Tensor], Tensor]:
    weight = _gaussian(like)

    def pyr_down(x: Tensor) -> Tensor:
        y = _blur(x.to(weight.dtype), weight, stride=2)
        return y if x.is_floating_point() else y.add_(0.5).to(x.dtype)

    return pyr_down


def separable(x: Tensor, along: Callable[[Tensor, int], Tensor], shift: int = 6) -> Tensor:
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

    return separable(x, upsample)


def sliced_pyr_down(x: Tensor) -> Tensor:
    def halve(y: Tensor, axis: int) -> Tensor:
        n = y.shape[axis]
        ends = [y.narrow(axis, i, 1) for i in (2, 1, n - 2, n - 3)]
        padded = torch.cat([*ends[:2], y, *ends[2:]], axis)
        a, b, c, d, e = (padded[(*[slice(None)] * axis, slice(i, i + n, 2))] for i in range(5))
        return (a + e).add_(b + d, alpha=4).add_(c, alpha=6)

    return separable(x, halve, shift=8)


def bands(
    x: Tensor, count: int, down: Callable[[Tensor], Tensor], up: Callable[[Tensor], Tensor]
) -> list[Tensor]:
    """That many Laplacian bands, and the low-pass."""
    levels = []
    for _ in range(count):
        coarse = down(x)
        levels.append(x - up(coarse)[..., : x.shape[-2], : x.shape[-1]])
        x = coarse
    return [*levels, x]


def collapse(levels: Sequence[Tensor], up: Callable[[Tensor], Tensor]) -> Tensor:
    image = levels[-1]
    for band in levels[-2::-1]:
        image = band + up(image)[..., : band.shape[-2], : band.shape[-1]]
    return image


class LossForm(NamedTuple):
    """The options of `torch_imgops.laplacian_loss`. A mask is bool, of shape (N, 1, H, W)."""

    mask: Tensor | None = None
    penalty: str = "l1"
    reduction: str = "mean"

    def size(self, band: Tensor) -> Tensor:
        if self.penalty == "charbonnier":
            return (band.square() + 1e-6).sqrt()
        return band.abs() if self.penalty == "l1" else band.square()

    def masked(self, x: Tensor, level: int) -> Tensor:
        return x if self.mask is None else x * self.mask[..., :: 2**level, :: 2**level]

    def divisor(self, band: Tensor, level: int) -> Any:
        if self.mask is None:
            return band[0].numel() if self.reduction == "none" else band.numel()
        return self._sum(self.mask[..., :: 2**level, :: 2**level]).clamp(min=1) * band.shape[1]

    def mean(self, band: Tensor, level: int) -> Any:
        if self.mask is None:
            return self.size(band).mean((1, 2, 3) if self.reduction == "none" else None)
        return self._sum(self.masked(self.size(band), level)) / self.divisor(band, level)

    def _sum(self, x: Tensor) -> Tensor:
        return x.sum((1, 2, 3) if self.reduction == "none" else None)


def conv_loss(like: Tensor, form: LossForm) -> Callable[[Tensor, Tensor], Tensor]:
    """The usual five-band loss: a pyramid of each image, blurred in full and then subsampled."""
    weight, up = _gaussian(like), conv_pyr_up(like)

    def loss(a: Tensor, b: Tensor) -> Tensor:
        both = (bands(x, 5, lambda y: _blur(y, weight)[..., ::2, ::2], up)[:5] for x in (a, b))
        pairs = enumerate(zip(*both, strict=True))
        return torch.stack([form.mean(x - y, i) for i, (x, y) in pairs]).sum(0)

    return loss


def one_pyramid_loss(like: Tensor, form: LossForm) -> Callable[[Tensor, Tensor], Tensor]:
    """The same from one pyramid, of the difference, with the quickest eager filters."""
    down, up = conv_pyr_down(like), shuffle_pyr_up(like)

    def loss(a: Tensor, b: Tensor) -> Tensor:
        levels = enumerate(bands(a - b, 5, down, up)[:5])
        return torch.stack([form.mean(x, i) for i, x in levels]).sum(0)

    return loss


def valid_pixels_loss(like: Tensor, mask: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    """The five-band loss over the means of the valid pixels. Each step may bring a new mask."""
    down, up, mask_down = conv_pyr_down(like), shuffle_pyr_up(like), conv_pyr_down(like[:, :1])

    def loss(a: Tensor, b: Tensor) -> Tensor:
        sums = fine = (a - b).where(mask, 0)
        weight, terms = mask.to(a.dtype), []
        for _ in range(5):
            sums, coarse_weight = down(sums), mask_down(weight)
            coarse = sums / coarse_weight.where(coarse_weight != 0, 1)
            band = fine - up(coarse)[..., : fine.shape[-2], : fine.shape[-1]]
            terms.append((band.abs() * weight).sum() / weight.sum().clamp(min=1e-30))
            fine, weight = coarse, coarse_weight
        return torch.stack(terms).sum() / a.shape[1]

    return loss


def eager_filters(name: str, like: Tensor) -> dict[str, Callable[[Tensor], Tensor]]:
    """Every eager form of pyr_up or pyr_down. Which is quickest depends on the dtype and device."""
    if name == "pyr_down":
        return {"eager: slices": sliced_pyr_down, "eager: conv": conv_pyr_down(like)}
    return {
        "eager: slices": sliced_pyr_up,
        "eager: conv": conv_pyr_up(like),
        "eager: shuffle": shuffle_pyr_up(like),
    }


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
