"""Checks an image's axes, and works out the sizes and strides of its other levels."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .memory_order import dense_strides, memory_order
from .symbolic import is_certainly, is_known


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


def check_levels_halve(op: str, pyramid: Sequence[Tensor], axes: tuple[int, int]) -> None:
    """`check_next_level` on each pair, which it takes a third of the time to rule out."""
    shape, device, (rows, columns) = list(pyramid[0].shape), pyramid[0].device, axes
    for i, level in enumerate(pyramid[1:], 1):
        shape[rows], shape[columns] = (shape[rows] + 1) // 2, (shape[columns] + 1) // 2
        if level.device != device or [*level.shape] != shape:
            check_next_level(op, f"pyramid[{i}]", level, pyramid[i - 1], axes)


def mixed_devices(op: str, device: torch.device, name: str, other: torch.device) -> RuntimeError:
    return RuntimeError(
        f"{op}: Expected all tensors to be on the same device, but got {name} on {other} "
        f"beside {device}"
    )


def check_same_device(op: str, name: str, tensor: Tensor, beside: Tensor) -> None:
    if tensor.device != beside.device:
        raise mixed_devices(op, beside.device, name, tensor.device)


def check_same_shape(op: str, name: str, tensor: Tensor, input: Tensor) -> None:
    check_same_device(op, name, tensor, input)
    if tensor.shape != input.shape:
        raise ValueError(
            f"{op}: {name} must have the shape of input, {tuple(input.shape)}, "
            f"got {tuple(tensor.shape)}"
        )


def check_broadcasts(
    op: str, name: str, mask: Tensor, image_name: str, image: Tensor, axes: tuple[int, int]
) -> None:
    check_same_device(op, name, mask, image)
    sizes = zip(reversed(mask.shape), reversed(image.shape), strict=False)
    if mask.dim() > image.dim() or any(
        is_certainly(m != 1) and is_certainly(m != n) for m, n in sizes
    ):
        shape, hint = tuple(image.shape), ""
        if tuple(mask.shape) == (shape[0], *shape[2:]):
            hint = f"; give it a channel axis, with {name}[:, None]"
        elif tuple(mask.shape) == shape[:-1]:
            hint = f"; give it a channel axis, with {name}[..., None]"
        raise ValueError(
            f"{op}: {name} must broadcast to the shape of {image_name}, {shape}, "
            f"got {tuple(mask.shape)}{hint}"
        )
    if kept := _other_alignment(mask.shape, image.shape, axes):
        added = ["None"] * (image.dim() - mask.dim())
        first, last = (", ".join([":"] * n + added) for n in (kept, 0))
        raise ValueError(
            f"{op}: {name} of shape {tuple(mask.shape)} could line up with the first axes of "
            f"{image_name}, {tuple(image.shape)}, or with the last; add an axis to say which: "
            f"{name}[{first}] for the first, or {name}[{last}] for the last"
        )


def _other_alignment(mask: Sequence[int], image: Sequence[int], axes: tuple[int, int]) -> int:
    """How many of the mask's axes could as well be the image's first, with another meaning; or 0.

    A reading that moves the mask onto the rows alone, or the columns alone, does not count: an
    (H, W) mask is clear even where H happens to be the count of channels.
    """

    def extent(sizes: Sequence[int]) -> list[bool]:
        return [not is_known(n == 1) for n in sizes]

    if not (missing := [1] * (len(image) - len(mask))):
        return 0
    usual = extent([*missing, *mask])
    for kept in range(1, len(mask) + 1):
        sizes = [*mask[:kept], *missing, *mask[kept:]]
        spans = extent(sizes)
        fits = all(is_known(m == 1) or is_known(m == n) for m, n in zip(sizes, image, strict=True))
        is_likely = spans[axes[0]] == spans[axes[1]] or all(spans[i] == usual[i] for i in axes)
        if fits and is_likely and spans != usual:
            return kept
    return 0


def from_front(dim: Sequence[int], image: Tensor) -> tuple[int, int]:
    """The axes of a ``dim`` that has been checked, counted from the front."""
    rank = image.dim()
    return dim[0] % rank, dim[1] % rank


def unbroadcast(mask: Tensor, rank: int) -> Tensor:
    """A view of that rank, with one entry on each axis along which a real tensor only repeats."""
    strides = (*[0] * (rank - mask.dim()), *mask.stride())
    shape = (*[1] * (rank - mask.dim()), *mask.shape)
    return mask.as_strided([n if x else 1 for n, x in zip(shape, strides, strict=True)], strides)


def image_size(image: Tensor, dim: Sequence[int]) -> tuple[int, int]:
    shape = image.shape
    return shape[dim[0]], shape[dim[1]]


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


def level_layouts(
    image: Tensor, dim: tuple[int, int], levels: range, dtype: torch.dtype
) -> list[tuple[tuple[int, ...], tuple[int, ...], torch.dtype]]:
    """The shape, strides and dtype of those levels, all dense in the memory order of ``image``."""
    shape, (rows, columns), layouts = list(image.shape), dim, []
    order = memory_order(shape, image.stride())
    for level in range(levels.stop):
        if level >= levels.start:
            layouts.append((tuple(shape), dense_strides(shape, order), dtype))
        shape[rows], shape[columns] = (shape[rows] + 1) // 2, (shape[columns] + 1) // 2
    return layouts


def image_axes(op: str, input: Tensor, dim: Sequence[int], name: str = "input") -> tuple[int, int]:
    """Check ``dim``, and return the row and column axes counted from the front."""
    shape, rank = input.shape, input.dim()
    if rank < 2:
        raise ValueError(f"{op}: {name} must have at least 2 axes, got shape {tuple(input.shape)}")
    if len(dim) != 2 or min(dim) < -rank or max(dim) >= rank or (dim[0] - dim[1]) % rank == 0:
        raise ValueError(
            f"{op}: dim must name two different axes from {-rank} to {rank - 1}, got {tuple(dim)}"
        )
    rows, columns = dim[0] % rank, dim[1] % rank
    if is_certainly(shape[rows] == 0) or is_certainly(shape[columns] == 0):
        raise ValueError(
            f"{op}: {name} must have at least one row and one column, "
            f"got shape {tuple(input.shape)} with dim={tuple(dim)}"
        )
    return rows, columns
