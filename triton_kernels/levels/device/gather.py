"""A way to make a strip that keeps no rows, and so can upsample any number of coarse inputs.

Each step reads its coarse rows again, from the cache.
"""

import triton
import triton.language as tl

from . import filters, rows
from .formulas import apply
from .records import Sizes, Work


@triton.jit
def load_at_fine_level(
    work: Work, row: tl.tensor, INPUT: tl.constexpr, CONFIG: tl.constexpr
) -> tl.tuple:
    """Return the pieces of a pair of fine rows. A coarse input is upsampled."""
    if INPUT.is_coarse:
        near: tl.tuple = ()
        for i in tl.static_range(-1, 1 + CONFIG.up_y.reach):
            values = rows.load_coarse(work, row + i, INPUT, CONFIG)
            near = near + (filters.upsample_x(values, work, CONFIG),)
        pieces = filters.upsample_y(near, row, work.level, CONFIG)
        pieces = filters.unless_coarsest(pieces, work.level, CONFIG)
    else:
        pieces = rows.load_pair(work, row, INPUT, CONFIG)
    return pieces


@triton.jit
def evaluate(
    work: Work, row: tl.tensor, known: tl.tuple, FORMULA: tl.constexpr, CONFIG: tl.constexpr
) -> tl.tuple:
    """Return a formula's result for a pair of fine rows, from the ``known`` runs and its inputs."""
    runs = [load_at_fine_level(work, row, x, CONFIG) for x in FORMULA.inputs]
    return apply(FORMULA, [x for x in known] + runs, work.per_plane)  # noqa: C416


@triton.jit
def gather(work: Work, sizes: Sizes, CONFIG: tl.constexpr) -> None:
    """Make a strip by the job's `emit` alone, which gets each coarse input upsampled."""
    EMIT: tl.constexpr = CONFIG.emit
    for step in range(work.place.rows):
        row = work.place.row + step
        rows.store_results(work, row, evaluate(work, row, (), EMIT, CONFIG), CONFIG)
