"""Quicker ways to do what torch and Triton also do through their public functions.

Every private name that only serves speed is here. The package works without this module: if
importing it fails, as the checks at its end see to when a name has changed, calls take the public
route. What needs a GPU is checked on first use instead.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from itertools import starmap
from operator import or_
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.overrides import has_torch_function

from .torch_private import is_below_autograd

Kernel = TypeVar("Kernel")
Allocator = Callable[[list[Any]], list[Tensor]]
Launcher = Callable[[int, tuple[Any, ...]], None]

unpack_dual = torch._unpack_dual
_keys_of, _keys_of_thread = torch._C._dispatch_keys, torch._C._dispatch_tls_local_include_set
_is_profiling = torch._C._autograd._profiler_enabled


def _bits(*keys: str) -> int:
    sets = (torch.DispatchKeySet(getattr(torch.DispatchKey, key)) for key in keys)
    return reduce(or_, (each.raw_repr() for each in sets))


_PLAIN_KEYS = {_bits("CPU", "AutogradCPU"), _bits("CUDA", "AutogradCUDA")}
# A thread or a tensor may have these keys without any effect on our ops.
_ALL_BUT_INERT = ~_bits("BackendSelect", "ADInplaceOrView", "AutocastCPU", "AutocastCUDA")
_ALL_BUT_PLAIN = _ALL_BUT_INERT & ~reduce(or_, _PLAIN_KEYS)


def choose_kernel(args: Sequence[Any], with_graph: Kernel, without_graph: Kernel) -> Kernel | None:
    """The kernel to call in place of the dispatcher, or None if the dispatcher has work to do.

    It has work for a mode, a subclass, a transform, a tracer, the profiler, forward mode, and any
    tensor that is not plain, strided and on a CPU or GPU.
    """
    if (
        has_torch_function(args)
        or _keys_of_thread().raw_repr() & _ALL_BUT_INERT
        or forward_ad._current_level >= 0
        or _is_profiling()
    ):
        return None
    requires_grad = False
    for x in args:
        if isinstance(x, Tensor):
            if _keys_of(x).raw_repr() & _ALL_BUT_PLAIN:
                return None
            requires_grad |= x.requires_grad
    if requires_grad and torch.is_grad_enabled():
        return None if is_below_autograd() else with_graph
    return without_graph


def only_the_device_is_left(keys: torch.DispatchKeySet) -> bool:
    """Whether an Autograd kernel may skip its second trip through the dispatcher."""
    return keys.raw_repr() in _PLAIN_KEYS


def allocator(device: torch.device, public: Allocator) -> Allocator:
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


_meta = torch.empty(0, device="meta")
if not (
    _keys_of(_meta).raw_repr() & _ALL_BUT_PLAIN
    and isinstance(_keys_of_thread().raw_repr(), int)
    and isinstance(forward_ad._current_level, int)
    and isinstance(_is_profiling(), bool)
    and unpack_dual(_meta, level=0)[1] is None
):
    raise ImportError("a private torch name has changed its meaning")
