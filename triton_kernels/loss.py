"""The planners of the Laplacian loss.

The forward pass keeps one byte for each element of each band: its sign. The Gaussian levels lie in
memory as those signs do, and are freed as soon as they have been used. The low-pass counts as the
band above a black level, so that every level takes the same kernels.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import loss_kernels, pyramid_kernels
from .launch import VECTOR_BYTES, Fill, Index, Launch, Pointer, Word, float_bits
from .layout import Layout
from .strips import Images
from .tiles import expanding, shrinking


def _levels(signs: Sequence[Layout], dim: tuple[int, int], dtype: torch.dtype) -> list[Layout]:
    """New tensors for the Gaussian levels, then one zero that is broadcast over the black one."""
    top = signs[-1].shape
    black = tuple((n + 1) // 2 if axis in dim else n for axis, n in enumerate(top))
    levels = [Layout(dtype, x.shape, x.strides, VECTOR_BYTES) for x in signs]
    return [*levels, Layout(dtype, black, (0,) * len(top), VECTOR_BYTES)]


def _weights_per_element(weights: Sequence[float], signs: Sequence[Layout]) -> list[Word]:
    pairs = zip(weights, signs, strict=True)
    return [Word(float_bits(weight / math.prod(x.shape))) for weight, x in pairs]


def _new(layout: Layout, device: torch.device) -> Tensor:
    return torch.empty_strided(layout.shape, layout.strides, dtype=layout.dtype, device=device)


def plan_laplacian_loss(
    outputs: Sequence[Tensor],
    input: Tensor,
    target: Tensor,
    weights: Sequence[float],
    dim: tuple[int, int],
) -> Fill:
    """``outputs`` are the loss and the signs."""
    dtype, signs = outputs[0].dtype, [Layout.of(x) for x in outputs[1:]]
    levels, operands = _levels(signs, dim, dtype), (Layout.of(input), Layout.of(target))

    def down(i: int) -> Launch:
        if i:
            images = Images.of(dim, out=levels[i + 1], input=levels[i])
            return shrinking(pyramid_kernels.pyr_down, images, HALF_EVEN=False)
        images = Images.of(dim, out=levels[1], input=operands[0], target=operands[1])
        return shrinking(loss_kernels.laplacian_loss_down, images)

    downs = [down(i) for i in range(len(signs) - 1)]
    bands, count = [], 0
    for i, weight in enumerate(_weights_per_element(weights, signs)):
        fine = {"fine": levels[i]} if i else {"fine": operands[0], "target": operands[1]}
        images = Images.of(dim, out=signs[i], input=levels[i + 1], **fine)
        arguments = {"sums": Pointer(dtype), "first_sum": Index(count), "weight": weight}
        bands.append(expanding(loss_kernels.laplacian_loss_band, images, **arguments))
        count += bands[-1].programs

    def fill(outputs: Sequence[Tensor], args: Sequence[Any]) -> None:
        loss, fine = outputs[0], args[:2]
        sums, device = loss.new_empty(count), loss.device
        for band, down, out, level in itertools.zip_longest(bands, downs, outputs[1:], levels[1:]):
            if down:
                coarse = _new(level, device)
                down(loss, coarse, *fine)
            else:
                coarse = loss.new_zeros(())
            band(loss, out, sums, coarse, *fine)
            fine = (coarse,)
        torch.sum(sums, 0, out=loss)  # in a fixed order, which atomics would not keep

    return fill


def plan_laplacian_loss_gradient(
    out: Tensor,
    grad: Tensor,
    signs: Sequence[Tensor],
    weights: Sequence[float],
    dim: tuple[int, int],
) -> Fill:
    layouts = [Layout.of(x) for x in signs]
    levels, words = _levels(layouts, dim, grad.dtype), _weights_per_element(weights, layouts)

    def gradient(i: int, out: Layout, **finer: Layout) -> Launch:
        return expanding(
            loss_kernels.laplacian_loss_gradient,
            Images.of(dim, out=out, input=levels[i + 1], signs=layouts[i], **finer),
            grad=Pointer(grad.dtype),
            weight=words[i],
            finer_weight=words[i - 1] if finer else None,
        )

    steps = []
    for i in reversed(range(1, len(signs))):
        images = Images.of(dim, out=levels[i], input=layouts[i - 1])
        adjoint = shrinking(pyramid_kernels.pyr_up_adjoint, images)
        steps.append((i, adjoint, gradient(i, levels[i], finer=levels[i])))
    last = gradient(0, Layout.of(out))

    def fill(outputs: Sequence[Tensor], args: Sequence[Any]) -> None:
        grad, signs = args[:2]
        coarse, device = grad.new_zeros(()), grad.device
        for i, adjoint, gradient in steps:
            level = _new(levels[i], device)
            adjoint(grad, level, signs[i - 1])
            gradient(grad, level, grad, coarse, signs[i], level)
            coarse = level
        last(grad, outputs[0], grad, coarse, signs[0])

    return fill
