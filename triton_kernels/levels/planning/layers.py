"""Says which planes a job sums over: a stack's images, or a group of those that share a mask."""

import math
from collections.abc import Sequence

from ..device.records import Layers
from .shapes import Pyramid

_LONGEST_LOOP = 32  # a longer one would leave the small levels too few threads
_FEW_INTERLEAVED = 8


def _spread_over(pyramid: Pyramid, axis: int, count: int) -> Layers:
    """Return that many layers, spaced evenly over an axis of the batch."""
    below, inner, middle = math.prod(pyramid.batch[:axis]), pyramid.inner, pyramid.middle
    if below < inner:
        inner //= count
    elif below < inner * middle:
        middle //= count
    entries = pyramid.batch[axis] // count
    return Layers(count, below * entries, axis, entries, inner, middle)


def layers_of_stack(pyramid: Pyramid) -> Layers:
    return _spread_over(pyramid, len(pyramid.batch) - 1, pyramid.batch[-1])


def layers_sharing(pyramid: Pyramid, shape: Sequence[int]) -> Layers:
    """Return the planes to sum for a tensor of that shape, which broadcasts to the image.

    They lie on the fastest axis on which it broadcasts. Where that is long, they are a part of it.
    """
    below, own = 1, pyramid.sides(shape)[2:]
    for axis, size in enumerate(pyramid.batch):
        if size > 1 and own[axis] == 1:
            counts = [n for n in range(1, _LONGEST_LOOP + 1) if not size % n]
            if below < pyramid.inner and size > _FEW_INTERLEAVED:
                # Adjacent threads keep adjacent channels, and each may take two or four at once.
                counts = [n for n in counts if size // n >= min(n, _FEW_INTERLEAVED)]
                counts.sort(key=lambda n: math.gcd(n, 4))
            return _spread_over(pyramid, axis, counts[-1])
        below *= size
    return _spread_over(pyramid, 0, 1)


def at_once(layers: Layers, channels: int) -> Layers | None:
    """Return the loop of a thread that takes that many channels at once, if they are layers."""
    count, step, axis, entries, *output = layers
    if channels > 1 and (count % channels or step != entries):
        return None
    return Layers(count // channels, step * channels, axis, entries * channels, *output)
