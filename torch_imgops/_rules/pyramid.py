"""The rules of pyr_up, pyr_down and the steps between a pyramid's levels."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from . import dtypes
from .memory_order import dense_strides, memory_order
from .pointwise import mixed_devices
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
    axes, half_even = _check_filter("pyr_up", input, dim, rounding)
    size = _upsampled_size(*image_size(input, axes), size)
    return Call(resized(input, axes, size), axes, half_even)


def prepare_pyr_down(
    input: Tensor, *, dim: Sequence[int] = (-2, -1), rounding: str = "half_up"
) -> Call:
    axes, half_even = _check_filter("pyr_down", input, dim, rounding)
    return Call(resized(input, axes, halved(image_size(input, axes))), axes, half_even)


def prepare_pyr_up_backward(grad: Tensor, input_size: Sequence[int], dim: Sequence[int]) -> Call:
    dtypes.check_tensor("pyr_up", "grad", grad, dtypes.FLOATS)
    axes = image_axes("pyr_up", grad, dim)
    _upsampled_size(input_size[0], input_size[1], image_size(grad, axes))
    return Call(resized(grad, axes, input_size), axes, False)


def prepare_pyr_down_backward(grad: Tensor, input_size: Sequence[int], dim: Sequence[int]) -> Call:
    dtypes.check_tensor("pyr_down", "grad", grad, dtypes.FLOATS)
    axes = image_axes("pyr_down", grad, dim)
    out = resized(grad, axes, input_size)
    check_next_level("pyr_down", "grad", grad, out, axes)
    return Call(out, axes, False)


def prepare_pyr_up_add(input: Tensor, base: Tensor, dim: Sequence[int], subtract: bool) -> Call:
    """A difference gets the dtype of a Laplacian level. The result lies in memory as ``base``."""
    op = "laplacian_pyramid" if subtract else "collapse_pyramid"
    dtypes.check_tensor(op, "a level", base, dtypes.PYRAMID)
    axes = image_axes(op, base, dim)
    dtypes.check_tensor(op, "the next level", input, (base.dtype,))
    check_next_level(op, "the next level", input, base, axes)
    dtype = dtypes.laplacian(base.dtype) if subtract else base.dtype
    return Call(resized(base, axes, image_size(base, axes), dtype), axes, False)


def _check_filter(
    op: str, input: Tensor, dim: Sequence[int], rounding: str
) -> tuple[tuple[int, int], bool]:
    dtypes.check_tensor(op, "input", input, dtypes.PYRAMID)
    return image_axes(op, input, dim), is_half_even(op, rounding)


def is_half_even(op: str, rounding: str) -> bool:
    if rounding not in ("half_up", "half_even"):
        raise ValueError(f"{op}: rounding must be 'half_up' or 'half_even', got {rounding!r}")
    return rounding == "half_even"


def check_next_level(
    op: str, name: str, coarse: Tensor, fine: Tensor, axes: tuple[int, int]
) -> None:
    """``coarse`` must have the shape and device of ``pyr_down(fine)``."""
    check_same_device(op, name, coarse, fine)
    shape = with_size(fine.shape, axes, halved(image_size(fine, axes)))
    if tuple(coarse.shape) != shape:
        raise ValueError(
            f"{op}: {name} must have shape {shape}, which halves {tuple(fine.shape)} on "
            f"dim={axes}, rounding up; got {tuple(coarse.shape)}"
        )


def check_same_device(op: str, name: str, tensor: Tensor, beside: Tensor) -> None:
    if tensor.device != beside.device:
        raise mixed_devices(op, beside.device, name, tensor.device)


def image_size(image: Tensor, dim: Sequence[int]) -> tuple[int, int]:
    return image.shape[dim[0]], image.shape[dim[1]]


def halved(size: Sequence[int]) -> tuple[int, int]:
    return (size[0] + 1) // 2, (size[1] + 1) // 2


def with_size(shape: Sequence[int], dim: Sequence[int], size: Sequence[int]) -> tuple[int, ...]:
    result = list(shape)
    result[dim[0]], result[dim[1]] = size
    return tuple(result)


def resized(
    image: Tensor, dim: tuple[int, int], size: Sequence[int], dtype: torch.dtype | None = None
) -> Tensor:
    """A new dense tensor in the memory order of ``image``."""
    shape = with_size(image.shape, dim, size)
    strides = dense_strides(shape, memory_order(image.shape, image.stride()))
    return torch.empty_strided(shape, strides, dtype=dtype or image.dtype, device=image.device)


def image_axes(op: str, input: Tensor, dim: Sequence[int], name: str = "input") -> tuple[int, int]:
    """The row and column axes, counted from the front."""
    rank = input.dim()
    if rank < 2:
        raise ValueError(f"{op}: {name} must have at least 2 axes, got shape {tuple(input.shape)}")
    if len(dim) != 2 or not all(-rank <= d < rank for d in dim) or dim[0] % rank == dim[1] % rank:
        raise ValueError(
            f"{op}: dim must name two different axes from {-rank} to {rank - 1}, got {tuple(dim)}"
        )
    rows, columns = dim[0] % rank, dim[1] % rank
    if is_certainly(input.shape[rows] == 0) or is_certainly(input.shape[columns] == 0):
        raise ValueError(
            f"{op}: {name} must have at least one row and one column, "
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
