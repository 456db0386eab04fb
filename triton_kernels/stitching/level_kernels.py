"""The kernels of the levels from 1 on. They work in place, on two sets of channels:

              first set                           second set
    forward   diff, and then mean                 change
    adjoint   the gradient of change, and then    the gradient of the finer level's diff, filtered
              that of pyr_up(change')             down, and then that of diff

The adjoint of each filter is the other one, with a factor of 4 that cancels on the way back.
"""

import triton
import triton.language as tl

from ..._core import mosaic
from ..stencil import taps
from ..stencil.registers import quotient
from . import tables
from .places import (
    FIRST_SET,
    OWN,
    TRUST,
    Bin,
    block,
    group_start,
    is_inside,
    locate,
    own_bin,
    up_at,
)
from .tables import Bins, Level

_TINY = tl.constexpr(mosaic.TINY)
_ROWS, _COLUMNS = map(tl.constexpr, tables.LEVEL_BIN)


@triton.jit
def stitch_descent(
    table: tl.tensor,
    scratch: tl.tensor,
    other: tl.tensor,
    bins: Bins,
    groups: tl.tensor,
    level: Level,
    finer: Level,
    count: tl.tensor,
    CONFIG: tl.constexpr,
) -> None:
    """Write pyr_down of each group's first ``count`` planes. A program takes one of them."""
    TAPS: tl.constexpr = CONFIG.down
    bin = own_bin(table, bins, groups * count)
    y, x = block(bin.top, bin.left, _ROWS, _COLUMNS)
    group, plane = bin.group // count, bin.group % count
    source = group_start(other, finer, group, CONFIG) + plane * finer.area
    target = group_start(scratch, level, group, CONFIG) + plane * level.area
    for member in range(bin.first, bin.stop):
        tile = tl.load(table + member)
        fine = locate(table, finer, tile, 2 * y - 2, 2 * x - 2)
        rows: tl.tuple = ()
        for i in tl.static_range(5):
            five: tl.tuple = ()
            for j in tl.static_range(5):
                mask = is_inside(fine.row + i, fine.column + j, fine.height, fine.width)
                five = five + (tl.load(source + (fine.offset + i * fine.width) + j, mask, 0.0),)
            rows = rows + (taps.downsample(five, x, x, TAPS),)
        spot = locate(table, level, tile, y, x)
        tl.store(target + spot.offset, taps.downsample(rows, y, y, TAPS), spot.inside)


@triton.jit
def _sum(
    table: tl.tensor, plane: tl.tensor, level: Level, bin: Bin, y: tl.tensor, x: tl.tensor
) -> tl.tensor:
    total = tl.zeros(y.shape, plane.dtype.element_ty)
    for member in range(bin.first, bin.stop):
        spot = locate(table, level, tl.load(table + member), y, x)
        total += tl.load(plane + spot.offset, spot.inside, 0.0)
    return total


@triton.jit
def _share(at: tl.tensor, inside: tl.tensor, level: Level, owned: tl.tensor) -> tl.tensor:
    return quotient(tl.load(at + OWN * level.area, inside, 0.0), owned)


