"""Compiles kernels and loads them into a GPU, once each, whatever threads ask."""

import threading
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, CompiledKernel

from .._core.backend import UnusableError

_HOW_TO_START = (
    "Triton needs the GPU driver's library, a C compiler (gcc or clang on the PATH, or CC), "
    "Python.h (as from python3-dev) and a writable TRITON_CACHE_DIR"
)
_REGISTERS = 2**16  # in a multiprocessor
_REGISTER_GRAIN = 8  # a thread's registers are granted in multiples of this


class Variant(NamedTuple):
    """All that a compiled kernel depends on, but for the GPU."""

    function: triton.JITFunction
    types: tuple[Any, ...]
    constants: tuple[tuple[tuple[int, ...], Any], ...]
    divisors: tuple[tuple[tuple[int, ...], int], ...]
    warps: int
    registers: int | None = None  # the most that a thread may take

    def compile(self, target: GPUTarget | None = None) -> CompiledKernel:
        """Build for ``target``, or for the current device."""
        source = ASTSource(
            self.function,
            dict(zip(self.function.arg_names, self.types, strict=True)),
            dict(self.constants),
            {path: [["tt.divisibility", divisor]] for path, divisor in self.divisors},
        )
        # The compiler may not fuse multiply-adds itself, so kernels round as the reference does.
        # Overflow checks are dropped outside debug mode, but only after slowing the compiler.
        options = {"num_warps": self.warps, "enable_fp_fusion": False, "sanitize_overflow": False}
        if self.registers:
            options["maxnreg"] = self.registers
        return triton.compile(source, target, options)

    def load(self, device: int) -> CompiledKernel:
        """Build for ``device``, and load the binary into it."""
        with torch.cuda.device(device):
            kernel = self.compile()
            kernel[(1, 1, 1)]  # asking for a launcher loads the binary
        return kernel


# By variant and device. Different facts can come to the same variant.
_loaded: dict[tuple[Variant, int], CompiledKernel] = {}
# Triton shows a kernel's launcher before it has loaded the binary, so threads take turns.
_loading = threading.Lock()


@triton.jit
def _nothing() -> None:
    pass


def load(variant: Variant, device: int) -> CompiledKernel:
    """A failure is the kernel's own, and raises, unless Triton cannot load an empty kernel either.

    Asking beforehand would slow every first call, and a disk cache that is partly warm can hide a
    missing C compiler until any later kernel.
    """
    with _loading:
        try:
            if (variant, device) not in _loaded:
                _loaded[variant, device] = variant.load(device)
        except Exception:
            try:
                Variant(_nothing, (), (), (), warps=1).load(device)
            except Exception as error:
                cause = f"cannot start Triton ({error!r})"
                raise UnusableError("cuda", cause, _HOW_TO_START) from error
            raise
    return _loaded[variant, device]


def load_together(variants: Collection[Variant], device: int) -> None:
    """Compile side by side. One that fails is left for `load`, which says why."""
    # Python refuses new threads once the main one has ended.
    with _loading, suppress(RuntimeError), ThreadPoolExecutor(len(variants)) as pool:
        missing = {variant for variant in variants if (variant, device) not in _loaded}
        for variant, attempt in [(x, pool.submit(x.load, device)) for x in missing]:
            if not attempt.exception():
                _loaded[variant, device] = attempt.result()


def capacity(variant: Variant, device: int) -> int:
    """How many programs of a kernel the GPU runs at once, as far as registers decide that."""
    gpu = torch.cuda.get_device_properties(device)
    registers = (
        -(-max(getattr(load(variant, device), "n_regs", 0), 1) // _REGISTER_GRAIN) * _REGISTER_GRAIN
    )
    threads = min(_REGISTERS // registers, gpu.max_threads_per_multi_processor)
    return int(gpu.multi_processor_count * max(threads // (variant.warps * gpu.warp_size), 1))
