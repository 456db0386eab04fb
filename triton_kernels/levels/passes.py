"""Takes a program through the levels of its launch, and places its lanes in each."""

import triton
import triton.language as tl

from ..pyramid.registers import pick
from . import planes
from .geometry import Level, Place, Sizes
from .walk import walk


@triton.jit
def _share(
    program: tl.tensor,
    level: tl.tensor,
    coarse_height: tl.tensor,
    runs: tl.tensor,
    sizes: Sizes,
    WALK: tl.constexpr,
) -> tl.tuple:
    """A program's part of a shared level: its first and stop coarse rows, the rows in a strip, and
    its index among the programs that have those rows."""
    first, stop, index = coarse_height * 0, coarse_height, program.to(WALK.index)
    if WALK.ascends:
        slabs = tl.cdiv(sizes.height, 2 * sizes.rows)
        start, halo, index = index % slabs * sizes.rows, tl.minimum(level, 1), index // slabs
        # Slabs overlap above the finest level. Both programs store the same values there.
        first = tl.maximum((start >> level) - halo, 0)
        stop = tl.minimum((start + sizes.rows >> level) + 2 * halo, coarse_height)
    # The strips are as short as keeps all lanes busy.
    across = sizes.images_per_program * sizes.interleave * runs
    room = tl.maximum(tl.full((), WALK.lanes, WALK.index) // across, 1)
    return first, stop, tl.cdiv(stop - first, room), index


@triton.jit
def _position(
    lane: tl.tensor, level: Level, siblings: tl.tensor, sizes: Sizes, WALK: tl.constexpr
) -> tl.tuple:
    """A lane's plane, run and strip."""
    if not WALK.aligned:
        channel, lane = lane % sizes.interleave, lane // sizes.interleave
    rest = lane // level.runs
    if siblings is None or WALK.shared:
        image, strip = rest // level.strips, rest % level.strips
    else:
        image = rest // siblings // level.strips * siblings + rest % siblings
        strip = rest // siblings % level.strips
    plane = image * WALK.channels if WALK.aligned else image * sizes.interleave + channel
    return plane, lane % level.runs, strip


@triton.jit
def level_at(
    turn: tl.tensor, sizes: Sizes, WALK: tl.constexpr, first_program: tl.tensor = 0
) -> Level:
    program = tl.program_id(0) - first_program
    number = sizes.levels - 1 - turn if WALK.shared and WALK.ascends else turn
    height, width = (sizes.height - 1 >> number) + 1, (sizes.width - 1 >> number) + 1
    if WALK.aligned:  # this shows the compiler that rows are aligned, and where borders can lie
        width = width // (2 * WALK.pixels) * (2 * WALK.pixels)
    coarse_height, coarse_width = height + 1 >> 1, width + 1 >> 1
    if WALK.aligned:
        coarse_width = coarse_width // WALK.pixels * WALK.pixels
    runs = tl.cdiv(coarse_width, WALK.pixels)
    if WALK.shared:
        first_row, stop_row, rows, program = _share(
            program, number, coarse_height, runs, sizes, WALK
        )
    else:
        first_row, stop_row, rows = 0, coarse_height, sizes.rows
    strips = tl.cdiv(stop_row - first_row, rows)
    per_image = sizes.interleave * runs * strips
    span = sizes.images_per_program * per_image if WALK.shared else WALK.lanes
    start = program.to(WALK.index) * span
    stop = tl.minimum(sizes.images * per_image - start, span) + start
    return Level(
        number,
        height,
        width,
        coarse_height,
        coarse_width,
        runs,
        strips,
        first_row,
        stop_row,
        rows,
        start,
        stop,
    )


@triton.jit
def place_lanes(
    level: Level, done: tl.tensor, sizes: Sizes, WALK: tl.constexpr, siblings: tl.tensor = None
) -> Place:
    """For the round that follows ``done`` of the program's lanes.

    Given ``siblings``, that many images take turns strip by strip, to find their mask in the cache.
    """
    lane = level.start + done + tl.arange(0, WALK.lanes)[:, None]
    # Spare lanes repeat the last one's place, so their loads need no mask.
    last = level.stop - 1
    plane, run, strip = _position(tl.minimum(lane, last), level, siblings, sizes, WALK)
    end = tl.minimum(2 * level.stop_row, level.height)
    column, row = run * WALK.pixels, level.first_row + strip * level.rows
    return Place(lane, plane, column, row, level.rows, end, lane < level.stop)


@triton.jit
def walk_round(
    fines: tl.tuple,
    coarses: tl.tuple,
    outs: tl.tuple,
    sizes: Sizes,
    batch: tl.tuple,
    views: tl.tuple,
    level: Level,
    place: Place,
    FINISH: tl.constexpr,
    WALK: tl.constexpr,
    target: tl.tensor = None,
    mask: tl.tensor = None,
    weight: tl.tensor = None,
    options: tl.tuple = None,
) -> tl.tuple:
    """Find each lane's planes, and `walk` them.

    The first three arguments have an entry for each level, finest first. ``views`` has that of the
    finest level, then those of ``target`` and ``mask``, if they are given.
    """
    fine = planes.fine(fines, views[0], batch, sizes, level, place, WALK)
    coarse = planes.coarse(coarses, sizes, level, place, WALK)
    out = planes.dense(pick(outs, level.number), level.height, level.width, sizes, place, WALK)
    is_top = level.number == sizes.top if WALK.tops else None
    if target is not None:
        target = planes.strided(target, views[1], batch, sizes, place)
    if mask is not None:
        finest = planes.strided(mask, views[len(views) - 1], batch, sizes, place)
        mask = planes.decimated(finest, level)
    return walk(fine, target, mask, coarse, out, place, is_top, weight, options, FINISH, WALK)


@triton.jit
def end_level(WALK: tl.constexpr) -> None:
    if WALK.shared:
        tl.debug_barrier()  # the next level reads what other lanes of this program stored


@triton.jit
def walk_levels(
    fines: tl.tuple,
    coarses: tl.tuple,
    outs: tl.tuple,
    sizes: Sizes,
    batch: tl.tuple,
    views: tl.tuple,
    FINISH: tl.constexpr,
    WALK: tl.constexpr,
    target: tl.tensor = None,
    first_program: tl.tensor = 0,
) -> None:
    """A kernel that has more to do for each level or round writes these loops itself."""
    # Loops of one round cost nothing, since the compiler removes them.
    for turn in range(sizes.levels if WALK.shared else 1):
        level = level_at(turn, sizes, WALK, first_program)
        for done in range(0, level.stop - level.start if WALK.shared else 1, WALK.lanes):
            place = place_lanes(level, done, sizes, WALK)
            walk_round(
                fines, coarses, outs, sizes, batch, views, level, place, FINISH, WALK, target
            )
        end_level(WALK)
