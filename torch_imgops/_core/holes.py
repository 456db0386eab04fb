"""What the definition of `fill_holes` and the back ends share."""

from torch import Tensor

from .images import Size
from .symbolic import is_known

# Where this share of the pixels is known, a level keeps its own mean. Below it, it takes in the
# next level. A larger share would blur small holes, and a smaller one show blocks in large ones.
ENOUGH = 1 / 8
_MOST_LEVELS = 32


def levels_to_one_pixel(size: Size) -> int:
    """At least two. A symbolic size gets enough for its bound, since spare ones change nothing."""
    for levels in range(2, _MOST_LEVELS):
        if is_known(size[0] <= 1 << levels - 1) and is_known(size[1] <= 1 << levels - 1):
            return levels
    return _MOST_LEVELS


def filled(mean: Tensor, up: Tensor, mask: Tensor) -> Tensor:
    """One level. An infinity in ``up`` stays out of a mean that has enough pixels of its own."""
    return mean.where(mask >= ENOUGH, up + mask / ENOUGH * (mean - up))
