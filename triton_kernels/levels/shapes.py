"""The shapes and strides of a pyramid's levels, in the order in which threads go through them.

All of this runs for each new shape, so it keeps to plain arithmetic.
"""

import functools
import math
from collections.abc import Sequence
from itertools import accumulate
from operator import itemgetter, mul
from typing import Any

from torch import Tensor

from ..._core.calls import ImageCall
from ..._core.images import Dim, level_layouts
from ..._core.memory_order import memory_order
from ..layout import needs_wide_indices, vector_length

Strides = tuple[int, ...]  # of a row, a pixel, and each axis of the batch


@functools.lru_cache(1024)
def _arranged(dim: Dim, *order: int) -> tuple[int, int, list[int], Any]:
    """Where ``order`` has the columns and rows, the axes as in `Strides`, and their getter."""
    i, j = sorted(map(order.index, dim))
    # Threads must run along memory, so a transposed image swaps its rows and columns.
    axes = [order[j], order[i], *order[:i], *order[i + 1 : j], *order[j + 1 :]]
    return i, j, axes, itemgetter(*axes)


class Pyramid:
    """The levels of a pyramid of ``image``. They are dense, and have its memory order."""

    def __init__(
        self, image: Tensor, call: ImageCall, levels: int, *others: Tensor, is_stack: bool = False
    ) -> None:
        """``others`` are any more tensors that may not be dense.

        A stack's first axis, that of its layers, goes last in the levels' order and in the batch.
        """
        shape, strides = image.shape, image.stride()
        if is_stack:
            order = [*[axis + 1 for axis in memory_order(shape[1:], strides[1:])], 0]
        else:
            order = memory_order(shape, strides)
        self.order, self._dim = order, call.axes
        i, j, axes, self._in_order = _arranged(self._dim, *order)
        self.filters = call.filters if axes[0] == self._dim[0] else call.filters[::-1]
        height, width, *batch = self._in_order(shape)
        self.inner, self.middle = math.prod(batch[:i]), math.prod(batch[i : j - 1])
        self.planes = planes = math.prod(batch)
        # Fewer axes are padded to two, so that the usual ranks share their kernels.
        self.batch = (*batch, 1, 1)[: max(len(batch), 2)]
        self.sizes = [((height - 1 >> n) + 1, (width - 1 >> n) + 1) for n in range(levels)]
        self.counts = [planes * h * w for h, w in self.sizes]
        self.wide, self.device = needs_wide_indices(image, *others), image.get_device()
        self._axes, self.may_join_channels, self._sample_step = axes, True, planes

    def keep_samples_apart(self) -> int:
        """Let no thread span two entries of the first axis. Return that axis's step, in planes."""
        step: int = math.prod(self.batch[: self._axes.index(0) - 2])
        self.may_join_channels, self._sample_step = step >= self.inner, step
        return step

    def use_mask(self, mask: Tensor, *, has_pyramid: bool = False) -> None:
        """For launches whose dtypes name one. It must have the image's rank, and broadcast to it.

        A level reads it decimated, unless it has a pyramid, which is dense from level 1 on.
        """
        self._mask, self.wide = mask, self.wide or needs_wide_indices(mask)
        every = [mask.stride()]
        if has_pyramid:
            upper = level_layouts(mask, self._dim, range(1, len(self.sizes)), mask.dtype)
            every += [strides for _, strides, _ in upper]
        used = self.strides([size > 1 for size in mask.shape])
        self._mask_strides = [(*map(mul, self.strides(strides), used),) for strides in every]

    def images_per_mask(self, is_stack: bool) -> int:
        """How many images in a row have one plane of the mask, and need not be kept apart."""
        planes, sizes = 1, self.batch[:-1] if is_stack else self.batch
        for size, stride in zip(sizes, self.mask_strides(0)[0][2:], strict=False):
            if stride and planes >= self.inner:
                break
            planes *= size
        return max(min(planes, self._sample_step) // self.inner, 1)

    def is_dense(self, level: Tensor) -> bool:
        shape, strides, step = level.shape, level.stride(), 1
        for axis in self.order:
            if strides[axis] != step and shape[axis] > 1:
                return False
            step *= shape[axis]
        return True

    def scratch_counts(self, first: int, stop: int, layers: int = 1) -> list[int]:
        """Of those levels, and of one element that stands in for the coarsest's coarse level.

        Of a stack, that many ``layers`` have become one.
        """
        return [*[count // layers for count in self.counts[first:stop]], 1]

    def strides(self, strides: Sequence[int]) -> Strides:
        return (*self._in_order(strides), 0, 0)[: 2 + len(self.batch)]

    def mask_strides(self, level: int, run: int = 0) -> tuple[Strides, bool]:
        """The mask at that level, and whether a ``run`` of it is one vector."""
        if level >= len(self.sizes):  # one element stands in for it
            return (0,) * (2 + len(self.batch)), False
        stored = min(level, len(self._mask_strides) - 1)
        (row, pixel, *rest), (height, width) = self._mask_strides[stored], self.sizes[level]
        row, pixel = (height > 1) * row << level - stored, (width > 1) * pixel << level - stored
        if run and pixel == 1 and vector_length(self._mask, row, *rest) >= run:
            return (row, 0, *rest), True
        return (row, pixel, *rest), False

    def varies_within_pixels(self, strides: Strides) -> bool:
        axes = zip(self.batch, strides[2:], accumulate(self.batch, mul, initial=1), strict=False)
        return any(size > 1 and stride and step < self.inner for size, stride, step in axes)

    def vector_strides(self, x: Tensor, length: int) -> Strides | None:
        """If that many channels at a time are an aligned vector."""
        row, pixel, channel, *others = strides = self.strides(x.stride())
        is_aligned = channel == 1 and vector_length(x, self.batch[0], row, pixel, *others) >= length
        return strides if is_aligned else None

    def packed_strides(self, x: Tensor, run: int) -> Strides | None:
        """If its pixels are packed, and every ``run`` of them is made of aligned vectors."""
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
