"""The pyramids and their gradients.

    G[i+1] = pyr_down(G[i])             Gaussian
    L[i] = G[i] - pyr_up(G[i+1])        Laplacian
    G[i] = L[i] + pyr_up(G[i+1])        collapse

Each gradient goes the other way, with the adjoint filters.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from operator import attrgetter
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...._core.backend import Plan
from ...._core.calls import (
    CollapseCall,
    ImageCall,
    PyramidCall,
    PyramidGradientCall,
    PyrDownCall,
    UpAddCall,
)
from ...casts import convert, saturate
from ...filters.filter_planners import downsampling_launch, plan_pyr_down
from ...launch import Launch
from ...layout import vector_length
from ...script import Script, picker
from ..device.access import Method
from ..device.access.vectors import VECTORS
from ..device.access.words import WORDS
from ..planning import Coarse, Fine, Job, Levels, Limits, Pyramid, Sweep, add_sweeps, as_dense, fit
from ..planning.accesses import choose_access
from ..planning.job import dtypes_of


@triton.jit
def _band(fine: tl.tensor, up: tl.tensor) -> tl.tensor:
    return fine - up  # the bands' dtype holds any difference


@triton.jit
def _sum(fine: tl.tensor, up: tl.tensor, DTYPES: tl.constexpr) -> tl.tensor:
    total = saturate(fine + up, DTYPES.level)
    return total if DTYPES.out == DTYPES.level else convert(total, DTYPES.out)


@triton.jit
def residual(down: tl.tensor, above: tl.tensor) -> tl.tensor:
    """Return the next level's gradient, less what reaches it through this level's band."""
    return above - down


_IMAGE, _NEXT, _OUT = {"image": Fine()}, {"coarse": Coarse()}, {"out": Fine()}
_ascent = partial(Job, inputs=_IMAGE | {"above": Coarse(of="out")}, outputs=_OUT, longest_strip=16)
GAUSSIAN = Job("gaussian_levels", _IMAGE, _NEXT)
_LAPLACIAN = Job("laplacian_levels", _IMAGE, _OUT | _NEXT, emit=_band)
_COLLAPSE = _ascent("collapse_levels", emit=_sum)
_SUBTRACT = _ascent("subtract_level", emit=_band)
GAUSSIAN_GRADIENT = _ascent("gaussian_gradient", emit=_sum, adjoint=True)
_LAPLACIAN_GRADIENT = _ascent(
    "laplacian_gradient", coarse=residual, emit=_sum, adjoint=True, longest_strip=32
)
COLLAPSE_GRADIENT = Job("collapse_gradient", _IMAGE, _NEXT, adjoint=True)


def descent(limits: Limits, pyramid: Pyramid, levels: Levels, job: Job = GAUSSIAN) -> Sweep:
    """Return the sweep that makes all ``levels`` from level 0."""
    return Sweep(limits, job, pyramid, {"image": levels, "coarse": levels})


def _downsampling_method(pyramid: Pyramid, level: int, fine: Tensor) -> Method | None:
    """Return how to access a large level, or None if the single filter's kernels are quicker."""
    dtypes = dtypes_of(GAUSSIAN, fine.dtype, fine.dtype)
    access, strides = choose_access(GAUSSIAN, dtypes, pyramid, level, [fine]) or (None, ())
    if access and access.method is WORDS:  # those load words too, if rows start on whole ones
        alignment = vector_length(fine, pyramid.sizes[level][1], *strides) * fine.itemsize
        return WORDS if alignment < 4 else None
    return VECTORS if access and access.method is VECTORS else None


def plan_down(limits: Limits, out: Tensor, call: PyrDownCall) -> Plan:
    input = call.input
    if input.numel() < limits.large_image or call.rounding != "half_up":
        return plan_pyr_down(out, call)
    if _downsampling_method(pyramid := Pyramid(input, call, 1), 0, input) is not WORDS:
        return plan_pyr_down(out, call)
    script = Script(out, 2)
    both = Levels(script.tensors, input.dtype, (input,))
    sweep = Sweep(
        limits, GAUSSIAN, pyramid, {"image": both, "coarse": both}, range(1), multilevel_from=1
    )
    add_sweeps(script, sweep)
    return lambda out, call: script.run((call.input, out))


