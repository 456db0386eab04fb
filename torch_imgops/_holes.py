"""The public functions for images with holes, and for tiles."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ._checks import arguments
from ._checks.stitching import stitch_call
from ._core.calls import FillCall, StitchCall
from ._core.filter import OPENCV_CENTER
from ._ops import holes, stitching
from ._tv_tensors import like, plain, plain_beside


def fill_holes(
    input: Tensor,
    valid: Tensor,
    *,
    dim: Sequence[int] = (-2, -1),
    border: str | Sequence[str] = "reflect",
    center: float = OPENCV_CENTER,
) -> Tensor:
    """Fill the unknown pixels smoothly from the known ones, which come back bit for bit.

    A small hole takes the mean of the pixels close by, and a large one that of a wider area. What
    an unknown pixel holds never matters, be it NaN. A plane with no known pixel gives zeros. The
    work is done in float32, or in float64 for float64 and int32. A float input gets a gradient.

    Args:
        input: an image that `pyr_down` takes. The result has its dtype and memory order.
        valid: not 0 where a pixel is known. It has any dtype, and broadcasts to the input.
        dim: the row and column axes.
        border, center: as for `pyr_down`.

    Example:
        >>> depth = torch.tensor([[10, 0, 0, 0, 0, 0, 0, 80]], dtype=torch.uint8)
        >>> fill_holes(depth, depth > 0)
        tensor([[10, 15, 21, 31, 45, 62, 75, 80]], dtype=torch.uint8)
    """
    op = "fill_holes"
    arguments.tensor(op, "input", input)
    arguments.tensor(op, "valid", valid)
    filter = arguments.border_and_center(op, border, center)
    dim = arguments.integers(op, "dim", dim)
    call = FillCall(plain(input), plain_beside(input, valid), dim, *filter)
    return like(holes.FILL_HOLES(call), input)


def stitch(
    tiles: Sequence[Tensor] | Tensor,
    offsets: Sequence[Sequence[int]] | Tensor | Any,
    levels: int,
    *,
    valid: Sequence[Tensor | None] | Tensor | None = None,
    size: Sequence[int] | None = None,
    dim: Sequence[int] = (-2, -1),
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """Join overlapping tiles into one image, with no visible seam.

    Tiles that agree wherever they overlap come back exactly. Otherwise fine detail changes over in
    the middle of the overlap, and a difference of exposure fades over a far wider zone. What a tile
    holds in its outer quarter of an overlap has no effect, and no pixel leaves the range of the
    tiles. A pixel that no tile covers is 0. Dtypes and gradients are as for `fill_holes`.

    Args:
        tiles: images that differ only in height and width, or one tensor with the tiles on its
            first axis. The result has the first tile's memory order.
        offsets: the (row, column) of each tile's first pixel on the canvas, which starts at (0, 0):
            pairs of ints, or an integer CPU tensor or array of shape (N, 2).
        levels: from 1 to 32. One gives a plain cut, and each further one doubles the width of the
            fade.
        valid: masks as for `fill_holes`: one that broadcasts to all the tiles, or for each tile a
            mask or None.
        size: the (height, width) of a window of the whole mosaic. By default it holds every tile,
            and no offset may be negative.
        dim: the row and column axes. For one tensor of tiles, they count its first axis.
        out_dtype: the result's dtype, by default that of the tiles.

    Example:
        >>> tiles = torch.tensor([[[0] * 6], [[160] * 6]], dtype=torch.uint8)
        >>> stitch(tiles, [(0, 0), (0, 4)], 2)
        tensor([[  0,   0,   6,  25,  56, 100, 139, 155, 159, 160]], dtype=torch.uint8)
    """
    given = StitchCall(tiles, offsets, levels, valid, size, dim, out_dtype)  # type: ignore[arg-type]
    call = stitch_call(given, plain_beside)
    images = [tiles] if isinstance(tiles, arguments.TENSORS) else tiles
    return like(stitching.stitch(call), *images)
