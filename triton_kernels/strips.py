"""What the planners of the pyramid kernels share.

In each of these kernels, a lane walks down a strip of a few rows of the smaller image. Lanes are
numbered along the row, then by strip, then by batch, so no image size leaves threads idle. There
are two strategies, which differ in what a lane takes from a row:

- pixel runs: some whole pixels of up to four channels, whose neighbours are then registers;
- channel vectors: adjacent channels of one pixel. With one channel, any layout works.
"""

import math
from typing import Any, NamedTuple

import triton

from .launch import THREADS_PER_WARP, Index, Launch, Pointer
from .layout import Axis, Layout, index_type, merge_axes

# A run holds all the channels of its pixels in registers, which run out beyond this.
_MAX_RUN_CHANNELS = 4


class Tile(NamedTuple):
    width: int  # pixels or channels that a lane takes from a row
    rows: int
    warps: int


class Plane(NamedTuple):
    height: int
    width: int
    row_stride: int
    pixel_stride: int


class Images(NamedTuple):
    """A dense output and an input that differ in the sizes of two axes."""

    layouts: tuple[Layout, Layout]
    out: Plane
    input: Plane
    channels: Axis  # what lies inside a pixel of the output
    batch: list[Axis]

    @classmethod
    def of(cls, out: Layout, input: Layout, dim: tuple[int, int]) -> "Images":
        batch = merge_axes(
            Axis(size, (out.strides[axis], input.strides[axis]))
            for axis, size in enumerate(input.shape)
            if axis not in dim
        )
        channels = batch.pop(0) if batch and batch[0].strides[0] == 1 else Axis(1, (1, 1))
        # Rows and columns are filtered alike but for size 2n+1, so a transposed image swaps them.
        sides = [sorted((out.shape[axis], input.shape[axis])) for axis in dim]
        if out.strides[dim[0]] < out.strides[dim[1]] and all(m <= 2 * n for n, m in sides):
            dim = dim[::-1]
        rows, columns = dim
        out_plane, plane = (
            Plane(x.shape[rows], x.shape[columns], x.strides[rows], x.strides[columns])
            for x in (out, input)
        )
        return cls((out, input), out_plane, plane, channels, batch)

    @property
    def itemsize(self) -> int:
        return self.layouts[0].dtype.itemsize

    @property
    def suits_pixel_runs(self) -> bool:
        return self.out.pixel_stride == self.channels.size <= _MAX_RUN_CHANNELS

    def _input_vector(self, step: int) -> int:
        batch_strides = (axis.strides[1] for axis in self.batch)
        return self.layouts[1].vector_length(step, self.input.row_stride, *batch_strides)

    def input_has_runs_of(self, pixels: int) -> bool:
        """Whether input rows are whole, dense runs that load as aligned vectors of that length."""
        dense = (self.input.pixel_stride, self.channels.strides[1]) == (self.channels.size, 1)
        return dense and self._input_vector(self.input.width) >= pixels

    def _run_columns(self, vector_loads: bool) -> tuple[Any, ...]:
        """The input's width, pixel stride and channel stride, as constants where they may be."""
        if vector_loads:
            return Index(self.input.width), self.channels.size, 1
        return tuple(
            map(Index, (self.input.width, self.input.pixel_stride, self.channels.strides[1]))
        )

    @property
    def store_length(self) -> int:
        """The most elements of a dense output row that one store can take."""
        return self.layouts[0].vector_length(self.out.width * self.channels.size)

    @property
    def channel_vector(self) -> int:
        """The most channels that one access can take in both images."""
        if self.channels.strides != (1, 1):
            return 1
        out_vector = self.layouts[0].vector_length(self.channels.size)
        return min(out_vector, self._input_vector(self.input.pixel_stride))

    def launch_pixel_runs(
        self, kernel: triton.JITFunction, tile: Tile, out_pixels: int, load_length: int, **rest: Any
    ) -> Launch:
        """A run gives ``out_pixels``. With a ``load_length`` of 1, any input strides will do."""
        channels, store_length = self.channels.size, self.store_length
        return self._launch(
            kernel,
            tile,
            [Axis(triton.cdiv(self.out.width, out_pixels), (0, 0))],
            store_length,
            load_length,
            columns=self._run_columns(load_length > 1),
            out_row_length=Index(self.out.width * channels, store_length),
            PIXELS=tile.width,
            CHANNELS=channels,
            TILE=triton.next_power_of_2(out_pixels * channels),
            VECTOR_LOADS=load_length > 1,
            **rest,
        )

    def launch_channel_vectors(self, kernel: triton.JITFunction, tile: Tile, **rest: Any) -> Launch:
        vector, channels = tile.width, self.channels
        along_row = [
            Axis(channels.size // vector, tuple(vector * step for step in channels.strides)),
            Axis(self.out.width, (self.out.pixel_stride, 0)),
        ]
        return self._launch(
            kernel,
            tile,
            along_row,
            vector,
            vector,
            width=Index(self.input.width),
            pixel_stride=Index(self.input.pixel_stride, vector),
            VECTOR=vector,
            **rest,
        )

    def _launch(
        self,
        kernel: triton.JITFunction,
        tile: Tile,
        along_row: list[Axis],
        out_vector: int,
        vector: int,
        **rest: Any,
    ) -> Launch:
        """``out_vector`` divides the output's address and strides, and ``vector`` the input's."""
        low, high = sorted((self.out.height, self.input.height))
        axes = [*along_row, Axis(triton.cdiv(low, tile.rows), (0, 0)), *self.batch]
        lanes, program_lanes = math.prod(axis.size for axis in axes), tile.warps * THREADS_PER_WARP
        dtype = self.layouts[0].dtype
        return Launch(
            kernel,
            triton.cdiv(lanes, program_lanes),
            tile.warps,
            out=Pointer(dtype, out_vector * dtype.itemsize),
            input=Pointer(dtype, vector * dtype.itemsize),
            grid=(
                Index(lanes),
                tuple(Index(axis.size) for axis in axes),
                tuple(Index(axis.strides[0], out_vector) for axis in axes),
                tuple(Index(axis.strides[1], vector) for axis in axes),
            ),
            out_rows=(Index(self.out.height), Index(self.out.row_stride, out_vector)),
            rows=(Index(self.input.height), Index(self.input.row_stride, vector)),
            ROWS=tile.rows,
            LANES=program_lanes,
            EXTRA_ROW=high > 2 * low,
            INDEX=index_type(self.layouts),
            **rest,
        )
