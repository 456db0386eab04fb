"""Rescales a float mask as it is loaded, by the power of two that brings its peak near to 1."""

import functools
from dataclasses import replace
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ....launch import Index, Pointer
from ....script import Script
from ....stencil.registers import widen
from ...device.formulas import as_level
from ...planning import Job, Pyramid

SAMPLES = Index(), Index()  # the planes between entries of the first axis, and their count


@triton.jit
def sample_of(plane: tl.tensor, samples: tl.tuple) -> tl.tensor:
    """Return the plane's index on the first axis, or 0 if all are one sample."""
    return tl.zeros((), tl.int32) if samples is None else plane // samples[0] % samples[1]


@triton.jit
def _scale(peaks: tl.tensor, peak_samples: tl.tuple, plane: tl.tensor) -> tl.tensor:
    """Return the factor, as `penalties.rescaled` finds it."""
    peak = widen(tl.load(peaks + sample_of(plane, peak_samples)))
    BITS: tl.constexpr = tl.int64 if peak.dtype.is_fp64() else tl.int32
    MANTISSA: tl.constexpr = peak.dtype.fp_mantissa_width
    BIAS: tl.constexpr = peak.dtype.exponent_bias
    exponent = tl.abs(peak).to(BITS, bitcast=True) >> MANTISSA
    exponent = tl.minimum(tl.maximum(exponent, 1), 2 * BIAS - 1)
    return (2 * BIAS - exponent << MANTISSA).to(peak.dtype, bitcast=True)


@triton.jit
def _scale_if_given(
    peaks: tl.tensor, peak_samples: tl.tuple, plane: tl.tensor, is_given: tl.tensor
) -> tl.tensor:
    """Return the factor for a level of the mask's pyramid. The upper ones are rescaled already."""
    return tl.where(is_given, _scale(peaks, peak_samples, plane), 1.0)


@triton.jit
def _rescaled(pixels: tl.tensor, mask_scale: tl.tensor, DTYPES: tl.constexpr) -> tl.tensor:
    """Return the product, made first since float32 may not hold the pixels."""
    pixels = pixels.to(tl.float64) if DTYPES.level.is_fp64() else widen(pixels)
    return as_level(pixels * mask_scale.to(pixels.dtype), DTYPES)


def rescaling(job: Job, input: str, peak: Tensor | None, *, has_pyramid: bool) -> Job:
    """Return the job with that input rescaled, if the mask has a peak for each loss."""
    return job if peak is None else _rescaling(job, input, peak.dtype, len(peak) > 1, has_pyramid)


@functools.cache
def _rescaling(job: Job, input: str, peak: torch.dtype, several: bool, has_pyramid: bool) -> Job:
    peaks = {"peaks": Pointer(peak, peak.itemsize), "peak_samples": SAMPLES if several else None}
    return replace(
        job,
        inputs={**job.inputs, input: replace(job.inputs[input], read=_rescaled)},
        parameters={**job.parameters, **peaks},
        per_plane={**job.per_plane, "mask_scale": _scale_if_given if has_pyramid else _scale},
    )


def peak_slots(script: Script, pyramid: Pyramid, peak: Tensor | None) -> dict[str, Any]:
    """Return the parameters by which the planes find their peak in the script's last tensor."""
    if peak is None or len(peak) == 1:
        return {"peaks": script.tensors[-1]}
    samples = script.constants(pyramid.keep_samples_apart(), len(peak))
    return {"peaks": script.tensors[-1], "peak_samples": samples}


def peak_or(stand_in: Tensor, peak: Tensor | None) -> Tensor:
    return stand_in if peak is None else peak.contiguous()
