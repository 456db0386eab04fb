"""Takes a program through the levels of its launch, and places its threads in each."""

import triton
import triton.language as tl

from ..stencil.registers import pick
from .geometry import Level, Operands, Place, Sizes
from .planes import make_strip, weight_of


@triton.jit
def _block(
    program: tl.tensor, level: tl.tensor, size: tl.tuple, sizes: Sizes, CONFIG: tl.constexpr
) -> tl.tuple:
    """A program's part of a level of ``size`` coarse rows and runs, in a multilevel launch.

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
    """A thread's plane, run and strip."""
    if not CONFIG.packed:
        channel, thread = thread % sizes.interleave, thread // sizes.interleave
    rest = thread // level.runs
    if sizes.images_per_mask is None:
        image, strip = rest // level.strips, rest % level.strips
    else:
        group = sizes.images_per_mask
        image = rest // group // level.strips * group + rest % group
        strip = rest // group % level.strips
    plane = image if CONFIG.packed else image * sizes.interleave + channel
    return plane * CONFIG.channels, thread % level.runs, strip


@triton.jit
def _level_at(turn: tl.tensor, program: tl.tensor, sizes: Sizes, CONFIG: tl.constexpr) -> Level:
    number = sizes.levels - 1 - turn if CONFIG.multilevel and CONFIG.ascends else turn
    height, width = (sizes.height - 1 >> number) + 1, (sizes.width - 1 >> number) + 1
    if CONFIG.aligned:  # this shows the compiler that rows are aligned, and where borders can lie
        width = width // (2 * CONFIG.pixels) * (2 * CONFIG.pixels)
    coarse_height, coarse_width = height + 1 >> 1, width + 1 >> 1
    if CONFIG.aligned:
        coarse_width = coarse_width // CONFIG.pixels * CONFIG.pixels
    runs = tl.cdiv(coarse_width, CONFIG.pixels)
    if CONFIG.multilevel:
        size = coarse_height, runs
        first_row, stop_row, rows, program = _block(program, number, size, sizes, CONFIG)
    else:
        first_row, stop_row, rows = 0, coarse_height, sizes.rows
    strips = tl.cdiv(stop_row - first_row, rows)
    per_image = sizes.interleave * runs * strips
    span = sizes.images_per_program * per_image if CONFIG.multilevel else CONFIG.threads
    start = program.to(CONFIG.index) * span
    stop = tl.minimum(sizes.images * per_image - start, span) + start
    sides = height, width, coarse_height, coarse_width
    return Level(number, *sides, runs, strips, first_row, stop_row, rows, start, stop)


@triton.jit
def _place_threads(level: Level, done: tl.tensor, sizes: Sizes, CONFIG: tl.constexpr) -> Place:
    """For the round that follows ``done`` of the program's threads."""
    thread = level.start + done + tl.arange(0, CONFIG.threads)[:, None]
    # Spare threads repeat the last one's place, so their loads need no mask.
    last = level.stop - 1
    plane, run, strip = _position(tl.minimum(thread, last), level, sizes, CONFIG)
    end = tl.minimum(2 * level.stop_row, level.height)
    column, row = run * CONFIG.pixels, level.first_row + strip * level.rows
    if CONFIG.packed and not CONFIG.aligned:
        column = tl.minimum(column, level.coarse_width - CONFIG.pixels)
    return Place(thread, plane, column, row, level.rows, end, thread < level.stop)


@triton.jit
def _store_sum(sums: tl.tuple, number: tl.tensor, terms: tl.tensor) -> None:
    tl.store(pick(sums, number) + tl.program_id(0), tl.sum(tl.sum(terms, 1), 0))


@triton.jit
def run_levels(
    operands: Operands,
    sizes: Sizes,
    CONFIG: tl.constexpr,
    STRIP: tl.constexpr,
    EPILOGUE: tl.constexpr,
    first_program: tl.tensor = 0,
) -> None:
    """The one loop over levels. STRIP has the arguments of `walk`, and with sums its results."""
    total = tl.zeros((CONFIG.threads, 1), CONFIG.level)
    # Loops of one round cost nothing, since the compiler removes them.
    for turn in range(sizes.levels if CONFIG.multilevel else 1):
        level = _level_at(turn, tl.program_id(0) - first_program, sizes, CONFIG)
        terms, masks = tl.zeros_like(total), tl.zeros_like(total)
        for done in range(0, level.stop - level.start if CONFIG.multilevel else 1, CONFIG.threads):
            place = _place_threads(level, done, sizes, CONFIG)
            sums = make_strip(operands, sizes, level, place, CONFIG, STRIP, EPILOGUE)
            if CONFIG.sums_by == "launch":
                total += weight_of(operands, level).to(CONFIG.level) * sums[0]
            elif CONFIG.sums_by == "level":
                terms, masks = terms + sums[0], masks + sums[1]
            elif CONFIG.sums_by == "thread":
                tl.store(pick(operands.sums, level.number) + place.thread, sums[0], place.active)
                if operands.mask_sums is not None:
                    target = pick(operands.mask_sums, level.number) + place.thread
                    tl.store(target, sums[1], place.active)
        if CONFIG.sums_by == "level":
            _store_sum(operands.sums, level.number, terms)
            _store_sum(operands.mask_sums, level.number, masks)
        if CONFIG.multilevel:
            tl.debug_barrier()  # the next level reads what other threads of this program stored
    if CONFIG.sums_by == "launch":
        _store_sum(operands.sums, 0, total)


@triton.jit(repr=lambda kernel: kernel.constants["CONFIG"].name.value)
def level_kernel(
    operands: Operands,
    sizes: Sizes,
    CONFIG: tl.constexpr,
    STRIP: tl.constexpr,
    EPILOGUE: tl.constexpr,
) -> None:
    run_levels(operands, sizes, CONFIG, STRIP, EPILOGUE)
