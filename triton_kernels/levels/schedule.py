"""Groups a pyramid's levels into launches, and chooses the kernel and the strips of each.

The constants come from sweeps on an H100.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import torch
import triton
from torch import Tensor

from ..._checks.memory_order import memory_order
from ..._runtime.backend import Dim
from ..launch import THREADS_PER_WARP, VECTOR_BYTES, Index, Kernel, Launch, Pointer, Scalar
from ..layout import cdiv, index_type, needs_wide_indices, vector_length
from .geometry import Sizes, Walk

# A smaller level takes the generic kernel, which is then about as quick, so crops compile no other.
LARGE_LEVEL = 2**22
# Levels share a launch once a program has no more elements than this in the first of them.
SHARED_LEVEL = 2**15
_SLOTS = 6  # the most levels in a launch
_MAX_RUN_CHANNELS = 4
_SHARING_PROGRAMS = 128  # about one for each multiprocessor
TUNE: dict[str, Any] = {}


@dataclass(frozen=True, eq=False)
class Job:
    """A kernel of the engine, and the fields of its `Walk` that never change."""

    function: triton.JITFunction
    shrinks: bool
    expands: bool
    ascends: bool
    adjoint: bool = False


class Dtypes(NamedTuple):
    """Of a launch's arguments. None is for one that it lacks."""

    fine: torch.dtype
    coarse: torch.dtype
    out: torch.dtype
    target: torch.dtype | None = None
    scale: torch.dtype | None = None


# A launch, and what picks its arguments from a tuple with an entry for each level.
Stage = tuple[Launch, Callable[[Sequence[Any]], Any]]


