"""The public blends."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ._checks import arguments
from ._core.calls import BlendCall, StackCall
from ._core.filter import OPENCV_CENTER
from ._ops import blends, stacks
from ._tv_tensors import like, plain, plain_beside


def blend(
    input: Tensor,
    other: Tensor,
    mask: Tensor,
    levels: int,
    *,
    dim: Sequence[int] = (-2, -1),
    out_dtype: torch.dtype | None = None,
    border: str | Sequence[str] = "reflect",
    center: float = OPENCV_CENTER,
) -> Tensor:
    """Join two images band by band, so that each band's seam is as wide as its detail.

    This collapses ``lerp(L_input[i], L_other[i], G[i])``, where ``L`` is an image's Laplacian
    pyramid and ``G`` the mask's Gaussian one. Both are taken in float32, or in float64 if an
    argument is float64 or int32. Every float argument gets a gradient.

    Where the mask is 0, or 1, as far as the coarsest level reaches, the result is exactly that
    image. A NaN or an infinity spoils only its own pixel, and only if it has weight there.

    Args:
        input: an image that `pyr_down` takes. The result has its memory order.
        other: one of the same shape. Its dtype and memory order may differ.
        mask: 0 for ``input`` and 1 for ``other``: bool or float, and broadcast to the images.
        levels: from 1 to 32. One gives a plain ``lerp``, and each further one doubles the width of
            the widest seam.
        dim: the row and column axes.
        out_dtype: by default, the dtype that the images promote to. For an integer one, values are
            rounded to nearest, ties to even, and saturated, and NaN gives 0.
        border, center: as for `pyr_down`.

    Example:
        >>> dark, light = torch.tensor([[[0] * 8], [[160] * 8]], dtype=torch.uint8)
        >>> blend(dark, light, torch.arange(8) >= 4, 2)
        tensor([[  2,   5,  21,  60, 104, 135, 154, 160]], dtype=torch.uint8)
    """
    op = "blend"
    arguments.tensor(op, "input", input)
    arguments.tensor(op, "other", other)
    arguments.tensor(op, "mask", mask)
    levels, dim = arguments.levels(op, levels), arguments.integers(op, "dim", dim)
    arguments.optional_dtype(op, out_dtype)
    filter = arguments.border_and_center(op, border, center)
    tensors = plain(input), plain_beside(input, other), plain_beside(input, mask)
    call = BlendCall(*tensors, levels, dim, out_dtype, *filter)
    return like(blends.BLEND(call), input, other)


def blend_stack(
    images: Tensor,
    weights: Tensor,
    levels: int,
    *,
    dim: Sequence[int] = (-2, -1),
    out_dtype: torch.dtype | None = None,
    border: str | Sequence[str] = "reflect",
    center: float = OPENCV_CENTER,
) -> Tensor:
    """Merge a stack of images by their weighted mean in each band, as exposure fusion does.

    This collapses ``sum(L[i] * G[i]) / sum(G[i])``, where ``L`` is an image's Laplacian pyramid and
    ``G`` the Gaussian one of its weights. A band whose ``G[i]`` is 0 adds nothing, be it NaN, and a
    level is 0 where ``sum(G[i])`` is. Dtypes and gradients are as for `blend`.

    Args:
        images: stacked on the first axis, which the result lacks.
        weights: bool or float, and broadcast to ``images``. If they sum to 1 at each pixel, this is
            the merge step of ``cv2.createMergeMertens``.
        levels: from 1 to 32. One gives the plain weighted mean.
        dim: the row and column axes of ``images``, counting its first axis.
        out_dtype: by default, the images' dtype.
        border, center: as for `pyr_down`.

    Example:
        >>> images = torch.tensor([[[0, 40]], [[100, 200]]], dtype=torch.uint8)
        >>> blend_stack(images, torch.tensor([3.0, 1.0]).view(2, 1, 1), 2)
        tensor([[25, 80]], dtype=torch.uint8)
    """
    op = "blend_stack"
    if isinstance(images, (list, tuple)):
        raise TypeError(f"{op}: images must be one Tensor; join them with torch.stack")
    arguments.tensor(op, "images", images)
    arguments.tensor(op, "weights", weights)
    levels, dim = arguments.levels(op, levels), arguments.integers(op, "dim", dim)
    arguments.optional_dtype(op, out_dtype)
    filter = arguments.border_and_center(op, border, center)
    call = StackCall(plain(images), plain_beside(images, weights), levels, dim, out_dtype, *filter)
    return like(stacks.BLEND_STACK(call), images)
