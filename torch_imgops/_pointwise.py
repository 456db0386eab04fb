"""The public pointwise functions."""

import torch
from torch import Tensor

from ._checks import arguments
from ._core import pointwise_table as table
from ._core.calls import OutCall
from ._ops.pointwise import forward
from ._ops.pointwise import out as into
from ._tv_tensors import like, plain, plain_beside

__all__ = ["absdiff", "fmax", "fmin", "maximum", "minimum"]


def _call(
    op: table.PointwiseOp,
    input: Tensor,
    other: Tensor | float,
    out: Tensor | None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    if out is None and out_dtype is None and type(input) is Tensor and type(other) is Tensor:
        return forward.OPS[op.name].tensor(op.call(input, other, None))  # type: ignore[no-any-return]
    other = arguments.pointwise(op.name, input, other, out_dtype, out)
    if out is not None:
        into.write(op, OutCall(plain_beside(out, input), plain_beside(out, other), plain(out)))
        return out
    call = op.call(plain(input), plain_beside(input, other), out_dtype)
    return like(forward.OPS[op.name](call), input, other)


def absdiff(
    input: Tensor,
    other: Tensor | float,
    *,
    out_dtype: torch.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """``|input - other|``, without wrapping.

    Integers are subtracted exactly, and the result is then saturated into its dtype. Floats give
    the bits of ``(input - other).abs()``. Two bool tensors give their xor.

    Args:
        input: a tensor of any bool, integer or 16- to 64-bit float dtype.
        other: a tensor that broadcasts with ``input``, or a number.
        out_dtype: the result's dtype, in place of the promoted one: any integer or float dtype
            for integer operands, any float dtype for float operands.
        out: a tensor of the result's shape to write into and return. Its dtype serves as
            ``out_dtype``. It may be ``input`` or ``other``, but may not overlap part of either.

    Example:
        >>> absdiff(torch.tensor([3, 255], dtype=torch.uint8), 4)
        tensor([  1, 251], dtype=torch.uint8)
        >>> lowest = torch.tensor([-128], dtype=torch.int8)
        >>> absdiff(lowest, 127), absdiff(lowest, 127, out_dtype=torch.uint8)
        (tensor([127], dtype=torch.int8), tensor([255], dtype=torch.uint8))
    """
    return _call(table.ABSDIFF, input, other, out, out_dtype)


def maximum(input: Tensor, other: Tensor | float, *, out: Tensor | None = None) -> Tensor:
    """The larger of each pair of elements, or NaN if either is NaN.

    Unlike ``torch.maximum`` it takes uint16, uint32, uint64 and numbers, and saturates a value
    that the result's dtype cannot hold.

    Args:
        input: a tensor of any bool, integer or 16- to 64-bit float dtype.
        other: a tensor that broadcasts with ``input``, or a number.
        out: a tensor of the result's shape and dtype to write into and return. It may be
            ``input`` or ``other``, but may not overlap part of either.

    Example:
        >>> brightest = torch.tensor([1, 60000], dtype=torch.uint16)
        >>> maximum(brightest, torch.tensor([65535, 2], dtype=torch.uint16), out=brightest)
        tensor([65535, 60000], dtype=torch.uint16)
    """
    return _call(table.MAXIMUM, input, other, out)


def minimum(input: Tensor, other: Tensor | float, *, out: Tensor | None = None) -> Tensor:
    """The smaller of each pair of elements, or NaN if either is NaN. Arguments as `maximum`.

    Example:
        >>> minimum(torch.tensor([10, 200], dtype=torch.uint8), -5)
        tensor([0, 0], dtype=torch.uint8)
    """
    return _call(table.MINIMUM, input, other, out)


def fmax(input: Tensor, other: Tensor | float, *, out: Tensor | None = None) -> Tensor:
    """As `maximum`, but where one operand is NaN it gives the other.

    Example:
        >>> fmax(torch.tensor([float("nan"), 3.0]), 1.0)
        tensor([1., 3.])
    """
    return _call(table.FMAX, input, other, out)


def fmin(input: Tensor, other: Tensor | float, *, out: Tensor | None = None) -> Tensor:
    """As `minimum`, but where one operand is NaN it gives the other.

    Example:
        >>> fmin(torch.tensor([float("nan"), 0.0]), 1.0)
        tensor([1., 0.])
    """
    return _call(table.FMIN, input, other, out)


table.check_complete("public function", {*__all__} & {*globals()}, table.ROWS)
