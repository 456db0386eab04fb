"""Compiles kernels and loads them into a GPU, once each, whatever threads ask."""

import errno
import re
import threading
from collections.abc import Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, CompiledKernel
from triton.runtime.errors import PTXASError

from .._core.backend import UnusableError

_HOW_TO_START = (
    "Triton needs the GPU driver's library, a C compiler (gcc or clang on the PATH, or CC), "
    "Python.h (as from python3-dev) and a writable TRITON_CACHE_DIR"
)
_HOW_TO_MATCH = (
    "Install a torch whose Triton supports this GPU and its driver, or set TRITON_PTXAS_PATH to "
    "the ptxas of a CUDA toolkit that does"
)
# What a driver says of a binary that was built for another GPU, or by too new a toolkit.
_MISMATCH = re.compile("image is invalid|no kernel image|unsupported toolchain")
_SHORTAGES = errno.ENOMEM, errno.EAGAIN, errno.EMFILE, errno.ENFILE, errno.ENOSPC
_REGISTERS = 2**16  # in a multiprocessor
_REGISTER_GRAIN = 8  # a thread's registers are granted in multiples of this


class _Source(ASTSource):  # type: ignore[misc]
    """Says when Triton has traced it. Tracing holds Python's lock, and the later stages do not."""

    traced: threading.Event | None = None

    def make_ir(self, *arguments: Any) -> Any:
        module = super().make_ir(*arguments)
        if self.traced:
            self.traced.set()
        return module


class Variant(NamedTuple):
    """All that a compiled kernel depends on, but for the GPU."""

    function: triton.JITFunction
    types: tuple[Any, ...]
    constants: tuple[tuple[tuple[int, ...], Any], ...]
    divisors: tuple[tuple[tuple[int, ...], int], ...]
    warps: int
    registers: int | None = None  # the most that a thread may take

    def compile(
        self, target: GPUTarget | None = None, traced: threading.Event | None = None
    ) -> CompiledKernel:
        """Build for ``target``, or for the current device."""
        source = _Source(
            self.function,
            dict(zip(self.function.arg_names, self.types, strict=True)),
            dict(self.constants),
            {path: [["tt.divisibility", divisor]] for path, divisor in self.divisors},
        )
        source.traced = traced
        # The compiler may not fuse multiply-adds itself, so kernels round as the reference does.
        # Overflow checks are dropped outside debug mode, but only after slowing the compiler.
        options = {"num_warps": self.warps, "enable_fp_fusion": False, "sanitize_overflow": False}
        if self.registers:
            options["maxnreg"] = self.registers
        return triton.compile(source, target, options)

    def load(self, device: int, traced: threading.Event | None = None) -> CompiledKernel:
        """Build for ``device``, and load the binary into it."""
        with torch.cuda.device(device):
            kernel = self.compile(traced=traced)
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
    """Return the kernel, loaded. A failure raises, as `UnusableError` if no kernel can ever load.

    An empty kernel tells which it is. Asking beforehand would slow every first call, and a disk
    cache that is partly warm can hide a missing C compiler until any later kernel.
    """
    with _loading:
        try:
            if (variant, device) not in _loaded:
                _loaded[variant, device] = variant.load(device)
        except Exception:
            try:
                Variant(_nothing, (), (), (), warps=1).load(device)
            except Exception as error:
                if cure := _cure_for(error):
                    raise UnusableError("cuda", f"cannot start Triton ({error!r})", cure) from error
            raise
    return _loaded[variant, device]


def _cure_for(error: Exception) -> str | None:
    """Return what would let Triton start, or None if the next try may succeed as things are."""
    if isinstance(error, PTXASError) or _MISMATCH.search(str(error)):
        return _HOW_TO_MATCH
    # Any other error of a driver is about one GPU's present state, such as its free memory.
    is_the_drivers = str(error).startswith("Triton Error [")
    kinds = MemoryError, torch.OutOfMemoryError, torch.AcceleratorError
    if is_the_drivers or isinstance(error, kinds) or getattr(error, "errno", 0) in _SHORTAGES:
        return None
    return _HOW_TO_START


def load_together(variants: Sequence[Variant], device: int) -> None:
    """Compile side by side. One that fails is left for `load`, which says why.

    Each is traced alone, while the earlier ones go through LLVM and ptxas. So the largest should
    come first.
    """
    # Python refuses new threads once the main one has ended.
    with _loading, suppress(RuntimeError), ThreadPoolExecutor(len(variants)) as pool:
        missing = [x for x in dict.fromkeys(variants) if (x, device) not in _loaded]
        for variant, attempt in [(x, _once_traced(pool, x, device)) for x in missing]:
            if not attempt.exception():
                _loaded[variant, device] = attempt.result()


def _once_traced(pool: Executor, variant: Variant, device: int) -> Future[CompiledKernel]:
    """Start to load it, and return when it is traced, or was in the cache, or has failed."""
    attempt = pool.submit(variant.load, device, traced := threading.Event())
    attempt.add_done_callback(lambda _: traced.set())
    traced.wait()
    return attempt


def capacity(variant: Variant, device: int) -> int:
    """Return how many programs of a kernel the GPU runs at once, as far as registers decide."""
    gpu = torch.cuda.get_device_properties(device)
    registers = (
        -(-max(getattr(load(variant, device), "n_regs", 0), 1) // _REGISTER_GRAIN) * _REGISTER_GRAIN
    )
    threads = min(_REGISTERS // registers, gpu.max_threads_per_multi_processor)
    return int(gpu.multi_processor_count * max(threads // (variant.warps * gpu.warp_size), 1))
