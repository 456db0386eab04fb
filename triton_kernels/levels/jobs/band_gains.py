"""`scale_bands`. With G the image's Gaussian pyramid and g the gains, from the top down:

R[i] = (g[i] - g[i-1]) * G[i] + pyr_up(R[i+1])        g[-1] is 0
"""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...._core.backend import Plan
from ...._core.calls import ScaleCall
from ...casts import convert
from ...launch import NUMBER, Index, Pointer
from ...script import Script
from ..device.planes import origin_of
from ..planning import (
    Coarse,
    Fine,
    Job,
    KeptLevels,
    Limits,
    PerLevel,
    Pyramid,
    Sweep,
    add_sweeps,
    in_scratch,
)
from .pyramids import descent


@triton.jit
def scaled(fine: tl.tensor, up: tl.tensor, factor: tl.tensor, DTYPES: tl.constexpr) -> tl.tensor:
    return convert(fine * factor + up, DTYPES.out)


@triton.jit
def _given_factor(factor: tl.tensor, DTYPES: tl.constexpr) -> tl.tensor:
    return factor.to(DTYPES.level)


@triton.jit
def _loaded_factor(
    gains: tl.tuple, level: tl.tensor, plane: tl.tensor, batch: tl.tuple, DTYPES: tl.constexpr
) -> tl.tensor:
    start, level_stride, strides = gains
    own = origin_of(plane, start + level * level_stride, strides, batch)
    finer = tl.load(own - level_stride, level > 0, 0.0)
    return tl.load(own).to(DTYPES.level) - finer.to(DTYPES.level)


SCALE = Job(
    "scale_bands_levels",
    inputs={"image": Fine(), "above": Coarse(of="out")},
    outputs={"out": Fine()},
    emit=scaled,
    parameters={"factor": PerLevel(NUMBER)},
    per_plane={"factor": _given_factor},
    longest_strip=16,
)


@functools.cache
def _by_tensor(job: Job, dtype: torch.dtype, batch_axes: int) -> Job:
    gains = Pointer(dtype, dtype.itemsize), Index(), (Index(),) * (2 + batch_axes)
    parameters = {**job.parameters, "factor": None, "gains": gains, "level": PerLevel(Index())}
    return replace(
        job, parameters=parameters, per_plane={**job.per_plane, "factor": _loaded_factor}
    )


def with_factors(
    job: Job, script: Script, pyramid: Pyramid, gains: Tensor | Sequence[float], slot: int
) -> tuple[Job, dict[str, Any]]:
    """Return the job and its parameters, for gains in that slot or factors among the numbers."""
    if not isinstance(gains, Tensor):
        return job, {"factor": script.numbers}
    strides = pyramid.strides(gains[0].expand(pyramid.shape).stride())
    pyramid.may_join_channels &= not pyramid.varies_within_pixels(strides)
    own = slot, *script.constants(gains.stride(0)), script.constants(*strides)
    parameters = {"gains": own, "level": script.constants(*range(len(gains)))}
    return _by_tensor(job, gains.dtype, len(pyramid.batch)), parameters


def new_script(outs: list[Tensor], call: ScaleCall) -> Script:
    """Return a script for the call's tensors and then the results, and for any other factors."""
    count = len(call.tensors())
    return Script(call.input, count + len(outs), len(call.gains) if count == 1 else 0)


def runner(script: Script) -> Plan:
    if script.numbers:
        return lambda outs, call: script.run((call.input, *outs), call.factors())
    return lambda outs, call: script.run((call.input, call.gains, *outs))


def add_scaling(
    limits: Limits,
    script: Script,
    pyramid: Pyramid,
    job: Job,
    outs: list[Tensor],
    call: ScaleCall,
    **parameters: Any,
) -> None:
    """Add the descent, and the ascent by `SCALE` or a job like it, with any more parameters."""
    totals = in_scratch(script, pyramid, call.compute, outs[0], script.tensors[-len(outs)])
    kept = KeptLevels(script, outs[1:]).take(pyramid, call.compute)
    image = in_scratch(script, pyramid, call.compute, call.input, script.tensors[0], *kept)
    down = descent(limits, pyramid, image)
    job, factors = with_factors(job, script, pyramid, call.gains, script.tensors[1])
    operands = {"image": image, "above": totals, "out": totals}
    up = Sweep(limits, job, pyramid, operands, has_coarsest=True)
    up.skip_level_1(script, down)
    add_sweeps(script, down, up, **factors, **parameters)


def plan_scale_bands(limits: Limits, outs: list[Tensor], call: ScaleCall) -> Plan:
    pyramid = Pyramid(call.input, call, len(call.gains), *call.tensors()[1:])
    add_scaling(limits, script := new_script(outs, call), pyramid, SCALE, outs, call)
    return runner(script)
