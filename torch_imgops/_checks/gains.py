"""Checks the arguments of `scale_bands`."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._core import dtypes
from .._core.calls import ScaleCall, ScaleGradientCall, ScaleInRangeCall
from .._core.images import Dim, with_size
from . import arguments
from .dtypes import check_dtype, check_tensor
from .images import broadcasts, check_gradient_call, check_same_device, check_same_shape, image_axes

NAME = "scale_bands"


def check_scale_bands(call: ScaleCall) -> torch.dtype:
    """Return the dtype of the result."""
    check_tensor(NAME, "input", call.input, dtypes.PYRAMID)
    axes = image_axes(NAME, call.input, call)
    _check_gains(call.gains, call.input, axes)
    if call.out_dtype is not None:
        check_dtype(NAME, "out_dtype", call.out_dtype, dtypes.NUMBERS)
    return call.out_dtype or call.input.dtype


def check_scale_in_range(call: ScaleInRangeCall) -> None:
    check_tensor(NAME, "input", call.input, dtypes.FLOATS)
    if check_scale_bands(call) != call.input.dtype or call.input.dim() - call.rank > min(call.axes):
        raise ValueError(
            f"{NAME}: to keep its range, an image must keep its dtype, and its last {call.rank} "
            f"axes must hold dim={call.axes}"
        )


def check_scale_gradients(call: ScaleGradientCall) -> None:
    op = f"{NAME}' backward"
    _check_gains(call.gains, call.grad, check_gradient_call(op, call, call.input_grad))
    if call.input is not None:
        arguments.tensor(op, "gains", call.gains)
        check_tensor(op, "input", call.input, dtypes.PYRAMID)
        check_same_shape(op, "input", call.input, call.grad)


def _check_gains(gains: Tensor | Sequence[float], input: Tensor, axes: Dim) -> None:
    if not isinstance(gains, Tensor):
        arguments.count_of_gains(NAME, len(gains))
        return
    check_tensor(NAME, "gains", gains, dtypes.FLOATS)
    check_same_device(NAME, "gains", gains, input)
    largest = with_size(input.shape, axes, (1, 1))
    if not gains.dim() or not broadcasts(gains.shape[1:], largest):
        raise ValueError(
            f"{NAME}: gains must have shape (levels,), or levels on its first axis and the rest "
            f"broadcast to {largest}, for an input of shape {tuple(input.shape)} with "
            f"dim={axes}; got {tuple(gains.shape)}"
        )
    arguments.count_of_gains(NAME, gains.shape[0])
