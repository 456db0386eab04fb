"""Finds a place for a mask's pyramid, and first transposes a mask that lies across its image."""

import functools
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...._core.memory_order import dense_strides
from ...launch import Index, Kernel, Pointer
from ...layout import cdiv, index_type
from ...script import Script, picker
from ..device.planes import origin_of
from ..planning import KeptLevels, Levels, Limits, Pyramid, in_scratch

_TILE = tl.constexpr(64)


class Mask(NamedTuple):
    pyramid: Pyramid  # its own, which is not broadcast
    levels: Levels  # ready to be a shared input on the image's pyramid
    is_kept: bool


@triton.jit
def mask_transposition(
    out: tl.tensor, mask: tl.tensor, size: tl.tuple, batch: tl.tuple, strides: tl.tuple
) -> None:
    """Copy a tile of a mask whose columns are contiguous into a dense plane."""
    height, width = size
    program, across, down = tl.program_id(0), tl.cdiv(width, _TILE), tl.cdiv(height, _TILE)
    plane, lanes = program // across // down, tl.arange(0, _TILE)
    rows = (program // across % down * _TILE + lanes)[:, None]
    columns = (program % across * _TILE + lanes)[None, :]
    exists = (rows < height) & (columns < width)
    tile = tl.load(origin_of(plane, mask, strides, batch) + rows + columns * strides[1], exists)
    tl.store(out + (plane * height + rows) * width + columns, tile, exists)


@functools.cache
def _kernel(dtype: torch.dtype, batch_axes: int, wide: bool) -> Kernel:
    data: dict[str, Any] = dict.fromkeys(("out", "mask"), Pointer(dtype, dtype.itemsize))
    for name, count in {"size": 2, "batch": batch_axes, "strides": 2 + batch_axes}.items():
        data[name] = (Index(),) * count
    return Kernel(mask_transposition, 8, index_type(wide=wide), **data)


def along_the_image(
    limits: Limits, script: Script, pyramid: Pyramid, mask: Tensor, slot: int
) -> tuple[Tensor, int]:
    """Return the mask and its slot, or a copy's if adjacent threads would read far apart."""
    if pyramid.counts[0] < limits.large_image:
        return mask, slot
    strides, (height, width, *batch) = pyramid.strides(mask.stride()), pyramid.sides(mask.shape)
    if not (strides[0] == 1 < strides[1] and height > 1 and width > 1):
        return mask, slot
    kernel, (copy,) = (
        _kernel(mask.dtype, len(batch), pyramid.wide),
        script.scratch(mask.dtype, [mask.numel()]),
    )
    tiles = mask.numel() // (height * width) * cdiv(height, _TILE.value) * cdiv(width, _TILE.value)
    script.add(kernel.launch(tiles, (height, width), batch, strides), picker(kernel, copy, slot))
    rows, columns, *others = pyramid.axes
    layout = mask.shape, dense_strides(mask.shape, [columns, rows, *others])
    return mask.new_empty_strided(*layout), copy  # only its layout is used


def place_mask(
    limits: Limits,
    script: Script,
    pyramid: Pyramid,
    given: tuple[Tensor, int],
    dtype: torch.dtype,
    kept: KeptLevels | None = None,
) -> Mask:
    """Return where the levels lie, for a mask of the image's rank and its slot."""
    mask, slot = along_the_image(limits, script, pyramid, *given)
    own = pyramid.like(mask.shape)
    slots = kept.take(own, dtype) if kept else ()
    levels = in_scratch(script, own, dtype, mask, slot, *slots)
    return Mask(own, levels.shared_by(pyramid, own), bool(slots))
