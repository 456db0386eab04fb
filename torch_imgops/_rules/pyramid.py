"""The rules of pyr_up."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from . import dtypes
from .memory_order import dense_strides, memory_order
from .symbolic import is_certainly


class Call(NamedTuple):
    """A checked call's result, not yet filled, and its options as the back ends take them."""

    out: Tensor
    dim: tuple[int, int]
    half_even: bool


def prepare_pyr_up(
    input: Tensor,
    size: Sequence[int] | None = None,
    *,
    dim: Sequence[int] = (-2, -1),
    rounding: str = "half_up",
) -> Call:
    """Check a call, reading no data, and allocate its result."""
    dtypes.check_tensor("pyr_up", "input", input, dtypes.PYRAMID)
    rows, columns = image_axes("pyr_up", input, dim)
    if rounding not in ("half_up", "half_even"):
        raise ValueError(f"pyr_up: rounding must be 'half_up' or 'half_even', got {rounding!r}")
    size = _upsampled_size(input.shape[rows], input.shape[columns], size)
    return Call(_resized(input, (rows, columns), size), (rows, columns), rounding == "half_even")


def prepare_pyr_up_backward(grad: Tensor, input_size: Sequence[int], dim: Sequence[int]) -> Call:
    dtypes.check_tensor("pyr_up", "grad", grad, dtypes.FLOATS)
    rows, columns = image_axes("pyr_up", grad, dim)
    _upsampled_size(input_size[0], input_size[1], (grad.shape[rows], grad.shape[columns]))
    return Call(_resized(grad, (rows, columns), input_size), (rows, columns), False)


def _resized(image: Tensor, dim: tuple[int, int], size: Sequence[int]) -> Tensor:
    shape = list(image.shape)
    shape[dim[0]], shape[dim[1]] = size
    strides = dense_strides(shape, memory_order(image.shape, image.stride()))
    return torch.empty_strided(shape, strides, dtype=image.dtype, device=image.device)


def image_axes(op: str, input: Tensor, dim: Sequence[int]) -> tuple[int, int]:
    """The row and column axes, counted from the front."""
    rank = input.dim()
    if rank < 2:
        raise ValueError(f"{op}: input must have at least 2 axes, got shape {tuple(input.shape)}")
    if len(dim) != 2 or not all(-rank <= d < rank for d in dim) or dim[0] % rank == dim[1] % rank:
        raise ValueError(
            f"{op}: dim must name two different axes from {-rank} to {rank - 1}, got {tuple(dim)}"
        )
    rows, columns = dim[0] % rank, dim[1] % rank
    if is_certainly(input.shape[rows] == 0) or is_certainly(input.shape[columns] == 0):
        raise ValueError(
            f"{op}: input must have at least one row and one column, "
            f"got shape {tuple(input.shape)} with dim={tuple(dim)}"
        )
    return rows, columns


def _upsampled_size(height: int, width: int, size: Sequence[int] | None) -> Sequence[int]:
    if size is None:
        return 2 * height, 2 * width

    def fits(rows: int, columns: int) -> bool:
        # Symbolic sizes are left to the real call: a guard would narrow what a graph accepts.
        surplus = (rows - 2 * height, columns - 2 * width)
        return all(isinstance(n, torch.SymInt) or -1 <= n <= 1 for n in surplus)

    if len(size) == 2 and fits(*size):
        return size
    swapped = len(size) == 2 and fits(size[1], size[0])
    raise ValueError(
        f"pyr_up: size must be ({2 * height}, {2 * width}), give or take 1 on each side, for "
        f"{height} rows and {width} columns; got {tuple(size)}"
        + (", which would fit with its sides swapped: size is (height, width)" if swapped else "")
    )
