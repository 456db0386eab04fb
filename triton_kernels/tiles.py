"""Chooses the strategy and the tile of a pyramid kernel. The tiles come from sweeps on an H100.

Up to four interleaved channels take pixel runs. Where their rows are unaligned, only a kernel with
one small input does: larger runs would spill registers, and take long to compile.
"""

from typing import Any

import torch
import triton

from .launch import VECTOR_BYTES, Launch
from .strips import Images, Tile

_SHORT_ROW = 40  # pixels


def _full_run(itemsize: int) -> int:
    """The pixels of the smaller image that are one 16-byte access per channel in the larger."""
    return VECTOR_BYTES // 2 // itemsize


def expanding_run_tile(itemsize: int, channels: int, store_length: int, width: int) -> Tile:
    """Narrow types are bound by instructions, so they share more rows. ``width`` is the input's."""
    pixels = _full_run(itemsize)
    if store_length * itemsize < VECTOR_BYTES:
        return _unaligned_run_tile(itemsize, channels, store_length, width)
    if itemsize == 1 and width <= pixels:
        # A row ends within a 32-byte sector, so the store that fills it must follow at once.
        return Tile(pixels, 1, 4 if channels == 1 else 1)
    if itemsize == 1:
        return Tile(4 if channels == 4 else pixels, 2 if channels == 3 else 4, 1)
    # Interleaved lanes swap values before they store, which is cheapest within one warp.
    return Tile(pixels, 2, 2 if channels == 1 else 1)


def _unaligned_run_tile(itemsize: int, channels: int, store_length: int, width: int) -> Tile:
    """Each narrow store needs an address of its own, so long runs would spill registers."""
    if itemsize >= 4:
        return Tile(_full_run(itemsize), 2, 4)
    if channels == 1:
        if width >= _SHORT_ROW and (itemsize == 2 or store_length < 4):
            return Tile(4, 7, 4)
        # Four bytes to a lane need no swap between lanes, and idle few of them in a short row.
        return Tile(2 // itemsize, 2 if itemsize == 1 and width < 16 else 7, 4)
    if channels != 3:
        return Tile(2, 4, 4)
    if itemsize == 1 and store_length >= 4:
        return Tile(4, 4, 1) if store_length == 8 else Tile(2, 7, 4)
    return Tile(1, 8 if itemsize == 1 else 7, 4)


def expanding_vector_tile(itemsize: int, vector: int) -> Tile:
    """About 64 bytes of a strip per lane."""
    rows = min(64 // (vector * itemsize), 16)
    return Tile(1, max(rows, 8) if itemsize == 1 else rows, 4)


def shrinking_run_tile(dtype: torch.dtype, channels: int, pixels: int | None) -> Tile:
    """``pixels`` is the longest aligned run, if there is one.

    A strip filters three rows that its neighbours filter too, so it is as long as registers allow.
    """
    if pixels is None:
        return Tile(2, 8, 4)
    if dtype.itemsize == 1:
        if channels == 1:
            return Tile(pixels, 4 if pixels == 8 else 8, 2)
        return Tile(4, 2, 1) if pixels >= 4 else Tile(pixels, 4, 1)
    if channels == 1:
        return Tile(pixels, 6 if dtype in (torch.float16, torch.bfloat16) else 3, 2)
    return Tile(pixels, 3, 1) if channels == 3 else Tile(min(pixels, 2), 4, 1)


def shrinking_vector_tile(vector: int) -> Tile:
    return Tile(1, 8 if vector == 1 else 4, 4)


def expanding(kernel: triton.JITFunction, images: Images, **rest: Any) -> Launch:
    """``input`` is the smaller image. Any others are of the output's size, but for ``finer``."""
    _, (_, input), *others = images.named.items()
    beside, channels, stored = dict(others), images.channels, images.store_length
    aligned = stored * images.itemsize == VECTOR_BYTES
    runs = images.suits_pixel_runs and (aligned or channels == 1 or not beside)
    if runs:
        tile = expanding_run_tile(images.itemsize, channels, stored, input.width)
    else:
        tile = expanding_vector_tile(images.itemsize, images.channel_vector)
    if beside:  # their rows wait in registers too
        tile = tile._replace(rows=1 if "finer" in beside and channels > 1 else 2)
    if not runs:
        return images.launch_channel_vectors(kernel, tile, **rest)

    # Of each image, the length of a load, and what it must divide.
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
    """In output pixels. Loads of 4 or 8 bytes still beat single elements."""
    (_, out), *inputs = images.named.items()
    longest = 2 * _full_run(out.layout.dtype.itemsize)
    full = min(longest, *(_full_run(image.layout.dtype.itemsize) for _, image in inputs))
    for pixels in (full, full // 2, full // 4):
        if pixels and all(images.has_vectors_of(2 * pixels, name, x.width) for name, x in inputs):
            return pixels
    return None
