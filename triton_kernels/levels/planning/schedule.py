"""Decides which levels go in one launch, what its kernel is compiled for, and its strips' length.

It builds and loads nothing. The constants come from sweeps on an H100.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from ...._core.filter import Filters
from ...layout import cdiv
from ..device.access import Method
from ..device.access.strided import STRIDED
from ..device.access.words import WORDS
from ..device.records import Layers
from .accesses import (
    ANY_LAYOUT,
    FEW_CHANNELS,
    SHORT_RUNS,
    Access,
    choose_access,
    choose_for_two_levels,
)
from .job import Dtypes, Job, dtypes_of
from .layers import at_once
from .operands import Levels
from .shapes import Broadcast, Pyramid, Strides

MOST_LEVELS = 6  # in a multilevel launch
NARROW_ROW_BYTES = 128
_PARTS = "lower", "upper"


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

    @property
    def two_levels(self) -> int:
        """Return the elements from which one launch of two levels is quicker than two of one."""
        return 2 * self.large_image


LIMITS = Limits()


@dataclass(frozen=True, eq=False)
class Specialization:
    """All that a job's kernel is compiled for."""

    dtypes: Dtypes
    multilevel: bool
    access: Access
    shared: Method  # of the shared inputs
    has_coarsest: bool  # whether a level may be the pyramid's last, which has no coarse level
    batch_axes: int
    wide: bool
    filters: Filters
    part: str | None  # "lower" or "upper", in a launch of two levels
    is_narrow: bool  # whether such a launch's rows would be narrow if they were of bytes
    skips_level_1: bool = False  # whether a descent leaves that out, and its ascent makes it again


_specialization = functools.cache(Specialization)  # equal ones are one object, quick to hash


@functools.cache
def skipping_level_1(specialization: Specialization) -> Specialization:
    return replace(specialization, skips_level_1=True)


# How a launch's work is divided: `Sizes` has these as interleave, images, rows, images_per_program.
Split = tuple[int, int, int, int]
_Types = list[torch.dtype | None]  # in the order of the job's operands
_Given = tuple[_Types, list[Tensor]]
_Shared = list[tuple[Broadcast, bool]]  # of each shared input, with whether it is coarse


@dataclass(slots=True)
class Stage:
    """The levels of one launch."""

    levels: range
    specialization: Specialization
    split: Split | None  # of a multilevel one. That of another waits for its kernel's capacity.
    is_given: bool  # whether its finest level is the caller's
    strides: Strides  # those of `Sizes`, joined


