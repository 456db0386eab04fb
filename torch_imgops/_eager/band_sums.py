"""The Laplacian loss and its gradient in torch arithmetic, a few whole images at a time."""

import math
from collections.abc import Sequence
from itertools import pairwise, zip_longest
from typing import Any

import torch
from torch import Tensor

from .._core.calls import FusedLossCall, LossGradientCall, LossResults
from .._core.images import Size, level_layouts, with_rank
from .._core.penalties import PENALTIES, as_divisor, decimated, pixel_sums, rescaled
from .chains import bands_in_place, float_levels, gradient_of_image
from .chunks import Region, broadcasting_part, whole_images
from .means import mean_levels
from .steps import Steps


def loss(steps: Steps, results: list[Tensor], call: FusedLossCall) -> None:
    (loss, derivatives, coarse_grad, reciprocal, coarse_mask), dim = (
        LossResults(*results),
        steps.dim,
    )
    a, b, weights, eps, is_kept = call.input, call.target, call.weights, call.eps, call.for_backward
    levels, means = len(weights), call.takes_means
    every_mask = _masks(steps, call, loss.dtype)
    if coarse_mask is not None:
        coarse_mask.copy_(every_mask[1])
    per_sample, formulas = bool(loss.dim()), PENALTIES[call.penalty]
    everything = list(whole_images(a, dim, steps.chunks_at_once))

    def masks_of(images: Region) -> list[Tensor]:
        return [broadcasting_part(mask, images).to(loss.dtype) for mask in every_mask]

    def shapes_of(image: Tensor) -> list[Size]:
        return [shape for shape, *_ in level_layouts(image, dim, range(levels), loss.dtype)]

    def mask_sums(images: Region) -> Tensor:
        masks = map(Tensor.expand, masks_of(images), shapes_of(a[images]))
        return torch.stack([pixel_sums(mask, dim, per_sample) for mask in masks])

    def loss_of(images: Region, divisors: Sequence[Any]) -> Any:
        terms, gradients, masks = [], [], masks_of(images)
        first, second = (a[images], b[images]) if everything[1:] else (a, b)
        difference = first.to(loss.dtype) - second
        bands = (
            _bands_of_means(steps, difference, masks)
            if means
            else bands_in_place(steps, difference, levels)
        )
        for level, (band, own) in enumerate(zip_longest(bands, masks)):
            weight, divisor = weights[level], divisors[level]
            if own is not None:
                band.masked_fill_(own == 0, 0)
            if is_kept and level:
                gradients.append(_times(formulas.derivative(band, eps), own).mul_(weight / divisor))
            elif is_kept:
                factor = None if call.leaves_mask or call.penalty == "l1" else own
                derivatives[images] = _times(formulas.derivative(band, eps), factor)
            values = _times(formulas.value_in_place(band, eps), own)
            if own is None:
                term = pixel_sums(values, dim, per_sample) if per_sample else values.sum()
                terms.append(term.mul_(weight / divisor))
            else:  # it is summed as the mask was, so that a mean of ones is exactly 1
                term = pixel_sums(values, dim, per_sample)
                terms.append(term.div_(divisor.view_as(term)).mul_(weight))
        if gradients:
            upper = masks[1:] * means
            gradient_of_image(steps, coarse_grad[images], gradients, upper, of_bands=True)
        return sum(terms[1:], terms[0])

    for samples, parts in _by_sample(everything) if per_sample else [(..., everything)]:
        if call.mask is None:
            divisors: Any = [math.prod(shape[loss.dim() :]) for shape in shapes_of(a)]
        else:
            sums = _sum([*map(mask_sums, parts)]).view(levels, -1, *[1] * (a.dim() - 1))
            divisors = as_divisor(sums)
            if is_kept:
                reciprocal[samples] = divisors[0].reciprocal().squeeze()
        loss[samples] = _sum([loss_of(images, divisors) for images in parts])


def loss_gradient(steps: Steps, out: Tensor, call: LossGradientCall) -> None:
    grad, reciprocal, means = call.grad, call.reciprocal, call.coarse_mask is not None
    mask = None if call.mask is None else rescaled(call.mask, call.mask_peak, grad.dtype)
    every_mask = [x for x in (mask, call.coarse_mask) if x is not None]
    for images in whole_images(out, steps.dim, steps.chunks_at_once):
        samples = (*images[: grad.dim()], *[None] * (out.dim() - grad.dim()))
        gradient = call.derivatives[images].to(grad.dtype, copy=True)
        if masks := [broadcasting_part(x, images).to(grad.dtype) for x in every_mask]:
            gradient *= masks[0]
        scale = grad.numel() / out.numel() if reciprocal is None else reciprocal[samples]
        gradient *= call.weight * scale
        if call.coarse_grad.numel():
            levels = gradient, call.coarse_grad[images]
            gradient = gradient_of_image(
                steps, torch.empty_like(gradient), levels, masks * means, of_bands=True
            )
        gradient *= grad[samples]
        out[images] = gradient.masked_fill_(masks[0] == 0, 0) if means else gradient


def _by_sample(everything: list[Region]) -> list[tuple[Any, list[Region]]]:
    """Return the index of some of the losses, and the parts of the batch that make up those."""
    found: dict[int, list[Region]] = {}
    for part in everything:
        found.setdefault(part[0].start, []).append(part)
    return [(parts[0][0], parts) for parts in found.values()]


def _masks(steps: Steps, call: FusedLossCall, dtype: torch.dtype) -> list[Tensor]:
    """Return the mask at each level, not yet broadcast, or nothing if the call has none."""
    if call.mask is None:
        return []
    mask, levels = with_rank(call.mask, call.input.dim()), len(call.weights)
    mask = rescaled(mask, call.mask_peak, dtype)
    if not call.takes_means:
        return [mask, *[mask := decimated(mask, steps.dim) for _ in range(levels - 1)]]
    if mask.dtype != torch.bool:
        mask = mask.to(dtype)
        mask = mask.where(mask >= 0, torch.nan)
    return float_levels(steps, mask, levels, dtype)


def _bands_of_means(steps: Steps, image: Tensor, masks: list[Tensor]) -> list[Tensor]:
    for fine, coarse in pairwise(levels := mean_levels(steps, image, masks)):
        steps.subtract(fine, coarse, fine)
    return levels


def _times(x: Tensor, factor: Tensor | None) -> Tensor:
    return x if factor is None else x.mul_(factor)


def _sum(terms: list[Tensor]) -> Tensor:
    """Return the terms' sum by torch, which rounds less than a running total."""
    return torch.stack(terms).sum(0) if terms[1:] else terms[0]
