"""Checks the arguments of `scale_bands`."""

import torch
from torch import Tensor

from .._core import dtypes
from .._core.calls import ScaleCall
from .._core.images import Dim, with_size
from .._core.symbolic import is_certainly
from . import arguments
from .dtypes import check_dtype, check_tensor
from .images import check_same_device, image_axes

NAME = "scale_bands"


def check_scale_bands(call: ScaleCall) -> torch.dtype:
    """Return the dtype of the result."""
    check_tensor(NAME, "input", call.input, dtypes.PYRAMID)
    axes = image_axes(NAME, call.input, call)
    if isinstance(call.gains, Tensor):
        _check_tensor_of_gains(call.gains, call.input, axes)
    else:
        arguments.count_of_gains(NAME, len(call.gains))
    if call.out_dtype is not None:
        check_dtype(NAME, "out_dtype", call.out_dtype, dtypes.NUMBERS)
    return call.out_dtype or call.input.dtype


def _check_tensor_of_gains(gains: Tensor, input: Tensor, axes: Dim) -> None:
    check_tensor(NAME, "gains", gains, dtypes.FLOATS)
    check_same_device(NAME, "gains", gains, input)
    largest = with_size(input.shape, axes, (1, 1))
    sizes = zip(reversed(gains.shape[1:]), reversed(largest), strict=False)
    if not 1 <= gains.dim() <= 1 + input.dim() or any(
        is_certainly(m != 1) and is_certainly(m != n) for m, n in sizes
    ):
        raise ValueError(
            f"{NAME}: gains must have shape (levels,), or levels on its first axis and the rest "
            f"broadcast to {largest}, for an input of shape {tuple(input.shape)} with "
            f"dim={axes}; got {tuple(gains.shape)}"
        )
    arguments.count_of_gains(NAME, gains.shape[0])
