"""Turns a job's pass through the levels into launches, and adds them to a script."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from operator import attrgetter
from typing import Any

from ... import loading
from ...launch import Kernel, Launch
from ...layout import cdiv
from ...script import Script
from ..device.records import Layers, Sizes
from .job import Job
from .kernels import build, data_picker, paired
from .layers import at_once
from .operands import Levels
from .schedule import Limits, Split, schedule, strip_rows
from .shapes import Pyramid
from .tuning import NARROW_ROW_BYTES

_SLOTS = attrgetter("slots")


class Sweep:
    """One pass of a job, with its operands by name. Call `fit` before `add_to`.

    By default it takes every level that has one above it. With ``has_coarsest`` it also takes the
    last, above which all is zero.
    """

    def __init__(
        self,
        limits: Limits,
        job: Job,
        pyramid: Pyramid,
        operands: Mapping[str, Levels],
        levels: range | None = None,
        *,
        layers: Layers | None = None,
        has_coarsest: bool = False,
        multilevel_from: int | None = None,
    ) -> None:
        assert operands.keys() <= job.operands.keys(), f"{job.name} takes {[*job.operands]}"
        assert job.merges_layers == bool(layers)
        self.limits, self.job, self.pyramid, self._layers = limits, job, pyramid, layers
        levels = range(len(pyramid.sizes) - (not has_coarsest)) if levels is None else levels
        self._names, self._slots = tuple(operands), tuple(map(_SLOTS, operands.values()))
        self._shared: Any = [(operands[x].broadcast, up) for x, up in job.shared if x in operands]
        options = layers, has_coarsest, multilevel_from
        self.stages = schedule(limits, job, pyramid, levels, operands, self._shared, *options)
        self.kernels = [build(job, stage.specialization) for stage in self.stages]
        self._coarsest = levels.stop - 1 if has_coarsest else -1
        self.launches: list[Launch] = []

    def add_to(self, script: Script, **parameters: Any) -> None:
        """``parameters`` has the slots of the job's parameters and sums."""
        slots = (*self._names, *parameters), (*self._slots, *parameters.values())
        for i in range(len(self.stages))[:: -1 if self.job.ascends else 1]:
            launch, levels = self.launches[i], self.stages[i].levels
            script.add(launch, data_picker(launch.kernel, levels, (self.kernels[i], *slots)))

    def make_launches(self, device: int | None) -> None:
        """Strips are fitted to the kernels that are loaded on the ``device``, if one is given."""
        pyramid, layers = self.pyramid, self._layers
        inner, planes = (layers or pyramid).inner, pyramid.planes // (layers.count if layers else 1)
        for stage, built in zip(self.stages, self.kernels, strict=False):
            levels, split, tail = stage.levels, stage.split, stage.strides
            height, width = pyramid.sizes[levels.start]
            (_, channels, run), loop = stage.specialization.access, layers
            if layers and self.job.shares_output:  # a thread's channels then make one plane
                loop, channels = at_once(layers, channels), 1
            if split:
                _, images, rows, per_program = split
                programs = cdiv(images, per_program) * cdiv(height, 2 * rows)
            else:
                fewest, most = built.strip_lengths
                row_bytes = width * pyramid.inner * stage.specialization.dtypes.inputs[0].itemsize
                if built.narrow_strip and row_bytes <= NARROW_ROW_BYTES:
                    most = min(most, built.narrow_strip)
                across = planes // channels * cdiv(width, run)
                capacity = built.kernel.capacities.get(device, 0) * built.threads
                rows = max(strip_rows(self.limits, most, height + 1 >> 1, across, capacity), fewest)
                split = inner // channels, planes // inner, rows, 0
                programs = cdiv(across * cdiv(height, 2 * rows), built.threads)
                if self.job.shares_across_layers:
                    programs += -programs % pyramid.batch[-1]
                if self._shared:
                    tail += (self._shared[0][0].sharers(is_stack=bool(layers)),)
            span = len(levels), self._coarsest - levels.start, stage.is_given
            sizes = height, width, pyramid.inner, pyramid.middle, *split, *span, *pyramid.batch
            self.launches.append(Launch(built.kernel, programs, sizes + tail + (loop or ())))

    def count_sums(self) -> list[int]:
        """Return how many values it stores of each of its sums, for each level."""
        counts, per = [], self.job.sums and self.job.sums.per
        for launch, built, stage in zip(self.launches, self.kernels, self.stages, strict=False):
            if per != "thread":
                later = launch.programs * (per == "level")
                counts += [launch.programs, *[later] * (len(stage.levels) - 1)]
                continue
            interleave, images, rows, per_program = split_of(launch)
            for level in stage.levels:  # the threads, as the loop over levels will number them
                height, width = self.pyramid.sizes[level]
                across = interleave * cdiv(width, stage.specialization.access.run)
                if stage.split:
                    rows = cdiv(height + 1 >> 1, max(built.threads // (per_program * across), 1))
                counts.append(images * across * cdiv(height, 2 * rows))
        return counts


class SweepPair:
    """Two descents that share each launch, since most of their levels are over once they start."""

    def __init__(self, first: Sweep, second: Sweep) -> None:
        self._sweeps, self.pyramid = (first, second), first.pyramid
        pairs = zip(first.kernels, second.kernels, strict=True)
        self.kernels = [replace(a, kernel=paired(a.kernel, b.kernel)) for a, b in pairs]

    def make_launches(self, device: int | None) -> None:
        for sweep in self._sweeps:
            sweep.make_launches(None)

    def add_to(self, script: Script, **parameters: Any) -> None:
        first, second = self._sweeps
        for i, kernel in enumerate(x.kernel for x in self.kernels):
            a, b = first.launches[i], second.launches[i]
            launch = Launch(kernel, a.programs + b.programs, (a.programs, *a.sizes, *b.sizes))
            parts = [(x.kernels[i], x._names, x._slots) for x in self._sweeps]
            script.add(launch, data_picker(kernel, first.stages[i].levels, *parts))


def split_of(launch: Launch) -> Split:
    return launch.sizes[(first := Sizes._fields.index("interleave")) : first + 4]


def fit(*sweeps: Sweep | SweepPair, others: Iterable[Kernel] = ()) -> None:
    """Compile the sweeps' kernels side by side with any ``others``, and make their launches."""
    device = sweeps[0].pyramid.device
    new = [x.kernel for each in sweeps for x in each.kernels if device not in x.kernel.capacities]
    if new and device >= 0:
        loading.load_together([x.variant for x in [*new, *others]], device)
        for kernel in new:
            kernel.capacities[device] = loading.capacity(kernel.variant, device)
    for sweep in sweeps:
        sweep.make_launches(device)


def add_sweeps(script: Script, *sweeps: Sweep | SweepPair, **parameters: Any) -> None:
    """Fit them, and add them in this order. Each takes the ``parameters`` that its job names."""
    fit(*sweeps)
    for sweep in sweeps:
        sweep.add_to(script, **parameters)