def _multilevel_split(
    limits: Limits, job: Job, pyramid: Pyramid, layers: Layers | None, level: int
) -> tuple[Split, int]:
    """Return the split of a launch that starts there, and a program's elements of that level."""
    count, (height, width) = layers.count if layers else 1, pyramid.sizes[level]
    inner, planes, programs = (layers or pyramid).inner, pyramid.planes // count, limits.programs
    # A program takes a single channel if that makes for more programs.
    interleave = 1 if inner <= FEW_CHANNELS and planes <= programs else inner
    images = planes // interleave
    per_program, rows = cdiv(images, programs), height + 1 >> 1
    # Where rows wrap around, the first block would have to wait for the last. Blocks overlap, so a
    # sum would count some rows twice.
    if job.ascends and images < programs and not (pyramid.filters[0].wraps or job.sums):
        rows = cdiv(rows, programs // images)
    rows = max(rows, limits.shortest_block)
    elements = count * per_program * interleave * min(2 * rows, height) * width
    return (interleave, images, rows, per_program), elements


def _given_levels(job: Job, operands: Mapping[str, Levels], usual: _Types) -> list[_Given]:
    """Return the dtypes and the unshared inputs of each level at which the caller has a tensor."""
    found: list[_Given] = []
    for i, name, is_strided in job.fine_operands:
        for level, tensor in enumerate(operands[name].given if name in operands else ()):
            if level == len(found):
                found.append((usual[:], []))
            found[level][0][i] = None if tensor is None else tensor.dtype
            if is_strided:
                found[level][1].append(tensor)
    return found


def schedule(
    limits: Limits,
    job: Job,
    pyramid: Pyramid,
    levels: range,
    operands: Mapping[str, Levels],
    shared: _Shared,
    layers: Layers | None,
    has_coarsest: bool,
    multilevel_from: int | None,
) -> list[Stage]:
    """Return the launches that make those levels, finest first.

    A multilevel launch takes only the scratch levels' dtypes, so that few are compiled.
    ``multilevel_from`` overrules the choice of its first level.
    """
    stages, first, end, axes = [], levels.start, levels.stop, len(pyramid.batch)
    usual = [operands[x].dtype if x in operands else None for x in job.operands]
    given, count = _given_levels(job, operands, usual), pyramid.counts[0]
    most = limits.small_level_of_huge if count >= limits.huge_image else limits.small_level
    may_choose = count >= limits.large_image and pyramid.may_join_channels
    may_choose = may_choose and not any(pyramid.varies_within_pixels(x.finest) for x, _ in shared)
    joined: list[tuple[Access, Strides]] = []
    may_join = may_choose and count >= limits.two_levels and job.takes_two_levels
    if may_join and first == 0 and end >= 2 + has_coarsest:
        (own, tensors), (_, upper) = [*given, (usual, []), (usual, [])][:2]
        joined = choose_for_two_levels(job, dtypes_of(job, *own), pyramid, (tensors, upper))
    while first < end:
        own, tensors = given[first] if first < len(given) else (usual, [])
        stop, split, access, strides, method = first + 1, None, ANY_LAYOUT, None, STRIDED
        part = _PARTS[first] if first < len(joined) else None
        if not part and own == usual and (multilevel_from is None or first >= multilevel_from):
            found, elements = _multilevel_split(limits, job, pyramid, layers, first)
            if elements <= most or multilevel_from is not None:
                split, access, stop = found, SHORT_RUNS, min(end, first + MOST_LEVELS)
                for later in range(first + 1, min(stop, len(given))):
                    if given[later][0] != usual or not all(map(pyramid.is_dense, given[later][1])):
                        stop = later
                        break
        dtypes, may_end = dtypes_of(job, *own), has_coarsest and (split is not None or stop == end)
        if part:
            access, strides = joined[first]
        elif may_choose and not (split or may_end):
            access, strides = choose_access(job, dtypes, pyramid, first, tensors) or (access, None)
        if layers and job.shares_output and not split:
            is_apart = not at_once(layers, access.channels)
            if is_apart or (access is ANY_LAYOUT and layers.inner < pyramid.inner):
                access, strides = SHORT_RUNS, None
        if not strides:
            strides = () if tensors else (0,) * ((2 + axes) * len(dtypes.inputs))
            for x in tensors:
                strides += pyramid.strides(x.stride())
        if shared:
            rest, method = _shared_strides(shared, first, access, MOST_LEVELS if split else 1)
            strides += rest
        facts = bool(split), access, method, may_end, axes, pyramid.wide, pyramid.filters, part
        is_narrow = bool(part) and pyramid.sizes[0][1] * pyramid.inner <= NARROW_ROW_BYTES
        specialization = _specialization(dtypes, *facts, is_narrow)
        stages.append(Stage(range(first, stop), specialization, split, bool(tensors), strides))
        first = stop
    return stages


def _shared_strides(
    shared: _Shared, first: int, access: Access, count: int
) -> tuple[Strides, Method]:
    """Return the shared inputs' strides at those levels, joined, and a method that suits all."""
    if access.method.whole_runs:
        found = [x.run_strides(first + coarse, access.run >> coarse) for x, coarse in shared]
        if all(found):
            return sum(filter(None, found), ()), access.method
    each = [x.strides(first + coarse, count) for x, coarse in shared]
    by_words = access.exchanges and all(x[1] == 1 for x in each) and shared[0][0].itemsize <= 4
    return sum(each, ()), WORDS if by_words else STRIDED


def strip_rows(limits: Limits, longest: int, height: int, across: int, capacity: int) -> int:
    """Return the rows in a strip of ``across`` threads, so that programs fill the GPU evenly."""
    capacity = min(capacity or limits.enough_threads, limits.enough_threads)
    waves = cdiv(across * cdiv(height, longest), capacity)
    return cdiv(height, waves * capacity // across)
