"""Compiles loops, and keeps their machine code on disk."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from pickle import UnpicklingError
from typing import Any, TypeVar, cast

import numba
import torch
from llvmlite.binding import get_host_cpu_name
from numba.extending import register_jitable

from .._core import filter
from .._core.sources import source_digest

Function = TypeVar("Function", bound=Callable[..., Any])
Loop = Callable[..., None]

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_ARGUMENT_TYPES = {int: numba.int64, float: numba.float64}
_SOURCES = source_digest("_numba", "_core/filter.py", "_core/holes.py")
for _function in (
    filter.source_index,
    filter.is_zero,
    filter.reads,
    filter.down_weight,
    filter.up_weight,
):
    register_jitable(forceinline=True, error_model="numpy")(_function)


def helper(function: Function) -> Function:
    """Return it compiled for loops to call, anew for each value of a constant argument."""
    return cast(
        Function, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
    )


def compile_loop(make: Callable[..., Any], variant: tuple[Any, ...]) -> Loop:
    """Return the compiled closure that ``make`` gives for the constants of a ``variant``."""
    loop = make(*map(_for_numba, variant))
    # Numba names a function's cache files after it. Where variants share a name, two processes
    # can save theirs to one file, and an edit to a helper in another module goes unnoticed.
    identity = repr((_SOURCES, variant, get_host_cpu_name())).encode()
    loop.__qualname__ = f"{loop.__name__}_{hashlib.sha256(identity).hexdigest()[:16]}"
    arguments = inspect.signature(loop).parameters.values()
    signature = numba.void(*(_ARGUMENT_TYPES[x.annotation] for x in arguments))
    compiled = numba.njit(nogil=True, **_OPTIONS)(loop)
    with suppress(OSError, RuntimeError):  # where nothing can be saved, each process compiles
        compiled.enable_caching()
        try:
            compiled.compile(signature)
        except (EOFError, UnpicklingError):
            compiled.recompile()  # this forgets a file that a crash has cut short
            compiled.compile(signature)
    if not compiled.signatures:
        compiled = numba.njit(signature, nogil=True, **_OPTIONS)(loop)
    compiled.disable_compile()
    return cast(Loop, compiled)


def _for_numba(constant: Any) -> Any:
    is_dtype = isinstance(constant, torch.dtype)
    return getattr(numba, str(constant).removeprefix("torch.")) if is_dtype else constant
