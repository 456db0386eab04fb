"""The Laplacian loss and its gradient in torch arithmetic, a few whole images at a time."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from .._checks.images import halved, with_size
from .._runtime.backend import Dim
from .chains import bands_in_place
from .penalties import PENALTIES, decimated
from .pieces import Region, whole_images
from .steps import Steps


def loss_and_slope(steps: Steps, dim: Dim, penalty: str, *arguments: Any) -> None:
    loss, *kept, a, b, mask, weights, eps = arguments
    mask = None if mask is None else mask.expand_as(a)
    averaged, formulas = list(range(loss.dim(), a.dim())), PENALTIES[penalty]

    def loss_of(images: Region, shares: Sequence[Any]) -> Any:
        term, gradients = loss.new_zeros(()), []
        bands = bands_in_place(steps, dim, a[images].to(loss.dtype) - b[images], len(shares))
        masks = _masks(None if mask is None else mask[images], len(shares), dim, loss.dtype)
        for level, (band, own, share) in enumerate(zip(bands, masks, shares, strict=True)):
            if own is not None:
                band.masked_fill_(own == 0, 0)
            if kept and level:
                gradients.append(_times(formulas.derivative(band, eps), own).mul_(share))
            elif kept:
                factor = own if kept[0].is_floating_point() else None
                kept[0][images] = _times(formulas.derivative(band, eps), factor)
            term = term + share * _times(formulas.value(band, eps), own).sum(averaged, keepdim=True)
        if gradients:
            gradient = gradients.pop()
            while gradients:
                gradient = _level_gradient(steps, dim, gradients.pop(), gradient)
            kept[1][images] = gradient
        return term

    for samples, parts in _parts_by_loss(a, dim, per_sample=loss.dim() > 0):
        if mask is None:
            reciprocals = _reciprocal_counts(a.shape, len(weights), dim, first=loss.dim())
        else:
            masks = (_masks(mask[images], len(weights), dim, loss.dtype) for images in parts)
            sums = _sum([torch.stack([x.sum(averaged, keepdim=True) for x in m]) for m in masks])
            reciprocals = sums.reciprocal().where(sums != 0, 0)
            if kept:
                kept[2][samples] = reciprocals[0].squeeze()
        shares = [weight * x for weight, x in zip(weights, reciprocals, strict=True)]
        loss[samples] = _sum([loss_of(images, shares) for images in parts]).squeeze()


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
    for images in whole_images(out, dim):
        samples = (*images[: grad.dim()], *[None] * (out.dim() - grad.dim()))
        gradient = derivatives[images].to(grad.dtype, copy=True)
        if mask is not None:
            gradient *= mask.expand_as(out)[images].to(grad.dtype)
        scale = grad.numel() / out.numel() if reciprocal is None else reciprocal[samples]
        gradient *= weight * scale
        if slope.numel():
            gradient = _level_gradient(steps, dim, gradient, slope[images])
        out[images] = gradient.mul_(grad[samples])


def _parts_by_loss(images: Tensor, dim: Dim, *, per_sample: bool) -> list[tuple[Any, list[Region]]]:
    """The index of some of the losses, and the parts of the batch that make up those."""
    if not per_sample:
        return [(..., list(whole_images(images, dim)))]
    found: dict[int, list[Region]] = {}
    for part in whole_images(images, dim):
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
    return torch.stack(terms).sum(0)  # torch's sum rounds less than a running total


def _level_gradient(steps: Steps, dim: Dim, of_band: Tensor, of_next_level: Tensor) -> Tensor:
    """The gradient of a Gaussian level. It overwrites that of the level's band."""
    steps.up_adjoint(dim, gathered := torch.empty_like(of_next_level), of_band)
    steps.down_adjoint(dim, spread := torch.empty_like(of_band), of_next_level - gathered)
    return of_band.add_(spread)
