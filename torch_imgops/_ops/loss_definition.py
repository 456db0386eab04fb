"""The Laplacian loss in terms of other ops, which autograd differentiates."""

import math
from collections.abc import Iterable
from itertools import pairwise

import torch
from torch import Tensor

from .._core.calls import FusedLossCall, PyramidCall
from .._core.images import with_rank
from .._core.penalties import PENALTIES, WIDE_MASKS, as_divisor, decimated, pixel_sums, rescaled
from .._core.symbolic import is_certainly, is_for_another_runtime
from .filters import up_add
from .holes import valid_means
from .pyramids import define_laplacian

_BandsAndMasks = Iterable[tuple[Tensor, Tensor]]


def loss_of_difference(difference: Tensor, call: FusedLossCall) -> Tensor:
    """Return the loss, given the call's ``input - target``."""

    def total(x: Tensor) -> Tensor:
        # ONNX Runtime adds one term after another, which loses 3% of a 4K frame in float32.
        wide = x.double() if is_for_another_runtime() else x
        sums = pixel_sums(wide, call.dim, per_sample).to(x.dtype)
        # This keeps one axis, since a 0-d tensor times a Python number gets a float64 tangent.
        return sums if per_sample else sums[None]

    per_sample, value, eps = call.reduction == "none", PENALTIES[call.penalty].value, call.eps
    pyramid, terms = PyramidCall(difference, len(call.weights), **call.filtering), []
    if call.mask is None:
        for weight, band in zip(call.weights, define_laplacian(pyramid), strict=True):
            # torch 2.9 gets `mean` wrong for a DTensor of uneven shards, so this divides a sum.
            terms.append(weight * total(value(band, eps)) / math.prod(band.shape[per_sample:]))
    else:
        mask, dtype = with_rank(call.mask, difference.dim()), difference.dtype
        mask = rescaled(mask, peak_of(mask, call.reduction), dtype).to(dtype)
        levels = _MASK_MODES[call.mask_mode](pyramid, mask)
        for weight, (band, own) in zip(call.weights, levels, strict=True):
            count = total(own.expand(band.shape))  # in inference mode, DTensor fails at expand_as
            mean = total(value(band, eps) * own) / as_divisor(count)
            # A Python float here would make compiled autograd trace twice, or in torch 2.11 fail.
            terms.append(torch.full_like(mean, weight) * mean)
    loss = sum(terms[1:], terms[0])
    return loss if per_sample else loss.sum()


def peak_of(mask: Tensor, reduction: str) -> Tensor | None:
    """Return the mask's greatest value for each loss, or None if it needs no rescaling.

    The mask must have the image's rank, which the result keeps.
    """
    if mask.dtype not in WIDE_MASKS or is_certainly(mask.numel() == 0):
        return None
    # Our own amax would compile several more kernels for random crops.
    return mask.detach().amax(tuple(range(reduction == "none", mask.dim())), keepdim=True)


def _of_valid_pixels(call: PyramidCall, mask: Tensor) -> _BandsAndMasks:
    """Return each band of the valid pixels' means, with its mask. No hole's edge is in a band."""
    mask = mask.where(mask >= 0, torch.nan)  # raising an error would wait for the GPU
    means, masks = valid_means(call, mask)
    bands = [up_add(coarse, fine, call, subtract=True) for fine, coarse in pairwise(means)]
    return zip([*bands, means[-1]], masks, strict=True)


def _of_all_pixels(call: PyramidCall, mask: Tensor) -> _BandsAndMasks:
    for band in define_laplacian(call):
        yield band.where(mask != 0, 0), mask
        mask = decimated(mask, call.dim)


_MASK_MODES = {"valid": _of_valid_pixels, "sampled": _of_all_pixels}
