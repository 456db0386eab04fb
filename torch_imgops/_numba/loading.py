"""Imports Numba for the first call that has a loop, and finds each loop once."""

import functools
import importlib
import os
import threading
from collections.abc import Callable
from typing import Any

from .._runtime import selection

# A fork waits for this, or else the child could inherit Numba's own lock while it is held.
_loading = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
    )


@functools.cache
def find_loop(module: str, name: str, *variant: Any) -> Callable[..., None] | None:
    """None if Numba cannot be used. A variant holds dtypes and options, but never a size."""
    with _loading:
        if not selection.import_numba():
            return None
        from .compiling import compile_loop

        return compile_loop(getattr(importlib.import_module(module, __package__), name), variant)
