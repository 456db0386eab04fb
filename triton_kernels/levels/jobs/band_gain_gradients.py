"""The gradients of `scale_bands`. With g[0] the result's gradient, G the image's Gaussian pyramid,
and f the factors that forward gave its levels:

    g[i+1] = pyr_up^T(g[i])
    T[i] = f[i] * g[i] + pyr_down^T(T[i+1])                  T[0] is the image's gradient
    of gain i = sum(g[i] * G[i]) - sum(g[i+1] * G[i+1])
"""

import functools
import math
from dataclasses import replace
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...._core.backend import Plan
from ...._core.calls import ScaleGradientCall, level_factors
from ...launch import Index, Kernel, Launch, Pointer
from ...layout import index_type
from ...script import Script, picker
from ...stencil.registers import pick
from ..planning import (
    Coarse,
    Fine,
    KeptLevels,
    Limits,
    PartialSums,
    Pyramid,
    Sums,
    Sweep,
    fit,
    in_scratch,
    split_of,
)
from .band_gains import SCALE, scaled, with_factors
from .pyramids import COLLAPSE_GRADIENT, descent

_FEW_SUMS = 1024
_MOST_IN_A_GROUP = 2**22  # elements, whose sums one program can add without holding the GPU up


@triton.jit
def _with_dot(
    fine: tl.tensor, up: tl.tensor, image: tl.tensor, factor: tl.tensor, DTYPES: tl.constexpr
) -> tl.tuple:
    return fine if DTYPES.out is None else scaled(fine, up, factor, DTYPES), fine * image


_OF_IMAGE = replace(
    SCALE,
    name="scale_bands_gradient",
    inputs={"grad": Fine(), "image": Fine(), "above": Coarse(of="out")},
    adjoint=True,
)
_OF_BOTH = replace(_OF_IMAGE, emit=_with_dot, sums=Sums(("dots",), "thread"))


@triton.jit
def scale_bands_gain_gradients(
    out: tl.tensor, dots: tl.tuple, counts: tl.tuple, turns: tl.tuple, TILE: tl.constexpr
) -> None:
    """Each program adds the threads' sums for one group of planes, in a fixed order.

    A level has ``count`` sums for each group. Those of ``turn`` groups are interleaved.
    """
    group, above = tl.program_id(0).to(counts[0].dtype), tl.zeros((), tl.float64)
    for level in range(len(dots) - 1, -1, -1):
        count, turn = pick(counts, level), pick(turns, level)
        first = pick(dots, level) + group // turn * turn * count + group % turn
        terms = tl.zeros((TILE,), tl.float64)
        for start in range(0, count, TILE):
            i = start + tl.arange(0, TILE)
            terms += tl.load(first + i * turn, i < count, 0.0).to(tl.float64)
        total = tl.sum(terms, 0)
        target = out + level * tl.num_programs(0).to(tl.int64) + group
        tl.store(target, (total - above).to(out.dtype.element_ty))
        above = total


@functools.cache
def _kernel(dtype: torch.dtype, levels: int, few: bool, wide: bool) -> Kernel:
    """Return the kernel. With ``few`` sums for each group, a program is one warp."""
    data: dict[str, Any] = {"out": Pointer(dtype), "dots": (Pointer(dtype),) * levels}
    data |= dict.fromkeys(("counts", "turns"), (Index(),) * levels)
    warps, data["TILE"] = (1, 128) if few else (16, 4096)
    return Kernel(scale_bands_gain_gradients, warps, index_type(wide=wide), **data)


def _grouped(pyramid: Pyramid, gains: tuple[int, ...]) -> list[int]:
    """Return the shape of one level's sums. A group is adjacent planes that share their gain."""
    shape, planes = [*pyramid.shape], 1
    shape[pyramid.dim[0]] = shape[pyramid.dim[1]] = 1
    apart, most = shape[:], _MOST_IN_A_GROUP // math.prod(pyramid.sizes[0])
    for axis in pyramid.axes[2:]:
        if gains[axis] > 1 or (planes >= pyramid.inner and planes * shape[axis] > most):
            break
        planes, shape[axis] = planes * shape[axis], 1
    return shape if planes >= pyramid.inner else apart


def plan_gradients(limits: Limits, outs: list[Tensor], call: ScaleGradientCall) -> Plan:
    grad, input, gains, dtype = call.grad, call.input, call.gains, call.compute
    pyramid = Pyramid(grad, call, len(gains), *call.tensors())
    script = Script(grad, 5 + len(call.kept), 0 if isinstance(gains, Tensor) else len(gains))
    grads = in_scratch(script, pyramid, dtype, grad, script.tensors[0])
    sweeps, sums = [descent(limits, pyramid, grads, COLLAPSE_GRADIENT)], None
    operands = {"grad": grads, "above": grads}  # with no output, nothing uses the second
    if call.input_grad:
        totals = in_scratch(script, pyramid, dtype, outs[0], script.tensors[3])
        operands |= {"above": totals, "out": totals}
    if input is not None:
        kept = KeptLevels(script, call.kept).take(pyramid, dtype)
        operands["image"] = in_scratch(script, pyramid, dtype, input, script.tensors[1], *kept)
        sweeps += [] if kept else [descent(limits, pyramid, operands["image"])]
        groups = math.prod(shape := _grouped(pyramid, outs[1].shape[1:]))
        sums = PartialSums(outs[1], [len(gains), *shape], [*[x + 1 for x in pyramid.order], 0])
        is_apart = pyramid.planes // groups < pyramid.inner
        pyramid.may_join_channels = not is_apart
    job = _OF_IMAGE if input is None else _OF_BOTH
    job, factors = with_factors(job, script, pyramid, gains, script.tensors[2])
    up = Sweep(limits, job, pyramid, operands, has_coarsest=True)
    up.skip_level_1(script, sweeps[0])
    fit(*sweeps, up)
    dots = script.scratch(dtype, lengths := up.count_sums() if sums else [], dtype.itemsize)
    for sweep in (*sweeps, up):
        sweep.add_to(script, dots=dots, **factors)
    if sums:
        launches = zip(up.stages, up.launches, strict=True)
        turns = [split_of(x)[0] if is_apart else 1 for stage, x in launches for _ in stage.levels]
        kernel = _kernel(dtype, len(gains), max(lengths) <= groups * _FEW_SUMS, pyramid.wide)
        launch = Launch(kernel, groups, (*[x // groups for x in lengths], *turns))
        script.add(launch, picker(kernel, script.tensors[4], dots))

    def run(outs: list[Tensor], call: ScaleGradientCall) -> None:
        grad, gains, target = call.grad, call.gains, sums.target(outs[1]) if sums else outs[1]
        given = [x if isinstance(x, Tensor) else grad for x in (grad, call.input, gains)]
        numbers = level_factors(gains, dtype) if script.numbers else ()
        script.run((*given, outs[0], target, *call.kept), numbers)
        if sums:
            sums.finish(outs[1], target)

    return run
