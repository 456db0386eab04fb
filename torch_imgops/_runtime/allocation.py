"""Allocates the results and temporaries of a planned call."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

from . import fast_path

Layout = tuple[tuple[int, ...], tuple[int, ...], torch.dtype]  # shape, strides and dtype
Allocator = Callable[[list[Layout]], list[Tensor]]


def _allocate_on(device: torch.device, layouts: list[Layout]) -> list[Tensor]:
    return [torch.empty_strided(*x[:2], dtype=x[2], device=device) for x in layouts]


@functools.cache
def allocator(device: torch.device) -> Allocator:
    """For real tensors, below the dispatcher."""
    public = functools.partial(_allocate_on, device)
    return fast_path.allocator(device, public) if fast_path and device.type == "cuda" else public


def allocate_beside(tensor: Tensor, layouts: list[Layout]) -> list[Tensor]:
    """For `prepare`, whose tensors may be fake."""
    if type(tensor) is Tensor:
        return allocator(tensor.device)(layouts)
    return _allocate_on(tensor.device, layouts)


def buffers(device: torch.device, length: int) -> Callable[[], Tensor]:
    """Each call gives a new buffer of that many bytes."""
    layouts: list[Layout] = [((length,), (1,), torch.uint8)]
    allocate = allocator(device)
    return lambda: allocate(layouts)[0]
