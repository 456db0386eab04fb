"""The public reductions."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ._checks import arguments
from ._core.calls import ComparisonCall, CountCall, ExtremeCall, LargestDistanceCall
from ._ops.reductions import forward
from ._tv_tensors import like_if_pixels_stay, plain, plain_beside

__all__ = ["absdiff_count", "absdiff_max", "absdiff_mean", "absdiff_sum", "amax", "amin"]

_Axes = int | Sequence[int] | None


def _compare(
    name: str, kind: Any, input: Tensor, other: Any, axes: _Axes, keepdim: bool, **options: Any
) -> Tensor:
    dim = arguments.reduction_options(name, input, axes, keepdim)
    if type(other) is not Tensor:
        other = arguments.tensor_or_number(name, "other", other)
    call = kind(plain(input), plain_beside(input, other), dim=dim, keepdim=keepdim, **options)
    return like_if_pixels_stay(forward.OF_TWO[name](call), dim, input, other)


def _extreme(name: str, input: Tensor, axes: _Axes, keepdim: bool) -> Tensor:
    dim = arguments.reduction_options(name, input, axes, keepdim)
    result = forward.OF_ONE[name](ExtremeCall(plain(input), dim, keepdim))
    return like_if_pixels_stay(result, dim, input)


def absdiff_sum(
    input: Tensor, other: Tensor | float, dim: _Axes = None, keepdim: bool = False
) -> Tensor:
    """The sum of ``|input - other|``, as ``cv2.norm(input, other, cv2.NORM_L1)``, in one pass.

    Integers give an exact int64: no difference is saturated. Floats are subtracted and summed in
    float32, or in float64 for float64, which is also the result's dtype.

    Args:
        input: a tensor of bool, an 8- to 32-bit integer or a 16- to 64-bit float dtype.
        other: a tensor that broadcasts with ``input``, or a number.
        dim: the axis or axes to reduce, or None for all.
        keepdim: whether those axes stay, with size 1.

    Example:
        >>> frames = torch.tensor([[3, 255], [4, 0], [4, 1]], dtype=torch.uint8)
        >>> absdiff_sum(frames[1:], frames[:-1], dim=1)
        tensor([256,   1])
    """
    return _compare("absdiff_sum", ComparisonCall, input, other, dim, keepdim)


def absdiff_mean(
    input: Tensor, other: Tensor | float, dim: _Axes = None, keepdim: bool = False
) -> Tensor:
    """`absdiff_sum` over the count of elements, with the same arguments. Integers give float32.

    Example:
        >>> absdiff_mean(torch.tensor([3, 255], dtype=torch.uint8), 4)
        tensor(126.)
    """
    return _compare("absdiff_mean", ComparisonCall, input, other, dim, keepdim)


def absdiff_max(
    input: Tensor,
    other: Tensor | float,
    dim: _Axes = None,
    keepdim: bool = False,
    *,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """``absdiff(input, other, out_dtype=out_dtype).amax(dim)``, in one pass.

    The result saturates as `absdiff`'s does, so for the ``cv2.NORM_INF`` of signed integers pass a
    wider ``out_dtype``. Other arguments as `absdiff_sum`, but 64-bit integers are taken too.

    Example:
        >>> pixels = torch.tensor([[10, 20, 30], [0, 0, 65535]], dtype=torch.uint16)
        >>> absdiff_max(pixels, 20, dim=-1)
        tensor([   10, 65515], dtype=torch.uint16)
        >>> absdiff_max(torch.tensor([-20000], dtype=torch.int16), 20000, out_dtype=torch.int32)
        tensor(40000, dtype=torch.int32)
    """
    op = "absdiff_max"
    arguments.optional_dtype(op, out_dtype)
    return _compare(op, LargestDistanceCall, input, other, dim, keepdim, out_dtype=out_dtype)


def absdiff_count(
    input: Tensor,
    other: Tensor | float,
    threshold: float,
    dim: _Axes = None,
    keepdim: bool = False,
) -> Tensor:
    """How many elements have ``|input - other| > threshold``, as int64. NaN is not counted.

    The differences are those of `absdiff_sum`, and 64-bit integers are taken too. ``threshold`` is
    a Python number, and is compared exactly: it is not first rounded to the tensors' dtype.

    Example:
        >>> absdiff_count(torch.tensor([0, 25, 26, 255], dtype=torch.uint8), 0, 25.5)
        tensor(2)
    """
    threshold = arguments.number("absdiff_count", "threshold", threshold)
    return _compare("absdiff_count", CountCall, input, other, dim, keepdim, threshold=threshold)


def amax(input: Tensor, dim: _Axes = None, keepdim: bool = False) -> Tensor:
    """``torch.amax``, for uint16, uint32 and uint64 too. Any NaN gives NaN.

    Args:
        input: a tensor of any bool, integer or 16- to 64-bit float dtype, which the result keeps.
        dim: the axis or axes to reduce, or None for all.
        keepdim: whether those axes stay, with size 1.

    Example:
        >>> amax(torch.tensor([[1, 60000], [65535, 2]], dtype=torch.uint16), dim=0)
        tensor([65535, 60000], dtype=torch.uint16)
    """
    return _extreme("amax", input, dim, keepdim)


def amin(input: Tensor, dim: _Axes = None, keepdim: bool = False) -> Tensor:
    """``torch.amin``, for uint16, uint32 and uint64 too. Arguments as `amax`.

    Example:
        >>> amin(torch.tensor([[1, 60000], [65535, 2]], dtype=torch.uint16), dim=0)
        tensor([1, 2], dtype=torch.uint16)
    """
    return _extreme("amin", input, dim, keepdim)
