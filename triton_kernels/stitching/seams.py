"""Device helpers of the finest level: which tile owns a pixel, and how the others differ."""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from ..._core import mosaic
from ..._core.mosaic import Box
from ..casts import promote
from ..stencil.registers import or_else
from .places import CANVAS, FACTOR, FLAGS, PIXELS, Bin, Spot, View, is_inside, locate, view
from .tables import Level

_RIM, _LEAST_DEPTH = tl.constexpr(mosaic.RIM), tl.constexpr(mosaic.LEAST_DEPTH)
_WAYS = tl.constexpr(mosaic.WAYS)
_MOST_32, _MOST_64 = (tl.constexpr(mosaic.HEADROOM * 2.0**n * 2) for n in (127, 1023))


class Scene(NamedTuple):
    """A program's block of the finest level."""

    table: Any
    views: Any
    position: Any
    y: Any
    x: Any


class Cut(NamedTuple):
    """The owners, with what they have. Where there is none, the owner is -1."""

    owner: Any
    depth: Any
    ways: Any
    pixels: Any


class Part(NamedTuple):
    """A tile beside the cut."""

    own: Any
    trusted: Any
    pixels: Any


@triton.jit
def in_tile(scene: Scene, tile: tl.tensor) -> Spot:
    spot: Spot = locate(scene.table, Level(0, 0), tile, scene.y, scene.x)
    return spot


@triton.jit
def of_tile(
    scene: Scene, tile: tl.tensor, spot: Spot, OPERAND: tl.constexpr, DTYPE: tl.constexpr
) -> View:
    found: View = view(
        scene.views, 3 * tile + OPERAND, scene.position, spot.row, spot.column, DTYPE
    )
    return found


@triton.jit
def on_canvas(scene: Scene, canvas: Box, CONFIG: tl.constexpr) -> tl.tuple:
    """Return where the block is on the canvas, and views of that and of its flags."""
    row, column = scene.y - canvas.top, scene.x - canvas.left
    pixels = view(scene.views, CANVAS, scene.position, row, column, CONFIG.canvas)
    flags = view(scene.views, FLAGS, scene.position, row, column, tl.uint8)
    return is_inside(row, column, canvas.height, canvas.width), pixels, flags


@triton.jit
def load_channels(source: View, mask: tl.tensor, CONFIG: tl.constexpr) -> tl.tuple:
    found: tl.tuple = ()
    for c in tl.static_range(CONFIG.channels):
        value = tl.load(source.pointers + c * source.channel_stride, mask, 0)
        found = found + (promote(value, CONFIG.compute, IS_NUMBER=True),)
    return found


@triton.jit
def zeros(scene: Scene, CONFIG: tl.constexpr) -> tl.tuple:
    found: tl.tuple = ()
    for _ in tl.static_range(CONFIG.channels):
        found = found + (tl.zeros(scene.y.shape, CONFIG.compute),)
    return found


@triton.jit
def _ramp(place: tl.tensor, length: tl.tensor) -> tl.tensor:
    return (2 * tl.minimum(place, length - 1 - place) + 1).to(tl.float32)


@triton.jit
def _depth_and_ways(scene: Scene, tile: tl.tensor, spot: Spot, CONFIG: tl.constexpr) -> tl.tuple:
    """Return both, as 0 where the pixel is unknown. Ways has a bit for each known neighbour."""
    depth = tl.where(
        spot.inside, _ramp(spot.row, spot.height) * _ramp(spot.column, spot.width), 0.0
    )
    if CONFIG.has_masks:
        factor = of_tile(scene, tile, spot, FACTOR, tl.float32)
        depth *= tl.load(factor.pointers, spot.inside & factor.exists, 1.0)
    ways = tl.zeros(scene.y.shape, tl.int32)
    for i in tl.static_range(4):
        row, column = spot.row + _WAYS[i][0], spot.column + _WAYS[i][1]
        known = (depth > 0) & is_inside(row, column, spot.height, spot.width)
        if CONFIG.has_masks:
            step = factor.row_stride * _WAYS[i][0] + factor.column_stride * _WAYS[i][1]
            known &= tl.load(factor.pointers + step, known & factor.exists, 1.0) > 0
        ways += tl.where(known, 2**i, 0)
    return depth, ways


@triton.jit
def cut_of(scene: Scene, bin: Bin, CONFIG: tl.constexpr) -> Cut:
    owner, ways = tl.full(scene.y.shape, -1, tl.int32), tl.zeros(scene.y.shape, tl.int32)
    deepest, pixels = tl.full(scene.y.shape, _LEAST_DEPTH, tl.float32), zeros(scene, CONFIG)
    for member in range(bin.first, bin.stop):
        tile = tl.load(scene.table + member)
        spot = in_tile(scene, tile)
        depth, its_ways = _depth_and_ways(scene, tile, spot, CONFIG)
        wins = depth > deepest
        owner, ways = tl.where(wins, tile, owner), tl.where(wins, its_ways, ways)
        deepest = tl.where(wins, depth, deepest)
        its = load_channels(of_tile(scene, tile, spot, PIXELS, CONFIG.pixels), wins, CONFIG)
        pixels = or_else(wins, its, pixels)
    return Cut(owner, deepest, ways, pixels)


@triton.jit
def part_of(scene: Scene, cut: Cut, tile: tl.tensor, CONFIG: tl.constexpr) -> Part:
    spot = in_tile(scene, tile)
    depth, ways = _depth_and_ways(scene, tile, spot, CONFIG)
    counts, own = (depth * _RIM >= cut.depth) | ((ways & ~cut.ways) != 0), cut.owner == tile
    pixels = load_channels(of_tile(scene, tile, spot, PIXELS, CONFIG.pixels), counts, CONFIG)
    return Part(own, counts & (cut.owner != tile), pixels)


@triton.jit
def is_usable(part: Part, cut: Cut, CHANNEL: tl.constexpr) -> tl.tensor:
    """Return where a channel has a diff."""
    difference = part.pixels[CHANNEL] - cut.pixels[CHANNEL]
    most = tl.full((), _MOST_64 if difference.dtype.is_fp64() else _MOST_32, difference.dtype)
    return part.trusted & (tl.abs(difference) < most)


@triton.jit
def diff_of(part: Part, cut: Cut, CHANNEL: tl.constexpr) -> tl.tensor:
    return tl.where(is_usable(part, cut, CHANNEL), part.pixels[CHANNEL] - cut.pixels[CHANNEL], 0.0)


@triton.jit
def passing_gradient(scene: Scene, canvas: Box, CONFIG: tl.constexpr) -> tl.tuple:
    """Return the result's gradient, with 0 off the canvas and where it was clamped."""
    seen, grad, flags = on_canvas(scene, canvas, CONFIG)
    grads, clamped = load_channels(grad, seen, CONFIG), load_channels(flags, seen, CONFIG)
    found: tl.tuple = ()
    for c in tl.static_range(CONFIG.channels):
        found = found + (tl.where(clamped[c] == 0, grads[c], 0.0),)
    return found
