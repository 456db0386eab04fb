"""The loss's descent, and the plan of forward.

A penalty returns its derivative, its masked value and the mask. A pixel whose mask is zero counts
for nothing, even if its band is not finite. With means, the ascent applies the mask to derivatives.

A plain mean weighs its terms as it goes. With a mask the divisors are not known until the descent
ends, and samples must be kept apart, so those forms keep sums by level, for one more launch to add.
"""

import functools
from operator import truediv
from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from ....._core.backend import Plan
from ....._core.calls import FusedLossCall, LossResults
from ....._core.images import with_rank
from ....._core.penalties import derivative_dtype, eps_squared
from ....launch import NUMBER, Launch
from ....script import Script, picker
from ...planning import (
    Coarse,
    Fine,
    Job,
    Levels,
    Limits,
    PerLevel,
    Pyramid,
    Sums,
    Sweep,
    finest,
    fit,
    in_scratch,
    sampled,
)
from ..masks import along_the_image
from ..means import mean, valid_only
from ..pyramids import GAUSSIAN, descent
from .backward import ascent_job
from .masks import peak_or, peak_slots, rescaling
from .sums import means_launch, total_kernel


@triton.jit
def _difference(input: tl.tensor, target: tl.tensor) -> tl.tensor:
    return input if target is None else input - target


@triton.jit
def _band(fine: tl.tensor, up: tl.tensor, mask: tl.tensor, DTYPES: tl.constexpr) -> tl.tensor:
    band = fine - up if mask is None else tl.where(mask != 0, fine - up, 0.0)
    return band if DTYPES.coarse_mask is None else tl.where(mask < 0, float("nan"), band)


@triton.jit
def _masked(x: tl.tensor, mask: tl.tensor) -> tl.tensor:
    return x if mask is None else x * mask


@triton.jit
def _l1(fine: tl.tensor, up: tl.tensor, mask: tl.tensor, DTYPES: tl.constexpr) -> tl.tuple:
    """Signs fit a byte, so the ascent multiplies them by the mask, unless that is bool."""
    band = _band(fine, up, mask, DTYPES)
    sign = tl.where(band > 0, 1, tl.where(band < 0, -1, 0))
    return sign, _masked(tl.abs(band), mask), band if mask is None else mask


@triton.jit
def _l2(fine: tl.tensor, up: tl.tensor, mask: tl.tensor, DTYPES: tl.constexpr) -> tl.tuple:
    band = _band(fine, up, mask, DTYPES)
    weighted = _masked(band, mask)
    derivative = 2 * (weighted if DTYPES.coarse_mask is None else band)
    return derivative, band * weighted, band if mask is None else mask


@triton.jit
def _charbonnier(
    fine: tl.tensor, up: tl.tensor, mask: tl.tensor, eps_squared: tl.tensor, DTYPES: tl.constexpr
) -> tl.tuple:
    band = _band(fine, up, mask, DTYPES)
    square = band * band + eps_squared
    root = tl.sqrt(square) if DTYPES.level.is_fp64() else tl.sqrt_rn(square)  # as torch rounds
    derivative = _masked(band / root, mask) if DTYPES.coarse_mask is None else band / root
    return derivative, _masked(root, mask), band if mask is None else mask


@triton.jit
def _eps_squared(eps_squared: tl.tensor, DTYPES: tl.constexpr) -> tl.tensor:
    return eps_squared.to(DTYPES.level)


@triton.jit
def _weight(weight: tl.tensor, DTYPES: tl.constexpr) -> tl.tensor:
    return weight.to(DTYPES.level)


@functools.cache
def _descent_job(penalty: str, *, masked: bool, means: bool, per_sample: bool) -> Job:
    is_plain, has_eps = not (masked or per_sample), penalty == "charbonnier"
    by_level = Sums(("sums", "mask_sums")[: 1 + masked], "thread" if per_sample else "level")
    return Job(
        "laplacian_loss_levels" if is_plain else "laplacian_loss_level_sums",
        inputs={
            "input": Fine(),
            "target": Fine(finest_only=True),
            "mask": Fine(shared=True),
            "coarse_mask": Coarse(shared=True),
        },
        outputs={"derivative": Fine(), "coarse": Coarse()},
        load=_difference,
        weigh=valid_only if means else None,
        coarse=mean if means else None,
        emit={"l1": _l1, "l2": _l2, "charbonnier": _charbonnier}[penalty],
        parameters={
            "weight": PerLevel(NUMBER) if is_plain else None,
            "eps_squared": NUMBER if has_eps else None,
        },
        per_plane={"eps_squared": _eps_squared if has_eps else None},
        sums=Sums(("sums",), "launch", _weight) if is_plain else by_level,
        longest_strip=64,
    )


