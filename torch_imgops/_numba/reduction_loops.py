"""The reductions. Terms are combined lane by lane into a line of totals, in a fixed order."""

from numba import float64, int64, types

from .compiling import Loop, helper
from .pointers import Pointer, at, load, locate, pointer, prefetch, store
from .tables import AHEAD, LANES, ROUND, SEGMENT, Runs
from .vectors import DType, distance, each_channel, full, to


@helper
def read_table(address: int) -> tuple[Runs, Pointer, Pointer]:
    x = pointer(address, int64)
    runs = Runs(x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7], x[8])
    return runs, at(x, 9), at(x, 10 + 4 * x[9])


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
    """A distance fits ``unsigned``, and a result saturates at ``high``, unless that is 0.

    ``depth`` adjacent terms of a kept run make one total, as a pixel's channels do. The loop fills
    a range of the kept entries, share after share.
    """
    is_max, is_min, saturates = how == "max", how == "min", high > 0
    is_float = source in types.real_domain
    compares, counts, lanes = operands > 1, operands > 2, LANES * depth
    partial = float64 if is_float else int64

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
            width = min(runs.length - kept_segment * SEGMENT, ROUND if runs.period else SEGMENT)
            for i in range(0, width, LANES):
                store(line, i, None, full(identity, total, LANES))

            for step in range(part * runs.share, min((part + 1) * runs.share, runs.reduced)):
                steps = locate(reduced_axes, step)
                first = at(pointer(a, source), offsets[1] + steps[1])
                second = at(pointer(b, source), offsets[2] + steps[2])
                segment = kept_segment + step % runs.reduced_segments
                count, lane = min(runs.length - segment * SEGMENT, SEGMENT), 0
                for i in range(0, count, LANES):
                    prefetch(first, i * depth + AHEAD, lanes)
                    x = load(first, i * depth, count * depth, lanes)
                    if compares:
                        prefetch(second, i * depth + AHEAD, lanes)
                        y = load(second, i * depth, count * depth, lanes)
                        values = to(distance(x, y), unsigned)
                    else:
                        values = x
                    totals = load(line, lane, None, LANES)
                    for terms in each_channel(values, depth):
                        if is_max:
                            totals = max(totals, terms)
                        elif is_min:
                            totals = min(totals, terms)
                        elif not counts:
                            totals = totals + terms
                        elif is_float:
                            totals = totals + (terms > bound)
                        else:
                            totals = totals + (to(terms, total) > bound)  # a bound may be -1
                    store(line, lane, lane + count - i, totals)
                    lane = lane + LANES if lane + LANES < width else 0

            if runs.period:
                for i in range(width - 1, runs.period - 1, -1):
                    own, other = load(line, i - runs.period, None, 1), load(line, i, None, 1)
                    folded = (
                        max(own, other) if is_max else min(own, other) if is_min else own + other
                    )
                    store(line, i - runs.period, None, folded)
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
