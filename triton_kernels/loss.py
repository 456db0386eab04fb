"""The planners of the Laplacian loss.

The forward pass keeps one byte for each element of each band: its sign. The Gaussian levels above
level 0, or their gradients, share one buffer, in which they lie as their signs do. Few allocations
and launches matter here, since the host takes longer over a small level than the GPU does.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from .._jobs import Dim, Fill
from . import loss_kernels, pyramid_kernels
from .launch import VECTOR_BYTES, Index, Launch, Pointer, Word, addresses, float_bits
from .layout import Layout
from .strips import Images
from .tiles import expanding, shrinking


def _layouts(
    signs: Sequence[Tensor], dim: Dim, dtype: torch.dtype
) -> tuple[list[Layout], dict[int, Layout], int]:
    """Of the signs, and of the levels from 1 on; and the length of the levels' buffer."""
    starts = [int(x.storage_offset() - signs[0].storage_offset()) for x in signs]
    bands = [Layout.of(x)._replace(start=start) for x, start in zip(signs, starts, strict=True)]
    levels = {
        i: Layout(dtype, x.shape, x.stride(), VECTOR_BYTES, starts[i] - starts[1])
        for i, x in enumerate(signs)
        if i
    }
    length = starts[-1] - starts[1] + signs[-1].numel() if levels else 1
    # The level past the top is never read. It only tells the planners how long a strip is.
    past = tuple((n + 1) // 2 if axis in dim else n for axis, n in enumerate(signs[-1].shape))
    levels[len(signs)] = Layout(dtype, past, signs[-1].stride(), VECTOR_BYTES, 0)
    return bands, levels, length


def _weights_per_element(weights: Sequence[float], bands: Sequence[Layout]) -> list[Word]:
    pairs = zip(weights, bands, strict=True)
    return [Word(float_bits(weight / math.prod(x.shape))) for weight, x in pairs]


def plan_laplacian_loss(
    loss: Tensor,
    signs: Sequence[Tensor],
    input: Tensor,
    target: Tensor,
    weights: Sequence[float],
    dim: Dim,
) -> Fill:
    """``signs`` are views of the second output, one for each level."""
    dtype, top = loss.dtype, len(signs) - 1
    bands, levels, length = _layouts(signs, dim, dtype)
    operands = Layout.of(input), Layout.of(target)

    def down(i: int) -> Launch:
        if i:
            images = Images.of(dim, out=levels[i + 1], input=levels[i])
            return shrinking(pyramid_kernels.pyr_down, images, HALF_EVEN=False)
        images = Images.of(dim, out=levels[1], input=operands[0], target=operands[1])
        return shrinking(loss_kernels.laplacian_loss_down, images)

    steps, count = [], 0
    for i, weight in enumerate(_weights_per_element(weights, bands)):
        if 0 < i == top and not weights[i]:
            break  # its signs count for nothing, and the band before shows any NaN in it
        fine = {"fine": levels[i]} if i else {"fine": operands[0], "target": operands[1]}
        band = expanding(
            loss_kernels.laplacian_loss_band,
            Images.of(dim, out=bands[i], input=levels[i + 1], **fine),
            sums=Pointer(dtype),
            first_sum=Index(count),
            weight=weight,
            TOP=i == top,
        )
        steps.append((down(i) if i < top else None, band))
        count += band.programs
    arguments: dict[str, Any] = {
        "out": Pointer(dtype),
        "sums": Pointer(dtype),
        "count": Index(count),
    }
    total = Launch(loss_kernels.laplacian_loss_total, 1, 16, tl.int64, **arguments, BLOCK=2**14)

    def fill(outputs: Sequence[Tensor], args: Sequence[Any]) -> None:
        loss = outputs[0]
        temporaries = loss.new_empty(count), loss.new_empty(length)
        signs, sums, buffer, *fine = addresses(outputs[1], *temporaries, *args[:2])
        for down, band in steps:
            if down:
                down(loss, buffer, *fine)
            band(loss, signs, sums, buffer, *fine)
            fine = [buffer]
        total(loss, loss, sums)

    return fill


def plan_laplacian_loss_gradient(
    out: Tensor, grad: Tensor, signs: Sequence[Tensor], weights: Sequence[float], dim: Dim
) -> Fill:
    """``signs`` are views of the second argument."""
    bands, levels, length = _layouts(signs, dim, grad.dtype)
    words = _weights_per_element(weights, bands)

    def gradient(i: int, out: Layout, **finer: Layout) -> Launch:
        return expanding(
            loss_kernels.laplacian_loss_gradient,
            Images.of(dim, out=out, input=levels[i + 1], signs=bands[i], **finer),
            grad=Pointer(grad.dtype),
            weight=words[i],
            finer_weight=words[i - 1] if finer else None,
            TOP=i == len(signs) - 1,
        )

    upper = [gradient(i, levels[i], finer=bands[i - 1]) for i in reversed(range(1, len(signs)))]
    last = gradient(0, Layout.of(out))

    def fill(outputs: Sequence[Tensor], args: Sequence[Any]) -> None:
        out, temporary = outputs[0], args[0].new_empty(length)
        grad, signs, buffer = addresses(*args[:2], temporary)
        for launch in upper:
            launch(out, buffer, grad, buffer, signs, signs)
        last(out, out, grad, buffer, signs)

    return fill
