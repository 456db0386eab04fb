"""Whole pyramids in torch arithmetic, one filter at a time."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from .._checks.images import halved, image_size, resized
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
        convert_into(out, image)


def convert_into(out: Tensor, image: Tensor) -> None:
    for piece, values in pieces.elementwise(wide_accumulator(image.dtype), out, image):
        piece.copy_(convert(values, out.dtype))


def downsampled(fine: Tensor, dim: Dim, dtype: torch.dtype) -> Tensor:
    coarse = resized(fine, dim, halved(image_size(fine, dim)), dtype)
    downsample(coarse, fine, dim, half_even=False)
    return coarse


def upsampled(coarse: Tensor, like: Tensor, dim: Dim) -> Tensor:
    upsample(up := torch.empty_like(like), coarse, dim, half_even=False)
    return up


def bands_in_place(level: Tensor, count: int, dim: Dim) -> Iterator[Tensor]:
    """The Laplacian levels of a float image. Each overwrites its Gaussian level."""
    for _ in range(count - 1):
        band, level = level, downsampled(level, dim, level.dtype)
        yield band.sub_(upsampled(level, band, dim))
    yield level
