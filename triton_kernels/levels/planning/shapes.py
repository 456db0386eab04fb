"""The shapes and strides of a pyramid's levels, in the order in which threads go through them.

All of this runs for each new shape, so it keeps to plain arithmetic.
"""

import functools
import math
from collections.abc import Sequence
from itertools import accumulate
from operator import itemgetter, mul
from typing import Any

import torch
from torch import Tensor

from ...._core.calls import ImageCall
from ...._core.images import Dim, Layout, ordered_levels
from ...._core.memory_order import memory_order
from ...launch import VECTOR_BYTES
from ...layout import needs_wide_indices, vector_length

Strides = tuple[int, ...]  # of a row, a pixel, and each axis of the batch


@functools.lru_cache(1024)
def _arranged(dim: Dim, *order: int) -> tuple[int, int, list[int], Any]:
    """Return where ``order`` has the columns and rows, the axes as in `Strides`, and a getter."""
    i, j = sorted(map(order.index, dim))
    # Threads must run along memory, so a transposed image swaps its rows and columns.
    axes = [order[j], order[i], *order[:i], *order[i + 1 : j], *order[j + 1 :]]
    return i, j, axes, itemgetter(*axes)


class Pyramid:
    """The levels of a pyramid of ``image``. They are dense, and have its memory order."""

    def __init__(
        self, image: Tensor, call: ImageCall, levels: int, *others: Tensor, is_stack: bool = False
    ) -> None:
        """``others`` are the job's other tensors, which may be too large for 32-bit indices.

        A stack's first axis, that of its layers, goes last in the levels' order and in the batch.
        """
        shape, strides = image.shape, image.stride()
        if is_stack:
            order = [*[axis + 1 for axis in memory_order(shape[1:], strides[1:])], 0]
        else:
            order = memory_order(shape, strides)
        self.order, self.dim = order, call.axes
        *self._places, self.axes, self._in_order = _arranged(self.dim, *order)
        self.filters = call.filters if self.axes[0] == self.dim[0] else call.filters[::-1]
        self.wide, self.device = needs_wide_indices(image, *others), image.get_device()
        # A batch is padded to two axes, so that the usual ranks share their kernels.
        self._fewest_axes = 1 if is_stack else 2
        self._take_shape(shape, levels)

    def _take_shape(self, shape: Sequence[int], levels: int) -> None:
        (i, j), (height, width, *batch) = self._places, self._in_order(shape)
        self.inner, self.middle = math.prod(batch[:i]), math.prod(batch[i : j - 1])
        self.shape, self.planes = shape, (planes := math.prod(batch))
        self.batch = (*batch, 1, 1)[: max(len(batch), self._fewest_axes)]
        self.sizes = [((height - 1 >> n) + 1, (width - 1 >> n) + 1) for n in range(levels)]
        self.counts = [planes * h * w for h, w in self.sizes]
        self.may_join_channels, self.sample_step = True, planes

    def like(self, shape: Sequence[int]) -> "Pyramid":
        """Return as many levels, in the same memory order, of a shape that broadcasts to this."""
        pyramid = object.__new__(Pyramid)
        vars(pyramid).update(vars(self))
        pyramid._take_shape(shape, len(self.sizes))
        return pyramid

    def layouts(self, dtype: torch.dtype) -> list[Layout]:
        """Return the layouts of the levels from 1 on."""
        return ordered_levels(self.shape, self.order, self.dim, range(1, len(self.sizes)), dtype)

    def keep_samples_apart(self) -> int:
        """Let no thread span two entries of the first axis. Return that axis's step, in planes."""
        step: int = math.prod(self.batch[: self.axes.index(0) - 2])
        self.may_join_channels, self.sample_step = step >= self.inner, step
        return step

    def is_dense(self, level: Tensor) -> bool:
        shape, strides, step = level.shape, level.stride(), 1
        for axis in self.order:
            if strides[axis] != step and shape[axis] > 1:
                return False
            step *= shape[axis]
        return True

    def strides(self, strides: Sequence[int]) -> Strides:
        return (*self._in_order(strides), 0, 0)[: 2 + len(self.batch)]

    def sides(self, shape: Sequence[int]) -> tuple[int, ...]:
        """Return a shape's rows, its columns, and the length of each axis of the batch."""
        return (*self._in_order(shape), 1, 1)[: 2 + len(self.batch)]

    def varies_within_pixels(self, strides: Strides) -> bool:
        axes = zip(self.batch, strides[2:], accumulate(self.batch, mul, initial=1), strict=False)
        return any(size > 1 and stride and step < self.inner for size, stride, step in axes)

    def vector_strides(self, x: Tensor, length: int) -> Strides | None:
        """Return the strides if that many channels load as one aligned vector, or else None."""
        row, pixel, channel, *others = strides = self.strides(x.stride())
        is_aligned = channel == 1 and vector_length(x, self.batch[0], row, pixel, *others) >= length
        return strides if is_aligned else None

    def packed_strides(self, x: Tensor, run: int) -> Strides | None:
        """Return the strides if pixels lie side by side, in aligned runs this long, or None."""
        row_stride, pixel_stride, *strides = self._in_order(x.stride())
        # A thread takes all the channels of a pixel, so it never steps along their axes.
        found, channels = [row_stride, 0, *[0] * len(self.batch)], 1
        for axis, (size, stride) in enumerate(zip(self.batch, strides, strict=False), 2):
            if size > 1 and channels >= self.inner:
                found[axis] = stride
            elif size > 1 and stride != channels:
                return None
            channels *= size
        is_aligned = pixel_stride == self.inner and vector_length(x, *found) >= run
        return tuple(found) if is_aligned else None


