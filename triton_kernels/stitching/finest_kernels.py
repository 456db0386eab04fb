"""The kernels that read the tiles: from them to level 1, and from there to the results."""

import triton
import triton.language as tl

from ..._core import mosaic
from ..._core.mosaic import Box
from ..casts import convert
from ..stencil import taps
from ..stencil.registers import stack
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
def _extremes(pixels: tl.tuple, counts: tl.tensor) -> tl.tensor:
    """Return the least pixel of each channel, each followed by the least negated one."""
    row, column = block(0, 0, _SEAM_ROWS, _SEAM_COLUMNS)
    # The last row and column may meet a tile that is no member, and so have another owner.
    counts &= (row < _SEAM_ROWS - 1) & (column < _SEAM_COLUMNS - 1)
    sides: tl.tuple = ()
    for c in tl.static_range(len(pixels)):
        is_number = counts & (tl.abs(pixels[c]) < _INF)
        sides = sides + (
            tl.where(is_number, pixels[c], _INF),
            tl.where(is_number, -pixels[c], _INF),
        )
    return tl.min(stack(sides, 8), 0)


@triton.jit
def _seam_scene(
    table: tl.tensor, views: tl.tensor, bin: Bin, sizes: tl.tuple, CONFIG: tl.constexpr
) -> Scene:
    y, x = block(2 * bin.top - 2, 2 * bin.left - 2, _SEAM_ROWS, _SEAM_COLUMNS)
    return Scene(table, views, position_of(bin.group, sizes, CONFIG), y, x)


@triton.jit
def _store_extremes(
    extremes: tl.tensor, least: tl.tensor, bin: Bin, bins: Bins, CONFIG: tl.constexpr
) -> None:
    kinds = tl.arange(0, 8)
    rows = extremes + (bin.group * 2 * CONFIG.channels + kinds) * bins.number
    tl.store(rows + bin.number, least, kinds < 2 * CONFIG.channels)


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
    scene = _seam_scene(table, views, bin, sizes, CONFIG)
    cut, is_shared = seams.cut_of(scene, bin, CONFIG), bin.stop > bin.first + 1
    trust, echoes = _echoes(scene, bin, cut, CONFIG)
    if CONFIG.is_adjoint:
        grads = seams.passing_gradient(scene, canvas, CONFIG)
    least = tl.full((8,), _INF, CONFIG.compute)
    for member in range(bin.first, bin.stop):
        tile = tl.load(table + member)
        part = seams.part_of(scene, cut, tile, CONFIG)
        at, mask = _in_window(
            table, group_start(scratch, level, bin.group, CONFIG), level, bin, tile
        )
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
            least = tl.minimum(least, _extremes(part.pixels, part.own | part.trusted))
    if not CONFIG.is_adjoint:
        _store_extremes(extremes, least, bin, bins, CONFIG)


@triton.jit
def stitch_interiors(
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
    """Do as `stitch_seams` does in forward, for bins whose one tile owns the whole block."""
    bin = own_bin(table, bins, groups)
    scene, tile = _seam_scene(table, views, bin, sizes, CONFIG), tl.load(table + bin.first)
    spot = seams.in_tile(scene, tile)
    source = seams.of_tile(scene, tile, spot, PIXELS, CONFIG.pixels)
    pixels = seams.load_channels(source, spot.inside, CONFIG)
    at, mask = _in_window(table, group_start(scratch, level, bin.group, CONFIG), level, bin, tile)
    for k in tl.static_range(FIRST_SET + CONFIG.channels):
        tl.store(at + k * level.area, 1.0 if k == OWN else 0.0, mask)
    _store_extremes(extremes, _extremes(pixels, spot.inside), bin, bins, CONFIG)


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
