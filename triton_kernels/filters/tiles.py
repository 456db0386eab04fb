"""Chooses the strategy and the tile of a filter. The tiles come from sweeps on an H100.

Images of up to four channels take pixel runs. If their channels are interleaved and their rows are
unaligned, they do so only when upsampling. Downsampling would spill registers there, and take long
to compile.
"""

import functools

import torch

from ..launch import VECTOR_BYTES
from .strips import LONG_ROW, Facts, Problem, Strategy, StripTile


def _full_run(itemsize: int) -> int:
    """Return the pixels of the smaller image that give 16 bytes per channel in the larger."""
    return VECTOR_BYTES // 2 // itemsize


def upsampling_run_tile(itemsize: int, channels: int, store_length: int, width: int) -> StripTile:
    """Return the tile. Narrow dtypes are short of instructions, so they take long strips."""
    pixels = _full_run(itemsize)
    if store_length * itemsize < VECTOR_BYTES:
        return _unaligned_run_tile(itemsize, channels, store_length, width)
    if itemsize == 1 and width <= pixels:
        # A row ends within a 32-byte sector, so the store that fills it must follow at once.
        return StripTile(pixels, 1, 4 if channels == 1 else 1)
    if itemsize == 1:
        return StripTile(4 if channels == 4 else pixels, 2 if channels == 3 else 4, 1)
    # With interleaved channels, threads exchange values to store, which is cheapest in one warp.
    return StripTile(pixels, 2, 2 if channels == 1 else 1)


def _unaligned_run_tile(itemsize: int, channels: int, store_length: int, width: int) -> StripTile:
    """Return the tile. Each narrow store needs its own address, so long runs would spill."""
    if itemsize >= 4:
        return StripTile(_full_run(itemsize), 2, 4)
    if channels == 1:
        if width >= LONG_ROW and (itemsize == 2 or store_length < 4):
            return StripTile(4, 7, 4)
        # Threads that write four bytes need no shuffle, and short rows leave few of them idle.
        return StripTile(2 // itemsize, 2 if itemsize == 1 and width < 16 else 7, 4)
    if channels != 3:
        return StripTile(2, 4, 4)
    if itemsize == 1 and store_length >= 4:
        return StripTile(4, 4, 1) if store_length == 8 else StripTile(2, 7, 4)
    return StripTile(1, 8 if itemsize == 1 else 7, 4)


def upsampling_vector_tile(itemsize: int, vector: int) -> StripTile:
    """Return a tile in which a thread reads about 64 bytes of its strip."""
    rows = min(64 // (vector * itemsize), 16)
    return StripTile(1, max(rows, 8) if itemsize == 1 else rows, 4)


def downsampling_run_tile(dtype: torch.dtype, channels: int, pixels: int | None) -> StripTile:
    """Return the tile. ``pixels`` is the longest aligned run, if there is one.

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


def downsampling_vector_tile(vector: int) -> StripTile:
    return StripTile(1, 8 if vector == 1 else 4, 4)


@functools.cache
def upsampling(problem: Problem, facts: Facts) -> Strategy:
    itemsize = facts.dtype.itemsize
    if not facts.run_channels:
        return facts.channel_vectors(
            problem, upsampling_vector_tile(itemsize, facts.channel_vector)
        )
    tile = upsampling_run_tile(itemsize, facts.run_channels, facts.store_length, facts.width)
    in_vectors = facts.load_length >= tile.pixels and not facts.extra_column
    return facts.pixel_runs(problem, tile, 2 * tile.pixels, tile.pixels if in_vectors else None)


@functools.cache
def downsampling(problem: Problem, facts: Facts) -> Strategy:
    # Even loads of 4 or 8 bytes are quicker than single elements.
    pixels = facts.load_length // 2
    if pixels < _full_run(facts.dtype.itemsize) // 4:
        pixels = 0
    if not facts.run_channels or (facts.run_channels > 1 and not pixels):
        return facts.channel_vectors(problem, downsampling_vector_tile(facts.channel_vector))
    tile = downsampling_run_tile(facts.dtype, facts.run_channels, pixels or None)
    return facts.pixel_runs(problem, tile, tile.pixels, 2 * tile.pixels if pixels else None)
