"""Decides which levels go in one launch, the form of its kernel, and the length of its strips.

It builds and loads nothing. The constants come from sweeps on an H100.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._core.filter import Filters
from ..launch import VECTOR_BYTES
from ..layout import cdiv
from .job import Dtypes, Job
from .shapes import Pyramid, Strides

MOST_LEVELS = 6  # in a multilevel launch
_FEW_CHANNELS = 4
# The dtypes of a level, and the caller's tensors that it reads: the fine level, and any other.
Given = tuple[Dtypes, tuple[Tensor, ...]]


class Limits(NamedTuple):
    # Below this many elements the host takes longer than any kernel, so crops take strided ones.
    large_image: int = 2**22
    # Levels go in one launch once a program has no more elements than this in the first of them. A
    # huge image gives the host time for more launches, which spread a level over the whole GPU.
    small_level: int = 2**14
    small_level_of_huge: int = 2**13
    huge_image: int = 2**24
    programs: int = 128  # of a multilevel launch; about one for each multiprocessor
    shortest_block: int = 4
    enough_threads: int = 132 * 1024  # more would gain less than their shorter strips cost


LIMITS = Limits()


class Access(NamedTuple):
    """How a thread reads and writes its run of a row."""

    channels: int  # that it takes from each pixel
    run: int  # counted in fine pixels
    packed: bool = False  # whether it takes whole pixels, which lie side by side
    aligned: bool = False  # whether those are whole vectors, or else are cut out of words


_STRIDED, _MULTILEVEL = Access(1, 4), Access(1, 2)  # these take any layout
_CHANNEL_PAIRS = Access(2, 4)  # for feature maps, whose addresses then cost half as much


@dataclass(frozen=True, eq=False)
class Form:
    """All that a job's kernel is compiled for. Equal forms are one object, quick to hash."""

    dtypes: Dtypes
    multilevel: bool
    access: Access
    aligned_mask: bool
    has_coarsest: bool  # whether a level may be the pyramid's last, which has no coarse level
    batch_axes: int
    wide: bool
    filters: Filters


_form = functools.cache(Form)


# How a launch's work is divided: `Sizes` has these as interleave, images, rows, images_per_program.
Split = tuple[int, int, int, int]


@dataclass(slots=True)
class Stage:
    """One launch."""

    levels: range
    form: Form
    split: Split | None  # of a multilevel one. That of another waits for its kernel's capacity.
    strided: bool  # whether its finest level is the caller's tensor
    strides: Strides  # as in `Sizes`, joined: those of the fine level, any other image and masks


