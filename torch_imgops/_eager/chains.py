"""Whole pyramids, one step at a time."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from .._checks.images import halved, image_size, resized
from .._runtime.backend import Dim
from .steps import Steps


def gaussian(steps: Steps, dim: Dim, *tensors: Tensor) -> None:
    *levels, input = tensors
    for fine, coarse in pairwise([input, *levels]):
        steps.down(dim, coarse, fine)


def laplacian(steps: Steps, dim: Dim, *tensors: Tensor) -> None:
    *levels, fine = tensors
    for band, following in pairwise(levels):
        is_result = following is levels[-1] and following.dtype == fine.dtype
        coarse = following if is_result else torch.empty_like(following, dtype=fine.dtype)
        steps.down(dim, coarse, fine)
        steps.subtract(dim, band, coarse, fine)
        fine = coarse
    levels[-1].copy_(fine)


def collapse(
    steps: Steps, dim: Dim, dtype: torch.dtype, out: Tensor, pyramid: Sequence[Tensor]
) -> None:
    image = pyramid[-1].to(dtype)
    for level in reversed(range(len(pyramid) - 1)):
        band, coarse = pyramid[level], image
        image = resized(out, dim, image_size(band, dim), dtype) if level else out
        steps.add(dim, image, coarse, band.to(dtype))


def downsampled(steps: Steps, dim: Dim, fine: Tensor, dtype: torch.dtype) -> Tensor:
    steps.down(dim, coarse := resized(fine, dim, halved(image_size(fine, dim)), dtype), fine)
    return coarse


def bands_in_place(steps: Steps, dim: Dim, level: Tensor, count: int) -> Iterator[Tensor]:
    """The Laplacian levels of a float image. Each overwrites its Gaussian level."""
    for _ in range(count - 1):
        band, level = level, downsampled(steps, dim, level, level.dtype)
        steps.subtract(dim, band, level, band)
        yield band
    yield level
