"""Turns a job's pass through the levels into launches, and adds them to a script."""

from collections.abc import Iterable, Mapping
from itertools import chain, zip_longest
from typing import Any

from ... import loading
from ...launch import Kernel, Launch
from ...layout import cdiv
from ...script import Script
from ..device.records import Layers, Sizes
from .job import Job
from .kernels import Part, build, data_picker, joined, paired
from .layers import at_once
from .operands import Levels
from .schedule import NARROW_ROW_BYTES, Limits, Split, schedule, skipping_level_1, strip_rows
from .shapes import Pyramid
from .tuning import remakes_level_1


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
        self._slots = {name: x.slots for name, x in operands.items()}
        self._descent: Sweep | None = None  # that makes level 1 again
        self._shared: Any = [(operands[x].broadcast, up) for x, up in job.shared if x in operands]
        options = layers, has_coarsest, multilevel_from
        self.stages = schedule(limits, job, pyramid, levels, operands, self._shared, *options)
        self.kernels = [build(job, stage.specialization) for stage in self.stages]
        # Whether the first two stages are parts of one launch.
        self.takes_two_levels = bool(self.stages and self.stages[0].specialization.part)
        self._coarsest = levels.stop - 1 if has_coarsest else -1
        self.launches: list[Launch] = []

    def skip_level_1(self, script: Script, descent: "Sweep | None" = None) -> None:
        """Free level 1 of this ascent's "out" where it stays in registers.

        Where it pays, free that of the first input too, and make it again as the ``descent`` does.
        No other sweep may use either. A level that the caller keeps is stored all the same.
        """
        if not self.takes_two_levels:
            return
        script.release(self._slots["out"][1])
        own = self.stages[0].specialization
        if not (descent and descent.takes_two_levels and remakes_level_1(own)):
            return
        is_alike = descent.stages[0].specialization.access.run == own.access.run
        if is_alike and script.release(descent._slots["coarse"][1]):
            self._descent = descent
            for sweep, i in self._joined():
                stage = sweep.stages[i]
                stage.specialization = skipping_level_1(stage.specialization)
                sweep.kernels[i] = build(sweep.job, stage.specialization)

    def _joined(self) -> list[tuple["Sweep", int]]:
        """Return the sweep and the stage of each part of the launch of two levels."""
        return [(self, 0), (self, 1), *([(self._descent, 0)] if self._descent else [])]

    def to_load(self) -> list[Kernel]:
        """Return the kernel of each launch, finest first."""
        kernels = [x.kernel for x in self.kernels]
        if self.takes_two_levels:
            kernels[:2] = [joined(*[x.kernels[i].kernel for x, i in self._joined()])]
        return kernels

    def part(self, stage: int, parameters: Mapping[str, Any]) -> Part:
        slots = {**self._slots, **parameters}
        return self.kernels[stage], self.stages[stage].levels, tuple(slots), tuple(slots.values())

    def add_to(self, script: Script, **parameters: Any) -> None:
        """``parameters`` has the slots of the job's parameters and sums."""
        steps = [(x, [self.part(i, parameters)]) for i, x in enumerate(self.launches)]
        if self.takes_two_levels:  # the upper part places the threads
            sizes = sum([x.launches[i].sizes for x, i in self._joined()], ())
            launch = Launch(self.to_load()[0], self.launches[1].programs, sizes)
            steps[:2] = [(launch, [x.part(i, parameters) for x, i in self._joined()])]
        for launch, parts in steps[:: -1 if self.job.ascends else 1]:
            script.add(launch, data_picker(launch.kernel, *parts))

    def make_launches(self, device: int | None) -> None:
        """Strips are fitted to the kernels that are loaded on the ``device``, if one is given."""
        pyramid, layers = self.pyramid, self._layers
        inner, planes = (layers or pyramid).inner, pyramid.planes // (layers.count if layers else 1)
        for stage, built in zip(self.stages, self.kernels, strict=False):
            levels, split, tail = stage.levels, stage.split, stage.strides
            height, width = pyramid.sizes[levels.start]
            (_, channels, run, _), loop = stage.specialization.access, layers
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
                kernel = self.to_load()[0] if stage.specialization.part else built.kernel
                capacity = kernel.capacities.get(device, 0) * built.span
                rows = max(strip_rows(self.limits, most, height + 1 >> 1, across, capacity), fewest)
                split = inner // channels, planes // inner, rows, 0
                programs = cdiv(across * cdiv(height, 2 * rows), built.span)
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

    def to_load(self) -> list[Kernel]:
        return [paired(*x) for x in zip(*[x.to_load() for x in self._sweeps], strict=True)]

    def make_launches(self, device: int | None) -> None:
        for sweep in self._sweeps:
            sweep.make_launches(None)

    def add_to(self, script: Script, **parameters: Any) -> None:
        first, second = self._sweeps
        for i, kernel in enumerate(self.to_load()):
            a, b = first.launches[i], second.launches[i]
            launch = Launch(kernel, a.programs + b.programs, (a.programs, *a.sizes, *b.sizes))
            script.add(launch, data_picker(kernel, first.part(i, {}), second.part(i, {})))


def split_of(launch: Launch) -> Split:
    return launch.sizes[(first := Sizes._fields.index("interleave")) : first + 4]


def fit(*sweeps: Sweep | SweepPair, others: Iterable[Kernel] = ()) -> None:
    """Compile the sweeps' kernels side by side with any ``others``, and make their launches."""
    device = sweeps[0].pyramid.device
    # The finest levels have the largest kernels, and above all the last sweep's.
    by_level = chain(*zip_longest(*[sweep.to_load() for sweep in reversed(sweeps)]))
    new = [x for x in by_level if x and device not in x.capacities]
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
