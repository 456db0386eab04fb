"""Imports Numba for the first call that has a loop, and finds each loop once."""

import functools
import importlib
import os
import threading
from collections.abc import Callable
from typing import Any

from .._core.backend import UnusableError, require

# A fork waits for this, or else the child could inherit Numba's own lock while it is held.
_loading = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
    )
_INTERRUPTED = (
    "was interrupted, or failed, while it loaded a Numba loop",
    "Restart Python to use Numba again",
)
_failure: tuple[str, str] | None = None  # its cause and cure


@functools.cache
def find_loop(module: str, name: str, *variant: Any) -> Callable[..., None]:
    """Return the compiled loop of a variant, which holds dtypes and options but never a size."""
    global _failure
    with _loading:
        # Ctrl-C can leave Numba half imported, or its tables half filled, and can reach us as any
        # exception. Only a finished load shows that Numba is still whole.
        if _failure:
            raise UnusableError("cpu", *_failure)
        _failure = _INTERRUPTED
        try:
            numba = require("Numba", "cpu", "Reinstall torch_imgops[numba], or uninstall Numba")
            if numba.config.DISABLE_JIT:
                raise UnusableError("cpu", "cannot compile loops", "Unset NUMBA_DISABLE_JIT")
        except UnusableError as error:
            _failure = error.cause, error.cure
            raise
        from .compiling import compile_loop

        loop = compile_loop(getattr(importlib.import_module(module, __package__), name), variant)
        _failure = None
        return loop
