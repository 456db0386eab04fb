"""The Laplacian loss and its gradient in torch arithmetic, a few whole images at a time."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from .._checks.images import halved, with_size
from .._runtime.backend import Dim
from .chains import bands_in_place
from .penalties import PENALTIES, decimated, pixel_sums
from .pieces import Region, whole_images
from .steps import Steps


def loss_and_slope(steps: Steps, dim: Dim, penalty: str, *arguments: Any) -> None:
    loss, *kept, a, b, mask, weights, eps = arguments
    mask = None if mask is None else mask.expand_as(a)
    per_sample, formulas = bool(loss.dim()), PENALTIES[penalty]
    everything = list(whole_images(a, dim, steps.pieces))

    def loss_of(images: Region, shares: Sequence[Any]) -> Any:
        total, gradients = None, []
        first, second = (a[images], b[images]) if everything[1:] else (a, b)
        difference = first.to(loss.dtype) - second
        bands = bands_in_place(steps, dim, difference, len(shares))
        masks = _masks(None if mask is None else mask[images], len(shares), dim, loss.dtype)
        for level, (band, own, share) in enumerate(zip(bands, masks, shares, strict=True)):
            if own is not None:
                band.masked_fill_(own == 0, 0)
            if kept and level:
                gradients.append(_times(formulas.derivative(band, eps), own).mul_(share))
            elif kept:
                factor = own if kept[0].is_floating_point() else None
                kept[0][images] = _times(formulas.derivative(band, eps), factor)
            values = _times(formulas.value_in_place(band, eps), own)
            term = pixel_sums(values, dim, per_sample) if per_sample else values.sum()  # one run
            if own is not None:
                term, share = term * share.view_as(term), 1
            total = term.mul_(share) if total is None else total.add_(term, alpha=share)
        if gradients:
            gradient = gradients.pop()
            while gradients:
                gradient = _level_gradient(steps, dim, gradients.pop(), gradient)
            kept[1][images] = gradient
        return total

    for samples, parts in _by_sample(everything) if per_sample else [(..., everything)]:
        if mask is None:
            reciprocals = _reciprocal_counts(a.shape, len(weights), dim, first=loss.dim())
        else:
            masks = (_masks(mask[images], len(weights), dim, loss.dtype) for images in parts)
            sums = _sum([torch.stack([pixel_sums(x, dim, per_sample) for x in m]) for m in masks])
            sums = sums.view(len(weights), -1, *[1] * (a.dim() - 1))
            reciprocals = sums.reciprocal().where(sums != 0, 0)
            if kept:
                kept[2][samples] = reciprocals[0].squeeze()
        shares = [weight * x for weight, x in zip(weights, reciprocals, strict=True)]
        loss[samples] = _sum([loss_of(images, shares) for images in parts])


def loss_gradient(
    steps: Steps,
    dim: Dim,
    out: Tensor,
    grad: Tensor,
    derivatives: Tensor,
    slope: Tensor,
    reciprocal: Tensor | None,
    mask: Tensor | None,
    weight: float,
) -> None:
    for images in whole_images(out, dim, steps.pieces):
        samples = (*images[: grad.dim()], *[None] * (out.dim() - grad.dim()))
        gradient = derivatives[images].to(grad.dtype, copy=True)
        if mask is not None:
            gradient *= mask.expand_as(out)[images].to(grad.dtype)
        scale = grad.numel() / out.numel() if reciprocal is None else reciprocal[samples]
        gradient *= weight * scale
        if slope.numel():
            gradient = _level_gradient(steps, dim, gradient, slope[images])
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


def _level_gradient(steps: Steps, dim: Dim, of_band: Tensor, of_next_level: Tensor) -> Tensor:
    """The gradient of a Gaussian level. It overwrites that of the level's band."""
    steps.up_adjoint(dim, gathered := torch.empty_like(of_next_level), of_band)
    steps.down_adjoint(dim, spread := torch.empty_like(of_band), of_next_level - gathered)
    return of_band.add_(spread)
