"""Groups a pyramid's levels into launches, and cuts each into strips.

All of this runs for each new shape, so it keeps to plain arithmetic.
"""

import functools
import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from operator import itemgetter, mul
from typing import Any

from torch import Tensor

from ..._checks.memory_order import memory_order
from ..._runtime.backend import Dim
from .. import loading
from ..launch import VECTOR_BYTES, Kernel, Launch
from ..layout import cdiv, needs_wide_indices, vector_length
from .choices import SLOTS, Dtypes, Job, aligned_run, level_kernel
from .geometry import Sizes

# Below this many elements the host takes longer than any kernel, so crops share the generic ones.
LARGE_IMAGE = 2**22
# Levels share a launch once a program has no more elements than this in the first of them. A huge
# image gives the host time for more launches, which spread a level over the whole GPU.
SHARED_LEVEL, SHARED_LEVEL_OF_HUGE = 2**15, 2**13
HUGE_IMAGE = 2**24
SHARING_PROGRAMS = 128  # about one for each multiprocessor
_FEW_CHANNELS = 4
_SHORTEST_SLAB = 4
_ENOUGH_LANES = 132 * 1024  # more would gain less than their shorter strips cost

# A launch, and what picks its arguments from a tuple with an entry for each level.
Stage = tuple[Launch, Callable[[Sequence[Any]], Any]]
# The dtypes of a level's launch, and the caller's tensors that it reads.
Given = tuple[Dtypes, tuple[Tensor, ...]]
View = tuple[int, ...]