class Schedule:
    """The levels of a pyramid of ``image``. They are dense, and have its memory order."""

    def __init__(self, image: Tensor, dim: Dim, levels: int, *others: Tensor) -> None:
        """``others`` are the tensors that may not be dense."""
        shape, order = image.shape, memory_order(image.shape, image.stride())
        i, j = sorted((order.index(dim[0]), order.index(dim[1])))
        # Lanes must run along memory, so a transposed image swaps its rows and columns.
        self.axes = [order[j], order[i], *order[:i], *order[i + 1 : j], *order[j + 1 :]]
        height, width, *batch = [shape[axis] for axis in self.axes]
        self.inner, self.middle = math.prod(batch[:i]), math.prod(batch[i : j - 1])
        self.planes, self.order = math.prod(batch), order
        # Fewer axes are padded to two, so that the usual ranks share their kernels.
        self.batch = (*batch, 1, 1)[: max(len(batch), 2)]
        self.sizes = [((height - 1 >> n) + 1, (width - 1 >> n) + 1) for n in range(levels)]
        self.counts = [self.planes * h * w for h, w in self.sizes]
        self.wide = needs_wide_indices(image, *others)

    def is_dense(self, level: Tensor) -> bool:
        shape, strides, step = level.shape, level.stride(), 1
        for axis in self.order:
            if strides[axis] != step and shape[axis] > 1:
                return False
            step *= shape[axis]
        return True

    def starts(self, levels: range, itemsize: int, start: int = 0) -> list[int]:
        """Where those levels lie in a buffer of bytes from ``start`` on, and where they end."""
        found = [start]
        for level in levels:
            start += -(-self.counts[level] * itemsize // VECTOR_BYTES) * VECTOR_BYTES
            found.append(start)
        return found

    def stages(
        self,
        job: Job,
        levels: range,
        usual: Dtypes,
        given: Sequence[tuple[Dtypes, tuple[Tensor, ...]]] = (),
        *,
        has_top: bool = False,
    ) -> list[Stage]:
        """The launches that make ``levels``, in the order in which they must run.

        ``given`` has the dtypes and the caller's tensors of the first few levels. The others are
        dense and have the ``usual`` dtypes. With ``has_top``, the last has no coarse level.
        """
        # A program of a shared launch takes one channel if that makes for more programs.
        few = self.inner <= _MAX_RUN_CHANNELS and self.planes <= _SHARING_PROGRAMS
        interleave = 1 if few else self.inner
        per_program = cdiv(self.planes // interleave, _SHARING_PROGRAMS)
        top = levels.stop - 1 if has_top else -1
        stages, level = [], levels.start
        while level < levels.stop:
            dtypes, tensors = given[level] if level < len(given) else (usual, ())
            (height, width), stop = self.sizes[level], level + 1
            is_usual = dtypes == usual
            if is_usual and per_program * interleave * height * width <= SHARED_LEVEL:
                last = min(levels.stop, level + _SLOTS)
                while stop < last and (stop >= len(given) or self._is_usual(*given[stop], usual)):
                    stop += 1
            slots = _SLOTS if is_usual else 1
            tops = has_top and (is_usual or level == top)
            views = [self._view(x) for x in tensors] or [(0, 0, *[0] * len(self.batch))]
            pixels = 0
            if stop == level + 1 and self.counts[level] >= LARGE_LEVEL and level != top:
                pixels = self._aligned_pixels(width, dtypes, tensors, views)
            if pixels:
                slots, tops = 1, False
                views = [self._without_channels(view) for view in views]
            channels = self.inner if pixels else 1
            kernel, run, lanes = _kernel(
                job, dtypes, slots, tops, pixels, channels, len(self.batch), self.wide
            )
            if stop > level + 1:
                split = interleave, self.planes // interleave, 1, per_program
                programs = cdiv(split[1], per_program)
            else:
                across, images = self.inner // channels, self.planes // self.inner
                per_strip = across * images * cdiv(width, 2 * run)
                rows = _strip_rows(job, height + 1 >> 1, per_strip)
                split = across, images, rows, 0
                programs = cdiv(per_strip * cdiv(height, 2 * rows), lanes)
            counts = stop - level, top - level, len(tensors)
            sizes = height, width, self.inner, self.middle, *split, *counts
            launch = Launch(kernel, programs, sizes, self.batch, tuple(views))
            stages.append((launch, _picker(level, stop, slots)))
            level = stop
        return stages[::-1] if job.ascends else stages

    def _is_usual(self, dtypes: Dtypes, tensors: tuple[Tensor, ...], usual: Dtypes) -> bool:
        return dtypes == usual and self.is_dense(tensors[0])

    def _view(self, x: Tensor) -> tuple[int, ...]:
        strides = x.stride()
        return (*[strides[axis] for axis in self.axes], 0, 0)[: 2 + len(self.batch)]

    def _without_channels(self, view: tuple[int, ...]) -> tuple[int, ...]:
        """An aligned lane takes all interleaved channels, so it never steps along their axes."""
        strides, channels = list(view[:2]), 1
        for size, stride in zip(self.batch, view[2:], strict=True):
            channels *= size
            strides.append(stride if size > 1 and channels > self.inner else 0)
        return (strides[0], 0, *strides[2:])

    def _aligned_pixels(
        self, width: int, dtypes: Dtypes, tensors: tuple[Tensor, ...], views: list[tuple[int, ...]]
    ) -> int:
        """The coarse pixels in a run if the level can take the aligned kernel, and else 0."""
        widest = max(x.itemsize for x in (dtypes.fine, dtypes.out, dtypes.target) if x)
        count = min(
            VECTOR_BYTES // widest, TUNE.get("count", 8)
        )  # of fine pixels; more would spill registers
        if count < 4 or width % count or self.inner > _MAX_RUN_CHANNELS:
            return 0
        for x, view in zip(tensors, views, strict=False):
            step = 1
            for size, stride in zip(self.batch, view[2:], strict=True):
                if step < self.inner and size > 1 and stride != step:
                    return 0
                step *= size
            if view[1] != self.inner or vector_length(x, *self._without_channels(view)) < count:
                return 0
        return count // 2


def _strip_rows(job: Job, height: int, lanes_per_strip: int) -> int:
    """A long strip spends less on its halo, and a short one leaves more lanes to fill the GPU."""
    rows = min(max(height * lanes_per_strip // TUNE.get("lanes", 2**17), 2), TUNE.get("rows", 32))
    return cdiv(height, cdiv(height, rows))


@functools.cache
def _picker(start: int, stop: int, slots: int) -> Callable[[Sequence[Any]], Any]:
    """A launch's spare slots repeat its last level."""
    if slots == 1:
        return itemgetter(slice(start, stop))
    return itemgetter(*[min(level, stop - 1) for level in range(start, start + slots)])


@functools.cache
def _kernel(
    job: Job,
    dtypes: Dtypes,
    slots: int,
    tops: bool,
    aligned_pixels: int,
    channels: int,
    batch_axes: int,
    wide: bool,
) -> tuple[Kernel, int, int]:
    """With the coarse pixels in its runs, and the lanes in its programs."""
    aligned, index = aligned_pixels > 0, index_type(wide=wide)
    pixels = aligned_pixels or TUNE.get("pixels", 1)
    warps = TUNE.get("shared", 16) if slots > 1 else TUNE.get("warps", 1 if channels > 1 else 4)
    walk = Walk.of(
        shrinks=job.shrinks,
        expands=job.expands,
        ascends=job.ascends,
        adjoint=job.adjoint,
        aligned=aligned,
        pixels=pixels,
        channels=channels,
        lanes=warps * THREADS_PER_WARP,
        tops=tops,
        exchange=channels > 1 and TUNE.get("exchange", True),
        index=index,
    )
    vector = 2 * pixels if aligned else 1

    def pointer(dtype: torch.dtype | None, length: int = vector) -> Pointer | None:
        return dtype and Pointer(dtype, length * dtype.itemsize)

    kernel = Kernel(
        job.function,
        warps,
        index,
        fines=(pointer(dtypes.fine),) * slots,
        coarses=(pointer(dtypes.coarse, aligned_pixels or 1),) * slots,
        outs=(pointer(dtypes.out),) * slots,
        weights=(Scalar(torch.float64),) * slots,
        sums=pointer(dtypes.coarse, 1),
        target=pointer(dtypes.target),
        scale=pointer(dtypes.scale, 1),
        sizes=Sizes(*[Index()] * len(Sizes._fields)),
        batch=(Index(),) * batch_axes,
        views=((Index(vector),) * (2 + batch_axes),) * (2 if dtypes.target else 1),
        WALK=walk,
    )
    return kernel, pixels, warps * THREADS_PER_WARP
