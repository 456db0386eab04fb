"""The jobs of the three pyramid functions. Levels that are not results are scratch memory."""

from collections.abc import Callable
from itertools import pairwise
from operator import attrgetter
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..._core.backend import Plan
from ..._core.calls import CollapseCall, ImageCall, PyramidCall, PyrDownCall, UpAddCall
from ..._core.memory_order import dense_strides
from ..casts import convert, saturate
from ..filters.filter_planners import pyr_down_launch
from ..launch import VECTOR_BYTES, Launch, Scratch, addresses
from .job import Dtypes, Job
from .schedule import Limits, aligned_strides
from .shapes import Pyramid
from .sweep import Sweep, fit


@triton.jit
def _band(
    fine: tl.tensor, up: tl.tensor, mask: None, options: None, CONFIG: tl.constexpr
) -> tl.tuple:
    return fine - up, 0  # the bands' dtype holds any difference


@triton.jit
def _sum(
    band: tl.tensor, up: tl.tensor, mask: None, options: None, CONFIG: tl.constexpr
) -> tl.tuple:
    image = saturate(band + up, CONFIG.level)
    return image if CONFIG.out == CONFIG.level else convert(image, CONFIG.out), 0


GAUSSIAN = Job("gaussian_levels", shrinks=True, expands=False)
_LAPLACIAN = Job("laplacian_levels", _band, shrinks=True)
_COLLAPSE = Job("collapse_levels", _sum, ascends=True, longest_strip=16)
_SUBTRACT = Job("subtract_level", _band, ascends=True, longest_strip=16)


def plan_gaussian(limits: Limits, levels: list[Tensor], call: PyramidCall) -> Plan:
    input, filters = call.input, list[Launch]()
    dtypes, pyramid = Dtypes(input.dtype, input.dtype), Pyramid(input, call, len(levels))
    # With no band to share the read, pyr_down's own kernels are quicker than the generic form.
    for level, (fine, coarse) in enumerate(pairwise([input, *levels])):
        is_small = fine.numel() < limits.large_image
        if is_small or aligned_strides(limits, pyramid, level, (dtypes, (fine,))):
            break
        down = PyrDownCall(fine, rounding="half_up", **call.filtering)
        filters.append(pyr_down_launch(coarse, down))
    rest = range(len(filters), len(levels))
    sweep = Sweep(limits, GAUSSIAN, pyramid, rest, dtypes, [(dtypes, (input,))])
    fit(sweep, others=[launch.kernel for launch in filters])

    def run(levels: list[Tensor], call: PyramidCall) -> None:
        fines = addresses([call.input, *levels])
        for level, launch in enumerate(filters):
            launch(call.input, fines[level + 1], fines[level])
        sweep(call.input, fines, fines[1:])

    return run


def plan_laplacian(limits: Limits, levels: list[Tensor], call: PyramidCall) -> Plan:
    input, dtype = call.input, call.input.dtype
    dtypes, pyramid = Dtypes(dtype, dtype, levels[0].dtype), Pyramid(input, call, len(levels))
    # The last Gaussian level is the last result, unless it must be converted or is the input.
    converts = dtypes.out != dtype or len(levels) == 1
    made, given = range(len(levels) - (not converts)), [(dtypes, (input,))]
    fit(sweep := Sweep(limits, _LAPLACIAN, pyramid, made, dtypes, given, has_coarsest=converts))
    scratch = Scratch(input.device)
    gaussian = scratch.reserve(dtype, pyramid.scratch_counts(1, made.stop))

    def run(levels: list[Tensor], call: PyramidCall) -> None:
        outs, buffer = addresses([*levels, call.input]), scratch.allocate()
        coarses = gaussian(buffer)
        if not converts:
            coarses[-1] = outs[-2]
        sweep(buffer, (outs[-1], *coarses), tuple(coarses), outs)

    return run


def plan_collapse(limits: Limits, out: Tensor, call: CollapseCall) -> Plan:
    return _plan_ascent(limits, _COLLAPSE, out, call, call.compute, attrgetter("pyramid"))


def plan_subtract(limits: Limits, out: Tensor, call: UpAddCall) -> Plan:
    return _plan_ascent(limits, _SUBTRACT, out, call, call.input.dtype, attrgetter("base", "input"))


def _plan_ascent(
    limits: Limits, job: Job, out: Tensor, call: ImageCall, dtype: torch.dtype, levels_of: Any
) -> Plan:
    *bands, coarsest = levels_of(call)
    pyramid, usual = Pyramid(bands[0], call, len(bands), *bands[1:]), Dtypes(dtype, dtype, dtype)
    given = [(usual if x.dtype is dtype else Dtypes(x.dtype, dtype, dtype), (x,)) for x in bands]
    if out.dtype is not dtype:
        given[0] = Dtypes(bands[0].dtype, dtype, out.dtype), (bands[0],)
    fit(sweep := Sweep(limits, job, pyramid, range(len(bands)), usual, given))
    scratch = Scratch(out.device)
    images, start = scratch.reserve(dtype, pyramid.counts[1:]), as_coarse(coarsest, pyramid, dtype)

    def run(out: Tensor, call: ImageCall) -> None:
        levels, buffer = levels_of(call), scratch.allocate()
        fines = addresses([*levels, out, coarsest := start(levels[-1])])
        coarses = *images(buffer), fines[-1]
        sweep(coarsest, fines, coarses, fines[-2:-1] + coarses)

    return run


def as_coarse(level: Tensor, pyramid: Pyramid, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    """What makes a tensor like this one fit for an ascent to start from."""
    if level.dtype is dtype and not level.data_ptr() % VECTOR_BYTES and pyramid.is_dense(level):
        return lambda level: level
    strides = dense_strides(level.shape, pyramid.order)
    return lambda x: x.new_empty_strided(x.shape, strides, dtype=dtype).copy_(x.detach())
