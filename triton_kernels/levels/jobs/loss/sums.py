"""Adds up the sums that the loss's descent has stored."""

import functools
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ....._core.penalties import LEAST_MASK_SUM
from ....launch import NUMBER, Index, Kernel, Launch, Pointer
from ....layout import index_type
from ....stencil.registers import pick
from ...planning import Sweep, split_of

_SUMS_AT_ONCE = tl.constexpr(2048)
_LEAST_MASK_SUM = tl.constexpr(LEAST_MASK_SUM)
_FEW_SUMS = 1024


@triton.jit
def laplacian_loss_total(loss: tl.tensor, sums: tl.tensor, count: tl.tensor) -> None:
    """Store the total of the sums, in a fixed order, which atomics would not keep."""
    total = tl.zeros((_SUMS_AT_ONCE,), tl.float64)
    for start in range(0, count, _SUMS_AT_ONCE):
        index = start + tl.arange(0, _SUMS_AT_ONCE)
        total += tl.load(sums + index, index < count, 0.0).to(tl.float64)
    tl.store(loss, tl.sum(total, 0).to(loss.dtype.element_ty))


@triton.jit
def laplacian_loss_means(
    loss: tl.tensor,
    sums: tl.tuple,
    mask_sums: tl.tuple,
    reciprocals: tl.tuple,
    weights: tl.tuple,
    counts: tl.tuple,
    spans: tl.tuple,
    losses: tl.tensor,
    TILE: tl.constexpr,
) -> None:
    """Each program makes one loss, and the reciprocals of its masks' sums, in a fixed order.

    A level has ``count`` sums for each loss. The losses take turns, with ``span`` sums at a time.
    """
    LEVEL: tl.constexpr = loss.dtype.element_ty
    own, total = tl.program_id(0), tl.zeros((), tl.float64)
    weights = [tl.full((), x, tl.float64) for x in weights]
    for level in range(len(sums)):
        count, span = pick(counts, level), pick(spans, level)
        terms, masks = tl.zeros((TILE,), tl.float64), tl.zeros((TILE,), tl.float64)
        for start in range(0, count, TILE):
            i = start + tl.arange(0, TILE)
            index = (i // span * losses + own) * span + i % span
            terms += tl.load(pick(sums, level) + index, i < count, 0.0).to(tl.float64)
            if mask_sums is not None:
                masks += tl.load(pick(mask_sums, level) + index, i < count, 0.0).to(tl.float64)
        term = pick(weights, level) * tl.sum(terms, 0)
        if mask_sums is not None:
            mask_sum = tl.sum(masks, 0)
            reciprocal = tl.where(tl.abs(mask_sum) < _LEAST_MASK_SUM, 0.0, 1 / mask_sum)
            tl.store(pick(reciprocals, level) + own, reciprocal.to(LEVEL))
            term *= reciprocal
        total += term
    tl.store(loss + own, total.to(LEVEL))


@functools.cache
def total_kernel(dtype: torch.dtype) -> Kernel:
    data: dict[str, Any] = {"loss": Pointer(dtype), "sums": Pointer(dtype), "count": Index()}
    return Kernel(laplacian_loss_total, 16, tl.int64, **data)


@functools.cache
def _means_kernel(dtype: torch.dtype, levels: int, masked: bool, few: bool, wide: bool) -> Kernel:
    """Return the kernel. With ``few`` sums for each loss, a program is one warp."""
    pointers, indices = (Pointer(dtype),) * levels, (Index(),) * levels
    return Kernel(
        laplacian_loss_means,
        1 if few else 16,
        index_type(wide=wide),
        loss=Pointer(dtype),
        sums=pointers,
        mask_sums=pointers if masked else None,
        reciprocals=pointers if masked else None,
        weights=(NUMBER,) * levels,
        counts=indices,
        spans=indices,
        losses=Index(),
        TILE=128 if few else 4096,
    )


def means_launch(
    loss: Tensor, descent: Sweep, lengths: list[int], step: int, masked: bool
) -> Launch:
    """Return the launch for ``lengths`` sums at each level, and samples ``step`` planes apart."""
    pyramid, losses, spans = descent.pyramid, loss.numel(), []
    for stage, launch in zip(descent.stages, descent.launches, strict=True):
        # Interleaved channels take turns thread by thread. Other planes have theirs together.
        takes_turns = step < split_of(launch)[0]
        for length in lengths[stage.levels.start : stage.levels.stop]:
            spans.append((step if takes_turns else step * length // pyramid.planes) or length)
    counts = [length // losses for length in lengths]
    kernel = _means_kernel(loss.dtype, len(counts), masked, max(counts) <= _FEW_SUMS, pyramid.wide)
    return Launch(kernel, losses, (*counts, *spans, losses))
