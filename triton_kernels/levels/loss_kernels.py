"""The kernels of the loss. ``loss.py`` says how they work together.

A descent's epilogue is a penalty, which gives its derivative and its value. A pixel whose mask is
zero counts for nothing, even if its band is not finite. A job of means leaves it to the ascent to
multiply the derivatives by the mask.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from ..._core.penalties import LEAST_MASK_SUM
from ..stencil.registers import pick
from .geometry import Operands, Sizes, Work
from .loop import run_levels
from .planes import sample_of
from .walk import walk

_SUMS_AT_ONCE = tl.constexpr(2048)
_LEAST_MASK_SUM = tl.constexpr(LEAST_MASK_SUM)


@triton.jit
def _band(fine: tl.tensor, up: tl.tensor, mask: tl.tensor, CONFIG: tl.constexpr) -> tl.tensor:
    band = fine - up if mask is None else tl.where(mask != 0, fine - up, 0.0)
    return tl.where(mask < 0, float("nan"), band) if CONFIG.means else band


@triton.jit
def _masked(x: tl.tensor, mask: tl.tensor) -> tl.tensor:
    return x if mask is None else x * mask


@triton.jit
def _l1(
    fine: tl.tensor, up: tl.tensor, mask: tl.tensor, options: tl.tuple, CONFIG: tl.constexpr
) -> tl.tuple:
    """Signs fit a byte, so the ascent multiplies them by the mask, unless that is bool."""
    band = _band(fine, up, mask, CONFIG)
    return tl.where(band > 0, 1, tl.where(band < 0, -1, 0)), _masked(tl.abs(band), mask)


@triton.jit
def _l2(
    fine: tl.tensor, up: tl.tensor, mask: tl.tensor, options: tl.tuple, CONFIG: tl.constexpr
) -> tl.tuple:
    band = _band(fine, up, mask, CONFIG)
    weighted = _masked(band, mask)
    return 2 * (band if CONFIG.means else weighted), band * weighted


@triton.jit
def _charbonnier(
    fine: tl.tensor, up: tl.tensor, mask: tl.tensor, eps_squared: tl.tensor, CONFIG: tl.constexpr
) -> tl.tuple:
    band = _band(fine, up, mask, CONFIG)
    square = band * band + tl.full((), eps_squared, tl.float64).to(CONFIG.level)
    root = tl.sqrt(square) if CONFIG.level.is_fp64() else tl.sqrt_rn(square)  # as torch rounds
    return band / root if CONFIG.means else _masked(band / root, mask), _masked(root, mask)


PENALTIES = {"l1": _l1, "l2": _l2, "charbonnier": _charbonnier}


@triton.jit
def laplacian_loss_total(loss: tl.tensor, sums: tl.tensor, count: tl.tensor) -> None:
    """One program adds the sums in a fixed order, which atomics would not keep."""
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


class Ascent(NamedTuple):
    """The options of an ascent, whose `extras` are the reciprocals of its masks' sums."""

    samples: Any  # where the first axis has a loss for each entry: its step in planes, its length
    scale: Any  # in backward, the loss's own gradient, and the stride of its samples
    total: (
        Any  # for forward to add up the loss too, which saves a launch: it, its sums, their count
    )


class _Factors(NamedTuple):
    weight: Any
    scale: Any


@triton.jit
def gradient(
    derivative: tl.tensor,
    spread: tl.tensor,
    mask: tl.tensor,
    factors: _Factors,
    CONFIG: tl.constexpr,
) -> tl.tuple:
    """That of a Gaussian level, from its band's derivatives and the next level's gradient."""
    total = tl.fma(derivative, factors.weight, spread)
    if CONFIG.means:
        total *= mask
    if factors.scale is not None:
        total *= factors.scale
    return tl.where(mask != 0, total, 0.0) if CONFIG.means else total, 0


@triton.jit
def gradient_strip(work: Work, own: Ascent, EPILOGUE: tl.constexpr, CONFIG: tl.constexpr) -> None:
    sample = sample_of(work.place, own.samples)
    weight = (work.weight / 2 if CONFIG.signs else work.weight).to(CONFIG.level)
    if work.extras is not None:
        weight *= tl.load(pick(work.extras, work.level.number) + sample)
    scale = None if own.scale is None else tl.load(own.scale[0] + sample * own.scale[1])
    walk(work, _Factors(weight, scale), EPILOGUE, CONFIG)


@triton.jit
def laplacian_loss_gradient(
    operands: Operands,
    sizes: Sizes,
    CONFIG: tl.constexpr,
    STRIP: tl.constexpr,
    EPILOGUE: tl.constexpr,
) -> None:
    if operands.options.total is not None and CONFIG.has_coarsest:  # noqa: SIM102, a constexpr
        if (tl.program_id(0) == 0) & (sizes.coarsest < sizes.levels):  # the ascent's first launch
            laplacian_loss_total(*operands.options.total)
    run_levels(operands, sizes, CONFIG, STRIP, EPILOGUE)
