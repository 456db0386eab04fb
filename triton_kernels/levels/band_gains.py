"""The job of `scale_bands`: a Gaussian descent, and an ascent that adds each level times a factor.

Numbers come as the launches' `weights`. From a tensor of gains, each thread loads its plane's.
"""

import functools
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..._core.backend import Plan
from ..._core.calls import ScaleCall
from ..casts import convert
from ..launch import Index, Pointer, Scalar
from ..script import Script
from ..stencil.registers import pick
from .geometry import Operands, Work
from .job import Dtypes, Job
from .planes import strided_plane
from .pyramids import GAUSSIAN, ascent, descent
from .schedule import Limits
from .shapes import Pyramid
from .sweep import Sweep, add_sweeps
from .walk import walk


class _Gains(NamedTuple):
    """The options of an ascent, whose `extras` count its levels from the pyramid's finest."""

    start: Any
    level_stride: Any
    strides: Any


@triton.jit
def _scaled(
    fine: tl.tensor, up: tl.tensor, mask: None, factor: tl.tensor, CONFIG: tl.constexpr
) -> tl.tuple:
    return convert(fine * factor + up, CONFIG.out), 0


@triton.jit
def _strip(work: Work, gains: _Gains, EPILOGUE: tl.constexpr, CONFIG: tl.constexpr) -> None:
    if gains is None:
        factor = work.weight.to(CONFIG.level)
    else:
        level = pick(work.extras, work.level.number)
        start = gains.start + level * gains.level_stride
        own = strided_plane(start, gains.strides, work.sizes.batch, work.level, work.place).origin
        finer = tl.load(own - gains.level_stride, level > 0, 0.0)
        factor = tl.load(own).to(CONFIG.level) - finer.to(CONFIG.level)
    walk(work, factor, EPILOGUE, CONFIG)


@functools.cache
def _job(gains: torch.dtype | None, batch_axes: int) -> Job:
    declared: dict[str, Any] = {"weights": Scalar(torch.float64)}
    if gains:
        options = _Gains(Pointer(gains, gains.itemsize), Index(), (Index(),) * (2 + batch_axes))
        declared = {"extras": Index(), "options": options}
    return ascent("scale_bands_levels", _scaled, declare=lambda _: declared, strip=_strip)


def plan_scale_bands(limits: Limits, out: Tensor, call: ScaleCall) -> Plan:
    input, gains, dtype, levels = call.input, call.gains, call.compute, len(call.gains)
    tensors = call.tensors()
    pyramid = Pyramid(input, call, levels, *tensors[1:])
    script = Script(out, 1 + len(tensors), 0 if tensors[1:] else levels)
    result, image, *own_gains = script.tensors
    fines = image, *script.scratch(dtype, pyramid.scratch_counts(1, levels))
    outs = result, *script.scratch(dtype, pyramid.scratch_counts(1, levels))
    shrinking = descent(limits, GAUSSIAN, pyramid, input, dtype), Operands(fines, fines[1:])
    operands = Operands(fines, outs[1:], outs, weights=script.numbers)
    if isinstance(gains, Tensor):
        strides = pyramid.strides(gains[0].expand_as(input).stride())
        pyramid.may_join_channels = not pyramid.varies_within_pixels(strides)
        level_stride, *constants = map(script.constant, (gains.stride(0), *strides))
        options = _Gains(own_gains[0], level_stride, tuple(constants))
        operands = operands._replace(
            extras=(*map(script.constant, range(levels)),), options=options
        )
    job = _job(gains.dtype if isinstance(gains, Tensor) else None, len(pyramid.batch))
    usual, given = Dtypes(dtype, dtype, dtype), [(Dtypes(input.dtype, dtype, out.dtype), (input,))]
    scaling = Sweep(limits, job, pyramid, range(levels), usual, given, has_coarsest=True)
    add_sweeps(script, shrinking, (scaling, operands))
    if isinstance(gains, Tensor):
        return lambda out, call: script.run((out, call.input, call.gains))
    return lambda out, call: script.run((out, call.input), call.factors())
