"""Allocates the results and temporaries of a planned call."""

import functools

import torch
from torch import Tensor

from . import fast_calls
from .fast_calls import Allocator
from .images import Layout


def _allocate_on(device: torch.device, layouts: list[Layout]) -> list[Tensor]:
    return [torch.empty_strided(*x[:2], dtype=x[2], device=device) for x in layouts]


@functools.cache
def allocator(device: torch.device) -> Allocator:
    """For real tensors, below the dispatcher."""
    public = functools.partial(_allocate_on, device)
    return fast_calls.gpu_allocator(device, public) if device.type == "cuda" else public


def allocate_beside(tensor: Tensor, layouts: list[Layout]) -> list[Tensor]:
    """For `prepare`, whose tensors may be fake."""
    if type(tensor) is Tensor:
        return allocator(tensor.device)(layouts)
    return _allocate_on(tensor.device, layouts)
