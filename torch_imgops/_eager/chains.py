"""Whole pyramids, one step at a time."""

from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor

from .._core.calls import CollapseCall, PyramidCall
from .._core.images import halved, image_size, resized
from .steps import Steps


def gaussian(steps: Steps, levels: list[Tensor], call: PyramidCall) -> None:
    for fine, coarse in pairwise([call.input, *levels]):
        steps.down(coarse, fine)


def laplacian(steps: Steps, levels: list[Tensor], call: PyramidCall) -> None:
    fine = call.input
    for band, following in pairwise(levels):
        is_result = following is levels[-1] and following.dtype == fine.dtype
        coarse = following if is_result else torch.empty_like(following, dtype=fine.dtype)
        steps.down(coarse, fine)
        steps.subtract(band, coarse, fine)
        fine = coarse
    levels[-1].copy_(fine)


def collapse(steps: Steps, out: Tensor, call: CollapseCall) -> None:
    image = call.pyramid[-1].to(dtype := call.compute)
    for level in reversed(range(len(call.pyramid) - 1)):
        band, coarse = call.pyramid[level], image
        image = resized(out, steps.dim, image_size(band, steps.dim), dtype) if level else out
        steps.add(image, coarse, band.to(dtype))


def downsampled(steps: Steps, fine: Tensor, dtype: torch.dtype) -> Tensor:
    steps.down(coarse := resized(fine, steps.dim, halved(image_size(fine, steps.dim)), dtype), fine)
    return coarse


def bands_in_place(steps: Steps, level: Tensor, count: int) -> Iterator[Tensor]:
    """The Laplacian levels of a float image. Each overwrites its Gaussian level."""
    for _ in range(count - 1):
        band, level = level, downsampled(steps, level, level.dtype)
        steps.subtract(band, level, band)
        yield band
    yield level
