"""Declares the kernels of each form of the loss. An argument that is left out is None."""

import functools
from typing import Any

import torch
import triton.language as tl

from ..launch import Index, Kernel, Pointer, Scalar
from ..layout import index_type
from . import loss_kernels as kernels
from .choices import Job
from .penalties import PENALTIES

_NUMBER = Scalar(torch.float64)
_BOTH_WAYS: dict[str, Any] = {"shrinks": True, "expands": True, "longest_strip": 64}


@functools.cache
def descent(penalty: str, *, masked: bool, per_sample: bool) -> Job:
    by_level = masked or per_sample

    def declare(dtype: torch.dtype, slots: int) -> dict[str, Any]:
        sums = Pointer(dtype, dtype.itemsize)
        return {
            "weights": (_NUMBER,) * slots,
            "sums": (sums,) * slots if by_level else sums,
            "mask_sums": (sums,) * slots if masked else None,
            "eps_squared": _NUMBER if penalty == "charbonnier" else None,
            "PENALTY": PENALTIES[penalty],
            "PER_SAMPLE": per_sample,
        }

    function = kernels.laplacian_loss_level_sums if by_level else kernels.laplacian_loss_levels
    return Job(function, **_BOTH_WAYS, ascends=False, adjoint=False, declare=declare)


@functools.cache
def ascent(*, backward: bool, masked: bool, per_sample: bool) -> Job:
    def declare(dtype: torch.dtype, slots: int) -> dict[str, Any]:
        pointer = Pointer(dtype, dtype.itemsize)
        return {
            "weights": (_NUMBER,) * slots,
            "reciprocals": (pointer,) * slots if masked else None,
            "samples": kernels.Samples(Index(), Index(), Index()) if per_sample else None,
            "scale": pointer if backward else None,
            "loss": pointer,
            "sums": pointer,
            "count": Index(),
        }

    function = kernels.laplacian_loss_gradient
    return Job(function, **_BOTH_WAYS, ascends=True, adjoint=True, declare=declare)


@functools.cache
def total(dtype: torch.dtype) -> Kernel:
    data = {"loss": Pointer(dtype), "sums": Pointer(dtype), "count": Index()}
    return Kernel(kernels.laplacian_loss_total, 16, tl.int64, **data)


@functools.cache
def means(dtype: torch.dtype, levels: int, *, masked: bool, few: bool, wide: bool) -> Kernel:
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
