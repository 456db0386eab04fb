"""What the definition of `fill_holes` and the back ends share."""

from torch import Tensor

from .images import Size
from .symbolic import is_certainly, is_for_another_runtime, is_known

# Where this share of the pixels is known, a level keeps its own mean. Below it, it takes in the
# next level. A larger share would blur small holes, and a smaller one show blocks in large ones.
ENOUGH = 1 / 8
_MOST_LEVELS = 32


def levels_to_one_pixel(size: Size) -> int:
    """Return the count, at least 2. Another runtime gets enough for any size, and so spares."""
    holds = is_known if is_for_another_runtime() else is_certainly
    for levels in range(2, _MOST_LEVELS + 1):
        if holds(size[0] <= 1 << levels - 1) and holds(size[1] <= 1 << levels - 1):
            return levels
    raise ValueError(
        f"fill_holes: sides must be at most 2**{_MOST_LEVELS - 1}, got {tuple(size)}; to export a "
        "dynamic one, give it a small bound, as in torch.export.Dim('height', max=1024)"
    )


def filled(mean: Tensor, up: Tensor, mask: Tensor) -> Tensor:
    """Return a filled level. An infinity in ``up`` stays out of a mean that has enough pixels."""
    return mean.where(mask >= ENOUGH, up + mask / ENOUGH * (mean - up))