def plan_gaussian(limits: Limits, levels: list[Tensor], call: PyramidCall) -> Plan:
    return _plan_descent(limits, GAUSSIAN, levels, call)


def plan_collapse_gradient(limits: Limits, levels: list[Tensor], call: PyramidCall) -> Plan:
    return _plan_descent(limits, COLLAPSE_GRADIENT, levels, call)


def _plan_descent(limits: Limits, job: Job, levels: list[Tensor], call: PyramidCall) -> Plan:
    input = call.input
    filters: list[Launch] = []
    pyramid, script = Pyramid(input, call, len(levels)), Script(input, 1 + len(levels))
    for level, (fine, coarse) in enumerate(pairwise([input, *levels])):
        if fine.numel() < limits.large_image or _downsampling_method(pyramid, level, fine):
            break
        filters.append(downsampling_launch(coarse, fine, call, adjoint=job.adjoint))
    every, rest = Levels(script.tensors, input.dtype, (input,)), range(len(filters), len(levels))
    sweep = Sweep(limits, job, pyramid, {"image": every, "coarse": every}, rest)
    fit(sweep, others=[launch.kernel for launch in filters])
    for level, launch in enumerate(filters):
        script.add(launch, picker(launch.kernel, every.slots[level + 1], every.slots[level]))
    sweep.add_to(script)
    return lambda levels, call: script.run((call.input, *levels))


def plan_laplacian(limits: Limits, levels: list[Tensor], call: PyramidCall) -> Plan:
    input, dtype = call.input, call.input.dtype
    pyramid, script = Pyramid(input, call, len(levels)), Script(input, 1 + len(levels))
    image, bands = script.tensors[0], Levels(script.tensors[1:], levels[0].dtype)
    # The last Gaussian level is the last result, unless it must be converted or is the input.
    converts = bands.dtype != dtype or len(levels) == 1
    slots = image, *script.scratch(dtype, [*pyramid.counts[1 : None if converts else -1], 1])
    gaussian = Levels(slots if converts else slots[:-1] + bands.slots[-1:], dtype, (input,))
    operands = {"image": gaussian, "coarse": gaussian, "out": bands}
    add_sweeps(script, Sweep(limits, _LAPLACIAN, pyramid, operands, has_coarsest=converts))
    return lambda levels, call: script.run((call.input, *levels))


def plan_collapse(limits: Limits, out: Tensor, call: CollapseCall) -> Plan:
    return _plan_ascent(limits, _COLLAPSE, out, call, call.compute, attrgetter("pyramid"))


def plan_pyramid_gradient(limits: Limits, out: Tensor, call: PyramidGradientCall) -> Plan:
    job = _LAPLACIAN_GRADIENT if call.of_bands else GAUSSIAN_GRADIENT
    return _plan_ascent(limits, job, out, call, out.dtype, attrgetter("grads"))


def plan_subtract(limits: Limits, out: Tensor, call: UpAddCall) -> Plan:
    return _plan_ascent(limits, _SUBTRACT, out, call, call.input.dtype, attrgetter("base", "input"))


def _plan_ascent(
    limits: Limits,
    job: Job,
    out: Tensor,
    call: ImageCall,
    dtype: torch.dtype,
    levels_of: Callable[[Any], Sequence[Tensor]],
) -> Plan:
    *bands, coarsest = levels_of(call)
    pyramid, script = Pyramid(bands[0], call, len(bands), *bands[1:]), Script(out, 2 + len(bands))
    (result, last), image = script.tensors[:2], Levels(script.tensors[2:], dtype, tuple(bands))
    totals = Levels((result, *script.scratch(dtype, pyramid.counts[1:]), last), dtype, (out,))
    levels, start = range(len(bands)), as_dense(coarsest, pyramid, dtype)
    operands = {"image": image, "above": totals, "out": totals}
    up = Sweep(limits, job, pyramid, operands, levels)
    up.skip_level_1(script)
    add_sweeps(script, up)

    def run(out: Tensor, call: ImageCall) -> None:
        *bands, coarsest = levels_of(call)
        script.run((out, start(coarsest), *bands))

    return run
