"""Checks the arguments of the blends."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from . import arguments, dtypes
from .images import check_broadcasts, check_same_shape, image_axes

_MASKS = (torch.bool, *dtypes.FLOATS)


class Blend(NamedTuple):
    axes: tuple[int, int]  # of the images
    compute: torch.dtype
    result: torch.dtype


def check_blend(
    input: Tensor,
    other: Tensor,
    mask: Tensor,
    levels: int,
    dim: Sequence[int],
    out_dtype: torch.dtype | None,
) -> Blend:
    op = "blend"
    dtypes.check_tensor(op, "input", input, dtypes.PYRAMID)
    dtypes.check_tensor(op, "other", other, dtypes.PYRAMID)
    axes = image_axes(op, input, dim)
    check_same_shape(op, "other", other, input)
    _check_mask(op, "mask", mask, "input", input, axes)
    arguments.levels(op, levels)
    return Blend(axes, *_dtypes(op, [input.dtype, other.dtype], mask.dtype, out_dtype))


def check_blend_stack(
    images: Tensor, weights: Tensor, levels: int, dim: Sequence[int], out_dtype: torch.dtype | None
) -> Blend:
    op = "blend_stack"
    dtypes.check_tensor(op, "images", images, dtypes.PYRAMID)
    if 0 in (axes := image_axes(op, images, dim, "images")):
        raise ValueError(
            f"{op}: the first axis of images is merged, so dim must name two others; "
            f"got dim={tuple(dim)} for shape {tuple(images.shape)}"
        )
    _check_mask(op, "weights", weights, "images", images, axes)
    arguments.levels(op, levels)
    return Blend(axes, *_dtypes(op, [images.dtype], weights.dtype, out_dtype))


def _check_mask(
    op: str, name: str, mask: Tensor, image_name: str, image: Tensor, axes: tuple[int, int]
) -> None:
    if mask.dtype not in _MASKS and mask.dtype in dtypes.NUMBERS:
        raise TypeError(
            f"{op}: {name} must be bool or float, got {mask.dtype}; pass {name}.bool() if it holds "
            f"0 and 1 or labels, and {name} / 255 only if it holds shades from 0 to 255"
        )
    dtypes.check_tensor(op, name, mask, _MASKS)
    check_broadcasts(op, name, mask, image_name, image, axes)


def _dtypes(
    op: str, images: list[torch.dtype], mask: torch.dtype, out_dtype: torch.dtype | None
) -> tuple[torch.dtype, torch.dtype]:
    if out_dtype is not None:
        dtypes.check(op, "out_dtype", out_dtype, dtypes.NUMBERS)
    return dtypes.of_bands(*images, mask), out_dtype or dtypes.of_sum(images)
