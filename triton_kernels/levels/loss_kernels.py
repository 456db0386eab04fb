"""The kernels of the loss. ``loss_planners.py`` says how they work together."""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from ..pyramid.registers import pick
from .geometry import Sizes
from .passes import end_level, level_at, place_lanes, walk_round

_SUMS_AT_ONCE = tl.constexpr(2048)


class Samples(NamedTuple):
    """The first axis, where each of its entries has a loss of its own."""

    step: Any  # in planes
    length: Any
    scale_stride: Any


@triton.jit
def _number(x: tl.tensor, DTYPE: tl.constexpr) -> tl.tensor:
    return tl.full((), x, tl.float64).to(DTYPE)


@triton.jit
def _sum_of_lanes(x: tl.tensor) -> tl.tensor:
    return tl.sum(tl.sum(x, 1), 0)


@triton.jit
def laplacian_loss_levels(
    fines: tl.tuple,
    coarses: tl.tuple,
    outs: tl.tuple,
    weights: tl.tuple,
    sums: tl.tensor,
    target: tl.tensor,
    eps_squared: tl.tensor,
    sizes: Sizes,
    batch: tl.tuple,
    views: tl.tuple,
    WALK: tl.constexpr,
    PENALTY: tl.constexpr,
) -> None:
    """Store the penalty's derivatives, and each program's share of the loss."""
    LEVEL: tl.constexpr = coarses[0].dtype.element_ty
    total = tl.zeros((WALK.lanes, 1), LEVEL)
    weights = [_number(x, LEVEL) for x in weights]
    options = None if eps_squared is None else (_number(eps_squared, LEVEL),)
    for turn in range(sizes.levels if WALK.shared else 1):
        level = level_at(turn, sizes, WALK)
        weight = pick(weights, level.number)
        for done in range(0, level.stop - level.start if WALK.shared else 1, WALK.lanes):
            place = place_lanes(level, done, sizes, WALK)
            data = fines, coarses, outs, sizes, batch, views, level, place
            total += weight * walk_round(*data, PENALTY, WALK, target, options=options)[0]
        end_level(WALK)
    tl.store(sums + tl.program_id(0), _sum_of_lanes(total))


@triton.jit
def laplacian_loss_total(loss: tl.tensor, sums: tl.tensor, count: tl.tensor) -> None:
    """One program adds the sums in a fixed order, which atomics would not keep."""
    total = tl.zeros((_SUMS_AT_ONCE,), tl.float64)
    for start in range(0, count, _SUMS_AT_ONCE):
        index = start + tl.arange(0, _SUMS_AT_ONCE)
        total += tl.load(sums + index, index < count, 0.0).to(tl.float64)
    tl.store(loss, tl.sum(total, 0).to(loss.dtype.element_ty))


@triton.jit
def laplacian_loss_level_sums(
    fines: tl.tuple,
    coarses: tl.tuple,
    outs: tl.tuple,
    sums: tl.tuple,
    mask_sums: tl.tuple,
    target: tl.tensor,
    mask: tl.tensor,
    eps_squared: tl.tensor,
    sizes: Sizes,
    batch: tl.tuple,
    views: tl.tuple,
    WALK: tl.constexpr,
    PENALTY: tl.constexpr,
    PER_SAMPLE: tl.constexpr,
) -> None:
    """Store the penalty's derivatives, and for each level the sums of the penalty and the mask.

    Each program stores its own. A program may span several samples, so for those each lane does.
    """
    LEVEL: tl.constexpr = coarses[0].dtype.element_ty
    options = None if eps_squared is None else (_number(eps_squared, LEVEL),)
    for turn in range(sizes.levels if WALK.shared else 1):
        level = level_at(turn, sizes, WALK)
        total, mask_total = tl.zeros((WALK.lanes, 1), LEVEL), tl.zeros((WALK.lanes, 1), LEVEL)
        for done in range(0, level.stop - level.start if WALK.shared else 1, WALK.lanes):
            place = place_lanes(level, done, sizes, WALK)
            data = fines, coarses, outs, sizes, batch, views, level, place
            terms, masks = walk_round(*data, PENALTY, WALK, target, mask, options=options)
            if PER_SAMPLE:
                tl.store(pick(sums, level.number) + place.lane, terms, place.active)
                if mask is not None:
                    tl.store(pick(mask_sums, level.number) + place.lane, masks, place.active)
            else:
                total, mask_total = total + terms, mask_total + masks
        if not PER_SAMPLE:
            tl.store(pick(sums, level.number) + tl.program_id(0), _sum_of_lanes(total))
            tl.store(pick(mask_sums, level.number) + tl.program_id(0), _sum_of_lanes(mask_total))
        end_level(WALK)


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
    weights = [_number(x, tl.float64) for x in weights]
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
            reciprocal = tl.where(mask_sum == 0, 0.0, 1 / mask_sum)
            tl.store(pick(reciprocals, level) + own, reciprocal.to(LEVEL))
            term *= reciprocal
        total += term
    tl.store(loss + own, total.to(LEVEL))


@triton.jit
def _gradient(
    derivative: tl.tensor,
    spread: tl.tensor,
    weight: tl.tensor,
    options: tl.tuple,
    LEVEL: tl.constexpr,
    OUT: tl.constexpr,
) -> tl.tuple:
    gradient = tl.fma(derivative, weight, spread)
    if options is not None:
        gradient *= options[0]
    return gradient.to(OUT), 0


@triton.jit
def laplacian_loss_gradient(
    fines: tl.tuple,
    coarses: tl.tuple,
    outs: tl.tuple,
    weights: tl.tuple,
    reciprocals: tl.tuple,
    mask: tl.tensor,
    samples: Samples,
    scale: tl.tensor,
    loss: tl.tensor,
    sums: tl.tensor,
    count: tl.tensor,
    sizes: Sizes,
    batch: tl.tuple,
    views: tl.tuple,
    WALK: tl.constexpr,
) -> None:
    """The gradient of a Gaussian level, from its band's derivatives and the next level's gradient.

    Backward gives a ``scale``. Forward may have one launch add up the loss too, to save another.
    """
    LEVEL: tl.constexpr = coarses[0].dtype.element_ty
    if scale is None and reciprocals is None:  # noqa: SIM102, since this is tested when compiling
        if (tl.program_id(0) == 0) & (count > 0):
            laplacian_loss_total(loss, sums, count)
    if fines[0].dtype.element_ty.is_int():  # signs are loaded doubled
        weights = [_number(x, tl.float64) / 2 for x in weights]
    common = (tl.load(scale),) if scale is not None and samples is None else None
    weights = [_number(x, LEVEL) for x in weights]
    for turn in range(sizes.levels if WALK.shared else 1):
        level = level_at(turn, sizes, WALK)
        weight = pick(weights, level.number)
        for done in range(0, level.stop - level.start if WALK.shared else 1, WALK.lanes):
            place = place_lanes(level, done, sizes, WALK)
            sample = 0 if samples is None else place.plane // samples.step % samples.length
            share = weight
            if reciprocals is not None:
                share *= tl.load(pick(reciprocals, level.number) + sample)
            options = common
            if scale is not None and samples is not None:
                options = (tl.load(scale + sample * samples.scale_stride),)
            data = fines, coarses, outs, sizes, batch, views, level, place
            walk_round(*data, _gradient, WALK, None, mask, share, options)
        end_level(WALK)
