"""Keeps torch.compile's disk cache from outliving this package's code.

The cache is keyed by a graph that only names our ops. What it stores also holds their fused
formulas, their derivatives and their results' strides, any of which an upgrade may change.
"""

from collections.abc import Callable
from typing import Any

from .._core.sources import source_digest
from .torch_private import add_to_compile_cache_key


def keyed_by_source(fake: Callable[..., Any]) -> Callable[..., Any]:
    """Return the fake, made to add the key first, since it always runs before the cache is read."""

    def add_key_and_run(*args: Any, **options: Any) -> Any:
        add_to_compile_cache_key("torch_imgops", source_digest())
        return fake(*args, **options)

    return add_key_and_run
