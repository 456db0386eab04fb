"""Checks the arguments of `fill_holes` and `stitch`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor

from .._core import dtypes
from .._core.calls import FillCall, ImageCall, StitchCall
from .._core.filter import opencv_options
from .._core.images import Dim, image_size, with_size
from . import arguments
from .dtypes import check_tensor
from .images import check_broadcasts, check_same_device, image_axes

_UNBIND, _TOLIST = "; split a batch with .unbind()", "; convert it with .tolist()"


def check_fill_holes(call: FillCall) -> Dim:
    return _check_image("fill_holes", "input", call.input, "valid", call.valid, call)


def _check_image(
    op: str, name: str, image: Tensor, mask_name: str, mask: Any, call: ImageCall
) -> Dim:
    check_tensor(op, name, image, dtypes.PYRAMID)
    axes = image_axes(op, image, call, name)
    if mask is not None:
        check_tensor(op, mask_name, mask, dtypes.POINTWISE)
        check_broadcasts(op, mask_name, mask, name, image, axes)
    return axes


def stitch_call(
    tiles: Any,
    offsets: Any,
    levels: Any,
    valid: Any,
    size: Any,
    dim: Any,
    plain_beside: Callable[[Any, Any], Any],
) -> StitchCall:
    """Return the checked call, with defaults filled in. ``plain_beside`` unwraps a tv_tensor."""
    op = "stitch"
    if not (count := arguments.sequence(op, "tiles", tiles, "Tensors", _UNBIND)):
        raise ValueError(f"{op}: tiles must have at least one Tensor, got none")
    for i, tile in enumerate(tiles):
        arguments.tensor(op, f"tiles[{i}]", tile)
    plain = partial(plain_beside, tiles[0])
    tiles = [plain(x) for x in tiles]
    offsets = _one_each("offsets", offsets, "(row, column) pairs", _TOLIST, count)
    masks = [None] * len(tiles)
    if valid is not None:
        masks = [plain(x) for x in _one_each("valid", valid, "masks", _UNBIND, count)]
    levels, dim = arguments.levels(op, levels), arguments.integers(op, "dim", dim)
    call = StitchCall(tiles, offsets, levels, masks, size, dim, *opencv_options())
    for i, (tile, mask) in enumerate(zip(tiles, masks, strict=True)):
        if mask is not None:
            arguments.tensor(op, f"valid[{i}]", mask)
        _check_image(op, f"tiles[{i}]", tile, f"valid[{i}]", mask, call)
        _check_matches(f"tiles[{i}]", tile, tiles[0], dim)
        offsets[i] = _pair(f"offsets[{i}]", offsets[i], "(row, column)")
    if size is None:
        placed = [*zip(tiles, offsets, strict=True)]
        size = [max([x.shape[dim[i]] + offset[i] for x, offset in placed]) for i in range(2)]
        if min(size) < 1:
            raise ValueError(
                f"{op}: offsets must leave a tile on the canvas, which starts at (0, 0)"
            )
    elif min(size := _pair("size", size, "(height, width)")) < 1:
        raise ValueError(f"{op}: size must be a positive (height, width), got {size}")
    call.size = size
    return call


def _one_each(name: str, value: Any, items: str, hint: str, count: float) -> list[Any]:
    if (length := arguments.sequence("stitch", name, value, items, hint)) != count:
        raise ValueError(
            f"stitch: {name} must have an entry for each of the {count} tiles, got {length}"
        )
    return list(value)


def _pair(name: str, value: Any, meaning: str) -> Any:
    if len(pair := arguments.integers("stitch", name, value)) != 2:
        raise ValueError(f"stitch: {name} must be {meaning}, got {pair}")
    return pair


def _check_matches(name: str, tile: Tensor, first: Tensor, dim: Any) -> None:
    check_same_device("stitch", name, tile, first)
    if tile.dtype != first.dtype:
        raise TypeError(
            f"stitch: {name} must have the dtype of tiles[0], {first.dtype}, got {tile.dtype}"
        )
    if tile.dim() != first.dim() or tuple(tile.shape) != with_size(
        first.shape, dim, image_size(tile, dim)
    ):
        raise ValueError(
            f"stitch: {name} may differ from tiles[0] only in height and width, on dim={dim}; "
            f"got shapes {tuple(tile.shape)} and {tuple(first.shape)}"
        )
