"""The loss's penalties and masks, which its definition and the back ends share."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

_SMALLEST = {dtype: torch.finfo(dtype).tiny for dtype in (torch.float32, torch.float64)}


class Penalty(NamedTuple):
    """Each takes a band and ``eps``."""

    value: Callable[[Tensor, float], Tensor]
    value_in_place: Callable[[Tensor, float], Tensor]
    derivative: Callable[[Tensor, float], Tensor]


def eps_squared(eps: float, dtype: torch.dtype) -> float:
    """If it underflowed, Charbonnier's derivative at 0 would be NaN."""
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


def decimated(mask: Tensor, dim: Sequence[int]) -> Tensor:
    """A view of the next level's mask. It must have the image's rank."""
    cuts = [slice(None)] * mask.dim()
    cuts[dim[0]] = cuts[dim[1]] = slice(None, None, 2)
    return mask[tuple(cuts)]


def pixel_sums(x: Tensor, dim: Sequence[int], per_sample: bool) -> Tensor:
    """The sum of all of ``x``, or that of each entry of its first axis.

    On a CPU, torch keeps a sum's error small only along one axis, or one dense run of memory. The
    short runs of an expanded or decimated mask are added one by one, which can lose 2%.
    """
    if x.is_cpu:
        x = x.sum(dim[0], keepdim=True).sum(dim[1], keepdim=True)
    return x.sum(list(range(1, x.dim()))) if per_sample else x.sum()
