"""Turns the stages of a job into launches. A sweep goes once through the levels."""

import functools
from collections.abc import Iterable
from typing import Any

from .. import loading
from ..launch import Kernel, Launch
from ..layout import cdiv
from ..script import Picker, Script, picker
from . import forms
from .geometry import ONCE, Operands, Sizes
from .job import Job
from .schedule import MOST_LEVELS, Limits, Split, schedule, strip_rows
from .shapes import Pyramid
from .walk import walk


class Sweep:
    """It takes the arguments of `schedule`. Call `fit` before `add_to`."""

    def __init__(
        self, limits: Limits, job: Job, pyramid: Pyramid, levels: range, *rest: Any, **options: Any
    ) -> None:
        self.limits, self.job, self.pyramid = limits, job, pyramid
        self.stages = schedule(limits, job, pyramid, levels, *rest, **options)
        self.kernels = [forms.build(job, stage.form) for stage in self.stages]
        self._coarsest = levels.stop - 1 if options.get("has_coarsest") else -1
        self.launches: list[Launch] = []

    def add_to(self, script: Script, operands: Operands) -> None:
        """``operands`` has the slots of all levels from 0."""
        for i in range(len(self.stages))[:: -1 if self.job.ascends else 1]:
            (levels, form, *_), launch = self.stages[i], self.launches[i]
            script.add(launch, of_stage(launch.kernel, levels, form.multilevel, operands))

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
                blocks = cdiv(height, 2 * split.rows)
                programs = cdiv(split.images, split.images_per_program) * blocks
            else:
                across = planes // form.access.channels * cdiv(width, run)
                capacity = kernel.capacities.get(device, 0) * threads
                rows = strip_rows(self.limits, longest, height + 1 >> 1, across, capacity)
                rows = max(rows, 2 if job.strip is walk else 1)  # a walk first fills its registers
                split = Split(inner // form.access.channels, planes // inner, rows, 0)
                programs = cdiv(across * cdiv(height, 2 * rows), threads)
            sizes = height, width, inner, pyramid.middle, *split, len(levels)
            layout = self._coarsest - levels.start, len(strides), pyramid.batch
            own, other = (strides[0], strides[-1]) if strides else (dense, None)
            record = *sizes, *layout, own, other, mask_strides, group  # the fields of `Sizes`
            self.launches.append(Launch(kernel, programs, (record,)))

    def count_sums(self) -> list[int]:
        """How many sums a descent stores for each level."""
        counts = []
        for launch, (_, run, threads, _), stage in zip(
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
                    strips = max(threads // (sizes.images_per_program * across), 1)
                    rows = cdiv(height + 1 >> 1, strips)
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


@functools.lru_cache(1024)
def of_stage(kernel: Kernel, levels: range, multilevel: bool, *operands: Operands) -> Picker:
    """Picks those levels' operands. A multilevel launch's spare entries repeat its last level."""
    own = [min(levels.start + i, levels[-1]) for i in range(MOST_LEVELS if multilevel else 1)]

    def picked(name: str, slots: Any) -> Any:
        return slots if not slots or name in ONCE else [slots[i] for i in own]

    return picker(kernel, *[[*map(picked, x._fields, x)] for x in operands])
