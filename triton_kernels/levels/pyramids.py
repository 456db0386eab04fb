"""The jobs of the pyramid functions. Levels that are not results are scratch memory."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from operator import attrgetter
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..._core.backend import Plan
from ..._core.calls import (
    CollapseCall,
    ImageCall,
    PyramidCall,
    PyramidGradientCall,
    PyrDownCall,
    UpAddCall,
)
from ..._core.memory_order import dense_strides
from ..casts import convert, saturate
from ..filters.filter_planners import plan_pyr_down, shrinking_launch
from ..launch import VECTOR_BYTES, Launch
from ..layout import vector_length
from ..script import Script, Slots, picker
from .geometry import Operands
from .job import Dtypes, Job
from .schedule import Access, Limits, choose_access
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


ascent = partial(Job, ascends=True, longest_strip=16)
GAUSSIAN = Job("gaussian_levels", shrinks=True, expands=False)
_LAPLACIAN = Job("laplacian_levels", _band, shrinks=True)
_COLLAPSE = ascent("collapse_levels", _sum)
_SUBTRACT = ascent("subtract_level", _band)
# A gradient goes the other way, with the adjoint filters.
GAUSSIAN_GRADIENT = ascent("gaussian_gradient", _sum, adjoint=True)
LAPLACIAN_GRADIENT = Job("laplacian_gradient", _sum, shrinks=True, ascends=True, adjoint=True)
COLLAPSE_GRADIENT = Job("collapse_gradient", shrinks=True, expands=False, adjoint=True)


def descent(limits: Limits, job: Job, pyramid: Pyramid, image: Tensor, dtype: torch.dtype) -> Sweep:
    """Makes all levels from 1 on, in ``dtype``."""
    levels, given = range(len(pyramid.sizes) - 1), [(Dtypes(image.dtype, dtype), (image,))]
    return Sweep(limits, job, pyramid, levels, Dtypes(dtype, dtype), given)


def mask_descent(
    limits: Limits,
    script: Script,
    mask: Tensor,
    pyramid: Pyramid,
    dtype: torch.dtype,
    *own: int,
    job: Job = GAUSSIAN,
) -> tuple[Sweep, Operands]:
    """Makes a mask's pyramid. ``own`` are the slots of its first levels. The rest are scratch."""
    counts = pyramid.scratch_counts(len(own), len(pyramid.sizes))
    masks: Slots = *own, *script.scratch(dtype, counts)
    return descent(limits, job, pyramid, mask, dtype), Operands(masks, masks[1:])


def _shrinks_by(limits: Limits, pyramid: Pyramid, level: int, fine: Tensor) -> Access | None:
    """With no band to share the read, it is None where the single filter's kernels are quicker."""
    given = Dtypes(fine.dtype, fine.dtype), (fine,)
    access, strides = choose_access(limits, GAUSSIAN, pyramid, level, given) or (None, ())
    if not access or access.aligned:
        return access
    # Those load whole words too, unless rows have a skew.
    has_skew = vector_length(fine, pyramid.sizes[level][1], *strides) * fine.itemsize < 4
    return access if access.packed and has_skew else None


def plan_down(limits: Limits, out: Tensor, call: PyrDownCall) -> Plan:
    input = call.input
    if input.numel() < limits.large_image or call.rounding != "half_up":
        return plan_pyr_down(out, call)
    access = _shrinks_by(limits, pyramid := Pyramid(input, call, 1), 0, input)
    if not access or access.aligned:
        return plan_pyr_down(out, call)
    given = [(Dtypes(input.dtype, input.dtype), (input,))]
    fit(sweep := Sweep(limits, GAUSSIAN, pyramid, range(1), None, given))
    script = Script(out, 2)
    sweep.add_to(script, Operands(script.tensors, script.tensors[1:]))
    return lambda out, call: script.run((call.input, out))


