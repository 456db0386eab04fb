"""The ascents of the blends. ``blend_planners.py`` says what they are given.

A stack has any number of layers, so, unlike `walk`, these keep no rows from step to step.
Each step reads its three coarse rows again, from the cache. Values are one tuple: the pieces of
fine row ``2 * row``, and then those of the next.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from ..casts import convert
from ..pyramid.registers import differences, pick, products, sums
from . import planes, steps
from .geometry import Level, Place, Plane, Sizes
from .passes import end_level, level_at, place_lanes
from .rows import store_run


class Layers(NamedTuple):
    """How many a stack has, and the strides from one to the next."""

    length: Any
    fine: Any
    coarse: Any
    mask: Any


@triton.jit
def _own(
    plane: Plane, row: tl.tensor, place: Place, LEVEL: tl.constexpr, WALK: tl.constexpr
) -> tl.tuple:
    even, odd = steps.load_own(plane, None, None, row, 2 * place.column, LEVEL, WALK)
    return even + odd


@triton.jit
def _expanded(
    coarse: Plane, fine: Plane, row: tl.tensor, place: Place, is_top: tl.tensor, WALK: tl.constexpr
) -> tl.tuple:
    three: tl.tuple = ()
    for i in tl.static_range(-1, 2):
        values = steps.load_coarse(coarse, row + i, place, WALK)
        three = three + (steps.expand_along(values, fine, coarse, place, WALK),)
    even, odd = steps.expand_across(three, row, fine, coarse, WALK)
    pieces = even + odd
    if WALK.tops:
        pieces = [tl.where(is_top, 0, x) for x in pieces]
    return pieces


@triton.jit
def _shifted(plane: Plane, distance: tl.tensor) -> Plane:
    strides = plane.row_stride, plane.pixel_stride
    return Plane(plane.origin + distance, plane.height, plane.width, strides[0], strides[1])


@triton.jit
def _quotient(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """A GPU's float32 division can be two units off in the last place, so its remainder mends it.

    `tl.div_rn` would branch, and on Triton 3.5 take a subnormal divisor for zero.
    """
    rough = a / b
    mended = rough + tl.fma(-rough, b, a) / b
    return tl.where(mended == mended, mended, rough)  # an infinity has no remainder


@triton.jit
def _mean_band(
    fine: Plane,
    coarse: Plane,
    mask: Plane,
    layers: Layers,
    row: tl.tensor,
    place: Place,
    is_top: tl.tensor,
    WALK: tl.constexpr,
) -> tl.tuple:
    LEVEL: tl.constexpr = coarse.origin.dtype.element_ty
    PIECE: tl.constexpr = 2 * WALK.pixels if WALK.aligned else 1
    COUNT: tl.constexpr = 4 * WALK.pixels * WALK.channels // PIECE
    terms = steps.zeros(COUNT, PIECE, LEVEL, WALK)
    # A lane's channels share their weights, so these are summed as one channel.
    totals = steps.zeros(4 * WALK.pixels, 1, LEVEL, WALK)
    for layer in range(layers.length):
        own = _own(_shifted(fine, layer * layers.fine), row, place, LEVEL, WALK)
        weights = steps.load_mask_pixels(
            _shifted(mask, layer * layers.mask), row, 2 * place.column, LEVEL, WALK
        )
        up = _expanded(_shifted(coarse, layer * layers.coarse), fine, row, place, is_top, WALK)
        terms = sums(terms, products(differences(own, up), steps.for_each_channel(weights, WALK)))
        totals = sums(totals, weights)
    divisors = steps.for_each_channel(totals, WALK)
    means: tl.tuple = ()
    for i in tl.static_range(COUNT):
        means = means + (tl.where(divisors[i] == 0, 0, _quotient(terms[i], divisors[i])),)
    return means


@triton.jit
def _layers(
    view: tl.tuple,
    mask_view: tl.tuple,
    batch: tl.tuple,
    sizes: Sizes,
    level: Level,
    WALK: tl.constexpr,
) -> Layers:
    """They are the last axis of the batch."""
    count = sizes.images * sizes.interleave * WALK.channels  # of planes in a layer
    fine = count * level.height * level.width
    fine = tl.where(planes.is_strided(level, sizes), view[len(view) - 1], fine)
    coarse = count * level.coarse_height * level.coarse_width
    if WALK.tops:
        coarse = tl.where(level.number == sizes.top, 0, coarse)
    return Layers(batch[len(batch) - 1], fine, coarse, mask_view[len(mask_view) - 1])


@triton.jit
def _mask_view(views: tl.tuple, level: Level) -> tl.tuple:
    """That level's, from one for each slot."""
    view: tl.tuple = ()
    for i in tl.static_range(len(views[0])):
        view = view + (pick([x[i] for x in views], level.number),)
    return view


