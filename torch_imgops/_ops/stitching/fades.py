"""The levels from 1 on, which spread the tiles' differences. A list has an image for each tile."""

from collections.abc import Sequence

from torch import Tensor

from ..._core.mosaic import TINY
from .placed import Placed, sum_overlaps
from .seams import Tiles

Images = list[Placed]


def _down(images: Sequence[Placed]) -> Images:
    return [x.down() for x in images]


def _shares(tiles: Tiles, weights: Images) -> list[Tensor]:
    sums = [Placed(x.pixels[0].clone(), x.box) for x in weights]
    sum_overlaps(sums, tiles.weights)
    pairs = zip(weights, sums, strict=True)
    return [x.pixels[0] / y.pixels.masked_fill_(y.pixels == 0, 1) for x, y in pairs]


def _divisor(weights: Placed) -> Tensor:
    """Return trust + TINY. The ONNX exporter would drop the plain sum, as if it added 0."""
    return (weights.pixels[1] / TINY).add_(1).mul_(TINY)


def changes(
    tiles: Tiles, weights: Images, diffs: Images, count: int, *, leave_means: bool = False
) -> Images:
    """Return the changes on the first of that many levels. It overwrites the ``diffs``.

    ``weights`` has own and trust on its first axis.
    """
    means = _down(diffs) if count > 1 else []
    above = means and changes(tiles, _down(weights), means, count - 1, leave_means=True)
    leads, blends = [], []
    for i, share in enumerate(_shares(tiles, weights)):
        mean, box = diffs[i]
        if above:
            mean.add_(means[i].up(box), alpha=TINY)
        mean.div_(_divisor(weights[i]))
        leads.append(lead := mean * (1 - share) if leave_means else mean.mul_(1 - share))
        blends.append(
            Placed(above[i].up(box).add_(lead).mul_(share) if above else lead * share, box)
        )
    sum_overlaps(blends, tiles.values)
    for blend, lead in zip(blends, leads, strict=True):
        blend.pixels.sub_(lead)
    return blends


def diff_gradients(
    tiles: Tiles, weights: Images, grads: Images, count: int, of_means: Images | None = None
) -> Images:
    """Return the adjoint of `changes`, for which this overwrites ``grads``.

    The adjoint of each filter is the other one, with a factor of 4 that cancels on the way back.
    """
    sums = [Placed(x.pixels.clone(), x.box) for x in grads]
    sum_overlaps(sums, tiles.values)
    for i, share in enumerate(_shares(tiles, weights)):
        grad = grads[i].pixels.sub_(sums[i].pixels.mul_(share)).mul_(share - 1)
        if of_means:
            grad.add_(of_means[i].pixels, alpha=TINY)
        grad.div_(_divisor(weights[i]))
    if count > 1:
        sums = _down(sums)
        above = diff_gradients(tiles, _down(weights), sums, count - 1, _down(grads))
        for (pixels, box), coarse in zip(grads, above, strict=True):
            pixels.add_(coarse.up(box))
    return grads