class Broadcast:
    """The strides of a shared input, such as a mask, at each level of a pyramid.

    It has the image's rank. With a pyramid of its ``own`` it is dense from level 1 on. Without one,
    each level reads it with doubled strides.
    """

    def __init__(self, pyramid: Pyramid, tensor: Tensor, own: Pyramid | None) -> None:
        self._pyramid, self._tensor, stored = pyramid, tensor, [tensor.stride()]
        if own:
            stored += [strides for _, strides, _ in own.layouts(tensor.dtype)]
        used = pyramid.strides([size > 1 for size in tensor.shape])
        self._strides: list[Strides] = []
        for level, (height, width) in enumerate(pyramid.sizes):
            if own or not level:
                row, pixel, *rest = map(mul, pyramid.strides(stored[level]), used)
            else:
                row, pixel = 2 * row, 2 * pixel
            self._strides.append(((height > 1) * row, (width > 1) * pixel, *rest))
        self.finest, self.itemsize = self._strides[0], tensor.itemsize

    def strides(self, first: int, count: int) -> Strides:
        """Return those levels' strides, joined. Past the last level, one element stands in."""
        found = sum(self._strides[first : first + count], ())
        return found + (0,) * (count * len(self.finest) - len(found))

    def run_strides(self, level: int, run: int) -> Strides | None:
        """Return a level's strides if runs of that length are aligned vectors, or else None."""
        row, pixel, *rest = self.strides(level, 1)
        length = min(run, VECTOR_BYTES // min(self._tensor.itemsize, 4))  # a run may take two
        is_aligned = pixel == 1 and vector_length(self._tensor, row, *rest) >= length
        return (row, 0, *rest) if is_aligned else None

    def sharers(self, *, is_stack: bool) -> int:
        """Return how many images in a row share one plane, and need not be kept apart."""
        pyramid, planes = self._pyramid, 1
        for size, stride in zip(pyramid.batch[: -is_stack or None], self.finest[2:], strict=False):
            if stride and planes >= pyramid.inner:
                break
            planes *= size
        return max(min(planes, pyramid.sample_step) // pyramid.inner, 1)
