"""The sizes and strides of an image's other levels."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .memory_order import dense_strides, memory_order

Size = Sequence[int]
Dim = tuple[int, int]  # the row and column axes, counted from the front
Layout = tuple[tuple[int, ...], tuple[int, ...], torch.dtype]  # shape, strides and dtype


def with_rank(mask: Tensor, rank: int) -> Tensor:
    for _ in range(rank - mask.dim()):  # torch 2.9 cannot shard an empty index
        mask = mask.unsqueeze(0)
    return mask


def unbroadcast(mask: Tensor, rank: int) -> Tensor:
    """Return a view of that rank, with one entry on each axis along which a real tensor repeats."""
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


def resized(image: Tensor, dim: Dim, size: Size, dtype: torch.dtype | None = None) -> Tensor:
    """Return a new dense tensor in the memory order of ``image``."""
    shape = with_size(image.shape, dim, size)
    strides = dense_strides(shape, memory_order(image.shape, image.stride()))
    return torch.empty_strided(shape, strides, dtype=dtype or image.dtype, device=image.device)


def dense_layout(shape: Size, order: Sequence[int], dtype: torch.dtype | None) -> Layout | None:
    """Return the layout in that memory order, or None for no dtype."""
    return (tuple(shape), dense_strides(shape, order), dtype) if dtype else None


def level_layouts(image: Tensor, dim: Dim, levels: range, dtype: torch.dtype) -> list[Layout]:
    """Return the layouts of those levels, all dense in the memory order of ``image``."""
    return ordered_levels(
        image.shape, memory_order(image.shape, image.stride()), dim, levels, dtype
    )


def ordered_levels(
    finest: Size, order: Sequence[int], dim: Dim, levels: range, dtype: torch.dtype
) -> list[Layout]:
    """Return the layouts of those levels of an image of that shape, all dense in that order."""
    shape, (rows, columns), layouts = list(finest), dim, []
    for level in range(levels.stop):
        if level >= levels.start:
            layouts.append((tuple(shape), dense_strides(shape, order), dtype))
        shape[rows], shape[columns] = (shape[rows] + 1) // 2, (shape[columns] + 1) // 2
    return layouts
