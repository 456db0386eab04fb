"""Allocates and launches through private names, or by the public route if one has changed."""

from collections.abc import Callable
from contextlib import suppress
from itertools import starmap
from typing import Any

import torch
from torch import Tensor

from .images import Layout

Allocator = Callable[[list[Layout]], list[Tensor]]
Launcher = Callable[[int, tuple[Any, ...]], None]


def gpu_allocator(device: torch.device, public: Allocator) -> Allocator:
    """Allocates GPU tensors as Inductor's generated code does."""
    index = device.index
    with suppress(Exception):
        empty = torch._C._dynamo.guards._empty_strided_cuda  # type: ignore[attr-defined]
        current_device = torch._C._cuda_getDevice
        if isinstance(current_device(), int) and _allocates_as_asked(empty):
            return lambda x: list(starmap(empty, x)) if current_device() == index else public(x)
    return public


def _allocates_as_asked(allocate: Callable[..., Tensor]) -> bool:
    x = allocate((0, 2), (1, 3), torch.int8)
    return x.is_cuda and (x.shape, x.stride(), x.dtype) == ((0, 2), (1, 3), torch.int8)


def launcher(kernel: Any, device: int, public: Launcher) -> Launcher:
    """Launches a loaded Triton kernel without preparing a report for profilers that are off."""
    try:
        from triton import knobs
        from triton.runtime import driver

        run, function, metadata = kernel.run, kernel.function, kernel.packed_metadata
        current_stream, hooks = driver.active.get_current_stream, knobs.runtime
        current_device = torch._C._cuda_getDevice
    except (AttributeError, ImportError):
        return public

    def launch(programs: int, arguments: tuple[Any, ...]) -> None:
        try:
            # Tools add to Triton's lists of hooks, or replace one with a function or None.
            enter, leave = hooks.launch_enter_hook, hooks.launch_exit_hook
            is_watched = getattr(enter, "calls", enter) or getattr(leave, "calls", leave)
            if not is_watched and current_device() == device:
                stream = current_stream(device)
                run(programs, 1, 1, stream, function, metadata, None, None, None, *arguments)
                return
        except (AttributeError, TypeError):
            pass  # the arguments were refused, so nothing was launched
        public(programs, arguments)

    return launch
