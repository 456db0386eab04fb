"""The public pyramid functions."""

from collections.abc import Sequence

from torch import Tensor

from ._ops import call, ops
from ._rules import arguments


def pyr_up(
    input: Tensor,
    size: Sequence[int] | None = None,
    *,
    dim: Sequence[int] = (-2, -1),
    rounding: str = "half_up",
) -> Tensor:
    """Double an image's height and width with OpenCV's Gaussian, as ``cv2.pyrUp`` does.

    Along each axis, ``y[2i] = (x[i-1] + 6 x[i] + x[i+1]) / 8`` and
    ``y[2i+1] = (x[i] + x[i+1]) / 2``, with the border mirrored at the start and repeated at the
    end. The result is rounded once, and keeps the input's dtype and memory order.

    Args:
        input: uint8, int8, uint16, int16, int32 or a 16- to 64-bit float, with any strides.
        size: the result's ``(height, width)``. A side of n may become 2n-1, 2n (the default) or
            2n+1. OpenCV's ``dstsize`` has the two the other way round.
        dim: the row and column axes; ``(-3, -2)`` for ``(..., H, W, C)``. All others are batches.
        rounding: for integers, ``"half_up"`` as ``cv2.pyrUp``, or ``"half_even"`` as
            ``cv::cuda::pyrUp``.

    Example:
        >>> import torch
        >>> pyr_up(torch.tensor([[0, 64, 128]], dtype=torch.uint8))
        tensor([[ 16,  32,  64,  96, 120, 128],
                [ 16,  32,  64,  96, 120, 128]], dtype=torch.uint8)
    """
    size, dim = arguments.pyramid("pyr_up", input, size, dim, rounding)
    result: Tensor = call(ops.pyr_up.default, input, size, dim=dim, rounding=rounding)
    return result
