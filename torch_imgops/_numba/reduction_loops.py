"""The reductions. Terms are combined lane by lane into a line of totals, in a fixed order."""

from numba import float64, int64, types

from .compiling import Loop, helper
from .pointers import Pointer, at, load, locate, pointer, store
from .tables import LANES, ROUND, Runs
from .vectors import DType, Vector, distance, each_channel, full, to

_THIRD = ROUND // 3  # the lanes of each of a round's vectors
_DOUBLE_WIDTH = {types.uint8: types.uint16, types.uint16: types.uint32}


@helper
def read_table(address: int) -> tuple[Runs, Pointer, Pointer]:
    x = pointer(address, int64)
    runs = Runs(x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7], x[8], x[9])
    return runs, at(x, 10), at(x, 11 + 4 * x[10])


@helper
def combined(totals: Vector, terms: Vector, is_max: bool, is_min: bool) -> Vector:
    return max(totals, terms) if is_max else min(totals, terms) if is_min else totals + terms


def reduction(
    how: str,
    operands: int,
    result: DType,
    source: DType,
    unsigned: DType,
    total: DType,
    identity: float,
    high: int,
    averages: bool,
    depth: int,
) -> Loop:
    """Return the loop. A distance fits ``unsigned``; a result saturates at ``high``, unless 0.

    ``depth`` adjacent terms of a kept run make one total, as a pixel's channels do. The loop makes
    a range of the kept entries, split after split.
    """
    is_max, is_min, saturates = how == "max", how == "min", high > 0
    is_float = source in types.real_domain
    compares, counts = operands > 1, operands > 2
    lanes = LANES * (4 if depth == 3 else depth)  # LLVM is quick only with powers of two
    partial = float64 if is_float else int64
    compared = source if is_float else total  # a bound may be -1
    # The rounds of one segment are so few that twice the bits of their terms hold their sum.
    subtotal = total if is_max or is_min or counts else _DOUBLE_WIDTH.get(unsigned, total)

    def fold(
        start: int,
        stop: int,
        scratch: int,
        table: int,
        out: int,
        partials: int,
        a: int,
        b: int,
        bound: float,
    ) -> None:
        runs, kept_axes, reduced_axes = read_table(table)
        line = pointer(scratch, total)
        for index in range(start, stop):
            part, entry = divmod(index, runs.kept)
            offsets, kept_segment = locate(kept_axes, entry), entry % runs.kept_segments
            width = min(
                runs.length - kept_segment * runs.segment, ROUND if runs.period else runs.segment
            )
            for i in range(0, width, LANES):
                store(line, i, None, full(identity, total, LANES))

            for step in range(part * runs.split, min((part + 1) * runs.split, runs.reduced)):
                steps = locate(reduced_axes, step)
                first = at(pointer(a, source), offsets[1] + steps[1])
                second = at(pointer(b, source), offsets[2] + steps[2])
                segment = kept_segment + step % runs.reduced_segments
                count, lane = min(runs.length - segment * runs.segment, runs.segment), 0
                # Whole rounds of a reduced run are combined in registers.
                whole = count - count % ROUND if depth == 1 and runs.period else 0
                if whole:
                    now = then = last = full(identity, subtotal, _THIRD)
                    for i in range(0, whole, _THIRD):
                        u = load(first, i, None, _THIRD)
                        if compares:
                            v = to(distance(u, load(second, i, None, _THIRD)), unsigned)
                        else:
                            v = u
                        if counts:
                            now = now + (to(v, compared) > bound)
                        else:
                            now = combined(now, v, is_max, is_min)
                        now, then, last = then, last, now
                    for i, held in enumerate((now, then, last)):
                        before = load(line, i * _THIRD, None, _THIRD)
                        store(line, i * _THIRD, None, combined(before, held, is_max, is_min))
                for i in range(whole, count, LANES):
                    x = load(first, i * depth, count * depth, lanes)
                    if compares:
                        y = load(second, i * depth, count * depth, lanes)
                        values = to(distance(x, y), unsigned)
                    else:
                        values = x
                    totals = load(line, lane, None, LANES)
                    for terms in each_channel(values, depth):
                        if counts:
                            totals = totals + (to(terms, compared) > bound)
                        else:
                            totals = combined(totals, terms, is_max, is_min)
                    store(line, lane, lane + count - i, totals)
                    lane = lane + LANES if lane + LANES < width else 0

            if runs.period:
                for i in range(width - 1, runs.period - 1, -1):
                    own, other = load(line, i - runs.period, None, 1), load(line, i, None, 1)
                    store(line, i - runs.period, None, combined(own, other, is_max, is_min))
                width = runs.period
            for i in range(0, width, LANES):
                done = load(line, i, None, LANES)
                if saturates:
                    done = min(done, high)
                if runs.results:
                    target = at(pointer(partials, partial), part * runs.results + offsets[0])
                    store(target, i, width, done)
                elif averages:
                    mean = to(done, float64) / runs.terms
                    store(at(pointer(out, result), offsets[0]), i, width, mean)
                else:
                    store(at(pointer(out, result), offsets[0]), i, width, done)

    return fold
