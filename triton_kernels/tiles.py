"""Chooses the strategy and the tile of a pyramid kernel. The tiles come from sweeps on an H100."""

from typing import Any

import triton

from .launch import VECTOR_BYTES, Launch
from .strips import Images, Tile


def _full_run(itemsize: int) -> int:
    """The pixels of the smaller image that are one 16-byte access per channel in the larger."""
    return VECTOR_BYTES // 2 // itemsize


def expanding_run_tile(itemsize: int, channels: int, aligned: bool) -> Tile:
    """Narrow types are bound by instructions, so they share more rows."""
    pixels = _full_run(itemsize)
    if not aligned:
        # Each narrow store needs an address of its own, so long runs spill registers.
        if itemsize >= 4:
            return Tile(pixels, 2, 4)
        return Tile(4 // channels, 8 if itemsize == 1 or channels == 1 else 4, 4)
    if itemsize == 1:
        return Tile(4 if channels == 4 else pixels, 2 if channels == 3 else 4, 1)
    # Interleaved lanes swap values before they store, which is cheapest within one warp.
    return Tile(pixels, 2, 2 if channels == 1 else 1)


def expanding_vector_tile(itemsize: int, vector: int) -> Tile:
    """About 64 bytes of a strip per lane."""
    rows = min(64 // (vector * itemsize), 16)
    return Tile(1, max(rows, 8) if itemsize == 1 else rows, 4)


def beside_rows(channels: int, beside: list[str]) -> int:
    return 1 if "finer" in beside and channels > 1 else 2


def shrinking_run_tile(pixels: int, channels: int, aligned: bool) -> Tile:
    """A strip reads three rows that its neighbours read too, so short strips are slow."""
    if aligned:
        if pixels == 8 and channels > 1:
            return Tile(4, 2, 1)
        return Tile(pixels, 4, 2 if channels == 1 else 1)
    return Tile(2, 8, 4) if channels == 1 else Tile(1, 4, 4)


def shrinking_vector_tile(vector: int) -> Tile:
    return Tile(1, 2 if vector >= 8 else 4, 4)


def expanding(kernel: triton.JITFunction, images: Images, **rest: Any) -> Launch:
    """``input`` is the smaller image. Any others are of the output's size, but for ``finer``."""
    _, _, *beside = images.named
    stored = images.store_length
    aligned = stored * images.itemsize == VECTOR_BYTES
    # Ragged runs of several interleaved images would spill, and take long to compile.
    runs = images.suits_pixel_runs and (aligned or images.channels == 1 or not beside)
    if runs:
        tile = expanding_run_tile(images.itemsize, images.channels, aligned)
    else:
        tile = expanding_vector_tile(images.itemsize, images.channel_vector)
    if beside:  # their rows wait in registers too
        tile = tile._replace(rows=beside_rows(images.channels, beside))
    if not runs:
        return images.launch_channel_vectors(kernel, tile, **rest)

    wanted = dict.fromkeys(beside, stored)
    if images.out.width <= 2 * images.named["input"].width:
        wanted["input"] = tile.pixels
    if "finer" in beside:
        wanted["finer"] = 4 * tile.pixels
    lengths = {}
    for name, length in wanted.items():
        step = images.named[name].width if name in ("input", "finer") else length
        if images.has_vectors_of(length, name, step):
            lengths[name] = length
    return images.launch_pixel_runs(kernel, tile, 2 * tile.pixels, lengths, **rest)


def shrinking(kernel: triton.JITFunction, images: Images, **rest: Any) -> Launch:
    if not images.suits_pixel_runs:
        tile = shrinking_vector_tile(images.channel_vector)
        return images.launch_channel_vectors(kernel, tile, **rest)
    (_, out), *inputs = images.named.items()
    pixels = min(
        2 * _full_run(out.layout.dtype.itemsize),
        *(_full_run(image.layout.dtype.itemsize) for _, image in inputs),
    )
    aligned = all(images.has_vectors_of(2 * pixels, name, image.width) for name, image in inputs)
    tile = shrinking_run_tile(pixels, images.channels, aligned)
    lengths = {name: 2 * tile.pixels for name, _ in inputs if aligned}
    return images.launch_pixel_runs(kernel, tile, tile.pixels, lengths, **rest)
