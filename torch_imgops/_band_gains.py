"""The public `scale_bands`."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ._checks import arguments
from ._core.calls import ScaleCall
from ._core.filter import OPENCV_CENTER
from ._ops import band_gains
from ._tv_tensors import like, plain, plain_beside


def scale_bands(
    input: Tensor,
    gains: Tensor | Sequence[float],
    *,
    dim: Sequence[int] = (-2, -1),
    out_dtype: torch.dtype | None = None,
    border: str | Sequence[str] = "reflect",
    center: float = OPENCV_CENTER,
) -> Tensor:
    """Multiply each Laplacian level by its gain, and collapse: sharpen, soften or pick out bands.

    The work is done in float32, or in float64 if an argument is float64 or int32. Gains of 1 give a
    finite image back exactly. A float input and a tensor of gains get gradients.

    Args:
        input: an image that `pyr_down` takes. The result has its memory order.
        gains: one for each of 1 to 32 levels, finest first and the low-pass last. A float tensor,
            on the input's device, has the levels on its first axis. Each ``gains[i]`` broadcasts to
            the input, with size 1 on the rows and columns: ``(levels, N, 1, 1, 1)`` gives each
            sample its own.
        dim: the row and column axes.
        out_dtype: by default, the input's dtype. For an integer one, values are rounded to nearest,
            ties to even, and saturated, and NaN gives 0.
        border, center: as for `pyr_down`.

    Example:
        >>> edge = torch.tensor([[64, 64, 64, 192, 192, 192]], dtype=torch.uint8)
        >>> scale_bands(edge, (1.5, 1))
        tensor([[ 59,  54,  42, 216, 201, 196]], dtype=torch.uint8)
    """
    op = "scale_bands"
    arguments.tensor(op, "input", input)
    gains, dim = arguments.gains(op, gains), arguments.integers(op, "dim", dim)
    arguments.optional_dtype(op, out_dtype)
    filter = arguments.border_and_center(op, border, center)
    overload = band_gains.BY_NUMBERS if isinstance(gains, list) else band_gains.BY_TENSOR
    call = ScaleCall(plain(input), plain_beside(input, gains), dim, out_dtype, *filter)
    return like(overload(call), input)
