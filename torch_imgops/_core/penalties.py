"""The loss's penalties and masks, which its definition and the back ends share."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

_SMALLEST = {dtype: torch.finfo(dtype).tiny for dtype in (torch.float32, torch.float64)}
# Of each float type, the largest n for which 2**n and 2**-n are both normal numbers.
_WIDEST_EXPONENT = {torch.float32: 126, torch.float64: 1022}
# Masks of these types can reach either end of float32's range, so they are rescaled.
WIDE_MASKS = torch.bfloat16, torch.float32, torch.float64
# A level counts as empty if its rescaled mask sums to less. The reciprocal could overflow.
LEAST_MASK_SUM = 2.0**-100


class Penalty(NamedTuple):
    """A penalty's functions, each of a band and ``eps``."""

    value: Callable[[Tensor, float], Tensor]
    value_in_place: Callable[[Tensor, float], Tensor]
    derivative: Callable[[Tensor, float], Tensor]


def eps_squared(eps: float, dtype: torch.dtype) -> float:
    """Return the square, kept from underflow, which would make Charbonnier's derivative NaN."""
    return max(eps * eps, _SMALLEST[dtype])


def _charbonnier(band: Tensor, eps: float) -> Tensor:
    return (band * band + eps_squared(eps, band.dtype)).sqrt()


PENALTIES = {
    "l1": Penalty(
        lambda band, _: band.abs(), lambda band, _: band.abs_(), lambda band, _: band.sign()
    ),
    "l2": Penalty(
        lambda band, _: band * band, lambda band, _: band.mul_(band), lambda band, _: band + band
    ),
    "charbonnier": Penalty(
        _charbonnier,
        lambda band, eps: band.mul_(band).add_(eps_squared(eps, band.dtype)).sqrt_(),
        lambda band, eps: band / _charbonnier(band, eps),
    ),
}


def derivative_dtype(penalty: str, dtype: torch.dtype) -> torch.dtype:
    return torch.int8 if penalty == "l1" else dtype


def rescaled(mask: Tensor, peak: Tensor | None, dtype: torch.dtype) -> Tensor:
    """Return the mask in ``dtype``, times a power of two that brings its ``peak`` near to 1.

    That changes no bit of an ordinary loss, and keeps the products, the sums and their reciprocals
    in range for any other. With no peak, the mask is returned as it is.
    """
    if peak is None:
        return mask
    wide = torch.promote_types(mask.dtype, dtype)
    exponent = peak.to(wide).log2().floor().clamp(-_WIDEST_EXPONENT[wide], _WIDEST_EXPONENT[wide])
    return (mask.to(wide) * torch.pow(2.0, -exponent)).to(dtype)


def as_divisor(mask_sum: Tensor) -> Tensor:
    """Return a level's sum of its mask, or infinity if it is empty, which makes its mean 0."""
    return mask_sum.masked_fill(mask_sum.abs() < LEAST_MASK_SUM, torch.inf)


def decimated(mask: Tensor, dim: Sequence[int]) -> Tensor:
    """Return a view of the next level's mask. It must have the image's rank."""
    cuts = [slice(None)] * mask.dim()
    cuts[dim[0]] = cuts[dim[1]] = slice(None, None, 2)
    return mask[tuple(cuts)]


def pixel_sums(x: Tensor, dim: Sequence[int], per_sample: bool) -> Tensor:
    """Return the sum of all of ``x``, or that of each entry of its first axis.

    On a CPU, torch keeps a sum's error small only along one axis, or one dense run of memory. The
    short runs of an expanded or decimated mask are added one by one, which can lose 2%.
    """
    if x.is_cpu:
        x = x.sum(dim[0], keepdim=True).sum(dim[1], keepdim=True)
    return x.sum(list(range(1, x.dim()))) if per_sample else x.sum()
