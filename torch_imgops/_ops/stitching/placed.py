"""Images that lie somewhere on a level of the canvas, with their rows and columns last."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor

from ..._core.calls import PyrDownCall, PyrUpCall
from ..._core.mosaic import FILTER, Box, around
from ..filters import PYR_DOWN, PYR_UP

_OPTIONS = (-2, -1), "half_up", *FILTER
_PATCH_PIXELS = 2**17  # more would leave the cache, and fewer spend their time in Python

Zeros = Callable[[Sequence[int]], Tensor]  # takes a shape


class Placed(NamedTuple):
    """An image that counts as 0 outside its box."""

    pixels: Tensor
    box: Box

    def at(self, box: Box) -> Tensor:
        """Return a view of a box within its own."""
        pixels, own = self
        if box.height != own.height:
            pixels = pixels.narrow(-2, box.top - own.top, box.height)
        return (
            pixels if box.width == own.width else pixels.narrow(-1, box.left - own.left, box.width)
        )

    def add(self, other: "Placed") -> None:
        """Add the other's pixels to those that they lie on, in place."""
        box = self.box.meet(other.box)
        self.at(box).add_(other.at(box))

    def down(self) -> "Placed":
        box, frame = self.box, self.box.coarser().finer()
        sides = box.left - frame.left, frame.right - box.right
        ends = box.top - frame.top, frame.bottom - box.bottom
        padded = F.pad(self.pixels, (*sides, *ends))
        return Placed(PYR_DOWN(PyrDownCall(padded, *_OPTIONS)), box.coarser())

    def up(self, box: Box) -> Tensor:
        """Return new pixels for a box of the finer level, within that of the image's source."""
        needed = self.box.meet(box.coarser())
        return Placed(PYR_UP(PyrUpCall(self.at(needed), None, *_OPTIONS)), needed.finer()).at(box)


def total(pieces: Sequence[Placed], box: Box, zeros: Zeros) -> Placed:
    """Return the sum of the pieces that span the box, added in their order."""
    if len(pieces) == 1:
        return pieces[0]
    found = Placed(zeros((*pieces[0].pixels.shape[:-2], box.height, box.width)), box)
    for piece in pieces:
        found.add(piece)
    return found


class Patch(NamedTuple):
    box: Box
    parts: dict[int, Box]  # by the index of each box that meets it, where it does so


@lru_cache(maxsize=64)
def patches(boxes: tuple[Box, ...]) -> list[Patch]:
    """Return small patches that hold all of the boxes, and little of the space between them."""
    found, waiting = [], [dict(enumerate(boxes))]
    while waiting:
        parts = waiting.pop()
        whole = around([*parts.values()])
        if whole.height * whole.width <= _PATCH_PIXELS:
            found.append(Patch(whole, parts))
            continue
        for half in _halves(whole, [*parts.values()]):
            waiting.append({i: x for i, box in parts.items() if (x := box.meet(half)).height})
    return found


def _halves(whole: Box, boxes: Sequence[Box]) -> tuple[Box, Box]:
    """Return it cut at a box's edge if possible, so that most pixels come to lie in one box."""
    top, left, height, width = whole
    rows = {y - top for x in boxes for y in (x.top, x.bottom)} - {0, height}
    columns = {y - left for x in boxes for y in (x.left, x.right)} - {0, width}
    if not rows and not columns:  # whole rows are the quickest to go through
        rows, columns = (
            ({height // 2}, set()) if height >= min(width, 128) else (set(), {width // 2})
        )
    if rows and (height >= width or not columns):
        cut = min(rows, key=lambda y: abs(2 * y - height))
        return Box(top, left, cut, width), Box(top + cut, left, height - cut, width)
    cut = min(columns, key=lambda x: abs(2 * x - width))
    return Box(top, left, height, cut), Box(top, left + cut, height, width - cut)


def sum_overlaps(images: Sequence[Placed], zeros: Zeros) -> None:
    """Replace each pixel by the sum of all that lie at its place."""
    for box, parts in patches(tuple(x.box for x in images)):
        if len(parts) > 1:
            pieces = [Placed(images[i].at(part), part) for i, part in parts.items()]
            sums = total(pieces, box, zeros)
            for piece in pieces:
                piece.pixels.copy_(sums.at(piece.box))