@triton.jit
def _store(out: Plane, row: tl.tensor, place: Place, pieces: tl.tuple, WALK: tl.constexpr) -> None:
    COUNT: tl.constexpr = len(pieces) // 2
    for i in tl.static_range(2):
        inside = place.active & (2 * row + i < place.stop_row)
        run = pieces[i * COUNT : (i + 1) * COUNT]
        store_run(out, 2 * row + i, 2 * place.column, inside, run, WALK)


@triton.jit
def _ascend(
    fines: tl.tuple,
    coarses: tl.tuple,
    masks: tl.tuple,
    mixes: tl.tuple,
    outs: tl.tuple,
    target: tl.tensor,
    siblings: tl.tensor,
    sizes: Sizes,
    batch: tl.tuple,
    views: tl.tuple,
    WALK: tl.constexpr,
    MERGES: tl.constexpr,
) -> None:
    """Store the weighted band plus the next level's result, ``mixes``, expanded.

    With a ``target``, the band is that of ``fine - target``, and the sum is taken from ``fine``.
    """
    LEVEL: tl.constexpr = coarses[0].dtype.element_ty
    OUT: tl.constexpr = outs[0].dtype.element_ty
    for turn in range(sizes.levels if WALK.shared else 1):
        level = level_at(turn, sizes, WALK)
        is_top = level.number == sizes.top if WALK.tops else None
        mask_view = _mask_view(views[len(views) - len(masks) : len(views)], level)
        for done in range(0, level.stop - level.start if WALK.shared else 1, WALK.lanes):
            place = place_lanes(level, done, sizes, WALK, siblings)
            fine = planes.fine(fines, views[0], batch, sizes, level, place, WALK)
            coarse = planes.coarse(coarses, sizes, level, place, WALK)
            mask = planes.strided(pick(masks, level.number), mask_view, batch, level, place)
            mix = planes.coarse(mixes, sizes, level, place, WALK)
            out = planes.dense(
                pick(outs, level.number), level.height, level.width, sizes, place, WALK
            )
            for step in range(place.rows):
                row = place.row + step
                if MERGES:
                    layers = _layers(views[0], mask_view, batch, sizes, level, WALK)
                    band = _mean_band(fine, coarse, mask, layers, row, place, is_top, WALK)
                else:
                    base = _own(fine, row, place, LEVEL, WALK)
                    band = base
                    if target is not None:
                        other = planes.strided(target, views[1], batch, level, place)
                        band = differences(base, _own(other, row, place, LEVEL, WALK))
                    weights = steps.load_mask_pixels(mask, row, 2 * place.column, LEVEL, WALK)
                    band = differences(band, _expanded(coarse, fine, row, place, is_top, WALK))
                    band = products(band, steps.for_each_channel(weights, WALK))
                pieces = sums(band, _expanded(mix, fine, row, place, is_top, WALK))
                if target is not None:
                    pieces = differences(base, pieces)
                _store(out, row, place, [convert(x, OUT) for x in pieces], WALK)
        end_level(WALK)


@triton.jit
def blend_levels(
    fines: tl.tuple,
    coarses: tl.tuple,
    masks: tl.tuple,
    mixes: tl.tuple,
    outs: tl.tuple,
    target: tl.tensor,
    siblings: tl.tensor,
    sizes: Sizes,
    batch: tl.tuple,
    views: tl.tuple,
    WALK: tl.constexpr,
) -> None:
    data = fines, coarses, masks, mixes, outs
    _ascend(*data, target, siblings, sizes, batch, views, WALK, MERGES=False)


@triton.jit
def blend_stack_levels(
    fines: tl.tuple,
    coarses: tl.tuple,
    masks: tl.tuple,
    mixes: tl.tuple,
    outs: tl.tuple,
    target: tl.tensor,
    siblings: tl.tensor,
    sizes: Sizes,
    batch: tl.tuple,
    views: tl.tuple,
    WALK: tl.constexpr,
) -> None:
    data = fines, coarses, masks, mixes, outs
    _ascend(*data, target, siblings, sizes, batch, views, WALK, MERGES=True)
