"""Whole pyramids, one step at a time."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from .._core.allocation import allocate_beside
from .._core.calls import CollapseCall, PyramidCall, PyramidGradientCall
from .._core.images import halved, image_size, level_layouts, resized
from .steps import Steps, divided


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


def pyramid_gradient(steps: Steps, out: Tensor, call: PyramidGradientCall) -> None:
    gradient_of_image(steps, out, call.grads, of_bands=call.of_bands)


def collapse_gradient(steps: Steps, levels: list[Tensor], call: PyramidCall) -> None:
    for fine, coarse in pairwise([call.input, *levels]):
        steps.up_adjoint(coarse, fine)


def gradient_of_image(
    steps: Steps,
    out: Tensor,
    grads: Sequence[Tensor],
    masks: Sequence[Tensor] = (),
    *,
    of_bands: bool,
) -> Tensor:
    """Return the image's gradient, from those of its levels, bands or (with ``masks``) means."""
    own, *upper = grads
    if not upper:
        return out.copy_(own)
    coarse = upper[0]
    if upper[1:]:
        coarse = gradient_of_image(
            steps, next_level(steps, out), upper, masks[1:], of_bands=of_bands
        )
    if of_bands:
        steps.up_adjoint(gathered := next_level(steps, out), own)
        coarse = torch.sub(coarse, gathered, out=gathered)
    steps.down_adjoint(out, divided(coarse, masks[1]) if masks else coarse)
    return (out.mul_(masks[0]) if masks else out).add_(own)


def next_level(steps: Steps, fine: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    return resized(fine, steps.dim, halved(image_size(fine, steps.dim)), dtype)


def float_levels(steps: Steps, image: Tensor, count: int, dtype: torch.dtype) -> list[Tensor]:
    """Return a Gaussian pyramid, whose level 0 is the image in its own dtype."""
    layouts = level_layouts(image, steps.dim, range(1, count), dtype)
    levels = [image, *allocate_beside(image, layouts)]
    for fine, coarse in pairwise(levels):
        steps.down(coarse, fine)
    return levels


def bands_in_place(steps: Steps, level: Tensor, count: int) -> Iterator[Tensor]:
    """Yield the Laplacian levels of a float image. Each overwrites its Gaussian level."""
    for _ in range(count - 1):
        band, level = level, next_level(steps, level)
        steps.down(level, band)
        steps.subtract(band, level, band)
        yield band
    yield level
