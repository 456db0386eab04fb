"""Whole pyramids as chains of ops, for arguments that have been checked."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from ._autograd import needs_more_than_backward
from ._interception import call, is_dtensor, is_exporting_to_onnx
from ._rules import loss

ops = torch.ops.torch_imgops


def gaussian(input: Tensor, count: int, dim: Sequence[int]) -> list[Tensor]:
    levels = [input]
    for _ in range(count - 1):
        levels.append(call(ops.pyr_down.default, levels[-1], dim=dim))
    return levels


def laplacian(input: Tensor, count: int, dim: Sequence[int], dtype: torch.dtype) -> list[Tensor]:
    bands, fine = [], input
    for _ in range(count - 1):
        coarse = call(ops.pyr_down.default, fine, dim=dim)
        bands.append(call(ops._pyr_up_add.default, coarse, fine, dim, True))
        fine = coarse
    return [*bands, fine.to(dtype, copy=not bands)]


def collapse(levels: Sequence[Tensor], dim: Sequence[int]) -> Tensor:
    image = levels[-1] if len(levels) > 1 else levels[0].clone()
    for band in levels[-2::-1]:
        image = call(ops._pyr_up_add.default, image, band, dim, False)
    return image


def laplacian_loss(
    input: Tensor, target: Tensor, weights: Sequence[float], dim: Sequence[int]
) -> Tensor:
    """Fused where it can be: the fused op has reverse mode only, and sums over the whole batch."""
    if needs_more_than_backward(input, target) or is_dtensor(input) or is_exporting_to_onnx():
        return unfused_loss(input, target, weights, dim)
    return fused_loss(
        partial(call, ops._laplacian_loss_forward.default), input, target, weights, dim
    )


def fused_loss(
    forward: Callable[..., Sequence[Tensor]],
    input: Tensor,
    target: Tensor,
    weights: Sequence[float],
    dim: Sequence[int],
) -> Tensor:
    return forward(input, target, input.stride(), weights, dim)[0]


def unfused_loss(
    input: Tensor, target: Tensor, weights: Sequence[float], dim: Sequence[int]
) -> Tensor:
    axes, dtype = loss.check(input, target, dim)
    bands = laplacian(input.to(dtype) - target.to(dtype), len(weights), axes, dtype)
    # Not `mean`, which torch 2.9 gets wrong for a DTensor of uneven shards.
    # Not 0-d either, or its product with a Python number would get a float64 tangent.
    pairs = zip(weights, bands, strict=True)
    first, *rest = (w * x.abs().sum()[None] / x.numel() for w, x in pairs)
    return sum(rest, first).sum()
