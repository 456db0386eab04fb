"""Describes a pyramid kernel's images to the planners, and turns a tile into a launch."""

import math
from typing import Any, NamedTuple

import triton

from ..launch import THREADS_PER_WARP, VECTOR_BYTES, Index, Launch, Pointer
from ..layout import Axis, ConstantDivisor, Layout, divisor, index_type, merge_axes
from .geometry import Grid, Strip, View

# A run holds all the channels of its pixels in registers, which run out beyond this.
_MAX_RUN_CHANNELS = 4


class StripTile(NamedTuple):
    """A lane's share of the smaller image, and the warps in a program."""

    pixels: int
    rows: int
    warps: int


class Image(NamedTuple):
    layout: Layout
    height: int
    width: int
    row_stride: int
    pixel_stride: int
    channel_stride: int
    batch_strides: tuple[int, ...]

    def vector_length(self, step: int) -> int:
        """The most elements one access can take, at any multiple of ``step`` along any row."""
        return self.layout.vector_length(step, self.row_stride, *self.batch_strides)


class Images(NamedTuple):
    """A kernel's images, by parameter name: the dense ``out``, the ``input``, and any others."""

    named: dict[str, Image]
    channels: int  # the batch elements that are interleaved within a pixel of the output
    batch: tuple[int, ...]
    transposed: bool

    @classmethod
    def of(cls, dim: tuple[int, int], **layouts: Layout) -> "Images":
        out, every = layouts["out"], layouts.values()
        batch = merge_axes(
            Axis(size, tuple(x.strides[axis] for x in every))
            for axis, size in enumerate(out.shape)
            if axis not in dim
        )
        interleaved = batch and batch[0].strides[0] == 1
        channels = batch.pop(0) if interleaved else Axis(1, (1,) * len(every))
        # Lanes must run along memory, so a transposed image swaps its rows and columns.
        transposed = out.strides[dim[0]] < out.strides[dim[1]]
        if transposed:
            dim = dim[::-1]
        named = {
            name: Image(
                x,
                *(x.shape[dim[0]], x.shape[dim[1]]),
                *(x.strides[dim[0]], x.strides[dim[1]], channels.strides[i]),
                tuple(axis.strides[i] for axis in batch),
            )
            for i, (name, x) in enumerate(layouts.items())
        }
        return cls(named, channels.size, tuple(axis.size for axis in batch), transposed)

    @property
    def out(self) -> Image:
        return self.named["out"]

    @property
    def itemsize(self) -> int:
        """The bytes in an element of the widest dtype."""
        return max(image.layout.dtype.itemsize for image in self.named.values())

    @property
    def suits_pixel_runs(self) -> bool:
        return self.out.pixel_stride == self.channels <= _MAX_RUN_CHANNELS

    def has_vectors_of(self, length: int, name: str, step: int) -> bool:
        """Whether that image's rows are dense, and in aligned vectors at multiples of ``step``."""
        image = self.named[name]
        dense = (image.pixel_stride, image.channel_stride) == (self.channels, 1)
        return dense and image.vector_length(step) >= length

    @property
    def store_length(self) -> int:
        """The most elements of an output row that one store should take."""
        row_length = self.out.width * self.channels
        return self.out.layout.vector_length(row_length, VECTOR_BYTES // self.itemsize)

    @property
    def channel_vector(self) -> int:
        """The most channels that one access can take in every image."""
        images = self.named.values()
        if any(image.channel_stride != 1 for image in images):
            return 1
        return math.gcd(self.channels, *(x.vector_length(x.pixel_stride) for x in images))

    def launch_pixel_runs(
        self,
        kernel: triton.JITFunction,
        tile: StripTile,
        out_pixels: int,
        load_lengths: dict[str, int],
        **rest: Any,
    ) -> Launch:
        """An input with no entry in ``load_lengths`` is read one element at a time."""
        stored = math.gcd(self.store_length, out_pixels * self.channels)
        lengths = {"out": stored, **load_lengths}
        for name, image in self.named.items():
            if name in lengths:
                rest |= self._arguments(name, lengths[name], 0, self.channels, None)
            else:
                steps = Index(image.pixel_stride), Index(image.channel_stride)
                rest |= self._arguments(name, 1, 0, *steps)
        row_length = Index(self.out.width * self.channels, stored)
        return self._launch(kernel, tile, out_pixels, self.channels, row_length, rest)

    def launch_channel_vectors(
        self, kernel: triton.JITFunction, tile: StripTile, **rest: Any
    ) -> Launch:
        vector = self.channel_vector
        for name, image in self.named.items():
            # With one vector the advance is set to 0, since it could overflow the index type.
            advance = Index(vector * image.channel_stride * (self.channels > vector), vector)
            rest |= self._arguments(name, vector, advance, Index(image.pixel_stride, vector), None)
        return self._launch(kernel, tile, 1, vector, None, rest)

    def _arguments(
        self, name: str, vector: int, advance: Any, pixel_stride: Any, channel_stride: Any
    ) -> dict[str, Any]:
        """An image's pointer and view. ``vector`` divides its address and its strides.

        ``advance`` is the distance from one channel vector to the next.
        """
        image = self.named[name]
        height = image.height
        if name in ("out", "input"):
            height = min(height, 2 * self._smaller_height)
        start = 0 if image.layout.start is None else Index(image.layout.start, vector)
        lane_strides = (advance, 0, 0, *(Index(step, vector) for step in image.batch_strides))
        strides = lane_strides, Index(image.row_stride, vector), pixel_stride, channel_stride
        pointer = Pointer(image.layout.dtype, vector * image.layout.dtype.itemsize)
        view = View(Index(height), Index(image.width), *strides, start)
        return {name: pointer, f"{name}_view": view}

    @property
    def _smaller_height(self) -> int:
        return min(self.out.height, self.named["input"].height)

    def _launch(
        self,
        kernel: triton.JITFunction,
        tile: StripTile,
        out_pixels: int,
        channels: int,
        row_length: Index | None,
        arguments: dict[str, Any],
    ) -> Launch:
        lanes = tile.warps * THREADS_PER_WARP
        index = index_type([image.layout for image in self.named.values()])
        strip = Strip.of(
            runs=row_length is not None,
            out_pixels=out_pixels,
            channels=channels,
            slots=triton.next_power_of_2(out_pixels * channels),
            rows=tile.rows,
            extra_row=max(self.out.height, self.named["input"].height) > 2 * self._smaller_height,
            lanes=lanes,
            index=index,
        )
        vectors = self.channels // channels
        strips = triton.cdiv(self._smaller_height, tile.rows)
        sizes = [triton.cdiv(self.out.width, out_pixels), strips, *self.batch]
        count = vectors * math.prod(sizes)
        first = ConstantDivisor(1) if strip.runs else divisor(vectors, index)
        axes = (first, *(divisor(n, index) for n in sizes))
        arguments |= {"grid": Grid(Index(count), axes, row_length), "STRIP": strip}
        return Launch(kernel, triton.cdiv(count, lanes), tile.warps, index, **arguments)
