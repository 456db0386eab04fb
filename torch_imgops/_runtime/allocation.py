"""Allocates the results and temporaries of a planned call."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

from . import fast_path

Layout = tuple[tuple[int, ...], tuple[int, ...], torch.dtype]  # shape, strides and dtype
Allocator = Callable[[list[Layout]], list[Tensor]]


@functools.cache
def allocator(device: torch.device) -> Allocator:
    def public(layouts: list[Layout]) -> list[Tensor]:
        return [torch.empty_strided(*x[:2], dtype=x[2], device=device) for x in layouts]

    return fast_path.allocator(device, public) if fast_path and device.type == "cuda" else public


def buffers(device: torch.device, length: int) -> Callable[[], Tensor]:
    """Each call gives a new buffer of that many bytes."""
    allocate, layouts = allocator(device), [((length,), (1,), torch.uint8)]
    return lambda: allocate(layouts)[0]  # type: ignore[arg-type]
