"""The loss's ascent, which makes the gradient of each level, and its last level in backward."""

import functools

import torch
import triton
import triton.language as tl
from torch import Tensor

from ....._core.backend import Plan
from ....._core.calls import LossGradientCall
from ....._core.images import with_rank
from ....launch import NUMBER, Index, Pointer
from ....script import Script
from ....stencil.registers import quotient
from ...device.formulas import as_level
from ...planning import (
    Coarse,
    Fine,
    Job,
    Levels,
    Limits,
    PerLevel,
    Pyramid,
    Sweep,
    add_sweeps,
    as_dense,
    sampled,
)
from ..masks import along_the_image
from ..means import weighted
from .masks import SAMPLES, peak_or, peak_slots, rescaling, sample_of
from .sums import laplacian_loss_total


@triton.jit
def _read_derivatives(pixels: tl.tensor, DTYPES: tl.constexpr) -> tl.tensor:
    """Return them, but signs doubled: a shift into the exponent beats a conversion by far."""
    if pixels.dtype.is_int():
        pixels = (pixels.to(tl.int32) << 30).to(tl.float32, bitcast=True)
    return as_level(pixels, DTYPES)


@triton.jit
def _band_weight(
    weight: tl.tensor,
    reciprocals: tl.tensor,
    samples: tl.tuple,
    plane: tl.tensor,
    DTYPES: tl.constexpr,
) -> tl.tensor:
    weight = (weight / 2 if DTYPES.derivative.is_int() else weight).to(DTYPES.level)
    if reciprocals is not None:
        weight *= tl.load(reciprocals + sample_of(plane, samples))
    return weight


@triton.jit
def _loss_grad(grad: tl.tuple, samples: tl.tuple, plane: tl.tensor) -> tl.tensor:
    return tl.load(grad[0] + sample_of(plane, samples) * grad[1])


@triton.jit
def _add_up(total: tl.tuple) -> None:
    laplacian_loss_total(*total)


@triton.jit
def _masked(derivative: tl.tensor, mask: tl.tensor) -> tl.tensor:
    return derivative if mask is None else derivative * mask


@triton.jit
def _residual(
    down: tl.tensor, above: tl.tensor, coarse_mask: tl.tensor, weight: tl.tensor
) -> tl.tensor:
    rest = above - down * weight
    return rest if coarse_mask is None else quotient(rest, coarse_mask)


@triton.jit
def _gradient(fine: tl.tensor, up: tl.tensor, weight: tl.tensor, grad: tl.tensor) -> tl.tensor:
    total = tl.fma(fine, weight, up)
    return total if grad is None else total * grad


@triton.jit
def _gradient_of_means(
    fine: tl.tensor, up: tl.tensor, mask: tl.tensor, weight: tl.tensor, grad: tl.tensor
) -> tl.tensor:
    total = tl.fma(fine, weight, up) * mask
    return tl.where(mask != 0, total if grad is None else total * grad, 0.0)


@functools.cache
def ascent_job(
    dtype: torch.dtype, *, masked: bool, means: bool, per_sample: bool, in_backward: bool
) -> Job:
    """Return the job. In forward it also adds up a plain mean, which saves a launch."""
    pointer, adds = Pointer(dtype, dtype.itemsize), not (in_backward or masked or per_sample)
    return Job(
        "laplacian_loss_gradient",
        inputs={
            "derivative": Fine(read=_read_derivatives),
            "mask": Fine(shared=True),
            "above": Coarse(),
            "coarse_mask": Coarse(shared=True),
        },
        outputs={"out": Fine()},
        load=None if means else _masked,
        weigh=weighted if means else None,
        coarse=_residual,
        emit=_gradient_of_means if means else _gradient,
        adjoint=True,
        parameters={
            "weight": PerLevel(NUMBER),
            "reciprocals": PerLevel(pointer) if masked else None,
            "samples": SAMPLES if per_sample and (masked or in_backward) else None,
            "grad": (pointer, Index()) if in_backward else None,  # the loss's own, and its stride
            "total": (pointer, pointer, Index()) if adds else None,
        },
        per_plane={"weight": _band_weight, "grad": _loss_grad if in_backward else None},
        once=_add_up if adds else None,
        longest_strip=64,
    )


def plan_gradient(limits: Limits, out: Tensor, call: LossGradientCall) -> Plan:
    grad, derivatives, dtype, losses = (
        call.grad,
        call.derivatives,
        call.grad.dtype,
        call.grad.numel(),
    )
    masked, means = call.reciprocal is not None, call.coarse_mask is not None
    mask = None if call.mask is None else with_rank(call.mask, out.dim())
    pyramid = Pyramid(derivatives, call, 1 + means, grad, grad if mask is None else mask)
    step, stride = (pyramid.keep_samples_apart(), grad.stride(0)) if losses > 1 else (0, 0)
    script, is_only = Script(out, 8, 1), not call.coarse_grad.numel()
    fine, coarse, result, own_grad, own_mask, reciprocal, coarse_mask, _ = script.tensors
    grads = Levels((result, coarse), dtype, (out,))
    operands = {"derivative": Levels((fine,), None, (derivatives,)), "above": grads, "out": grads}
    if mask is not None:
        mask, own_mask = along_the_image(limits, script, pyramid, mask, own_mask)
    if mask is not None and call.coarse_mask is not None:
        dense = as_dense(call.coarse_mask, own := pyramid.like(mask.shape), dtype)
        masks = Levels((own_mask, coarse_mask), dtype, (mask,)).shared_by(pyramid, own)
        operands |= {"mask": masks, "coarse_mask": masks}
    elif mask is not None:
        operands["mask"] = sampled(own_mask, mask, pyramid)
    job = ascent_job(dtype, masked=masked, means=means, per_sample=losses > 1, in_backward=True)
    job = rescaling(job, "mask", call.mask_peak, has_pyramid=means)
    add_sweeps(
        script,
        Sweep(limits, job, pyramid, operands, range(1), has_coarsest=is_only),
        weight=script.numbers,
        reciprocals=(reciprocal,),
        samples=script.constants(step, losses),
        grad=(own_grad, *script.constants(stride)),
        **peak_slots(script, pyramid, call.mask_peak),
    )
    divisor = 1 if masked else out.numel() // losses
    start = None if is_only else as_dense(call.coarse_grad, pyramid, dtype)

    def run(out: Tensor, call: LossGradientCall) -> None:
        grad, mask = call.grad, call.mask
        reciprocal = None if call.reciprocal is None else call.reciprocal.contiguous()
        coarse_mask = None if call.coarse_mask is None else dense(call.coarse_mask)
        # Any tensor stands in for one that the kernel lacks.
        tensors = call.derivatives, start(call.coarse_grad) if start else grad, out, grad
        rest = [grad if x is None else x for x in (mask, reciprocal, coarse_mask)]
        script.run((*tensors, *rest, peak_or(grad, call.mask_peak)), (call.weight / divisor,))

    return run
