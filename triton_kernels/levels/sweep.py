"""Turns the stages of a job into launches, and runs them. A sweep goes once through the levels."""

import functools
from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from typing import Any

from torch import Tensor

from .. import loading
from ..launch import Kernel, Launch
from ..layout import cdiv
from . import forms
from .geometry import Sizes
from .job import Job
from .schedule import MOST_LEVELS, Limits, Split, schedule, strip_rows
from .shapes import Pyramid
from .walk import walk

# Picks a launch's entries from a tuple that has one for each level.
Pick = Callable[[Sequence[Any]], Any]


class Sweep:
    """It takes the arguments of `schedule`. Call `fit` before it runs."""

    def __init__(
        self, limits: Limits, job: Job, pyramid: Pyramid, levels: range, *rest: Any, **options: Any
    ) -> None:
        self.limits, self.job, self.pyramid = limits, job, pyramid
        self.stages = schedule(limits, job, pyramid, levels, *rest, **options)
        self.kernels = [forms.build(job, stage.form) for stage in self.stages]
        self._coarsest = levels.stop - 1 if options.get("has_coarsest") else -1
        self.launches: list[tuple[Launch, Pick]] = []

    def __call__(
        self,
        beside: Tensor,
        fines: Any,
        coarses: Any,
        outs: Any = None,
        *,
        other: Any = None,
        mask: Any = None,
        masks: Any = None,
        weights: Any = None,
        sums: Any = None,
        mask_sums: Any = None,
        extras: Any = None,
        options: Any = None,
    ) -> None:
        """It takes the `Operands` of all levels from 0."""
        for launch, pick in self.launches:
            levels = pick(fines), pick(coarses), outs and pick(outs), other, mask
            rest = masks and pick(masks), weights and pick(weights), sums and pick(sums)
            own = mask_sums and pick(mask_sums), extras and pick(extras), options
            launch(beside, levels + rest + own)

    def make_launches(self, device: int | None) -> None:
        """Strips are fitted to the kernels that are loaded on the ``device``, if one is given."""
        job, pyramid = self.job, self.pyramid
        inner, planes = pyramid.inner, pyramid.planes // (pyramid.batch[-1] if job.merges else 1)
        dense = (0,) * (2 + len(pyramid.batch))
        group = job.mask_pyramid and pyramid.images_per_mask(job.merges)
        for stage, (kernel, run, threads, longest) in zip(self.stages, self.kernels, strict=True):
            levels, form, split, strides, mask_strides = stage
            height, width = pyramid.sizes[levels.start]
            if split:
                programs = cdiv(split.images, split.images_per_program) * cdiv(
                    height, 2 * split.rows
                )
            else:
                across = planes // (form.channels or 1) * cdiv(width, run)
                capacity = kernel.capacities.get(device, 0) * threads
                rows = strip_rows(self.limits, longest, height + 1 >> 1, across, capacity)
                rows = max(rows, 2 if job.strip is walk else 1)  # a walk first fills its registers
                split = Split(1 if form.channels else inner, planes // inner, rows, 0)
                programs = cdiv(across * cdiv(height, 2 * rows), threads)
            sizes = height, width, inner, pyramid.middle, *split, len(levels)
            layout = self._coarsest - levels.start, len(strides), pyramid.batch
            own, other = (strides[0], strides[-1]) if strides else (dense, None)
            launch = Launch(kernel, programs, (*sizes, *layout, own, other, mask_strides, group))
            self.launches.append((launch, _picker(levels, form.multilevel)))
        if job.ascends:
            self.launches.reverse()

    def count_sums(self) -> list[int]:
        """How many sums a descent stores for each level."""
        counts = []
        for (launch, _), (_, run, threads, _), stage in zip(
            self.launches, self.kernels, self.stages, strict=True
        ):
            sizes = Sizes(*launch.sizes[0])
            for level in stage.levels:
                if self.job.sums_by != "thread":
                    is_stored = self.job.sums_by == "level" or level == stage.levels.start
                    counts.append(launch.programs * is_stored)
                    continue
                # The threads, as the loop over levels will number them.
                height, width = self.pyramid.sizes[level]
                across, rows = sizes.interleave * cdiv(width, run), sizes.rows
                if stage.split:
                    rows = cdiv(
                        height + 1 >> 1, max(threads // (sizes.images_per_program * across), 1)
                    )
                counts.append(sizes.images * across * cdiv(height, 2 * rows))
        return counts


def fit(*sweeps: Sweep, others: Iterable[Kernel] = ()) -> None:
    """Compile the sweeps' kernels side by side with any ``others``, and make their launches."""
    device = sweeps[0].pyramid.device
    kernels = [x.kernel for sweep in sweeps for x in sweep.kernels]
    if device >= 0 and (new := [x for x in kernels if device not in x.capacities]):
        loading.load_together([x.variant for x in [*new, *others]], device)
        for kernel in new:
            kernel.capacities[device] = loading.capacity(kernel.variant, device)
    for sweep in sweeps:
        sweep.make_launches(device)


@functools.cache
def _picker(levels: range, multilevel: bool) -> Pick:
    """A multilevel launch's spare entries repeat its last level."""
    if not multilevel:
        return itemgetter(slice(levels.start, levels.stop))
    return itemgetter(*[min(levels.start + i, levels[-1]) for i in range(MOST_LEVELS)])
