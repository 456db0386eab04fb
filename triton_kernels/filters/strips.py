"""The two parts of a filter's plan: a kernel from a few facts, and a launch from the sizes."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import triton
from torch import Tensor

from ..._core.axes import Axis, merge_axes
from ..._core.filter import Filter, Filters
from ..._core.images import Dim, Size
from ..launch import THREADS_PER_WARP, VECTOR_BYTES, Index, Kernel, Launch, Pointer, compile_time
from ..layout import (
    ANY_DIVISOR,
    ConstantDivisor,
    cdiv,
    divisor,
    index_type,
    needs_wide_indices,
    vector_length,
)
from ..stencil.weights import Taps
from .geometry import Grid, Image, Strip

# A run holds all the channels of its pixels in registers, which run out beyond this.
_MAX_RUN_CHANNELS = 4
LONG_ROW = 40  # the tiles tell no longer rows apart
_ONE_CHANNEL = Axis(1, (1, 1))


class StripTile(NamedTuple):
    """A thread's part of the smaller image, and the warps in a program."""

    pixels: int
    rows: int
    warps: int


class Problem(NamedTuple):
    """What a kernel computes."""

    function: triton.JITFunction
    taps_of: Callable[[Filter], Taps]
    filters: Filters
    half_even: bool = False


class Strategy(NamedTuple):
    """A kernel, and how its threads divide an image."""

    kernel: Kernel
    tile: StripTile
    out_pixels: int
    channels: int  # that a thread takes
    runs: bool


class Facts(NamedTuple):
    """All that the choice of a kernel depends on. Lengths count elements."""

    dtype: torch.dtype
    run_channels: int | None  # the channels in a pixel, if they suit pixel runs
    channel_vector: int  # the most channels that one access can take in both images
    store_length: int  # the most of an output row that one store can take
    load_length: int  # a power of two that divides the input's width and aligns dense rows, or 0
    width: int  # of the input, up to LONG_ROW
    extra_row: bool
    extra_column: bool
    batch_axes: int
    wide: bool

    def pixel_runs(
        self, problem: Problem, tile: StripTile, out_pixels: int, load_length: int | None
    ) -> Strategy:
        """Return the strategy. Without a ``load_length``, the input is read by the element."""
        channels = self.run_channels
        assert channels
        stored = math.gcd(self.store_length, out_pixels * channels)
        loads = (load_length, 0, channels, None) if load_length else (1, 0, Index(), Index())
        images = *self._image(stored, 0, channels, None), *self._image(*loads)
        return self._strategy(problem, tile, (out_pixels, channels), Index(stored), images)

    def channel_vectors(self, problem: Problem, tile: StripTile) -> Strategy:
        vector = self.channel_vector
        image = self._image(vector, Index(vector), Index(vector), None)
        return self._strategy(problem, tile, (1, vector), None, image + image)

    def _image(self, vector: int, advance: Any, pixel_stride: Any, channel_stride: Any) -> Any:
        """Return an image's pointer and sizes. ``vector`` divides its address and its strides.

        ``advance`` is the distance from one channel vector to the next.
        """
        thread_strides = (advance, 0, 0, *[Index(vector)] * self.batch_axes)
        sizes = Image(Index(), Index(), thread_strides, Index(vector), pixel_stride, channel_stride)
        return Pointer(self.dtype, vector * self.dtype.itemsize), sizes

    def _strategy(
        self, problem: Problem, tile: StripTile, run: Size, row_length: Index | None, images: Any
    ) -> Strategy:
        (out_pixels, channels), runs = run, row_length is not None
        strip = compile_time(
            Strip,
            runs=runs,
            out_pixels=out_pixels,
            channels=channels,
            slots=triton.next_power_of_2(out_pixels * channels),
            rows=tile.rows,
            extra_row=self.extra_row,
            threads=tile.warps * THREADS_PER_WARP,
            index=(index := index_type(wide=self.wide)),
            half_even=problem.half_even,
            across=problem.taps_of(problem.filters[0]),
            along=problem.taps_of(problem.filters[1]),
        )
        axes = (ConstantDivisor(1) if runs else ANY_DIVISOR, *[ANY_DIVISOR] * (2 + self.batch_axes))
        arguments = dict(zip(("out", "out_sizes", "input", "sizes"), images, strict=True))
        arguments |= {"grid": Grid(Index(), axes, row_length), "STRIP": strip}
        kernel = Kernel(problem.function, tile.warps, index, **arguments)
        return Strategy(kernel, tile, out_pixels, channels, runs)


def is_transposed(out: Tensor, dim: Dim) -> bool:
    return out.stride(dim[0]) < out.stride(dim[1])


def plan_strips(
    choose: Callable[..., Strategy], problem: Problem, out: Tensor, input: Tensor, dim: Dim
) -> Launch:
    """Return the launch for a dense ``out``. Channels are the batch elements within its pixels."""
    # Threads must run along memory, so a transposed image swaps its rows and columns.
    rows, columns = dim
    if is_transposed(out, dim):
        rows, columns, problem = columns, rows, problem._replace(filters=problem.filters[::-1])
    out_shape, out_strides, shape, strides = out.shape, out.stride(), input.shape, input.stride()
    out_height, out_width, out_pixel = out_shape[rows], out_shape[columns], out_strides[columns]
    height, width, pixel = shape[rows], shape[columns], strides[columns]
    out_row = out_strides[rows] if out_height > 1 else 0  # a lone row may have any stride
    batch = merge_axes(
        [((out_strides[i], strides[i]), n) for i, n in enumerate(shape) if i not in dim]
    )
    channels, (_, channel) = batch.pop(0) if batch and batch[0].strides[0] == 1 else _ONE_CHANNEL
    out_batch, input_batch = [x.strides[0] for x in batch], [x.strides[1] for x in batch]

    out_length = vector_length(out)
    length = vector_length(input, strides[rows], *input_batch)
    vector = math.gcd(channels, length, pixel, out_length, out_pixel, out_row, *out_batch)
    smaller_height, wide = min(out_height, height), needs_wide_indices(out, input)
    facts = Facts(
        out.dtype,
        channels if out_pixel == channels <= _MAX_RUN_CHANNELS else None,
        vector if channel == 1 else 1,
        math.gcd(out_length, out_width * channels, VECTOR_BYTES),
        math.gcd(length, width) if pixel == channels and channel == 1 else 0,
        min(width, LONG_ROW),
        max(out_height, height) > 2 * smaller_height,
        out_width > 2 * width,
        len(batch),
        wide,
    )
    kernel, tile, out_pixels, thread_channels, runs = choose(problem, facts)

    # With one vector the advance is set to 0, since it could overflow the index type.
    advance = thread_channels if channels > thread_channels else 0
    tallest = 2 * smaller_height
    out_threads, threads = (advance, 0, 0, *out_batch), (advance * channel, 0, 0, *input_batch)
    out_sizes = min(out_height, tallest), out_width, out_threads, out_row, out_pixel, 1
    sizes = min(height, tallest), width, threads, strides[rows], pixel, channel
    grid = [cdiv(out_width, out_pixels), cdiv(smaller_height, tile.rows), *[x.size for x in batch]]
    vectors = channels // thread_channels
    count = vectors * math.prod(grid)
    axes = ((1,) if runs else divisor(vectors, wide), *[divisor(n, wide) for n in grid])
    programs = cdiv(count, tile.warps * THREADS_PER_WARP)
    return kernel.launch(programs, out_sizes, sizes, (count, axes, out_width * channels))
