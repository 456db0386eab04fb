"""The blends' arithmetic that keeps what has no weight out of a result, in torch.

Selecting takes a CPU several times as long as arithmetic, so it is skipped where all is finite.
"""

import math

import torch
from torch import Tensor

from .._core.blends import is_usable
from . import chunks


def _is_all_usable(x: Tensor) -> bool:
    """Return whether that is known. Only a CPU is asked, since a GPU would be waited for."""
    if not x.is_cpu:
        return False
    values = x.permute(chunks.slowest_first(x)).flatten() if x.dim() > 1 else x
    return math.isfinite(values.dot(values).item())  # this is quicker than their extremes


def _has_floats(a: Tensor, b: Tensor) -> bool:
    return a.is_floating_point() or b.is_floating_point()


def usable_difference(difference: Tensor, a: Tensor, b: Tensor, *usable: Tensor) -> Tensor:
    """Write ``a - b`` to a float tensor, or 0 where it is not usable, and return that.

    There it also clears any tensor of flags that it is given.
    """
    dtype = difference.dtype
    for chunk, first, second, *flags in chunks.elementwise(dtype, difference, a, b, *usable):
        torch.sub(first.to(dtype), second.to(dtype), out=chunk)
        if _has_floats(a, b) and not _is_all_usable(chunk):
            gaps = ~is_usable(chunk)
            for x in (chunk, *flags):
                x.masked_fill_(gaps, 0)
    return difference


def lerp(a: Tensor, b: Tensor, mask: Tensor, dtype: torch.dtype) -> Tensor:
    """Return the mix in that float dtype. Where the mask is 0 or 1, it is exactly that image."""
    first, second = a.to(dtype), b.to(dtype)
    mixed = first - (first - second).mul_(mask)
    if not _has_floats(a, b):
        return mixed
    if _is_all_usable(mixed):  # torch's own lerp is exact at both ends
        return mixed.lerp_(second, mask.to(dtype, copy=True).eq_(1))
    return first.where(mask == 0, second.where(mask == 1, mixed))


def weighted(bands: Tensor, weights: Tensor) -> Tensor:
    """Return the product, made in place. A weight of 0 gives 0 for a NaN too."""
    for chunk, factors in chunks.elementwise(bands.dtype, bands, weights):
        if not _is_all_usable(chunk.mul_(factors)):
            chunk.masked_fill_(factors == 0, 0)
    return bands
