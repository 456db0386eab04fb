"""The Laplacian loss and its gradient in torch arithmetic, a few whole images at a time."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from .._core.calls import FusedLossCall, LossGradientCall, LossResults
from .._core.images import Dim, halved, with_size
from .._core.penalties import PENALTIES, decimated, pixel_sums
from .chains import bands_in_place, gradient_of_image
from .chunks import Region, whole_images
from .steps import Steps


def loss(steps: Steps, results: list[Tensor], call: FusedLossCall) -> None:
    (loss, derivatives, coarse_grad, reciprocal), dim = LossResults(*results), steps.dim
    a, b, weights, eps, is_kept = call.input, call.target, call.weights, call.eps, call.for_backward
    mask = None if call.mask is None else call.mask.expand_as(a)
    per_sample, formulas = bool(loss.dim()), PENALTIES[call.penalty]
    everything = list(whole_images(a, dim, steps.chunks_at_once))

    def loss_of(images: Region, scales: Sequence[Any]) -> Any:
        total, gradients = None, []
        first, second = (a[images], b[images]) if everything[1:] else (a, b)
        difference = first.to(loss.dtype) - second
        bands = bands_in_place(steps, difference, len(scales))
        masks = _masks(None if mask is None else mask[images], len(scales), dim, loss.dtype)
        for level, (band, own, scale) in enumerate(zip(bands, masks, scales, strict=True)):
            if own is not None:
                band.masked_fill_(own == 0, 0)
            if is_kept and level:
                gradients.append(_times(formulas.derivative(band, eps), own).mul_(scale))
            elif is_kept:
                factor = own if derivatives.is_floating_point() else None
                derivatives[images] = _times(formulas.derivative(band, eps), factor)
            values = _times(formulas.value_in_place(band, eps), own)
            term = pixel_sums(values, dim, per_sample) if per_sample else values.sum()  # one run
            if own is not None:
                term, scale = term * scale.view_as(term), 1
            total = term.mul_(scale) if total is None else total.add_(term, alpha=scale)
        if gradients:
            gradient_of_image(steps, coarse_grad[images], gradients, of_bands=True)
        return total

    for samples, parts in _by_sample(everything) if per_sample else [(..., everything)]:
        if mask is None:
            reciprocals = _reciprocal_counts(a.shape, len(weights), dim, first=loss.dim())
        else:
            masks = (_masks(mask[images], len(weights), dim, loss.dtype) for images in parts)
            sums = _sum([torch.stack([pixel_sums(x, dim, per_sample) for x in m]) for m in masks])
            sums = sums.view(len(weights), -1, *[1] * (a.dim() - 1))
            reciprocals = sums.reciprocal().where(sums != 0, 0)
            if is_kept:
                reciprocal[samples] = reciprocals[0].squeeze()
        scales = [weight * x for weight, x in zip(weights, reciprocals, strict=True)]
        loss[samples] = _sum([loss_of(images, scales) for images in parts])


def loss_gradient(steps: Steps, out: Tensor, call: LossGradientCall) -> None:
    grad, mask, reciprocal = call.grad, call.mask, call.reciprocal
    for images in whole_images(out, steps.dim, steps.chunks_at_once):
        samples = (*images[: grad.dim()], *[None] * (out.dim() - grad.dim()))
        gradient = call.derivatives[images].to(grad.dtype, copy=True)
        if mask is not None:
            gradient *= mask.expand_as(out)[images].to(grad.dtype)
        scale = grad.numel() / out.numel() if reciprocal is None else reciprocal[samples]
        gradient *= call.weight * scale
        if call.coarse_grad.numel():
            levels = gradient, call.coarse_grad[images]
            gradient = gradient_of_image(steps, torch.empty_like(gradient), levels, of_bands=True)
        out[images] = gradient.mul_(grad[samples])


def _by_sample(everything: list[Region]) -> list[tuple[Any, list[Region]]]:
    """The index of some of the losses, and the parts of the batch that make up those."""
    found: dict[int, list[Region]] = {}
    for part in everything:
        found.setdefault(part[0].start, []).append(part)
    return [(parts[0][0], parts) for parts in found.values()]


def _masks(mask: Tensor | None, count: int, dim: Dim, dtype: torch.dtype) -> Iterator[Any]:
    for _ in range(count):
        yield None if mask is None else mask.to(dtype)
        mask = None if mask is None else decimated(mask, dim)


def _reciprocal_counts(shape: Sequence[int], levels: int, dim: Dim, first: int) -> Any:
    """Of each level's elements, from axis ``first`` on."""
    for _ in range(levels):
        yield 1 / math.prod(shape[first:])
        shape = with_size(shape, dim, halved([shape[axis] for axis in dim]))


def _times(x: Tensor, factor: Tensor | None) -> Tensor:
    return x if factor is None else x.mul_(factor)


def _sum(terms: list[Tensor]) -> Tensor:
    """torch's sum rounds less than a running total."""
    return torch.stack(terms).sum(0) if terms[1:] else terms[0]
