"""The kernels that read the tiles: from them to level 1, and from there to the results."""

import triton
import triton.language as tl

from ..._core import mosaic
from ..._core.mosaic import Box
from ..casts import convert
from ..stencil import taps
from . import seams, tables
from .places import (
    FIRST_SET,
    GRADIENT,
    OWN,
    PIXELS,
    TRUST,
    Bin,
    block,
    group_start,
    is_inside,
    locate,
    own_bin,
    position_of,
    up_at,
)
from .seams import Cut, Scene
from .tables import Bins, Level

_ECHO, _INF = tl.constexpr(mosaic.ECHO), tl.constexpr(float("inf"))
_ROWS, _COLUMNS = map(tl.constexpr, tables.FINEST_BIN)
_SEAM_ROWS, _SEAM_COLUMNS = map(tl.constexpr, tables.SEAM_BLOCK)
_BIN_ROWS, _BIN_COLUMNS = map(tl.constexpr, tables.SEAM_BIN)


@triton.jit
def _down(values: tl.tensor, CONFIG: tl.constexpr) -> tl.tensor:
    """Return pyr_down of a seam block, from its third row and column on. The last two are junk."""
    TAPS: tl.constexpr = CONFIG.down
    y, x = block(0, 0, _SEAM_ROWS // 2, _SEAM_COLUMNS)
    five: tl.tuple = ()
    for k in tl.static_range(5):
        five = five + (tl.gather(values, (2 * y + k) % _SEAM_ROWS * _SEAM_COLUMNS + x, 0),)
    rows = taps.downsample(five, y, y, TAPS)
    y, x = block(0, 0, _SEAM_ROWS // 2, _SEAM_COLUMNS // 2)
    five = ()
    for k in tl.static_range(5):
        five = five + (tl.gather(rows, y * _SEAM_COLUMNS + (2 * x + k) % _SEAM_COLUMNS, 0),)
    return taps.downsample(five, x, x, TAPS)


@triton.jit
def _store_down(
    at: tl.tensor, values: tl.tensor, mask: tl.tensor, may_be_other: tl.tensor, CONFIG: tl.constexpr
) -> None:
    """Store `_down` of values, which are 0 unless they may be other."""
    if may_be_other:
        tl.store(at, _down(values, CONFIG), mask)
    else:
        tl.store(at, 0.0, mask)


@triton.jit
def _echoes(scene: Scene, bin: Bin, cut: Cut, CONFIG: tl.constexpr) -> tl.tuple:
    """Return the trust and the diffs that an owner takes."""
    trust, diffs = tl.zeros(scene.y.shape, CONFIG.compute), seams.zeros(scene, CONFIG)
    for member in range(bin.first, tl.where(bin.stop > bin.first + 1, bin.stop, bin.first)):
        part = seams.part_of(scene, cut, tl.load(scene.table + member), CONFIG)
        trust += part.trusted.to(CONFIG.compute) * _ECHO
        less: tl.tuple = ()
        for c in tl.static_range(CONFIG.channels):
            less = less + (diffs[c] - seams.diff_of(part, cut, c) * _ECHO,)
        diffs = less
    return trust, diffs


@triton.jit
def _in_window(
    table: tl.tensor, planes: tl.tensor, level: Level, bin: Bin, tile: tl.tensor
) -> tl.tuple:
    """Return where `_down` of a seam block goes in a tile's first plane, and what of it does."""
    row, column = block(0, 0, _SEAM_ROWS // 2, _SEAM_COLUMNS // 2)
    spot = locate(table, level, tile, bin.top + row, bin.left + column)
    return planes + spot.offset, spot.inside & (row < _BIN_ROWS) & (column < _BIN_COLUMNS)


@triton.jit
def _lowered(least: tl.tensor, pixels: tl.tuple, counts: tl.tensor) -> tl.tensor:
    """Return the least pixel of each channel so far, each followed by the least negated one."""
    row, column = block(0, 0, _SEAM_ROWS, _SEAM_COLUMNS)
    # The last row and column may meet a tile that is no member, and so have another owner.
    counts &= (row < _SEAM_ROWS - 1) & (column < _SEAM_COLUMNS - 1)
    for k in tl.static_range(2 * len(pixels)):
        is_finite = tl.abs(pixels[k // 2]) < _INF
        found = tl.min(tl.where(counts & is_finite, (1 - 2 * (k % 2)) * pixels[k // 2], _INF))
        least = tl.where(tl.arange(0, 8) == k, tl.minimum(least, found), least)
    return least


@triton.jit
def _write_seams(
    scene: Scene, planes: tl.tensor, level: Level, bin: Bin, canvas: Box, CONFIG: tl.constexpr
) -> tl.tensor:
    """Write a bin of level 1 for each of its tiles, and return its extremes."""
    cut, is_shared = seams.cut_of(scene, bin, CONFIG), bin.stop > bin.first + 1
    trust, echoes = _echoes(scene, bin, cut, CONFIG)
    if CONFIG.is_adjoint:
        grads = seams.passing_gradient(scene, canvas, CONFIG)
    least = tl.full((8,), _INF, CONFIG.compute)
    for member in range(bin.first, bin.stop):
        tile = tl.load(scene.table + member)
        part = seams.part_of(scene, cut, tile, CONFIG)
        at, mask = _in_window(scene.table, planes, level, bin, tile)
        tl.store(at + OWN * level.area, _down(part.own.to(CONFIG.compute), CONFIG), mask)
        trusts = tl.where(part.own, trust, part.trusted.to(CONFIG.compute))
        _store_down(at + TRUST * level.area, trusts, mask, is_shared, CONFIG)
        for c in tl.static_range(CONFIG.channels):
            plane = at + (FIRST_SET + c) * level.area
            if CONFIG.is_adjoint:
                tl.store(plane, _down(tl.where(part.own, grads[c], 0.0), CONFIG), mask)
            else:
                diffs = tl.where(part.own, echoes[c], seams.diff_of(part, cut, c))
                _store_down(plane, diffs, mask, is_shared, CONFIG)
        if not CONFIG.is_adjoint:
            least = _lowered(least, part.pixels, part.own | part.trusted)
    return least


@triton.jit
def _write_interior(
    scene: Scene, planes: tl.tensor, level: Level, bin: Bin, CONFIG: tl.constexpr
) -> tl.tensor:
    """Do as `_write_seams`, for a block whose one tile owns all of it."""
    tile = tl.load(scene.table + bin.first)
    spot = seams.in_tile(scene, tile)
    source = seams.of_tile(scene, tile, spot, PIXELS, CONFIG.pixels)
    pixels = seams.load_channels(source, spot.inside, CONFIG)
    at, mask = _in_window(scene.table, planes, level, bin, tile)
    for k in tl.static_range(FIRST_SET + CONFIG.channels):
        tl.store(at + k * level.area, 1.0 if k == OWN else 0.0, mask)
    return _lowered(tl.full((8,), _INF, CONFIG.compute), pixels, spot.inside)


@triton.jit
def stitch_seams(
    table: tl.tensor,
    views: tl.tensor,
    scratch: tl.tensor,
    extremes: tl.tensor,
    bins: Bins,
    groups: tl.tensor,
    sizes: tl.tuple,
    canvas: Box,
    level: Level,
    CONFIG: tl.constexpr,
) -> None:
    """Write own, trust and diffs on level 1, and the bin's least pixels and least negated ones.

    The adjoint writes the gradient of the changes in place of the diffs, and no extremes.
    """
    bin = own_bin(table, bins, groups)
    top, left = 2 * bin.top - 2, 2 * bin.left - 2
    y, x = block(top, left, _SEAM_ROWS, _SEAM_COLUMNS)
    scene = Scene(table, views, position_of(bin.group, sizes, CONFIG), y, x)
    planes = group_start(scratch, level, bin.group, CONFIG)
    if CONFIG.is_adjoint or CONFIG.has_masks:
        least = _write_seams(scene, planes, level, bin, canvas, CONFIG)
    else:
        first = locate(table, Level(0, 0), tl.load(table + bin.first), top, left)
        room = first.height - _SEAM_ROWS + 1, first.width - _SEAM_COLUMNS + 1
        if (bin.stop == bin.first + 1) & is_inside(first.row, first.column, *room):
            least = _write_interior(scene, planes, level, bin, CONFIG)
        else:
            least = _write_seams(scene, planes, level, bin, canvas, CONFIG)
    if not CONFIG.is_adjoint:
        kinds = tl.arange(0, 8)
        rows = extremes + (bin.group * 2 * CONFIG.channels + kinds) * bins.number
        tl.store(rows + bin.number, least, kinds < 2 * CONFIG.channels)


@triton.jit
def stitch_bounds(bounds: tl.tensor, extremes: tl.tensor, count: tl.tensor) -> None:
    """Write the least of each row of extremes."""
    lanes = tl.arange(0, 2048)
    least = tl.full((2048,), _INF, bounds.dtype.element_ty)
    for first in range(0, count, 2048):
        at = extremes + tl.program_id(0) * count + first + lanes
        least = tl.minimum(least, tl.load(at, first + lanes < count, _INF))
    tl.store(bounds + tl.program_id(0), tl.min(least))


@triton.jit
def _finest_scene(
    table: tl.tensor, views: tl.tensor, bin: Bin, sizes: tl.tuple, CONFIG: tl.constexpr
) -> Scene:
    y, x = block(bin.top, bin.left, _ROWS, _COLUMNS)
    return Scene(table, views, position_of(bin.group, sizes, CONFIG), y, x)


@triton.jit
def _from_level_1(
    scene: Scene,
    planes: tl.tensor,
    level: Level,
    tile: tl.tensor,
    mask: tl.tensor,
    CONFIG: tl.constexpr,
) -> tl.tuple:
    """Return pyr_up of the second set of channels, for one tile or a tile in each lane."""
    spot = locate(scene.table, level, tile, scene.y >> 1, scene.x >> 1)
    found: tl.tuple = ()
    for c in tl.static_range(CONFIG.channels):
        plane = planes + (FIRST_SET + CONFIG.channels + c) * level.area
        found = found + (up_at(plane, spot, scene.y, scene.x, mask, CONFIG),)
    return found


@triton.jit
def stitch_canvas(
    table: tl.tensor,
    views: tl.tensor,
    scratch: tl.tensor,
    bounds: tl.tensor,
    bins: Bins,
    groups: tl.tensor,
    sizes: tl.tuple,
    canvas: Box,
    level: Level,
    CONFIG: tl.constexpr,
) -> None:
    """Write the result, and any flags. A plain cut has no scratch memory."""
    bin = own_bin(table, bins, groups)
    scene = _finest_scene(table, views, bin, sizes, CONFIG)
    cut = seams.cut_of(scene, bin, CONFIG)
    seen, out, flags = seams.on_canvas(scene, canvas, CONFIG)
    if scratch is not None:
        planes, owner = group_start(scratch, level, bin.group, CONFIG), tl.maximum(cut.owner, 0)
        changes = _from_level_1(scene, planes, level, owner, seen & (cut.owner >= 0), CONFIG)
    for c in tl.static_range(CONFIG.channels):
        value, moved = cut.pixels[c], tl.zeros(seen.shape, tl.int1)
        if scratch is not None:
            at = bounds + 2 * (bin.group * CONFIG.channels + c)
            low, high, changed = tl.load(at), -tl.load(at + 1), value + changes[c]
            counts = (cut.owner >= 0) & (tl.abs(value) < _INF)
            moved = counts & ((changed < low) | (changed > high))
            value = tl.where(moved, tl.where(changed < low, low, high), changed)
        tl.store(out.pointers + c * out.channel_stride, convert(value, CONFIG.canvas), seen)
        if CONFIG.has_flags:
            tl.store(flags.pointers + c * flags.channel_stride, moved.to(tl.uint8), seen)


@triton.jit
def _store_gradient(
    scene: Scene, tile: tl.tensor, values: tl.tuple, mask: tl.tensor, CONFIG: tl.constexpr
) -> None:
    spot = seams.in_tile(scene, tile)
    out = seams.of_tile(scene, tile, spot, GRADIENT, CONFIG.pixels)
    for c in tl.static_range(CONFIG.channels):
        value = convert(values[c], CONFIG.pixels)
        tl.store(out.pointers + c * out.channel_stride, value, mask & spot.inside)


@triton.jit
def stitch_gradient(
    table: tl.tensor,
    views: tl.tensor,
    scratch: tl.tensor,
    bins: Bins,
    groups: tl.tensor,
    sizes: tl.tuple,
    canvas: Box,
    level: Level,
    CONFIG: tl.constexpr,
) -> None:
    """Write the tiles' gradients. An owner gets the result's, less what the trusted tiles get."""
    bin = own_bin(table, bins, groups)
    scene = _finest_scene(table, views, bin, sizes, CONFIG)
    cut, rest = seams.cut_of(scene, bin, CONFIG), seams.passing_gradient(scene, canvas, CONFIG)
    if scratch is not None:
        planes, owner = group_start(scratch, level, bin.group, CONFIG), tl.maximum(cut.owner, 0)
        is_shared = (cut.owner >= 0) & (bin.stop > bin.first + 1)
        echoes = _from_level_1(scene, planes, level, owner, is_shared, CONFIG)
    for member in range(bin.first, bin.stop):
        tile, grads = tl.load(table + member), seams.zeros(scene, CONFIG)
        if scratch is not None:
            part = seams.part_of(scene, cut, tile, CONFIG)
            ups = _from_level_1(scene, planes, level, tile, part.trusted, CONFIG)
            less: tl.tuple = ()
            grads = ()
            for c in tl.static_range(CONFIG.channels):
                grad = tl.where(seams.is_usable(part, cut, c), ups[c] - echoes[c] * _ECHO, 0.0)
                grads, less = grads + (grad,), less + (rest[c] - grad,)
            rest = less
        _store_gradient(scene, tile, grads, cut.owner != tile, CONFIG)
    _store_gradient(scene, tl.maximum(cut.owner, 0), rest, cut.owner >= 0, CONFIG)