class Schedule:
    """The levels of a pyramid of ``image``. They are dense, and have its memory order."""

    def __init__(
        self, image: Tensor, dim: Dim, levels: int, *others: Tensor, is_stack: bool = False
    ) -> None:
        """``others`` are any more tensors that may not be dense.

        A stack's first axis, that of its layers, goes last in the levels' order and in the batch.
        """
        shape, strides = image.shape, image.stride()
        if is_stack:
            order = [*[axis + 1 for axis in memory_order(shape[1:], strides[1:])], 0]
        else:
            order = memory_order(shape, strides)
        self.order = order
        i, j = sorted(map(order.index, dim))
        # Lanes must run along memory, so a transposed image swaps its rows and columns.
        axes = [order[j], order[i], *order[:i], *order[i + 1 : j], *order[j + 1 :]]
        self.in_order = itemgetter(*axes)
        height, width, *batch = self.in_order(shape)
        self.inner, self.middle = math.prod(batch[:i]), math.prod(batch[i : j - 1])
        self.planes = planes = math.prod(batch)
        # Fewer axes are padded to two, so that the usual ranks share their kernels.
        self.batch = (*batch, 1, 1)[: max(len(batch), 2)]
        self.sizes = [((height - 1 >> n) + 1, (width - 1 >> n) + 1) for n in range(levels)]
        self.counts = [planes * h * w for h, w in self.sizes]
        self.wide, self.device = needs_wide_indices(image, *others), image.get_device()
        self._axes, self._aligns = axes, True
        self._unmeasured: list[Kernel] = []

    def keep_samples_apart(self) -> int:
        """Let no lane span two entries of the first axis. Return that axis's step, in planes."""
        step: int = math.prod(self.batch[: self._axes.index(0) - 2])
        self._aligns = step >= self.inner
        return step

    def use_mask(self, mask: Tensor, upper_strides: Sequence[View] = ()) -> None:
        """For launches whose dtypes name one. It must have the image's shape.

        A level reads it decimated, unless it has a pyramid, with these strides from level 1 on.
        """
        self._mask, self.wide = mask, self.wide or needs_wide_indices(mask)
        self._mask_strides = [mask.stride(), *upper_strides]

    def count_siblings(self, job: Job) -> int:
        """How many images in a row have one plane of the mask."""
        sizes = self.batch[:-1] if job.merges else self.batch
        planes = 1
        for size, stride in zip(sizes, self._mask_view(0, 0)[0][2:], strict=False):
            if stride and planes >= self.inner:
                break
            planes *= size
        return planes // self.inner

    def load_new_kernels(self, *others: Launch) -> bool:
        """Whether the stages had any. They must then be made again, to fit their capacities."""
        if not self._unmeasured or self.device < 0:
            return False
        kernels = self._unmeasured + [launch.kernel for launch in others]
        loading.load_together([kernel.variant for kernel in kernels], self.device)
        for kernel in self._unmeasured:
            kernel.capacities[self.device] = loading.capacity(kernel.variant, self.device)
        return True

    def is_dense(self, level: Tensor) -> bool:
        shape, strides, step = level.shape, level.stride(), 1
        for axis in self.order:
            if strides[axis] != step and shape[axis] > 1:
                return False
            step *= shape[axis]
        return True

    def starts(
        self, first: int, stop: int, itemsize: int, start: int = 0, merged: int = 1
    ) -> list[int]:
        """Where those levels lie in a buffer of bytes from ``start`` on, and where they end.

        Of a stack, ``merged`` layers have become one.
        """
        found = [start]
        for count in self.counts[first:stop]:
            start += count // merged * itemsize + VECTOR_BYTES - 1 & -VECTOR_BYTES
            found.append(start)
        return found

    def stages(
        self,
        job: Job,
        first: int,
        stop: int,
        usual: Dtypes | None,
        given: Sequence[Given] = (),
        *,
        has_top: bool = False,
        shared_from: int | None = None,
        is_fitted: bool = True,
    ) -> list[Stage]:
        """The launches that make those levels, in the order in which they must run.

        ``given`` describes the first few levels from 0. The others are dense, and have the
        ``usual`` dtypes. With ``has_top``, the last has no coarse level. ``shared_from``
        overrules the choice of levels that share. Fitted strips need their kernel to be loaded.
        """
        layers = self.batch[-1] if job.merges else 1
        inner, planes, batch = self.inner, self.planes // layers, self.batch
        # A program of a shared launch takes a single channel if that makes for more programs.
        interleave = 1 if inner <= _FEW_CHANNELS and planes <= SHARING_PROGRAMS else inner
        images = planes // interleave
        per_program = cdiv(images, SHARING_PROGRAMS)
        slabs = max(SHARING_PROGRAMS // images, 1) if job.ascends else 1
        limit = SHARED_LEVEL if self.counts[0] < HUGE_IMAGE else SHARED_LEVEL_OF_HUGE
        stages, level, top = [], first, stop - 1 if has_top else -1
        while level < stop:
            dtypes, tensors = given[level] if level < len(given) else (usual, ())
            assert dtypes
            (height, width), end = self.sizes[level], level + 1
            slab = max(cdiv(height, 2 * slabs), _SHORTEST_SLAB)
            share = layers * per_program * interleave * min(2 * slab, height) * width
            is_small = share <= limit if shared_from is None else level >= shared_from
            if dtypes == usual and is_small:
                end = min(stop, level + SLOTS)
                for later in range(level + 1, min(end, len(given))):
                    if given[later][0] != usual or not self.is_dense(given[later][1][0]):
                        end = later
                        break
                shared, views, channels = True, self._views(tensors), 0
            elif level != top and (aligned := self.aligned_views(width, dtypes, tensors)):
                shared, views, channels = False, aligned, inner
            else:
                shared, views, channels = False, self._views(tensors), 0
            tops, aligned_mask = has_top and (shared or level == top), False
            if dtypes.mask:
                view, aligned_mask = self._mask_view(level, channels and aligned_run(dtypes, inner))
                views += (view,)
                if shared and job.mixes:
                    upper = [min(n, end - 1) for n in range(level + 1, level + SLOTS)]
                    views += tuple([self._mask_view(n, 0)[0] for n in upper])
            kernel, run, lanes, longest = level_kernel(
                job, dtypes, shared, channels, aligned_mask, tops, len(batch), self.wide
            )
            if not (capacity := kernel.capacities.get(self.device, 0)) and is_fitted:
                self._unmeasured.append(kernel)
            if shared:
                split = interleave, images, slab, per_program
                programs = cdiv(images, per_program) * cdiv(height, 2 * slab)
            else:
                per_strip = planes // (channels or 1) * cdiv(width, run)
                rows = _strip_rows(longest, height + 1 >> 1, per_strip, capacity * lanes)
                rows = max(rows, 1 if job.mixes else 2)  # a blend has no registers to fill first
                split = 1 if channels else inner, planes // inner, rows, 0
                programs = cdiv(per_strip * cdiv(height, 2 * rows), lanes)
            sizes = (
                height,
                width,
                inner,
                self.middle,
                *split,
                end - level,
                top - level,
                len(tensors),
            )
            stages.append(
                (Launch(kernel, programs, sizes, batch, views), _picker(level, end, shared))
            )
            level = end
        return stages[::-1] if job.ascends else stages

    def _views(self, tensors: tuple[Tensor, ...]) -> tuple[View, ...]:
        return tuple([self._view(x.stride()) for x in tensors]) or ((0,) * (2 + len(self.batch)),)

    def _view(self, strides: View) -> View:
        return (*self.in_order(strides), 0, 0)[: 2 + len(self.batch)]

    def _mask_view(self, level: int, run: int) -> tuple[View, bool]:
        """The mask at that level, and whether a ``run`` of it is one vector."""
        stored = min(level, len(self._mask_strides) - 1)
        sizes, strides = (*self.sizes[level], *self.batch), self._view(self._mask_strides[stored])
        strides = (strides[0] << level - stored, strides[1] << level - stored, *strides[2:])
        row, pixel, *rest = (x if n > 1 else 0 for n, x in zip(sizes, strides, strict=True))
        if run and pixel == 1 and vector_length(self._mask, row, *rest) >= run:
            return (row, 0, *rest), True
        return (row, pixel, *rest), False

    def _mask_varies_within_pixels(self) -> bool:
        steps = accumulate(self.batch, mul, initial=1)
        strides = self._mask_view(0, 0)[0][2:]
        return any(x and step < self.inner for x, step in zip(strides, steps, strict=False))

    def aligned_views(
        self, width: int, dtypes: Dtypes, tensors: tuple[Tensor, ...]
    ) -> tuple[View, ...] | None:
        """The views for the aligned kernel, if a level can take it and is worth its compiling."""
        run = self.counts[0] >= LARGE_IMAGE and self._aligns and aligned_run(dtypes, self.inner)
        if not run or width % run or (dtypes.mask and self._mask_varies_within_pixels()):
            return None
        if not tensors:
            return self._views(())
        views = []
        for x in tensors:
            row_stride, pixel_stride, *strides = self.in_order(x.stride())
            # A lane takes all the channels of a pixel, so it never steps along their axes.
            view, channels = [row_stride, 0, *[0] * len(self.batch)], 1
            for axis, (size, stride) in enumerate(zip(self.batch, strides, strict=False), 2):
                if size > 1 and channels >= self.inner:
                    view[axis] = stride
                elif size > 1 and stride != channels:
                    return None
                channels *= size
            if pixel_stride != self.inner or vector_length(x, *view) < run:
                return None
            views.append(tuple(view))
        return tuple(views)


def lanes_by_level(launch: Launch) -> list[int]:
    """How many lanes each level of a descent's launch has, as `level_at` will number them."""
    sizes, walk, counts = Sizes(*launch.sizes[0]), launch.kernel.last_arguments[0], []
    for coarse in range(1, sizes.levels + 1):
        height, width = (sizes.height - 1 >> coarse) + 1, (sizes.width - 1 >> coarse) + 1
        across, rows = sizes.interleave * cdiv(width, walk.pixels.value), sizes.rows
        if walk.shared:
            rows = cdiv(height, max(walk.lanes.value // (sizes.images_per_program * across), 1))
        counts.append(sizes.images * across * cdiv(height, rows))
    return counts


def _strip_rows(longest: int, height: int, lanes_per_strip: int, capacity: int) -> int:
    """Programs run long, so their count should fill the GPU a whole number of times."""
    capacity = min(capacity or _ENOUGH_LANES, _ENOUGH_LANES)
    waves = cdiv(lanes_per_strip * cdiv(height, longest), capacity)
    return cdiv(height, waves * capacity // lanes_per_strip)


@functools.cache
def _picker(first: int, stop: int, shared: bool) -> Callable[[Sequence[Any]], Any]:
    """A shared launch's spare slots repeat its last level."""
    if not shared:
        return itemgetter(slice(first, stop))
    return itemgetter(*[min(level, stop - 1) for level in range(first, first + SLOTS)])
