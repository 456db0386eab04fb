"""Chooses how a large level's rows are read and written. The rules come from sweeps on an H100."""

import functools
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ...launch import VECTOR_BYTES
from ..device.access import Method
from ..device.access.narrow import NARROW
from ..device.access.strided import STRIDED
from ..device.access.vectors import VECTORS
from ..device.access.words import WORDS
from ..device.gather import gather
from .job import Dtypes, Job
from .shapes import Pyramid, Strides

FEW_CHANNELS = 4
_NARROW_ROW = 40  # elements
_ANY = sys.maxsize


class Access(NamedTuple):
    method: Method
    channels: int  # that a thread takes from each pixel
    run: int  # counted in fine pixels
    exchanges: bool = False  # whether threads take their halos from each other

    @property
    def is_ragged(self) -> bool:
        """Return whether a row may end anywhere in its last run.

        Any other last run is whole, or moves back so far that at most one pixel hangs over.
        """
        return not self.method.whole_runs and (self.exchanges or not self.method.whole_pixels)

    def strides(self, pyramid: Pyramid, given: Sequence[Tensor]) -> Strides | None:
        """Return the tensors' strides, joined, or None unless this access can serve them all."""
        joined: Strides = ()
        for x in given:
            if self.method.whole_pixels:
                own = pyramid.packed_strides(x, self.run if self.method.whole_runs else 1)
            else:
                own = pyramid.vector_strides(x, self.channels)
            if own is None:
                return None
            joined += own
        return joined


ANY_LAYOUT, SHORT_RUNS = Access(STRIDED, 1, 4), Access(STRIDED, 1, 2)
_Rule = tuple[Access, range]  # with the widths that it takes


def _widest(dtypes: Dtypes) -> int:
    """Return the most bytes that an unshared operand has for each element of the fine level."""
    return max(dtypes.level.itemsize // 2, *[x.itemsize for x in dtypes.inputs + dtypes.outputs])


def _longest_run(itemsize: int, channels: int) -> int:
    """Return the pixels in a run that is one vector for each channel, and fits in registers."""
    return min(VECTOR_BYTES // itemsize, 8 if channels == 1 else 4)


def _loading_rules(job: Job, dtypes: Dtypes, channels: int) -> Iterator[_Rule]:
    """Yield the accesses in which each thread loads its own halo, best first."""
    image, level = dtypes.inputs[0].itemsize, dtypes.level.itemsize
    is_short = image <= 2 and level <= 4 and torch.bool not in dtypes.inputs
    if channels > FEW_CHANNELS:
        # With both filters, a run of two pixels would be mostly halo.
        if level <= 4 and not channels % 4 and not job.filters_twice:
            yield Access(STRIDED, 4, 2), range(_ANY)
        if is_short and not channels % 2:  # one address then serves two channels
            yield Access(STRIDED, 2, 4), range(_ANY)
        return
    widest = _widest(dtypes)
    shared = [min(x.itemsize, 4) for x in dtypes.shared]  # a wider one is read by the element
    if (run := _longest_run(max([widest, *shared]), channels)) < 4:  # shorter than its halo
        return
    yield Access(VECTORS, channels, run), range(0, _ANY, run)
    if job.filters_twice:  # words gain it nothing, but in a pyramid of small integers
        is_short &= max(widest, level) <= 2 and (channels == 1 or level == 1)
    if is_short:
        # Beside words a shared input is read by the element, so it need not shorten the run.
        run = run if job.strip is gather else _longest_run(widest, channels)
        # A row's last run must stay clear of its start, where that has no border.
        yield Access(WORDS, channels, run), range(run + 3, _ANY)


def _exchanging_rules(job: Job, dtypes: Dtypes, channels: int, widest_row: int) -> Iterator[_Rule]:
    """Yield the accesses in which threads exchange their halos, best first."""
    if channels > FEW_CHANNELS or max(_widest(dtypes), dtypes.level.itemsize) > 4:
        return
    longest, stop = _longest_run(_widest(dtypes), channels), widest_row // channels + 1
    for run in (longest, 4):
        yield Access(VECTORS, channels, run, exchanges=True), range(run, stop, run)
    narrow = range(4, _NARROW_ROW // channels + 1)
    yield Access(NARROW if job.upsamples else WORDS, channels, 4, exchanges=True), narrow
    yield Access(WORDS, channels, longest, exchanges=True), range(4, stop)


@functools.cache
def _rules(job: Job, dtypes: Dtypes, channels: int, wraps: tuple[bool, bool]) -> list[_Rule]:
    """Return each access for one level that beats `ANY_LAYOUT`, best first."""
    rules = [*_loading_rules(job, dtypes, channels)]
    if job.filters_twice and not any(wraps):
        narrow, wide = [*_exchanging_rules(job, dtypes, channels, _NARROW_ROW)], []
        if channels == 1 and dtypes.level.is_floating_point:
            wide = [*_exchanging_rules(job, dtypes, channels, _ANY - 1)]
        # A plain pyramid has instructions to spare, so whole vectors serve it best as they are.
        first = 0 if job.sums or job.adjoint else 1
        rules = [*narrow, *rules[:first], *wide, *rules[first:]]
    # No word comes from a row's other end.
    return [x for x in rules if not (wraps[1] and x[0].method is WORDS)]


@functools.cache
def _two_level_rules(job: Job, dtypes: Dtypes, channels: int) -> list[_Rule]:
    rules = [*_exchanging_rules(job, dtypes, channels, _ANY - 1)]
    if not job.ascends and dtypes.level.itemsize <= 2:  # so small a level 1 saves too little
        return [x for x in rules if x[0].method is VECTORS]
    return rules


def _first_fit(
    rules: list[_Rule], pyramid: Pyramid, level: int, given: Sequence[Tensor]
) -> tuple[Access, Strides] | None:
    for access, widths in rules:
        if (
            pyramid.sizes[level][1] in widths
            and (found := access.strides(pyramid, given)) is not None
        ):
            return access, found
    return None


def choose_access(
    job: Job, dtypes: Dtypes, pyramid: Pyramid, level: int, given: Sequence[Tensor]
) -> tuple[Access, Strides] | None:
    """Return the best access and the ``given`` inputs' strides, or None for `ANY_LAYOUT`."""
    wraps = pyramid.filters[0].wraps, pyramid.filters[1].wraps
    return _first_fit(_rules(job, dtypes, pyramid.inner, wraps), pyramid, level, given)


def choose_for_two_levels(
    job: Job, dtypes: Dtypes, pyramid: Pyramid, given: Sequence[Sequence[Tensor]]
) -> list[tuple[Access, Strides]]:
    """Return the same for levels 0 and 1 if one launch can take both, or else an empty list."""
    # In a smaller image, the borders of level 1 would meet.
    if min(pyramid.sizes[0]) < 8 or any(x.wraps for x in pyramid.filters):
        return []
    lower = _first_fit(_two_level_rules(job, dtypes, pyramid.inner), pyramid, 0, given[0])
    if not lower or any(x.itemsize > 4 for x in given[1]):
        return []
    half = lower[0]._replace(run=lower[0].run // 2)
    return [] if (strides := half.strides(pyramid, given[1])) is None else [lower, (half, strides)]
