"""Whole pyramids in torch arithmetic, one filter at a time."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from .._checks.images import image_size, resized
from .._runtime.backend import Dim
from . import pieces
from .conversions import convert
from .resampling import downsample, upsample
from .weights import added, wide_accumulator


def upsample_and_add(out: Tensor, input: Tensor, base: Tensor, dim: Dim, *, subtract: bool) -> None:
    upsample(out, input, dim, half_even=False)
    for up, fine in pieces.elementwise(wide_accumulator(out.dtype), out, base):
        up.copy_(added(fine, up, out.dtype, subtract=subtract))


def gaussian(*tensors: Tensor, dim: Dim) -> None:
    *levels, input = tensors
    for fine, coarse in pairwise([input, *levels]):
        downsample(coarse, fine, dim, half_even=False)


def laplacian(*tensors: Tensor, dim: Dim) -> None:
    *levels, fine = tensors
    for band, following in pairwise(levels):
        is_result = following is levels[-1] and following.dtype == fine.dtype
        coarse = following if is_result else torch.empty_like(following, dtype=fine.dtype)
        downsample(coarse, fine, dim, half_even=False)
        upsample_and_add(band, coarse, fine, dim, subtract=True)
        fine = coarse
    levels[-1].copy_(fine)


def collapse(out: Tensor, pyramid: Sequence[Tensor], dim: Dim, dtype: torch.dtype) -> None:
    image = pyramid[-1].to(dtype)
    for level in reversed(range(len(pyramid) - 1)):
        band, coarse = pyramid[level], image
        is_result = level == 0 and out.dtype == dtype
        image = out if is_result else resized(out, dim, image_size(band, dim), dtype)
        upsample_and_add(image, coarse, band.to(dtype), dim, subtract=False)
    if image is not out:
        for piece, values in pieces.elementwise(wide_accumulator(dtype), out, image):
            piece.copy_(convert(values, out.dtype))
