"""The kernels: they take a program through the levels of its launch, and place its threads in each.

Threads are numbered by interleaved channel, then run, then strip, then image. A large level takes a
launch of its own. Small levels go in one multilevel launch: each program then owns whole images,
and goes from level to level with a barrier between them. In an ascent, few images are cut into
blocks of rows as well. Each program then makes the few coarser rows that its block needs, and so
waits for no other.
"""

import triton
import triton.language as tl

from ...stencil.registers import pick, sums
from . import lanes, two_levels
from .formulas import call
from .planes import find_work, parameters_at
from .records import Level, Operands, Place, Sizes, Work
from .rows import zeros


@triton.jit
def _block(
    program: tl.tensor, level: tl.tensor, size: tl.tuple, sizes: Sizes, CONFIG: tl.constexpr
) -> tl.tuple:
    """Return a multilevel program's part of a level of ``size`` coarse rows and runs.

    That is its first and stop rows, the rows in a strip, and its index among those with these rows.
    """
    coarse_height, runs = size
    first, stop, index = coarse_height * 0, coarse_height, program.to(CONFIG.index)
    if CONFIG.ascends:
        blocks = tl.cdiv(sizes.height, 2 * sizes.rows)
        start, halo, index = index % blocks * sizes.rows, tl.minimum(level, 1), index // blocks
        # Blocks overlap above the finest level. Both programs store the same values there.
        first = tl.maximum((start >> level) - halo, 0)
        stop = tl.minimum((start + sizes.rows >> level) + 2 * halo, coarse_height)
    # The strips are as short as keeps all threads busy.
    across = sizes.images_per_program * sizes.interleave * runs
    room = tl.maximum(tl.full((), CONFIG.threads, CONFIG.index) // across, 1)
    return first, stop, tl.cdiv(stop - first, room), index


@triton.jit
def _position(thread: tl.tensor, level: Level, sizes: Sizes, CONFIG: tl.constexpr) -> tl.tuple:
    """Return a thread's plane, run and strip."""
    if not CONFIG.access.whole_pixels:
        channel, thread = thread % sizes.interleave, thread // sizes.interleave
    rest = thread // level.runs
    if sizes.sharers is None:
        image, strip = rest // level.strips, rest % level.strips
    else:
        group = sizes.sharers
        image = rest // group // level.strips * group + rest % group
        strip = rest // group % level.strips
    plane = image if CONFIG.access.whole_pixels else image * sizes.interleave + channel
    return plane * CONFIG.access.channels, thread % level.runs, strip


@triton.jit
def _level_at(turn: tl.tensor, program: tl.tensor, sizes: Sizes, CONFIG: tl.constexpr) -> Level:
    number = sizes.levels - 1 - turn if CONFIG.multilevel and CONFIG.ascends else turn
    height, width = (sizes.height - 1 >> number) + 1, (sizes.width - 1 >> number) + 1
    if CONFIG.access.whole_runs:  # this shows the compiler the alignment, and where borders lie
        width = width // (2 * CONFIG.pixels) * (2 * CONFIG.pixels)
    coarse_height, coarse_width = height + 1 >> 1, width + 1 >> 1
    if CONFIG.access.whole_runs:
        coarse_width = coarse_width // CONFIG.pixels * CONFIG.pixels
    runs = tl.cdiv(coarse_width, CONFIG.pixels)
    if CONFIG.multilevel:
        size = coarse_height, runs
        first_row, stop_row, rows, program = _block(program, number, size, sizes, CONFIG)
    else:
        first_row, stop_row, rows = 0, coarse_height, sizes.rows
    strips = tl.cdiv(stop_row - first_row, rows)
    per_image = sizes.interleave * runs * strips
    span = sizes.images_per_program * per_image if CONFIG.multilevel else CONFIG.span
    start = program.to(CONFIG.index) * span
    stop = tl.minimum(sizes.images * per_image - start, span) + start
    sides = height, width, coarse_height, coarse_width
    kind = (number == 0) & (sizes.is_given != 0), number == sizes.coarsest
    return Level(number, *kind, *sides, runs, strips, first_row, stop_row, rows, start, stop)


@triton.jit
def _place_threads(level: Level, done: tl.tensor, sizes: Sizes, CONFIG: tl.constexpr) -> Place:
    """Return the threads' places in the round that follows ``done`` of the program's threads."""
    # Spare threads repeat the nearest one's place, so their loads need no mask.
    if CONFIG.exchanges:
        number, is_own = lanes.numbered(CONFIG)
        thread, last = level.start + number, sizes.images * level.runs * level.strips - 1
        nearest, active = tl.maximum(tl.minimum(thread, last), 0), is_own & (thread <= last)
    else:
        thread = level.start + done + tl.arange(0, CONFIG.threads)[:, None]
        nearest, active = tl.minimum(thread, level.stop - 1), thread < level.stop
    plane, run, strip = _position(nearest, level, sizes, CONFIG)
    end = tl.minimum(2 * level.stop_row, level.height)
    first, row = run * CONFIG.pixels, level.first_row + strip * level.rows
    column = first
    if not (CONFIG.access.whole_runs or CONFIG.access.is_ragged):
        column = tl.minimum(column, level.coarse_width - CONFIG.pixels)
    return Place(thread, plane, column, first - column, row, level.rows, end, active)


@triton.jit
def _store_sums(operands: Operands, number: tl.tensor, totals: tl.tuple) -> None:
    for i in tl.static_range(len(totals)):
        tl.store(pick(operands.sums[i], number) + tl.program_id(0), tl.sum(tl.sum(totals[i], 1), 0))


@triton.jit
def _run_levels(operands: Operands, sizes: Sizes, program: tl.tensor, CONFIG: tl.constexpr) -> None:
    WEIGHT: tl.constexpr = CONFIG.sum_weight
    of_launch = zeros(len(CONFIG.sums), 1, CONFIG)
    # Loops of one round cost nothing, since the compiler removes them.
    for turn in range(sizes.levels if CONFIG.multilevel else 1):
        level = _level_at(turn, program, sizes, CONFIG)
        of_level = zeros(len(CONFIG.sums), 1, CONFIG)
        for done in range(0, level.stop - level.start if CONFIG.multilevel else 1, CONFIG.threads):
            place = _place_threads(level, done, sizes, CONFIG)
            own = CONFIG.strip(find_work(operands, sizes, level, place, CONFIG), sizes, CONFIG)
            if CONFIG.sums_per == "launch":
                weight = call(WEIGHT, (), parameters_at(operands, level.number))
                of_launch = sums(of_launch, [weight * x for x in own])
            elif CONFIG.sums_per == "level":
                of_level = sums(of_level, own)
            elif CONFIG.sums_per == "thread":
                for i in tl.static_range(len(own)):
                    target = pick(operands.sums[i], level.number) + place.thread
                    tl.store(target, own[i], place.active)
        if CONFIG.sums_per == "level":
            _store_sums(operands, level.number, of_level)
        if CONFIG.multilevel:
            tl.debug_barrier()  # the next level reads what other threads of this program stored
    if CONFIG.sums_per == "launch":
        _store_sums(operands, 0, of_launch)


@triton.jit(repr=lambda kernel: kernel.constants["CONFIG"].name.value)
def level_kernel(operands: Operands, sizes: Sizes, CONFIG: tl.constexpr) -> None:
    ONCE: tl.constexpr = CONFIG.once
    if ONCE.function is not None and CONFIG.has_coarsest:  # noqa: SIM102, a constexpr
        if (tl.program_id(0) == 0) & (sizes.coarsest < sizes.levels):
            call(ONCE, (), parameters_at(operands, 0))
    program = tl.program_id(0)
    if CONFIG.layers_take_turns:
        layers = sizes.batch[len(sizes.batch) - 1].to(tl.int32)
        program = program % layers * (tl.num_programs(0) // layers) + program // layers
    _run_levels(operands, sizes, program, CONFIG)


@triton.jit(repr=lambda kernel: kernel.constants["FIRST"].name.value.removesuffix("s") + "_pairs")
def pair_kernel(
    first: Operands,
    second: Operands,
    split: tl.tensor,
    first_sizes: Sizes,
    second_sizes: Sizes,
    FIRST: tl.constexpr,
    SECOND: tl.constexpr,
) -> None:
    """Run two launches in one. The programs from ``split`` on belong to the second."""
    if tl.program_id(0) < split:
        _run_levels(first, first_sizes, tl.program_id(0), FIRST)
    else:
        _run_levels(second, second_sizes, tl.program_id(0) - split, SECOND)


@triton.jit
def _on_level_0(operands: Operands, sizes: Sizes, upper: Place, CONFIG: tl.constexpr) -> Work:
    """Return the work of the threads that have those places on level 1."""
    level = _level_at(0, tl.program_id(0), sizes, CONFIG)
    column, row, rows = 2 * upper.column, 2 * upper.row, 2 * upper.rows
    place = Place(upper.thread, upper.plane, column, 0, row, rows, level.height, upper.active)
    work: Work = find_work(operands, sizes, level, place, CONFIG)
    return work


@triton.jit(repr=lambda kernel: kernel.constants["LOWER"].name.value + "_0_and_1")
def two_level_kernel(
    lower: Operands,
    upper: Operands,
    descent: Operands | None,
    lower_sizes: Sizes,
    upper_sizes: Sizes,
    descent_sizes: Sizes | None,
    LOWER: tl.constexpr,
    UPPER: tl.constexpr,
    DESCENT: tl.constexpr,
) -> None:
    """Run the launches of a job's levels 0 and 1 as one. An ascent may have a descent's too."""
    level = _level_at(0, tl.program_id(0), upper_sizes, UPPER)
    place = _place_threads(level, 0, upper_sizes, UPPER)
    of_upper = find_work(upper, upper_sizes, level, place, UPPER)
    of_lower = _on_level_0(lower, lower_sizes, place, LOWER)
    if not LOWER.ascends:
        two_levels.descend(of_lower, of_upper, LOWER, UPPER)
    elif DESCENT is None:
        two_levels.ascend(of_lower, of_upper, of_lower, LOWER, UPPER, DESCENT)
    else:
        of_descent = _on_level_0(descent, descent_sizes, place, DESCENT)
        two_levels.ascend(of_lower, of_upper, of_descent, LOWER, UPPER, DESCENT)
