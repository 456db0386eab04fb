"""Chooses how a large level's rows are read and written. The rules come from sweeps on an H100."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ...launch import VECTOR_BYTES
from ..device.access import Method
from ..device.access.strided import STRIDED
from ..device.access.vectors import VECTORS
from ..device.access.words import WORDS
from ..device.gather import gather
from .job import Dtypes, Job
from .shapes import Pyramid, Strides

FEW_CHANNELS = 4


class Access(NamedTuple):
    method: Method
    channels: int  # that a thread takes from each pixel
    run: int  # counted in fine pixels


ANY_LAYOUT, SHORT_RUNS = Access(STRIDED, 1, 4), Access(STRIDED, 1, 2)
# Returns a tensor's strides for an access, or None if that cannot serve it.
_Fit = Callable[[Pyramid, Tensor], Strides | None]


def _rules(
    job: Job, dtypes: Dtypes, channels: int
) -> Iterator[tuple[Access, Callable[..., bool], _Fit]]:
    """Yield each access that beats `ANY_LAYOUT`, best first, with the rows and tensors it takes."""
    image, level = dtypes.inputs[0].itemsize, dtypes.level.itemsize
    is_narrow = image <= 2 and level <= 4 and torch.bool not in dtypes.inputs
    if channels > FEW_CHANNELS:
        # With both filters, a run of two pixels would be mostly halo.
        if level <= 4 and not channels % 4 and not (job.downsamples and job.upsamples):
            yield Access(STRIDED, 4, 2), lambda *_: True, lambda p, x: p.vector_strides(x, 4)
        if is_narrow and not channels % 2:  # one address then serves two channels
            yield Access(STRIDED, 2, 4), lambda *_: True, lambda p, x: p.vector_strides(x, 2)
        return
    widest = max(level // 2, *[x.itemsize for x in dtypes.inputs + dtypes.outputs])
    shared = [min(x.itemsize, 4) for x in dtypes.shared]  # a wider one is read by the element
    # A run is one vector for each channel. It must be as long as its halo, and fit in registers.
    longest = 8 if channels == 1 else 4
    if (run := min(VECTOR_BYTES // max([widest, *shared]), longest)) < 4:
        return
    yield (
        Access(VECTORS, channels, run),
        lambda width, wraps: not width % run,
        lambda pyramid, x: pyramid.packed_strides(x, run),
    )
    if job.downsamples and job.upsamples:  # words gain it nothing, but in these two cases
        is_masked_plane = channels == 1 and bool(shared) and dtypes.inputs[0].is_floating_point
        is_narrow &= is_masked_plane or (max(widest, level) <= 2 and (channels == 1 or level == 1))
    # Beside words a shared input is read by the element, so it need not shorten the run.
    word_run = run if job.strip is gather else min(VECTOR_BYTES // widest, longest)
    # A row's last run must stay clear of its start, where that has no border. No word comes from
    # the other end. The loss is quicker without words.
    if is_narrow and not (job.sums and job.downsamples):
        yield (
            Access(WORDS, channels, word_run),
            lambda width, wraps: width > word_run + 2 and not wraps,
            lambda pyramid, x: pyramid.packed_strides(x, 1),
        )


_candidates = functools.cache(lambda *key: [*_rules(*key)])


def choose_access(
    job: Job, dtypes: Dtypes, pyramid: Pyramid, level: int, given: Sequence[Tensor]
) -> tuple[Access, Strides] | None:
    """Return the best access and the ``given`` inputs' strides, or None for `ANY_LAYOUT`."""
    for access, takes_rows, fit in _candidates(job, dtypes, pyramid.inner):
        if takes_rows(pyramid.sizes[level][1], pyramid.filters[1].wraps):
            strides = [fit(pyramid, x) for x in given]
            if None not in strides:
                return access, sum(strides, ())
    return None
