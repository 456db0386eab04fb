"""The ascents of the blends, whose `extras` are the results of the coarse levels.

A stack has any number of layers, so, unlike `walk`, these keep no rows from step to step.
Each step reads its three coarse rows again, from the cache.
"""

import triton
import triton.language as tl

from ..casts import convert
from ..stencil.registers import differences, products, quotients, sums, unless_zero
from . import planes, steps, words
from .geometry import Operands, Plane, Sizes, Work
from .loop import run_levels
from .walk import walk


@triton.jit
def gaussian_level_pairs(
    first: Operands,
    second: Operands,
    split: tl.tensor,
    first_sizes: Sizes,
    second_sizes: Sizes,
    FIRST: tl.constexpr,
    SECOND: tl.constexpr,
) -> None:
    """Two launches of `gaussian_levels` in one. The programs from ``split`` on run the second."""
    if tl.program_id(0) < split:
        run_levels(first, first_sizes, FIRST, walk, None)
    else:
        run_levels(second, second_sizes, SECOND, walk, None, split)


@triton.jit
def _expanded(work: Work, coarse: Plane, row: tl.tensor, CONFIG: tl.constexpr) -> tl.tuple:
    three: tl.tuple = ()
    for i in tl.static_range(-1, 2):
        values = steps.load_coarse(coarse, row + i, work.place, CONFIG)
        three = three + (steps.expand_along(values, work.place, work.level, CONFIG),)
    return steps.unless_coarsest(steps.expand_across(three, row, work.level, CONFIG), work)


@triton.jit
def ascend(work: Work, options: None, LEVEL: tl.constexpr, CONFIG: tl.constexpr) -> None:
    """Store what LEVEL makes of each pair of rows, given the plane of the coarse level's result."""
    above = planes.coarse_plane(work.extras, work.sizes, work.level, work.place, CONFIG)
    for step in range(work.place.rows):
        row = work.place.row + step
        pieces = [convert(x, CONFIG.out) for x in LEVEL(work, row, above, CONFIG)]
        steps.store_pair(work.out, row, work.place, pieces, CONFIG)


@triton.jit
def blended_level(work: Work, row: tl.tensor, above: Plane, CONFIG: tl.constexpr) -> tl.tuple:
    """Return ``R[i]`` of ``_core/blends.py``, or at the level of the two images their blend."""
    place = work.place
    fine = steps.load_pair(work.fine, row, place, CONFIG)
    if work.other is not None:
        other = steps.load_pair(work.other, row, place, CONFIG)
    masks = steps.for_each_channel(steps.load_mask_pair(work.mask, row, place, CONFIG), CONFIG)
    weighted = products(_expanded(work, work.coarse, row, CONFIG), masks)
    correction = differences(_expanded(work, above, row, CONFIG), weighted)
    if work.usable is not None:
        usable = [steps.is_usable(x) for x in differences(fine, other)]
        steps.store_pair(work.usable, row, place, usable, CONFIG)
    if work.other is None:
        result = sums(products(fine, masks), correction)
    else:
        result = differences(_lerp(work, fine, other, masks, CONFIG), correction)
    return result


@triton.jit
def _lerp(work: Work, a: tl.tuple, b: tl.tuple, masks: tl.tuple, CONFIG: tl.constexpr) -> tl.tuple:
    """Return the mix of two images. Where the mask is 0 or 1, it is exactly that image."""
    results: tl.tuple = ()
    for i in tl.static_range(len(a)):
        if work.mask.origin.dtype.element_ty == tl.int1:
            mixed = tl.where(masks[i] != 0, b[i], a[i])
        else:
            mixed = a[i] - (a[i] - b[i]) * masks[i]
            if CONFIG.checks_difference:  # that of integers is exact
                mixed = tl.where(masks[i] == 0, a[i], tl.where(masks[i] == 1, b[i], mixed))
        results = results + (mixed,)
    return results


@triton.jit
def _shifted(plane: Plane, distance: tl.tensor) -> Plane:
    return Plane(plane.origin + distance, *plane[1:6])


@triton.jit
def _layer_strides(work: Work, CONFIG: tl.constexpr) -> tl.tuple:
    """Of the fine level, the coarse one and the mask. The layers are the last axis of the batch."""
    LAST: tl.constexpr = len(work.sizes.strides) - 1
    level = work.level
    count = work.sizes.images * work.sizes.interleave * CONFIG.channels  # of planes in a layer
    fine = count * level.height * level.width
    fine = tl.where(planes.is_strided(level, work.sizes), work.sizes.strides[LAST], fine)
    coarse = count * level.coarse_height * level.coarse_width
    if CONFIG.has_coarsest:
        coarse = tl.where(work.is_coarsest, 0, coarse)
    return fine, coarse, planes.mask_strides(work.sizes, level.number)[LAST]


@triton.jit
def merged_level(work: Work, row: tl.tensor, above: Plane, CONFIG: tl.constexpr) -> tl.tuple:
    """Return the weighted mean of the layers' bands, plus the coarse level's result, expanded."""
    PIECE: tl.constexpr = CONFIG.piece
    COUNT: tl.constexpr = 4 * CONFIG.pixels * CONFIG.channels // PIECE
    fine, coarse, mask = _layer_strides(work, CONFIG)
    place = work.place
    terms = steps.zeros(COUNT, PIECE, CONFIG)
    # A thread's channels share their weights, so these are summed as one channel.
    totals = steps.zeros(4 * CONFIG.pixels, 1, CONFIG)
    for layer in range(work.sizes.batch[len(work.sizes.batch) - 1]):
        image = words.with_tail(_shifted(work.fine, layer * fine), CONFIG)
        own = steps.load_pair(image, row, place, CONFIG)
        weights = steps.load_mask_pair(_shifted(work.mask, layer * mask), row, place, CONFIG)
        up = _expanded(work, _shifted(work.coarse, layer * coarse), row, CONFIG)
        bands, factors = differences(own, up), steps.for_each_channel(weights, CONFIG)
        if work.fine.origin.dtype.element_ty.is_floating():
            bands = unless_zero(bands, factors)
        terms, totals = sums(terms, products(bands, factors)), sums(totals, weights)
    means = quotients(terms, steps.for_each_channel(totals, CONFIG))
    return sums(means, _expanded(work, above, row, CONFIG))