def plan_loss(limits: Limits, results: list[Tensor], call: FusedLossCall) -> Plan:
    a, b, peak, count = call.input, call.target, call.mask_peak, len(call.weights)
    mask = None if call.mask is None else with_rank(call.mask, a.dim())
    loss, is_kept, masked, means = results[0], call.for_backward, mask is not None, call.takes_means
    pyramid = Pyramid(a, call, count, b, b if mask is None else mask)
    dtype, losses, derivative = loss.dtype, loss.numel(), derivative_dtype(call.penalty, loss.dtype)
    step, is_plain = pyramid.keep_samples_apart() if losses > 1 else 0, not masked and losses == 1
    upper, form = range(1, count if is_kept else 1), {"masked": masked, "means": means}

    # Of each kind of array, the first is a result where backward needs it.
    script = Script(loss, 2 + len(results) + 2 * masked, 1 + count)
    (first, target, *known), eps, weights = script.tensors, script.numbers[0], script.numbers[1:]
    kept: Any = LossResults(*known[: len(results)])  # type: ignore[arg-type]
    levels = in_scratch(script, pyramid, dtype, a, first, *[kept.coarse_grad] * bool(upper))
    slots = (kept.derivatives,) * is_kept + script.scratch(derivative, pyramid.counts[is_kept:])
    derivatives = Levels(slots, derivative)
    masks, before = {}, []
    if mask is not None:
        mask, slot = along_the_image(limits, script, pyramid, mask, known[-2])
    if mask is not None and means:
        of_mask = pyramid.like(mask.shape)
        job = rescaling(GAUSSIAN, "image", peak, has_pyramid=True)
        own = in_scratch(script, of_mask, dtype, mask, slot, *filter(None, [kept.coarse_mask]))
        mask_peaks = peak_slots(script, of_mask, peak)
        before = [descent(limits, of_mask, own, job)]
        masks = dict.fromkeys(("mask", "coarse_mask"), own.shared_by(pyramid, of_mask))
    elif mask is not None:
        masks = {"mask": sampled(slot, mask, pyramid)}

    job = _descent_job(call.penalty, **form, per_sample=losses > 1)
    job = rescaling(job, "mask", peak, has_pyramid=means)
    operands = {"input": levels, "target": finest(target, b), "derivative": derivatives}
    down = Sweep(limits, job, pyramid, operands | masks | {"coarse": levels}, has_coarsest=True)
    job = ascent_job(dtype, **form, per_sample=losses > 1, in_backward=False)
    operands = {"derivative": derivatives, "above": levels, "out": levels}
    if call.leaves_mask:
        operands |= masks
        job = job if means else rescaling(job, "mask", peak, has_pyramid=False)
    up = Sweep(limits, job, pyramid, operands, upper, has_coarsest=True)
    adding = [total_kernel(dtype)] if is_plain and not upper else []
    fit(down, up, *before, others=adding)

    lengths = down.count_sums()
    sums, mask_sums, reciprocals = script.scratch(dtype, lengths, dtype.itemsize), None, None
    if masked:
        mask_sums = script.scratch(dtype, lengths, dtype.itemsize)
        reciprocals = (kept.reciprocal,) * is_kept
        reciprocals += script.scratch(dtype, [losses] * (count - is_kept), dtype.itemsize)
    for sweep in before:
        sweep.add_to(script, **mask_peaks)
    common = {"weight": weights, **peak_slots(script, pyramid, peak)}
    down.add_to(script, sums=sums, mask_sums=mask_sums, eps_squared=eps, **common)
    if not is_plain:
        launch = means_launch(loss, down, lengths, step, masked)
        script.add(launch, picker(launch.kernel, kept.loss, sums, mask_sums, reciprocals, weights))
    for kernel in adding:
        script.add(Launch(kernel, 1, (sum(lengths),)), picker(kernel, kept.loss, sums[0]))
    samples = script.constants(step, losses)
    total = kept.loss, sums[0], *script.constants(sum(lengths))
    up.add_to(script, reciprocals=reciprocals, samples=samples, total=total, **common)
    divisors = [1] * count if masked else [x // losses for x in pyramid.counts]

    def run(results: list[Tensor], call: FusedLossCall) -> None:
        numbers = eps_squared(call.eps, dtype), *map(truediv, call.weights, divisors)
        masks = () if call.mask is None else (call.mask, peak_or(call.mask, call.mask_peak))
        script.run((call.input, call.target, *results, *masks), numbers)

    return run
