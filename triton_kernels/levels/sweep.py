"""Turns the stages of a job into launches. A sweep goes once through the levels."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from .. import loading
from ..launch import Kernel, Launch
from ..layout import cdiv
from ..script import Picker, Script, picker
from . import forms
from .geometry import ONCE, Operands, Sizes
from .job import Dtypes, Job
from .schedule import MOST_LEVELS, Given, Limits, Split, schedule, strip_rows
from .shapes import Pyramid


class Sweep:
    """It takes the arguments of `schedule`. Call `fit` before `add_to`."""

    def __init__(
        self,
        limits: Limits,
        job: Job,
        pyramid: Pyramid,
        levels: range,
        usual: Dtypes | None,
        given: Sequence[Given] = (),
        *,
        has_coarsest: bool = False,
        multilevel_from: int | None = None,
    ) -> None:
        self.limits, self.job, self.pyramid = limits, job, pyramid
        self.stages = schedule(
            limits, job, pyramid, levels, usual, given, has_coarsest, multilevel_from
        )
        self.kernels = [forms.build(job, stage.form) for stage in self.stages]
        self._coarsest = levels.stop - 1 if has_coarsest else -1
        self.launches: list[Launch] = []

    def add_to(self, script: Script, operands: Operands) -> None:
        """``operands`` has the slots of all levels from 0."""
        for i in range(len(self.stages))[:: -1 if self.job.ascends else 1]:
            stage, launch = self.stages[i], self.launches[i]
            script.add(launch, of_stage(launch.kernel, stage.levels, bool(stage.split), operands))

    def make_launches(self, device: int | None) -> None:
        """Strips are fitted to the kernels that are loaded on the ``device``, if one is given."""
        job, pyramid = self.job, self.pyramid
        inner, planes = pyramid.inner, pyramid.planes // (pyramid.batch[-1] if job.merges else 1)
        for stage, (kernel, run, threads, longest) in zip(self.stages, self.kernels, strict=False):
            levels, split, tail = stage.levels, stage.split, stage.strides
            height, width = pyramid.sizes[levels.start]
            if split:
                _, images, rows, per_program = split
                programs = cdiv(images, per_program) * cdiv(height, 2 * rows)
            else:
                channels = stage.form.access.channels
                across = planes // channels * cdiv(width, run)
                capacity = kernel.capacities.get(device, 0) * threads
                rows = strip_rows(self.limits, longest, height + 1 >> 1, across, capacity)
                rows = max(rows, 2 if job.walks else 1)
                split = inner // channels, planes // inner, rows, 0
                programs = cdiv(across * cdiv(height, 2 * rows), threads)
                if job.mask_pyramid:
                    tail += (pyramid.images_per_mask(job.merges),)
            span = len(levels), self._coarsest - levels.start, stage.strided
            sizes = height, width, inner, pyramid.middle, *split, *span, *pyramid.batch, *tail
            self.launches.append(Launch(kernel, programs, sizes))

    def count_sums(self) -> list[int]:
        """How many sums a descent stores for each level."""
        counts: list[int] = []
        for launch, (_, run, threads, _), stage in zip(
            self.launches, self.kernels, self.stages, strict=False
        ):
            if self.job.sums_by != "thread":
                later = launch.programs * (self.job.sums_by == "level")
                counts += launch.programs, *[later] * (len(stage.levels) - 1)
                continue
            interleave, images, rows, per_program = split_of(launch)
            for level in stage.levels:  # the threads, as the loop over levels will number them
                height, width = self.pyramid.sizes[level]
                across = interleave * cdiv(width, run)
                if stage.split:
                    rows = cdiv(height + 1 >> 1, max(threads // (per_program * across), 1))
                counts.append(images * across * cdiv(height, 2 * rows))
        return counts


def split_of(launch: Launch) -> Split:
    return launch.sizes[(first := Sizes._fields.index("interleave")) : first + 4]


def fit(*sweeps: Sweep, others: Iterable[Kernel] = ()) -> None:
    """Compile the sweeps' kernels side by side with any ``others``, and make their launches."""
    device = sweeps[0].pyramid.device
    new = [x.kernel for each in sweeps for x in each.kernels if device not in x.kernel.capacities]
    if new and device >= 0:
        loading.load_together([x.variant for x in [*new, *others]], device)
        for kernel in new:
            kernel.capacities[device] = loading.capacity(kernel.variant, device)
    for sweep in sweeps:
        sweep.make_launches(device)


def add_sweeps(script: Script, *sweeps: tuple[Sweep, Operands]) -> None:
    """Fit them, and add them in this order."""
    fit(*[sweep for sweep, _ in sweeps])
    for sweep, operands in sweeps:
        sweep.add_to(script, operands)


@functools.lru_cache(1024)
def of_stage(kernel: Kernel, levels: range, multilevel: bool, *operands: Operands) -> Picker:
    """Picks those levels' operands. A multilevel launch's spare entries repeat its last level."""
    own = [min(levels.start + i, levels[-1]) for i in range(MOST_LEVELS if multilevel else 1)]

    def picked(name: str, slots: Any) -> Any:
        return slots if not slots or name in ONCE else [slots[i] for i in own]

    return picker(kernel, *[[*map(picked, x._fields, x)] for x in operands])
