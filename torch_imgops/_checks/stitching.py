"""Checks the arguments of `stitch`."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor
from torch.fx import Proxy

from .._core import dtypes
from .._core.calls import StitchCall, StitchGradientCall
from .._core.images import Size, image_size, with_size
from .._core.mosaic import LIMIT
from .._core.symbolic import are_plain, is_certainly, is_known
from . import arguments
from .dtypes import check_dtype, check_tensor
from .images import check_axes, check_broadcasts, check_same_device

_OP = "stitch"

# The function's arguments


def stitch_call(given: StitchCall, plain_beside: Callable[[Any, Any], Any]) -> StitchCall:
    """Return the function's arguments as the op takes them, with tv_tensors made plain."""
    tiles, valid, size = given.tiles, given.valid, given.size
    levels, dim = arguments.levels(_OP, given.levels), arguments.integers(_OP, "dim", given.dim)
    arguments.optional_dtype(_OP, given.out_dtype)
    if size is not None:
        _check_limit("size", size := _pair("size", size, "(height, width)"))
    count, has_masks = None, valid is not None and not isinstance(valid, arguments.TENSORS)
    if isinstance(tiles, Tensor) and has_masks:
        dim, tiles = tuple([x - (x > 0) for x in _past_the_first(dim, tiles.dim())]), tiles.unbind()
    if isinstance(tiles, arguments.TENSORS):  # the op compares the counts
        arguments.tensor(_OP, "tiles", tiles)
        tiles = (plain := partial(plain_beside, tiles))(tiles)
    else:
        _check_has_tiles(count := arguments.sequence(_OP, "tiles", tiles, "Tensors, or a Tensor"))
        tiles = _tensors("tiles", tiles, plain := partial(plain_beside, tiles[0]))
    if has_masks and count:
        _check_count("valid", count, arguments.sequence(_OP, "valid", valid, "masks, or a Tensor"))
        valid = _tensors("valid", valid, plain)
    elif valid is not None:
        arguments.tensor(_OP, "valid", valid)
        valid = plain(valid)
    offsets = _flat(given.offsets, count)
    return StitchCall(tiles, offsets, levels, valid, size, dim, given.out_dtype)


def _tensors(name: str, items: Any, plain: Callable[[Any], Any]) -> list[Any]:
    for i, x in enumerate(items):
        if type(x) is not Tensor and (x is not None or name == "tiles"):
            arguments.tensor(_OP, f"{name}[{i}]", x)
    return [plain(x) for x in items]


def _flat(offsets: Any, count: float | None) -> Any:
    """Return each tile's row and column in turn."""
    if hasattr(offsets, "ndim") and not isinstance(offsets, Proxy):
        if isinstance(offsets, Tensor) and not offsets.is_cpu:
            raise ValueError(f"{_OP}: offsets must be on the CPU, got {offsets.device}; use .cpu()")
        if offsets.ndim != 2 or offsets.shape[1] != 2:
            raise ValueError(f"{_OP}: offsets must have shape (N, 2), got {tuple(offsets.shape)}")
        flat = offsets.flatten().tolist()
        if flat and (isinstance(flat[0], bool) or not isinstance(flat[0], (int, torch.SymInt))):
            raise TypeError(f"{_OP}: offsets must hold integers, got {offsets.dtype}")
    else:
        length = arguments.sequence(_OP, "offsets", offsets, "(row, column) pairs")
        if count is not None:
            _check_count("offsets", count, length)
        flat = []
        for i, pair in enumerate(offsets):
            flat += _pair(f"offsets[{i}]", pair, "(row, column)")
    _check_limit("offsets", flat)
    return tuple(flat)


def _pair(name: str, value: Any, meaning: str) -> Any:
    pair = arguments.integers(_OP, name, value)
    if not isinstance(pair, Proxy) and len(pair) != 2:
        raise ValueError(f"{_OP}: {name} must be {meaning}, got {pair}")
    return pair


# The op's arguments


