"""The choices for a kernel that change only its speed. They come from sweeps on an H100."""

import torch

from ...launch import VECTOR_BYTES
from ..device.access.vectors import VECTORS
from ..device.access.words import WORDS
from ..device.walk import walk
from .job import Job
from .schedule import Specialization


def keeps_rows(job: Job, spec: Specialization) -> bool:
    """Return whether fine rows stay in registers, which pays only where memory is the limit."""
    image, (method, channels, *_) = spec.dtypes.inputs[0], spec.access
    if image.is_floating_point:
        return job.filters_twice and (channels == 1 or image.itemsize > 2)
    return job.filters_twice and job.adjoint and not method.whole_pixels


def prefetches(job: Job, spec: Specialization) -> bool:
    method, channels, run, _ = spec.access
    if spec.multilevel:
        return False
    if spec.access.exchanges:
        # A prefetch doubles the requests to the L2 cache. Only bytes leave room for that.
        return bool(spec.part) and spec.dtypes.inputs[0].itemsize == 1 and not spec.is_narrow
    if not job.filters_twice:  # with wide loads it already fills the memory's queues
        return run * channels * spec.dtypes.inputs[0].itemsize < VECTOR_BYTES
    # By words or by pairs of channels, a plain pyramid or a job of two results is short of
    # instructions instead.
    is_single = channels == 1 and not method.whole_pixels
    is_one_gradient = job.adjoint and not spec.dtypes.outputs[1:]
    return bool(method is VECTORS or is_single or job.sums or is_one_gradient)


def register_budget(job: Job, spec: Specialization) -> int | None:
    """Return a thread's registers, if ptxas would otherwise save some by putting loads off."""
    dtypes, (method, channels, *_) = spec.dtypes, spec.access
    if torch.version.hip or spec.multilevel or spec.wide or dtypes.level.itemsize > 4:
        return None
    if spec.part and job.ascends:  # two upsampled inputs need more, and spill if interleaved
        return 128 if job.strip is walk else 168 if channels == 1 else None
    if spec.access.exchanges:
        return 128 if spec.part else None
    if job.strip is not walk:
        return 128
    if dtypes.shared or not job.filters_twice:
        return None
    if method is VECTORS:
        return 80 if channels == dtypes.level.itemsize == 1 else None
    if method is WORDS and not dtypes.inputs[0].is_floating_point:
        return None
    return 168 if dtypes.inputs[1:] or job.adjoint else 128


def remakes_level_1(spec: Specialization) -> bool:
    """Return whether an ascent of two levels gains by making level 1 again from the image.

    Beside a mask it is short of registers, which only vectors of small pixels make up for.
    """
    dtypes = spec.dtypes
    return not dtypes.shared or (spec.access.method is VECTORS and dtypes.inputs[0].itemsize <= 2)


def narrow_strip(job: Job, spec: Specialization) -> int | None:
    """Return the most rows in a strip of narrow rows, where that differs.

    A warp then spans several strips. Short ones keep its accesses together in memory.
    """
    if (
        spec.part
        or job.strip is not walk
        or job.filters_twice
        or (job.downsamples and spec.dtypes.shared)
    ):
        return None  # these would spend more on the halo
    return 4 if job.adjoint or spec.dtypes.shared else 3


def strip_lengths(job: Job, spec: Specialization) -> tuple[int, int]:
    """Return the fewest and the most rows in a strip."""
    method, channels, *_ = spec.access
    pixel_bytes = method.whole_pixels * channels * spec.dtypes.inputs[0].itemsize
    if spec.part:
        return 4, 32
    if job.strip is not walk:
        # Where a step reads much, the rows that the next one reads again would leave the L1 cache.
        reads_much = pixel_bytes > (0 if job.merges_layers else 4)
        return 1, 1 if reads_much else job.longest_strip
    is_light = not job.filters_twice and not spec.dtypes.inputs[1:]
    if is_light and method is VECTORS and channels == 1 and pixel_bytes == 4:
        # It has instructions to spare, and memory is quicker when programs work side by side.
        return 2, 2 if job.ascends else 3
    return 2, job.longest_strip
