"""The rules of the Laplacian loss. There is one weight for each level."""

from collections.abc import Sequence

import torch
from torch import Tensor

from . import dtypes, pyramid

_OP = "laplacian_loss"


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


def prepare(
    input: Tensor, target: Tensor, weights: Sequence[float], dim: Sequence[int]
) -> list[Tensor]:
    """Check a call, reading no data, and allocate the loss and then the signs of each level."""
    axes, dtype = check(input, target, dim)
    if not weights:
        raise ValueError(f"{_OP}: weights must have a number for each level, got none")
    results, size = [input.new_empty((), dtype=dtype)], pyramid.image_size(input, axes)
    for _ in weights:
        results.append(pyramid.resized(input, axes, size, torch.int8))
        size = pyramid.halved(size)
    return results


def prepare_backward(
    grad: Tensor,
    signs: Sequence[Tensor],
    weights: Sequence[float],
    dim: Sequence[int],
    dtype: torch.dtype,
) -> pyramid.Call:
    """Allocate the gradient of ``input - target``, in ``dtype``."""
    dtypes.check_tensor(_OP, "grad", grad, (torch.float32, torch.float64))
    if grad.dim() or not 0 < len(signs) == len(weights):
        raise ValueError(f"{_OP}: backward takes a 0-d grad, and signs for each weight")
    pyramid.check_same_device(_OP, "grad", grad, signs[0])
    axes = pyramid.image_axes(_OP, signs[0], dim)
    for i in range(1, len(signs)):
        pyramid.check_next_level(_OP, f"signs[{i}]", signs[i], signs[i - 1], axes)
    out = pyramid.resized(signs[0], axes, pyramid.image_size(signs[0], axes), dtype)
    return pyramid.Call(out, axes, False)