def plan_gaussian(limits: Limits, levels: list[Tensor], call: PyramidCall) -> Plan:
    return _plan_descent(limits, GAUSSIAN, levels, call)


def plan_collapse_gradient(limits: Limits, levels: list[Tensor], call: PyramidCall) -> Plan:
    return _plan_descent(limits, COLLAPSE_GRADIENT, levels, call)


def _plan_descent(limits: Limits, job: Job, levels: list[Tensor], call: PyramidCall) -> Plan:
    input = call.input
    filters: list[Launch] = []
    dtypes, pyramid = Dtypes(input.dtype, input.dtype), Pyramid(input, call, len(levels))
    for level, (fine, coarse) in enumerate(pairwise([input, *levels])):
        is_small = fine.numel() < limits.large_image
        if is_small or _shrinks_by(limits, pyramid, level, fine):
            break
        filters.append(shrinking_launch(coarse, fine, call, adjoint=job.adjoint))
    rest = range(len(filters), len(levels))
    sweep = Sweep(limits, job, pyramid, rest, dtypes, [(dtypes, (input,))])
    fit(sweep, others=[launch.kernel for launch in filters])
    slots = (script := Script(input, 1 + len(levels))).tensors
    for level, launch in enumerate(filters):
        script.add(launch, picker(launch.kernel, slots[level + 1], slots[level]))
    sweep.add_to(script, Operands(slots, slots[1:]))
    return lambda levels, call: script.run((call.input, *levels))


def plan_laplacian(limits: Limits, levels: list[Tensor], call: PyramidCall) -> Plan:
    input, dtype = call.input, call.input.dtype
    dtypes, pyramid = Dtypes(dtype, dtype, levels[0].dtype), Pyramid(input, call, len(levels))
    # The last Gaussian level is the last result, unless it must be converted or is the input.
    converts = dtypes.out != dtype or len(levels) == 1
    made, given = range(len(levels) - (not converts)), [(dtypes, (input,))]
    fit(sweep := Sweep(limits, _LAPLACIAN, pyramid, made, dtypes, given, has_coarsest=converts))
    script = Script(input, 1 + len(levels))
    image, outs = script.tensors[0], script.tensors[1:]
    coarses = script.scratch(dtype, pyramid.scratch_counts(1, made.stop))
    if not converts:
        coarses = coarses[:-1] + outs[-1:]
    sweep.add_to(script, Operands((image, *coarses), coarses, outs))
    return lambda levels, call: script.run((call.input, *levels))


def plan_collapse(limits: Limits, out: Tensor, call: CollapseCall) -> Plan:
    return _plan_ascent(limits, _COLLAPSE, out, call, call.compute, attrgetter("pyramid"))


def plan_pyramid_gradient(limits: Limits, out: Tensor, call: PyramidGradientCall) -> Plan:
    job = LAPLACIAN_GRADIENT if call.of_bands else GAUSSIAN_GRADIENT
    return _plan_ascent(limits, job, out, call, out.dtype, attrgetter("grads"))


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
    script, start = Script(out, 2 + len(bands)), as_dense(coarsest, pyramid, dtype)
    (result, last), fines = script.tensors[:2], script.tensors[2:]
    coarses = *script.scratch(dtype, pyramid.counts[1:]), last
    sweep.add_to(script, Operands(fines, coarses, (result, *coarses)))

    def run(out: Tensor, call: ImageCall) -> None:
        *bands, coarsest = levels_of(call)
        script.run((out, start(coarsest), *bands))

    return run


def as_dense(level: Tensor, pyramid: Pyramid, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    """Return what makes a tensor like this one a dense, aligned level in that dtype."""
    if level.dtype is dtype and not level.data_ptr() % VECTOR_BYTES and pyramid.is_dense(level):
        return lambda level: level
    strides = dense_strides(level.shape, pyramid.order)
    return lambda x: x.new_empty_strided(x.shape, strides, dtype=dtype).copy_(x.detach())
