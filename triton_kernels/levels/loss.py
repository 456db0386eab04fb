"""The planners of the Laplacian loss.

Forward descends the pyramid, keeping the penalty's derivative at each band: for L1, a byte with its
sign. It then ascends again as far as level 1, with each Gaussian level's gradient overwriting the
level. That leaves backward, whose launches cost more on autograd's thread, with a single one.

A plain mean weighs its terms as it goes. With a mask the divisors are not known until the descent
ends, and samples must be kept apart, so those forms keep sums by level, for one more launch to add.
A mask of valid pixels gets its own pyramid first, and both sweeps are then jobs of means.
A float mask is rescaled by its peak wherever it is loaded.
"""

import functools
from dataclasses import replace
from functools import partial
from operator import truediv
from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from ..._core.backend import Plan
from ..._core.calls import FusedLossCall, LossGradientCall, LossResults
from ..._core.images import with_rank
from ..._core.penalties import derivative_dtype, eps_squared
from ..launch import Index, Kernel, Launch, Pointer, Scalar
from ..layout import index_type
from ..script import Script, picker
from . import loss_kernels as kernels
from .geometry import Operands
from .job import Dtypes, Job
from .pyramids import GAUSSIAN, as_dense, mask_descent
from .schedule import Limits
from .shapes import Pyramid
from .sweep import Sweep, fit, split_of

_NUMBER = Scalar(torch.float64)
_FEW_SUMS = 1024


def _both_ways(name: str, epilogue: Any, means: bool, **rest: Any) -> Job:
    rest |= {"means": means, "mask_pyramid": means, "longest_strip": 64}
    return Job(name, epilogue, shrinks=True, **rest)


@functools.cache
def _descent(penalty: str, sums_by: str, means: bool) -> Job:
    declared = {
        "weights": _NUMBER if sums_by == "launch" else None,
        "options": _NUMBER if penalty == "charbonnier" else None,
    }
    name = "laplacian_loss_levels" if sums_by == "launch" else "laplacian_loss_level_sums"
    return _both_ways(
        name, kernels.PENALTIES[penalty], means, sums_by=sums_by, declare=lambda _: declared
    )


@functools.cache
def _ascent(
    *, masked: bool, means: bool, per_sample: bool, scales: bool = False, adds: bool = False
) -> Job:
    def declare(dtype: torch.dtype) -> dict[str, Any]:
        pointer = Pointer(dtype, dtype.itemsize)
        options = kernels.Ascent(
            samples=(Index(), Index()) if per_sample else None,
            scale=(pointer, Index()) if scales else None,
            total=(pointer, pointer, Index()) if adds else None,
        )
        return {"weights": _NUMBER, "extras": pointer if masked else None, "options": options}

    return _both_ways(
        "laplacian_loss_gradient",
        kernels.gradient,
        means,
        ascends=True,
        adjoint=True,
        scales_by_mask=not means,
        declare=declare,
        strip=kernels.gradient_strip,
        kernel=kernels.laplacian_loss_gradient,
    )


def _rescaling(job: Job, peak: Tensor | None) -> Job:
    """Return the job for a mask that has those peaks, or none."""
    return job if peak is None else _with_peaks(job, peak.dtype, several=len(peak) > 1)


@functools.cache
def _with_peaks(job: Job, peak: torch.dtype, *, several: bool) -> Job:
    samples = (Index(), Index()) if several else None
    declared = {"peaks": Pointer(peak, peak.itemsize), "peak_samples": samples}
    return replace(job, declare=lambda dtype: job.declare(dtype) | declared)


def _peak_slots(script: Script, pyramid: Pyramid, peak: Tensor | None) -> dict[str, Any]:
    """Return the operands by which a pyramid's planes find their peak, the script's last tensor."""
    if peak is None or len(peak) == 1:
        return {"peaks": script.tensors[-1]}
    samples = script.constant(pyramid.keep_samples_apart()), script.constant(len(peak))
    return {"peaks": script.tensors[-1], "peak_samples": samples}


@functools.cache
def _total_kernel(dtype: torch.dtype) -> Kernel:
    data: dict[str, Any] = {"loss": Pointer(dtype), "sums": Pointer(dtype), "count": Index()}
    return Kernel(kernels.laplacian_loss_total, 16, tl.int64, **data)


