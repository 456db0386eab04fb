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
_is_unfinished = False


@functools.cache
def find_loop(module: str, name: str, *variant: Any) -> Callable[..., None] | None:
    """None if Numba cannot be used. A variant holds dtypes and options, but never a size."""
    global _is_unfinished
    with _loading:
        # Ctrl-C can leave Numba half imported, or its tables half filled, and can reach us as any
        # exception. Only a finished load shows that Numba is still whole.
        if _is_unfinished:
            selection.give_up_on_numba()
            return None
        _is_unfinished, loop = True, None
        if selection.import_numba():
            from .compiling import compile_loop

            make = getattr(importlib.import_module(module, __package__), name)
            loop = compile_loop(make, variant)
        _is_unfinished = False
        return loop
