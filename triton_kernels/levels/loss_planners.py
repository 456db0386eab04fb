"""The planners of the Laplacian loss.

Forward descends the pyramid, keeping one byte of each band: its sign. It then ascends again as far
as level 1, with each Gaussian level's gradient overwriting the level. That leaves backward, whose
launches cost more on autograd's thread, with a single one.
"""

import functools
from collections.abc import Sequence
from itertools import accumulate
from operator import truediv

import torch
import triton.language as tl
from torch import Tensor

from ..._runtime.allocation import buffers
from ..._runtime.backend import Dim, Fill
from ..launch import VECTOR_BYTES, Index, Kernel, Launch, Pointer, addresses, parts
from ..layout import cdiv
from . import level_kernels as kernels
from .choices import Dtypes, Job
from .pyramid_planners import as_coarse_level, is_coarse_level
from .schedule import Schedule

_BOTH_WAYS = {"shrinks": True, "expands": True}
_DESCENT = Job(
    kernels.laplacian_loss_levels, **_BOTH_WAYS, ascends=False, adjoint=False, longest_strip=64
)
_ASCENT = Job(
    kernels.laplacian_loss_gradient, **_BOTH_WAYS, ascends=True, adjoint=True, longest_strip=64
)
_SIGN = torch.int8


@functools.cache
def _total_kernel(dtype: torch.dtype) -> Kernel:
    data = {"loss": Pointer(dtype), "sums": Pointer(dtype), "count": Index()}
    return Kernel(kernels.laplacian_loss_total, 16, tl.int64, **data)


def plan_laplacian_loss(
    loss: Tensor, signs: Tensor, slope: Tensor, a: Tensor, b: Tensor, levels: int, dim: Dim
) -> Fill:
    dtype, schedule, is_kept = loss.dtype, Schedule(a, dim, levels, b), signs.numel() > 0
    given = [(Dtypes(a.dtype, dtype, _SIGN, b.dtype), (a, b))]
    descent = schedule.stages(_DESCENT, 0, levels, Dtypes(dtype, dtype, _SIGN), given, has_top=True)
    stop = levels if is_kept else 1
    ascent = schedule.stages(_ASCENT, 1, stop, Dtypes(_SIGN, dtype, dtype), has_top=True)
    *first_sums, count = accumulate([launch.programs for launch, _ in descent], initial=0)
    total = [] if ascent else [Launch(_total_kernel(dtype), 1, count)]
    if schedule.load_new_kernels(*total):
        return plan_laplacian_loss(loss, signs, slope, a, b, levels, dim)

    # The buffer holds the programs' sums, and the Gaussian levels and signs that are not results.
    sum_starts = [first * dtype.itemsize for first in first_sums]
    end = cdiv(count * dtype.itemsize, VECTOR_BYTES) * VECTOR_BYTES
    *level_starts, end = schedule.starts(1 + is_kept, levels, dtype.itemsize, end)
    *sign_starts, end = schedule.starts(is_kept, levels, 1, end)
    allocate, counts = buffers(loss.device, end), schedule.counts
    kept_levels = slice(4, 4 + (is_kept and levels > 1))

    def fill(
        loss: Tensor, signs: Tensor, slope: Tensor, a: Tensor, b: Tensor, weights: Sequence[float]
    ) -> None:
        known, buffer = addresses((a, b, loss, signs, slope)), allocate()
        sums, shares = parts(buffer, sum_starts, dtype), tuple(map(truediv, weights, counts))
        # The top's coarse level is never touched, so any address of the dtype will do.
        coarses = (*known[kept_levels], *parts(buffer, level_starts, dtype), sums[0])
        fines = known[:1] + coarses
        outs = (*known[3 : 3 + is_kept], *parts(buffer, sign_starts, _SIGN))
        for (launch, pick), own in zip(descent, sums, strict=True):
            launch(loss, pick(fines), pick(coarses), pick(outs), pick(shares), own, known[1])
        for launch in total:
            launch(loss, known[2], sums[0])
        unsummed = count
        for launch, pick in ascent:
            levels = pick(outs), pick(coarses), pick(fines), pick(shares)
            launch(loss, *levels, None, known[2], sums[0], unsummed)
            unsummed = 0

    return fill


def plan_laplacian_loss_gradient(
    out: Tensor, grad: Tensor, signs: Tensor, slope: Tensor, dim: Dim
) -> Fill:
    dtype, schedule, is_top = grad.dtype, Schedule(signs, dim, 1), not slope.numel()
    given = [(Dtypes(_SIGN, dtype, out.dtype, scale=dtype), (signs,))]
    usual = Dtypes(_SIGN, dtype, dtype)
    ((launch, _),) = schedule.stages(_ASCENT, 0, 1, usual, given, has_top=is_top)
    if schedule.load_new_kernels():
        return plan_laplacian_loss_gradient(out, grad, signs, slope, dim)
    count, is_ready = signs.numel(), is_top or is_coarse_level(slope, schedule, dtype)

    def fill(out: Tensor, grad: Tensor, signs: Tensor, slope: Tensor, weight: float) -> None:
        coarse = slope if is_ready else as_coarse_level(slope, signs, dim, dtype)
        known = addresses((signs, grad if is_top else coarse, out, grad))
        scale = known[3]  # it also stands in for the loss and its sums, which are not touched
        launch(out, known[:1], known[1:2], known[2:3], (weight / count,), scale, scale, scale, 0)

    return fill
