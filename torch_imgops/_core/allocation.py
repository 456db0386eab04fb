"""Allocates the results and temporaries of a planned call."""

import functools
from collections.abc import Callable
from contextlib import suppress
from itertools import starmap

import torch
from torch import Tensor

from .images import Layout

Allocator = Callable[[list[Layout]], list[Tensor]]


def _allocate_on(device: torch.device, layouts: list[Layout]) -> list[Tensor]:
    return [torch.empty_strided(*x[:2], dtype=x[2], device=device) for x in layouts]


def _gpu_allocator(device: torch.device, public: Allocator) -> Allocator:
    """Return the allocator of Inductor's generated code, or ``public`` if its name has changed."""
    index = device.index
    with suppress(Exception):
        empty = torch._C._dynamo.guards._empty_strided_cuda  # type: ignore[attr-defined]
        current_device = torch._C._cuda_getDevice
        if isinstance(current_device(), int) and _allocates_as_asked(empty):
            return lambda x: [*starmap(empty, x)] if current_device() == index else public(x)
    return public


def _allocates_as_asked(allocate: Callable[..., Tensor]) -> bool:
    x = allocate((0, 2), (1, 3), torch.int8)
    return x.is_cuda and (x.shape, x.stride(), x.dtype) == ((0, 2), (1, 3), torch.int8)


@functools.cache
def allocator(device: torch.device) -> Allocator:
    """Return what allocates real tensors on the device, below the dispatcher."""
    public = functools.partial(_allocate_on, device)
    return _gpu_allocator(device, public) if device.type == "cuda" else public


def allocate_beside(tensor: Tensor, layouts: list[Layout]) -> list[Tensor]:
    """Return new tensors of those layouts on the device of one that may be fake."""
    if type(tensor) is Tensor:
        return allocator(tensor.device)(layouts)
    return _allocate_on(tensor.device, layouts)
