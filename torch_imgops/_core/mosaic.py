"""The method of `stitch`, and where its tiles lie on each level of the canvas's pyramid.

On the finest level, a tile T has a depth at each known pixel:

    depth   = (2 * rows to its nearer edge + 1) * (the same for columns) * its mask's factor
    own     = where its depth is the greatest; a tie goes to the least box
    B       = the owner's pixel, which is the plain cut
    trust   = 1 where it is not the owner, and has 1 / RIM of the owner's depth or knows one of the
              four neighbours that the owner does not; or else 0
    diff    = trust * (T - B), or 0 where that is not finite or is near to overflow

An owner takes ECHO times the others' total trust, and -ECHO times their total diff. So a tile
that loses no pixel at a seam still learns how it differs from its neighbour.

These three go down Gaussian pyramids, with zeros around the tile. With S the sum over the tiles
that cover a pixel, and a prime for the next coarser level, the way up is:

    share   = own / S(own)
    mean    = (diff + TINY * pyr_up(mean')) / (trust + TINY)
    lead    = (1 - share) * mean                                the tile, continued, less B
    change  = S(share * (lead + pyr_up(change'))) - lead        the blend, less the tile

The result is B + pyr_up(the owner's change on level 1), clamped to the range of the pixels that
were owned or trusted. Where tiles agree, every diff is 0, and so is every change.
"""

from collections.abc import Sequence
from typing import NamedTuple

from .calls import StitchCall

FILTER = "replicate", 0.375  # each image ends in zeros, so this border reads zeros
RIM = 3  # a pixel a quarter of the way into an overlap has a third of the owner's depth
WAYS = (-1, 0), (1, 0), (0, -1), (0, 1)  # to a pixel's neighbours
ECHO = 2.0**-10
TINY = 2.0**-40
LEAST_DEPTH = 1e-30  # less than any known pixel has
HEADROOM = 2.0**-8  # a diff may have this much of its dtype's largest value
LIMIT = 2**29  # of an offset or a side, so that every place and distance fits 32 bits


class Box(NamedTuple):
    top: int
    left: int
    height: int
    width: int

    @property
    def bottom(self) -> int:
        return self.top + self.height

    @property
    def right(self) -> int:
        return self.left + self.width

    def coarser(self) -> "Box":
        """Return what the filters connect with it, in a size that its place does not change."""
        corner = (self.top - 1) // 2, (self.left - 1) // 2
        return Box(*corner, (self.height + 1) // 2 + 2, (self.width + 1) // 2 + 2)

    def finer(self) -> "Box":
        return Box(2 * self.top, 2 * self.left, 2 * self.height, 2 * self.width)

    def meet(self, other: "Box") -> "Box":
        """Return what both hold. If that is nothing, its height is 0."""
        top, left = max(self.top, other.top), max(self.left, other.left)
        height, width = min(self.bottom, other.bottom) - top, min(self.right, other.right) - left
        return Box(top, left, height, width) if height > 0 and width > 0 else Box(0, 0, 0, 0)


def around(boxes: Sequence[Box]) -> Box:
    top, left = min(x.top for x in boxes), min(x.left for x in boxes)
    return Box(top, left, max(x.bottom for x in boxes) - top, max(x.right for x in boxes) - left)


class Mosaic(NamedTuple):
    """The tiles, sorted by their boxes, so that the order in which they came changes no bit.

    Places count from the corner of the box around them all, so moving them alike changes none.
    """

    order: tuple[int, ...]  # each tile's index in the call
    boxes: tuple[Box, ...]
    canvas: Box
    levels: int


def mosaic_of(call: StitchCall, size: Sequence[int]) -> Mosaic:
    """Return the mosaic of a checked call, whose result has that size."""
    rows, columns = call.offsets[::2], call.offsets[1::2]
    boxes = [
        Box(*map(int, (*at, *sides))) for *at, sides in zip(rows, columns, call.sizes, strict=True)
    ]
    whole, order = around(boxes), sorted(range(len(boxes)), key=boxes.__getitem__)
    moved = [Box(x.top - whole.top, x.left - whole.left, x.height, x.width) for x in boxes]
    # Past this, a level has nothing left to blur.
    levels = min(call.levels, max(whole.height, whole.width).bit_length() + 1)
    canvas = Box(-whole.top, -whole.left, int(size[0]), int(size[1]))
    return Mosaic(tuple(order), tuple(moved[i] for i in order), canvas, levels)
