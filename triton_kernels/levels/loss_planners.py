"""The planners of the Laplacian loss.

Forward descends the pyramid, keeping the penalty's derivative at each band: for L1, a byte with its
sign. It then ascends again as far as level 1, with each Gaussian level's gradient overwriting the
level. That leaves backward, whose launches cost more on autograd's thread, with a single one.

A plain mean weighs its terms as it goes. With a mask the divisors are not known until the descent
ends, and samples must be kept apart, so those forms keep sums by level, for one more launch to add.
"""

from collections.abc import Sequence
from itertools import accumulate
from operator import truediv
from typing import Any

from torch import Tensor

from ..._eager.penalties import derivative_dtype, eps_squared, is_left_for_backward
from ..._runtime.allocation import buffers
from ..._runtime.backend import Dim, Fill
from ..launch import VECTOR_BYTES, Launch, addresses, parts
from ..layout import cdiv
from . import loss_jobs as jobs
from .choices import Dtypes
from .geometry import Sizes
from .pyramid_planners import as_coarse_level, is_coarse_level
from .schedule import Schedule, Stage, lanes_by_level

_FEW_SUMS = 1024


def _means_launch(
    loss: Tensor, schedule: Schedule, descent: list[Stage], step: int, *, masked: bool
) -> tuple[Launch, list[int]]:
    """Also return how many sums each level has. ``step`` is that of the samples, or else 0."""
    lengths, spans, losses = [], [], loss.numel()
    for launch, _ in descent:
        sizes = Sizes(*launch.sizes[0])
        for length in lanes_by_level(launch) if step else [launch.programs] * sizes.levels:
            lengths.append(length)
            # Interleaved channels take turns lane by lane. Any other plane has its lanes together.
            lanes = step if step < sizes.interleave else step * length // schedule.planes
            spans.append(lanes or length)
    counts = tuple([length // losses for length in lengths])
    few = max(counts) <= _FEW_SUMS
    kernel = jobs.means(loss.dtype, len(counts), masked=masked, few=few, wide=schedule.wide)
    return Launch(kernel, losses, counts, tuple(spans), losses), lengths


def plan_laplacian_loss(
    results: Sequence[Tensor],
    a: Tensor,
    b: Tensor,
    mask: Tensor | None,
    levels: int,
    dim: Dim,
    penalty: str,
) -> Fill:
    loss, schedule, is_kept = results[0], Schedule(a, dim, levels, b), len(results) > 1
    dtype, losses, masked = loss.dtype, loss.numel(), mask is not None
    derivative, by_level = derivative_dtype(penalty, dtype), masked or losses > 1
    step = schedule.keep_samples_apart() if losses > 1 else 0
    if mask is not None:
        schedule.use_mask(mask.expand_as(a))

    mask_dtype = None if mask is None else mask.dtype
    job = jobs.descent(penalty, masked=masked, per_sample=losses > 1)
    given = [(Dtypes(a.dtype, dtype, derivative, b.dtype, mask_dtype), (a, b))]
    usual = Dtypes(dtype, dtype, derivative, None, mask_dtype)
    descent = schedule.stages(job, 0, levels, usual, given, has_top=True)
    job = jobs.ascent(backward=False, masked=masked, per_sample=masked and losses > 1)
    factor = mask_dtype if is_left_for_backward(mask, penalty) else None
    usual = Dtypes(derivative, dtype, dtype, None, factor)
    ascent = schedule.stages(job, 1, levels if is_kept else 1, usual, has_top=True)
    if by_level:
        means, lengths = _means_launch(loss, schedule, descent, step, masked=masked)
        adding, count = [means], 0
    else:
        count = sum(lengths := [launch.programs for launch, _ in descent])
        adding = [] if ascent else [Launch(jobs.total(dtype), 1, count)]
    if schedule.load_new_kernels(*adding):
        return plan_laplacian_loss(results, a, b, mask, levels, dim, penalty)

    # The buffer holds the sums, and those reciprocals, levels and derivatives that are not results.
    if masked:
        lengths = [*lengths, *lengths, *[losses] * (levels - is_kept)]
    *sum_starts, end = accumulate([length * dtype.itemsize for length in lengths], initial=0)
    end = cdiv(end, VECTOR_BYTES) * VECTOR_BYTES
    *level_starts, end = schedule.starts(1 + is_kept, levels, dtype.itemsize, end)
    *derivative_starts, end = schedule.starts(is_kept, levels, derivative.itemsize, end)
    allocate, samples = buffers(loss.device, end), (step, losses, 0)
    divisors = [1] * levels if masked else [count // losses for count in schedule.counts]
    kept_levels = slice(4, 4 + (is_kept and levels > 1))  # the slope, which starts as level 1

    def fill(*arguments: Any) -> None:
        *results, a, b, mask, weights, eps = arguments
        # After the images come the loss and, if kept, the derivatives, slope and reciprocal.
        known, buffer = addresses((a, b, *results)), allocate()
        sums, shares = parts(buffer, sum_starts, dtype), tuple(map(truediv, weights, divisors))
        # The top's coarse level is never touched, so any address of the dtype will do.
        coarses = (*known[kept_levels], *parts(buffer, level_starts, dtype), sums[0])
        outs = (*known[3:4], *parts(buffer, derivative_starts, derivative))
        fines, target, loss = known[:1] + coarses, known[1], known[2]
        square = eps_squared(eps, dtype) if penalty == "charbonnier" else None
        mask_sums = reciprocals = fines  # without a mask, the kernels take no notice of these
        if masked:
            (mask,), mask_sums = addresses((mask,)), tuple(sums[levels : 2 * levels])
            reciprocals = (*known[5:], *sums[2 * levels :])
        if by_level:
            own = tuple(sums[:levels])
            for launch, pick in descent:
                planes = pick(fines), pick(coarses), pick(outs)
                launch(a, *planes, pick(own), pick(mask_sums), target, mask, square)
            means(a, loss, own, mask_sums, reciprocals, shares)
        else:
            for (launch, pick), own in zip(descent, sums, strict=True):
                launch(a, pick(fines), pick(coarses), pick(outs), pick(shares), own, target, square)
            for launch in adding:
                launch(a, loss, sums[0])
        unsummed = count
        for launch, pick in ascent:
            planes = pick(outs), pick(coarses), pick(fines)
            weighting = pick(shares), pick(reciprocals), mask, samples
            launch(a, *planes, *weighting, None, loss, sums[0], unsummed)
            unsummed = 0

    return fill


def plan_laplacian_loss_gradient(
    out: Tensor,
    grad: Tensor,
    derivatives: Tensor,
    slope: Tensor,
    reciprocal: Tensor | None,
    mask: Tensor | None,
    dim: Dim,
) -> Fill:
    dtype, losses, is_top = grad.dtype, grad.numel(), not slope.numel()
    schedule, masked = Schedule(derivatives, dim, 1, grad), reciprocal is not None
    samples = (schedule.keep_samples_apart(), losses, grad.stride(0)) if losses > 1 else None
    if mask is not None:
        schedule.use_mask(mask.expand_as(out))
    dtypes = Dtypes(derivatives.dtype, dtype, out.dtype, None, None if mask is None else mask.dtype)
    job = jobs.ascent(backward=True, masked=masked, per_sample=losses > 1)
    # Given no usual dtypes, it takes no shared kernel, which would be one more to compile.
    ((launch, _),) = schedule.stages(job, 0, 1, None, [(dtypes, (derivatives,))], has_top=is_top)
    if schedule.load_new_kernels():
        return plan_laplacian_loss_gradient(out, grad, derivatives, slope, reciprocal, mask, dim)
    divisor = 1 if masked else out.numel() // losses
    is_ready = is_top or is_coarse_level(slope, schedule, dtype)

    def fill(
        out: Tensor,
        grad: Tensor,
        derivatives: Tensor,
        slope: Tensor,
        reciprocal: Any,
        mask: Any,
        weight: float,
    ) -> None:
        coarse = slope if is_ready else as_coarse_level(slope, derivatives, dim, dtype)
        known = addresses((derivatives, grad if is_top else coarse, out, grad))
        reciprocals = addresses((reciprocal := reciprocal.contiguous(),)) if masked else None
        if mask is not None:
            (mask,) = addresses((mask,))
        planes, share = (known[:1], known[1:2], known[2:3]), weight / divisor
        scale = known[3]  # it also stands in for the loss and its sums, which are not touched
        launch(out, *planes, (share,), reciprocals, mask, samples, scale, scale, scale, 0)

    return fill