def check_stitch(call: StitchCall) -> Size:
    """Return the canvas's size."""
    count = _check_batch(call) if call.is_batch else _check_list(call)
    arguments.levels(_OP, call.levels)
    if call.out_dtype is not None:
        check_dtype(_OP, "out_dtype", call.out_dtype, dtypes.NUMBERS)
    if len(offsets := call.offsets) % 2:
        raise ValueError(f"{_OP}: offsets must have each tile's row and column in turn")
    _check_count("offsets", count, len(offsets) // 2)
    _check_limit("offsets", offsets)
    sides = [x for size in call.sizes for x in size]
    _check_limit("the sides of tiles", sides)
    if (size := call.size) is not None:
        if len(size) != 2 or any(is_certainly(x < 1) for x in size):
            raise ValueError(f"{_OP}: size must be a positive (height, width), got {tuple(size)}")
        _check_limit("size", size)
        return size
    if any(x < 0 for x in _extremes(offsets)):
        raise ValueError(
            f"{_OP}: a negative offset would lose pixels, since the canvas starts at (0, 0); move "
            "all offsets alike, or give size to cut out a window"
        )
    ends = [x + side for x, side in zip(offsets, sides, strict=True)]
    largest: Any = max if are_plain(*ends) else partial(reduce, torch.sym_max)
    return largest(ends[::2]), largest(ends[1::2])


def _check_batch(call: StitchCall) -> int:
    tiles = call.tiles
    if tiles.dim() < 3:
        raise ValueError(
            f"{_OP}: tiles must have at least 3 axes, as one Tensor; got shape {tuple(tiles.shape)}"
        )
    _check_tile("tiles", tiles, "valid", call.valid, call.dim)
    _past_the_first(call.dim, tiles.dim())
    _check_has_tiles(tiles.shape[0])
    return tiles.shape[0]  # type: ignore[no-any-return]


def _past_the_first(dim: Size, rank: int) -> Size:
    if any(x in (0, -rank) for x in dim):
        raise ValueError(
            f"{_OP}: dim counts the first axis of one Tensor of tiles, and must not name it; got "
            f"{tuple(dim)}, and (N, H, W, C) takes (1, 2)"
        )
    return dim


def _check_list(call: StitchCall) -> int:
    _check_has_tiles(count := len(call.tiles))
    first, dim, is_list = call.first, call.dim, isinstance(call.valid, list)
    if isinstance(call.valid, Tensor):
        _check_is_one_mask(call.valid, first, dim, count)
    masks = call.valid if is_list else [call.valid] * count
    _check_count("valid", count, len(masks))
    for i, (tile, mask) in enumerate(zip(call.tiles, masks, strict=True)):
        _check_tile(name := f"tiles[{i}]", tile, f"valid[{i}]" if is_list else "valid", mask, dim)
        check_same_device(_OP, name, tile, first)
        if tile.dtype != first.dtype:
            raise TypeError(
                f"{_OP}: {name} must have the dtype of tiles[0], {first.dtype}, got {tile.dtype}"
            )
        if tile.dim() != first.dim() or tuple(tile.shape) != with_size(
            first.shape, dim, image_size(tile, dim)
        ):
            raise ValueError(
                f"{_OP}: {name} may differ from tiles[0] only in height and width, on "
                f"dim={tuple(dim)}; got shapes {tuple(tile.shape)} and {tuple(first.shape)}"
            )
    return count


def _check_is_one_mask(mask: Tensor, tile: Tensor, dim: Size, count: int) -> None:
    """Raise if its first axis may be the tiles', though it would broadcast as another."""
    first = tile.dim() - mask.dim()
    may_count = first not in check_axes(_OP, "tiles[0]", tile, dim) and (count > 1 or first < 0)
    if may_count and mask.dim() > 2 and is_known(mask.shape[0] == count):
        raise ValueError(
            f"{_OP}: valid of shape {tuple(mask.shape)} may hold a mask for each tile; beside a "
            f"list of tiles pass valid.unbind() if so, or else [valid] * {count}"
        )


def _check_tile(name: str, tile: Tensor, mask_name: str, mask: Tensor | None, dim: Size) -> None:
    check_tensor(_OP, name, tile, dtypes.PYRAMID)
    axes = check_axes(_OP, name, tile, dim)
    if mask is not None:
        check_tensor(_OP, mask_name, mask, dtypes.POINTWISE)
        check_broadcasts(_OP, mask_name, mask, name, tile, axes)


def check_stitch_gradients(call: StitchGradientCall, shape: Size) -> None:
    check_tensor(_OP, "tiles", call.first, dtypes.FLOATS)
    for name, x, allowed in (
        ("grad", call.grad, dtypes.FLOATS),
        ("clamped", call.clamped, [torch.uint8]),
    ):
        check_tensor(_OP, name, x, allowed)
        check_same_device(_OP, name, x, call.first)
        if x.dim() != len(shape) or any(
            is_known(m != n) for m, n in zip(x.shape, shape, strict=True)
        ):
            raise ValueError(f"{_OP}: {name} must have shape {shape}, got {tuple(x.shape)}")


def _check_has_tiles(count: float) -> None:
    if is_certainly(count == 0):
        raise ValueError(f"{_OP}: tiles must have at least one tile, got none")


def _check_count(name: str, tiles: float, length: float) -> None:
    if length != tiles:
        raise ValueError(
            f"{_OP}: {name} must have an entry for each of the {tiles} tiles, got {length}"
        )


def _extremes(values: Sequence[Any]) -> Sequence[Any]:
    """Return the least and the greatest. Symbolic values are left to the real call."""
    return (min(values), max(values)) if values and are_plain(*values) else ()


def _check_limit(name: str, values: Any) -> None:
    for x in () if isinstance(values, Proxy) else _extremes(values):
        if abs(x) >= LIMIT:
            raise ValueError(f"{_OP}: {name} must lie within 2**29 of 0, got {x}")
