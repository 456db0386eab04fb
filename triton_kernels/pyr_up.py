"""Chooses the pyr_up kernel and its tile for a layout."""

import functools
import math
from typing import Any, NamedTuple

import torch
import triton

from .launch import PLAN_CACHE_SIZE, THREADS_PER_WARP, VECTOR_BYTES, Index, Launch, Pointer
from .layout import Axis, Layout, index_type, merge_axes
from .pyr_up_kernels import pyr_up_channel_vectors, pyr_up_pixel_runs

# A lane holds all the channels of its pixels in registers, which run out beyond this.
_MAX_RUN_CHANNELS = 4


class Tile(NamedTuple):
    width: int  # pixels or channels that a lane takes from a row
    rows: int
    warps: int


def pyr_up(out: torch.Tensor, input: torch.Tensor, dim: tuple[int, int], half_even: bool) -> None:
    """``out`` is dense, and ``dim`` is not negative."""
    plan(Layout.of(out), Layout.of(input), dim, half_even)(out, input)


@functools.lru_cache(PLAN_CACHE_SIZE)
def plan(out: Layout, input: Layout, dim: tuple[int, int], half_even: bool) -> Launch:
    batch = merge_axes(
        Axis(size, (out.strides[axis], input.strides[axis]))
        for axis, size in enumerate(input.shape)
        if axis not in dim
    )
    channels = batch.pop(0) if batch and batch[0].strides[0] == 1 else Axis(1, (1, 1))
    # Rows and columns are filtered alike but for size 2n+1, so a transposed image swaps them.
    transposed = out.strides[dim[0]] < out.strides[dim[1]]
    swap = transposed and all(out.shape[axis] <= 2 * input.shape[axis] for axis in dim)
    row_axis, column_axis = dim[::-1] if swap else dim
    image = _Image(out, input, row_axis, column_axis, channels, batch, half_even)
    if channels.size <= _MAX_RUN_CHANNELS and out.strides[column_axis] == channels.size:
        return _plan_pixel_runs(image)
    return _plan_channel_vectors(image)


class _Image(NamedTuple):
    out: Layout
    input: Layout
    row_axis: int
    column_axis: int
    channels: Axis
    batch: list[Axis]
    half_even: bool

    def steps(self, tensor: int) -> list[int]:
        """The strides from one row to any other, in the output (0) or the input (1)."""
        row_stride = (self.out, self.input)[tensor].strides[self.row_axis]
        return [row_stride, *(axis.strides[tensor] for axis in self.batch)]


def run_tile(itemsize: int, channels: int, aligned: bool) -> Tile:
    """From sweeps on an H100. Narrow types are bound by instructions, so they share more rows."""
    pixels = VECTOR_BYTES // 2 // itemsize  # which double into one full store per channel
    if not aligned:
        # Each narrow store needs an address of its own, so long runs spill registers.
        return Tile(pixels, 2, 4) if itemsize >= 4 else Tile(4 // channels, 8, 4)
    if itemsize == 1:
        return Tile(4 if channels == 4 else pixels, 2 if channels == 3 else 4, 1)
    # Interleaved lanes swap values before they store, which is cheapest within one warp.
    return Tile(pixels, 2, 2 if channels == 1 else 1)


def vector_tile(itemsize: int, vector: int) -> Tile:
    """From sweeps on an H100: about 64 bytes of a strip per lane."""
    rows = min(64 // (vector * itemsize), 16)
    return Tile(vector, max(rows, 8) if itemsize == 1 else rows, 4)


def _plan_pixel_runs(image: _Image) -> Launch:
    out, input, channels = image.out, image.input, image.channels
    width, out_width = input.shape[image.column_axis], out.shape[image.column_axis]
    pixel_stride, channel_stride = input.strides[image.column_axis], channels.strides[1]
    out_row_length = out_width * channels.size

    store_length = out.vector_length(out_row_length)
    aligned = store_length * out.dtype.itemsize == VECTOR_BYTES
    tile = run_tile(out.dtype.itemsize, channels.size, aligned)
    vector_loads = (
        (pixel_stride, channel_stride) == (channels.size, 1)
        and out_width <= 2 * width
        and input.vector_length(width, *image.steps(1)) >= tile.width
    )
    return _launch(
        pyr_up_pixel_runs,
        image,
        tile,
        lane_axes=[Axis(triton.cdiv(out_width, 2 * tile.width), (0, 0))],
        vectors=(store_length, tile.width if vector_loads else 1),
        columns=(Index(width), channels.size, 1)
        if vector_loads
        else (Index(width), Index(pixel_stride), Index(channel_stride)),
        out_row_length=Index(out_row_length, store_length),
        PIXELS=tile.width,
        CHANNELS=channels.size,
        TILE=triton.next_power_of_2(2 * tile.width * channels.size),
        VECTOR_LOADS=vector_loads,
    )


def _plan_channel_vectors(image: _Image) -> Launch:
    out, input, channels = image.out, image.input, image.channels
    pixel_stride = input.strides[image.column_axis]
    vector = 1
    if channels.strides == (1, 1):
        vector = min(
            out.vector_length(channels.size), input.vector_length(pixel_stride, *image.steps(1))
        )
    tile = vector_tile(out.dtype.itemsize, vector)
    return _launch(
        pyr_up_channel_vectors,
        image,
        tile,
        lane_axes=[
            Axis(channels.size // vector, tuple(vector * step for step in channels.strides)),
            Axis(out.shape[image.column_axis], (out.strides[image.column_axis], 0)),
        ],
        vectors=(vector, vector),
        width=Index(input.shape[image.column_axis]),
        pixel_stride=Index(pixel_stride, vector),
        VECTOR=vector,
    )


def _launch(
    kernel: triton.JITFunction,
    image: _Image,
    tile: Tile,
    lane_axes: list[Axis],
    vectors: tuple[int, int],
    **arguments: Any,
) -> Launch:
    """Add what both kernels take. ``vectors`` divides every stride of the output and the input."""
    out, input = image.out, image.input
    height, out_height = input.shape[image.row_axis], out.shape[image.row_axis]
    strips = Axis(triton.cdiv(height, tile.rows), (0, 0))
    axes = [*lane_axes, strips, *image.batch]
    lanes, program_lanes = math.prod(axis.size for axis in axes), tile.warps * THREADS_PER_WARP
    out_vector, vector = vectors
    return Launch(
        kernel,
        triton.cdiv(lanes, program_lanes),
        tile.warps,
        out=Pointer(out.dtype, out_vector * out.dtype.itemsize),
        input=Pointer(input.dtype, vector * input.dtype.itemsize),
        lanes=Index(lanes),
        sizes=tuple(Index(axis.size) for axis in axes),
        out_strides=tuple(Index(axis.strides[0], out_vector) for axis in axes),
        strides=tuple(Index(axis.strides[1], vector) for axis in axes),
        rows=(Index(height), Index(out_height), Index(out.strides[image.row_axis], out_vector)),
        row_stride=Index(input.strides[image.row_axis], vector),
        ROWS=tile.rows,
        LANES=program_lanes,
        HALF_EVEN=image.half_even,
        EXTRA_ROW=out_height > 2 * height,
        INDEX=index_type([out, input]),
        **arguments,
    )
