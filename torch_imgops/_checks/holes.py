"""Checks the arguments of `fill_holes`."""

from .._core import dtypes
from .._core.calls import FillCall
from .._core.images import Dim
from .dtypes import check_tensor
from .images import check_broadcasts, image_axes


def check_fill_holes(call: FillCall) -> Dim:
    op = "fill_holes"
    check_tensor(op, "input", call.input, dtypes.PYRAMID)
    axes = image_axes(op, call.input, call)
    check_tensor(op, "valid", call.valid, dtypes.POINTWISE)
    check_broadcasts(op, "valid", call.valid, "input", call.input, axes)
    return axes
