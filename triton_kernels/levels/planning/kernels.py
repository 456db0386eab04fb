"""Declares the arguments of a job's kernel, and picks a launch's data to match them."""

import functools
from dataclasses import dataclass
from itertools import chain
from typing import Any

from ...launch import THREADS_PER_WARP, VECTOR_BYTES, Index, Kernel, Pointer, Scalar
from ...layout import index_type
from ...script import Picker, picker
from ..device.loop import level_kernel, pair_kernel, two_level_kernel
from ..device.records import Layers, Operands, Sizes
from . import tuning
from .config import configure
from .job import Job, PerLevel
from .schedule import MOST_LEVELS, Specialization


@dataclass(frozen=True, eq=False)
class LevelKernel:
    kernel: Kernel
    threads: int  # in a program
    span: int  # the runs in a program of one level
    strip_lengths: tuple[int, int]
    narrow_strip: int | None
    names: Operands  # of its operands, in their places
    # Of each operand with an entry for each level: the levels by which it lies above the launch's.
    shifts: dict[str, int]
    levels: int


Part = tuple[LevelKernel, range, tuple[str, ...], tuple[Any, ...]]  # with names and their slots


@functools.cache
def build(job: Job, spec: Specialization) -> LevelKernel:
    present, (method, _, run, _), index = (
        spec.dtypes.by_name,
        spec.access,
        index_type(wide=spec.wide),
    )
    levels, warps = (MOST_LEVELS, 16) if spec.multilevel else (1, 4)
    types: dict[str, Any] = {}
    shifts, strides, shared_strides = {}, [], []
    for name, dtype in present.items():
        kind = job.operands[name]
        is_shared_input = kind.shared and name in job.inputs
        is_aligned = (spec.shared if is_shared_input else method).whole_runs
        vector = run >> kind.is_coarse if is_aligned else 1
        vector = min(vector, VECTOR_BYTES // dtype.itemsize)
        types[name], shifts[name] = Pointer(dtype, vector * dtype.itemsize), int(kind.is_coarse)
        own = (Index(vector),) * (2 + spec.batch_axes)
        if is_shared_input:
            shared_strides.append((own,) * levels)
        elif name in job.inputs and not kind.is_coarse:
            strides.append(own)
    sums = job.sums.names if job.sums else ()
    parameters = {name: x for name, x in job.parameters.items() if x}
    of_sums = PerLevel(Pointer(spec.dtypes.level, spec.dtypes.level.itemsize))
    for name, x in (parameters | dict.fromkeys(sums, of_sums)).items():
        types[name] = x.type if isinstance(x, PerLevel) else x
        shifts |= {name: 0} if isinstance(x, PerLevel) else {}

    outputs = [name for name in job.outputs if name in present]
    names = Operands(
        [name for name in job.inputs if name in present],
        [name for name in outputs if not shifts[name]],
        [name for name in outputs if shifts[name]],
        sums,
        [name for name in parameters if isinstance(types[name], Scalar)],
        [name for name in parameters if not isinstance(types[name], Scalar)],
    )
    operands = [
        tuple((types[x],) * (levels if x in shifts else 1) for x in group) for group in names
    ]
    layers: Any = Layers._make([Index()] * len(Layers._fields)) if job.merges_layers else None
    sizes = Sizes._make([Index()] * len(Sizes._fields))._replace(
        batch=(Index(),) * spec.batch_axes,
        strides=tuple(strides),
        shared_strides=tuple(shared_strides),
        sharers=Index() if shared_strides and not spec.multilevel else None,
        layers=layers,
    )
    threads = warps * THREADS_PER_WARP
    config = configure(job, spec, names.numbers + names.parameters, threads, index)
    arguments = {"operands": Operands(*operands), "sizes": sizes, "CONFIG": config}
    kernel = Kernel(level_kernel, warps, index, tuning.register_budget(job, spec), **arguments)
    strips = tuning.strip_lengths(job, spec), tuning.narrow_strip(job, spec)
    return LevelKernel(kernel, threads, int(config.span), *strips, names, shifts, levels)


@functools.cache
def paired(first: Kernel, second: Kernel) -> Kernel:
    """Return a kernel that runs a launch of each."""
    operands, sizes, configs = zip(first.arguments, second.arguments, strict=True)
    arguments = zip(pair_kernel.arg_names, (*operands, Index(), *sizes, *configs), strict=True)
    return Kernel(pair_kernel, first.variant.warps, first.index, **dict(arguments))


@functools.cache
def joined(lower: Kernel, upper: Kernel, descent: Kernel | None = None) -> Kernel:
    """Return a kernel that runs the launches of levels 0 and 1, and any descent's of level 0."""
    parts = lower.arguments, upper.arguments, descent.arguments if descent else (None,) * 3
    arguments = dict(zip(two_level_kernel.arg_names, chain(*zip(*parts, strict=True)), strict=True))
    variant = lower.variant
    return Kernel(two_level_kernel, variant.warps, lower.index, variant.registers, **arguments)


@functools.lru_cache(1024)
def data_picker(kernel: Kernel, *parts: Part) -> Picker:
    """Return what picks the parts' data. A multilevel launch's spare entries repeat its last."""
    data = []
    for built, levels, names, values in parts:
        own = [min(levels.start + i, levels[-1]) for i in range(built.levels)]
        slots = dict(zip(names, values, strict=True))
        picked = {x: [slots[x][i + n] for i in own] for x, n in built.shifts.items()}
        data.append([[picked.get(x) or [slots[x]] for x in group] for group in built.names])
    return picker(kernel, *data)
