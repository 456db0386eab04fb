"""Launches a loaded kernel through CUDA's driver, with its sizes packed once for all calls.

Triton's launcher reads every argument again at each call, which takes longer than a small kernel
runs. It still serves wherever this cannot: on ROCm, while a Triton profiler listens, on another
device than the current one, and if the kernel declares other parameters than we would pass.
"""

import ctypes
import re
import struct
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from triton import knobs
from triton.compiler import CompiledKernel
from triton.runtime import driver

Run = Callable[..., None]  # takes a launch's data
# Takes what launches by Triton, given the device and the data, and then the programs and the sizes.
Binder = Callable[[Run, int, Sequence[Any]], Run]
# A buffer holds a CUlaunchConfig, the count of bytes that follow, and the kernel's parameters.
_SIZE_AT, _PARAMETERS_AT, _MOST_BYTES = 56, 64, 4096
_BUFFER_POINTER, _BUFFER_SIZE = 1, 2  # CU_LAUNCH_PARAM_*
_idle_buffers: list[tuple[Any, Any]] = []


def _new_buffer() -> tuple[Any, Any]:
    """Return a buffer for parameters, and the list of options that points the driver to it."""
    start = ctypes.addressof(buffer := (ctypes.c_uint64 * ((_PARAMETERS_AT + _MOST_BYTES) // 8))())
    options = _BUFFER_POINTER, start + _PARAMETERS_AT, _BUFFER_SIZE, start + _SIZE_AT, 0
    return buffer, (ctypes.c_void_p * len(options))(*options)


@cache
def _cuda() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def size_of_parameters(ptx: str, codes: str) -> int | None:
    """Return their bytes, if the kernel takes what `struct` packs for these codes, or else None."""
    declared = ptx.partition(".entry")[2].partition(")")[0]
    found = [int(bits) // 8 for bits in re.findall(r"\.param \.[bfsu](\d+) ", declared)]
    # Triton adds pointers to scratch memory, which stay null for a kernel that has none.
    codes += "Q" * (declared.count(".param ") - len(codes))
    size = struct.calcsize(codes)
    return size if found == [*map(struct.calcsize, codes)] and size <= _MOST_BYTES else None


def binder(kernel: CompiledKernel, device: int, data: str, sizes: str) -> Binder | None:
    """Return what binds sizes to a launch by the driver, or None. Strings are `struct` codes."""
    try:
        facts, function, hooks = kernel.metadata, ctypes.c_void_p(kernel.function), knobs.runtime
        if facts.target.backend != "cuda" or facts.global_scratch_size + facts.profile_scratch_size:
            return None
        if not (size := size_of_parameters(kernel.asm["ptx"], data + sizes)):
            return None
        launch_kernel, current_device = _cuda().cuLaunchKernelEx, torch._C._cuda_getDevice
        current_stream, _ = driver.active.get_current_stream, hooks.launch_enter_hook
        block = struct.pack("6I4x", 1, 1, facts.num_warps * 32, 1, 1, facts.shared)
    except (AttributeError, KeyError, OSError, TypeError):
        return None
    start, padding = struct.calcsize(data), size - struct.calcsize(data + sizes)
    pack_sizes = struct.Struct(f"{start}x{sizes}{padding}x").pack
    pack_into = struct.Struct(f"I28sQ16xQ{data}{size - start}s").pack_into

    def run(by_triton: Run, programs: int, packed: bytes, *data: Any) -> None:
        # Tools add to Triton's lists of hooks, or replace one with a function or None.
        enter, leave = hooks.launch_enter_hook, hooks.launch_exit_hook
        is_watched = getattr(enter, "calls", enter) or getattr(leave, "calls", leave)
        if is_watched or current_device() != device:
            return by_triton(device, *data)
        try:  # a buffer is taken out while it is used, so no other call can overwrite it
            own = _idle_buffers.pop()
        except IndexError:
            own = _new_buffer()
        buffer, options = own
        pack_into(buffer, 0, programs, block, current_stream(device), size, *data, packed)
        error = launch_kernel(buffer, function, None, options)
        _idle_buffers.append(own)
        # Triton gives a new thread the context that it lacks, and raises any other error.
        return by_triton(device, *data) if error else None

    return lambda by_triton, programs, x: partial(run, by_triton, programs, pack_sizes(*x)[start:])
