"""The planners of the Laplacian loss.

The forward pass keeps one byte for each element of each band: its sign. The Gaussian levels above
level 0, or their gradients, share one buffer, in which they are laid out as their signs are. Few
allocations and launches matter here, since the host takes longer over a small level than the GPU.
"""

import math
from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from ..._runtime.backend import Band, Dim, Fill
from ..launch import VECTOR_BYTES, Index, Launch, Pointer, Word, addresses, float_bits
from ..layout import Layout
from . import filter_kernels, loss_kernels
from .strips import Images
from .tiles import expanding, shrinking


def _layouts(
    signs: Tensor, bands: list[Band], dim: Dim, dtype: torch.dtype
) -> tuple[list[Layout], dict[int, Layout], int]:
    """The layouts of the signs and of the Gaussian levels from 1 on, and the levels' length."""
    alignment, upper, top = Layout.of(signs).alignment, bands[1:], bands[-1]
    of_signs = [Layout(signs.dtype, x.shape, x.strides, alignment, x.start) for x in bands]
    levels = {
        i: Layout(dtype, x.shape, x.strides, VECTOR_BYTES, x.start - upper[0].start)
        for i, x in enumerate(upper, 1)
    }
    length = top.start - upper[0].start + math.prod(top.shape) if upper else 1
    # The level past the top is never read. It only tells the planners how long a strip is.
    past = tuple((n + 1) // 2 if axis in dim else n for axis, n in enumerate(top.shape))
    levels[len(bands)] = Layout(dtype, past, top.strides, VECTOR_BYTES, 0)
    return of_signs, levels, length


def _weight_per_element(band: Band) -> Word:
    return Word(float_bits(band.weight / math.prod(band.shape)))


def plan_laplacian_loss(
    loss: Tensor, signs: Tensor, a: Tensor, b: Tensor, bands: list[Band], dim: Dim
) -> Fill:
    dtype, top, first, second = loss.dtype, len(bands) - 1, Layout.of(a), Layout.of(b)
    of_signs, levels, length = _layouts(signs, bands, dim, dtype)

    def down(i: int) -> Launch:
        if i:
            images = Images.of(dim, out=levels[i + 1], input=levels[i])
            return shrinking(filter_kernels.pyr_down, images, HALF_EVEN=False)
        images = Images.of(dim, out=levels[1], input=first, target=second)
        return shrinking(loss_kernels.laplacian_loss_down, images)

    steps, count = [], 0
    for i, weight in enumerate(map(_weight_per_element, bands)):
        if 0 < i == top and not bands[i].weight:
            break  # a NaN in this level would already show in the band before
        fine = {"fine": levels[i]} if i else {"fine": first, "target": second}
        band = expanding(
            loss_kernels.laplacian_loss_band,
            Images.of(dim, out=of_signs[i], input=levels[i + 1], **fine),
            sums=Pointer(dtype),
            first_sum=Index(count),
            weight=weight,
            TOP=i == top,
        )
        steps.append((down(i) if i < top else None, band))
        count += band.programs
    data: dict[str, Any] = {"out": Pointer(dtype), "sums": Pointer(dtype), "count": Index(count)}
    total = Launch(loss_kernels.laplacian_loss_total, 1, 16, tl.int64, **data, BLOCK=2**14)

    def fill(loss: Tensor, signs: Tensor, a: Tensor, b: Tensor) -> None:
        temporaries = loss.new_empty(count), loss.new_empty(length)
        out, sums, buffer, *fine = addresses(signs, *temporaries, a, b)
        for down, band in steps:
            if down:
                down(loss, buffer, *fine)
            band(loss, out, sums, buffer, *fine)
            fine = [buffer]
        total(loss, loss, sums)

    return fill


def plan_laplacian_loss_gradient(
    out: Tensor, grad: Tensor, signs: Tensor, bands: list[Band], dim: Dim
) -> Fill:
    of_signs, levels, length = _layouts(signs, bands, dim, grad.dtype)

    def gradient(i: int, out: Layout, **finer: Layout) -> Launch:
        return expanding(
            loss_kernels.laplacian_loss_gradient,
            Images.of(dim, out=out, input=levels[i + 1], signs=of_signs[i], **finer),
            grad=Pointer(grad.dtype),
            weight=_weight_per_element(bands[i]),
            finer_weight=_weight_per_element(bands[i - 1]) if finer else None,
            TOP=i == len(bands) - 1,
        )

    upper = [gradient(i, levels[i], finer=of_signs[i - 1]) for i in reversed(range(1, len(bands)))]
    last = gradient(0, Layout.of(out))

    def fill(out: Tensor, grad: Tensor, signs: Tensor) -> None:
        temporary = grad.new_empty(length)
        scale, all_signs, buffer = addresses(grad, signs, temporary)
        for launch in upper:
            launch(out, buffer, scale, buffer, all_signs, all_signs)
        last(out, out, scale, buffer, all_signs)

    return fill