@triton.jit
def stitch_ascent(
    table: tl.tensor,
    scratch: tl.tensor,
    other: tl.tensor,
    bins: Bins,
    groups: tl.tensor,
    level: Level,
    coarser: Level,
    has_coarser: tl.tensor,
    CONFIG: tl.constexpr,
) -> None:
    """Write a level's means and changes."""
    bin = own_bin(table, bins, groups)
    y, x = block(bin.top, bin.left, _ROWS, _COLUMNS)
    planes = group_start(scratch, level, bin.group, CONFIG)
    above = group_start(other, coarser, bin.group, CONFIG)
    owned = _sum(table, planes + OWN * level.area, level, bin, y, x)
    blends: tl.tuple = ()
    for _ in tl.static_range(CONFIG.channels):
        blends = blends + (tl.zeros_like(owned),)
    for member in range(bin.first, bin.stop):
        tile = tl.load(table + member)
        spot, coarse = (
            locate(table, level, tile, y, x),
            locate(table, coarser, tile, y >> 1, x >> 1),
        )
        at, mask = planes + spot.offset, spot.inside & (has_coarser != 0)
        share = _share(at, spot.inside, level, owned)
        trust = tl.load(at + TRUST * level.area, spot.inside, 0.0) + _TINY
        more: tl.tuple = ()
        for c in tl.static_range(CONFIG.channels):
            means = above + (FIRST_SET + c) * coarser.area
            changes = means + CONFIG.channels * coarser.area
            diff = tl.load(at + (FIRST_SET + c) * level.area, spot.inside, 0.0)
            mean = quotient(diff + up_at(means, coarse, y, x, mask, CONFIG) * _TINY, trust)
            blend = (1 - share) * mean + up_at(changes, coarse, y, x, mask, CONFIG)
            more = more + (blends[c] + share * blend,)
            tl.store(at + (FIRST_SET + c) * level.area, mean, spot.inside)
        blends = more
    tl.debug_barrier()  # another thread may have stored a mean
    for member in range(bin.first, bin.stop):
        spot = locate(table, level, tl.load(table + member), y, x)
        share = _share(planes + spot.offset, spot.inside, level, owned)
        for c in tl.static_range(CONFIG.channels):
            at_mean = planes + spot.offset + (FIRST_SET + c) * level.area
            change = blends[c] - (1 - share) * tl.load(at_mean, spot.inside, 0.0)
            tl.store(at_mean + CONFIG.channels * level.area, change, spot.inside)


@triton.jit
def stitch_share_gradients(
    table: tl.tensor,
    scratch: tl.tensor,
    bins: Bins,
    groups: tl.tensor,
    level: Level,
    has_finer: tl.tensor,
    CONFIG: tl.constexpr,
) -> None:
    """Write the adjoint of `stitch_ascent`, but for what the coarser levels add to the diffs'."""
    bin = own_bin(table, bins, groups)
    y, x = block(bin.top, bin.left, _ROWS, _COLUMNS)
    planes = group_start(scratch, level, bin.group, CONFIG)
    owned = _sum(table, planes + OWN * level.area, level, bin, y, x)
    sums: tl.tuple = ()
    for c in tl.static_range(CONFIG.channels):
        sums = sums + (_sum(table, planes + (FIRST_SET + c) * level.area, level, bin, y, x),)
    tl.debug_barrier()  # another thread may still read what is overwritten
    for member in range(bin.first, bin.stop):
        spot = locate(table, level, tl.load(table + member), y, x)
        at = planes + spot.offset
        share = _share(at, spot.inside, level, owned)
        trust = tl.load(at + TRUST * level.area, spot.inside, 0.0) + _TINY
        for k in tl.static_range(CONFIG.channels):
            first = at + (FIRST_SET + k) * level.area
            second = first + CONFIG.channels * level.area
            of_mean = (1 - share) * (share * sums[k] - tl.load(first, spot.inside, 0.0))
            of_mean += tl.load(second, spot.inside & (has_finer != 0), 0.0) * _TINY
            tl.store(first, share * sums[k], spot.inside)
            tl.store(second, quotient(of_mean, trust), spot.inside)


@triton.jit
def stitch_diff_gradients(
    table: tl.tensor,
    scratch: tl.tensor,
    other: tl.tensor,
    bins: Bins,
    groups: tl.tensor,
    level: Level,
    coarser: Level,
    CONFIG: tl.constexpr,
) -> None:
    """Add pyr_up of the coarser level's second set to this one's."""
    bin = own_bin(table, bins, groups)
    y, x = block(bin.top, bin.left, _ROWS, _COLUMNS)
    planes = group_start(scratch, level, bin.group, CONFIG)
    above = group_start(other, coarser, bin.group, CONFIG)
    for member in range(bin.first, bin.stop):
        tile = tl.load(table + member)
        spot, coarse = (
            locate(table, level, tile, y, x),
            locate(table, coarser, tile, y >> 1, x >> 1),
        )
        for c in tl.static_range(FIRST_SET + CONFIG.channels, FIRST_SET + 2 * CONFIG.channels):
            at = planes + spot.offset + c * level.area
            up = up_at(above + c * coarser.area, coarse, y, x, spot.inside, CONFIG)
            tl.store(at, tl.load(at, spot.inside, 0.0) + up, spot.inside)
