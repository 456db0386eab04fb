"""The rules of the Laplacian loss. There is one weight for each level."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from . import dtypes, pyramid
from .memory_order import dense_strides, memory_order
from .symbolic import is_certainly

_OP = "laplacian_loss"
_ALIGNMENT = 16  # of each level's signs, so that an odd level does not slow the next


def check(input: Tensor, target: Tensor, dim: Sequence[int]) -> tuple[tuple[int, int], torch.dtype]:
    """Return the image axes, and the dtype that the loss is computed and returned in."""
    dtypes.check_tensor(_OP, "input", input, dtypes.FLOATS)
    dtypes.check_tensor(_OP, "target", target, dtypes.FLOATS)
    pyramid.check_same_device(_OP, "target", target, input)
    if input.shape != target.shape:
        raise ValueError(
            f"{_OP}: target must have the shape of input, {tuple(input.shape)}, "
            f"got {tuple(target.shape)}"
        )
    dtype = torch.float64 if torch.float64 in (input.dtype, target.dtype) else torch.float32
    return pyramid.image_axes(_OP, input, dim), dtype


def _levels(
    shape: Sequence[int], count: int, dim: Sequence[int]
) -> tuple[list[tuple[int, ...]], list[int]]:
    """Each level's shape, and where its signs start. One more start is the end of them all."""
    if count < 1:
        raise ValueError(f"{_OP}: weights must have a number for each level, got none")
    shapes, starts = [tuple(shape)], [0]
    for _ in range(count):
        last = shapes[-1]
        starts.append(starts[-1] + (math.prod(last) + _ALIGNMENT - 1) // _ALIGNMENT * _ALIGNMENT)
        shapes.append(pyramid.with_size(last, dim, pyramid.halved([last[axis] for axis in dim])))
    return shapes[:-1], starts


def split_signs(
    signs: Tensor, shape: Sequence[int], strides: Sequence[int], count: int, dim: Sequence[int]
) -> list[Tensor]:
    """A view for each level, in the memory order that ``strides`` have."""
    order, (shapes, starts) = memory_order(shape, strides), _levels(shape, count, dim)
    return [
        signs[start:].as_strided(level, dense_strides(level, order))
        for level, start in zip(shapes, starts, strict=False)
    ]


def prepare(
    input: Tensor,
    target: Tensor,
    strides: Sequence[int],
    weights: Sequence[float],
    dim: Sequence[int],
) -> tuple[Tensor, Tensor]:
    """Check a call, reading no data, and allocate the loss and the signs of its bands."""
    _, dtype = check(input, target, dim)
    length = _levels(input.shape, len(weights), dim)[1][-1]
    return input.new_empty((), dtype=dtype), input.new_empty(length, dtype=torch.int8)


def prepare_backward(
    grad: Tensor,
    signs: Tensor,
    shape: Sequence[int],
    strides: Sequence[int],
    weights: Sequence[float],
    dim: Sequence[int],
    dtype: torch.dtype,
) -> pyramid.Call:
    """Allocate the gradient of ``input - target``, in ``dtype``."""
    dtypes.check_tensor(_OP, "grad", grad, (torch.float32, torch.float64))
    dtypes.check_tensor(_OP, "signs", signs, (torch.int8,))
    pyramid.check_same_device(_OP, "grad", grad, signs)
    dense = dense_strides(shape, memory_order(shape, strides))
    out = torch.empty_strided(shape, dense, dtype=dtype, device=grad.device)
    axes = pyramid.image_axes(_OP, out, dim)
    length = _levels(shape, len(weights), dim)[1][-1]
    if grad.dim() or signs.stride() != (1,) or is_certainly(signs.shape[0] != length):
        raise ValueError(f"{_OP}: backward takes a 0-d grad, and the signs that forward returned")
    return pyramid.Call(out, axes, False)
