"""Chooses the strategy and the tile of a pyramid kernel. The tiles come from sweeps on an H100.

Images of up to four channels take pixel runs. If their channels are interleaved and their rows are
unaligned, they do so only when a single image is expanded. The other kernels would spill
registers there, and take long to compile.
"""

from typing import Any

import torch
import triton

from ..launch import VECTOR_BYTES, Launch
from .strips import Images, StripTile

_SHORT_ROW_PIXELS = 40


def _full_run(itemsize: int) -> int:
    """How many pixels of the smaller image give one 16-byte access per channel in the larger."""
    return VECTOR_BYTES // 2 // itemsize


def expanding_run_tile(itemsize: int, channels: int, store_length: int, width: int) -> StripTile:
    """Narrow dtypes are limited by instructions, so they take long strips, with less halo."""
    pixels = _full_run(itemsize)
    if store_length * itemsize < VECTOR_BYTES:
        return _unaligned_run_tile(itemsize, channels, store_length, width)
    if itemsize == 1 and width <= pixels:
        # A row ends within a 32-byte sector, so the store that fills it must follow at once.
        return StripTile(pixels, 1, 4 if channels == 1 else 1)
    if itemsize == 1:
        return StripTile(4 if channels == 4 else pixels, 2 if channels == 3 else 4, 1)
    # With interleaved channels, lanes exchange values to store, which is cheapest in one warp.
    return StripTile(pixels, 2, 2 if channels == 1 else 1)


def _unaligned_run_tile(itemsize: int, channels: int, store_length: int, width: int) -> StripTile:
    """Each narrow store needs an address of its own, so long runs would spill registers."""
    if itemsize >= 4:
        return StripTile(_full_run(itemsize), 2, 4)
    if channels == 1:
        if width >= _SHORT_ROW_PIXELS and (itemsize == 2 or store_length < 4):
            return StripTile(4, 7, 4)
        # A lane that writes four bytes needs no shuffle, and short rows leave few such lanes idle.
        return StripTile(2 // itemsize, 2 if itemsize == 1 and width < 16 else 7, 4)
    if channels != 3:
        return StripTile(2, 4, 4)
    if itemsize == 1 and store_length >= 4:
        return StripTile(4, 4, 1) if store_length == 8 else StripTile(2, 7, 4)
    return StripTile(1, 8 if itemsize == 1 else 7, 4)


def expanding_vector_tile(itemsize: int, vector: int) -> StripTile:
    """A lane reads about 64 bytes of its strip."""
    rows = min(64 // (vector * itemsize), 16)
    return StripTile(1, max(rows, 8) if itemsize == 1 else rows, 4)


def shrinking_run_tile(dtype: torch.dtype, channels: int, pixels: int | None) -> StripTile:
    """``pixels`` is the longest aligned run, if there is one.

    A strip filters three rows that its neighbours filter too, so it is as long as registers allow.
    """
    if pixels is None:
        return StripTile(2, 8, 4)
    if dtype.itemsize == 1:
        if channels == 1:
            return StripTile(pixels, 4 if pixels == 8 else 8, 2)
        return StripTile(4, 2, 1) if pixels >= 4 else StripTile(pixels, 4, 1)
    if channels == 1:
        return StripTile(pixels, 6 if dtype in (torch.float16, torch.bfloat16) else 3, 2)
    return StripTile(pixels, 3, 1) if channels == 3 else StripTile(min(pixels, 2), 4, 1)


def shrinking_vector_tile(vector: int) -> StripTile:
    return StripTile(1, 8 if vector == 1 else 4, 4)


def expanding(kernel: triton.JITFunction, images: Images, **rest: Any) -> Launch:
    """``input`` is the smaller image. Any others are of the output's size, but for ``finer``."""
    input, channels, stored = images.named["input"], images.channels, images.store_length
    beside = {name: x for name, x in images.named.items() if name not in ("out", "input")}
    aligned = stored * images.itemsize == VECTOR_BYTES
    runs = images.suits_pixel_runs and (aligned or channels == 1 or not beside)
    if runs:
        tile = expanding_run_tile(images.itemsize, channels, stored, input.width)
    else:
        tile = expanding_vector_tile(images.itemsize, images.channel_vector)
    if beside:  # the other images' rows take registers too, so the strip is shorter
        tile = tile._replace(rows=1 if "finer" in beside and channels > 1 else 2)
    if not runs:
        return images.launch_channel_vectors(kernel, tile, **rest)

    # For each image, the elements in a vector load, and a row length that this must divide.
    loads = dict.fromkeys(beside, (stored, stored))
    if images.out.width <= 2 * input.width:
        loads["input"] = tile.pixels, input.width
    if "finer" in beside:
        loads["finer"] = 4 * tile.pixels, beside["finer"].width
    lengths = {name: n for name, (n, step) in loads.items() if images.has_vectors_of(n, name, step)}
    return images.launch_pixel_runs(kernel, tile, 2 * tile.pixels, lengths, **rest)


def shrinking(kernel: triton.JITFunction, images: Images, **rest: Any) -> Launch:
    pixels = _longest_aligned_run(images)
    if not images.suits_pixel_runs or (images.channels > 1 and not pixels):
        tile = shrinking_vector_tile(images.channel_vector)
        return images.launch_channel_vectors(kernel, tile, **rest)
    tile = shrinking_run_tile(images.out.layout.dtype, images.channels, pixels)
    lengths = {name: 2 * tile.pixels for name in images.named if pixels and name != "out"}
    return images.launch_pixel_runs(kernel, tile, tile.pixels, lengths, **rest)


def _longest_aligned_run(images: Images) -> int | None:
    """Counted in output pixels. Even loads of 4 or 8 bytes are quicker than single elements."""
    (_, out), *inputs = images.named.items()
    longest = 2 * _full_run(out.layout.dtype.itemsize)
    full = min(longest, *(_full_run(image.layout.dtype.itemsize) for _, image in inputs))
    for pixels in (full, full // 2, full // 4):
        if pixels and all(images.has_vectors_of(2 * pixels, name, x.width) for name, x in inputs):
            return pixels
    return None
