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
    inputs={"image": Fine(), "above": Coarse()},
    outputs={"out": Fine()},
    emit=scaled,
    parameters={"factor": PerLevel(NUMBER)},
    per_plane={"factor": _given_factor},
    longest_strip=16,
)


@functools.cache
def _by_tensor(job: Job, dtype: torch.dtype, batch_axes: int) -> Job:
    gains = Pointer(dtype, dtype.itemsize), Index(), (Index(),) * (2 + batch_axes)
    parameters = {"gains": gains, "level": PerLevel(Index())}
    return replace(job, parameters=parameters, per_plane={"factor": _loaded_factor})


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


def plan_scale_bands(limits: Limits, outs: list[Tensor], call: ScaleCall) -> Plan:
    input, gains, dtype, tensors = call.input, call.gains, call.compute, call.tensors()
    pyramid = Pyramid(input, call, len(gains), *tensors[1:])
    script = Script(input, len(tensors) + len(outs), 0 if tensors[1:] else len(gains))
    totals = in_scratch(script, pyramid, dtype, outs[0], script.tensors[len(tensors)])
    kept = KeptLevels(script, outs[1:]).take(pyramid, dtype)
    image = in_scratch(script, pyramid, dtype, input, script.tensors[0], *kept)
    down = descent(limits, pyramid, image)
    job, factors = with_factors(SCALE, script, pyramid, gains, script.tensors[1])
    operands = {"image": image, "above": totals, "out": totals}
    add_sweeps(script, down, Sweep(limits, job, pyramid, operands, has_coarsest=True), **factors)
    if script.numbers:
        return lambda outs, call: script.run((call.input, *outs), call.factors())
    return lambda outs, call: script.run((call.input, call.gains, *outs))