@functools.cache
def _means_kernel(dtype: torch.dtype, levels: int, masked: bool, few: bool, wide: bool) -> Kernel:
    """With ``few`` sums for each loss, a program is one warp."""
    pointers, indices = (Pointer(dtype),) * levels, (Index(),) * levels
    return Kernel(
        kernels.laplacian_loss_means,
        1 if few else 16,
        index_type(wide=wide),
        loss=Pointer(dtype),
        sums=pointers,
        mask_sums=pointers if masked else None,
        reciprocals=pointers if masked else None,
        weights=(_NUMBER,) * levels,
        counts=indices,
        spans=indices,
        losses=Index(),
        TILE=128 if few else 4096,
    )


def _means_launch(
    loss: Tensor, descent: Sweep, lengths: list[int], step: int, masked: bool
) -> Launch:
    """``lengths`` counts each level's sums. ``step`` is that of the samples, or else 0."""
    pyramid, losses, spans = descent.pyramid, loss.numel(), []
    for stage, launch in zip(descent.stages, descent.launches, strict=True):
        # Interleaved channels take turns thread by thread. Other planes have theirs together.
        takes_turns = step < split_of(launch)[0]
        for length in lengths[stage.levels.start : stage.levels.stop]:
            spans.append((step if takes_turns else step * length // pyramid.planes) or length)
    counts = [length // losses for length in lengths]
    kernel = _means_kernel(loss.dtype, len(counts), masked, max(counts) <= _FEW_SUMS, pyramid.wide)
    return Launch(kernel, losses, (*counts, *spans, losses))


def _peak_or(stand_in: Tensor, peak: Tensor | None) -> Tensor:
    return stand_in if peak is None else peak.contiguous()


def plan_loss(limits: Limits, results: list[Tensor], call: FusedLossCall) -> Plan:
    a, b, mask, levels = call.input, call.target, call.mask, len(call.weights)
    is_kept, means = call.for_backward, call.takes_means
    loss, pyramid, masked = results[0], Pyramid(a, call, levels, b), mask is not None
    dtype, losses, derivative = loss.dtype, loss.numel(), derivative_dtype(call.penalty, loss.dtype)
    step, mask_dtype = pyramid.keep_samples_apart() if losses > 1 else 0, None
    if mask is not None:
        pyramid.use_mask(mask := with_rank(mask, a.dim()), has_pyramid=means)
        mask_dtype = mask.dtype

    # Of each kind of array, the first is a result where backward needs it.
    script = Script(loss, 2 + len(results) + 2 * masked, 1 + levels)
    (first, other, *known), eps, weights = script.tensors, script.numbers[0], script.numbers[1:]
    own_mask = known[len(results)] if masked else None
    kept: Any = LossResults(*known[: len(results)])  # type: ignore[arg-type]
    shared = partial(Operands, mask=own_mask, weights=weights)
    shared, before = partial(shared, **_peak_slots(script, pyramid, call.mask_peak)), []
    if mask is not None and means:
        slots: Any = own_mask, *filter(None, [kept.coarse_mask])
        of_mask, job = Pyramid(mask, call, levels), _rescaling(GAUSSIAN, call.mask_peak)
        peaks = _peak_slots(script, of_mask, call.mask_peak)
        sweep, operands = mask_descent(limits, script, mask, of_mask, dtype, *slots, job=job)
        before = [(sweep, operands._replace(**peaks))]
        shared = partial(shared, mask=None, masks=operands.fines, coarse_masks=operands.coarses)

    job = _descent(call.penalty, "thread" if step else "level" if masked else "launch", means)
    job = _rescaling(job, call.mask_peak)
    given = [(Dtypes(a.dtype, dtype, derivative, b.dtype, mask_dtype), (a, b))]
    upper_mask = dtype if means else mask_dtype
    usual, is_plain = Dtypes(dtype, dtype, derivative, None, upper_mask), job.sums_by == "launch"
    descent = Sweep(limits, job, pyramid, range(levels), usual, given, has_coarsest=True)
    job = _ascent(masked=masked, means=means, per_sample=masked and losses > 1, adds=is_plain)
    job = _rescaling(job, call.mask_peak if call.leaves_mask and not means else None)
    usual = Dtypes(derivative, dtype, dtype, None, upper_mask if call.leaves_mask else None)
    upper = range(1, levels if is_kept else 1)
    ascent = Sweep(limits, job, pyramid, upper, usual, has_coarsest=True)
    adding = [_total_kernel(dtype)] if is_plain and not upper else []
    fit(descent, ascent, *[sweep for sweep, _ in before], others=adding)
    lengths = descent.count_sums()

    sums = script.scratch(dtype, lengths, dtype.itemsize)
    mask_sums = reciprocals = None
    if masked:
        mask_sums = script.scratch(dtype, lengths, dtype.itemsize)
        reciprocals = (kept.reciprocal,) * is_kept
        reciprocals += script.scratch(dtype, [losses] * (levels - is_kept), dtype.itemsize)
    coarses = (kept.coarse_grad,) * bool(upper)
    coarses += script.scratch(dtype, pyramid.scratch_counts(1 + bool(upper), levels))
    outs = (kept.derivatives,) * is_kept + script.scratch(derivative, pyramid.counts[is_kept:])
    fines, count = (first, *coarses), sum(lengths)

    for sweep, operands in before:
        sweep.add_to(script, operands)
    descent.add_to(
        script, shared(fines, coarses, outs, other, sums=sums, mask_sums=mask_sums, options=eps)
    )
    if not is_plain:
        launch = _means_launch(loss, descent, lengths, step, masked)
        script.add(launch, picker(launch.kernel, kept.loss, sums, mask_sums, reciprocals, weights))
    for kernel in adding:
        script.add(Launch(kernel, 1, (count,)), picker(kernel, kept.loss, sums[0]))
    samples, total = (*map(script.constant, (step, losses)),), script.constant(count)
    own = kernels.Ascent(samples, None, (kept.loss, sums[0], total))
    ascent.add_to(script, shared(outs, coarses, fines, extras=reciprocals, options=own))
    divisors = [1] * levels if masked else [count // losses for count in pyramid.counts]

    def run(results: list[Tensor], call: FusedLossCall) -> None:
        numbers = eps_squared(call.eps, dtype), *map(truediv, call.weights, divisors)
        masks = () if call.mask is None else (call.mask, _peak_or(call.mask, call.mask_peak))
        script.run((call.input, call.target, *results, *masks), numbers)

    return run


def plan_gradient(limits: Limits, out: Tensor, call: LossGradientCall) -> Plan:
    grad, derivatives, mask = call.grad, call.derivatives, call.mask
    masked, means = call.reciprocal is not None, call.coarse_mask is not None
    pyramid, losses = Pyramid(derivatives, call, 1 + means, grad), grad.numel()
    step, stride = (pyramid.keep_samples_apart(), grad.stride(0)) if losses > 1 else (0, 0)
    if mask is not None:
        pyramid.use_mask(mask := with_rank(mask, out.dim()), has_pyramid=means)
    if mask is not None and call.coarse_mask is not None:
        dense = as_dense(call.coarse_mask, Pyramid(mask, call, 1), grad.dtype)
    dtypes = Dtypes(
        derivatives.dtype, grad.dtype, out.dtype, None, None if mask is None else mask.dtype
    )
    job = _ascent(masked=masked, means=means, per_sample=losses > 1, scales=True)
    job = _rescaling(job, call.mask_peak)
    is_only = not call.coarse_grad.numel()
    # Given no usual dtypes, it takes no multilevel kernel, which would be one more to compile.
    given = [(dtypes, (derivatives,))]
    fit(ascent := Sweep(limits, job, pyramid, range(1), None, given, has_coarsest=is_only))
    divisor = 1 if masked else out.numel() // losses
    start = None if is_only else as_dense(call.coarse_grad, pyramid, grad.dtype)
    script = Script(out, 8, 1)
    fine, coarse, result, scale, own_mask, reciprocal, coarse_mask, _ = script.tensors
    samples = (*map(script.constant, (step, losses)),)
    own = kernels.Ascent(samples, (scale, script.constant(stride)), None)
    masks = {"mask": own_mask, "masks": (own_mask,), "coarse_masks": (coarse_mask,)}
    masks |= _peak_slots(script, pyramid, call.mask_peak)
    rest = {"weights": script.numbers, "extras": (reciprocal,), "options": own}
    ascent.add_to(script, Operands((fine,), (coarse,), (result,), **masks, **rest))

    def run(out: Tensor, call: LossGradientCall) -> None:
        grad, mask = call.grad, call.mask
        reciprocal = None if call.reciprocal is None else call.reciprocal.contiguous()
        coarse_mask = None if call.coarse_mask is None else dense(call.coarse_mask)
        # Any tensor stands in for one that the kernel lacks.
        tensors = call.derivatives, start(call.coarse_grad) if start else grad, out, grad
        rest = [grad if x is None else x for x in (mask, reciprocal, coarse_mask)]
        script.run((*tensors, *rest, _peak_or(grad, call.mask_peak)), (call.weight / divisor,))

    return run