@functools.cache
def _accesses(job: Job, dtypes: Dtypes, channels: int) -> list[Access]:
    """Those that beat the strided one, the best first."""
    is_narrow = dtypes.fine.itemsize <= 2 and dtypes.coarse.itemsize <= 4
    is_narrow &= torch.bool not in (dtypes.fine, dtypes.other)
    if channels > _FEW_CHANNELS:
        return [_CHANNEL_PAIRS] * is_narrow
    widest = max(x.itemsize for x in (dtypes.fine, dtypes.out, dtypes.other, dtypes.rest) if x)
    mask = min(dtypes.mask.itemsize, 4) if dtypes.mask else 0  # a wider one is read by the element
    widest = max(widest, dtypes.coarse.itemsize // 2, mask)
    # A run is one vector for each channel. It must be as long as its halo, and fit in registers.
    if (run := min(VECTOR_BYTES // widest, 8 if channels == 1 else 4)) < 4:
        return []
    if job.shrinks and job.expands:  # with more bytes than these, words gain it nothing
        is_narrow &= max(widest, dtypes.coarse.itemsize) <= 2
        is_narrow &= channels == 1 or dtypes.coarse.itemsize == 1
    # Runs of words overlap at a row's end, where a sum would count pixels twice.
    is_narrow &= job.sums_by is None
    in_words = Access(channels, run, packed=True)
    return [in_words._replace(aligned=True), in_words][: 1 + is_narrow]


def choose_access(
    limits: Limits, job: Job, pyramid: Pyramid, level: int, given: Given
) -> tuple[Access, Strides] | None:
    """With the given tensors' strides, joined. It is None unless a kernel is worth compiling."""
    (dtypes, tensors), width = given, pyramid.sizes[level][1]
    if pyramid.counts[0] < limits.large_image or not pyramid.may_join_channels:
        return None
    if dtypes.mask and pyramid.varies_within_pixels(pyramid.mask_strides(0)[0]):
        return None
    for access in _accesses(job, dtypes, pyramid.inner):
        channels, run, packed, aligned = access
        strides: list[Any]
        if not packed:
            fits = not pyramid.inner % channels
            strides = [pyramid.vector_strides(x, channels) for x in tensors]
        else:
            # A run that moves back must stay clear of the row's start, where it has no border.
            # Words cannot come from the row's other end.
            fits = not width % run if aligned else width > run + 2 and not pyramid.filters[1].wraps
            strides = [pyramid.packed_strides(x, run if aligned else 1) for x in tensors]
        if fits and None not in strides:
            return access, sum(strides, ())
    return None


def _multilevel_split(limits: Limits, job: Job, pyramid: Pyramid, level: int) -> tuple[Split, int]:
    """With the elements of that level that a program would take."""
    layers, (height, width) = pyramid.batch[-1] if job.merges else 1, pyramid.sizes[level]
    inner, planes, programs = pyramid.inner, pyramid.planes // layers, limits.programs
    # A program takes a single channel if that makes for more programs.
    interleave = 1 if inner <= _FEW_CHANNELS and planes <= programs else inner
    images = planes // interleave
    per_program, rows = cdiv(images, programs), height + 1 >> 1
    # Where rows wrap around, the first block would have to wait for the last.
    if job.ascends and images < programs and not pyramid.filters[0].wraps:
        rows = cdiv(rows, programs // images)
    rows = max(rows, limits.shortest_block)
    elements = layers * per_program * interleave * min(2 * rows, height) * width
    return (interleave, images, rows, per_program), elements


def schedule(
    limits: Limits,
    job: Job,
    pyramid: Pyramid,
    levels: range,
    usual: Dtypes | None,
    given: Sequence[Given],
    has_coarsest: bool,
    multilevel_from: int | None,
) -> list[Stage]:
    """The launches that make those levels, finest first.

    ``given`` describes the first few levels from 0. The others are dense, and have the ``usual``
    dtypes, as must those of a multilevel launch. ``multilevel_from`` overrules the choice of those.
    """
    stages, first, end, axes = [], levels.start, levels.stop, len(pyramid.batch)
    is_large, most = pyramid.counts[0] >= limits.large_image, limits.small_level
    if pyramid.counts[0] >= limits.huge_image:
        most = limits.small_level_of_huge
    while first < end:
        level: Any = given[first] if first < len(given) else (usual, ())
        dtypes, tensors = level
        stop, split, access, strides = first + 1, None, _STRIDED, None
        if dtypes == usual:
            found, elements = _multilevel_split(limits, job, pyramid, first)
            if elements <= most if multilevel_from is None else first >= multilevel_from:
                split, access, stop = found, _MULTILEVEL, min(end, first + MOST_LEVELS)
                for later in range(first + 1, min(stop, len(given))):
                    if not _joins(given[later], dtypes, pyramid):
                        stop = later
                        break
        may_end = has_coarsest and (split is not None or stop == end)
        if is_large and not (split or may_end):
            access, strides = choose_access(limits, job, pyramid, first, level) or (access, None)
        if not tensors:
            strides = (0,) * (2 + axes)
        elif not strides:
            strides = sum([pyramid.strides(x.stride()) for x in tensors], ())
        aligned_mask = False
        if dtypes.mask:
            masks, aligned_mask = _mask_strides(job, pyramid, first, access, bool(split))
            strides += masks
        form = _form(
            dtypes, bool(split), access, aligned_mask, may_end, axes, pyramid.wide, pyramid.filters
        )
        stages.append(Stage(range(first, stop), form, split, bool(tensors), strides))
        first = stop
    return stages


def _mask_strides(
    job: Job, pyramid: Pyramid, first: int, access: Access, multilevel: bool
) -> tuple[Strides, bool]:
    """Those of each level of the mask that a launch may read, joined, and whether it is aligned."""
    run = access.run * access.aligned
    if job.means and run and not pyramid.mask_strides(first + 1, run // 2)[1]:
        run = 0
    strides, is_aligned = pyramid.mask_strides(first, run)
    count = (MOST_LEVELS if multilevel and job.mask_pyramid else 1) + job.means
    for later in range(first + 1, first + count):
        strides += pyramid.mask_strides(later, run // 2 * is_aligned)[0]
    return strides, is_aligned


def _joins(level: Given, usual: Dtypes, pyramid: Pyramid) -> bool:
    return level[0] == usual and pyramid.is_dense(level[1][0])


def strip_rows(limits: Limits, longest: int, height: int, across: int, capacity: int) -> int:
    """For strips of ``across`` threads. Programs run long, so they should fill the GPU evenly."""
    capacity = min(capacity or limits.enough_threads, limits.enough_threads)
    waves = cdiv(across * cdiv(height, longest), capacity)
    return cdiv(height, waves * capacity // across)
