"""The Laplacian loss in terms of other ops, which autograd differentiates."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from .._checks.symbolic import is_exporting_to_onnx
from .._eager.penalties import PENALTIES, decimated, pixel_sums
from .bands import PYR_UP_ADD
from .filters import Size
from .pyramids import GAUSSIAN_PYRAMID, define_laplacian

Weights = Sequence[float]
_BandsAndMasks = Iterable[tuple[Tensor, Tensor]]


def loss_of_difference(
    difference: Tensor,
    mask: Tensor | None,
    weights: Weights,
    eps: float,
    dim: Size,
    penalty: str,
    reduction: str,
    mask_mode: str,
) -> Tensor:
    def total(x: Tensor) -> Tensor:
        # ONNX Runtime adds one term after another, which loses 3% of a 4K frame in float32.
        sums = pixel_sums(x.double() if is_exporting_to_onnx() else x, dim, per_sample).to(x.dtype)
        # This keeps one axis, since a 0-d tensor times a Python number gets a float64 tangent.
        return sums if per_sample else sums[None]

    per_sample, value, terms = reduction == "none", PENALTIES[penalty].value, []
    if mask is None:
        bands = define_laplacian(difference, len(weights), dim)
        for weight, band in zip(weights, bands, strict=True):
            # torch 2.9 gets `mean` wrong for a DTensor of uneven shards, so this divides a sum.
            terms.append(weight * total(value(band, eps)) / math.prod(band.shape[per_sample:]))
    else:
        mask = mask.to(difference.dtype)
        for _ in range(difference.dim() - mask.dim()):  # torch 2.9 cannot shard an empty index
            mask = mask.unsqueeze(0)
        levels = _MASK_MODES[mask_mode](difference, mask, len(weights), dim)
        for weight, (band, own) in zip(weights, levels, strict=True):
            count = total(own.expand(band.shape))  # in inference mode, DTensor fails at expand_as
            mean = total(value(band, eps) * own) / count.where(count != 0, 1)
            # A Python float here would make compiled autograd trace twice, or in torch 2.11 fail.
            terms.append(torch.full_like(mean, weight) * mean)
    loss = sum(terms[1:], terms[0])
    return loss if per_sample else loss.sum()


def _of_valid_pixels(difference: Tensor, mask: Tensor, levels: int, dim: Size) -> _BandsAndMasks:
    """Each Gaussian level is the mean of the valid pixels alone, so a hole's edge is in no band."""
    mask = mask.where(mask >= 0, torch.nan)  # raising an error would wait for the GPU
    valid = difference.where(mask != 0, 0)
    sums, masks = (GAUSSIAN_PYRAMID(x, levels, dim=dim) for x in (valid * mask, mask))
    means = [valid, *(x / m.where(m != 0, 1) for x, m in zip(sums[1:], masks[1:], strict=True))]
    bands = [PYR_UP_ADD(coarse, fine, dim, subtract=True) for fine, coarse in pairwise(means)]
    return zip([*bands, means[-1]], masks, strict=True)


def _of_all_pixels(difference: Tensor, mask: Tensor, levels: int, dim: Size) -> _BandsAndMasks:
    for band in define_laplacian(difference, levels, dim):
        yield band.where(mask != 0, 0), mask
        mask = decimated(mask, dim)


_MASK_MODES = {"valid": _of_valid_pixels, "sampled": _of_all_pixels}
