"""Takes a program through the levels of its launch, and places its lanes in each."""

import triton
import triton.language as tl

from .geometry import Level, Place, Plane, Sizes
from .walk import walk


@triton.jit
def pick(items: tl.tuple, index: tl.tensor) -> tl.tensor:
    item = items[0]
    for i in tl.static_range(1, len(items)):
        item = tl.where(index == i, items[i], item)
    return item


@triton.jit
def _share(
    level: tl.tensor, coarse_height: tl.tensor, runs: tl.tensor, sizes: Sizes, WALK: tl.constexpr
) -> tl.tuple:
    """A program's part of a shared level: its first and stop coarse rows, the rows in a strip, and
    its index among the programs that have those rows."""
    first, stop, index = coarse_height * 0, coarse_height, tl.program_id(0).to(WALK.index)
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
    lane: tl.tensor, runs: tl.tensor, strips: tl.tensor, sizes: Sizes, WALK: tl.constexpr
) -> tl.tuple:
    """A lane's plane, run and strip."""
    if WALK.aligned:
        plane = lane // runs // strips * WALK.channels
    else:
        channel, lane = lane % sizes.interleave, lane // sizes.interleave
        plane = lane // runs // strips * sizes.interleave + channel
    return plane, lane % runs, lane // runs % strips


@triton.jit
def _dense_plane(
    image: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    sizes: Sizes,
    place: Place,
    WALK: tl.constexpr,
) -> Plane:
    inner = WALK.channels if WALK.aligned else sizes.inner
    rest, row_length = place.plane // inner, width * inner
    start = (rest + rest // sizes.middle * (height - 1) * sizes.middle) * row_length
    if not WALK.aligned:
        start += place.plane - rest * inner
    return Plane(image + start, height, width, sizes.middle * row_length, sizes.inner)


@triton.jit
def _strided_plane(
    image: tl.tensor, view: tl.tuple, batch: tl.tuple, sizes: Sizes, place: Place
) -> Plane:
    """``view`` has the strides of a row, a pixel, and each axis of the ``batch``."""
    rest = place.plane
    for axis in tl.static_range(len(batch) - 1):
        image += rest % batch[axis] * view[2 + axis]
        rest //= batch[axis]
    return Plane(image + rest * view[len(view) - 1], sizes.height, sizes.width, view[0], view[1])


@triton.jit
def _decimated(finest: Plane, level: Level) -> Plane:
    strides = finest.row_stride << level.number, finest.pixel_stride << level.number
    return Plane(finest.origin, level.height, level.width, strides[0], strides[1])


@triton.jit
def _either(condition: tl.tensor, a: Plane, b: Plane) -> Plane:
    return Plane(
        tl.where(condition, a.origin, b.origin),
        b.height,
        b.width,
        tl.where(condition, a.row_stride, b.row_stride),
        tl.where(condition, a.pixel_stride, b.pixel_stride),
    )


@triton.jit
def level_at(turn: tl.tensor, sizes: Sizes, WALK: tl.constexpr) -> Level:
    number = sizes.levels - 1 - turn if WALK.shared and WALK.ascends else turn
    height, width = (sizes.height - 1 >> number) + 1, (sizes.width - 1 >> number) + 1
    if WALK.aligned:  # this shows the compiler that rows are aligned, and where borders can lie
        width = width // (2 * WALK.pixels) * (2 * WALK.pixels)
    coarse_height, coarse_width = height + 1 >> 1, width + 1 >> 1
    if WALK.aligned:
        coarse_width = coarse_width // WALK.pixels * WALK.pixels
    runs = tl.cdiv(coarse_width, WALK.pixels)
    if WALK.shared:
        first_row, stop_row, rows, program = _share(number, coarse_height, runs, sizes, WALK)
    else:
        first_row, stop_row, rows, program = 0, coarse_height, sizes.rows, tl.program_id(0)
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
def place_lanes(level: Level, done: tl.tensor, sizes: Sizes, WALK: tl.constexpr) -> Place:
    """For the round that follows ``done`` of the program's lanes."""
    lane = level.start + done + tl.arange(0, WALK.lanes)[:, None]
    # Spare lanes repeat the last one's place, so their loads need no mask.
    last = level.stop - 1
    plane, run, strip = _position(tl.minimum(lane, last), level.runs, level.strips, sizes, WALK)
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
    height, width = level.height, level.width
    fine = _either(
        (level.number == 0) & (sizes.strided != 0),
        _strided_plane(fines[0], views[0], batch, sizes, place),
        _dense_plane(pick(fines, level.number), height, width, sizes, place, WALK),
    )
    coarse = _dense_plane(
        pick(coarses, level.number), level.coarse_height, level.coarse_width, sizes, place, WALK
    )
    is_top = level.number == sizes.top if WALK.tops else None
    if WALK.tops and WALK.ascends:  # any element stands in for a level that is not there
        coarse = _either(is_top, Plane(coarses[0], 1, 1, 0, 0), coarse)
    out = _dense_plane(pick(outs, level.number), height, width, sizes, place, WALK)
    if target is not None:
        target = _strided_plane(target, views[1], batch, sizes, place)
    if mask is not None:
        mask = _decimated(_strided_plane(mask, views[len(views) - 1], batch, sizes, place), level)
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
) -> None:
    """A kernel that has more to do for each level or round writes these loops itself."""
    # Loops of one round cost nothing, since the compiler removes them.
    for turn in range(sizes.levels if WALK.shared else 1):
        level = level_at(turn, sizes, WALK)
        for done in range(0, level.stop - level.start if WALK.shared else 1, WALK.lanes):
            place = place_lanes(level, done, sizes, WALK)
            walk_round(fines, coarses, outs, sizes, batch, views, level, place, FINISH, WALK)
        end_level(WALK)
