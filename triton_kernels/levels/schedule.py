"""Decides which levels go in one launch, the form of its kernel, and the length of its strips.

It builds and loads nothing. The constants come from sweeps on an H100.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from ..._core.filter import Filter
from ..launch import VECTOR_BYTES
from ..layout import cdiv
from .job import Dtypes, Job
from .shapes import Pyramid, Strides

MOST_LEVELS = 6  # in a multilevel launch
_FEW_CHANNELS = 4
# The dtypes of a level, and the caller's tensors that it reads: the fine level, and any other.
Given = tuple[Dtypes, tuple[Tensor, ...]]


class Limits(NamedTuple):
    # Below this many elements the host takes longer than any kernel, so crops take generic ones.
    large_image: int = 2**22
    # Levels go in one launch once a program has no more elements than this in the first of them. A
    # huge image gives the host time for more launches, which spread a level over the whole GPU.
    small_level: int = 2**15
    small_level_of_huge: int = 2**13
    huge_image: int = 2**24
    programs: int = 128  # of a multilevel launch; about one for each multiprocessor
    shortest_block: int = 4
    enough_threads: int = 132 * 1024  # more would gain less than their shorter strips cost


LIMITS = Limits()


class Form(NamedTuple):
    """All that a job's kernel is compiled for."""

    dtypes: Dtypes
    multilevel: bool
    channels: int  # of the aligned form, or 0 for the generic one, which takes any layout
    aligned_mask: bool
    has_coarsest: bool  # whether a level may be the pyramid's last, which has no coarse level
    batch_axes: int
    wide: bool
    filter: Filter


class Split(NamedTuple):
    """How a launch's work is divided. `Sizes` explains the fields."""

    interleave: int
    images: int
    rows: int
    images_per_program: int


class Stage(NamedTuple):
    """One launch."""

    levels: range
    form: Form
    split: Split | None  # of a multilevel one. That of another waits for its kernel's capacity.
    strides: list[Strides]  # of the caller's tensors that it reads
    mask_strides: tuple[Strides, ...] | None


@functools.cache
def aligned_run(dtypes: Dtypes, channels: int) -> int:
    """The fine pixels in a run of the aligned form, or 0 if there is no such form.

    A run is one vector for each channel. It must be as long as its halo, and fit in registers.
    """
    widest = max(x.itemsize for x in (dtypes.fine, dtypes.out, dtypes.other) if x)
    mask = min(dtypes.mask.itemsize, 4) if dtypes.mask else 0  # a wider one is read by the element
    widest = max(widest, dtypes.coarse.itemsize // 2, mask)
    count = min(VECTOR_BYTES // widest, 8 if channels == 1 else 4)
    return count if count >= 4 and channels <= _FEW_CHANNELS else 0


def aligned_strides(limits: Limits, pyramid: Pyramid, level: int, given: Given) -> Any:
    """Those of the given tensors, if the level can take the aligned form and is worth compiling."""
    (dtypes, tensors), is_large = given, pyramid.counts[0] >= limits.large_image
    run = is_large and pyramid.may_align and aligned_run(dtypes, pyramid.inner)
    if not run or pyramid.sizes[level][1] % run:
        return None
    strides = [pyramid.aligned_strides(x, run) for x in tensors]
    is_mask_mixed = dtypes.mask and pyramid.mask_varies_within_pixels()
    return None if None in strides or is_mask_mixed else strides


def _multilevel_split(limits: Limits, job: Job, pyramid: Pyramid, level: int) -> tuple[Split, bool]:
    """With whether the level is small enough to start a multilevel launch."""
    layers, (height, width) = pyramid.batch[-1] if job.merges else 1, pyramid.sizes[level]
    inner, planes = pyramid.inner, pyramid.planes // layers
    # A program takes a single channel if that makes for more programs.
    interleave = 1 if inner <= _FEW_CHANNELS and planes <= limits.programs else inner
    images = planes // interleave
    per_program = cdiv(images, limits.programs)
    blocks = max(limits.programs // images, 1) if job.ascends else 1
    rows = max(cdiv(height, 2 * blocks), limits.shortest_block)
    elements = layers * per_program * interleave * min(2 * rows, height) * width
    is_huge = pyramid.counts[0] >= limits.huge_image
    most = limits.small_level_of_huge if is_huge else limits.small_level
    return Split(interleave, images, rows, per_program), elements <= most


def schedule(
    limits: Limits,
    job: Job,
    pyramid: Pyramid,
    levels: range,
    usual: Dtypes | None,
    given: Sequence[Given] = (),
    *,
    has_coarsest: bool = False,
    multilevel_from: int | None = None,
) -> list[Stage]:
    """The launches that make those levels, finest first.

    ``given`` describes the first few levels from 0. The others are dense, and have the ``usual``
    dtypes, as must those of a multilevel launch. ``multilevel_from`` overrules the choice of those.
    """
    stages, first = [], levels.start
    while first < levels.stop:
        dtypes, tensors = given[first] if first < len(given) else (usual, ())
        assert dtypes
        stop, split, aligned = first + 1, None, None
        if dtypes == usual:
            found, is_small = _multilevel_split(limits, job, pyramid, first)
            if is_small if multilevel_from is None else first >= multilevel_from:
                split, last = found, min(levels.stop, first + MOST_LEVELS)
                while stop < last and (stop >= len(given) or _joins(given[stop], usual, pyramid)):
                    stop += 1
        may_end = has_coarsest and (split is not None or stop == levels.stop)
        if not (split or may_end):
            aligned = aligned_strides(limits, pyramid, first, (dtypes, tensors))
        channels, masks, aligned_mask = 0 if aligned is None else pyramid.inner, None, False
        if dtypes.mask:
            run = channels and aligned_run(dtypes, channels)
            own, aligned_mask = pyramid.mask_strides(first, run)
            upper = range(first + 1, first + MOST_LEVELS) if split and job.mask_pyramid else ()
            masks = own, *[pyramid.mask_strides(min(n, stop - 1))[0] for n in upper]
        facts = len(pyramid.batch), pyramid.wide, pyramid.filter
        form = Form(dtypes, bool(split), channels, aligned_mask, may_end, *facts)
        strides = aligned or [pyramid.strides(x.stride()) for x in tensors]
        stages.append(Stage(range(first, stop), form, split, strides, masks))
        first = stop
    return stages


def _joins(level: Given, usual: Dtypes, pyramid: Pyramid) -> bool:
    return level[0] == usual and pyramid.is_dense(level[1][0])


def strip_rows(limits: Limits, longest: int, height: int, across: int, capacity: int) -> int:
    """For strips of ``across`` threads. Programs run long, so they should fill the GPU evenly."""
    capacity = min(capacity or limits.enough_threads, limits.enough_threads)
    waves = cdiv(across * cdiv(height, longest), capacity)
    return cdiv(height, waves * capacity // across)
