"""The ascents of the blends, whose `extras` are the results of the coarse levels.

A stack has any number of layers, so, unlike `walk`, these keep no rows from step to step.
Each step reads its three coarse rows again, from the cache.
"""

import triton
import triton.language as tl

from ..casts import convert
from ..stencil.registers import differences, products, quotients, sums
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
def ascend(work: Work, options: None, BAND: tl.constexpr, CONFIG: tl.constexpr) -> None:
    """Store the weighted band plus the coarse level's result, expanded.

    With ``other``, the band is that of ``fine - other``, and the sum is taken from ``fine``.
    """
    result = planes.coarse_plane(work.extras, work.sizes, work.level, work.place, CONFIG)
    for step in range(work.place.rows):
        row = work.place.row + step
        pieces = sums(BAND(work, row, CONFIG), _expanded(work, result, row, CONFIG))
        if work.other is not None:  # the compiler merges these loads with the band's
            pieces = differences(steps.load_pair(work.fine, row, work.place, CONFIG), pieces)
        steps.store_pair(
            work.out, row, work.place, [convert(x, CONFIG.out) for x in pieces], CONFIG
        )


@triton.jit
def weighted_band(work: Work, row: tl.tensor, CONFIG: tl.constexpr) -> tl.tuple:
    fine = steps.load_fine_pair(work, row, CONFIG)
    weights = steps.load_mask_pair(work.mask, row, work.place, CONFIG)
    band = differences(fine, _expanded(work, work.coarse, row, CONFIG))
    return products(band, steps.for_each_channel(weights, CONFIG))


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
def mean_band(work: Work, row: tl.tensor, CONFIG: tl.constexpr) -> tl.tuple:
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
        terms = sums(terms, products(differences(own, up), steps.for_each_channel(weights, CONFIG)))
        totals = sums(totals, weights)
    return quotients(terms, steps.for_each_channel(totals, CONFIG))
